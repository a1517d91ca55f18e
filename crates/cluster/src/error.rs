//! What can go wrong with a cluster.

use std::io;

use datafusion::common::DataFusionError;
use tonic::{Code, Status};

/// The result of working with a cluster.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a cluster could not be started or reached, or why a load on it failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant and fields")]
pub enum Error {
    /// A setting is wrong, whatever the state of the cluster.
    #[error("{0}")]
    Usage(String),
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
    #[error("the scheduler at {address} does not answer ({cause}); is `chunkmill scheduler` running there?")]
    Unreachable { address: String, cause: String },
    #[error("the scheduler at {address} refuses us: {reason}")]
    Refused { address: String, reason: String },
    #[error("the cluster at {address} has no workers; start one with `chunkmill worker --cluster {address}`")]
    NoWorkers { address: String },
    /// The work itself failed.
    #[error("{0}")]
    Job(String),
}

impl Error {
    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action: action.into(), cause }
    }

    /// What it means that a call to the scheduler ended with `status`.
    pub(crate) fn of_call(address: &str, status: &Status) -> Self {
        let address = address.to_owned();
        if matches!(status.code(), Code::Unauthenticated | Code::FailedPrecondition) {
            return Self::Refused { address, reason: status.message().to_owned() };
        }
        let causes = std::iter::successors(std::error::Error::source(status), |cause| cause.source());
        let cause = causes.last().map_or_else(|| status.message().to_owned(), ToString::to_string);
        Self::Unreachable { address, cause }
    }
}

impl From<Error> for chunkmill_table::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Usage(message) => Self::Usage(message),
            other => Self::Other(Box::new(other)),
        }
    }
}

impl From<chunkmill_table::Error> for Error {
    fn from(error: chunkmill_table::Error) -> Self {
        match error {
            chunkmill_table::Error::Usage(message) => Self::Usage(message),
            chunkmill_table::Error::Other(other) => {
                other.downcast().map_or_else(|other| Self::Job(other.to_string()), |ours| *ours)
            }
            other => Self::Job(other.to_string()),
        }
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        chunkmill_table::Error::from(error).into()
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        chunkmill_table::Error::from(error).into()
    }
}
