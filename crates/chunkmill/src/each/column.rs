//! The types of columns that are read as their file spells them.

use serde_json::value::RawValue;

use crate::scan::guessed_type;
use crate::table::arrow::array::{ArrayRef, AsArray};
use crate::table::arrow::compute::{CastOptions, cast_with_options};
use crate::table::arrow::datatypes::{DataType, Field};
use crate::table::arrow::error::ArrowError;

/// A float holds every whole number of this many digits.
const EXACT_DIGITS: usize = 15;

#[derive(Clone)]
pub(super) struct InputColumn {
    pub(super) field: Field,
    /// The type that a query would give it, if it is read as spelled instead.
    pub(super) guess: Option<DataType>,
    /// The guess, as long as every value has converted to it without loss.
    pub(super) converts_to: Option<DataType>,
}

impl InputColumn {
    pub(super) fn new(field: &Field) -> Self {
        Self { field: field.clone(), guess: guessed_type(field), converts_to: None }
    }

    /// Every value must then be given to [`Self::check`].
    pub(super) fn propose_type(&mut self) {
        self.converts_to = self.guess.clone().filter(|guess| !guess.is_null() && !guess.is_string());
    }

    /// Whether its text stands for numbers or booleans. JSON says so of each value by itself.
    pub(super) fn spells_literals(&self) -> bool {
        let is_literal = |guess: &DataType| guess.is_numeric() || *guess == DataType::Boolean;
        self.field.extension_type_name().is_none() && self.guess.as_ref().is_some_and(is_literal)
    }

    pub(super) fn check(&mut self, texts: &ArrayRef) {
        self.converts_to.take_if(|target| match convert(texts, target) {
            Err(_) => true,
            Ok(_) if target.is_floating() => !texts.as_string_view().iter().flatten().all(is_plain_float),
            Ok(typed) => !convert(&typed, texts.data_type()).is_ok_and(|again| *again == **texts),
        });
    }
}

/// A cast that fails rather than turning a value into null.
pub(super) fn convert(values: &ArrayRef, target: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(values, target, &CastOptions { safe: false, ..CastOptions::default() })
}

/// Whether `text` is a number or a boolean as JSON spells them, which `007`, `1,5` and `TRUE` are not.
pub(super) fn is_json_literal(text: &str) -> bool {
    text.starts_with(|first| matches!(first, '0'..='9' | '-' | 't' | 'f'))
        && serde_json::from_str::<&RawValue>(text).is_ok()
}

fn is_plain_float(text: &str) -> bool {
    is_json_literal(text) && (text.len() <= EXACT_DIGITS || text.contains(['.', 'e', 'E']))
}
