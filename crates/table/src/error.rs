//! What can go wrong with a query, in the user's terms.

use std::error::Error as StdError;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

use chunkmill_exec::{Operator, cause};
use chunkmill_output::OutputError;
use chunkmill_source::read::ScanFailure;
use chunkmill_store::StoreError;
use datafusion::arrow::error::ArrowError;
use datafusion::common::DataFusionError;
use datafusion::parquet::errors::ParquetError;
use serde::{Deserialize, Serialize};

/// The result of working with tables.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type BoxError = Box<dyn StdError + Send + Sync>;

/// Why a query, or the loading of a table, failed. [`kind`](Self::kind) sorts the variants by their cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file is missing or broken.
    #[error(transparent)]
    Read(#[from] chunkmill_scan::Error),
    /// A store could not be read or written.
    #[error(transparent)]
    Store(StoreError),
    /// The result could not be written.
    #[error(transparent)]
    Output(#[from] OutputError),
    /// The SQL is wrong, or one of its functions refused a value.
    #[error(transparent)]
    Sql(#[from] chunkmill_sql::Error),
    /// A plan could not be made, or one of its steps failed.
    #[error("{message}")]
    Query {
        /// The cause.
        kind: ErrorKind,
        /// For people to read.
        message: String,
    },
    /// A step that cannot spill to disk outgrew the memory limit.
    #[error("{operator} does not fit in memory")]
    OutOfMemory {
        /// The step.
        operator: Operator,
    },
    /// Rows could not be spilled.
    #[error("cannot use {} for temporary files ({cause})", folder.display())]
    TmpDir {
        /// The folder for temporary files.
        folder: PathBuf,
        /// What the system said.
        cause: Arc<io::Error>,
    },
    /// A setting of the session is wrong, whatever the data.
    #[error("{problem}")]
    Setting {
        /// The one to change.
        setting: Setting,
        /// For people to read.
        problem: String,
    },
    /// An argument is wrong, whatever the data.
    #[error("{0}")]
    Usage(String),
    /// The query was [cancelled](crate::QueryHandle::cancel), or its session [interrupted](crate::Session::interrupt).
    #[error("interrupted")]
    Interrupted,
    /// The caller's own sink or closure failed. [`downcast_ref`](Self::downcast_ref) gives its error.
    #[error(transparent)]
    Other(BoxError),
}

/// The cause of an [`Error`], for programs to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The text is not SQL.
    Syntax,
    /// A column, table or function is unknown or ambiguous.
    Name,
    /// An operation does not take values of this type.
    Type,
    /// A value cannot be converted or computed, as in an overflow.
    Value,
    /// The SQL is valid, but chunkmill does not run it.
    Unsupported,
    /// A file or store is missing or broken, or cannot be written.
    File,
    /// The memory limit is too low for the query.
    Memory,
    /// The query was told to stop.
    Cancelled,
    /// A setting or an argument is wrong, whatever the data.
    Usage,
    /// A fault in chunkmill.
    Internal,
    /// The caller's own error, or the cluster's.
    Other,
}

/// What a [`SessionBuilder`](crate::SessionBuilder) sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is named after its method")]
pub enum Setting {
    Threads,
    MemoryLimit,
    TmpDir,
    OnReject,
}

pub(crate) fn suggest(nearest: Option<&str>) -> String {
    nearest.map(|nearest| format!("; did you mean {nearest}?")).unwrap_or_default()
}

impl Error {
    pub(crate) fn query(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::Query { kind, message: message.into() }
    }

    /// The cause, whichever part of chunkmill met it.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Usage(_) | Self::Setting { .. } => ErrorKind::Usage,
            Self::Read(chunkmill_scan::Error::InvalidOption(_)) => ErrorKind::Usage,
            Self::Read(chunkmill_scan::Error::Memory { .. }) => ErrorKind::Memory,
            Self::Output(error) if error.is_usage() => ErrorKind::Usage,
            Self::Store(error) if error.is_usage() => ErrorKind::Usage,
            Self::Read(_) | Self::Store(_) | Self::Output(_) | Self::TmpDir { .. } => ErrorKind::File,
            Self::Sql(error) => match error.kind() {
                chunkmill_sql::ErrorKind::Syntax => ErrorKind::Syntax,
                chunkmill_sql::ErrorKind::Name => ErrorKind::Name,
                chunkmill_sql::ErrorKind::Type => ErrorKind::Type,
                chunkmill_sql::ErrorKind::Value => ErrorKind::Value,
                chunkmill_sql::ErrorKind::Unsupported | chunkmill_sql::ErrorKind::Limit => {
                    ErrorKind::Unsupported
                }
            },
            Self::Query { kind, .. } => *kind,
            Self::OutOfMemory { .. } => ErrorKind::Memory,
            Self::Interrupted => ErrorKind::Cancelled,
            Self::Other(_) if self.downcast_ref::<StoreError>().is_some() => ErrorKind::File,
            Self::Other(_) => self.downcast_ref().map_or(ErrorKind::Other, Self::kind),
        }
    }

    /// The caller's own error, if it is a `T`.
    pub fn downcast_ref<T: StdError + 'static>(&self) -> Option<&T> {
        let Self::Other(error) = self else { return None };
        error.downcast_ref().or_else(|| carried(&error.downcast_ref::<Shared>()?.0)?.downcast_ref())
    }

    /// Whether the request itself was wrong, whatever the data.
    pub fn is_usage(&self) -> bool {
        self.kind() == ErrorKind::Usage
    }

    /// Whether the reader of the output went away, as `head` does.
    pub fn is_closed_pipe(&self) -> bool {
        matches!(self, Self::Output(error) if error.is_closed_pipe())
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Output(error) => Self::Output(error),
            StoreError::Read(error) => Self::Read(error),
            other => Self::Store(other),
        }
    }
}

