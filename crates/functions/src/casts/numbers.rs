//! Casts to numbers and booleans. What does not fit becomes null.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use crate::input::{Float, Input, Text, Unscaled};
use crate::types::{HUGEINT, TEXT};
use crate::{Expr, Result};

/// For an exponent from 0 to 38.
pub(crate) fn power_of_ten(exponent: i8) -> i128 {
    const POWERS: [i128; 39] = {
        let (mut powers, mut at) = ([1; 39], 1);
        while at < 39 {
            powers[at] = powers[at - 1] * 10;
            at += 1;
        }
        powers
    };
    POWERS[exponent as usize]
}

/// The most digits that an integer or decimal has before its point, and those after it.
pub(crate) fn digits(data_type: &DataType) -> Option<(i8, i8)> {
    use DataType::*;
    Some(match data_type {
        Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        Int64 => (19, 0),
        UInt64 => (20, 0),
        Decimal128(precision, scale) => (*precision as i8 - scale, *scale),
        _ => return None,
    })
}

/// Rounds a half away from zero. `divisor` is positive.
#[inline]
pub(crate) fn divide_rounding(value: i128, divisor: i128) -> i128 {
    let (quotient, rest) = (value / divisor, (value % divisor).abs());
    quotient + if rest >= divisor - rest { value.signum() } else { 0 }
}

fn rescale(unscaled: i128, from: i8, to: i8) -> Option<i128> {
    if to >= from {
        unscaled.checked_mul(power_of_ten(to - from))
    } else {
        Some(divide_rounding(unscaled, power_of_ten(from - to)))
    }
}

/// The float nearest to a decimal.
pub(crate) fn to_float(unscaled: i128, scale: i8) -> f64 {
    match i64::try_from(unscaled) {
        // Both are exact as floats, so the division is the only rounding.
        Ok(small) if small.unsigned_abs() < 1 << 53 && scale <= 18 => {
            small as f64 / power_of_ten(scale) as i64 as f64
        }
        _ if scale == 0 => unscaled as f64,
        _ => format!("{unscaled}e-{scale}").parse().unwrap_or(f64::NAN),
    }
}

/// By its shortest digits, which are what a file said and what is printed: 1.005 is not 1.00499999999999989.
pub(super) fn float_to_decimal(float: f64, scale: i8) -> Option<i128> {
    if scale <= 18 {
        let power = power_of_ten(scale) as i64 as f64;
        let scaled = (float * power).round();
        if scaled.abs() < 1e15 && scaled / power == float {
            return Some((scaled as i64).into());
        }
    }
    parse_decimal(zmij::Buffer::new().format(float), scale)
}

/// `text` without the underscores that stand between its digits.
fn without_underscores(text: &str) -> Option<String> {
    let is_between = |pair: &[&str]| {
        pair[0].ends_with(|it: char| it.is_ascii_hexdigit())
            && pair[1].starts_with(|it: char| it.is_ascii_hexdigit())
    };
    let parts: Vec<&str> = text.split('_').collect();
    (parts.len() > 1 && parts.windows(2).all(is_between)).then(|| parts.concat())
}

/// Reads a number with any point and exponent, rounded to `scale` decimals.
pub(super) fn parse_decimal(text: &str, scale: i8) -> Option<i128> {
    let text = text.trim_ascii();
    if text.contains('_') {
        return parse_decimal(&without_underscores(text)?, scale);
    }
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, i64::from(exponent.parse::<i32>().ok()?)),
        None => (unsigned, 0),
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = || whole.bytes().chain(fraction.bytes());
    if all().next().is_none() || !all().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let Ok(kept) = usize::try_from(whole.len() as i64 + exponent + i64::from(scale)) else { return Some(0) };
    let mut value = all()
        .take(kept)
        .try_fold(0_i128, |value, digit| value.checked_mul(10)?.checked_add((digit - b'0').into()))?;
    if value != 0 {
        value =
            value.checked_mul(10_i128.checked_pow(kept.saturating_sub(all().count()).try_into().ok()?)?)?;
    }
    value = value.checked_add(all().nth(kept).is_some_and(|digit| digit >= b'5').into())?;
    Some(if text.starts_with('-') { -value } else { value })
}

fn parse_integer(text: &str) -> Option<i128> {
    if let Ok(plain) = text.parse::<i64>() {
        return Some(plain.into());
    }
    let radix = match text.trim_ascii().as_bytes() {
        [b'0', b'x' | b'X', first, ..] if first.is_ascii_hexdigit() => 16,
        [b'0', b'b' | b'B', b'0' | b'1', ..] => 2,
        _ => return parse_decimal(text, 0),
    };
    let digits = &text.trim_ascii()[2..];
    i128::from_str_radix(without_underscores(digits).as_deref().unwrap_or(digits), radix).ok()
}

