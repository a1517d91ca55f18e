//! The commonest spellings of numbers, read eight digits at a time.
//!
//! Each function declines what it is not sure of, and the general reader decides.

use std::ops::Range;

use crate::kernel::{Lanes, Pass};

const ONES: u64 = 0x0101_0101_0101_0101;
const TOPS: u64 = 0x80 * ONES;
const ZEROS: u64 = b'0' as u64 * ONES;
const EIGHT_DIGITS: i64 = 100_000_000;
/// Larger values may be integers that a float would round.
const EXACT_FLOATS: f64 = 9e15;
/// Values that are gathered, and then read side by side.
pub(super) const RUN: usize = 128;

/// A byte above 9 has, or gains, its top bit.
#[inline(always)]
fn are_digits(digits: u64) -> bool {
    (digits | digits.wrapping_add(0x76 * ONES)) & TOPS == 0
}

/// Joins neighbours three times over: eight digits, four pairs, two fours, one number.
#[inline(always)]
fn join(digits: u64) -> i32 {
    let step = |parts: u64, scale: u64, bits: u32| parts.wrapping_mul(scale).wrapping_add(parts >> bits);
    let pairs = step(digits, 10, 8) & 0x00ff_00ff_00ff_00ff;
    let fours = step(pairs, 100, 16) & 0x0000_ffff_0000_ffff;
    step(fours, 10_000, 32) as i32
}

