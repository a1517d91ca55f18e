//! What can go wrong with a query, in the user's terms.

use std::error::Error as StdError;
use std::sync::Arc;

use chunkmill_exec::cause;
use chunkmill_output::OutputError;
use chunkmill_source::read::ScanFailure;
use chunkmill_sql::wording::plain;
use chunkmill_store::StoreError;
use datafusion::arrow::error::ArrowError;
use datafusion::common::DataFusionError;

/// The result of working with tables.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a query, or the loading of a table, failed.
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
    /// The query is not valid SQL, or one of its expressions failed.
    #[error("{0}")]
    Query(String),
    /// No file has a column, or a nested field, of this name.
    #[error("there is no column {name}{}", suggest(.nearest))]
    UnknownColumn {
        /// As the query wrote it.
        name: String,
        /// A column whose name is spelled much the same.
        nearest: Option<String>,
    },
    /// A step that cannot spill to disk outgrew the memory limit.
    #[error("{operator} does not fit in memory; raise --memory-limit")]
    OutOfMemory {
        /// The step, such as "the join".
        operator: String,
    },
    /// A setting is wrong, whatever the data.
    #[error("{0}")]
    Usage(String),
    /// [`Session::interrupt`](crate::Session::interrupt) was called.
    #[error("interrupted")]
    Interrupted,
    /// The caller's own sink or closure failed.
    #[error(transparent)]
    Other(Box<dyn StdError + Send + Sync>),
}

pub(crate) fn suggest(nearest: &Option<String>) -> String {
    nearest.as_ref().map(|nearest| format!("; did you mean {nearest}?")).unwrap_or_default()
}

impl Error {
    /// Whether the request itself was wrong, whatever the data.
    pub fn is_usage(&self) -> bool {
        match self {
            Self::Usage(_) | Self::Read(chunkmill_scan::Error::InvalidOption(_)) => true,
            Self::Output(error) => error.is_usage(),
            Self::Store(error) => error.is_usage(),
            _ => false,
        }
    }

    /// Whether the reader of the output went away, as `head` does.
    pub fn is_closed_pipe(&self) -> bool {
        matches!(self, Self::Output(error) if error.is_closed_pipe())
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        match error {
            // By itself, so that it is found by its type among the causes.
            Error::Store(error) => Self::External(Box::new(error)),
            other => Self::External(Box::new(other)),
        }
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
        match error {
            chunkmill_exec::Error::Usage(message) => Self::Usage(message),
            chunkmill_exec::Error::Interrupted => Self::Interrupted,
        }
    }
}

impl From<chunkmill_source::Error> for Error {
    fn from(error: chunkmill_source::Error) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

/// Takes off the layers that DataFusion puts around an error on its way up.
impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        match error {
            DataFusionError::Context(_, inner) | DataFusionError::Diagnostic(_, inner) => (*inner).into(),
            DataFusionError::Collection(mut all) if !all.is_empty() => all.swap_remove(0).into(),
            DataFusionError::Shared(shared) => {
                Arc::try_unwrap(shared).map_or_else(|shared| describe(&shared), Self::from)
            }
            DataFusionError::External(inner) => match inner.downcast::<Self>() {
                Ok(error) => *error,
                Err(other) => match other.downcast::<StoreError>() {
                    Ok(error) => (*error).into(),
                    Err(other) => describe(&DataFusionError::External(other)),
                },
            },
            other => describe(&other),
        }
    }
}

fn describe(error: &DataFusionError) -> Error {
    if let Some(failure) = cause::<ScanFailure>(error) {
        return failure.error.clone().into();
    }
    if let Some(error) = cause::<chunkmill_scan::Error>(error) {
        return error.clone().into();
    }
    if let Some(error) = cause::<chunkmill_exec::Error>(error) {
        return error.clone().into();
    }
    if let Some(chunkmill_sql::Error::Usage(message)) = cause(error) {
        return Error::Usage(message.clone());
    }
    match (cause::<Error>(error), cause::<StoreError>(error)) {
        (Some(Error::Interrupted), _) => return Error::Interrupted,
        (Some(error), _) => return Error::Query(error.to_string()),
        (_, Some(error)) => return Error::Query(error.to_string()),
        _ => {}
    }
    match error.find_root() {
        DataFusionError::ResourcesExhausted(message) => {
            Error::OutOfMemory { operator: operator(message).to_owned() }
        }
        root => Error::Query(plain(&root.message())),
    }
}

pub(crate) const JOIN: &str = "the join";

/// What the user calls the consumer that DataFusion's message names.
fn operator(message: &str) -> &'static str {
    const OPERATORS: &[(&str, &str)] = &[
        ("Join", JOIN),
        ("SMJ", JOIN),
        ("TopK", "ORDER BY with this LIMIT"),
        ("Sort", "the sort"),
        ("Window", "the window"),
        ("Recursive", "the recursive query"),
        ("Agg", "the state of an aggregate"),
        ("Repartition", "the exchange of rows between threads"),
        ("Writer", "the writer"),
    ];
    let known = OPERATORS.iter().find(|(consumer, _)| message.contains(consumer));
    known.map_or("the query", |(_, name)| name)
}
