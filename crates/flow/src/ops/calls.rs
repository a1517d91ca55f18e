//! Steps for calls to other systems: a rate, retries and a timeout.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::channel::oneshot;

use crate::engine::{Batch, Plan, Stage, one_by_one};
use crate::error::catch;
use crate::pace::{Backoff, Pacer};
use crate::sync::{block_until, spawn};
use crate::{Borrows, Error, Flow, Rate, Result};

/// How [`Flow::map_retry`] repeats a call that fails.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Retry {
    retries: u32,
    first_backoff: Duration,
    rate: Option<Rate>,
}

impl Retry {
    /// Up to this many further attempts.
    pub fn times(retries: u32) -> Self {
        Self { retries, first_backoff: Backoff::FIRST, rate: None }
    }

    /// The least wait before the first retry, by default 200 ms. It doubles each time, up to 30 s, and up to
    /// as much again is added at random.
    pub fn backoff(self, first: Duration) -> Self {
        Self { first_backoff: first, ..self }
    }

    /// Limits how often attempts start, first ones and retries together.
    pub fn rate(self, rate: Rate) -> Self {
        Self { rate: Some(rate), ..self }
    }
}

/// Runs `call` on a thread of its own, and gives up on it after `timeout` with [`Error::TimedOut`].
///
/// A thread cannot be interrupted, so the call then runs on unseen, and counts against no limit. Prefer the
/// timeout of the client that you call, if it has one.
pub fn within<T: Send + 'static>(timeout: Duration, call: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let (send, outcome) = oneshot::channel();
    let thread = spawn("flow-call".into(), move || drop(send.send(catch(|| Ok(call())))))?;
    let outcome = block_until(std::time::Instant::now().checked_add(timeout), outcome);
    let outcome = outcome.ok_or(Error::TimedOut(timeout))?;
    thread.join().map_err(Error::panicked)?;
    outcome.unwrap_or(Err(Error::Cancelled))
}

/// Lets items through at the pacer's rate. The pacer stops with the run.
fn paced<'a, T: Send + 'a>(stage: Stage<'a, T>, plan: &mut Plan<'a>, pacer: &Arc<Pacer>) -> Stage<'a, T> {
    let stopped = Arc::clone(pacer);
    plan.on_stop(move || stopped.stop());
    if stage.layout.width.is_none() {
        // Workers that sleep must not take the threads of the other stages.
        plan.add_threads(plan.width.lanes);
    }
    stage.map_lanes(plan, |lane, _, _| {
        let pacer = Arc::clone(pacer);
        let admit = move |batch: Batch<T>| {
            let is_admitted = batch.items.is_empty() || pacer.admit();
            async move { if is_admitted { batch } else { pending().await } }
        };
        one_by_one(lane).then(admit).boxed()
    })
}

impl<'a, T: Send + 'a> Flow<T, Borrows<'a>> {
    /// Lets items through no faster than `rate`, evenly spread. Put it straight before the step that makes the
    /// call, and after `concurrency`, or items could gather in a queue between them.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// assert_eq!(Flow::new(0..5).concurrency(2).rate("500/s".parse()?).map(|id| id * 2).sum()?, 20);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn rate(self, rate: Rate) -> Self {
        self.then(move |stage, plan| Ok(paced(stage, plan, &Arc::new(Pacer::new(Some(rate))))))
    }

    /// Calls `f` with each item until it succeeds or the retries are used up, and passes on its last result.
    /// For an error that no retry can mend, return `Ok(Err(…))`. A flow that stops does not wait for retries.
    ///
    /// ```
    /// # use chunkmill_flow::{Flow, Retry};
    /// # use std::sync::atomic::{AtomicU32, Ordering};
    /// # use std::time::Duration;
    /// let calls = AtomicU32::new(0);
    /// let flaky = |id: &u32| if calls.fetch_add(1, Ordering::SeqCst) < 2 { Err("busy") } else { Ok(*id) };
    /// let retry = Retry::times(3).backoff(Duration::from_millis(1));
    /// assert_eq!(Flow::new([7]).map_retry(retry, flaky).stop_on_error().sum()?, 7);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn map_retry<U: Send + 'a, E: Send + 'a>(
        self,
        retry: Retry,
        f: impl Fn(&T) -> Result<U, E> + Send + Sync + 'a,
    ) -> Flow<Result<U, E>, Borrows<'a>> {
        let pacer = Arc::new(Pacer::new(retry.rate));
        let first_attempts = Arc::clone(&pacer);
        let attempts = self.then(move |stage, plan| Ok(paced(stage, plan, &first_attempts)));
        attempts.filter_map(move |item| {
            let (mut backoff, mut retries) =
                (Backoff::new(retry.first_backoff, Backoff::MAX), 0..retry.retries);
            loop {
                let outcome = f(&item);
                if outcome.is_ok() || retries.next().is_none() {
                    return Some(outcome);
                }
                // Later steps must not take a stop for a call that has failed for good.
                (pacer.sleep(backoff.next_wait()) && pacer.admit()).then_some(())?;
            }
        })
    }

    /// Like [`map`](Self::map), where a call that takes longer than `timeout` gives [`Error::TimedOut`] as a value.
    /// See [`within`], which also serves inside [`map_retry`](Self::map_retry).
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// # use std::time::Duration;
    /// let doubled = Flow::new([1, 2]).map_timeout(Duration::from_secs(60), |n| n * 2).stop_on_error();
    /// assert_eq!(doubled.sum()?, 6);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn map_timeout<U: Send + 'static>(
        self,
        timeout: Duration,
        f: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> Flow<Result<U>, Borrows<'a>>
    where
        T: 'static,
    {
        let f = Arc::new(f);
        self.try_map(move |item| {
            let f = Arc::clone(&f);
            match within(timeout, move || f(item)) {
                outcome @ (Ok(_) | Err(Error::TimedOut(_))) => Ok(outcome),
                Err(error) => Err(error),
            }
        })
    }
}
