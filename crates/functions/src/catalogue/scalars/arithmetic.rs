//! The operators of arithmetic, which give an exact result or an error, and those on bits.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Datum, Decimal128Array};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Int64Type};
use datafusion::arrow::error::ArrowError;
use datafusion::common::ScalarValue;

use super::{exactly, scalar};
use crate::calendar::{self, DAY, Interval, SECOND, parts, shift};
use crate::casts::{self, power_of_ten};
use crate::catalogue::apply;
use crate::coercion::{decimal_of, digits_of, integer_literal};
use crate::error::error;
use crate::input::{Date, Float, Input, Int, Moment, Operand, Span, Time, Unscaled};
use crate::signature::{fallible, kernel, rewrite};
use crate::types::{HUGEINT, is_whole};
use crate::{Error, Expr, Function, Kernel, Result, cast, common_type};

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "The sum. An integer counts days, and a month after 31 January is the last day of February.",
        "DATE '2024-01-31' + INTERVAL 1 MONTH",
        &[
            rewrite("+(number, number) -> number", |args| sum(&ADD, args)),
            rewrite("+(number) -> number", |mut args| Ok(args.remove(0))),
            kernel("+(date, integer) -> date", |a| {
                a.try_map((Date, Int), |(date, days)| calendar::date(i128::from(date) + i128::from(days)))
            }),
            kernel("+(moment, interval) -> moment", |a| {
                a.try_map((Moment, Span), |(from, by)| shift(from, by, 1))
            }),
            kernel("+(interval, interval) -> interval", |a| {
                a.try_map((Span, Span), |(a, b)| add_intervals(a, b, 1))
            }),
            kernel("+(time, interval) -> time", |a| {
                a.map((Time, Span), |(time, by)| turn_clock(time, by, 1))
            }),
            kernel("+(date, time) -> timestamp", |a| {
                a.try_map((Date, Time), |(date, time)| calendar::timestamp(date.into(), time))
            }),
            rewrite("+(integer, date) -> date", |args| swapped("+", args)),
            rewrite("+(interval, moment) -> moment", |args| swapped("+", args)),
            rewrite("+(interval, time) -> time", |args| swapped("+", args)),
            rewrite("+(time, date) -> timestamp", |args| swapped("+", args)),
        ],
    )
    .also(&["add", "date_add"]),
    scalar(
        "The difference, or the opposite. Dates differ by a number of days.",
        "TIMESTAMP '2024-03-01 12:00' - TIMESTAMP '2024-02-28'",
        &[
            rewrite("-(number, number) -> number", |args| sum(&SUBTRACT, args)),
            rewrite("-(number) -> number", |args| {
                let [mut number] = exactly(args);
                if number.data_type.is_unsigned_integer() {
                    let signed = if number.data_type == DataType::UInt64 { HUGEINT } else { DataType::Int64 };
                    number = cast(number, &signed)?;
                }
                let data_type = number.data_type.clone();
                Ok(Expr::call(&NEGATE, vec![number], data_type))
            }),
            kernel("-(date, date) -> integer", |a| a.map((Date, Date), |(a, b)| i64::from(a) - i64::from(b))),
            kernel("-(date, integer) -> date", |a| {
                a.try_map((Date, Int), |(date, days)| calendar::date(i128::from(date) - i128::from(days)))
            }),
            kernel("-(moment, moment) -> interval", |a| {
                a.try_map((Moment, Moment), |(a, b)| calendar::from_micros(i128::from(a) - i128::from(b)))
            }),
            kernel("-(moment, interval) -> moment", |a| {
                a.try_map((Moment, Span), |(from, by)| shift(from, by, -1))
            }),
            kernel("-(interval, interval) -> interval", |a| {
                a.try_map((Span, Span), |(a, b)| add_intervals(a, b, -1))
            }),
            kernel("-(interval) -> interval", |a| {
                a.try_map(Span, |it| add_intervals(Interval::ZERO, it, -1))
            }),
            kernel("-(time, interval) -> time", |a| {
                a.map((Time, Span), |(time, by)| turn_clock(time, by, -1))
            }),
            kernel("-(time, time) -> interval", |a| {
                a.try_map((Time, Time), |(a, b)| calendar::interval(0, 0, i128::from(a) - i128::from(b)))
            }),
        ],
    )
    .also(&["subtract"]),
    scalar(
        "The product.",
        "19.99 * 3",
        &[
            rewrite("*(number, number) -> number", product),
            kernel("*(interval, integer) -> interval", |a| {
                a.try_map((Span, Int), |(interval, count)| {
                    let [months, days, micros] = parts(interval).map(|part| part * i128::from(count));
                    calendar::interval(months, days, micros)
                })
            }),
            kernel("*(interval, float) -> interval", |a| {
                a.try_map((Span, Float), |(interval, factor)| scale(interval, |part| part * factor))
            }),
            rewrite("*(integer, interval) -> interval", |args| swapped("*", args)),
            rewrite("*(float, interval) -> interval", |args| swapped("*", args)),
        ],
    )
    .also(&["multiply"]),
    scalar(
        "The quotient, which for numbers is always a float.",
        "7 / 2",
        &[
            kernel("/(float, float) -> float", |a| arrow(a, numeric::div)),
            kernel("/(real, real) -> real", |a| arrow(a, numeric::div)),
            fallible("/(interval, float) -> interval", |a| {
                a.try_map((Span, Float), |(interval, divisor)| match divisor {
                    0.0 => Err(division_by_zero()),
                    _ => scale(interval, |part| part / divisor),
                })
            }),
        ],
    ),
    scalar(
        "The quotient, rounded towards zero if both numbers are integers.",
        "-7 // 2",
        &[rewrite("//(number, number) -> number", |args| match operand_type(&args)? {
            common if args.iter().all(|arg| is_whole(&arg.data_type)) => both(&QUOTIENT, args, common),
            DataType::Float32 => cast(both(&QUOTIENT, args, DataType::Float64)?, &DataType::Float32),
            _ => both(&QUOTIENT, args, DataType::Float64),
        })],
    )
    .also(&["divide"]),
    scalar(
        "The remainder, which has the sign of the first number.",
        "-7 % 2",
        &[rewrite("%(number, number) -> number", |args| in_common(&REMAINDER, args))],
    )
    .also(&["mod"]),
    scalar(
        "The power.",
        "2 ^ 10",
        &[kernel("^(float, float) -> float", |a| a.map((Float, Float), |(x, y)| x.powf(y)))],
    )
    .also(&["**", "pow", "power"]),
    scalar(
        "The bits that both have.",
        "12 & 10",
        &[rewrite("&(whole, whole) -> whole", |args| on_wholes(&AND, args))],
    ),
    scalar(
        "The bits that either has.",
        "12 | 10",
        &[rewrite("|(whole, whole) -> whole", |args| on_wholes(&OR, args))],
    ),
    scalar(
        "The bits that only one has.",
        "xor(12, 10)",
        &[rewrite("xor(whole, whole) -> whole", |args| on_wholes(&XOR, args))],
    ),
    scalar(
        "The bits that it lacks.",
        "~12",
        &[rewrite("~(whole) -> whole", |args| {
            let unsigned_ones =
                ScalarValue::max(&args[0].data_type).filter(|max| max.data_type().is_unsigned_integer());
            let ones =
                cast(Expr::literal(unsigned_ones.unwrap_or(ScalarValue::from(-1_i64))), &args[0].data_type)?;
            on_wholes(&XOR, [args, vec![ones]].concat())
        })],
    ),
    scalar(
        "The bits moved up. It is an error to lose one.",
        "1 << 10",
        &[rewrite("<<(whole, whole) -> whole", |args| on_wholes(&SHIFT_LEFT, args))],
    ),
    scalar(
        "The bits moved down.",
        "1024 >> 3",
        &[rewrite(">>(whole, whole) -> whole", |args| on_wholes(&SHIFT_RIGHT, args))],
    ),
];

