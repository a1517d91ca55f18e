//! One column's values as text or JSON. Every text format is built on this, so they all agree.

use std::collections::HashMap;
use std::ops::Range;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, LargeStringArray, StringArray, StringViewArray, UnionArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Field, Float32Type, Float64Type, Int64Type,
    IntervalMonthDayNanoType, IntervalUnit, TimeUnit, UInt64Type,
};
use arrow::util::display::{ArrayFormatter, FormatOptions};

use super::{Result, interval_text, json, scalars};

const JSON_EXTENSION: &str = "arrow.json";

/// A text column marked as holding JSON (Arrow's `arrow.json` extension type). JSON Lines output embeds
/// its values instead of quoting them, so each must be valid JSON.
pub fn json_field(name: impl Into<String>) -> Field {
    let marker = HashMap::from([("ARROW:extension:name".to_owned(), JSON_EXTENSION.to_owned())]);
    Field::new(name, DataType::Utf8, true).with_metadata(marker)
}

/// Spells the values of one Arrow array the way the writers do.
pub struct Cells {
    nulls: Option<NullBuffer>,
    values: Values,
    holds_json: bool,
}

enum Values {
    Integer(ScalarBuffer<i64>),
    Unsigned(ScalarBuffer<u64>),
    Double(ScalarBuffer<f64>),
    Single(ScalarBuffer<f32>),
    Decimal {
        values: ScalarBuffer<i128>,
        scale: usize,
    },
    Boolean(BooleanArray),
    Date {
        days: ScalarBuffer<i32>,
        array: ArrayRef,
    },
    Timestamp {
        ticks: ScalarBuffer<i64>,
        per_second: i64,
        utc: bool,
        array: ArrayRef,
    },
    Text(StringArray),
    LargeText(LargeStringArray),
    TextView(StringViewArray),
    /// A rare kind of number, already formatted by Arrow.
    Numeral(StringViewArray),
    List {
        offsets: OffsetBuffer<i64>,
        items: Box<Cells>,
    },
    /// Each member with its `"name":`.
    Struct(Vec<(Vec<u8>, Cells)>),
    Map {
        offsets: OffsetBuffer<i32>,
        keys: Box<Cells>,
        values: Box<Cells>,
    },
    Union {
        array: UnionArray,
        variants: HashMap<i8, Cells>,
    },
}

/// What a format must know about a column's text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Number,
    /// Booleans, dates and timestamps, which like numbers never need escaping.
    Plain,
    Text,
    Nested,
}

impl Cells {
    /// Prepares `array`, which `field` describes.
    pub fn new(field: &Field, array: &dyn Array) -> Result<Self> {
        let holds_json = field.extension_type_name() == Some(JSON_EXTENSION);
        Ok(Self { nulls: array.logical_nulls(), values: Values::new(array)?, holds_json })
    }

    /// Whether the value in `row` is null.
    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends the value's UTF-8 text with no quoting: JSON for a struct or list, and nothing for a null.
    #[inline(always)]
    pub fn write_text(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        if self.is_null(row) { Ok(()) } else { self.write_present(row, out) }
    }

    /// Appends the value as JSON. NaN and the infinities, which JSON lacks, become strings.
    pub fn write_json(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        if self.is_null(row) {
            out.extend_from_slice(b"null");
            return Ok(());
        }
        if let Some(text) = self.stored_text(row) {
            if self.holds_json {
                json::embed(text, out);
            } else {
                json::string(text, out);
            }
            return Ok(());
        }
        let quoted = match &self.values {
            Values::Double(values) => !values[row].is_finite(),
            Values::Single(values) => !values[row].is_finite(),
            Values::Date { .. } | Values::Timestamp { .. } => true,
            Values::Union { array, variants } => {
                return variants[&array.type_id(row)].write_json(array.value_offset(row), out);
            }
            _ => false,
        };
        if !quoted {
            return self.write_present(row, out);
        }
        out.push(b'"');
        self.write_present(row, out)?;
        out.push(b'"');
        Ok(())
    }

