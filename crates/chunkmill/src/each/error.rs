use crate::table::arrow::error::ArrowError;
use crate::table::output::OutputError;
use crate::{effects, table};

/// Why a run over a table could not start or go on. A call that fails is a row of the result, not an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An input column has the name of one of the outcome's. [`Output::prefix`](super::Output::prefix) renames those.
    #[error("the input has a column '{0}', and so have the results")]
    OutcomeNameTaken(String),
    /// An extracted field has the name of another column.
    #[error("the output has a column '{0}' already")]
    ExtractNameTaken(String),
    /// Reading the input or writing the output failed.
    #[error(transparent)]
    Table(#[from] table::Error),
    /// The calls could not be made.
    #[error(transparent)]
    Calls(#[from] effects::Error),
}

impl From<OutputError> for Error {
    fn from(error: OutputError) -> Self {
        Self::Table(error.into())
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::Table(error.into())
    }
}

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;
