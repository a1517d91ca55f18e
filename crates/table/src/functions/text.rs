//! Functions of text.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::length::length;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, exec_err};
use datafusion::functions::unicode::character_length;
use regex::RegexBuilder;

use super::scalar::{Kernel, Scalar, delegate};

pub(super) static FUNCTIONS: &[&Scalar] = &[&LEN, &REGEXP_EXTRACT];

/// DataFusion's `length` would count the characters of a list's text.
static LEN: Scalar = Scalar::new(
    "len",
    "text or a list",
    |given| match given {
        [DataType::Utf8 | DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..)] => {
            Some((given.to_vec(), DataType::Int64))
        }
        [text] => Some((vec![as_text(text)?], DataType::Int64)),
        _ => None,
    },
    Kernel::Arrays(|values| {
        let lengths = match values[0].data_type().is_string() {
            true => delegate(&character_length(), &values[0], Vec::new(), DataType::Int32)?,
            false => length(&values[0])?,
        };
        Ok(cast(&lengths, &DataType::Int64)?)
    }),
);

static REGEXP_EXTRACT: Scalar = Scalar::new(
    "regexp_extract",
    "text, a pattern, and optionally a group number and options",
    |given| {
        let (text, settings) = given.split_first()?;
        let wanted = [DataType::Utf8, DataType::Int64, DataType::Utf8];
        let fits = |(given, wanted): (&DataType, &DataType)| {
            given.is_null() || if wanted.is_string() { given.is_string() } else { given.is_integer() }
        };
        let settings =
            wanted.get(..settings.len().max(1)).filter(|_| settings.iter().zip(&wanted).all(fits))?;
        let arguments = [&[as_text(text)?], settings].concat();
        (arguments.len() == given.len()).then_some((arguments, DataType::Utf8))
    },
    Kernel::Configured(regexp_extract),
);

/// The type that an argument is cast to for a function of text. A column of digits may have been read as integers.
pub(super) fn as_text(given: &DataType) -> Option<DataType> {
    (given.is_string() || given.is_null() || given.is_integer()).then_some(DataType::Utf8View)
}

/// The value of a setting that was cast to text and is not null.
pub(super) fn setting_text(setting: &ScalarValue) -> &str {
    setting.try_as_str().flatten().unwrap_or_default()
}

/// The first match, or a group of it. As in DuckDB, no match gives empty text.
fn regexp_extract(texts: &ArrayRef, settings: &[ScalarValue]) -> Result<ArrayRef> {
    let mut builder = RegexBuilder::new(setting_text(&settings[0]));
    for option in settings.get(2).map_or("", setting_text).chars() {
        match option {
            'i' | 'c' => builder.case_insensitive(option == 'i'),
            's' | 'm' | 'n' | 'p' => builder.dot_matches_new_line(option == 's'),
            _ => return exec_err!("regexp_extract has no option '{option}'; try 'i' or 's'"),
        };
    }
    let pattern = builder.build().map_err(|error| exec_datafusion_err!("regexp_extract: {error}"))?;
    let group = match settings.get(1) {
        Some(&ScalarValue::Int64(Some(group))) => usize::try_from(group)
            .map_err(|_| exec_datafusion_err!("regexp_extract has no group {group}; groups count from 1"))?,
        _ => 0,
    };
    let mut groups = pattern.capture_locations();
    let found = texts.as_string_view().iter().map(|text| {
        let text = text?;
        let span = match group {
            0 => pattern.find(text).map(|found| (found.start(), found.end())),
            _ => pattern.captures_read(&mut groups, text).and_then(|_| groups.get(group)),
        };
        Some(span.map_or("", |(start, end)| &text[start..end]))
    });
    Ok(Arc::new(found.collect::<StringArray>()))
}
