//! The commonest spellings of numbers, read eight digits at a time.
//!
//! Each function declines what it is not sure of, and the general reader decides.

use std::ops::Range;

const ZEROS: u64 = 0x3030_3030_3030_3030;
const EIGHT_DIGITS: u64 = 100_000_000;
const SCALES: [f64; 8] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];

/// The `length` (1 to 8) bytes before `end`, with the character `0` in front to make eight.
#[inline(always)]
fn word(text: &[u8], end: usize, length: usize) -> Option<u64> {
    let word = u64::from_le_bytes(*text.get(..end)?.last_chunk()?);
    let kept = u64::MAX << (64 - 8 * length);
    Some(word & kept | ZEROS & !kept)
}

/// Joins neighbours three times over: eight digits, four pairs, two fours, one number.
#[inline(always)]
fn eight_digits(word: u64) -> Option<u64> {
    let digits = word ^ ZEROS;
    // A byte above 9 has, or gains, its top bit.
    if (digits | digits.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080 != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours * 10_000 + (fours >> 32)) & 0xffff_ffff)
}

/// Whether a minus sign leads, and where the digits start. Zero-padded codes are declined.
#[inline(always)]
fn sign(text: &[u8], range: &Range<usize>) -> Option<(bool, usize)> {
    let is_negative = *text.get(range.start)? == b'-';
    let start = range.start + usize::from(is_negative);
    let [first, second] = *text.get(start..)?.first_chunk()?;
    let is_padded = (first == b'0') & second.is_ascii_digit();
    (!is_padded & (start < range.end)).then_some((is_negative, start))
}

/// A number of up to eight characters, without its sign and with `0` in front to make eight; whether it is
/// negative; and its length. It takes one read, and no branch depends on the length or the sign.
#[inline(always)]
fn short(text: &[u8], range: &Range<usize>) -> Option<(u64, bool, usize)> {
    let length = range.end.wrapping_sub(range.start);
    let word = u64::from_le_bytes(*text.get(range.end.wrapping_sub(8)..range.end)?.first_chunk()?);
    if length.wrapping_sub(1) >= 8 {
        return None;
    }
    let written = word >> (64 - 8 * length);
    let is_negative = written as u8 == b'-';
    let (unsigned, length) = (written >> (8 * u32::from(is_negative)), length - usize::from(is_negative));
    let is_padded = (unsigned as u8 == b'0') & ((unsigned >> 8) as u8).is_ascii_digit();
    if is_padded | (length == 0) {
        return None;
    }
    Some(((unsigned ^ ZEROS) << (64 - 8 * length) ^ ZEROS, is_negative, length))
}

/// An integer of up to 18 digits.
#[inline(always)]
pub(crate) fn integer(text: &[u8], range: Range<usize>) -> Option<i64> {
    if let Some((word, is_negative, _)) = short(text, &range) {
        let magnitude = eight_digits(word)? as i64;
        return Some(if is_negative { -magnitude } else { magnitude });
    }
    let (is_negative, start) = sign(text, &range)?;
    let (end, length) = (range.end, range.end - start);
    let magnitude = match length {
        ..=8 => eight_digits(word(text, end, length)?)?,
        9..=16 => {
            eight_digits(word(text, end - 8, length - 8)?)? * EIGHT_DIGITS
                + eight_digits(word(text, end, 8)?)?
        }
        17..=18 => {
            let top = eight_digits(word(text, end - 16, length - 16)?)? * EIGHT_DIGITS;
            (top + eight_digits(word(text, end - 8, 8)?)?) * EIGHT_DIGITS + eight_digits(word(text, end, 8)?)?
        }
        _ => return None,
    } as i64;
    Some(if is_negative { -magnitude } else { magnitude })
}

/// A float with `mark` for its decimal mark, or a small integer.
#[inline(always)]
pub(crate) fn float(text: &[u8], range: Range<usize>, mark: u8) -> Option<f64> {
    let Some((word, is_negative, length)) = short(text, &range) else {
        return sign(text, &range).and_then(|_| long_float(&text[range], mark));
    };
    let differences = word ^ (u64::from(mark) * 0x0101_0101_0101_0101);
    let marks = differences.wrapping_sub(0x0101_0101_0101_0101) & !differences & 0x8080_8080_8080_8080;
    let (digits, decimals) = if marks == 0 {
        (word, 0)
    } else {
        // The digits before the mark move up one place, over it.
        let position = marks.trailing_zeros() as usize / 8;
        let before = (1_u64 << (8 * position)) - 1;
        ((word & before) << 8 | word & !(before << 8 | 0xff) | u64::from(b'0'), 7 - position)
    };
    if (length == 1) & (marks != 0) {
        return None;
    }
    // Both are exact, so the quotient is correctly rounded.
    let magnitude = eight_digits(digits)? as i64 as f64 / SCALES[decimals % 8];
    Some(if is_negative { -magnitude } else { magnitude })
}

fn long_float(written: &[u8], mark: u8) -> Option<f64> {
    if mark != b'.' || !matches!(written[0], b'-' | b'0'..=b'9') {
        return None;
    }
    let value: f64 = fast_float2::parse(written).ok()?;
    // Larger values may be integers that a float would round, and zero may be an underflow.
    (value != 0.0 && value.abs() < 9e15).then_some(value)
}