pub(super) static KERNELS: &[&Kernel] =
    &[&ADD, &SUBTRACT, &MULTIPLY, &NEGATE, &QUOTIENT, &REMAINDER, &AND, &OR, &XOR, &SHIFT_LEFT, &SHIFT_RIGHT];

static ADD: Kernel = Kernel::new("add", |a| match a.result {
    DataType::Decimal128(..) => {
        short_decimals(a, |a, b| a + b).map_or_else(|| decimals(a, i128::checked_add), Ok)
    }
    _ => checked(a, numeric::add, numeric::add_wrapping, u32::max),
});

static SUBTRACT: Kernel = Kernel::new("subtract", |a| match a.result {
    DataType::Decimal128(..) => {
        short_decimals(a, |a, b| a - b).map_or_else(|| decimals(a, i128::checked_sub), Ok)
    }
    _ => checked(a, numeric::sub, numeric::sub_wrapping, u32::max),
});

static MULTIPLY: Kernel = Kernel::new("multiply", |a| match a.result {
    DataType::Decimal128(..) => {
        short_decimals(a, |a, b| a * b).map_or_else(|| decimals(a, i128::checked_mul), Ok)
    }
    _ => checked(a, numeric::mul, numeric::mul_wrapping, u32::saturating_add),
});

static NEGATE: Kernel = Kernel::new("negate", |a| numeric::neg(a.stored(0)).map_err(explain));

