//! What can go wrong with a query, in the user's terms.

use std::error::Error as StdError;
use std::sync::Arc;

use datafusion::arrow::error::ArrowError;
use datafusion::common::DataFusionError;

use crate::output::OutputError;
use crate::read::Setback;
use crate::store::StoreError;
use crate::wording::plain;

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
    Store(#[from] StoreError),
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
        Self::External(Box::new(error))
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
                    Ok(error) => Self::Store(*error),
                    Err(other) => describe(&DataFusionError::External(other)),
                },
            },
            other => describe(&other),
        }
    }
}

/// The error of type `T` among the causes of `error`.
pub(crate) fn cause<T: StdError + 'static>(error: &DataFusionError) -> Option<&T> {
    let first: &(dyn StdError + 'static) = error;
    std::iter::successors(Some(first), |&error| error.source()).find_map(|error| error.downcast_ref())
}

fn describe(error: &DataFusionError) -> Error {
    if let Some(setback) = cause::<Setback>(error) {
        return setback.error.clone().into();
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
