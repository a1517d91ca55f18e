//! Arithmetic that fails on overflow, and the two divisions.
//!
//! The checked operators are spelt exactly as the DataFusion operators that they replace, because plans refer to
//! computed columns by name.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Datum, Float64Array, Int64Array};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::compute::try_binary;
use datafusion::arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DataType, Decimal128Type, Float64Type, Int64Type,
};
use datafusion::arrow::error::ArrowError;
use datafusion::common::{DataFusionError, Result, ScalarValue, exec_datafusion_err, exec_err};
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::{ColumnarValue, Expr, Operator};

use super::exact_totals::WHOLE_NUMBER;
use super::scalar::{Kernel, Scalar, Typing};

pub(super) static FUNCTIONS: &[&Scalar] = &[
    &ADD,
    &SUBTRACT,
    &MULTIPLY,
    &NEGATE,
    &SHIFT_LEFT,
    &SHIFT_RIGHT,
    &DIVIDE,
    &INTEGER_DIVIDE,
    &NEAREST_WHOLE,
    &AS_FLOAT,
];

const NUMBERS: &str = "two numbers";

pub(super) static ADD: Scalar = Scalar::new(
    "checked_add",
    NUMBERS,
    |given| exact(given, Operator::Plus),
    Kernel::Operator(|operands| checked(operands, numeric::add, numeric::add_wrapping, u32::max)),
)
.spelled(|operands| infix(operands, "+"));

pub(super) static SUBTRACT: Scalar = Scalar::new(
    "checked_subtract",
    NUMBERS,
    |given| exact(given, Operator::Minus),
    Kernel::Operator(|operands| checked(operands, numeric::sub, numeric::sub_wrapping, u32::max)),
)
.spelled(|operands| infix(operands, "-"));

pub(super) static MULTIPLY: Scalar = Scalar::new(
    "checked_multiply",
    NUMBERS,
    |given| exact(given, Operator::Multiply),
    Kernel::Operator(|operands| checked(operands, numeric::mul, numeric::mul_wrapping, u32::saturating_add)),
)
.spelled(|operands| infix(operands, "*"));

pub(super) static NEGATE: Scalar = Scalar::new(
    "checked_negate",
    "an integer",
    |given| match given {
        [integer] if integer.is_integer() => Some((given.to_vec(), integer.clone())),
        _ => None,
    },
    Kernel::Operator(|operands| numeric::neg(&operands[0].to_array(1)?).map_err(explain)),
)
.spelled(|operands| format!("(- {})", operands[0].schema_name()));

pub(super) static SHIFT_LEFT: Scalar = Scalar::new(
    "checked_shift_left",
    "two integers",
    |given| both(given, DataType::is_integer, DataType::Int64),
    Kernel::Operator(|operands| {
        shift(operands, "<<", |value, bits| value.checked_mul(2_i64.checked_pow(bits)?))
    }),
)
.spelled(|operands| infix(operands, "<<"));

/// Arrow's would take the shift modulo 64.
pub(super) static SHIFT_RIGHT: Scalar = Scalar::new(
    "checked_shift_right",
    "two integers",
    |given| both(given, DataType::is_integer, DataType::Int64),
    Kernel::Operator(|operands| {
        shift(operands, ">>", |value, bits| Some(value.checked_shr(bits).unwrap_or(0)))
    }),
)
.spelled(|operands| infix(operands, ">>"));

pub(super) static DIVIDE: Scalar = Scalar::new(
    "divide",
    NUMBERS,
    |given| both(given, DataType::is_numeric, DataType::Float64),
    Kernel::Operator(|operands| apply(operands, numeric::div)),
)
.spelled(|operands| bracketed(operands, "/"));

pub(super) static INTEGER_DIVIDE: Scalar = Scalar::new(
    "integer_divide",
    NUMBERS,
    |given| {
        both(given, |number| number.is_integer() && *number != DataType::UInt64, DataType::Int64)
            .or_else(|| both(given, is_whole, WHOLE_NUMBER))
            .or_else(|| both(given, DataType::is_numeric, DataType::Float64))
    },
    Kernel::Operator(integer_divide),
)
.spelled(|operands| bracketed(operands, "//"));

/// What a cast to an integer does first. Like a cast, it leaves the name of its operand alone.
pub(super) static NEAREST_WHOLE: Scalar = Scalar::new(
    "nearest_whole",
    "a number",
    |given| match given {
        [float] if float.is_floating() => Some((vec![DataType::Float64], DataType::Float64)),
        _ => None,
    },
    Kernel::Operator(|operands| {
        let floats = operands[0].to_array(1)?;
        Ok(Arc::new(floats.as_primitive::<Float64Type>().unary::<_, Float64Type>(f64::round_ties_even)))
    }),
)
.spelled(|operands| operands[0].schema_name().to_string());

/// Has a decimal, which every integer sum is, cast to a float.
static AS_FLOAT: Scalar = Scalar::new(
    "as_float",
    "one value",
    |given| {
        let [given] = given else { return None };
        let seen = if given.is_decimal() { DataType::Float64 } else { given.clone() };
        Some((vec![seen.clone()], seen))
    },
    Kernel::Operator(|operands| operands[0].to_array(1)),
)
.spelled(|operands| operands[0].schema_name().to_string());

fn infix(operands: &[Expr], symbol: &str) -> String {
    let names: Vec<_> = operands.iter().map(|operand| operand.schema_name().to_string()).collect();
    names.join(&format!(" {symbol} "))
}