impl From<chunkmill_exec::Error> for Error {
    fn from(error: chunkmill_exec::Error) -> Self {
        use chunkmill_exec::Error as Exec;
        match error {
            Exec::NoThreads => Self::Setting { setting: Setting::Threads, problem: error.to_string() },
            Exec::LimitTooSmall { .. } => {
                Self::Setting { setting: Setting::MemoryLimit, problem: error.to_string() }
            }
            Exec::OutOfMemory(operator) => Self::OutOfMemory { operator },
            Exec::Scratch { folder, cause } => Self::TmpDir { folder, cause },
            Exec::Cancelled => Self::Interrupted,
        }
    }
}

impl From<chunkmill_source::Error> for Error {
    fn from(error: chunkmill_source::Error) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<chunkmill_functions::Error> for Error {
    fn from(error: chunkmill_functions::Error) -> Self {
        Self::Sql(error.into())
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

/// A wrapped error travels by itself, since `source` skips it and it could not be found by its type.
impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(match error {
            Error::Read(error) => Box::new(error),
            Error::Store(error) => Box::new(error),
            Error::Sql(error) => Box::new(error),
            Error::Other(error) => error,
            other => Box::new(other),
        })
    }
}

/// Takes off the layers that DataFusion puts around an error on its way up.
impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        match error {
            DataFusionError::Context(_, inner) | DataFusionError::Diagnostic(_, inner) => (*inner).into(),
            DataFusionError::Collection(mut all) if !all.is_empty() => all.swap_remove(0).into(),
            DataFusionError::Shared(shared) => Arc::try_unwrap(shared).map_or_else(of_shared, Self::from),
            DataFusionError::External(inner) => of_carried(inner),
            DataFusionError::ArrowError(error, trace) => match *error {
                ArrowError::ExternalError(inner) => of_carried(inner),
                other => describe(&DataFusionError::ArrowError(other.into(), trace)),
            },
            DataFusionError::ParquetError(error) => match *error {
                ParquetError::External(inner) => of_carried(inner),
                other => describe(&other.into()),
            },
            other => describe(&other),
        }
    }
}

/// The error that is not DataFusion's own, if `error` only carries one.
fn carried(error: &DataFusionError) -> Option<&BoxError> {
    match error.find_root() {
        DataFusionError::External(inner) => Some(inner),
        DataFusionError::ArrowError(error, _) => match &**error {
            ArrowError::ExternalError(inner) => Some(inner),
            _ => None,
        },
        DataFusionError::ParquetError(error) => match &**error {
            ParquetError::External(inner) => Some(inner),
            _ => None,
        },
        _ => None,
    }
}

fn of_carried(error: BoxError) -> Error {
    fn take<T: StdError + Into<Error> + 'static>(error: BoxError) -> Result<Error, BoxError> {
        error.downcast::<T>().map(|error| (*error).into())
    }
    copy_of(&error).unwrap_or_else(|| {
        let ours = take::<Error>(error).or_else(take::<StoreError>).or_else(take::<OutputError>);
        ours.or_else(take::<DataFusionError>).or_else(take::<ArrowError>).unwrap_or_else(Error::Other)
    })
}

fn copy_of(error: &BoxError) -> Option<Error> {
    fn copy<T: StdError + Clone + Into<Error> + 'static>(error: &BoxError) -> Option<Error> {
        error.downcast_ref::<T>().cloned().map(Into::into)
    }
    let of_scan = error.downcast_ref::<ScanFailure>().map(|failure| failure.error.clone().into());
    let of_storage =
        || error.is::<object_store::Error>().then(|| Error::query(ErrorKind::File, error.to_string()));
    of_scan
        .or_else(|| copy::<chunkmill_scan::Error>(error))
        .or_else(|| copy::<chunkmill_exec::Error>(error))
        .or_else(|| copy::<chunkmill_sql::Error>(error))
        .or_else(|| copy::<chunkmill_functions::Error>(error))
        .or_else(of_storage)
}

/// An exchange gives all its partitions one error. While another still holds it, it can only be borrowed.
#[derive(Debug)]
struct Shared(Arc<DataFusionError>);

fn of_shared(error: Arc<DataFusionError>) -> Error {
    match carried(&error) {
        Some(inner) => copy_of(inner).unwrap_or_else(|| Error::Other(Box::new(Shared(error.clone())))),
        None => describe(&error),
    }
}

impl fmt::Display for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        carried(&self.0).map_or(Ok(()), |error| error.fmt(f))
    }
}

impl StdError for Shared {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        carried(&self.0).map(|error| &**error as _)
    }
}

/// One of DataFusion's own errors, sorted by its variant.
fn describe(error: &DataFusionError) -> Error {
    if let Some(error) = cause::<chunkmill_exec::Error>(error) {
        return error.clone().into();
    }
    let root = error.find_root();
    let kind = match root {
        DataFusionError::ResourcesExhausted(_) => return Error::OutOfMemory { operator: Operator::Other },
        DataFusionError::SQL(..) => ErrorKind::Syntax,
        DataFusionError::SchemaError(..) => ErrorKind::Name,
        DataFusionError::Plan(_) => ErrorKind::Type,
        DataFusionError::NotImplemented(_) => ErrorKind::Unsupported,
        DataFusionError::ParquetError(_) | DataFusionError::ObjectStore(_) => ErrorKind::File,
        _ if cause::<io::Error>(root).is_some() => ErrorKind::File,
        DataFusionError::Execution(_) | DataFusionError::ArrowError(..) => ErrorKind::Value,
        _ => ErrorKind::Internal,
    };
    Error::query(kind, root.message())
}
