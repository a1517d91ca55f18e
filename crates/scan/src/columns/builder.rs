//! From the spans of one column to an Arrow array.
//!
//! Each type has a quick reader for its commonest spelling. What that declines goes to the reader
//! that the guess was made with, so that the two cannot disagree about what fits.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, ListArray, NullArray,
    StructArray, Time64MicrosecondArray, TimestampMicrosecondArray, TimestampNanosecondArray,
};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer, OffsetBuffer};
use arrow_schema::DataType;

use super::cell::Cell;
use super::column::{Column, Type};
use super::context::Context;
use super::dates::{IsoDates, NO_DATE};
use super::digits::{Number, ShortNumbers};
use super::members::Members;
use crate::Texts;
use crate::index::Span;
use crate::json::walk::Malformed;
use crate::values::temporal::{self, DAY_SECONDS};
use crate::values::{Kinds, Value, number};

/// Longer text is too seldom followed by more of it to make room for that.
const MOST_ROOM_BYTES: usize = 1 << 20;

pub(super) struct Builder {
    column: Column,
    data_type: DataType,
    values: Values,
    rows: usize,
    last_batch_rows: usize,
    null_rows: Vec<u32>,
}

enum Values {
    Null,
    Boolean(Vec<bool>),
    Integer(Vec<i64>),
    Decimal(Vec<i128>),
    Float(Vec<f64>),
    Date(Vec<i32>),
    Time(Vec<i64>),
    Timestamp(Vec<i64>),
    Text(Texts),
    Struct(Box<Fields>),
    List { lengths: Vec<usize>, item: Box<Builder> },
}

/// The builders of a struct's fields.
struct Fields {
    builders: Vec<Builder>,
    members: Members,
}

impl Fields {
    fn new(columns: &[Column], members: Members) -> Self {
        Self { builders: columns.iter().map(Builder::new).collect(), members }
    }

    /// Appends a row for each of the JSON `objects`. An empty span gives a row of nulls.
    fn append(&mut self, objects: &[Span], context: &mut Context) {
        self.members.deal(objects, context);
        for (field, builder) in self.builders.iter_mut().enumerate() {
            builder.append(self.members.values(field).iter().copied(), context);
        }
    }
}

/// The rows being appended to a column of fixed-size values.
struct Rows<'b, 'a, I> {
    spans: I,
    column: &'b Column,
    null_rows: &'b mut Vec<u32>,
    context: &'b mut Context<'a>,
}

impl<I: ExactSizeIterator<Item = Span> + Clone> Rows<'_, '_, I> {
    fn is_moment(&self) -> bool {
        matches!(self.column.kind, Type::Date | Type::Time | Type::Timestamp { .. })
    }

    /// Whether the quick reader may be asked.
    fn is_quick(&self) -> bool {
        let cells = self.context.cells;
        // The other quick readers would take a bare JSON literal, which a guess may not expect.
        let origin = if cells.dialect.is_some() {
            Kinds::NONE
        } else if self.is_moment() {
            Kinds::STRING
        } else {
            Kinds::LITERAL
        };
        self.column.accepts.has_all(origin) && cells.options.date_formats.is_empty()
    }

    /// Whether its answer is final.
    fn is_plain(&self) -> bool {
        self.is_quick() && self.context.cells.options.nulls.is_empty()
    }

    #[inline(always)]
    fn append<T: Default>(
        self,
        values: &mut Vec<T>,
        quick: impl Fn(&[u8], Range<usize>) -> Option<T>,
        convert: impl Fn(Value) -> Option<T>,
    ) {
        values.resize_with(values.len() + self.spans.len(), T::default);
        self.fill(values, |_| true, quick, convert);
    }

    /// Reads the short numbers all at once, and then the others.
    #[inline(always)]
    fn append_numbers<T: Number>(self, values: &mut Vec<T>, mark: u8, convert: impl Fn(Value) -> Option<T>) {
        let (cells, rows) = (self.context.cells, values.len() + self.spans.len());
        let ranges = self.spans.clone().map(Span::range);
        if self.is_plain() && cells.kernel.run(ShortNumbers { text: cells.tokens.text, ranges, mark, values })
        {
            return;
        }
        values.resize(rows, T::DECLINED);
        self.fill(
            values,
            |value| value.is_declined(),
            #[inline(always)]
            |text, range| T::read(text, range, mark),
            convert,
        );
    }

