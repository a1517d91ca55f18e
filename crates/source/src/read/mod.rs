//! Our scanners as a source of DataFusion's.
//!
//! A `TextScan` is the plan's leaf. Each of its partitions takes one `piece` of a file after another, or, where order
//! matters, reads the pieces of one file ahead and releases them `in_order`.

mod file_source;
mod in_order;
mod piece;
mod rejects;
mod relay;
mod text_scan;

use std::sync::Arc;

use chunkmill_scan::{Projection, ReadOptions};
use datafusion::common::DataFusionError;
pub use piece::{Piece, sniff};
pub use rejects::Rejects;
pub use relay::Relay;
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
