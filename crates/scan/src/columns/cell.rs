//! One value of either format, read without haste.

use crate::index::Span;
use crate::json::string::unquote;
use crate::json::walk::Tokens;
use crate::masks::is_break;
use crate::values::number::Notation;
use crate::values::{Kinds, Mark, Spelling, Value};
use crate::{Block, Dialect, Format, Kernel, ReadOptions};

pub(super) enum Cell<'a> {
    Null,
    /// A delimited field.
    Field(&'a str),
    String(&'a str),
    /// A JSON number or boolean, or nonsense.
    Literal(&'a str),
    Object,
    Array,
}

impl Cell<'_> {
    /// What the cell holds. `None` if it is not JSON.
    pub fn read(&self, spelling: &Spelling) -> Option<(Kinds, Value)> {
        let with = |origin: Kinds, (kinds, value): (Kinds, Value)| (kinds | origin, value);
        Some(match *self {
            Self::Null => (Kinds::NONE, Value::Null),
            Self::Field("") => (Kinds::NULL_WORD, Value::Null),
            Self::Field(text) => spelling.read(text),
            Self::String(text) => with(Kinds::STRING, spelling.read_string(text)),
            Self::Literal(text) => with(Kinds::LITERAL, spelling.read_literal(text)?),
            Self::Object => (Kinds::OBJECT, Value::Text),
            Self::Array => (Kinds::ARRAY, Value::Text),
        })
    }
}

/// The values of a block.
#[derive(Clone, Copy)]
pub(super) struct Cells<'a> {
    pub text: &'a str,
    pub tokens: Tokens<'a>,
    /// `None` for JSON.
    pub dialect: Option<Dialect>,
    pub options: &'a ReadOptions,
    pub kernel: Kernel,
}

impl<'a> Cells<'a> {
    pub fn of(block: &Block<'a>) -> Self {
        let tokens = Tokens {
            text: block.text.as_bytes(),
            positions: block.index.marks.as_slice(),
            closers: &block.index.brackets.closers,
        };
        let layout = block.layout();
        Self {
            text: block.text,
            tokens,
            dialect: layout.dialect().or((layout.format() == Some(Format::Lines)).then_some(Dialect::PLAIN)),
            options: block.options,
            kernel: layout.kernel,
        }
    }

    #[inline]
    pub fn cell<'s>(&self, span: Span, scratch: &'s mut String) -> Cell<'s>
    where
        'a: 's,
    {
        let written = &self.text[span.range()];
        let cell = match (self.dialect, written.as_bytes().first()) {
            (_, None) => Cell::Null,
            (Some(dialect), _) if dialect.backslash_escapes && written == "\\N" => Cell::Null,
            (Some(dialect), _) => match dialect.value(written, scratch) {
                "" if !written.as_bytes().contains(&dialect.quote)
                    || dialect.quotes_freely
                    || self.is_null_row(span, dialect) =>
                {
                    Cell::Null
                }
                text => Cell::Field(text),
            },
            (None, Some(b'"')) => unquote(written, scratch).map_or(Cell::Literal(written), Cell::String),
            (None, Some(b'{')) => Cell::Object,
            (None, Some(b'[')) => Cell::Array,
            (None, _) if written == "null" => Cell::Null,
            (None, _) => Cell::Literal(written),
        };
        match cell {
            Cell::Field(text) | Cell::String(text) | Cell::Literal(text)
                if self.is_null_spelling(text.as_bytes()) =>
            {
                Cell::Null
            }
            cell => cell,
        }
    }

    #[inline(always)]
    pub fn is_null_spelling(&self, text: &[u8]) -> bool {
        self.options.nulls.iter().any(|null| null.as_bytes() == text.trim_ascii())
    }

    /// A row of nulls is written `"",,`, since without the quotes it would be a blank row. Where that is meant as empty
    /// text, it ends in CRLF among lines that end in LF.
    fn is_null_row(&self, span: Span, dialect: Dialect) -> bool {
        let (before, after) =
            (&self.tokens.text[..span.start as usize], &self.tokens.text[span.end as usize..]);
        before.last().is_none_or(|&byte| is_break(byte))
            && after
                .iter()
                .find(|&&byte| byte != dialect.delimiter)
                .is_none_or(|&byte| byte == b'\n' || byte == b'\r' && !dialect.ends_in_lf)
    }

    /// The conventions of the file, for a column that has `seen` these kinds.
    pub fn spelling(&self, seen: Kinds) -> Spelling<'a> {
        let of_json = || Mark::Only(self.options.decimal_mark().unwrap_or('.'));
        let mark = self.dialect.map_or_else(of_json, |dialect| dialect.mark);
        let notation = Notation { mark, thousands: self.options.thousands, scale: None };
        Spelling { notation, seen, date_formats: &self.options.date_formats }
    }

    /// The start of a value, for a message.
    pub fn excerpt(&self, span: Span) -> String {
        let written = &self.text[span.range()];
        let end = written.floor_char_boundary(60);
        format!("{}{}", &written[..end], if end < written.len() { "…" } else { "" })
    }
}