    /// The same for dates.
    #[inline(always)]
    fn append_dates(self, values: &mut Vec<i32>) {
        let (cells, rows) = (self.context.cells, values.len() + self.spans.len());
        let ranges = self.spans.clone().map(Span::range);
        if self.is_plain() && cells.kernel.run(IsoDates { text: cells.tokens.text, ranges, values }) {
            return;
        }
        values.resize(rows, NO_DATE);
        self.fill(
            values,
            |&value| value == NO_DATE,
            #[inline(always)]
            |text, range| temporal::iso_date(text[range].try_into().ok()?),
            Value::days,
        );
    }

    /// Sets those of the last `values` that are open to what `quick` makes of their text, or else to what `convert`
    /// makes of its full reading.
    #[inline(always)]
    fn fill<T: Default>(
        self,
        values: &mut [T],
        is_open: impl Fn(&T) -> bool,
        quick: impl Fn(&[u8], Range<usize>) -> Option<T>,
        convert: impl Fn(Value) -> Option<T>,
    ) {
        let (cells, is_quick, is_plain) = (self.context.cells, self.is_quick(), self.is_plain());
        let (may_be_quoted, quote) =
            cells.dialect.map_or((self.is_moment(), b'"'), |dialect| (dialect.quoting, dialect.quote));
        let Self { spans, column, null_rows, context } = self;
        let (text, first_row) = (cells.tokens.text, values.len() - spans.len());
        let mut otherwise = |row: usize, span: Span| {
            let mut range = span.range();
            range.start += text[range.clone()].iter().take_while(|&&byte| byte == b' ').count();
            if may_be_quoted && range.len() > 2 && text[range.start] == quote && text[range.end - 1] == quote
            {
                range = range.start + 1..range.end - 1;
            }
            if is_quick
                && !range.is_empty()
                && let Some(value) = quick(text, range.clone())
                && !cells.is_null_spelling(&text[range])
            {
                return value;
            }
            let value = if span.start == span.end { Value::Null } else { context.read(column, span) };
            convert(value).unwrap_or_else(|| {
                if value != Value::Null {
                    context.misfit(column, span);
                }
                null_rows.push((first_row + row) as u32);
                T::default()
            })
        };
        // Behind a pointer, it takes no registers from the loop.
        let otherwise: &mut dyn FnMut(usize, Span) -> T = std::hint::black_box(&mut otherwise);
        for ((value, span), row) in values[first_row..].iter_mut().zip(spans).zip(0..) {
            if is_open(value) {
                let plain = if is_plain && span.start < span.end { quick(text, span.range()) } else { None };
                *value = plain.unwrap_or_else(|| otherwise(row, span));
            }
        }
    }
}

impl Builder {
    pub fn new(column: &Column) -> Self {
        let values = match &column.kind {
            Type::Null => Values::Null,
            Type::Boolean => Values::Boolean(Vec::new()),
            Type::Integer => Values::Integer(Vec::new()),
            Type::BigInteger | Type::Decimal { .. } => Values::Decimal(Vec::new()),
            Type::Time => Values::Time(Vec::new()),
            Type::Float => Values::Float(Vec::new()),
            Type::Date => Values::Date(Vec::new()),
            Type::Timestamp { .. } => Values::Timestamp(Vec::new()),
            Type::Text | Type::Json => Values::Text(Texts::default()),
            Type::Struct { fields, is_whole } => Values::Struct(
                Fields::new(fields, Members::new(fields, *is_whole, &column.namesakes, &[])).into(),
            ),
            Type::List(item) => Values::List { lengths: Vec::new(), item: Box::new(Self::new(item)) },
        };
        Self {
            column: column.clone(),
            data_type: column.kind.data_type(),
            values,
            rows: 0,
            last_batch_rows: 0,
            null_rows: Vec::new(),
        }
    }

