//! TOML that remembers where each value was written.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::overrides;
use crate::error::unknown;
use crate::{Error, Result};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Document {
    pub path: PathBuf,
    pub text: String,
    /// Each is `KEY=VALUE`. Their places follow the end of the text.
    pub overrides: Vec<String>,
}

impl Document {
    /// The folder that the document's paths are relative to.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    pub fn root(&self) -> Result<Section<'_>> {
        let table = DeTable::parse(&self.text).map_err(|error| self.explain(&error, 0..0))?;
        let mut root = DeValue::Table(table.into_inner());
        for (setting, at) in self.overrides.iter().zip(self.text.len() + 1..) {
            overrides::apply(&mut root, setting, at..at).map_err(|message| self.error(at..at, message))?;
        }
        Ok(Section { document: self, value: Spanned::new(0..0, root) })
    }

    pub fn error(&self, span: Range<usize>, message: impl ToString) -> Error {
        if let Some(setting) =
            span.start.checked_sub(self.text.len() + 1).and_then(|it| self.overrides.get(it))
        {
            return Error::Override { setting: setting.clone(), message: message.to_string() };
        }
        let before = self.text.get(..span.start).unwrap_or_default();
        Error::Config {
            path: self.path.clone(),
            line: before.matches('\n').count() + 1,
            column: before.chars().rev().take_while(|&c| c != '\n').count() + 1,
            message: message.to_string(),
        }
    }

    /// Serde gives an unknown name and the valid ones only as prose, each between backticks.
    fn explain(&self, error: &toml::de::Error, fallback: Range<usize>) -> Error {
        let message = error.message();
        let mut names = message.split('`').skip(1).step_by(2);
        let message = match (message.split(" `").next(), names.next()) {
            (Some("unknown field"), Some(name)) => unknown("key", name, names),
            (Some("unknown variant"), Some(name)) => unknown("value", name, names),
            (Some("missing field"), Some(name)) => format!("missing key `{name}`"),
            _ => message.to_owned(),
        };
        self.error(error.span().unwrap_or(fallback), message)
    }
}

/// Part of a document, whose type may be known only to a kernel or a backend.
#[derive(Debug, Clone)]
pub(crate) struct Section<'a> {
    document: &'a Document,
    value: Spanned<DeValue<'a>>,
}

impl<'a> Section<'a> {
    pub fn take_present(&mut self, key: &str) -> Option<Self> {
        let DeValue::Table(table) = self.value.get_mut() else { return None };
        Some(Self { document: self.document, value: table.remove(key)? })
    }

    /// Removes `key`. If it is absent, the result is an empty table at this section's place.
    pub fn take(&mut self, key: &str) -> Self {
        let empty = Spanned::new(self.value.span(), DeValue::Table(DeTable::new()));
        self.take_present(key).unwrap_or(Self { document: self.document, value: empty })
    }

    /// The elements of an array; none for any other value.
    pub fn elements(&self) -> Vec<Self> {
        let values = self.value.get_ref().as_array().into_iter().flatten();
        values.map(|value| Self { document: self.document, value: value.clone() }).collect()
    }

    pub fn has_keys(&self) -> bool {
        self.value.get_ref().as_table().is_some_and(|table| !table.is_empty())
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(ValueDeserializer::from(self.value.clone()))
            .map_err(|error| self.document.explain(&error, self.value.span()))
    }

    pub fn error(&self, message: impl ToString) -> Error {
        self.document.error(self.value.span(), message)
    }
}

/// Dates become text, where serde would give a table that is private to the `toml` crate.
pub(crate) fn to_json(value: &toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.as_str().into(),
        toml::Value::Integer(number) => (*number).into(),
        toml::Value::Float(number) => (*number).into(),
        toml::Value::Boolean(flag) => (*flag).into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(values) => values.iter().map(to_json).collect(),
        toml::Value::Table(table) => table.iter().map(|(key, value)| (key.clone(), to_json(value))).collect(),
    }
}
