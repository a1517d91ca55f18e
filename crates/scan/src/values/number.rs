//! Numbers as people write them.

use super::kinds::{Kinds, Value};

/// The digits of an international telephone number, at the least.
const PHONE_DIGITS: usize = 8;
/// Signs that set thousands apart and are never a decimal mark.
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// What is known of a file's decimal mark.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mark {
    /// A value with the other mark is no number.
    Only(char),
    /// The file's first rows show it. A column may still show the other.
    Shown(char),
    /// Nothing shows it, but nothing suggests decimal commas: `1.234` is a fraction, and `1,234` unclear.
    LikelyPoint,
    /// Both `1.234` and `1,234` are unclear.
    Unknown,
}

/// How the numbers of a file are written.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Notation {
    pub mark: Mark,
    /// A sign that the user says groups digits, in threes or otherwise.
    pub thousands: Option<char>,
    /// With this many decimal places, values are exact integers, counted in the last place.
    pub scale: Option<u8>,
}

impl Default for Notation {
    fn default() -> Self {
        Self { mark: Mark::Only('.'), thousands: None, scale: None }
    }
}

impl Notation {
    /// Reads `text` in a column that has `seen` these kinds.
    pub(super) fn read(self, text: &str, seen: Kinds) -> Option<(Kinds, Value)> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        if !matches!(unsigned.as_bytes().first()?, b'0'..=b'9' | b'.' | b',') || unsigned.ends_with(',') {
            return None;
        }
        if let Some(group) = self.thousands.filter(|&group| unsigned.contains(group)) {
            let whole = unsigned.split(|sign: char| !sign.is_ascii_digit() && sign != group).next()?;
            // Groups before the last may be short, as they are in India.
            let is_sound = whole.split(group).all(|digits| !digits.is_empty())
                && whole.rsplit(group).next()?.len() >= 3
                && !unsigned[whole.len()..].contains(group);
            return is_sound
                .then(|| Self { thousands: None, ..self }.read(&text.replace(group, ""), seen))?;
        }
        let last_mark = unsigned.chars().rfind(|sign| matches!(sign, '.' | ','));
        let (group, mark) = match (unsigned.chars().find(|sign| SPACERS.contains(sign)), last_mark) {
            (None, None) => return read_plain(text, self.scale),
            (Some(spacer), mark) => (Some(spacer), mark),
            (None, Some(mark)) if unsigned.contains(other(mark)) => (Some(other(mark)), Some(mark)),
            (None, Some(sign)) if unsigned.matches(sign).count() > 1 => (Some(sign), Some(other(sign))),
            (None, Some(sign)) if is_grouped(unsigned, sign) => return self.read_either(text, sign, seen),
            (None, mark) => (None, mark),
        };
        let (whole, fraction) = mark.and_then(|mark| unsigned.split_once(mark)).unwrap_or((unsigned, ""));
        if group.is_some_and(|group| !is_grouped(whole, group) || fraction.contains(group)) {
            return None;
        }
        let (mut kinds, value) = self.without(text, group)?;
        // Like `555 123 456` and `10.200.200.101`, which are numbers only among numbers.
        if group != Some(',') && kinds.has(Kinds::INTEGER) && whole.len() >= 11 {
            let groups = group.map_or(0, |group| whole.split(group).count());
            let is_full = whole.bytes().take(3).all(|byte| byte.is_ascii_digit());
            if groups > 2 && is_full || groups == 4 && group == Some('.') {
                kinds = kinds.as_digits();
            }
        }
        let Some(mark) = mark else { return Some((kinds, value)) };
        let shown = if mark == '.' { Kinds::POINT } else { Kinds::COMMA };
        let is_other = match self.mark {
            Mark::Only(only) => return (mark == only).then_some((kinds, value)),
            Mark::Shown(usual) => mark != usual,
            Mark::LikelyPoint => mark != '.',
            Mark::Unknown => false,
        };
        Some((kinds | shown | Kinds::OTHER_MARK.when(is_other), value))
    }

    /// Reads the like of `1,234`, where `sign` may group or be the decimal mark.
    fn read_either(self, text: &str, sign: char, seen: Kinds) -> Option<(Kinds, Value)> {
        let read_with = |mark: char| self.without(text, (mark != sign).then_some(sign));
        let of_file = match self.mark {
            Mark::Only(mark) => return read_with(mark),
            Mark::Shown(mark) => Some(mark),
            Mark::LikelyPoint => Some('.').filter(|&point| point == sign),
            Mark::Unknown => None,
        };
        let of_column = if seen.has(Kinds::COMMA) { ',' } else { '.' };
        let mark = of_file.filter(|_| !seen.has(Kinds::OTHER_MARK)).unwrap_or(of_column);
        let kinds = if of_file == Some(other(sign)) { Kinds::INTEGER } else { Kinds::FLOAT };
        Some((kinds | Kinds::EITHER_MARK | Kinds::UNMARKED.when(of_file.is_none()), read_with(mark)?.1))
    }

    fn without(self, text: &str, group: Option<char>) -> Option<(Kinds, Value)> {
        if group.is_none() && !text.contains(',') {
            return read_plain(text, self.scale);
        }
        let kept = text.chars().filter(|&sign| Some(sign) != group);
        read_plain(&kept.map(|sign| if sign == ',' { '.' } else { sign }).collect::<String>(), self.scale)
    }
}

