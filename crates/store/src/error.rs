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
    #[error("{store} is not a store; `chunkmill load` makes one")]
    NotAStore { store: String },
    #[error("{store} is a store whose first load has not finished; run that load again to complete it")]
    Unfinished { store: String },
    #[error("{store} has format version {found}, and this release reads up to {newest}; upgrade chunkmill")]
    NewerFormat { store: String, found: u64, newest: u64 },
    #[error("the manifest {path} is damaged ({cause}); load the store again with --overwrite")]
    DamagedManifest { path: String, cause: String },
    #[error("the chunk {path} is missing; restore it, or load the store again with --overwrite")]
    MissingChunk { path: String },
    #[error("the chunk {path} is damaged ({cause}); restore it, or load the store again with --overwrite")]
    DamagedChunk { path: String, cause: String },
    #[error("{store} is already a store; pass --append to add to it, or --overwrite to replace it")]
    Exists { store: String },
    #[error("{store} holds files and is not a store, so it will not be written to; choose another --output")]
    Occupied { store: String },
    #[error("{store} is locked: another process is writing to it")]
    Locked { store: String },
    #[error("cannot append to {store}: {reason}; load everything again with --overwrite")]
    CannotAppend { store: String, reason: String },
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Output(#[from] OutputError),
}

impl StoreError {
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
