//! The ways to run a flow.

use std::cmp::Ordering;
use std::future::poll_fn;
use std::iter::{FusedIterator, Sum};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use std::{fmt, mem, vec};

use futures::StreamExt;

use super::reduce::stateful;
use crate::engine::{End, Lane, Plan, Run};
use crate::sync::block_until;
use crate::{BoxError, Error, Flow, Result};

impl<T: Send + 'static> Flow<T> {
    /// Runs the flow and gathers its items, or returns its first error.
    pub fn collect<C: FromIterator<T>>(self) -> Result<C> {
        self.into_iter().collect()
    }

    /// Runs the flow for its effects alone.
    pub fn run(self) -> Result<()> {
        self.filter(|_| false).collect::<Vec<T>>().map(drop)
    }

    /// Runs the flow, calling `f` with each item on the workers.
    /// To handle items on this thread, or in order, iterate instead.
    pub fn for_each(self, f: impl Fn(T) + Send + Sync + 'static) -> Result<()> {
        self.map(f).run()
    }

    /// Like [`for_each`](Self::for_each), and stops at the first error. Calls in progress are awaited.
    pub fn try_for_each<E: Into<BoxError>>(
        self,
        f: impl Fn(T) -> Result<(), E> + Send + Sync + 'static,
    ) -> Result<()> {
        self.try_map(f).run()
    }

    /// Runs the flow and counts its items.
    pub fn count(self) -> Result<u64> {
        self.map_batch(|batch| vec![batch.len() as u64]).sum()
    }

    /// Runs the flow and adds up its items, in no fixed order.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// assert_eq!(Flow::new(1..=100).filter(|n| n % 2 == 0).sum()?, 2550);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn sum(self) -> Result<T>
    where
        T: Sum,
    {
        let add = |total: &mut Option<T>, batch: &mut vec::IntoIter<T>, _: &mut Vec<T>| {
            *total = Some(total.take().into_iter().chain(batch).sum());
            Ok(())
        };
        self.then(move |stage, plan| Ok(stateful(stage, plan, || None, add, |total| total))).into_iter().sum()
    }

    /// Runs the flow and returns its `n` least items by `compare`, in order. Which of equal items are kept is not fixed.
    /// Each worker holds about `2 * n` items.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// assert_eq!(Flow::new(0..1000).take_sorted(3, |a, b| b.cmp(a))?, [999, 998, 997]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn take_sorted(
        self,
        n: usize,
        compare: impl Fn(&T, &T) -> Ordering + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        let compare = Arc::new(compare);
        let on_workers = Arc::clone(&compare);
        let keep = move |least: &mut Vec<T>, item, _: &mut Vec<T>| {
            least.push(item);
            if least.len() > n.saturating_mul(2).max(64) {
                least.select_nth_unstable_by(n, &*on_workers);
                least.truncate(n);
            }
        };
        let mut least: Vec<T> = self.emit_and_reduce(Vec::new, keep, |least| least).collect()?;
        least.sort_unstable_by(&*compare);
        least.truncate(n);
        Ok(least)
    }
}

impl<T: Send + 'static> IntoIterator for Flow<T> {
    type Item = Result<T>;
    type IntoIter = Items<T>;

    fn into_iter(self) -> Items<T> {
        Items { ready: Vec::new().into_iter(), state: State::NotStarted(self) }
    }
}

/// The output of a [`Flow`], which starts at the first `next`.
///
/// An error is the last thing it yields, after the flow has stopped. Dropping it stops the flow too,
/// and waits for the calls in progress.
#[must_use = "a flow does nothing until it is consumed"]
pub struct Items<T> {
    ready: vec::IntoIter<T>,
    state: State<T>,
}

enum State<T> {
    NotStarted(Flow<T>),
    Running { run: Run, output: Lane<T> },
    Finished(Option<Error>),
}

impl<T: Send + 'static> Items<T> {
    /// Like `next`, but returns [`Poll::Pending`] if nothing comes in time. The flow runs on.
    pub fn next_timeout(&mut self, timeout: Duration) -> Poll<Option<Result<T>>> {
        self.next_before(Instant::now().checked_add(timeout)).map_or(Poll::Pending, Poll::Ready)
    }

    fn next_before(&mut self, deadline: Option<Instant>) -> Option<Option<Result<T>>> {
        block_until(deadline, poll_fn(|cx| self.poll_item(cx)))
    }

    pub(crate) fn poll_item(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        loop {
            if let Some(item) = self.ready.next() {
                return Poll::Ready(Some(Ok(item)));
            }
            match &mut self.state {
                State::NotStarted(_) => self.start(),
                State::Finished(error) => return Poll::Ready(error.take().map(Err)),
                State::Running { run, output } => {
                    run.drive(cx);
                    match output.poll_next_unpin(cx) {
                        Poll::Pending if run.has_lost_its_pool(cx) => {
                            self.state = State::Finished(Some(Error::ShutDown));
                        }
                        Poll::Pending => return Poll::Pending,
                        Poll::Ready(None) => self.state = State::Finished(None),
                        Poll::Ready(Some(batch)) => {
                            self.ready = batch.items.into_iter();
                            if let End::Failed(error) = batch.end {
                                self.state = State::Finished(Some(error));
                            }
                        }
                    }
                }
            }
        }
    }

    fn start(&mut self) {
        let State::NotStarted(flow) = mem::replace(&mut self.state, State::Finished(None)) else { return };
        let started = Plan::new(flow.settings).and_then(|mut plan| {
            let output = (flow.build)(&mut plan)?.gather(&mut plan);
            Ok(State::Running { run: plan.start()?, output })
        });
        self.state = started.unwrap_or_else(|error| State::Finished(Some(error)));
    }
}

impl<T: Send + 'static> Iterator for Items<T> {
    type Item = Result<T>;

    #[inline]
    fn next(&mut self) -> Option<Result<T>> {
        match self.ready.next() {
            Some(item) => Some(Ok(item)),
            None => self.next_before(None).flatten(),
        }
    }
}

impl<T: Send + 'static> FusedIterator for Items<T> {}

impl<T> fmt::Debug for Items<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Items").finish_non_exhaustive()
    }
}
