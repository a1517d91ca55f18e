//! What a user can set to get past an error or a doubt.

use serde::{Deserialize, Serialize};

/// A setting that would settle something. Each front end has its own name for it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Remedy {
    /// Read this text as null.
    Null(String),
    /// Give this column a type.
    Type(String),
    /// Give this column a type, if there is one to blame, or guess from all the data.
    SampleAll(Option<String>),
    /// Say how many lines stand above the header.
    Skip,
    /// Go on past bad records.
    Rejects,
    /// Give the last day of a syslog that has no years.
    LogUntil,
    /// Say that the first row is a header.
    Header,
    /// Say how dates are spelled.
    DateFormat,
    /// Name the decimal mark.
    DecimalSeparator,
    /// Name the encoding.
    Encoding,
    /// Read backslashes as escapes.
    BackslashEscapes,
    /// Say how many rows the header has.
    HeaderRows,
    /// Say how many lines stand below the table.
    Footer,
    /// Allow longer records.
    MaxRecordBytes,
    /// Read each file from its start.
    OneThread,
}
