//! A run in progress: hands back the rows' outcomes, and stops when dropped.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::{Duration, Instant};
use std::vec;

use chunkmill_flow::Items;

use crate::backlog::Backlog;
use crate::error::{Error, Result};
use crate::keyer::Keyer;
use crate::outcome::Outcome;
use crate::runner::Runner;
use crate::value::Value;
use crate::work::{Finished, Jobs};

/// How long a dropped run lets calls in flight finish, so that they are recorded and not repeated.
const GRACE: Duration = Duration::from_secs(1);

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Rows that succeeded.
    pub succeeded: u64,
    /// Rows that failed.
    pub failed: u64,
    /// Of both, the rows answered by the journal or the cache.
    pub reused: u64,
    /// Of those, the rows that differ from the journal's in a column that no template uses, or in a type.
    pub reused_after_change: u64,
    /// Rows that have failed once and are being tried again.
    pub retrying: u64,
    /// Calls made, retries included.
    pub attempts: u64,
    /// How much longer a `Retry-After` holds all jobs back.
    pub paused: Duration,
    /// Pages that succeeded, from the journal too.
    pub pages: u64,
    /// Whether the limit on failures was reached, or the login was refused.
    pub halted: bool,
    /// Whether it halted because ten calls in a row were answered with 401.
    pub unauthorized: bool,
}

/// The rows of a run, each with its [`Outcome`]. An error is the last item.
///
/// Dropping it stops the run. Calls in flight get a second to finish and be recorded; then requests are cut
/// off and commands killed. A closure is waited for.
#[must_use = "no call is made until it is iterated"]
pub struct Calls<R: Send + 'static> {
    /// Absent once the run has ended.
    items: Option<Items<Finished<R>>>,
    ready: vec::IntoIter<(R, Option<Outcome>)>,
    runner: Arc<Runner>,
    backlog: Arc<Backlog>,
}

impl<R: AsRef<[Value]> + Send + 'static> Calls<R> {
    pub(crate) fn new(
        runner: Runner,
        keyer: Keyer,
        rows: impl Iterator<Item = Result<R>> + Send + 'static,
        copy: Option<fn(&R) -> R>,
    ) -> Self {
        let (runner, backlog) = (Arc::new(runner), Arc::new(Backlog::default()));
        let flow =
            Jobs { runner: Arc::clone(&runner), backlog: Arc::clone(&backlog), copy }.flow(keyer, rows);
        Self { items: Some(flow.into_iter()), ready: Vec::new().into_iter(), runner, backlog }
    }
}

impl<R: Send + 'static> Calls<R> {
    /// The counts so far.
    pub fn progress(&self) -> Progress {
        let counts = &self.runner.counts;
        Progress {
            succeeded: counts.succeeded.load(Relaxed),
            failed: counts.failed.load(Relaxed),
            reused: counts.reused.load(Relaxed),
            reused_after_change: counts.reused_after_change.load(Relaxed),
            retrying: counts.retrying.load(Relaxed),
            attempts: counts.attempts.load(Relaxed),
            paused: self.runner.pacer.pause_left(),
            pages: counts.pages.load(Relaxed),
            halted: self.runner.is_halted(),
            unauthorized: self.runner.is_unauthorized(),
        }
    }

    /// Like `next`, but returns [`Poll::Pending`] if no row finishes in time. The run goes on.
    pub fn next_timeout(&mut self, timeout: Duration) -> Poll<Option<Result<(R, Outcome)>>> {
        let started = Instant::now();
        while let Some(items) = &mut self.items {
            let is_listed = || self.runner.settings.list_uncalled && self.runner.is_halted();
            let uncalled = || is_listed().then(|| Outcome::not_called("not called: the run halted"));
            if let Some(call) = self.ready.find_map(|(row, outcome)| Some((row, outcome.or_else(uncalled)?)))
            {
                return Poll::Ready(Some(Ok(call)));
            }
            // After a halt the input may be blocked on a pipe, so its end cannot be waited for.
            let state = self.backlog.state.lock();
            let drained = state.input_closed && state.open_tasks == 0;
            drop(state);
            let next = if drained {
                None
            } else {
                std::task::ready!(items.next_timeout(timeout.saturating_sub(started.elapsed())))
            };
            let Some(Ok(Finished { rows, bytes, is_last })) = next else {
                self.stop();
                let error =
                    next.and_then(Result::err).map(Error::from).or(self.backlog.state.lock().error.take());
                return Poll::Ready(error.map(Err));
            };
            self.backlog.update(|state| {
                state.open_tasks -= usize::from(is_last);
                state.waiting_bytes -= bytes;
            });
            self.ready = rows.into_iter();
            // Pages without items could otherwise keep the caller for long.
            if self.ready.len() == 0 && started.elapsed() >= timeout {
                return Poll::Pending;
            }
        }
        Poll::Ready(None)
    }

    fn stop(&mut self) {
        let Some(items) = self.items.take() else { return };
        self.runner.pacer.stop();
        self.backlog.update(|state| state.input_closed = true);
        self.backlog.changed.wait_while_for(
            &mut self.backlog.state.lock(),
            |state| state.busy_jobs > 0,
            GRACE,
        );
        self.runner.pacer.abort();
        self.runner.action.abort();
        drop(items);
    }
}

impl<R: Send + 'static> Iterator for Calls<R> {
    type Item = Result<(R, Outcome)>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Poll::Ready(item) = self.next_timeout(Duration::MAX) {
                return item;
            }
        }
    }
}

impl<R: Send + 'static> Drop for Calls<R> {
    fn drop(&mut self) {
        self.stop();
    }
}
