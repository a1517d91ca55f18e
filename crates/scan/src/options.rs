//! Overrides for what is otherwise sniffed.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::limits::{DEFAULT_DECODER_BYTES, DEFAULT_MAX_RECORD_BYTES, LARGEST_RECORD_BYTES};
use crate::transcode::Charset;
use crate::values::number;
use crate::{Error, Kernel, Result};

/// How to read a source. Everything left at its default is sniffed, file by file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The kind of file.
    pub format: Option<Format>,
    /// The separator between fields, an ASCII character.
    pub delimiter: Option<u8>,
    /// Whether the first row names the columns.
    pub header: Option<bool>,
    /// Physical lines to pass over at the top of each file.
    pub skip: Option<usize>,
    /// How many rows the header has. The first names the columns.
    pub header_rows: Option<usize>,
    /// Lines to pass over at the end of each delimited file, not counting blank ones. With 0, every line is a row.
    pub footer: Option<usize>,
    /// An ASCII character that starts a comment, outside quotes, up to the end of its line.
    pub comment: Option<u8>,
    /// Whether a row may lack its last fields, which are then null.
    pub null_padding: bool,
    /// Whether a quote at the start of a field quotes it.
    pub quoting: Option<bool>,
    /// That quote: `"` or `'`.
    pub quote: Option<u8>,
    /// Read `\t`, `\n` and `\N` as database dumps write them.
    pub backslash_escapes: bool,
    /// A label of the WHATWG Encoding Standard, such as `latin1`. A byte order mark overrides it.
    pub encoding: Option<String>,
    /// Names for the columns of delimited files, by position.
    pub names: Vec<String>,
    /// Whether a header's names are reduced to lower-case letters, digits and `_`.
    pub normalize_names: bool,
    /// Columns that the source has even if no file does.
    pub declared: Vec<String>,
    /// Whether it has no others.
    pub only_declared: bool,
    /// Further spellings of null, in columns of any type.
    pub nulls: Vec<String>,
    /// Types that are not guessed, by column name.
    pub types: Vec<(String, ValueType)>,
    /// Read every other column as text, exactly as the file spells it.
    pub all_text: bool,
    /// Like `all_text`, for a reader that passes values on: those of JSON files stay JSON text, and
    /// `guessed_type` tells from a column's field what its type would have been.
    pub spelled: bool,
    /// `strftime` patterns to try before the built-in spellings of dates and timestamps.
    pub date_formats: Vec<String>,
    /// The decimal mark, `.` or `,`.
    pub decimal_separator: Option<char>,
    /// The sign between groups of digits.
    pub thousands: Option<char>,
    /// Guess types from all the data instead of its beginning.
    pub sample_all: bool,
    /// The longest record that is accepted.
    pub max_record_bytes: usize,
    /// The most memory that one file's decoder may hold: a compression window, or a workbook's shared text.
    pub decoder_bytes: usize,
    /// The sheet of a workbook, by its name or its number from 1. By default, the only one that shows data.
    pub sheet: Option<String>,
    /// Split each line into the fields of a log. The `format` must be [`Format::Lines`].
    #[serde(default)]
    pub log: Option<LogFormat>,
    /// A date. Each time of syslog that has no year gets the last one that does not put it after this day.
    #[serde(default)]
    pub log_until: Option<String>,
    /// Let a `key=value` folder replace a column of its name, without checking that they agree.
    pub trusts_folders: bool,
    /// How much text is scanned at a time. The default stays in a core's cache.
    pub block_bytes: usize,
    /// The SIMD kernel. By default `CHUNKMILL_KERNEL` names it, or else it is the best that the CPU has.
    pub kernel: Option<Kernel>,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            format: None,
            delimiter: None,
            header: None,
            skip: None,
            header_rows: None,
            footer: None,
            comment: None,
            null_padding: false,
            quoting: None,
            quote: None,
            backslash_escapes: false,
            encoding: None,
            names: Vec::new(),
            normalize_names: false,
            declared: Vec::new(),
            only_declared: false,
            nulls: Vec::new(),
            types: Vec::new(),
            all_text: false,
            spelled: false,
            date_formats: Vec::new(),
            decimal_separator: None,
            thousands: None,
            sample_all: false,
            max_record_bytes: DEFAULT_MAX_RECORD_BYTES,
            decoder_bytes: DEFAULT_DECODER_BYTES,
            sheet: None,
            log: None,
            log_until: None,
            trusts_folders: false,
            block_bytes: 192 << 10,
            kernel: None,
        }
    }
}

