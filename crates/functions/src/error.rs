//! Refusals, in words that need no rewording.

use std::fmt;

use datafusion::arrow::error::ArrowError;
use datafusion::common::DataFusionError;

/// The outcome of binding or evaluating an expression.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an expression has no meaning or no value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// What sort of fault it is.
    pub kind: ErrorKind,
    /// What is wrong, and the way forward.
    pub message: String,
}

/// The sorts of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The query is not well formed.
    Syntax,
    /// A name means nothing, or several things.
    Name,
    /// An operation does not take these types.
    Type,
    /// An operation does not take this value.
    Value,
    /// The query has a meaning that is not implemented.
    Unsupported,
    /// Something is larger than a stated limit.
    Limit,
}

impl Error {
    /// An error of this kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

/// `error!(Value, "...")` is an [`Error`] of that kind, with a message as `format!` makes it.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}
pub(crate) use error;

/// The start of a value, in quotes, for a message.
pub(crate) fn excerpt(text: &str) -> String {
    let end = text.floor_char_boundary(60);
    format!("'{}{}'", &text[..end], if end < text.len() { "…" } else { "" })
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::OffsetOverflowError(_) => {
                error!(Limit, "the values of one batch of rows exceed 2 GiB")
            }
            other => error!(Unsupported, "{other}"),
        }
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        match error.find_root() {
            DataFusionError::External(cause) => {
                cause.downcast_ref::<Self>().cloned().unwrap_or_else(|| error!(Value, "{cause}"))
            }
            other => error!(Unsupported, "{}", other.message()),
        }
    }
}