/// The `length` (1 to 8) digits before `end`.
#[inline(always)]
fn eight_digits(text: &[u8], end: usize, length: usize) -> Option<i64> {
    let digits =
        (u64::from_le_bytes(*text.get(..end)?.last_chunk()?) ^ ZEROS) & u64::MAX << (64 - 8 * length);
    are_digits(digits).then(|| join(digits).into())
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

/// The eight bytes that end with `range`, and its length, which is 0 if there are not eight.
#[inline(always)]
fn tail(text: &[u8], range: &Range<usize>) -> (u64, u64) {
    match text.get(range.end.wrapping_sub(8)..range.end).and_then(|bytes| bytes.first_chunk()) {
        Some(bytes) => (u64::from_le_bytes(*bytes), range.end.wrapping_sub(range.start) as u64),
        None => (0, 0),
    }
}

/// A number of up to eight characters. Nothing that reads one branches, so a loop over many is vectorised.
struct Short {
    /// Each character after the sign less `0`, with zeros in front to make eight.
    digits: u64,
    length: u64,
    is_negative: bool,
    is_plain: bool,
}

impl Short {
    #[inline(always)]
    fn new(word: u64, length: u64) -> Self {
        let padding = |length: u64| 64_u64.wrapping_sub(length << 3) % 64;
        let written = word >> padding(length);
        let is_negative = written & 0xff == u64::from(b'-');
        let unsigned = if is_negative { written >> 8 } else { written };
        let is_short = length.wrapping_sub(1) < 8;
        let length = length.wrapping_sub(u64::from(is_negative));
        let is_padded = unsigned & 0xf0ff == ZEROS & 0xffff;
        let is_plain = is_short & (length != 0) & !is_padded;
        Self { digits: (unsigned ^ ZEROS) << padding(length), length, is_negative, is_plain }
    }
}

/// The same of 9 to 16 characters, which end the two words.
struct Medium {
    /// Those before the last eight, and the last eight.
    digits: [u64; 2],
    is_negative: bool,
    is_plain: bool,
}

impl Medium {
    #[inline(always)]
    fn new([first, last]: [u64; 2], length: u64) -> Self {
        let padding = 128_u64.wrapping_sub(length << 3) % 64;
        let written = first >> padding | last << 1 << (63 - padding);
        let is_negative = written & 0xff == u64::from(b'-');
        let unsigned = if is_negative { written >> 8 } else { written };
        let is_plain = (length.wrapping_sub(9) < 8) & (unsigned & 0xf0ff != ZEROS & 0xffff);
        let head = (written ^ ZEROS) & if is_negative { !0xff } else { u64::MAX };
        Self { digits: [head << padding, last ^ ZEROS], is_negative, is_plain }
    }
}

/// Eight characters less `0` without their first decimal mark, whether they had one, and ten for each decimal.
#[inline(always)]
fn without_mark(digits: u64, mark: u8) -> (u64, bool, f64) {
    let differences = digits ^ (u64::from(mark ^ b'0') * ONES);
    let marks = differences.wrapping_sub(ONES) & !differences & TOPS;
    let first = marks & marks.wrapping_neg();
    // The digits before the mark move up one place, over it.
    let before = (first >> 7).wrapping_sub(1);
    let digits = if first == 0 { digits } else { (digits & before) << 8 | digits & !(before << 8 | 0xff) };
    // Each factor is one bit of the number of decimals.
    let factor = |places: u64, factor: f64| if first & places == 0 { 1.0 } else { factor };
    let scale =
        factor(0x00ff_00ff_00ff_00ff, 1e1) * factor(0x0000_ffff_0000_ffff, 1e2) * factor(0xffff_ffff, 1e4);
    (digits, first != 0, scale)
}

/// A type with a quick reader. `mark` is the decimal mark.
pub(crate) trait Number: Copy + Default {
    /// Stands for a value that was declined. No short number has it.
    const DECLINED: Self;

    fn is_declined(self) -> bool;

    /// The last `length` bytes of `word`.
    fn short(word: u64, length: u64, mark: u8) -> Self;

    /// The last `length` bytes of two words.
    fn medium(words: [u64; 2], length: u64, mark: u8) -> Self;

    fn long(text: &[u8], range: Range<usize>, mark: u8) -> Option<Self>;

    #[inline(always)]
    fn read(text: &[u8], range: Range<usize>, mark: u8) -> Option<Self> {
        match tail(text, &range) {
            (word, length @ 1..=8) => Some(Self::short(word, length, mark)).filter(|it| !it.is_declined()),
            _ => Self::long(text, range, mark),
        }
    }
}

impl Number for i64 {
    const DECLINED: Self = Self::MIN;

    #[inline(always)]
    fn is_declined(self) -> bool {
        self == Self::DECLINED
    }

    #[inline(always)]
    fn short(word: u64, length: u64, _: u8) -> Self {
        let Short { digits, is_negative, is_plain, .. } = Short::new(word, length);
        let magnitude = Self::from(join(digits));
        let value = if is_negative { -magnitude } else { magnitude };
        if is_plain & are_digits(digits) { value } else { Self::DECLINED }
    }

    #[inline(always)]
    fn medium(words: [u64; 2], length: u64, _: u8) -> Self {
        let Medium { digits: [high, low], is_negative, is_plain } = Medium::new(words, length);
        let magnitude = Self::from(join(high)) * EIGHT_DIGITS + Self::from(join(low));
        let value = if is_negative { -magnitude } else { magnitude };
        if is_plain & are_digits(high) & are_digits(low) { value } else { Self::DECLINED }
    }

    /// Up to 18 digits.
    #[inline(always)]
    fn long(text: &[u8], range: Range<usize>, _: u8) -> Option<Self> {
        let (is_negative, start) = sign(text, &range)?;
        let (end, length) = (range.end, range.end - start);
        let part = |skipped: usize, length: usize| eight_digits(text, end - skipped, length);
        let magnitude = match length {
            ..=8 => part(0, length)?,
            9..=16 => part(8, length - 8)? * EIGHT_DIGITS + part(0, 8)?,
            17..=18 => (part(16, length - 16)? * EIGHT_DIGITS + part(8, 8)?) * EIGHT_DIGITS + part(0, 8)?,
            _ => return None,
        };
        Some(if is_negative { -magnitude } else { magnitude })
    }
}

impl Number for f64 {
    const DECLINED: Self = Self::NAN;

    #[inline(always)]
    fn is_declined(self) -> bool {
        self.is_nan()
    }

    #[inline(always)]
    fn short(word: u64, length: u64, mark: u8) -> Self {
        let Short { digits, length, is_negative, is_plain } = Short::new(word, length);
        let (digits, has_mark, scale) = without_mark(digits, mark);
        // Both are exact, so the quotient is correctly rounded.
        let magnitude = Self::from(join(digits)) / scale;
        let value = if is_negative { -magnitude } else { magnitude };
        let is_lone_mark = (length == 1) & has_mark;
        if is_plain & are_digits(digits) & !is_lone_mark { value } else { Self::DECLINED }
    }

    #[inline(always)]
    fn medium(words: [u64; 2], length: u64, mark: u8) -> Self {
        let Medium { digits: [high, low], is_negative, is_plain } = Medium::new(words, length);
        let (high, is_mark_high, high_scale) = without_mark(high, mark);
        let (low, is_mark_low, low_scale) = without_mark(low, mark);
        let whole = Self::from(join(high)) * if is_mark_low { 1e7 } else { 1e8 } + Self::from(join(low));
        let magnitude = whole / if is_mark_high { high_scale * 1e8 } else { low_scale };
        let value = if is_negative { -magnitude } else { magnitude };
        let is_number = are_digits(high) & are_digits(low) & !(is_mark_high & is_mark_low);
        if is_plain & is_number & (whole < EXACT_FLOATS) { value } else { Self::DECLINED }
    }

    fn long(text: &[u8], range: Range<usize>, mark: u8) -> Option<Self> {
        sign(text, &range)?;
        let written = &text[range];
        if mark != b'.' || !matches!(written[0], b'-' | b'0'..=b'9') {
            return None;
        }
        let value: Self = fast_float2::parse(written).ok()?;
        // Zero may be an underflow.
        (value != 0.0 && value.abs() < EXACT_FLOATS).then_some(value)
    }
}

/// Appends a value for each of `ranges`, and says whether none was declined. It stops at a run that is mostly long.
pub(crate) struct ShortNumbers<'a, I, T> {
    pub text: &'a [u8],
    pub ranges: I,
    pub mark: u8,
    pub values: &'a mut Vec<T>,
}

