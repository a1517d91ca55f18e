//! How one file writes its fields.

use crate::values::Mark;

/// How one file writes its fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dialect {
    /// The byte between fields.
    pub delimiter: u8,
    /// Whether the delimiter is a space, and a run of them is one.
    pub aligned: bool,
    /// Whether a quote at the start of a field quotes it.
    pub quoting: bool,
    /// That quote: `"` or `'`.
    pub quote: u8,
    /// Whether a backslash escapes the next character.
    pub backslash_escapes: bool,
    /// Whether spaces follow each delimiter, and are not part of the values.
    pub padded: bool,
    /// Whether backslashes escape outside quotes too, as in a database's dump.
    pub(crate) escapes_unquoted: bool,
    /// Whether the file quotes fields that do not need it, so that `""` is just an empty field.
    pub(crate) quotes_freely: bool,
    /// Whether the first line ends in LF alone.
    pub(crate) ends_in_lf: bool,
    /// Whether a row may lack its last fields.
    pub(crate) null_padding: bool,
    pub(crate) comments: Comments,
    pub(crate) mark: Mark,
    /// Fields in each row.
    pub(crate) width: usize,
    /// Fields that are columns. The rest come from trailing delimiters, and must be empty.
    pub(crate) columns: usize,
}

/// Which text among the rows is comment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Comments {
    None,
    /// Lines that start with `#` and have another number of fields than the rows.
    Misfits,
    /// Those, and all that start with `# ` or `##`.
    Spaced,
    /// All from this byte, outside quotes, to the end of its line.
    From(u8),
}

impl Dialect {
    /// One field, which is its own value.
    pub(crate) const PLAIN: Self = Self {
        delimiter: b',',
        aligned: false,
        quoting: false,
        quote: b'"',
        backslash_escapes: false,
        padded: false,
        escapes_unquoted: false,
        quotes_freely: false,
        ends_in_lf: false,
        null_padding: false,
        comments: Comments::None,
        mark: Mark::Only('.'),
        width: 1,
        columns: 1,
    };
}
