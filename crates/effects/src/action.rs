//! What the runner needs of a request, a command or a closure.

use std::fmt;
use std::time::Duration;

use chunkmill_flow::pace::Pacer;

use crate::error::Result;
use crate::key::Key;
use crate::outcome::{Attempt, Outcome};
use crate::slot::{Rows, Slot};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) jobs: usize,
    pub(crate) timeout: Option<Duration>,
    pub(crate) max_reply_bytes: Option<usize>,
}

impl Limits {
    /// The limit for a reply that is held in memory.
    pub(crate) fn max_text_bytes(self) -> usize {
        self.max_reply_bytes.unwrap_or(16_000_000)
    }
}

/// What tells one effect from another.
pub(crate) struct Identity {
    pub(crate) key: Key,
    /// For people. It is stored, so it leaves out whatever may hold a password.
    pub(crate) description: String,
    /// The columns that the call depends on, or `None` for all of them.
    pub(crate) columns: Option<Vec<usize>>,
    pub(crate) uses_row_key: bool,
    /// Whether a template has a place for the page, or `None` for a closure.
    pub(crate) uses_page: Option<bool>,
}

impl Identity {
    pub(crate) fn of_templates<'a>(
        key: Key,
        description: String,
        slots: impl Iterator<Item = &'a Slot>,
    ) -> Self {
        let mut identity =
            Self { key, description, columns: Some(Vec::new()), uses_row_key: false, uses_page: Some(false) };
        slots.for_each(|slot| identity.depend_on(slot));
        identity
    }

    pub(crate) fn depend_on(&mut self, slot: &Slot) {
        match slot {
            Slot::Column(column, _) => self.columns.iter_mut().for_each(|columns| columns.push(*column)),
            Slot::Row => self.columns = None,
            Slot::Key => self.uses_row_key = true,
            Slot::Page => self.uses_page = Some(true),
            Slot::Number | Slot::Secret(_) => {}
        }
    }
}

/// An effect whose templates are checked.
pub(crate) trait Action: Send + Sync {
    fn identity(&self) -> Identity;

    /// Sets up what the calls need and a dry run does not.
    fn start(&mut self) -> Result<()> {
        Ok(())
    }

    /// Fills in the templates, or says why these rows cannot be called.
    fn prepare<'a>(&'a self, rows: Rows<'a>) -> Result<Box<dyn Call + 'a>, String>;

    fn is_program(&self) -> bool {
        false
    }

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

/// The call of one row, page or batch. It displays as a dry run shows it.
pub(crate) trait Call: fmt::Display {
    fn attempt(&self, pacer: &Pacer) -> Attempt;
}