/// Unlike [`infix`], gives `(a + b) / c` and `a + b / c` different names.
fn bracketed(operands: &[Expr], symbol: &str) -> String {
    format!("({})", infix(operands, symbol))
}

fn is_whole(number: &DataType) -> bool {
    number.is_integer() || matches!(number, DataType::Decimal128(_, 0))
}

fn both(given: &[DataType], accepts: fn(&DataType) -> bool, common: DataType) -> Typing {
    let fits = given.len() == 2 && given.iter().all(|given| given.is_null() || accepts(given));
    fits.then(|| (vec![common.clone(), common.clone()], common))
}

/// The types that DataFusion's own operator has.
fn exact(given: &[DataType], operator: Operator) -> Typing {
    let [left, right] = given else { return None };
    let coercer = BinaryTypeCoercer::new(left, &operator, right);
    let (left, right) = coercer.get_input_types().ok()?;
    Some((vec![left, right], coercer.get_result_type().ok()?))
}

type ArrowKernel = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

fn apply(operands: &[ColumnarValue], kernel: ArrowKernel) -> Result<ArrayRef> {
    let datum = |operand: &ColumnarValue| -> Result<Box<dyn Datum>> {
        Ok(match operand {
            ColumnarValue::Array(array) => Box::new(Arc::clone(array)),
            ColumnarValue::Scalar(value) => Box::new(value.to_scalar()?),
        })
    };
    kernel(datum(&operands[0])?.as_ref(), datum(&operands[1])?.as_ref()).map_err(explain)
}

/// Checking each row defeats vectorisation, so operands too small to overflow take the wrapping kernel.
fn checked(
    operands: &[ColumnarValue],
    checked: ArrowKernel,
    wrapping: ArrowKernel,
    result_bits: fn(u32, u32) -> u32,
) -> Result<ArrayRef> {
    if let (Some(left), Some(right)) = (magnitude_bits(&operands[0]), magnitude_bits(&operands[1]))
        && result_bits(left, right) < 62
    {
        return apply(operands, wrapping);
    }
    let result = apply(operands, checked)?;
    // Arrow checks the 128 bits, which hold a little more than the 38 digits.
    if let Some(decimals) = result.as_primitive_opt::<Decimal128Type>()
        && decimals.precision() == DECIMAL128_MAX_PRECISION
        && decimals.validate_decimal_precision(DECIMAL128_MAX_PRECISION).is_err()
    {
        return exec_err!("integer overflow: a result has more than 38 digits; cast an operand to DOUBLE");
    }
    Ok(result)
}

/// An `n` such that every value lies within ±2^n, for 64-bit integers.
fn magnitude_bits(operand: &ColumnarValue) -> Option<u32> {
    let values = match operand {
        ColumnarValue::Array(array) => array.as_primitive_opt::<Int64Type>()?.values(),
        ColumnarValue::Scalar(ScalarValue::Int64(value)) => value.as_slice(),
        ColumnarValue::Scalar(_) => return None,
    };
    Some(64 - values.iter().fold(0, |bits, value| bits | (value ^ (value >> 63))).leading_zeros())
}

fn explain(error: ArrowError) -> DataFusionError {
    match error {
        ArrowError::ArithmeticOverflow(what) => {
            let what = what.trim_start_matches("Overflow happened on: ");
            exec_datafusion_err!("integer overflow in {what}; cast an operand to HUGEINT or DOUBLE")
        }
        ArrowError::DivideByZero => {
            exec_datafusion_err!("division by zero; write nullif(divisor, 0) to get null instead")
        }
        other => other.into(),
    }
}

fn shift(operands: &[ColumnarValue], symbol: &str, by: fn(i64, u32) -> Option<i64>) -> Result<ArrayRef> {
    let operands = ColumnarValue::values_to_arrays(operands)?;
    let (values, shifts) = (operands[0].as_primitive::<Int64Type>(), operands[1].as_primitive::<Int64Type>());
    let shifted: Result<Int64Array, _> = try_binary(values, shifts, |value, shift| {
        let shifted = u32::try_from(shift).ok().and_then(|bits| by(value, bits));
        shifted.ok_or_else(|| ArrowError::ArithmeticOverflow(format!("{value} {symbol} {shift}")))
    });
    Ok(Arc::new(shifted.map_err(explain)?))
}

/// Truncates whole numbers towards zero. As in DuckDB, other numbers are divided plainly.
fn integer_divide(operands: &[ColumnarValue]) -> Result<ArrayRef> {
    if operands[0].data_type() == DataType::Int64 {
        return apply(operands, numeric::div);
    }
    let operands = ColumnarValue::values_to_arrays(operands)?;
    let (left, right) = (&operands[0], &operands[1]);
    if let Some(left) = left.as_primitive_opt::<Decimal128Type>() {
        let quotients =
            try_binary::<_, _, _, Decimal128Type>(left, right.as_primitive::<Decimal128Type>(), |a, b| {
                a.checked_div(b).ok_or(ArrowError::DivideByZero)
            });
        return Ok(Arc::new(quotients.map_err(explain)?.with_data_type(WHOLE_NUMBER)));
    }
    let quotients: Result<Float64Array, _> =
        try_binary(left.as_primitive::<Float64Type>(), right.as_primitive::<Float64Type>(), |a, b| {
            if b == 0.0 { Err(ArrowError::DivideByZero) } else { Ok(a / b) }
        });
    Ok(Arc::new(quotients.map_err(explain)?))
}
