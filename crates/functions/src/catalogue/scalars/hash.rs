//! `hash`: 64 bits that depend on a value alone, not on its column's type, the machine or the release.
//!
//! Users' samples and splits rest on these values, so nothing here may change. A value is hashed as its plain text
//! with XXH3, seeded with the hash of what came before it, or 0. Hashing text keeps `42` in the same split when a
//! later file widens its column to doubles or to text.

use std::fmt::{Display, Write};
use std::sync::Arc;

use chrono::DateTime;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, UInt64Array};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Float32Type, Float64Type, Int64Type, TimeUnit,
};
use twox_hash::XxHash3_64;

use crate::Result;
use crate::error::error;
use crate::input::Input;
use crate::types::sql_name;

// No text holds these bytes.
const NULL: &[u8] = &[0xFF];
const OPEN: &[u8] = &[0xFE];
const CLOSE: &[u8] = &[0xFD];

pub(super) fn hash(a: &Input) -> Result<ArrayRef> {
    let mut hashes = vec![0; a.rows];
    for column in &a.arrays()? {
        let mut column = hasher(column)?;
        hashes.iter_mut().enumerate().for_each(|(row, hash)| *hash = column(row, *hash));
    }
    Ok(Arc::new(UInt64Array::from(hashes)))
}

/// Hashes a row of one column with a seed.
type Hasher = Box<dyn FnMut(usize, u64) -> u64>;

fn mix(seed: u64, bytes: impl AsRef<[u8]>) -> u64 {
    XxHash3_64::oneshot_with_seed(seed, bytes.as_ref())
}

fn hasher(column: &ArrayRef) -> Result<Hasher> {
    let cast = |to| cast_with_options(column, to, &CastOptions { safe: false, ..CastOptions::default() });
    let mut present: Hasher = match column.data_type() {
        DataType::Int64 => {
            let integers = column.as_primitive::<Int64Type>().clone();
            Box::new(move |row, seed| mix(seed, itoa::Buffer::new().format(integers.value(row))))
        }
        // Adding zero turns -0 into 0.
        DataType::Float64 => displayed::<Float64Type, _>(column, |float| float + 0.0),
        DataType::Float32 => displayed::<Float32Type, _>(column, |float| float + 0.0),
        DataType::Date32 => displayed::<Date32Type, _>(column, |days| moment(i64::from(days) * 86_400, 0)),
        DataType::Timestamp(unit, _) => {
            let per_second = match unit {
                TimeUnit::Second => 1,
                TimeUnit::Millisecond => 1_000,
                TimeUnit::Microsecond => 1_000_000,
                TimeUnit::Nanosecond => 1_000_000_000,
            };
            displayed::<Int64Type, _>(&cast(&DataType::Int64)?, move |ticks| {
                moment(
                    ticks.div_euclid(per_second),
                    ticks.rem_euclid(per_second) * (1_000_000_000 / per_second),
                )
            })
        }
        DataType::List(_) => list(column)?,
        DataType::Struct(_) => fields(column)?,
        binary if binary.is_binary() => {
            let bytes = cast(&DataType::BinaryView)?.as_binary_view().clone();
            Box::new(move |row, seed| mix(seed, bytes.value(row)))
        }
        plain
            if plain.is_string()
                || plain.is_numeric()
                || matches!(plain, DataType::Boolean | DataType::Null) =>
        {
            let (texts, decimal) = (cast(&DataType::Utf8View)?.as_string_view().clone(), plain.is_decimal());
            Box::new(move |row, seed| match texts.value(row) {
                fraction if decimal && fraction.contains('.') => {
                    mix(seed, fraction.trim_end_matches('0').trim_end_matches('.'))
                }
                text => mix(seed, text),
            })
        }
        DataType::Map(entry, _) => {
            let map = column.as_map();
            let (offsets, entries) = (map.offsets().clone(), Arc::new(map.entries().clone()));
            list(&(Arc::new(ListArray::try_new(entry.clone(), offsets, entries, None)?) as ArrayRef))?
        }
        // Times, intervals and the like, as the numbers that Arrow stores.
        other if other.is_primitive() => {
            let (data, width) = (column.to_data(), other.primitive_width().unwrap_or_default());
            Box::new(move |row, seed| mix(seed, &data.buffers()[0][(data.offset() + row) * width..][..width]))
        }
        other => {
            return Err(error!(Type, "hash does not take {}; cast it to VARCHAR first", sql_name(other)));
        }
    };
    Ok(match column.logical_nulls() {
        None => present,
        Some(nulls) => {
            Box::new(move |row, seed| if nulls.is_null(row) { mix(seed, NULL) } else { present(row, seed) })
        }
    })
}

fn displayed<T: ArrowPrimitiveType, D: Display>(
    column: &ArrayRef,
    show: impl Fn(T::Native) -> D + 'static,
) -> Hasher {
    let (values, mut text) = (column.as_primitive::<T>().clone(), String::new());
    Box::new(move |row, seed| {
        text.clear();
        _ = write!(text, "{}", show(values.value(row)));
        mix(seed, &text)
    })
}

/// `2024-01-31` at midnight UTC, so that a date keeps its hash among timestamps; else `2024-01-31 08:00:00.250`.
fn moment(seconds: i64, nanoseconds: i64) -> String {
    match DateTime::from_timestamp(seconds, nanoseconds as u32) {
        Some(midnight) if seconds % 86_400 == 0 && nanoseconds == 0 => midnight.date_naive().to_string(),
        Some(moment) => moment.naive_utc().to_string(),
        None => seconds.to_string(),
    }
}

fn list(column: &ArrayRef) -> Result<Hasher> {
    let lists = column.as_list::<i32>().clone();
    let mut item = hasher(lists.values())?;
    Ok(Box::new(move |row, seed| {
        let items = lists.value_offsets()[row] as usize..lists.value_offsets()[row + 1] as usize;
        mix(items.fold(mix(seed, OPEN), |seed, index| item(index, seed)), CLOSE)
    }))
}

/// Null fields are skipped and the rest sorted, so keys that only other records have change nothing.
fn fields(column: &ArrayRef) -> Result<Hasher> {
    let structs = column.as_struct();
    let fields = structs.fields().iter().zip(structs.columns());
    let fields =
        fields.map(|(field, values)| Ok((field.name().clone(), values.logical_nulls(), hasher(values)?)));
    let mut fields = fields.collect::<Result<Vec<_>>>()?;
    fields.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(Box::new(move |row, seed| {
        let present =
            fields.iter_mut().filter(|(_, nulls, _)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
        mix(present.fold(mix(seed, OPEN), |seed, (name, _, value)| value(row, mix(seed, name))), CLOSE)
    }))
}
