//! Functions of numbers.

use std::f64::consts::PI;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Float64Type};

use super::arithmetic::{on_wholes, overflow, too_many_digits, wholes};
use super::{exactly, scalar};
use crate::casts::{self, divide_rounding, power_of_ten};
use crate::catalogue::apply;
use crate::coercion::{decimal_of, integer_literal};
use crate::error::error;
use crate::input::{Float, Input, Int, Moment, Optional, Unscaled};
use crate::signature::{fallible, kernel, rewrite};
use crate::types::{HUGEINT, is_whole};
use crate::{Expr, Function, Kernel, Result, cast};

/// A function from a float to a float.
macro_rules! of_float {
    ($name:literal, $help:literal, $argument:literal, $function:expr) => {
        scalar(
            $help,
            concat!($name, "(", $argument, ")"),
            &[kernel(concat!($name, "(float) -> float"), |a| floats(a, $function))],
        )
    };
}

pub(super) static FUNCTIONS: &[Function] = &[
    scalar("The number without its sign.", "abs(-2.5)", &[kernel("abs(number) -> number", abs)]),
    scalar(
        "-1, 0 or 1.",
        "sign(-2.5)",
        &[kernel("sign(float) -> integer", |a| a.map(Float, |x| i64::from(x > 0.0) - i64::from(x < 0.0)))],
    ),
    scalar(
        "Rounds to so many decimals, and a half away from zero.",
        "round(2.675, 2)",
        &[rewrite("round(number, integer?) -> number", |args| rounded(&ROUND, args))],
    ),
    scalar(
        "Rounds to so many decimals, and a half to the even digit.",
        "round_even(2.5, 0)",
        &[rewrite("round_even(number, integer?) -> number", |args| rounded(&ROUND_EVEN, args))],
    )
    .also(&["roundbankers"]),
    scalar(
        "Rounds to so many decimals, towards zero.",
        "trunc(-2.7)",
        &[rewrite("trunc(number, integer?) -> number", |args| rounded(&TRUNC, args))],
    ),
    scalar(
        "Rounds down.",
        "floor(-2.5)",
        &[
            rewrite("floor(float) -> float", |args| rounded(&FLOOR, args)),
            rewrite("floor(real) -> real", |args| rounded(&FLOOR, args)),
            rewrite("floor(decimal) -> decimal", |args| rounded(&FLOOR, args)),
        ],
    ),
    scalar(
        "Rounds up.",
        "ceil(2.1)",
        &[
            rewrite("ceil(float) -> float", |args| rounded(&CEIL, args)),
            rewrite("ceil(real) -> real", |args| rounded(&CEIL, args)),
            rewrite("ceil(decimal) -> decimal", |args| rounded(&CEIL, args)),
        ],
    )
    .also(&["ceiling"]),
    of_float!("even", "Rounds away from zero to an even number.", "2.1", |x| ((x.abs().ceil() / 2.0).ceil()
        * 2.0)
        .copysign(x)),
    of_float!("sqrt", "The square root.", "16", f64::sqrt),
    of_float!("cbrt", "The cube root.", "8", f64::cbrt),
    of_float!("exp", "e to this power.", "1", f64::exp),
    of_float!("ln", "The natural logarithm.", "10", f64::ln),
    of_float!("log2", "The logarithm to base 2.", "8", f64::log2),
    of_float!("log10", "The logarithm to base 10.", "1000", f64::log10),
    scalar(
        "The logarithm to base 10, or to the base that comes first.",
        "log(2, 64)",
        &[
            rewrite("log(float) -> float", |args| apply("log10", args)),
            kernel("log(float, float) -> float", |a| {
                a.map((Float, Float), |(base, x)| x.log10() / base.log10())
            }),
        ],
    ),
    of_float!("sin", "The sine, of radians.", "0", f64::sin),
    of_float!("cos", "The cosine.", "0", f64::cos),
    of_float!("tan", "The tangent.", "0", f64::tan),
    of_float!("cot", "The cotangent.", "1", |x| 1.0 / x.tan()),
    of_float!("asin", "The inverse sine.", "1", f64::asin),
    of_float!("acos", "The inverse cosine.", "1", f64::acos),
    of_float!("atan", "The inverse tangent.", "1", f64::atan),
    scalar(
        "The angle of the point with this y and x.",
        "atan2(1, -1)",
        &[kernel("atan2(float, float) -> float", |a| a.map((Float, Float), |(y, x)| y.atan2(x)))],
    ),
    of_float!("sinh", "The hyperbolic sine.", "0", f64::sinh),
    of_float!("cosh", "The hyperbolic cosine.", "0", f64::cosh),
    of_float!("tanh", "The hyperbolic tangent.", "0", f64::tanh),
    of_float!("asinh", "The inverse hyperbolic sine.", "0", libm::asinh),
    of_float!("acosh", "The inverse hyperbolic cosine.", "1", libm::acosh),
    of_float!("atanh", "The inverse hyperbolic tangent.", "0", libm::atanh),
    of_float!("degrees", "Radians as degrees.", "pi()", |x| x * (180.0 / PI)),
    of_float!("radians", "Degrees as radians.", "180", |x| x * (PI / 180.0)),
    of_float!("gamma", "The gamma function.", "5", libm::tgamma),
    of_float!("lgamma", "The logarithm of the gamma function.", "2", libm::lgamma),
    scalar("π.", "pi()", &[rewrite("pi() -> float", |_| Ok(Expr::literal(PI)))]),
    scalar(
        "The quotient, rounded down.",
        "fdiv(-7, 2)",
        &[kernel("fdiv(float, float) -> float", |a| a.map((Float, Float), |(x, y)| (x / y).floor()))],
    ),
    scalar(
        "The remainder that has the sign of the divisor.",
        "fmod(-7, 2)",
        &[kernel("fmod(float, float) -> float", |a| {
            a.map((Float, Float), |(x, y)| {
                x % y + if x % y != 0.0 && (x < 0.0) != (y < 0.0) { y } else { 0.0 }
            })
        })],
    ),
    scalar(
        "The next float after the first, towards the second.",
        "nextafter(1, 2)",
        &[kernel("nextafter(float, float) -> float", |a| {
            a.map((Float, Float), |(x, y)| libm::nextafter(x, y))
        })],
    ),
    scalar(
        "Whether it is NaN.",
        "isnan(0 / 0)",
        &[kernel("isnan(float) -> boolean", |a| a.map(Float, f64::is_nan))],
    ),
    scalar(
        "Whether it is infinite.",
        "isinf(1 / 0)",
        &[
            kernel("isinf(float) -> boolean", |a| a.map(Float, f64::is_infinite)),
            kernel("isinf(moment) -> boolean", |a| a.map(Moment, |_| false)),
        ],
    ),
    scalar(
        "Whether it is neither infinite nor NaN.",
        "isfinite(1)",
        &[
            kernel("isfinite(float) -> boolean", |a| a.map(Float, f64::is_finite)),
            kernel("isfinite(moment) -> boolean", |a| a.map(Moment, |_| true)),
        ],
    ),
    scalar(
        "Whether a float's sign is set.",
        "signbit(-1)",
        &[kernel("signbit(float) -> boolean", |a| a.map(Float, f64::is_sign_negative))],
    ),
    scalar(
        "The greatest common divisor.",
        "gcd(12, 18)",
        &[rewrite("gcd(whole, whole) -> whole", |args| on_wholes(&GCD, args))],
    )
    .also(&["greatest_common_divisor"]),
    scalar(
        "The least common multiple.",
        "lcm(4, 6)",
        &[rewrite("lcm(whole, whole) -> whole", |args| on_wholes(&LCM, args))],
    )
    .also(&["least_common_multiple"]),
    scalar(
        "The product of the integers from 1.",
        "factorial(5)",
        &[fallible("factorial(integer) -> hugeint", |a| {
            a.try_map(Int, |n| match n {
                0..=33 => Ok((1..=i128::from(n)).product::<i128>()),
                _ => Err(error!(
                    Value,
                    "factorial takes an integer from 0 to 33, not {n}; gamma gives a float"
                )),
            })
        })],
    ),
    scalar(
        "In how many ways the second number of things can be chosen from the first.",
        "binom(5, 2)",
        &[fallible("binom(integer, integer) -> hugeint", |a| {
            a.try_map((Int, Int), |(n, k)| binomial(n.into(), k.into()))
        })],
    ),
    scalar(
        "How many bits are set.",
        "bit_count(7)",
        &[rewrite("bit_count(whole) -> integer", |args| {
            let [whole] = exactly(args);
            let bits = Expr::literal(8 * whole.data_type.primitive_width().unwrap_or(8) as i64);
            Ok(Expr::call(&BIT_COUNT, vec![cast(whole, &HUGEINT)?, bits], DataType::Int64))
        })],
    ),
];

