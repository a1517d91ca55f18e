//! Keys: values in the form in which Arrow's equality and order are SQL's.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, DynComparator, make_array, make_comparator};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{
    DataType, Float32Type, Float64Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
};
use datafusion::arrow::row::{RowConverter, SortField};

use crate::calendar::{self, DAY};
use crate::types::{self, BLOB, INTERVAL};
use crate::{Expr, Kernel, Kind, Result, SortKey, arrays};

/// A null within a list or struct is greater than any value.
const NULLS_GREATEST: SortOptions = SortOptions { descending: false, nulls_first: false };

pub(crate) static KERNELS: &[&Kernel] = &[&KEY, &ORDERED_BYTES];

static KEY: Kernel = Kernel::new("key", |a| normalize(a.stored(0)));

static ORDERED_BYTES: Kernel = Kernel::new("ordered_bytes", |a| {
    let values = a.stored(0);
    let field = SortField::new_with_options(values.data_type().clone(), NULLS_GREATEST);
    let rows = RowConverter::new(vec![field])?.convert_columns(std::slice::from_ref(values))?;
    arrays::masked(&(Arc::new(rows.try_into_binary()?) as ArrayRef), values.nulls())
});

fn has_twins(data_type: &DataType) -> bool {
    types::contains(data_type, &|part| part.is_floating() || *part == INTERVAL)
}

/// The value with one NaN, one zero, and one spelling for each length of interval. It keeps its type.
pub fn key(value: Expr) -> Expr {
    if !has_twins(&value.data_type) || value.kind == Kind::Call(&KEY) {
        return value;
    }
    let data_type = value.data_type.clone();
    Expr::call(&KEY, vec![value], data_type)
}

/// What to sort by, to put `value` in this order.
pub fn sort_key(value: Expr, descending: bool, nulls_first: bool) -> SortKey {
    let mut expr = key(value);
    // Arrow puts the nulls within a value on the same side as the null values.
    if expr.data_type.is_nested() && descending != nulls_first {
        expr = Expr::call(&ORDERED_BYTES, vec![expr], BLOB);
    }
    SortKey { expr, descending, nulls_first }
}

/// What [`key`] does.
pub(crate) fn normalize(values: &ArrayRef) -> Result<ArrayRef> {
    macro_rules! floats {
        ($arrow:ty, $native:ty) => {{
            let floats = values.as_primitive::<$arrow>();
            let is_twin = |float: &$native| float.is_nan() | ((*float == 0.0) & float.is_sign_negative());
            if !floats.values().iter().fold(false, |any, float| any | is_twin(float)) {
                return Ok(Arc::clone(values));
            }
            // Adding zero turns -0 into 0.
            Arc::new(
                floats.unary::<_, $arrow>(|float| if float.is_nan() { <$native>::NAN } else { float + 0.0 }),
            )
        }};
    }
    Ok(match values.data_type() {
        plain if !has_twins(plain) => Arc::clone(values),
        DataType::Float64 => floats!(Float64Type, f64),
        DataType::Float32 => floats!(Float32Type, f32),
        &INTERVAL => Arc::new(
            values.as_primitive::<IntervalMonthDayNanoType>().unary::<_, IntervalMonthDayNanoType>(by_length),
        ),
        DataType::Struct(_) => {
            let columns = values.as_struct().columns().iter().map(normalize).collect::<Result<_>>()?;
            arrays::structs(values.data_type(), columns, values.len(), values.nulls().cloned())?
        }
        _ => {
            let items = vec![normalize(&arrays::items(values))?.to_data()];
            make_array(values.to_data().into_builder().child_data(items).build()?)
        }
    })
}

/// The interval of the same length whose days are under 30 and whose time is under a day, and neither negative.
pub(crate) fn by_length(interval: IntervalMonthDayNano) -> IntervalMonthDayNano {
    let (length, day) = (calendar::length(interval), i128::from(DAY));
    let months = length.div_euclid(30 * day).clamp(i32::MIN.into(), i32::MAX.into());
    let days = (length - months * 30 * day).div_euclid(day);
    IntervalMonthDayNano::new(months as i32, days as i32, length.rem_euclid(day) as i64 * 1000)
}

/// Compares a value of `left` with one of `right` as `ORDER BY` does, with null the greatest.
pub(crate) fn comparator(left: &ArrayRef, right: &ArrayRef) -> Result<DynComparator> {
    Ok(make_comparator(&normalize(left)?, &normalize(right)?, NULLS_GREATEST)?)
}
