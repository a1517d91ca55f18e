//! What is between a run's input and its consumer.

use parking_lot::{Condvar, Mutex};

use crate::error::Error;

/// No row is taken from the input while finished rows of this size wait for the consumer.
const MAX_WAITING_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(crate) struct Backlog {
    pub(crate) state: Mutex<State>,
    pub(crate) changed: Condvar,
}

#[derive(Default)]
pub(crate) struct State {
    /// Taken from the input, and not yet by the consumer.
    pub(crate) open_tasks: usize,
    pub(crate) busy_jobs: usize,
    pub(crate) waiting_bytes: usize,
    pub(crate) input_closed: bool,
    /// Reported after the rows that are still open.
    pub(crate) error: Option<Error>,
}

impl Backlog {
    /// Waits for room and counts one more row or batch, unless no more are wanted.
    pub(crate) fn open_task(&self) -> bool {
        let full = |state: &mut State| state.waiting_bytes > MAX_WAITING_BYTES && !state.input_closed;
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, full);
        state.open_tasks += usize::from(!state.input_closed);
        !state.input_closed
    }

    /// Only the feeder waiting for room, and a stop waiting for the jobs, need to hear of changes.
    pub(crate) fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        let was_full = state.waiting_bytes > MAX_WAITING_BYTES;
        change(&mut state);
        if was_full || state.input_closed {
            self.changed.notify_all();
        }
    }

    pub(crate) fn fail(&self, error: Error) {
        self.update(|state| {
            state.error.get_or_insert(error);
            state.input_closed = true;
        });
    }
}