fn parse_float<T: fast_float2::FastFloat>(text: &str) -> Option<T> {
    let text = text.trim_ascii();
    fast_float2::parse(text).ok().or_else(|| fast_float2::parse(without_underscores(text)?).ok())
}

fn parse_boolean(text: &str) -> Option<bool> {
    let is_any = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_true = is_any(["true", "t", "1", "yes", "y"]);
    (is_true || is_any(["false", "f", "0", "no", "n"])).then_some(is_true)
}

/// The number that `text` spells, with no digit lost.
pub(crate) fn exact_literal(text: &str) -> Option<Expr> {
    if let Ok(integer) = text.trim_ascii().parse::<i64>() {
        return Some(Expr::literal(integer));
    }
    let scale = text.trim_ascii().split_once('.').map_or(0, |(_, fraction)| fraction.len()).min(38) as i8;
    let exact =
        parse_decimal(text, scale).filter(|it| it.abs() < power_of_ten(38) && !text.contains(['e', 'E']));
    let Some(unscaled) = exact else { return parse_float::<f64>(text).map(Expr::literal) };
    let precision = unscaled.unsigned_abs().checked_ilog10().map_or(1, |log| log as i8 + 1).max(scale);
    Some(Expr::literal(ScalarValue::Decimal128(Some(unscaled), precision as u8, scale)))
}

/// `values` are text, numbers or booleans.
pub(super) fn cast(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    let from = values.data_type();
    let by_way_of = |middle: &DataType| cast(&cast(values, middle)?, to);
    let a = Input::of(values, to);
    let fits = |unscaled: &i128| {
        unscaled.unsigned_abs() < power_of_ten(digits(to).map_or(0, |(a, b)| a + b)) as u128
    };
    match (from, to) {
        (&TEXT, Boolean) => a.map(Text, parse_boolean),
        (&TEXT, Float64) => a.map(Text, parse_float::<f64>),
        (&TEXT, Float32) => a.map(Text, parse_float::<f32>),
        (&TEXT, Int64) => a.map(Text, |text| i64::try_from(parse_integer(text)?).ok()),
        (&TEXT, &HUGEINT) => a.map(Text, |text| parse_integer(text).filter(fits)),
        (&TEXT, Decimal128(_, scale)) => a.map(Text, |text| parse_decimal(text, *scale).filter(fits)),

        (Float64, Float32) => {
            a.map(Float, |wide| Some(wide as f32).filter(|it| it.is_finite() == wide.is_finite()))
        }
        (Float64, Int64) => a.map(Float, |float| {
            let whole = float.round_ties_even();
            (whole >= i64::MIN as f64 && whole < -(i64::MIN as f64)).then_some(whole as i64)
        }),
        (Float64, &HUGEINT) => a.map(Float, |float| {
            Some(float.round_ties_even() as i128).filter(|it| fits(it) && !float.is_nan())
        }),
        (Float64, Decimal128(_, scale)) => a.map(Float, |float| float_to_decimal(float, *scale).filter(fits)),
        (Float32, Decimal128(..)) if *to != HUGEINT => cast(&super::print::text(values)?, to),
        (Float32, _) if *to != Float64 => by_way_of(&Float64),

        (Decimal128(..), Boolean) => a.map(Unscaled, |unscaled| unscaled != 0),
        (Decimal128(_, scale), Float64) => a.map(Unscaled, |unscaled| to_float(unscaled, *scale)),
        (Decimal128(..), Float32) => by_way_of(&Float64),
        (Decimal128(_, from), Decimal128(_, to)) => {
            a.map(Unscaled, |it| rescale(it, *from, *to).filter(fits))
        }
        (Decimal128(_, scale), Int64) => a.map(Unscaled, |it| i64::try_from(rescale(it, *scale, 0)?).ok()),
        (&HUGEINT, UInt64) => a.map(Unscaled, |whole| u64::try_from(whole).ok()),

        (&TEXT | Float64 | Decimal128(..), UInt64) => by_way_of(&HUGEINT),
        (&TEXT | Float64 | Decimal128(..), _) if to.is_integer() => by_way_of(&Int64),
        (Boolean, Decimal128(..)) => by_way_of(&Int8),
        (_, Decimal128(..)) if *to != HUGEINT => by_way_of(&HUGEINT),
        _ => Ok(compute::cast(values, to)?),
    }
}
