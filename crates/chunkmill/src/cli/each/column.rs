//! The types of columns that are read as their file spells them.

use chunkmill::scan::guessed_type;
use chunkmill::table::arrow::array::{ArrayRef, AsArray};
use chunkmill::table::arrow::compute::{CastOptions, cast_with_options};
use chunkmill::table::arrow::datatypes::{DataType, Field};
use chunkmill::table::arrow::error::ArrowError;
use serde_json::value::RawValue;

/// A float holds every whole number of this many digits.
const EXACT_DIGITS: usize = 15;

pub struct InputColumn {
    pub field: Field,
    /// The type that a query would give it, if it is read as spelled instead.
    pub guess: Option<DataType>,
    /// The guess, as long as every value has converted to it without loss.
    pub converts_to: Option<DataType>,
}

impl InputColumn {
    /// Only a column that `will_be_checked` whole can keep the promise of a type.
    pub fn new(field: &Field, will_be_checked: bool) -> Self {
        let guess = guessed_type(field);
        let converts_to =
            guess.clone().filter(|guess| will_be_checked && !guess.is_null() && !guess.is_string());
        Self { field: field.clone(), guess, converts_to }
    }

    /// Whether its text stands for numbers or booleans. JSON says so of each value by itself.
    pub fn spells_literals(&self) -> bool {
        let is_literal = |guess: &DataType| guess.is_numeric() || *guess == DataType::Boolean;
        self.field.extension_type_name().is_none() && self.guess.as_ref().is_some_and(is_literal)
    }

    pub fn check(&mut self, texts: &ArrayRef) {
        self.converts_to.take_if(|target| match convert(texts, target) {
            Err(_) => true,
            Ok(_) if target.is_floating() => !texts.as_string_view().iter().flatten().all(is_plain_float),
            Ok(typed) => !convert(&typed, texts.data_type()).is_ok_and(|again| *again == **texts),
        });
    }
}

/// A cast that fails rather than turning a value into null.
pub fn convert(values: &ArrayRef, target: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(values, target, &CastOptions { safe: false, ..CastOptions::default() })
}

/// Whether `text` is a number or a boolean as JSON spells them, which `007`, `1,5` and `TRUE` are not.
pub fn is_json_literal(text: &str) -> bool {
    text.starts_with(|first| matches!(first, '0'..='9' | '-' | 't' | 'f'))
        && serde_json::from_str::<&RawValue>(text).is_ok()
}

fn is_plain_float(text: &str) -> bool {
    is_json_literal(text) && (text.len() <= EXACT_DIGITS || text.contains(['.', 'e', 'E']))
}
