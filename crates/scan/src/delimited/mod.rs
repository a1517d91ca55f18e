//! CSV, TSV and their relatives.

pub(crate) mod boundary;
mod decimal;
pub(crate) mod field;
mod header;
pub(crate) mod rows;
mod separators;
pub(crate) mod sniff;

/// How one file writes its fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dialect {
    /// The byte between fields.
    pub delimiter: u8,
    /// Whether `"` at the start of a field quotes it.
    pub quoting: bool,
    /// Whether a backslash escapes the next character.
    pub backslash_escapes: bool,
    /// Whether spaces follow each delimiter, and are not part of the values.
    pub padded: bool,
    /// Whether the file quotes fields that do not need it, so that `""` is just an empty field.
    pub(crate) quotes_freely: bool,
    pub(crate) mark: crate::values::Mark,
    /// Fields in each row.
    pub(crate) width: usize,
    /// Fields that are columns. The rest come from trailing delimiters, and must be empty.
    pub(crate) columns: usize,
}