static QUOTIENT: Kernel = Kernel::new("quotient", |a| match a.result {
    DataType::Decimal128(..) => {
        a.try_map((Unscaled, Unscaled), |(a, b)| a.checked_div(b).ok_or_else(division_by_zero))
    }
    DataType::Float64 => {
        a.try_map((Float, Float), |(a, b)| if b == 0.0 { Err(division_by_zero()) } else { Ok(a / b) })
    }
    _ => arrow(a, numeric::div),
})
.fallible_if(may_divide_by_zero);

static REMAINDER: Kernel = Kernel::new("remainder", |a| match a.result {
    DataType::Decimal128(..) => {
        a.try_map((Unscaled, Unscaled), |(a, b)| a.checked_rem(b).ok_or_else(division_by_zero))
    }
    _ => arrow(a, numeric::rem),
})
.fallible_if(may_divide_by_zero);

static AND: Kernel = Kernel::new("and", |a| wholes(a, "&", |a, b| Some(a & b)));
static OR: Kernel = Kernel::new("or", |a| wholes(a, "|", |a, b| Some(a | b)));
static XOR: Kernel = Kernel::new("xor", |a| wholes(a, "xor", |a, b| Some(a ^ b)));

static SHIFT_LEFT: Kernel = Kernel::new("shift_left", |a| {
    wholes(a, "<<", |value, bits| match u32::try_from(bits).ok()? {
        _ if value == 0 => Some(0),
        bits => value.checked_mul(2_i128.checked_pow(bits)?),
    })
});

static SHIFT_RIGHT: Kernel = Kernel::new("shift_right", |a| {
    let width = if *a.result == HUGEINT { 128 } else { 64 };
    wholes(a, ">>", |value, bits| Some(if (0..width).contains(&bits) { value >> bits } else { 0 }))
});

pub(super) fn swapped(name: &str, mut args: Vec<Expr>) -> Result<Expr> {
    args.reverse();
    apply(name, args)
}

/// Beside a literal, a narrow integer counts as 64 bits, so that `n * 1000` has room.
fn operand_type(args: &[Expr]) -> Result<DataType> {
    let common = common_type(&[&args[0], &args[1]])?;
    let is_narrow = common.is_integer() && common != DataType::UInt64;
    Ok(if is_narrow && args.iter().any(|arg| integer_literal(arg).is_some()) {
        DataType::Int64
    } else {
        common
    })
}

