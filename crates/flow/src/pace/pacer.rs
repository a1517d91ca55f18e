//! Decides when calls may start: the rate, the pauses that a server asks for, and the end of the run.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Rate;

/// How far the schedule catches up after a thread woke late. Without it, high rates would fall short.
const CATCH_UP: Duration = Duration::from_millis(10);
/// Calls arrive less evenly than they start, so each period's calls are spread over this much longer.
const ARRIVAL_MARGIN: Duration = Duration::from_millis(20);
/// The longest wait, which keeps a wild setting from overflowing the clock.
pub const MAX_WAIT: Duration = Duration::from_secs(366 * 86_400);

/// The gate that the workers of a run pass before each call.
pub struct Pacer {
    spacing: Duration,
    /// When the next call is due. Its holder is the only job that watches the clock; the rest queue for it.
    next_start: Mutex<Option<Instant>>,
    state: Mutex<State>,
    stopped: Condvar,
}

struct State {
    paused_until: Instant,
    stopped: bool,
    aborted: bool,
}

impl Pacer {
    /// Spreads calls evenly at `rate`, if there is one.
    pub fn new(rate: Option<Rate>) -> Self {
        let spacing = |rate: Rate| (rate.period.min(MAX_WAIT) + CATCH_UP + ARRIVAL_MARGIN) / rate.calls.get();
        Self {
            spacing: rate.map_or(Duration::ZERO, spacing),
            next_start: Mutex::new(None),
            state: Mutex::new(State { paused_until: Instant::now(), stopped: false, aborted: false }),
            stopped: Condvar::new(),
        }
    }

    /// Waits until a call may start. Returns false if the run stopped first.
    #[must_use]
    pub fn admit(&self) -> bool {
        self.admit_unless(|state| state.stopped)
    }

    /// The same for a further request of a call in flight, which only an abort prevents.
    #[must_use]
    pub fn admit_follow_up(&self) -> bool {
        self.admit_unless(|state| state.aborted)
    }

    fn admit_unless(&self, refused: fn(&State) -> bool) -> bool {
        let mut next_start = self.next_start.lock();
        let due = next_start.unwrap_or_else(Instant::now);
        if !self.wait(|state| due.max(state.paused_until), refused) {
            return false;
        }
        let now = Instant::now();
        *next_start = Some(due.max(now.checked_sub(CATCH_UP).unwrap_or(now)) + self.spacing);
        true
    }

    /// Sleeps. Returns false if the run stopped first.
    #[must_use]
    pub fn sleep(&self, time: Duration) -> bool {
        let end = Instant::now() + time.min(MAX_WAIT);
        self.wait(|_| end, |state| state.stopped)
    }

    fn wait(&self, until: impl Fn(&State) -> Instant, refused: fn(&State) -> bool) -> bool {
        let mut state = self.state.lock();
        while !refused(&state) {
            let left = until(&state).saturating_duration_since(Instant::now());
            if left.is_zero() {
                return true;
            }
            self.stopped.wait_for(&mut state, left);
        }
        false
    }

    /// Lets no call start for this long.
    pub fn pause(&self, time: Duration) {
        let mut state = self.state.lock();
        state.paused_until = state.paused_until.max(Instant::now() + time.min(MAX_WAIT));
    }

    /// How much longer the pause lasts.
    pub fn pause_left(&self) -> Duration {
        self.state.lock().paused_until.saturating_duration_since(Instant::now())
    }

    /// Lets no more calls start.
    pub fn stop(&self) {
        self.state.lock().stopped = true;
        self.stopped.notify_all();
    }

    /// Tells the calls in flight to give up too.
    pub fn abort(&self) {
        self.state.lock().aborted = true;
        self.stop();
    }

    /// Whether no more calls may start.
    pub fn is_stopped(&self) -> bool {
        self.state.lock().stopped
    }

    /// Whether the calls in flight should give up.
    pub fn is_aborted(&self) -> bool {
        self.state.lock().aborted
    }
}
