//! What can go wrong while reading, and where.

use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::limits::{MAX_COLUMNS, MAX_JSON_DEPTH};
use crate::place::Place;
use crate::remedy::Remedy;

/// The result of reading.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a source could not be read.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the fields")]
pub enum Error {
    #[error("{file}: {cause}")]
    Io { file: String, cause: Arc<io::Error> },
    #[error("no file matches '{pattern}'")]
    NoMatch { pattern: String },
    #[error("{0}")]
    InvalidOption(String),
    #[error("{place}: {fault}")]
    Broken { place: Place, fault: Fault },
    /// A cut between two splits fell inside a quoted field. Reading the file whole succeeds.
    #[error("{file}: quoted line breaks keep this file from being read in parallel")]
    Unsplittable { file: String },
    /// The file is of a known format that cannot be read, or not in this way.
    #[error("{file} is {found}; {advice}")]
    Format { file: String, found: &'static str, advice: &'static str },
    /// The workbook lacks the `wanted` sheet, or none was chosen among several.
    #[error("{file} has {}: {}", lacking(.wanted.as_deref()), .sheets.join(", "))]
    Sheet { file: String, wanted: Option<String>, sheets: Vec<String> },
    /// Reading the file takes more than [`ReadOptions::decoder_bytes`](crate::ReadOptions).
    #[error("{file}: {what} takes {} MB of memory, which is more than the limit leaves for it", .bytes.div_ceil(1_000_000))]
    Memory { file: String, what: &'static str, bytes: u64 },
    #[error(
        "{log} is the log of {table}, whose folder keeps files that no longer count; list the ones that do"
    )]
    TableLog { log: String, table: &'static str },
    /// The data does not fit the guessed columns. Reading again with wider ones succeeds.
    #[cfg(feature = "arrow")]
    #[error("{0}")]
    Surprise(Box<crate::Surprise>),
}

impl Error {
    /// A failure to read `file`.
    pub fn io(file: &str, cause: io::Error) -> Self {
        match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(&Shortage { what, bytes }) => Self::Memory { file: file.to_owned(), what, bytes },
            None => Self::Io { file: file.to_owned(), cause: Arc::new(cause) },
        }
    }

    /// The option that would settle it, if one would.
    pub fn remedy(&self) -> Option<Remedy> {
        match self {
            Self::Broken { fault, .. } => fault.remedy(),
            Self::Unsplittable { .. } => Some(Remedy::OneThread),
            #[cfg(feature = "arrow")]
            Self::Surprise(surprise) => Some(surprise.remedy()),
            _ => None,
        }
    }
}

fn lacking(sheet: Option<&str>) -> String {
    sheet.map_or("several sheets with data".to_owned(), |sheet| format!("no sheet '{sheet}', but these"))
}

/// [`Error::Memory`] on its way out of a stream.
#[derive(Debug, thiserror::Error)]
#[error("{what} takes {bytes} bytes of memory")]
#[allow(missing_docs, reason = "the message describes the fields")]
pub struct Shortage {
    pub what: &'static str,
    pub bytes: u64,
}

impl From<Shortage> for io::Error {
    fn from(shortage: Shortage) -> Self {
        Self::new(io::ErrorKind::OutOfMemory, shortage)
    }
}

/// What is wrong with a record.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Fault {
    #[error("expected {expected} fields, found {found}")]
    FieldCount { expected: usize, found: usize },
    #[error("a quoted field is never closed; the file may be cut short")]
    UnclosedQuote,
    #[error("text follows the closing quote of a field; check for a stray quote")]
    TextAfterQuote,
    #[error("the text is not valid UTF-8")]
    InvalidUtf8,
    #[error("the text is not valid {0}")]
    InvalidEncoding(String),
    #[error("this row seems to be part of the header, such as a row of units")]
    SecondHeader,
    #[error("this row seems to total the others")]
    Totals,
    #[error("{0:?} seems to be a note below the table")]
    Footer(String),
    #[error("a record is longer than {limit} bytes; check for an unclosed quote")]
    RecordTooLong { limit: usize },
    #[error("more than {MAX_COLUMNS} columns")]
    TooManyColumns,
    #[error("{found} fields and no header, where the other files have {expected} named columns")]
    MissingHeader { expected: usize, found: usize },
    #[error("invalid JSON: {0}")]
    Json(String),
    #[error("JSON is nested more than {MAX_JSON_DEPTH} levels deep")]
    TooDeep,
    #[error("the value {value:?} of column {column} is not of type {expected}")]
    Value { column: String, value: String, expected: String },
    #[error("nothing shows the decimal mark of the value {value:?} in column {column}")]
    DecimalMark { column: String, value: String },
    #[error("the line does not fit {0}")]
    LogLine(String),
    #[error("the compressed data is cut short or damaged: {0}")]
    Compression(String),
}

impl Fault {
    fn remedy(&self) -> Option<Remedy> {
        Some(match self {
            Self::TextAfterQuote => Remedy::BackslashEscapes,
            Self::InvalidUtf8 | Self::InvalidEncoding(_) => Remedy::Encoding,
            Self::SecondHeader => Remedy::HeaderRows,
            Self::Totals | Self::Footer(_) => Remedy::Footer,
            Self::RecordTooLong { .. } => Remedy::MaxRecordBytes,
            Self::DecimalMark { .. } => Remedy::DecimalSeparator,
            Self::LogLine(_) => Remedy::Rejects,
            _ => return None,
        })
    }
}

/// A record that was left out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reject {
    /// Where the record starts.
    pub place: Place,
    /// Why it was left out.
    pub fault: Fault,
    /// Its text, with invalid UTF-8 replaced.
    pub record: String,
}

/// A faulty record within a block of text.
#[derive(Debug)]
pub(crate) struct Flaw {
    pub start: usize,
    pub end: usize,
    pub fault: Fault,
}