fn both(kernel: &'static Kernel, args: Vec<Expr>, data_type: DataType) -> Result<Expr> {
    let args = args.into_iter().map(|arg| cast(arg, &data_type)).collect::<Result<_>>()?;
    Ok(Expr::call(kernel, args, data_type))
}

fn in_common(kernel: &'static Kernel, args: Vec<Expr>) -> Result<Expr> {
    let common = operand_type(&args)?;
    both(kernel, args, common)
}

fn sum(kernel: &'static Kernel, args: Vec<Expr>) -> Result<Expr> {
    let common = match operand_type(&args)? {
        DataType::Decimal128(precision, scale) => decimal_of(precision as i8 - scale + 1, scale),
        other => other,
    };
    both(kernel, args, common)
}

fn product(args: Vec<Expr>) -> Result<Expr> {
    let (DataType::Decimal128(..), Some(a), Some(b)) =
        (operand_type(&args)?, digits_of(&args[0]), digits_of(&args[1]))
    else {
        return in_common(&MULTIPLY, args);
    };
    if a.1 + b.1 > 38 {
        return Err(error!(
            Limit,
            "this product has more than 38 digits after the point; cast an operand to DOUBLE"
        ));
    }
    let args = args.into_iter().zip([a, b]).map(|(arg, (whole, scale))| cast(arg, &decimal_of(whole, scale)));
    Ok(Expr::call(&MULTIPLY, args.collect::<Result<_>>()?, decimal_of(a.0 + b.0, a.1 + b.1)))
}

/// A call of a kernel that uses [`wholes`].
pub(super) fn on_wholes(kernel: &'static Kernel, args: Vec<Expr>) -> Result<Expr> {
    let common = Some(operand_type(&args)?).filter(DataType::is_integer).unwrap_or(HUGEINT);
    let wide = if matches!(common, DataType::UInt64 | HUGEINT) { HUGEINT } else { DataType::Int64 };
    cast(both(kernel, args, wide)?, &common)
}

/// Applies an operator to two `BIGINT`s or two `HUGEINT`s.
#[inline]
pub(super) fn wholes(
    a: &Input,
    symbol: &str,
    operator: impl Fn(i128, i128) -> Option<i128>,
) -> Result<ArrayRef> {
    if *a.result == HUGEINT {
        return decimals(a, operator);
    }
    a.try_map((Int, Int), |(a, b)| {
        let result = operator(a.into(), b.into()).and_then(|result| i64::try_from(result).ok());
        result.ok_or_else(|| overflow(&format!("{a} {symbol} {b}")))
    })
}

#[inline]
fn decimals(a: &Input, operator: impl Fn(i128, i128) -> Option<i128>) -> Result<ArrayRef> {
    let limit = power_of_ten(38).unsigned_abs();
    a.try_map((Unscaled, Unscaled), |(a, b)| {
        operator(a, b).filter(|result| result.unsigned_abs() < limit).ok_or_else(too_many_digits)
    })
}

/// The result if every operand fits in 64 bits. Not even a product then has 38 digits, so no row needs a check.
#[inline]
fn short_decimals(a: &Input, operator: impl Fn(i128, i128) -> i128) -> Option<ArrayRef> {
    let values = |place: usize| a.stored(place).as_primitive::<Decimal128Type>().values();
    let (left, right, mut lost) = (values(0), values(1), 0);
    let mut apply = |left: i128, right: i128| {
        let short = [left, right].map(|value| i128::from(value as i64));
        lost |= ((left ^ short[0] | right ^ short[1]) >> 64) as u64;
        operator(short[0], short[1])
    };
    let results: Vec<i128> = match (a.operands[0].is_constant, a.operands[1].is_constant) {
        (true, false) => right.iter().map(|&right| apply(left[0], right)).collect(),
        (false, true) => left.iter().map(|&left| apply(left, right[0])).collect(),
        _ => left.iter().zip(right).map(|(&left, &right)| apply(left, right)).collect(),
    };
    let results = Decimal128Array::new(results.into(), a.valid([0, 1])).with_data_type(a.result.clone());
    (lost == 0).then(|| Arc::new(results) as _)
}

