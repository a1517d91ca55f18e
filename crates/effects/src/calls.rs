//! A run in progress: feeds rows to the jobs, hands back their outcomes, and stops when dropped.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::{Duration, Instant};

use chunkmill_flow::{Flow, Items};
use parking_lot::{Condvar, Mutex};

use crate::error::{Error, Result};
use crate::keyer::{Identified, Keyer};
use crate::outcome::Outcome;
use crate::runner::Runner;
use crate::value::Value;

/// How many finished rows may wait behind a slow one when the order is kept.
const ORDERED_READ_AHEAD: usize = 4096;
/// No row is taken from the input while finished rows of this size wait for the consumer.
const MAX_WAITING_BYTES: usize = 32 << 20;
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
    /// Whether the limit on failures was reached.
    pub halted: bool,
}

/// The rows of a run, each with its [`Outcome`]. An error is the last item.
///
/// Dropping it stops the run. Calls in flight get a second to finish and be recorded; then requests are cut
/// off and commands killed. A closure is waited for.
#[must_use = "no call is made until it is iterated"]
pub struct Calls<R: Send + 'static> {
    /// Absent once the run has ended.
    items: Option<Items<Finished<R>>>,
    runner: Arc<Runner>,
    backlog: Arc<Backlog>,
}

struct Finished<R> {
    row: R,
    outcome: Option<Outcome>,
    bytes: usize,
}

/// What is between the input and the consumer.
#[derive(Default)]
struct Backlog {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Taken from the input, and not yet by the consumer.
    open_rows: usize,
    busy_jobs: usize,
    waiting_bytes: usize,
    input_closed: bool,
    /// Reported after the rows that are still open.
    error: Option<Error>,
}

impl Backlog {
    /// Waits for room and counts one more row, unless no more are wanted.
    fn open_row(&self) -> bool {
        let full = |state: &mut State| state.waiting_bytes > MAX_WAITING_BYTES && !state.input_closed;
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, full);
        state.open_rows += usize::from(!state.input_closed);
        !state.input_closed
    }

    /// Only the feeder waiting for room, and a stop waiting for the jobs, need to hear of changes.
    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        let was_full = state.waiting_bytes > MAX_WAITING_BYTES;
        change(&mut state);
        if was_full || state.input_closed {
            self.changed.notify_all();
        }
    }

    fn fail(&self, error: Error) {
        self.update(|state| {
            state.error.get_or_insert(error);
            state.input_closed = true;
        });
    }
}

impl<R: AsRef<[Value]> + Send + 'static> Calls<R> {
    pub(crate) fn new(
        runner: Runner,
        mut keyer: Keyer,
        rows: impl Iterator<Item = Result<R>> + Send + 'static,
    ) -> Self {
        let (runner, backlog) = (Arc::new(runner), Arc::new(Backlog::default()));
        let feeder = Arc::clone(&backlog);
        let keyed = rows.map_while(move |row| {
            let keyed = row.and_then(|row| Ok((keyer.identify(row.as_ref())?, row)));
            keyed.map_err(|error| feeder.fail(error)).ok().filter(|_| feeder.open_row())
        });
        let shared = (Arc::clone(&runner), Arc::clone(&backlog));
        let mut flow = Flow::new(keyed)
            .concurrency(runner.settings.limits.jobs)
            .map(move |(identified, row)| work(&shared.0, &shared.1, identified, row));
        if runner.settings.keep_order {
            flow = flow.ordered().read_ahead(ORDERED_READ_AHEAD);
        }
        Self { items: Some(flow.into_iter()), runner, backlog }
    }
}

fn work<R: AsRef<[Value]>>(
    runner: &Runner,
    backlog: &Backlog,
    identified: Identified,
    row: R,
) -> Finished<R> {
    backlog.update(|state| state.busy_jobs += 1);
    let outcome = runner.process(row.as_ref(), identified).unwrap_or_else(|error| {
        runner.pacer.stop();
        backlog.fail(error);
        None
    });
    let reply = outcome.as_ref().and_then(|outcome| outcome.output.as_deref());
    let bytes = row.as_ref().iter().filter_map(Value::text).chain(reply).map(str::len).sum();
    backlog.update(|state| {
        state.busy_jobs -= 1;
        state.waiting_bytes += bytes;
        state.input_closed |= runner.is_halted() && !runner.settings.list_uncalled;
    });
    Finished { row, outcome, bytes }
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
            halted: self.runner.is_halted(),
        }
    }

    /// Like `next`, but returns [`Poll::Pending`] if no row finishes in time. The run goes on.
    pub fn next_timeout(&mut self, timeout: Duration) -> Poll<Option<Result<(R, Outcome)>>> {
        let started = Instant::now();
        while let Some(items) = &mut self.items {
            // After a halt the input may be blocked on a pipe, so its end cannot be waited for.
            let state = self.backlog.state.lock();
            let drained = state.input_closed && state.open_rows == 0;
            drop(state);
            let next = if drained {
                None
            } else {
                std::task::ready!(items.next_timeout(timeout.saturating_sub(started.elapsed())))
            };
            let Some(Ok(Finished { row, outcome, bytes })) = next else {
                self.stop();
                let error =
                    next.and_then(Result::err).map(Error::from).or(self.backlog.state.lock().error.take());
                return Poll::Ready(error.map(Err));
            };
            self.backlog.update(|state| {
                state.open_rows -= 1;
                state.waiting_bytes -= bytes;
            });
            let listed = self.runner.settings.list_uncalled && self.runner.is_halted();
            if let Some(outcome) =
                outcome.or_else(|| listed.then(|| Outcome::not_called("not called: the run halted")))
            {
                return Poll::Ready(Some(Ok((row, outcome))));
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