    pub fn append(&mut self, spans: impl ExactSizeIterator<Item = Span> + Clone, context: &mut Context) {
        let Self { column, null_rows, .. } = self;
        let first_row = self.rows;
        self.rows += spans.len();
        let cells = context.cells;
        let rows = Rows { spans, column, null_rows, context };
        match &mut self.values {
            Values::Null => rows
                .spans
                .filter(|span| span.start < span.end)
                .for_each(|span| _ = rows.context.read(column, span)),
            Values::Boolean(values) => {
                let quick = |text: &[u8], range: Range<usize>| match &text[range] {
                    b"true" => Some(true),
                    b"false" => Some(false),
                    _ => None,
                };
                rows.append(values, quick, Value::boolean);
            }
            Values::Integer(values) => {
                rows.append_numbers(values, b'.', |value| value.integer()?.try_into().ok())
            }
            Values::Decimal(values) => {
                let Type::Decimal { precision, scale } = column.kind else {
                    let quick = |text: &[u8], range| i64::read(text, range, b'.').map(i128::from);
                    return rows.append(values, quick, Value::integer);
                };
                let (mark, end) = (rows.context.plain_mark(column), 10_u128.pow(precision.into()));
                let fits = |value: &i128| value.unsigned_abs() < end;
                let quick =
                    |text: &[u8], range: Range<usize>| number::scaled(&text[range], mark, scale).filter(fits);
                rows.append(values, quick, |value| value.integer().filter(fits));
            }
            Values::Float(values) => {
                let mark = rows.context.plain_mark(column);
                rows.append_numbers(values, mark, Value::float);
            }
            Values::Date(values) => rows.append_dates(values),
            Values::Time(values) => {
                let quick = |text: &[u8], range: Range<usize>| {
                    let (kinds, value) = temporal::read_clock(&text[range])?;
                    value.micros().filter(|_| column.accepts.has_all(kinds))
                };
                rows.append(values, quick, Value::micros);
            }
            Values::Timestamp(values) => {
                let nanos = matches!(column.kind, Type::Timestamp { nanos: true, .. });
                let quick = |text: &[u8], range: Range<usize>| {
                    let (kinds, value) = temporal::read(&text[range], false)?;
                    (column.accepts.has_all(kinds) && !kinds.has(Kinds::EITHER_FIRST))
                        .then(|| value.ticks(nanos))?
                };
                rows.append(values, quick, |value| value.ticks(nanos));
            }
            Values::Text(texts) => append_texts(texts, rows.spans, column, rows.context),
            Values::Struct(members) => {
                let objects = nested(rows, b'{', first_row);
                members.append(&objects, context);
            }
            Values::List { lengths, item } => {
                let mut items = Vec::new();
                for array in nested(rows, b'[', first_row) {
                    let before = items.len();
                    if array.start < array.end
                        && let Err(Malformed(position)) = cells.tokens.items(array, |item| items.push(item))
                    {
                        context.malformed(position);
                    }
                    lengths.push(items.len() - before);
                }
                item.append(items.iter().copied(), context);
            }
        }
    }

    /// The rows so far. The builder starts again, with room for as many.
    pub fn finish(&mut self) -> ArrayRef {
        let rows = std::mem::take(&mut self.rows);
        // The last batch of a file is short, so the one before it counts too.
        let room = rows.max(std::mem::replace(&mut self.last_batch_rows, rows)) * 17 / 16;
        let nulls = (!self.null_rows.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(rows);
            valid.append_n(rows, true);
            self.null_rows.drain(..).for_each(|row| valid.set_bit(row as usize, false));
            NullBuffer::new(valid.finish())
        });
        let data_type = self.data_type.clone();
        match (&mut self.values, &self.data_type) {
            (Values::Boolean(values), _) => Arc::new(BooleanArray::new(values.drain(..).collect(), nulls)),
            (Values::Integer(values), _) => Arc::new(Int64Array::new(take(values, room).into(), nulls)),
            (Values::Decimal(values), _) => {
                Arc::new(Decimal128Array::new(take(values, room).into(), nulls).with_data_type(data_type))
            }
            (Values::Float(values), _) => Arc::new(Float64Array::new(take(values, room).into(), nulls)),
            (Values::Date(values), _) => Arc::new(Date32Array::new(take(values, room).into(), nulls)),
            (Values::Time(values), _) => {
                Arc::new(Time64MicrosecondArray::new(take(values, room).into(), nulls))
            }
            (Values::Timestamp(values), DataType::Timestamp(arrow_schema::TimeUnit::Nanosecond, _)) => {
                Arc::new(
                    TimestampNanosecondArray::new(take(values, room).into(), nulls).with_data_type(data_type),
                )
            }
            (Values::Timestamp(values), _) => Arc::new(
                TimestampMicrosecondArray::new(take(values, room).into(), nulls).with_data_type(data_type),
            ),
            (Values::Text(texts), _) => {
                let next = Texts::with_capacity(room, texts.long_bytes().min(MOST_ROOM_BYTES) * 17 / 16);
                Arc::new(std::mem::replace(texts, next).finish())
            }
            (Values::Struct(members), DataType::Struct(fields)) => {
                let arrays = members.builders.iter_mut().map(Self::finish).collect();
                Arc::new(StructArray::new(fields.clone(), arrays, nulls))
            }
            (Values::List { lengths, item }, DataType::List(field)) => {
                let offsets = OffsetBuffer::from_lengths(lengths.drain(..));
                Arc::new(ListArray::new(field.clone(), offsets, item.finish(), nulls))
            }
            _ => Arc::new(NullArray::new(rows)),
        }
    }
}

fn take<T>(values: &mut Vec<T>, room: usize) -> Vec<T> {
    std::mem::replace(values, Vec::with_capacity(room))
}