    pub(crate) fn kind(&self) -> Kind {
        use Values::*;
        match self.values {
            Integer(_) | Unsigned(_) | Double(_) | Single(_) | Decimal { .. } | Numeral(_) => Kind::Number,
            Boolean(_) | Date { .. } | Timestamp { .. } => Kind::Plain,
            Text(_) | LargeText(_) | TextView(_) => Kind::Text,
            List { .. } | Struct(_) | Map { .. } | Union { .. } => Kind::Nested,
        }
    }

    /// The bytes of a value that is text already.
    #[inline(always)]
    pub(crate) fn stored_text(&self, row: usize) -> Option<&[u8]> {
        match &self.values {
            Values::TextView(array) => Some(array.value(row).as_bytes()),
            Values::Text(array) => Some(array.value(row).as_bytes()),
            Values::LargeText(array) => Some(array.value(row).as_bytes()),
            _ => None,
        }
    }

    /// [`Self::write_text`] for a value known not to be null.
    #[inline]
    pub(crate) fn write_present(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        match &self.values {
            Values::Integer(values) => scalars::integer(values[row], out),
            Values::Unsigned(values) => scalars::integer(values[row], out),
            Values::Double(values) => scalars::float(values[row], out),
            Values::Single(values) => scalars::float(values[row], out),
            Values::Decimal { values, scale } => scalars::decimal(values[row], *scale, out),
            Values::Boolean(array) => {
                out.extend_from_slice(if array.value(row) { b"true" } else { b"false" })
            }
            // DuckDB stores its infinities as the last value and its negative.
            Values::Date { days, .. } if days[row].unsigned_abs() == i32::MAX as u32 => {
                scalars::infinity(days[row] < 0, out)
            }
            Values::Timestamp { ticks, .. } if ticks[row].unsigned_abs() == i64::MAX as u64 => {
                scalars::infinity(ticks[row] < 0, out)
            }
            Values::Date { days, array } => {
                if !scalars::date(days[row].into(), out) {
                    return write_with_arrow(array, row, out);
                }
            }
            Values::Timestamp { ticks, per_second, utc, array } => {
                if !scalars::timestamp(ticks[row], *per_second, out) {
                    return write_with_arrow(array, row, out);
                }
                if *utc {
                    out.push(b'Z');
                }
            }
            Values::Text(array) => out.extend_from_slice(array.value(row).as_bytes()),
            Values::LargeText(array) => out.extend_from_slice(array.value(row).as_bytes()),
            Values::TextView(array) | Values::Numeral(array) => {
                out.extend_from_slice(array.value(row).as_bytes());
            }
            Values::List { offsets, items } => {
                let range = offsets[row] as usize..offsets[row + 1] as usize;
                return write_joined(*b"[]", range, out, |item, out| items.write_json(item, out));
            }
            Values::Struct(members) => {
                return write_joined(*b"{}", 0..members.len(), out, |member, out| {
                    let (key, cells) = &members[member];
                    out.extend_from_slice(key);
                    cells.write_json(row, out)
                });
            }
            Values::Map { offsets, keys, values } => {
                let mut key = Vec::new();
                return write_joined(
                    *b"{}",
                    offsets[row] as usize..offsets[row + 1] as usize,
                    out,
                    |entry, out| {
                        key.clear();
                        keys.write_text(entry, &mut key)?;
                        json::string(&key, out);
                        out.push(b':');
                        values.write_json(entry, out)
                    },
                );
            }
            Values::Union { array, variants } => {
                return variants[&array.type_id(row)].write_text(array.value_offset(row), out);
            }
        }
        Ok(())
    }
}

