//! Numbers as people write them.

use super::{Kinds, Spelling, Value};

/// The digits of an international telephone number, at the least.
const PHONE_DIGITS: usize = 8;

pub(super) fn read(text: &str, spelling: &Spelling) -> Option<(Kinds, Value)> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !matches!(unsigned.as_bytes().first()?, b'0'..=b'9' | b'.' | b',') {
        return None;
    }
    let has_comma = unsigned.contains(',');
    let (marks, group_mark) = match (has_comma, unsigned.contains('.')) {
        (false, false) => (Kinds::NONE, None),
        (false, true) if !spelling.decimal_commas => (Kinds::NONE, None),
        (true, _) if !spelling.decimal_commas => (Kinds::NONE, Some(',')),
        (false, true) if is_grouped(unsigned, '.', "") => {
            let is_group = spelling.seen.has(Kinds::COMMA_GROUPED);
            (Kinds::POINT_OR_GROUP | Kinds::FLOAT, is_group.then_some('.'))
        }
        (false, true) => (Kinds::POINT, None),
        (true, true) if unsigned.rfind(',') > unsigned.rfind('.') => (Kinds::COMMA_GROUPED, Some('.')),
        (true, has_point) if has_point || unsigned.matches(',').count() > 1 => {
            (Kinds::POINT_GROUPED, Some(','))
        }
        (true, _) if is_grouped(unsigned, ',', "") => {
            let is_group = spelling.seen.has(Kinds::POINT_GROUPED);
            (Kinds::COMMA_OR_GROUP | Kinds::FLOAT, is_group.then_some(','))
        }
        (true, _) => (Kinds::COMMA, None),
    };
    let (kinds, value) = match group_mark {
        Some(mark) if !is_grouped(unsigned, mark, if mark == ',' { "." } else { "," }) => return None,
        Some(mark) => read_plain(&text.replace(mark, "").replace(',', "."))?,
        None if has_comma => read_plain(&text.replace(',', "."))?,
        None => read_plain(text)?,
    };
    Some((kinds | marks, value))
}

/// Whether the part before `decimal_mark` is digits in groups of three.
fn is_grouped(unsigned: &str, mark: char, decimal_mark: &str) -> bool {
    let split = unsigned.split_once(decimal_mark).filter(|_| !decimal_mark.is_empty());
    let (whole, fraction) = split.unwrap_or((unsigned, ""));
    let mut groups = whole.split(mark);
    groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3)
        && whole.bytes().all(|byte| byte.is_ascii_digit() || char::from(byte) == mark)
        && !fraction.contains(mark)
}

fn read_plain(text: &str) -> Option<(Kinds, Value)> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text).as_bytes();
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
