//! Lets jobs on several threads use one value in the order in which they were given out.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::{OutputError, Result};

pub(crate) struct Turns<T> {
    shared: Arc<Shared<T>>,
    issued: u64,
}

struct Shared<T> {
    value: Mutex<T>,
    /// The number of the ticket being served, or `None` once one was dropped without being used up.
    serving: Mutex<Option<u64>>,
    changed: Condvar,
}

/// A place in the line. Dropping it before [`Ticket::last`] has succeeded fails every later ticket, so a
/// failed job leaves neither a gap in the output nor a thread waiting for ever.
pub(crate) struct Ticket<T> {
    shared: Arc<Shared<T>>,
    number: u64,
    used_up: bool,
}

impl<T> Turns<T> {
    pub(crate) fn new(value: T) -> Self {
        let shared =
            Shared { value: Mutex::new(value), serving: Mutex::new(Some(0)), changed: Condvar::new() };
        Self { shared: Arc::new(shared), issued: 0 }
    }

    pub(crate) fn ticket(&mut self) -> Ticket<T> {
        self.issued += 1;
        Ticket { shared: Arc::clone(&self.shared), number: self.issued - 1, used_up: false }
    }
}

impl<T> Ticket<T> {
    /// Waits for this ticket's turn, uses the value, and keeps the turn.
    pub(crate) fn with<R>(&self, action: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        let waiting = |serving: &mut Option<u64>| serving.is_some_and(|number| number != self.number);
        let mut serving = self.shared.serving.lock();
        self.shared.changed.wait_while(&mut serving, waiting);
        serving.ok_or(OutputError::Abandoned)?;
        drop(serving);
        action(&mut self.shared.value.lock())
    }

    /// Like [`Self::with`], and then passes the turn on.
    pub(crate) fn last<R>(mut self, action: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        let result = self.with(action);
        self.used_up = result.is_ok();
        result
    }
}

impl<T> Drop for Ticket<T> {
    fn drop(&mut self) {
        let mut serving = self.shared.serving.lock();
        *serving = serving.filter(|_| self.used_up).map(|number| number + 1);
        self.shared.changed.notify_all();
    }
}
