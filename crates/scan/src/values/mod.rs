//! What a piece of text can be: a number, a date, a boolean, a spelling of null, or just text.

#[cfg(feature = "arrow")]
pub(crate) mod digits;
mod kinds;
mod number;
pub(crate) mod temporal;

pub(crate) use kinds::Kinds;

/// A value under the conventions of its column.
#[derive(Debug, Clone, Copy, PartialEq)]
#[cfg_attr(not(feature = "arrow"), allow(dead_code, reason = "the sniffer needs only the kinds"))]
pub(crate) enum Value {
    Null,
    Boolean(bool),
    Integer(i128),
    Float(f64),
    /// Since 1970, in UTC if the text names a zone.
    Moment {
        seconds: i64,
        nanos: u32,
    },
    Text,
}

/// The conventions under which text is read.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Spelling<'a> {
    /// Whether a comma may be a decimal mark, as it may where it does not separate fields.
    pub decimal_commas: bool,
    /// What the column's other values have shown, which settles `1,234` and `01/02/2024`.
    pub seen: Kinds,
    pub date_formats: &'a [String],
}

impl Spelling<'_> {
    pub fn delimited(delimiter: u8) -> Self {
        Self { decimal_commas: delimiter != b',', ..Self::default() }
    }

    /// Reads the text of a delimited field.
    pub fn read(&self, text: &str) -> (Kinds, Value) {
        if text.is_empty() {
            return (Kinds::NONE, Value::Null);
        }
        let text = text.trim_matches([' ', '\t']);
        let is_any = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        if let Some(found) =
            temporal::read_formatted(text, self.date_formats).or_else(|| number::read(text, self))
        {
            found
        } else if is_any(&["true", "false"]) {
            (Kinds::BOOLEAN, Value::Boolean(text.len() == 4))
        } else if is_any(&["nan", "inf", "-inf", "+inf", "infinity", "-infinity", "+infinity"]) {
            (Kinds::NON_FINITE, Value::Float(text.parse().unwrap_or(f64::NAN)))
        } else {
            self.read_string(text)
        }
    }

    /// Reads a JSON string, which is never a number or a boolean.
    pub fn read_string(&self, text: &str) -> (Kinds, Value) {
        if ["", "NA", "N/A", "NULL", "\\N", "#N/A"].iter().any(|word| word.eq_ignore_ascii_case(text)) {
            return (Kinds::NULL_WORD, Value::Null);
        }
        temporal::read_formatted(text, self.date_formats)
            .or_else(|| temporal::read(text.as_bytes(), self.seen.has(Kinds::MONTH_FIRST)))
            .unwrap_or((Kinds::TEXT, Value::Text))
    }

    /// Reads a JSON value that is not a string, an object or an array.
    #[cfg(feature = "arrow")]
    pub fn read_literal(text: &str) -> Option<(Kinds, Value)> {
        match text {
            "true" | "false" => Some((Kinds::BOOLEAN, Value::Boolean(text == "true"))),
            // Not JSON, but Python writes them.
            "NaN" | "Infinity" | "-Infinity" => Some((Kinds::FLOAT, Value::Float(text.parse().ok()?))),
            _ => number::read(text, &Self::default()).filter(|(kinds, _)| !kinds.has(Kinds::CODE)),
        }
    }
}