pub(super) static KERNELS: &[&Kernel] = &[&ROUND, &ROUND_EVEN, &TRUNC, &FLOOR, &CEIL, &GCD, &LCM, &BIT_COUNT];

static ROUND: Kernel = Kernel::new("round", |a| round(a, f64::round, divide_rounding));
static TRUNC: Kernel = Kernel::new("trunc", |a| round(a, f64::trunc, |value, unit| value / unit));
static FLOOR: Kernel = Kernel::new("floor", |a| round(a, f64::floor, i128::div_euclid));
static CEIL: Kernel = Kernel::new("ceil", |a| round(a, f64::ceil, |value, unit| -(-value).div_euclid(unit)));
static ROUND_EVEN: Kernel = Kernel::new("round_even", |a| {
    round(a, f64::round_ties_even, |value, unit| {
        let (away, is_half) = (divide_rounding(value, unit), unit > 1 && (value % unit).abs() == unit / 2);
        if is_half { away - away % 2 } else { away }
    })
});

static GCD: Kernel = Kernel::new("gcd", |a| wholes(a, "gcd", |a, b| Some(gcd(a, b))));
static LCM: Kernel =
    Kernel::new("lcm", |a| wholes(a, "lcm", |a, b| (a / gcd(a, b).max(1)).checked_mul(b)?.checked_abs()));