impl Values {
    fn new(array: &dyn Array) -> Result<Self> {
        use DataType::*;
        Ok(match array.data_type() {
            Int8 | Int16 | Int32 | Int64 => Self::Integer(values_as::<Int64Type>(array)?),
            UInt8 | UInt16 | UInt32 | UInt64 => Self::Unsigned(values_as::<UInt64Type>(array)?),
            Float64 => Self::Double(values_as::<Float64Type>(array)?),
            Float16 | Float32 => Self::Single(values_as::<Float32Type>(array)?),
            Decimal128(_, scale @ 0..) => Self::Decimal {
                values: array.as_primitive::<Decimal128Type>().values().clone(),
                scale: *scale as usize,
            },
            Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => {
                Self::Numeral(format_all(array)?)
            }
            Boolean => Self::Boolean(array.as_boolean().clone()),
            Date32 => {
                Self::Date { days: values_as::<Date32Type>(array)?, array: array.slice(0, array.len()) }
            }
            Timestamp(unit, zone) if matches!(zone.as_deref(), None | Some("UTC" | "+00:00")) => {
                Self::Timestamp {
                    ticks: values_as::<Int64Type>(array)?,
                    per_second: match unit {
                        TimeUnit::Second => 1,
                        TimeUnit::Millisecond => 1_000,
                        TimeUnit::Microsecond => 1_000_000,
                        TimeUnit::Nanosecond => 1_000_000_000,
                    },
                    utc: zone.is_some(),
                    array: array.slice(0, array.len()),
                }
            }
            Interval(IntervalUnit::MonthDayNano) => {
                let intervals = array.as_primitive::<IntervalMonthDayNanoType>().iter();
                Self::TextView(intervals.map(|interval| interval.map(interval_text)).collect())
            }
            Utf8 => Self::Text(array.as_string().clone()),
            LargeUtf8 => Self::LargeText(array.as_string().clone()),
            Utf8View => Self::TextView(array.as_string_view().clone()),
            Dictionary(_, plain) if plain.as_ref() == &Utf8 => Self::new(&cast(array, &Utf8View)?)?,
            Dictionary(_, plain) => Self::new(&cast(array, plain)?)?,
            RunEndEncoded(_, plain) => Self::new(&cast(array, plain.data_type())?)?,
            List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => {
                let lists = cast(array, &LargeList(item.clone()))?;
                let lists = lists.as_list::<i64>();
                Self::List {
                    offsets: lists.offsets().clone(),
                    items: Cells::new(item, lists.values())?.into(),
                }
            }
            Struct(fields) => {
                let members = fields.iter().zip(array.as_struct().columns());
                let members =
                    members.map(|(field, array)| Ok((json::key(field.name()), Cells::new(field, array)?)));
                Self::Struct(members.collect::<Result<_>>()?)
            }
            Map(..) => {
                let map = array.as_map();
                let (key, value) = map.entries_fields();
                Self::Map {
                    offsets: map.offsets().clone(),
                    keys: Cells::new(key, map.keys())?.into(),
                    values: Cells::new(value, map.values())?.into(),
                }
            }
            Union(fields, _) => {
                let array = array.as_union();
                let variants = fields.iter().map(|(id, field)| Ok((id, Cells::new(field, array.child(id))?)));
                Self::Union { array: array.clone(), variants: variants.collect::<Result<_>>()? }
            }
            _ => Self::TextView(format_all(array)?),
        })
    }
}

/// A cast that fails rather than turning a value into null.
pub(crate) fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn values_as<T: ArrowPrimitiveType>(array: &dyn Array) -> Result<ScalarBuffer<T::Native>> {
    Ok(cast(array, &T::DATA_TYPE)?.as_primitive::<T>().values().clone())
}

fn format_all(array: &dyn Array) -> Result<StringViewArray> {
    let formatter = ArrayFormatter::try_new(array, &FormatOptions::new())?;
    (0..array.len()).map(|row| Ok(Some(formatter.value(row).try_to_string()?))).collect()
}

#[cold]
fn write_with_arrow(array: &ArrayRef, row: usize, out: &mut Vec<u8>) -> Result<()> {
    out.extend_from_slice(format_all(&array.slice(row, 1))?.value(0).as_bytes());
    Ok(())
}

#[inline(never)]
fn write_joined(
    [open, close]: [u8; 2],
    range: Range<usize>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    out.push(open);
    for index in range.clone() {
        if index > range.start {
            out.push(b',');
        }
        write(index, out)?;
    }
    out.push(close);
    Ok(())
}
