//! What a source says of itself.

use serde_json::Value;

/// Named numbers, texts and lists, such as the attributes of an HDF5 file.
pub type Metadata = serde_json::Map<String, Value>;

/// In hertz.
pub(crate) const SAMPLE_RATE: &str = "sample_rate";
/// In seconds.
pub(crate) const START_TIME: &str = "start_time";

/// A number, also one written as text, or the first of a list.
pub(crate) fn first_number(value: &Value) -> Option<f64> {
    match value {
        Value::Array(values) => first_number(values.first()?),
        Value::String(text) => text.trim().parse().ok(),
        other => other.as_f64(),
    }
}

/// A whole number is written as one.
pub(crate) fn number(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() < 1e15 { (value as i64).into() } else { value.into() }
}
