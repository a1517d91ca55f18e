use std::borrow::Cow;

/// One field of a row.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    Null,
    /// Text, which JSON puts in quotes.
    Text(String),
    /// A number, boolean, list or object, spelled as valid JSON.
    Json(String),
}

impl Value {
    /// The value that a piece of valid JSON stands for. Numbers keep their own digits.
    pub fn from_json(json: &str) -> Self {
        match json {
            "null" => Self::Null,
            _ if json.starts_with('"') => {
                Self::Text(serde_json::from_str(json).unwrap_or_else(|_| json.into()))
            }
            _ => Self::Json(json.into()),
        }
    }

    /// The text that `{column}` stands for.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Null => None,
            Self::Text(text) | Self::Json(text) => Some(text),
        }
    }

    /// The JSON that `{column:json}` stands for.
    pub fn json(&self) -> Cow<'_, str> {
        match self {
            Self::Null => "null".into(),
            Self::Text(text) => json_string(text).into(),
            Self::Json(json) => json.into(),
        }
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Json(number.to_string())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

pub(crate) fn json_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