static BIT_COUNT: Kernel = Kernel::new("bit_count", |a| {
    a.map((Unscaled, Int), |(whole, bits)| i64::from((whole << (128 - bits)).count_ones()))
});

fn floats(a: &Input, function: impl Fn(f64) -> f64) -> Result<ArrayRef> {
    Ok(std::sync::Arc::new(a.stored(0).as_primitive::<Float64Type>().unary::<_, Float64Type>(function)))
}

fn abs(a: &Input) -> Result<ArrayRef> {
    match a.result {
        DataType::Float64 => floats(a, f64::abs),
        DataType::Decimal128(..) => a.map(Unscaled, i128::wrapping_abs),
        DataType::Int64 => a.try_map(Int, |n| n.checked_abs().ok_or_else(|| overflow(&format!("abs({n})")))),
        unsigned if unsigned.is_unsigned_integer() => a.array(0),
        narrow => {
            let wide = if narrow.is_floating() { DataType::Float64 } else { DataType::Int64 };
            casts::cast_array(&abs(&Input::of(&casts::cast_array(a.stored(0), &wide)?, &wide))?, narrow)
        }
    }
}

/// A call of a kernel that uses [`round`].
fn rounded(kernel: &'static Kernel, mut args: Vec<Expr>) -> Result<Expr> {
    let given = args[0].data_type.clone();
    let decimals = args.get(1).map_or(Some(0), integer_literal);
    if is_whole(&given) && decimals.is_some_and(|decimals| decimals >= 0) {
        return Ok(args.remove(0));
    }
    let (operand, result) = match given {
        DataType::Decimal128(precision, scale) => {
            let kept = decimals.map_or(scale, |decimals| decimals.clamp(0, scale.into()) as i8);
            (given.clone(), decimal_of(precision as i8 - scale + 1, kept))
        }
        _ if given.is_integer() => (HUGEINT, HUGEINT),
        _ => (DataType::Float64, DataType::Float64),
    };
    let number = cast(args.remove(0), &operand)?;
    args.insert(0, number);
    let call = Expr::call(kernel, args, result);
    if given.is_decimal() { Ok(call) } else { cast(call, &given) }
}

#[inline]
fn round(a: &Input, of_float: impl Fn(f64) -> f64, divide: fn(i128, i128) -> i128) -> Result<ArrayRef> {
    let (DataType::Decimal128(_, from), DataType::Decimal128(_, to)) = (a.stored(0).data_type(), a.result)
    else {
        if a.operands.len() == 1 {
            return floats(a, of_float);
        }
        let mut known = (0, 1.0);
        return a.map((Float, Int), |(x, decimals)| {
            if known.0 != decimals {
                known = (decimals, 10_f64.powf(decimals.unsigned_abs() as f64));
            }
            let power = known.1;
            let mut scaled = if decimals < 0 { x / power } else { x * power };
            // Scaling rounds too, and so can land on a half that the float is only near.
            if scaled.fract().abs() == 0.5 {
                let lost = if decimals < 0 { (-scaled).mul_add(power, x) } else { x.mul_add(power, -scaled) };
                scaled += if lost == 0.0 { 0.0 } else { 0.25_f64.copysign(lost) };
            }
            let rounded = if decimals < 0 { of_float(scaled) * power } else { of_float(scaled) / power };
            match rounded.is_finite() {
                true => rounded,
                false if decimals < 0 && x.is_finite() => 0.0,
                false => x,
            }
        });
    };
    a.try_map((Unscaled, Optional(Int)), |(unscaled, decimals)| {
        let decimals = decimals.unwrap_or(0).clamp(-39, (*from).into()) as i8;
        if from - decimals > 38 {
            return Ok(0);
        }
        let rounded =
            divide(unscaled, power_of_ten(from - decimals)).checked_mul(power_of_ten(to - decimals));
        rounded.filter(|it| it.abs() < power_of_ten(38)).ok_or_else(too_many_digits)
    })
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

fn binomial(n: i128, k: i128) -> Result<i128> {
    if n < 0 || k < 0 {
        return Err(error!(Value, "binom takes no negative numbers"));
    }
    (1..=k.min(n - k)).try_fold(i128::from(k <= n), |ways, step| {
        let common = gcd(ways, step);
        let ways = (ways / common).checked_mul((n - step + 1) / (step / common));
        ways.filter(|ways| *ways < power_of_ten(38)).ok_or_else(too_many_digits)
    })
}
