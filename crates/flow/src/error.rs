//! What can go wrong in a pool or a flow.

use std::any::Any;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

/// Any error that a caller's closure may return.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A result whose error defaults to this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a task or a flow did not finish.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A closure returned an error.
    #[error("{}{error}", prefix(.item))]
    #[non_exhaustive]
    Failed {
        /// The input it was working on, where that is known: a loader's input, a file and line,
        /// or `item 7` (counted from 0).
        item: Option<String>,
        /// What it returned. Use `downcast` to get the original type back.
        error: BoxError,
    },
    /// A closure or a source panicked.
    #[error("{}panicked: {message}", prefix(.item))]
    #[non_exhaustive]
    Panicked {
        /// The input it was working on, where that is known.
        item: Option<String>,
        /// The panic's message.
        message: String,
    },
    /// A step met more keys than [`Flow::max_keys`](crate::Flow::max_keys) allows.
    #[error("{step} holds more than {limit} keys; raise max_keys, or use a query, which spills to disk")]
    #[non_exhaustive]
    TooManyKeys {
        /// The name of the step.
        step: &'static str,
        /// The limit it passed.
        limit: usize,
    },
    /// An item came after its window had closed, and nothing was set to count or divert it.
    #[error(
        "an item with event time {time} came after one with {newest}, too late for its window; \
         raise allowed_lateness, or set on_late or count_late"
    )]
    #[non_exhaustive]
    Late {
        /// The item's event time.
        time: i64,
        /// The greatest event time before it.
        newest: i64,
    },
    /// A size or a duration was zero.
    #[error("{0} must be greater than zero")]
    Zero(&'static str),
    /// A setting, a chain of steps or a way to consume it that cannot work. The message says what can.
    #[error("{0}")]
    Invalid(String),
    /// A call took longer than it was given.
    #[error("timed out after {0:?}")]
    TimedOut(Duration),
    /// The task was cancelled before it started.
    #[error("the task was cancelled before it started")]
    Cancelled,
    /// The pool takes no more work.
    #[error("the pool has been shut down")]
    ShutDown,
    /// The operating system refused another thread.
    #[error("cannot start a thread: {0}")]
    Spawn(std::io::Error),
}

fn prefix(item: &Option<String>) -> String {
    item.as_ref().map(|item| format!("{item}: ")).unwrap_or_default()
}

impl Error {
    /// Wraps a caller's error, as a closure that returns it would. An error that is already
    /// [`Failed`](Self::Failed) or [`Panicked`](Self::Panicked) stays as it is.
    pub fn failed(error: impl Into<BoxError>) -> Self {
        match error.into().downcast::<Self>() {
            Ok(own) if matches!(*own, Self::Failed { .. } | Self::Panicked { .. }) => *own,
            Ok(own) => Self::Failed { item: None, error: own },
            Err(error) => Self::Failed { item: None, error },
        }
    }

    /// Wraps what [`catch_unwind`] caught.
    pub fn panicked(payload: Box<dyn Any + Send>) -> Self {
        let message = match payload.downcast::<String>() {
            Ok(message) => *message,
            Err(payload) => payload.downcast_ref::<&str>().unwrap_or(&"(no message)").to_string(),
        };
        Self::Panicked { item: None, message }
    }

    /// Names the input that a failed or panicked closure was working on, ahead of any name it has already.
    #[must_use]
    pub fn at(mut self, name: impl Display) -> Self {
        if let Self::Failed { item, .. } | Self::Panicked { item, .. } = &mut self {
            *item = Some(item.take().map_or_else(|| name.to_string(), |inner| format!("{name}: {inner}")));
        }
        self
    }
}

/// No more items are wanted: the consumer has gone, or another loader has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no more items are wanted")]
#[non_exhaustive]
pub struct Stopped;

/// Runs a caller's code, turning its panic into an error. State that it leaves half-changed is only dropped.
pub(crate) fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| Err(Error::panicked(payload)))
}

pub(crate) fn nonzero(name: &'static str, size: usize) -> Result<usize> {
    if size == 0 { Err(Error::Zero(name)) } else { Ok(size) }
}