/// The spans that open with `bracket`. The others are null, and become empty.
fn nested(rows: Rows<impl Iterator<Item = Span>>, bracket: u8, first_row: usize) -> Vec<Span> {
    let Rows { spans, column, null_rows, context } = rows;
    let keep = |(row, span): (usize, Span)| {
        if span.start < span.end {
            if context.cells.dialect.is_none() && context.cells.tokens.text[span.start as usize] == bracket {
                return span;
            }
            context.read(column, span);
        }
        null_rows.push((first_row + row) as u32);
        Span::default()
    };
    spans.enumerate().map(keep).collect()
}

#[inline(never)]
fn append_texts(
    texts: &mut Texts,
    spans: impl Iterator<Item = Span>,
    column: &Column,
    context: &mut Context,
) {
    let cells = context.cells;
    let is_settled = column.takes_any_text();
    let plain = cells.dialect.filter(|_| is_settled && cells.options.nulls.is_empty());
    let mut scratch = String::new();
    let mut otherwise = |texts: &mut Texts, span: Span| match &cells.text[span.range()] {
        written if !written.is_empty() && plain.is_some_and(|dialect| dialect.is_verbatim(written)) => {
            texts.push(written)
        }
        _ => append_text(texts, span, column, is_settled, context, &mut scratch),
    };
    // Behind a pointer, it takes no registers from the loop.
    let otherwise: &mut dyn FnMut(&mut Texts, Span) = std::hint::black_box(&mut otherwise);
    let (text, quote) = (cells.text, plain.filter(|it| it.is_verbatim("")).map(|dialect| dialect.quote));
    for span in spans {
        if !quote.is_some_and(|quote| texts.push_short(text, span.range(), quote)) {
            otherwise(texts, span);
        }
    }
}

#[inline(never)]
fn append_text(
    texts: &mut Texts,
    span: Span,
    column: &Column,
    is_settled: bool,
    context: &mut Context,
    scratch: &mut String,
) {
    let (cells, is_json) = (context.cells, matches!(column.kind, Type::Json));
    match cells.cell(span, scratch) {
        Cell::Null => texts.push_null(),
        Cell::Field("") if column.source.is_some() && Type::fitting(column.seen) != Type::Text => {
            texts.push_null()
        }
        Cell::Field(text) if is_settled => texts.push(text),
        Cell::String(text) if is_settled && !is_json && column.accepts.has(Kinds::STRING) => texts.push(text),
        // Identifiers are common, and more of them change nothing.
        Cell::String(text)
            if !is_json
                && column.seen.has(Kinds::DIGITS)
                && text.len() < 38
                && text.bytes().all(|byte| byte.is_ascii_digit()) =>
        {
            texts.push(text)
        }
        cell => {
            let written = &cells.text[span.range()];
            let is_nested = matches!(cell, Cell::Object | Cell::Array);
            if is_nested && serde_json::from_str::<serde::de::IgnoredAny>(written).is_err() {
                context.malformed(span.start as usize);
            } else if !matches!(cell, Cell::String(_)) || !is_json {
                context.read(column, span);
            }
            texts.push(match cell {
                Cell::Field(text) => text,
                Cell::String(text) if !is_json => text,
                _ => written,
            });
        }
    }
}

impl Value {
    fn boolean(self) -> Option<bool> {
        match self {
            Self::Boolean(value) => Some(value),
            Self::Integer(digit @ (0 | 1)) => Some(digit == 1),
            _ => None,
        }
    }

    fn integer(self) -> Option<i128> {
        match self {
            Self::Integer(value) => Some(value),
            Self::Float(value) if value.fract() == 0.0 && value.abs() < 9e15 => Some(value as i128),
            _ => None,
        }
    }

    fn float(self) -> Option<f64> {
        match self {
            Self::Integer(value) => Some(value as f64),
            Self::Float(value) => Some(value),
            _ => None,
        }
    }

    fn micros(self) -> Option<i64> {
        match self {
            Self::Clock(micros) => Some(micros),
            _ => None,
        }
    }

    fn days(self) -> Option<i32> {
        match self {
            Self::Moment { seconds, nanos: 0 } if seconds % DAY_SECONDS == 0 => {
                (seconds / DAY_SECONDS).try_into().ok()
            }
            _ => None,
        }
    }

    #[inline]
    fn ticks(self, in_nanos: bool) -> Option<i64> {
        let Self::Moment { seconds, nanos } = self else { return None };
        let (per_second, fraction) =
            if in_nanos { (1_000_000_000, nanos) } else { (1_000_000, nanos / 1000) };
        seconds.checked_mul(per_second)?.checked_add(i64::from(fraction))
    }
}
