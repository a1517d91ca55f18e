//! Reading a value in full, and noting what does not fit its column.

use super::cell::{Cell, Cells};
use super::column::{Column, Type};
use crate::Fault;
use crate::index::Span;
use crate::json::string::has_lone_surrogate;
use crate::values::{Kinds, Value};

/// No text holds this byte, so a quick reader that has it for a decimal mark takes only whole numbers.
const NO_MARK: u8 = 0xff;

/// A block being converted, and what did not fit so far.
pub(super) struct Context<'a> {
    pub cells: Cells<'a>,
    scratch: String,
    /// The first thing that the guess did not foresee, and where it is.
    pub surprise: Option<(usize, String, Option<String>)>,
    /// Values that no guess would make right.
    pub faults: Vec<(usize, Fault)>,
    /// Whether rows are left unparsed, any of which might show what `1,234` means.
    pub skips_rows: bool,
}

impl<'a> Context<'a> {
    pub fn new(cells: Cells<'a>) -> Self {
        Self { cells, scratch: String::new(), surprise: None, faults: Vec::new(), skips_rows: false }
    }

    #[cold]
    pub fn new_key(&mut self, key: Span) {
        let cells = self.cells;
        self.surprise.get_or_insert_with(|| {
            (key.start as usize, format!("the key {} is new", cells.excerpt(key)), None)
        });
    }

    #[cold]
    pub fn malformed(&mut self, position: usize) {
        let text = self.cells.text;
        let near = &text
            [text.floor_char_boundary(position.saturating_sub(12))..text.floor_char_boundary(position + 24)];
        self.faults.push((position, Fault::Json(format!("unexpected text near {:?}", near.trim()))));
    }

    /// Reports a key or scalar that is not JSON.
    #[cold]
    pub fn invalid(&mut self, span: Span) {
        if !has_lone_surrogate(&self.cells.text[span.range()]) {
            return self.malformed(span.start as usize);
        }
        let cause = "a string holds half of a surrogate pair, as when it was cut in the middle of an emoji";
        self.faults.push((span.start as usize, Fault::Json(cause.to_owned())));
    }

    #[cold]
    pub fn misfit(&mut self, column: &Column, span: Span) {
        let (position, cells) = (span.start as usize, self.cells);
        let (name, expected) = (column.source(), &column.kind);
        if column.is_forced {
            let (column, expected) = (name.to_owned(), expected.to_string());
            self.faults.push((position, Fault::Value { column, value: cells.excerpt(span), expected }));
        } else if self.surprise.is_none() {
            let what = format!("{:?} does not fit column {name}, taken for {expected}", cells.excerpt(span));
            self.surprise = Some((position, what, Some(name.to_owned())));
        }
    }

    /// The decimal mark that a quick reader may take as such in every value, with nothing new to note.
    pub fn plain_mark(&self, column: &Column) -> u8 {
        if self.cells.dialect.is_none() {
            return b'.';
        }
        let spelling = self.cells.spelling(column.seen);
        let is_plain = |text: &str, number: f64| {
            let (kinds, value) = spelling.read(text);
            value == Value::Float(number) && column.accepts.has_all(kinds) && !column.doubts_mark(kinds)
        };
        match () {
            () if is_plain("1.5", 1.5) && is_plain("1.125", 1.125) => b'.',
            () if is_plain("1,5", 1.5) && is_plain("1,125", 1.125) => b',',
            () => NO_MARK,
        }
    }

    /// The value at `span`. It is `Value::Null` where it is null, and where it is reported.
    #[inline(never)]
    pub fn read(&mut self, column: &Column, span: Span) -> Value {
        let cell = match self.cells.cell(span, &mut self.scratch) {
            // Where the user asks for a number, any spelling in a JSON string will do.
            Cell::String(text) if column.is_forced => Cell::Field(text),
            cell => cell,
        };
        let mut spelling = self.cells.spelling(column.seen);
        if let Type::Decimal { scale, .. } = column.kind {
            spelling.notation.scale = Some(scale);
        }
        let Some((kinds, value)) = cell.read(&spelling) else {
            self.invalid(span);
            return Value::Null;
        };
        let doubts_order = kinds.has(Kinds::EITHER_FIRST)
            && (column.seen | kinds).order_is_unknown()
            && !matches!(column.kind, Type::Text | Type::Json);
        let is_unsettled = self.skips_rows
            && kinds.has(Kinds::EITHER_MARK)
            && !column.is_forced
            && column.kind != Type::Text
            && !column.seen.has(Kinds::EITHER_MARK | Kinds::POINT | Kinds::COMMA);
        if column.doubts_mark(kinds) {
            let (column, value) = (column.source().to_owned(), self.cells.excerpt(span));
            self.faults.push((span.start as usize, Fault::DecimalMark { column, value }));
        } else if doubts_order || is_unsettled || !column.accepts.has_all(kinds) {
            self.misfit(column, span);
        } else {
            return value;
        }
        Value::Null
    }
}
