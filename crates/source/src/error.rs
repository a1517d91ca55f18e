//! What can go wrong with opening a source.

use chunkmill_store::StoreError;
use datafusion::common::DataFusionError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] chunkmill_scan::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Exec(#[from] chunkmill_exec::Error),
    #[error(transparent)]
    Plan(#[from] DataFusionError),
}

/// The inner error travels by itself, so that it is found by its type among the causes.
impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        match error {
            Error::Read(error) => Self::External(Box::new(error)),
            Error::Store(error) => Self::External(Box::new(error)),
            Error::Exec(error) => error.into(),
            Error::Plan(error) => error,
        }
    }
}