impl<I: ExactSizeIterator<Item = Range<usize>> + Clone, T: Number> Pass for ShortNumbers<'_, I, T> {
    type Output = bool;

    #[inline(always)]
    fn run<L: Lanes>(self, _: L) -> bool {
        let Self { text, mut ranges, mark, values } = self;
        let (mut words, mut lengths, mut numbers) = ([0; RUN], [0; RUN], [T::DECLINED; RUN]);
        let (mut firsts, mut has_declined) = ([0; RUN], false);
        while ranges.len() > 0 {
            let (count, again) = (ranges.len().min(RUN), ranges.clone());
            for ((word, length), range) in words.iter_mut().zip(&mut lengths).zip(&mut ranges) {
                (*word, *length) = tail(text, &range);
            }
            let (mut is_short, mut long) = (true, 0);
            for index in 0..count {
                numbers[index] = T::short(words[index], lengths[index], mark);
                is_short &= lengths[index] <= 8;
            }
            if !is_short {
                // A number at the very start of the text is given letters, and so declined.
                for (first, range) in firsts.iter_mut().zip(again) {
                    let bytes = text.get(range.end.wrapping_sub(16)..).and_then(|bytes| bytes.first_chunk());
                    *first = u64::from_le_bytes(*bytes.unwrap_or(&[b'x'; 8]));
                }
                for index in 0..count {
                    let medium = T::medium([firsts[index], words[index]], lengths[index], mark);
                    numbers[index] = if lengths[index] > 8 { medium } else { numbers[index] };
                    long += usize::from(lengths[index] > 16);
                }
            }
            has_declined |= numbers[..count].iter().fold(false, |any, number| any | number.is_declined());
            values.extend_from_slice(&numbers[..count]);
            if long > RUN / 2 {
                break;
            }
        }
        !has_declined
    }
}
