use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A kernel that fails on every chunk of an endless stream must not fill memory.
const MAX_LISTED_FAILURES: usize = 1000;

/// A task that failed on a chunk.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// The task's name.
    pub task: String,
    /// The chunk's index.
    pub chunk: u64,
    /// The error or panic.
    pub message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "task `{}`, chunk {}: {}", self.task, self.chunk, self.message)
    }
}

/// What a run did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// Chunks that arrived, including those that were dropped or had their results already.
    pub chunks: u64,
    /// Jobs that succeeded. A job is one task on one chunk.
    pub succeeded: u64,
    /// Jobs left out because an earlier run had stored their results.
    pub resumed: u64,
    /// Jobs that failed.
    pub failed: u64,
    /// The first thousand of them.
    pub failures: Vec<Failure>,
    /// The chunks that `on_overload = "drop"` skipped.
    pub dropped: Vec<Range<u64>>,
    /// Samples per channel at the end that were too few for one segment.
    pub unused_samples: u64,
    /// Whether the run was stopped before the end of its source.
    pub interrupted: bool,
    /// Why the source broke off, if it did.
    pub source_error: Option<String>,
}

impl Report {
    /// Whether every task has its result for every chunk of the source.
    pub fn is_complete(&self) -> bool {
        !self.has_errors() && !self.interrupted && self.dropped.is_empty()
    }

    /// Adds the report of another range of chunks.
    pub fn merge(&mut self, other: Self) {
        self.chunks += other.chunks;
        self.succeeded += other.succeeded;
        self.resumed += other.resumed;
        self.failed += other.failed;
        self.failures.extend(other.failures);
        self.failures.sort_by(|a, b| (a.chunk, &a.task).cmp(&(b.chunk, &b.task)));
        self.failures.truncate(MAX_LISTED_FAILURES);
        self.dropped.extend(other.dropped);
        self.dropped.sort_by_key(|range| range.start);
        self.unused_samples += other.unused_samples;
        self.interrupted |= other.interrupted;
        self.source_error = self.source_error.take().or(other.source_error);
    }

    pub(crate) fn add_failure(&mut self, failure: Failure) {
        self.failed += 1;
        if self.failures.len() < MAX_LISTED_FAILURES {
            self.failures.push(failure);
        }
    }

    pub(crate) fn add_dropped(&mut self, chunk: u64) {
        match self.dropped.last_mut() {
            Some(range) if range.end == chunk => range.end += 1,
            _ => self.dropped.push(chunk..chunk + 1),
        }
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.failed > 0 || self.source_error.is_some()
    }

    pub(crate) fn problem(&self) -> String {
        let jobs = self.failed + self.succeeded;
        let failed = self
            .failures
            .first()
            .map(|first| format!("{} of {jobs} jobs failed, first {first}", self.failed));
        self.source_error.iter().cloned().chain(failed).collect::<Vec<_>>().join("; ")
    }
}