/// The one of `.` and `,` that `mark` is not.
pub(crate) fn other(mark: char) -> char {
    if mark == '.' { ',' } else { '.' }
}

/// Whether `whole` is digits in groups of three.
fn is_grouped(whole: &str, sign: char) -> bool {
    let mut groups = whole.split(sign);
    groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3)
        && whole.chars().all(|each| each.is_ascii_digit() || each == sign)
}

/// Reads a number with a decimal point and no groups.
pub(super) fn read_plain(text: &str, scale: Option<u8>) -> Option<(Kinds, Value)> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text).as_bytes();
    if !matches!(unsigned.first()?, b'0'..=b'9' | b'.') {
        return None;
    }
    if let Some(scale) = scale {
        fast_float2::parse::<f64, _>(text).ok()?;
        return Some((
            Kinds::FLOAT,
            scaled(text.as_bytes(), b'.', scale).map_or(Value::Text, Value::Integer),
        ));
    }
    let code = Kinds::CODE.when(matches!(unsigned, [b'0', b'0'..=b'9', ..]));
    if !unsigned.iter().all(u8::is_ascii_digit) {
        let value: f64 = fast_float2::parse(text).ok()?;
        let digits = unsigned.split(|byte| byte | 0x20 == b'e').next()?;
        let is_lost =
            !value.is_finite() || value == 0.0 && digits.iter().any(|byte| matches!(byte, b'1'..=b'9'));
        return Some(if is_lost {
            (Kinds::TEXT, Value::Text)
        } else {
            (Kinds::FLOAT | code, Value::Float(value))
        });
    }
    let Some(value) = text.parse::<i128>().ok().filter(|value| value.unsigned_abs() < 10_u128.pow(38)) else {
        return Some((Kinds::INTEGER | Kinds::WIDE | Kinds::BIG | Kinds::FLOAT | code, Value::Text));
    };
    let kinds = Kinds::INTEGER
        | code
        | Kinds::CODE.when(text.starts_with('+') && unsigned.len() >= PHONE_DIGITS)
        | Kinds::WIDE.when(value.unsigned_abs() > 1 << 53)
        | Kinds::BIG.when(i64::try_from(value).is_err());
    Some((kinds, Value::Integer(value)))
}

/// The number times ten to the power of `scale`, if that is whole and has at most 38 digits.
pub(crate) fn scaled(text: &[u8], mark: u8, scale: u8) -> Option<i128> {
    let (is_negative, unsigned) = match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    };
    let mut parts = unsigned.splitn(2, |byte| byte | 0x20 == b'e');
    let mut halves = parts.next()?.splitn(2, |&byte| byte == mark);
    let (whole, mut fraction) = (halves.next()?, halves.next().unwrap_or_default());
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    while let [rest @ .., b'0'] = fraction {
        fraction = rest;
    }
    let exponent: i16 = parts.next().map_or(Some(0), |digits| str::from_utf8(digits).ok()?.parse().ok())?;
    let digits = whole.iter().chain(fraction).try_fold(0_i128, |number, &digit| {
        number.checked_mul(10)?.checked_add(i128::from(char::from(digit).to_digit(10)?))
    })?;
    let shift = i64::from(scale) + i64::from(exponent) - fraction.len() as i64;
    let factor = 10_i128.checked_pow(shift.unsigned_abs().try_into().ok()?)?;
    let magnitude = if shift >= 0 {
        digits.checked_mul(factor)?
    } else {
        (digits % factor == 0).then(|| digits / factor)?
    };
    Some(if is_negative { -magnitude } else { magnitude })
}
