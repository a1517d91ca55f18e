//! What the runner needs of a request, a command or a closure.

use std::fmt;
use std::time::Duration;

use crate::error::Result;
use crate::key::Key;
use crate::outcome::{Attempt, Outcome};
use crate::pacer::Pacer;
use crate::row::Row;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) jobs: usize,
    pub(crate) timeout: Option<Duration>,
    pub(crate) max_reply_bytes: usize,
}

/// What tells one effect from another.
pub(crate) struct Identity {
    pub(crate) key: Key,
    /// For people. It is stored, so it leaves out whatever may hold a password.
    pub(crate) description: String,
    /// The columns that the call depends on, or `None` for all of them.
    pub(crate) columns: Option<Vec<usize>>,
    pub(crate) uses_row_key: bool,
}

/// An effect whose templates are checked.
pub(crate) trait Action: Send + Sync {
    fn identity(&self) -> Identity;

    /// Sets up what the calls need and a dry run does not.
    fn start(&mut self) -> Result<()> {
        Ok(())
    }

    /// Fills in the templates, or says why this row cannot be called.
    fn prepare<'a>(&'a self, row: Row<'a>) -> Result<Box<dyn Call + 'a>, String>;

    /// Whether an earlier run's success is still one under this run's settings.
    fn accepts(&self, _earlier: &Outcome) -> bool {
        true
    }

    /// Interrupts attempts that cannot watch [`Pacer::is_aborted`] themselves.
    fn abort(&self) {}

    /// Whether an attempt that ends after an abort can be trusted. A reply that was cut off can look whole.
    fn finishes_despite_abort(&self) -> bool {
        false
    }
}

/// One row's call. It displays as a dry run shows it.
pub(crate) trait Call: fmt::Display {
    fn attempt(&self, pacer: &Pacer) -> Attempt;
}
