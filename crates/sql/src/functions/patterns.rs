//! The functions of regular expressions that DataFusion lacks.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, StringArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, exec_err};
use regex::{Regex, RegexBuilder};

use super::scalar::{Kernel, Scalar, Typing};
use super::text::{as_text, list_of_text, lists, setting_text};

const WITH_GROUP: &str = "text, a pattern, and optionally a group number and options";

pub(super) static FUNCTIONS: &[&Scalar] = &[
    &Scalar::new(
        "regexp_extract",
        WITH_GROUP,
        |given| typing(given, DataType::Utf8),
        Kernel::Configured(extract),
    ),
    &Scalar::new(
        "regexp_extract_all",
        WITH_GROUP,
        |given| typing(given, list_of_text()),
        Kernel::Configured(|texts, settings| {
            let (pattern, group) = compile(settings)?;
            Ok(lists(texts, |text, items| {
                items.extend(
                    pattern.captures_iter(text).map(|groups| groups.get(group).map(|it| it.as_str())),
                );
            }))
        }),
    ),
    &Scalar::new(
        "regexp_matches",
        "text, a pattern and optionally options",
        |given| {
            let fits = matches!(given.len(), 2 | 3) && given[1..].iter().all(DataType::is_string);
            let arguments = [vec![as_text(given.first()?)?], vec![DataType::Utf8; given.len() - 1]].concat();
            fits.then_some((arguments, DataType::Boolean))
        },
        Kernel::Configured(|texts, settings| {
            let pattern = with_options(&settings[0], settings.get(1))?;
            Ok(Arc::new(BooleanArray::from_unary(texts.as_string_view(), |text| pattern.is_match(text))))
        }),
    ),
    &Scalar::new(
        "regexp_split_to_array",
        "text and a pattern",
        |given| typing(given, list_of_text()).filter(|_| given.len() == 2),
        Kernel::Configured(|texts, settings| {
            let (pattern, _) = compile(settings)?;
            Ok(lists(texts, |text, items| items.extend(pattern.split(text).map(Some))))
        }),
    ),
];

fn typing(given: &[DataType], result: DataType) -> Typing {
    let (text, settings) = given.split_first()?;
    let wanted = [DataType::Utf8, DataType::Int64, DataType::Utf8];
    let fits = |(given, wanted): (&DataType, &DataType)| {
        given.is_null() || if wanted.is_string() { given.is_string() } else { given.is_integer() }
    };
    let settings = wanted.get(..settings.len().max(1)).filter(|_| settings.iter().zip(&wanted).all(fits))?;
    let arguments = [&[as_text(text)?], settings].concat();
    (arguments.len() == given.len()).then_some((arguments, result))
}

fn with_options(pattern: &ScalarValue, options: Option<&ScalarValue>) -> Result<Regex> {
    let mut builder = RegexBuilder::new(setting_text(pattern));
    for option in options.map_or("", setting_text).chars() {
        match option {
            'i' | 'c' => builder.case_insensitive(option == 'i'),
            's' | 'm' | 'n' | 'p' => builder.dot_matches_new_line(option == 's'),
            _ => return exec_err!("a pattern has no option '{option}'; try 'i' or 's'"),
        };
    }
    builder.build().map_err(|error| exec_datafusion_err!("{error}"))
}

/// The pattern, and the group that is wanted of it.
fn compile(settings: &[ScalarValue]) -> Result<(Regex, usize)> {
    let pattern = with_options(&settings[0], settings.get(2))?;
    let Some(&ScalarValue::Int64(Some(group))) = settings.get(1) else { return Ok((pattern, 0)) };
    match usize::try_from(group) {
        Ok(group) if group < pattern.captures_len() => Ok((pattern, group)),
        _ => exec_err!(
            "the pattern '{pattern}' has no group {group}; groups are in brackets, and count from 1"
        ),
    }
}

/// The first match, or a group of it. As in DuckDB, no match gives empty text.
fn extract(texts: &ArrayRef, settings: &[ScalarValue]) -> Result<ArrayRef> {
    let (pattern, group) = compile(settings)?;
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