type ArrowKernel = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

fn arrow(a: &Input, kernel: ArrowKernel) -> Result<ArrayRef> {
    kernel(&a.operands[0], &a.operands[1]).map_err(explain)
}

/// Checking each row defeats vectorisation, so operands too small to overflow take the wrapping kernel.
fn checked(
    a: &Input,
    checked: ArrowKernel,
    wrapping: ArrowKernel,
    result_bits: fn(u32, u32) -> u32,
) -> Result<ArrayRef> {
    let bits = magnitude_bits(&a.operands[0]).zip(magnitude_bits(&a.operands[1]));
    arrow(a, if bits.is_some_and(|(left, right)| result_bits(left, right) < 62) { wrapping } else { checked })
}

/// An `n` such that every value lies within ±2^n, for 64-bit integers.
fn magnitude_bits(operand: &Operand) -> Option<u32> {
    let values = operand.array.as_primitive_opt::<Int64Type>()?.values();
    Some(64 - values.iter().fold(0, |bits, value| bits | (value ^ (value >> 63))).leading_zeros())
}

fn may_divide_by_zero(operands: &[Expr]) -> bool {
    let Some(divisor) = operands[1].as_constant().and_then(|divisor| divisor.to_array().ok()) else {
        return true;
    };
    casts::cast_array(&divisor, &DataType::Boolean)
        .is_ok_and(|nonzero| nonzero.as_boolean().false_count() > 0)
}

fn explain(error: ArrowError) -> Error {
    match error {
        ArrowError::ArithmeticOverflow(what) => overflow(what.trim_start_matches("Overflow happened on: ")),
        ArrowError::DivideByZero => division_by_zero(),
        other => other.into(),
    }
}

#[cold]
pub(super) fn overflow(what: &str) -> Error {
    error!(Value, "integer overflow in {what}; cast an operand to HUGEINT or DOUBLE")
}

#[cold]
pub(super) fn too_many_digits() -> Error {
    error!(Value, "overflow: a result has more than 38 digits; cast an operand to DOUBLE")
}

#[cold]
fn division_by_zero() -> Error {
    error!(Value, "division by zero; write nullif(divisor, 0) to get null instead")
}

fn add_intervals(a: Interval, b: Interval, sign: i128) -> Result<Interval> {
    let (a, b) = (parts(a), parts(b));
    calendar::interval(a[0] + sign * b[0], a[1] + sign * b[1], a[2] + sign * b[2])
}

fn turn_clock(time: i64, by: Interval, sign: i64) -> i64 {
    (time % DAY + sign * (by.nanoseconds / 1000)).rem_euclid(DAY)
}

/// Scales each part, and passes its fraction on to the next, with DuckDB's and PostgreSQL's rounding.
fn scale(interval: Interval, by: impl Fn(f64) -> f64) -> Result<Interval> {
    let [months, days, micros] = parts(interval).map(|part| by(part as f64));
    let to_millionths = |float: f64| (float * 1e6).round_ties_even() / 1e6;
    let spilled_days = to_millionths(months.fract() * 30.0);
    let seconds = to_millionths((days.fract() + spilled_days.fract()) * 86_400.0);
    let whole_days = days.trunc() + spilled_days.trunc() + (seconds / 86_400.0).trunc();
    let micros = (micros + seconds % 86_400.0 * SECOND as f64).round_ties_even();
    if !micros.is_finite() {
        return Err(calendar::too_long());
    }
    calendar::interval(months as i128, whole_days as i128, micros as i128)
}
