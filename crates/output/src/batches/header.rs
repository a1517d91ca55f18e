//! The names that a reader could take for data, and that a header therefore quotes.

const WORDS: [&str; 11] =
    ["true", "false", "nan", "inf", "-inf", "infinity", "-infinity", "null", "na", "n/a", "\\n"];
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// `below` is the text of the column's first value.
pub(crate) fn passes_for_data(name: &str, below: &[u8]) -> bool {
    let has_digit = name.contains(|sign: char| sign.is_ascii_digit());
    let is_shared =
        |mark: &str| name.contains(mark) && memchr::memmem::find(below, mark.as_bytes()).is_some();
    name.starts_with('#')
        || WORDS.iter().any(|word| name.eq_ignore_ascii_case(word))
        || has_digit && (is_number_or_date(name) || shape(name.as_bytes()) == shape(below))
        || is_shared("@")
        || is_shared("://")
}

fn is_number_or_date(name: &str) -> bool {
    let name = name.to_lowercase();
    let is_month = |word: &str| word.len() >= 3 && MONTHS.iter().any(|month| month.starts_with(word));
    let is_part = |word: &str| {
        is_month(word) || !name.starts_with(word) && ["e", "t", "z", "am", "pm", "utc"].contains(&word)
    };
    let is_expression = name.contains(['(', '_', '*', '=', '<', '>'])
        || [" + ", " - ", " / ", " % "].iter().any(|it| name.contains(it));
    !is_expression
        && name.split(|sign: char| !sign.is_alphabetic()).filter(|word| !word.is_empty()).all(is_part)
}

/// The text with one `0` for each run of digits, so that `A17` and `A3` are alike.
fn shape(text: &[u8]) -> Vec<u8> {
    let mut shape: Vec<_> =
        text.iter().map(|&byte| if byte.is_ascii_digit() { b'0' } else { byte }).collect();
    shape.dedup_by(|next, previous| (*next, *previous) == (b'0', b'0'));
    shape
}
