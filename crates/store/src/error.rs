//! What can go wrong with a store.

use std::io;

use arrow::error::ArrowError;
use chunkmill_output::OutputError;
use parquet::errors::ParquetError;

/// Why a store could not be read or written. `store` is its location, as the user wrote it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant and fields")]
pub enum StoreError {
    #[error("{path}: {cause}")]
    Io { path: String, cause: io::Error },
    #[error("{store} is not a store")]
    NotAStore { store: String },
    #[error("{store} is a store whose first load has not finished; run that load again to complete it")]
    Unfinished { store: String },
    #[error("{store} has format version {found}, and this release reads up to {newest}; upgrade chunkmill")]
    NewerFormat { store: String, found: u64, newest: u64 },
    #[error("the manifest {path} is damaged ({cause})")]
    DamagedManifest { path: String, cause: String },
    #[error("the chunk {path} is missing")]
    MissingChunk { path: String },
    #[error("the chunk {path} is damaged ({cause})")]
    DamagedChunk { path: String, cause: String },
    #[error("{store} is already a store")]
    Exists { store: String },
    #[error("{store} holds files and is not a store, so it will not be written to")]
    Occupied { store: String },
    #[error("{store} is locked: another process is writing to it")]
    Locked { store: String },
    #[error("cannot append to {store}: {reason}")]
    CannotAppend { store: String, reason: String },
    #[error(
        "cannot append to {store}: {file} does not start with what was loaded from it, so it may be a correction or new data"
    )]
    Changed { store: String, file: String },
    #[error(
        "cannot append to {store}: the last line of {file} was loaded half written, and its chunk cannot be rebuilt \
         without {absent}"
    )]
    TornRecord { store: String, file: String, absent: String },
    #[error(
        "{file} has changed in the part that was read, and its rows can no longer be told from the others"
    )]
    Sealed { file: String },
    #[error("cannot append to {store}: {file} was loaded into it by another query")]
    OtherQuery { store: String, file: String },
    #[error("{store} is the state of a query, and not a store")]
    IsState { store: String },
    #[error("{store} is the state of {other}")]
    OtherState { store: String, other: String },
    #[error("{store} is a store, and not the state of a query")]
    NotAState { store: String },
    #[error("the source includes {file}, which is in the store")]
    SourceInStore { file: String },
    #[error("{folder} already holds shards")]
    ShardsExist { folder: String },
    #[error("{folder} holds other files than shards, so it will not be written to")]
    NotShards { folder: String },
    #[error("{folder} holds {old}, and these shards would be {new}")]
    OtherShards { folder: String, old: String, new: String },
    #[error("the output would have over {most} files")]
    TooManyShards { most: usize },
    #[error("the number of chunks must be from 1 to {most}")]
    ChunkCount { most: usize },
    #[error("folding the rows that share a key needs an index")]
    AggWithoutIndex,
    #[error("there is no way to fold rows called '{name}'; choose one of {}", known.join(", "))]
    UnknownAgg { name: String, known: &'static [&'static str] },
    #[error("the key names {column} twice")]
    RepeatedKey { column: String },
    #[error("every column is part of the key, which leaves none for the files")]
    OnlyKeys,
    #[error("a key needs plain values, and the type of {column} is {kind}")]
    UnsortableKey { column: String, kind: String },
    #[error("cannot add up {column}, which is {kind}")]
    NotSummable { column: String, kind: String },
    #[error("stores and shards cannot hold the mixed types of '{column}'; cast it to text")]
    MixedTypes { column: String },
    #[error("the source has no columns to store")]
    NoColumns,
    #[error(transparent)]
    Output(#[from] OutputError),
    #[error(transparent)]
    Read(#[from] chunkmill_scan::Error),
}

impl StoreError {
    /// Whether the request itself was wrong, whatever the data.
    pub fn is_usage(&self) -> bool {
        use StoreError::*;
        matches!(
            self,
            ChunkCount { .. } | AggWithoutIndex | UnknownAgg { .. } | RepeatedKey { .. } | OnlyKeys
        )
    }

    pub(crate) fn io(path: impl ToString) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_string(), cause }
    }
}

impl From<ArrowError> for StoreError {
    fn from(error: ArrowError) -> Self {
        Self::Output(error.into())
    }
}

impl From<ParquetError> for StoreError {
    fn from(error: ParquetError) -> Self {
        Self::Output(error.into())
    }
}
