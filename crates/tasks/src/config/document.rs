//! TOML that remembers where each value was written.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use crate::error::unknown;
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub(crate) struct Document {
    pub path: PathBuf,
    pub text: String,
}

impl Document {
    /// The folder that the document's paths are relative to.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    pub fn root(&self) -> Result<Section<'_>> {
        let table = DeTable::parse(&self.text).map_err(|error| self.explain(&error, 0..0))?;
        Ok(Section { document: self, value: Spanned::new(0..0, DeValue::Table(table.into_inner())) })
    }

    pub fn error(&self, span: Range<usize>, message: impl ToString) -> Error {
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
