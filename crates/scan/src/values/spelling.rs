//! Reading one value under the conventions of its file and column.

use super::kinds::{Kinds, Value};
use super::number::{Mark, Notation};
use super::temporal;

const NULL_WORDS: [&str; 6] = ["", "NA", "N/A", "NULL", "\\N", "#N/A"];
const NON_FINITE_WORDS: [&str; 7] = ["nan", "inf", "-inf", "+inf", "infinity", "-infinity", "+infinity"];
const PLACEHOLDER_SIGNS: [char; 9] = ['-', '–', '—', '?', '.', '…', '*', '_', ' '];

/// The conventions under which text is read.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Spelling<'a> {
    pub notation: Notation,
    /// What the column's other values have shown, which settles `1,234` and `01/02/2024`.
    /// It changes the value that is read, and never its kinds.
    pub seen: Kinds,
    pub date_formats: &'a [String],
}

impl Spelling<'_> {
    pub fn with_mark(mark: Mark) -> Self {
        Self { notation: Notation { mark, ..Notation::default() }, ..Self::default() }
    }

    /// Reads the text of a delimited field.
    pub fn read(&self, text: &str) -> (Kinds, Value) {
        if text.is_empty() {
            return (Kinds::NONE, Value::Null);
        }
        let text = text.trim_matches([' ', '\t']);
        temporal::read_formatted(text, self.date_formats)
            .or_else(|| self.notation.read(text, self.seen))
            .or_else(|| {
                is_any(text, &["true", "false"]).then_some((Kinds::BOOLEAN, Value::Boolean(text.len() == 4)))
            })
            .unwrap_or_else(|| self.read_word(text))
    }

    /// Reads a JSON string. It is never a boolean, and digits alone may be an identifier.
    #[cfg(feature = "arrow")]
    pub fn read_string(&self, text: &str) -> (Kinds, Value) {
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        let number = || {
            text.strip_prefix('-').unwrap_or(text).splitn(2, '.').all(is_digits).then_some(())?;
            super::number::read_plain(text, None).map(|(kinds, value)| (kinds.as_digits(), value))
        };
        temporal::read_formatted(text, self.date_formats)
            .or_else(number)
            .unwrap_or_else(|| self.read_word(text))
    }

    /// Reads a JSON value that is not a string, an object or an array.
    #[cfg(feature = "arrow")]
    pub fn read_literal(&self, text: &str) -> Option<(Kinds, Value)> {
        match text {
            "true" | "false" => Some((Kinds::BOOLEAN, Value::Boolean(text == "true"))),
            // Not JSON, but Python writes them.
            "NaN" | "Infinity" | "-Infinity" => Some((Kinds::FLOAT, Value::Float(text.parse().ok()?))),
            _ => super::number::read_plain(text, self.notation.scale)
                .filter(|(kinds, _)| !kinds.has(Kinds::CODE)),
        }
    }

    fn read_word(&self, text: &str) -> (Kinds, Value) {
        if is_any(text, &NULL_WORDS) {
            (Kinds::NULL_WORD, Value::Null)
        } else if is_any(text, &NON_FINITE_WORDS) {
            (Kinds::NON_FINITE, Value::Float(text.parse().unwrap_or(f64::NAN)))
        } else if text.trim_start_matches(PLACEHOLDER_SIGNS).is_empty() {
            (Kinds::PLACEHOLDER, Value::Text)
        } else {
            temporal::read(text.as_bytes(), self.seen.has(Kinds::MONTH_FIRST))
                .or_else(|| temporal::read_clock(text.as_bytes()))
                .unwrap_or((Kinds::TEXT, Value::Text))
        }
    }
}

fn is_any(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}
