//! The Parquet types that pandas, Polars, pyarrow and DuckDB all open.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, IntervalUnit, TimeUnit};

use super::Result;
use super::cells::cast;

/// Marks a field of text that stands for intervals.
const INTERVAL_MARK: (&str, &str) = ("chunkmill.type", "interval");

/// `data_type` with `change` made to each field directly in it.
fn map_members(data_type: &DataType, change: impl Fn(&Field) -> Field) -> DataType {
    let member = |field: &FieldRef| Arc::new(change(field));
    match data_type {
        DataType::List(item) => DataType::List(member(item)),
        DataType::LargeList(item) => DataType::LargeList(member(item)),
        DataType::Struct(members) => DataType::Struct(members.iter().map(member).collect()),
        DataType::Map(entries, is_sorted) => DataType::Map(member(entries), *is_sorted),
        other => other.clone(),
    }
}

/// The plainest type that holds the same values. Readers trip over views, and take seconds for bare integers.
pub fn portable(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Utf8View | LargeUtf8 => Utf8,
        BinaryView | LargeBinary => Binary,
        Timestamp(TimeUnit::Second, zone) => Timestamp(TimeUnit::Millisecond, zone.clone()),
        Time32(TimeUnit::Second) => Time32(TimeUnit::Millisecond),
        Date64 => Timestamp(TimeUnit::Millisecond, None),
        Interval(_) => Interval(IntervalUnit::MonthDayNano),
        Decimal256(precision @ ..=DECIMAL128_MAX_PRECISION, scale) => {
            portable(&Decimal128(*precision, *scale))
        }
        Decimal128(_, ..0) => Decimal128(DECIMAL128_MAX_PRECISION, 0),
        Dictionary(_, values) => portable(values),
        RunEndEncoded(_, values) => portable(values.data_type()),
        FixedSizeList(item, _) | ListView(item) | LargeListView(item) => portable(&List(item.clone())),
        other => map_members(other, |field| field.clone().with_data_type(portable(field.data_type()))),
    }
}

/// How a field of a [`portable`] type is declared in a file.
///
/// Intervals become text. Parquet's own type for them has no sign and nothing finer than milliseconds, and Polars
/// cannot open a file that has it.
pub fn to_parquet(field: &Field) -> Field {
    let DataType::Interval(_) = field.data_type() else {
        return field.clone().with_data_type(map_members(field.data_type(), to_parquet));
    };
    let mut text = field.clone().with_data_type(DataType::Utf8);
    text.metadata_mut().insert(INTERVAL_MARK.0.to_owned(), INTERVAL_MARK.1.to_owned());
    text
}

/// Undoes [`to_parquet`]. A cast gives the values.
pub fn from_parquet(field: &Field) -> Field {
    let mut field = field.clone();
    let is_marked = field.metadata_mut().remove(INTERVAL_MARK.0).is_some_and(|mark| mark == INTERVAL_MARK.1);
    let data_type = match field.data_type() {
        text if is_marked && text.is_string() => DataType::Interval(IntervalUnit::MonthDayNano),
        other => map_members(other, from_parquet),
    };
    field.with_data_type(data_type)
}

/// `array` as a Parquet writer takes it for `field`. Text in any layout goes as it is, which saves a copy.
pub fn for_parquet(array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    let is_text = match array.data_type() {
        DataType::Dictionary(_, values) => values.as_ref() == &DataType::Utf8,
        other => other.is_string(),
    };
    if array.data_type() == field.data_type() || is_text && field.data_type().is_string() {
        return Ok(array.clone());
    }
    cast(array, field.data_type())
}
