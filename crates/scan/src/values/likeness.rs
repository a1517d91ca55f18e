//! Text that is no number, date or time to the readers, but is one to a person.

use serde::{Deserialize, Serialize};

use super::kinds::Kinds;
use super::number::Mark;
use super::spelling::Spelling;
use super::temporal;

const CURRENCIES: &str = "$¢£¤¥€₹₽₩₺₪₫₱₴₦฿";
/// What stands before an amount: signs, bounds, and the bracket of a debit.
const LEADERS: &str = "-+−–<>≤≥=~≈( \u{a0}";
const TRAILERS: &str = "%‰°)*+- \u{a0}\u{202f}";
const LONGEST_UNIT: usize = 4;
const LONGEST_LOOKALIKE: usize = 64;

/// What the values of a text column look like.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Likeness {
    Numbers,
    Dates,
    Times,
}

/// What keeps a column text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Cause {
    /// A value of another kind, such as `pending` or `--`.
    OddValue,
    /// Numbers with a currency, a unit or another sign, such as `$9.50`.
    Unit,
    /// Numbers of several lengths, some with a leading zero.
    LeadingZero,
    /// Whole numbers of several lengths that may be identifiers, as they are in JSON strings.
    Quoted,
    /// Nothing shows whether `.` or `,` is the decimal mark.
    DecimalMark,
    /// No type keeps every digit of every value.
    TooPrecise,
    /// Nothing shows whether the day or the month comes first.
    DayOrMonth,
    /// Dates without a century or a day, or in a spelling that is not known.
    DateSpelling,
    /// Timestamps with and without a zone.
    MixedZones,
    /// Lengths of time, such as `26:10` or `1:23.4`.
    Duration,
    /// Parquet or Arrow files that declare different types, none of which holds all values.
    MixedTypes,
}

/// What a value of kind [`Kinds::TEXT`] looks like, and why it was not read so.
pub(crate) fn resemblance(text: &str) -> Option<(Likeness, Cause)> {
    if text.len() > LONGEST_LOOKALIKE || !text.bytes().any(|byte| byte.is_ascii_digit()) {
        None
    } else if temporal::resembles_date(text) {
        Some((Likeness::Dates, Cause::DateSpelling))
    } else if is_duration(text) {
        Some((Likeness::Times, Cause::Duration))
    } else {
        let bare = without_unit(text);
        let cause = if bare == text { Cause::DecimalMark } else { Cause::Unit };
        let kinds = Spelling::with_mark(Mark::Unknown).read(bare).0;
        (kinds.has(Kinds::NUMBER) && !kinds.has(Kinds::CODE)).then_some((Likeness::Numbers, cause))
    }
}

fn is_duration(text: &str) -> bool {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let (whole, fraction) = text.trim_start_matches(['-', '+']).split_once('.').unwrap_or((text, "0"));
    let parts: Vec<&str> = whole.trim_start_matches(['-', '+']).split(':').collect();
    is_digits(fraction)
        && (2..=3).contains(&parts.len())
        && parts.iter().all(|part| is_digits(part))
        && parts[1..].iter().all(|part| part.len() == 2)
}

fn without_unit(text: &str) -> &str {
    let is_currency = |sign: char| CURRENCIES.contains(sign);
    // `R$ 5` and `US$5`, and `USD 5` only for the commonest, since `ABC 5` is mostly a code.
    let after_letters = text.trim_start_matches(|sign: char| sign.is_ascii_uppercase());
    let is_named = ["USD", "EUR", "GBP", "CHF", "JPY", "Rs"].iter().find_map(|name| text.strip_prefix(name));
    let text = is_named.unwrap_or(if after_letters.starts_with(is_currency) { after_letters } else { text });
    let text = text.trim_start_matches(|sign| is_currency(sign) || LEADERS.contains(sign));
    let number = text.trim_end_matches(|sign: char| sign.is_alphabetic() || sign == '/');
    // A unit stands apart from a whole number, unlike the letter of a seat or a house.
    let unit = &text[number.len()..];
    let is_unit = unit.chars().count() <= LONGEST_UNIT
        && (number.ends_with([' ', '\u{a0}', '°'])
            || number.contains('.')
            || ["k", "K", "M", "kg", "km", "cm", "mm", "ms", "KB", "MB", "GB"].contains(&unit));
    if is_unit { number } else { text }.trim_end_matches(|sign| is_currency(sign) || TRAILERS.contains(sign))
}