impl ReadOptions {
    /// Refuses options that no file could be read with.
    pub fn check(&self) -> Result<()> {
        let invalid = |message: String| Err(Error::InvalidOption(message));
        if self.delimiter.is_some_and(|byte| !byte.is_ascii() || b"\"\r\n".contains(&byte)) {
            return invalid("the delimiter must be one ASCII character, not a quote or line break".into());
        }
        if self.quote.is_some_and(|byte| !matches!(byte, b'"' | b'\'') || Some(byte) == self.delimiter) {
            return invalid("the quote must be \" or ', and not the delimiter".into());
        }
        if self
            .comment
            .is_some_and(|byte| !byte.is_ascii_graphic() || byte == b'"' || Some(byte) == self.delimiter)
        {
            return invalid("a comment must start with one ASCII sign, not a quote or the delimiter".into());
        }
        if self.header_rows.is_some_and(|rows| !(1..=100).contains(&rows)) {
            return invalid("a header has 1 to 100 rows".into());
        }
        if !(1..=LARGEST_RECORD_BYTES).contains(&self.max_record_bytes)
            || !(1..=LARGEST_RECORD_BYTES).contains(&self.block_bytes)
        {
            return invalid("the record and block sizes must be between 1 byte and 1 GiB".into());
        }
        for format in &self.date_formats {
            if chrono::format::StrftimeItems::new(format).parse().is_err() {
                return invalid(format!("'{format}' is not a date format such as %d/%m/%Y"));
            }
        }
        if self.decimal_separator.is_some_and(|mark| !matches!(mark, '.' | ',')) {
            return invalid("the decimal separator must be a point or a comma".into());
        }
        if self.thousands.is_some_and(|sign| {
            sign.is_alphanumeric() || matches!(sign, '+' | '-') || Some(sign) == self.decimal_separator
        }) {
            return invalid(
                "the thousands separator cannot be a letter, digit, sign or the decimal separator".into(),
            );
        }
        self.text_encoding()?;
        Kernel::choose(self.kernel).map(drop)
    }

    /// The decimal mark, if it is given or follows from the sign for thousands.
    pub(crate) fn decimal_mark(&self) -> Option<char> {
        self.decimal_separator.or(self.thousands.filter(|sign| matches!(sign, '.' | ',')).map(number::other))
    }

    /// The encoding to transcode from, which UTF-8 never is: it is validated instead of repaired.
    pub(crate) fn text_encoding(&self) -> Result<Option<Charset>> {
        let Some(label) = &self.encoding else { return Ok(None) };
        Charset::named(label).ok_or_else(|| {
            Error::InvalidOption(format!(
                "unknown encoding '{label}'; try utf-8, utf-16le, latin1 or shift_jis"
            ))
        })
    }
}

/// A kind of file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Format {
    /// CSV, TSV and their relatives.
    Delimited,
    /// JSON Lines, or an array of objects.
    Json,
    /// Lines of text with no further structure.
    Lines,
    /// Parquet, which this crate recognises but does not read.
    Parquet,
    /// An Arrow IPC file or stream, which this crate recognises but does not read.
    Arrow,
    /// An Excel workbook, whose chosen sheet is read as delimited text.
    Excel,
}

/// How the lines of a log are written.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum LogFormat {
    /// Whichever of `Combined`, `Syslog` and `Logfmt` the first line is.
    Auto,
    /// The common access log of web servers.
    Common,
    /// The same, with the referrer and the user agent.
    Combined,
    /// As in RFC 3164 or RFC 5424, or as a syslog daemon writes its files.
    Syslog,
    /// `key=value` pairs.
    Logfmt,
    /// A regular expression, with a named group for each column.
    Pattern(String),
}

/// A type that a column can be told to have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ValueType {
    /// `true` or `false`.
    Boolean,
    /// A 64-bit integer.
    Integer,
    /// An integer of up to 38 digits.
    BigInteger,
    /// A 64-bit float.
    Float,
    /// An exact number with a fixed number of decimal places.
    Decimal {
        /// How many digits it has in all, up to 38.
        precision: u8,
        /// How many of them follow the decimal mark.
        scale: u8,
    },
    /// A time of day, to the microsecond.
    Time,
    /// A day.
    Date,
    /// A day and a time, to the microsecond.
    Timestamp,
    /// An instant, in UTC.
    TimestampUtc,
    /// Text as the file spells it.
    Text,
    /// JSON values, kept as JSON text.
    Json,
}

impl ValueType {
    /// From the like of `(12,2)`. Without it, the size is DuckDB's.
    fn decimal(size: &str) -> Option<Self> {
        let size = if size.is_empty() { "18,3" } else { size.strip_prefix('(')?.strip_suffix(')')? };
        let (precision, scale) = size.split_once(',').unwrap_or((size, "0"));
        let (precision, scale) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
        ((1..=38).contains(&precision) && scale <= precision).then_some(Self::Decimal { precision, scale })
    }
}

impl FromStr for ValueType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let lower = name.trim().to_ascii_lowercase();
        if let Some(size) = lower.strip_prefix("decimal").or_else(|| lower.strip_prefix("numeric")) {
            return Self::decimal(size.trim()).ok_or_else(|| {
                Error::InvalidOption(format!(
                    "'{name}' is not a type such as decimal(12,2), of up to 38 digits"
                ))
            });
        }
        Ok(match lower.as_str() {
            "boolean" | "bool" => Self::Boolean,
            "integer" | "int" | "bigint" | "int64" | "smallint" | "tinyint" => Self::Integer,
            "hugeint" => Self::BigInteger,
            "float" | "double" | "real" | "float64" => Self::Float,
            "time" => Self::Time,
            "date" => Self::Date,
            "timestamp" | "datetime" => Self::Timestamp,
            "timestamptz" => Self::TimestampUtc,
            "text" | "varchar" | "string" => Self::Text,
            "json" => Self::Json,
            _ => {
                return Err(Error::InvalidOption(format!(
                    "unknown type '{name}'; the types are boolean, integer, hugeint, float, decimal(p,s), date, \
                     time, timestamp, timestamptz, text and json"
                )));
            }
        })
    }
}
