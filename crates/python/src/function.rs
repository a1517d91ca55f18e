//! A function as the engine knows it, and what can come of a call.

use std::fmt;
use std::io;

use chunkmill_table::external::Location;
use datafusion::common::DataFusionError;
use serde::{Deserialize, Serialize};

use crate::frame;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Function {
    /// Another for each run, so that a worker knows whether it has loaded this one.
    pub id: String,
    /// For messages.
    pub name: String,
    /// How many rows each call gets.
    pub portion: Portion,
    /// At most so many processes run it.
    pub workers: Option<usize>,
    /// Whether results are handed on as they come.
    pub is_unordered: bool,
    /// A pickle.
    #[serde(skip)]
    pub code: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Portion {
    /// As many as take a moment.
    #[default]
    Timed,
    /// A batch of the scan's.
    Batch,
    /// Exactly so many, but for the last.
    Rows(usize),
}

impl Function {
    pub fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        frame::write(&mut bytes, self, &self.code).map(|()| bytes)
    }

    pub fn from_bytes(bytes: &[u8]) -> io::Result<Self> {
        frame::read(bytes).map(|(function, code)| Self { code, ..function })
    }
}

/// Why some rows have no result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub function: String,
    pub cause: Cause,
    /// The first of them among the function's rows, from 0, and how many they are.
    pub first: u64,
    pub rows: u64,
    /// Of the first.
    pub location: Option<Location>,
    /// What the worker said of its exception.
    pub pickle: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The function raised an exception, which ends the run.
    Raised,
    /// The same, but the run goes on.
    Passed,
    /// The worker ended in this way.
    Died(String),
    /// The workers together had so many bytes, which the limit does not leave them.
    Memory(u64),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { function, first, rows, .. } = self;
        match &self.cause {
            Cause::Raised | Cause::Passed => write!(f, "in {function}")?,
            Cause::Died(how) => write!(f, "the worker of {function} ended with {how}")?,
            Cause::Memory(bytes) => write!(
                f,
                "the workers of {function} took {} MB, which is more than the memory limit leaves them; raise it, or \
                 use fewer workers",
                bytes / 1_000_000
            )?,
        }
        let start = match &self.location {
            Some(Location { file, line, is_text }) => {
                format!("{file}, {} {line}", if *is_text { "line" } else { "row" })
            }
            None => format!("row {} of its input", first + 1),
        };
        match rows {
            0 => Ok(()),
            1 => write!(f, ", at {start}"),
            _ => write!(f, ", in the chunk of {rows} rows from {start}"),
        }
    }
}

impl std::error::Error for Failure {}

impl From<Failure> for DataFusionError {
    fn from(failure: Failure) -> Self {
        Self::External(Box::new(failure))
    }
}

/// What a call gives, any number of times.
pub(crate) enum Reply {
    /// An Arrow IPC stream.
    Rows(Vec<u8>),
    Failed(Box<Failure>),
}

impl Reply {
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::Failed(failure) if failure.cause != Cause::Passed)
    }
}
