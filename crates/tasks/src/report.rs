use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A kernel that fails on every chunk of an endless stream must not fill memory.
const MAX_LISTED_FAILURES: usize = 1000;
const MAX_LISTED_RANGES: usize = 1000;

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

/// What is wrong with a channel in a chunk.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Flaw {
    /// A sample is NaN or infinite.
    NotFinite,
    /// `normalize` found it constant, as a dead or saturated channel is.
    Flat,
    /// `normalize` found its level too low, or too near its noise.
    Weak,
}

/// The chunks in which a channel had one flaw.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BadChannel {
    /// Its index.
    pub channel: usize,
    /// Its name.
    pub name: String,
    /// What was wrong.
    pub flaw: Flaw,
    /// In how many chunks.
    pub count: u64,
    /// The first thousand ranges of those.
    pub chunks: Vec<Range<u64>>,
}

/// A last chunk whose spectra rest on fewer segments than the others'.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ShortChunk {
    /// Its index.
    pub chunk: u64,
    /// Its segments.
    pub segments: usize,
    /// Those of a whole chunk.
    pub of: usize,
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
    /// The chunks of which a live source lost some or all, and which no earlier run has stored.
    #[serde(default)]
    pub gaps: Vec<Range<u64>>,
    /// Channels that had samples that are not finite, or that `normalize` did not trust. Sorted by index.
    #[serde(default)]
    pub bad_channels: Vec<BadChannel>,
    /// The last chunk, if it has fewer segments.
    #[serde(default)]
    pub short_chunk: Option<ShortChunk>,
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
        !self.has_errors() && !self.interrupted && self.dropped.is_empty() && self.gaps.is_empty()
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
        other.dropped.into_iter().for_each(|range| add_range(&mut self.dropped, range));
        other.gaps.into_iter().for_each(|range| add_range(&mut self.gaps, range));
        other.bad_channels.into_iter().for_each(|bad| self.add_bad_channel(bad));
        self.short_chunk = self.short_chunk.or(other.short_chunk);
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

    pub(crate) fn add_bad_channel(&mut self, new: BadChannel) {
        match self.bad_channels.binary_search_by_key(&(new.channel, new.flaw), |bad| (bad.channel, bad.flaw))
        {
            Err(place) => self.bad_channels.insert(place, new),
            Ok(place) => {
                let known = &mut self.bad_channels[place];
                known.count += new.count;
                new.chunks.into_iter().for_each(|range| add_range(&mut known.chunks, range));
                known.chunks.truncate(MAX_LISTED_RANGES);
            }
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

/// Keeps `ranges` sorted, and joins those that meet.
pub(crate) fn add_range(ranges: &mut Vec<Range<u64>>, new: Range<u64>) {
    let met = ranges.partition_point(|range| range.end < new.start)
        ..ranges.partition_point(|range| range.start <= new.end);
    let joined =
        ranges[met.clone()].iter().fold(new, |all, range| all.start.min(range.start)..all.end.max(range.end));
    ranges.splice(met, [joined]);
}
