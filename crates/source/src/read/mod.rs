//! Our scanners as a source of DataFusion's.
//!
//! A `TextScan` is the plan's leaf. Each of its partitions takes one `piece` of a file after another from the `runs`
//! that it was dealt, or, where order matters, reads the pieces of one file ahead and releases them `in_order`. The same
//! scan reads the `columns` of Parquet and Arrow files, after `pruning` row groups. A `sieve` filters them all.

mod batcher;
mod columns;
mod file_source;
mod in_order;
mod piece;
pub(crate) mod pruning;
mod rejects;
mod relay;
pub(crate) mod runs;
mod sieve;
mod text_scan;

use std::sync::Arc;

use chunkmill_scan::{Format, Projection, ReadOptions};
use datafusion::common::DataFusionError;
pub use piece::sniff;
pub use rejects::Rejects;
pub use relay::Relay;
pub use runs::{Cut, Piece};
use serde::{Deserialize, Serialize};
pub use text_scan::TextScan;

/// All that a scan needs to know besides its files. It holds no state, so it can run anywhere.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading {
    /// Which of the query's sources this is.
    pub source: usize,
    pub options: Arc<ReadOptions>,
    pub projection: Arc<Projection>,
    /// The names for files that have no header of their own.
    pub header: Vec<String>,
    /// Whether each tab-separated file is first read through, to see if its quotes are literal.
    pub checks_quotes: bool,
    /// Room for inflating gzip files whole.
    pub inflate_bytes: usize,
    /// How many threads each partition may keep busy.
    pub threads: usize,
    /// The length of a usual record.
    pub record_bytes: u64,
    /// Whether the files are whatever a folder holds, so that one with other columns is a stray.
    pub is_swept: bool,
    /// The keys of folders whose values are used. The projection has a text column for each, to check them against.
    pub folders: Vec<String>,
}

impl Reading {
    pub(crate) fn new(source: usize, options: Arc<ReadOptions>, projection: Arc<Projection>) -> Self {
        let (header, folders) = (Vec::new(), Vec::new());
        Self {
            source,
            options,
            projection,
            header,
            checks_quotes: false,
            inflate_bytes: 0,
            threads: 1,
            record_bytes: 0,
            is_swept: false,
            folders,
        }
    }

    /// Whether the files are Arrow or Parquet.
    pub(crate) fn is_columnar(&self) -> bool {
        matches!(self.options.format, Some(Format::Arrow | Format::Parquet))
    }
}

/// Why a scan stopped. The query may get past it by starting again.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{error}")]
pub struct ScanFailure {
    /// Which of the query's sources.
    pub origin: usize,
    pub error: chunkmill_scan::Error,
    /// Whether the file may be sound if its quotes are literal.
    pub doubts_quotes: bool,
}

impl From<ScanFailure> for DataFusionError {
    fn from(failure: ScanFailure) -> Self {
        Self::External(Box::new(failure))
    }
}
