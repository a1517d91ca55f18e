//! The text of numbers, dates and timestamps.

use std::ops::RangeInclusive;

use chrono::{Datelike, NaiveDate};

const SECONDS_PER_DAY: i64 = 86_400;
/// 0000-01-01 to 9999-12-31, in days since 1970.
const FOUR_DIGIT_YEARS: RangeInclusive<i64> = -719_528..=2_932_896;
const DAYS_FROM_YEAR_ONE_TO_1970: i64 = 719_163;

#[inline]
pub(crate) fn integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// The shortest text that reads back as the same float, always with a decimal point; or `NaN`, `inf`, `-inf`.
#[inline]
pub(crate) fn float(value: impl zmij::Float, out: &mut Vec<u8>) {
    let mut buffer = zmij::Buffer::new();
    match buffer.format(value).as_bytes() {
        text @ ([_, b'e', ..] | [b'-', _, b'e', ..]) => {
            let (digit, exponent) = text.split_at(1 + usize::from(text[0] == b'-'));
            out.extend_from_slice(digit);
            out.extend_from_slice(b".0");
            out.extend_from_slice(exponent);
        }
        text => out.extend_from_slice(text),
    }
}

pub(crate) fn decimal(value: i128, scale: usize, out: &mut Vec<u8>) {
    if scale == 0 {
        return integer(value, out);
    }
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value.unsigned_abs()).as_bytes();
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    if value < 0 {
        out.push(b'-');
    }
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    out.push(b'.');
    out.resize(out.len() + scale - fraction.len(), b'0');
    out.extend_from_slice(fraction);
}

pub(crate) fn infinity(is_negative: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(if is_negative { b"-infinity" } else { b"infinity" });
}

/// Writes `YYYY-MM-DD`. Returns false, having written nothing, if the year does not fit that.
#[inline]
pub(crate) fn date(days: i64, out: &mut Vec<u8>) -> bool {
    if !FOUR_DIGIT_YEARS.contains(&days) {
        return false;
    }
    let Some(date) = NaiveDate::from_num_days_from_ce_opt((days + DAYS_FROM_YEAR_ONE_TO_1970) as i32) else {
        return false;
    };
    let [y1, y2, y3, y4] = digits(date.year() as u32);
    let ([m1, m2], [d1, d2]) = (digits(date.month()), digits(date.day()));
    out.extend_from_slice(&[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2]);
    true
}

/// Writes `YYYY-MM-DDTHH:MM:SS` and 0, 3, 6 or 9 decimals, as a cast to text does. Returns false as
/// [`date`] does.
#[inline]
pub(crate) fn timestamp(ticks: i64, ticks_per_second: i64, out: &mut Vec<u8>) -> bool {
    let seconds = ticks.div_euclid(ticks_per_second);
    if !date(seconds.div_euclid(SECONDS_PER_DAY), out) {
        return false;
    }
    let time = seconds.rem_euclid(SECONDS_PER_DAY) as u32;
    let ([h1, h2], [m1, m2], [s1, s2]) = (digits(time / 3600), digits(time / 60 % 60), digits(time % 60));
    out.extend_from_slice(&[b'T', h1, h2, b':', m1, m2, b':', s1, s2]);
    let fraction = ticks.rem_euclid(ticks_per_second);
    if fraction != 0 {
        let nanos = (fraction * (1_000_000_000 / ticks_per_second)) as u32;
        let decimals = match (nanos % 1_000_000, nanos % 1_000) {
            (0, _) => 3,
            (_, 0) => 6,
            _ => 9,
        };
        out.push(b'.');
        out.extend_from_slice(&digits::<9>(nanos)[..decimals]);
    }
    true
}

#[inline(always)]
fn digits<const N: usize>(mut value: u32) -> [u8; N] {
    let mut text = [b'0'; N];
    for digit in text.iter_mut().rev() {
        *digit += (value % 10) as u8;
        value /= 10;
    }
    text
}
