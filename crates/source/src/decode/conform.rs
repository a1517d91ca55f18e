//! Giving a file's column the type that it has in its table, without changing a value.

use std::io;
use std::sync::Arc;

use chunkmill_output::type_name;
use chunkmill_scan::Fault;
use chunkmill_scan::lattice::{self, FLOAT_DIGITS};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, IntervalMonthDayNanoArray, ListArray, MapArray, StringViewArray, StructArray,
    new_null_array,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::cmp::distinct;
use datafusion::arrow::datatypes::DataType::*;
use datafusion::arrow::datatypes::{
    DECIMAL128_MAX_SCALE, DECIMAL256_MAX_PRECISION, DataType, Field, Fields, Float64Type,
    IntervalMonthDayNano, TimeUnit,
};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::util::display::array_value_to_string;
use uuid::Uuid;

/// Every integer below this is a float.
const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;

/// `array` with the canonical type of `field`. A value that would not stay the same is an error that names it.
pub fn conform(array: &ArrayRef, field: &Field) -> io::Result<ArrayRef> {
    convert(array, field.data_type()).map_err(|misfit| match misfit {
        Misfit::Value(value) => {
            let fault = Fault::Value { column: field.name().clone(), value, expected: type_name(field) };
            io::Error::new(io::ErrorKind::InvalidData, fault)
        }
        Misfit::Type(cause) => io::Error::other(format!("column {}: {cause}", field.name())),
    })
}

enum Misfit {
    Value(String),
    Type(ArrowError),
}

impl From<ArrowError> for Misfit {
    fn from(cause: ArrowError) -> Self {
        Self::Type(cause)
    }
}

fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, Misfit> {
    let by_way_of = |step: DataType| convert(&convert(array, &step)?, to);
    let after_cast = |step: DataType| convert(&cast(array, &step)?, to);
    Ok(match (array.data_type(), to) {
        (from, to) if from == to => array.clone(),
        (Null, _) => new_null_array(to, array.len()),
        (Dictionary(_, values), _) if values.is_string() => after_cast(Utf8View)?,
        (Dictionary(_, values), _) => after_cast((**values).clone())?,
        (RunEndEncoded(_, values), _) => after_cast(values.data_type().clone())?,
        (LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item), _) => {
            after_cast(List(item.clone()))?
        }
        (List(_), List(item)) => {
            let (_, offsets, items, nulls) = array.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(item.clone(), offsets, convert(&items, item.data_type())?, nulls)?)
        }
        (Struct(_), Struct(members)) => Arc::new(convert_members(array.as_struct(), members)?),
        (Map(..), Map(entry, _)) => {
            let Struct(members) = entry.data_type() else { return Ok(cast(array, to)?) };
            let (_, offsets, entries, nulls, _) = array.as_map().clone().into_parts();
            let pair = entries.columns().iter().zip(members).map(|(it, to)| convert(it, to.data_type()));
            let entries = StructArray::try_new(members.clone(), pair.collect::<Result<_, _>>()?, None)?;
            Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, false)?)
        }
        // Bytes have these types in a table only if their file says what they are.
        (FixedSizeBinary(16), Utf8View) => {
            let text = |bytes| Uuid::from_slice(bytes).ok().map(|uuid| uuid.to_string());
            Arc::new(
                array.as_fixed_size_binary().iter().map(|it| it.and_then(text)).collect::<StringViewArray>(),
            )
        }
        (FixedSizeBinary(12), Interval(_)) => {
            let intervals = array.as_fixed_size_binary().iter().map(|bytes| bytes.map(interval));
            Arc::new(intervals.collect::<IntervalMonthDayNanoArray>())
        }
        (FixedSizeBinary(_) | Binary | LargeBinary, Utf8View) => after_cast(BinaryView)?,
        // The instant stays, and only its label changes.
        (Timestamp(unit, Some(zone)), _) if **zone != *"UTC" => {
            after_cast(Timestamp(*unit, Some("UTC".into())))?
        }
        (from, _) if from.is_string() => match to {
            // Parsing would drop the time of a day, and the last digits of a decimal.
            Date32 => by_way_of(Timestamp(TimeUnit::Microsecond, None))?,
            Decimal128(..) => by_way_of(Decimal256(DECIMAL256_MAX_PRECISION, DECIMAL128_MAX_SCALE))?,
            _ => checked(array, to, |_| Ok(None))?,
        },
        (_, Utf8View | BinaryView | Interval(_)) => checked(array, to, |_| Ok(None))?,
        (Float16, Float32) | (Float16 | Float32, Float64) | (Int8 | Int16 | Int32, Int64) => cast(array, to)?,
        // A float stands for its shortest spelling, which multiplying it would not give.
        (from, Decimal128(..)) if from.is_floating() => by_way_of(Utf8View)?,
        (from, Float64) if from.is_numeric() && !from.is_floating() => {
            let limit = match from {
                Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => {
                    10f64.powi(FLOAT_DIGITS - i32::from(*scale))
                }
                _ => EXACT_INTEGERS,
            };
            checked(array, to, |floats| {
                Ok(floats
                    .as_primitive::<Float64Type>()
                    .iter()
                    .position(|it| it.is_some_and(|it| it.abs() >= limit)))
            })?
        }
        (from, _) => checked(array, to, |converted| {
            Ok(distinct(&cast(converted, from)?, array)?.values().set_indices().next())
        })?,
    })
}

/// Casts, and refuses the first value that became null or that `first_changed` finds.
fn checked(
    array: &ArrayRef,
    to: &DataType,
    first_changed: impl FnOnce(&ArrayRef) -> Result<Option<usize>, ArrowError>,
) -> Result<ArrayRef, Misfit> {
    let converted = cast(array, to)?;
    let changed = match converted.null_count() > array.null_count() {
        true => (0..array.len()).find(|&row| converted.is_null(row) && array.is_valid(row)),
        false => first_changed(&converted)?,
    };
    match changed {
        Some(row) => Err(Misfit::Value(array_value_to_string(array, row)?)),
        None => Ok(converted),
    }
}

fn convert_members(array: &StructArray, members: &Fields) -> Result<StructArray, Misfit> {
    let names: Vec<&str> = members.iter().map(|member| member.name().as_str()).collect();
    let mut columns: Vec<Option<ArrayRef>> = vec![None; members.len()];
    for (column, position) in array.columns().iter().zip(lattice::positions(array.fields(), &names)) {
        if let Some(position) = position {
            columns[position] = Some(convert(column, members[position].data_type())?);
        }
    }
    let absent = |member: &Field| new_null_array(member.data_type(), array.len());
    let columns =
        columns.into_iter().zip(members).map(|(column, member)| column.unwrap_or_else(|| absent(member)));
    Ok(StructArray::try_new_with_length(
        members.clone(),
        columns.collect(),
        array.nulls().cloned(),
        array.len(),
    )?)
}

/// From Parquet's three little-endian counts: months, days and milliseconds.
fn interval(bytes: &[u8]) -> IntervalMonthDayNano {
    let count = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
    IntervalMonthDayNano::new(count(0) as i32, count(1) as i32, i64::from(count(2)) * 1_000_000)
}
