//! Files that are written out of sight, until a commit gives them their names.

use chunkmill_output::OutputOptions;
use serde::{Deserialize, Serialize};

use super::manifest::Chunk;

/// What a staged file is for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Purpose {
    /// To become a chunk. The rows arrive sorted by the columns at these positions.
    Chunk { index: Vec<usize> },
    /// To be read once more and removed: quick to write, and not synced.
    Draft,
    /// To become a file of sharded output.
    Shard(OutputOptions),
}

/// A finished file in the staging folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Staged {
    pub chunk: Chunk,
    /// For each row group, its first byte and its number of rows.
    pub row_groups: Vec<(u64, u64)>,
}
