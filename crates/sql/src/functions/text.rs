//! Functions of text.

use std::sync::Arc;

use chunkmill_output::type_name;
use datafusion::arrow::array::{ArrayRef, AsArray, ListBuilder, StringArray, StringBuilder, StringViewArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::length::length;
use datafusion::arrow::datatypes::{DataType, Field, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::functions::unicode::character_length;

use super::scalar::{Kernel, Scalar, delegate};

pub(super) static FUNCTIONS: &[&Scalar] = &[&AS_TEXT, &LEN, &SUBSTR, &STRING_SPLIT, &TYPEOF];

/// Has a number or a date cast to text, and is taken out of the plan once that is done.
pub(super) static AS_TEXT: Scalar = Scalar::new(
    "as_text",
    "one value",
    |given| {
        let [given] = given else { return None };
        let seen = as_text(given).filter(|_| !given.is_string()).unwrap_or(given.clone());
        Some((vec![seen.clone()], seen))
    },
    Kernel::Operator(|operands| operands[0].to_array(1)),
)
.spelled(|operands| operands[0].schema_name().to_string());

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

/// DataFusion's does not count from the end.
static SUBSTR: Scalar = Scalar::new(
    "substr",
    "text, a start and optionally a length",
    |given| {
        let (text, bounds) = given.split_first()?;
        let fits = matches!(bounds.len(), 1 | 2) && bounds.iter().all(|it| it.is_integer() || it.is_null());
        let arguments = [vec![as_text(text)?], vec![DataType::Int64; bounds.len()]].concat();
        fits.then_some((arguments, DataType::Utf8View))
    },
    Kernel::Arrays(|arguments| {
        let mut lengths = arguments.get(2).map(|lengths| lengths.as_primitive::<Int64Type>().iter());
        let rows = arguments[0].as_string_view().iter().zip(arguments[1].as_primitive::<Int64Type>());
        let parts = rows.map(|(text, start)| {
            let length = lengths.as_mut().map_or(Some(i64::MAX), |lengths| lengths.next().flatten());
            Some(substring(text?, start?, length?))
        });
        Ok(Arc::new(parts.collect::<StringViewArray>()))
    }),
);

/// Characters count from 1, or from -1 at the end. A negative length reaches back.
fn substring(text: &str, start: i64, length: i64) -> &str {
    let first = if start < 0 { text.chars().count() as i64 + start } else { start - 1 };
    let other = first.saturating_add(length);
    let (from, to) = (first.min(other).max(0) as usize, first.max(other).max(0) as usize);
    let offset = |text: &str, characters: usize| match text.get(..characters) {
        Some(plain) if plain.is_ascii() => characters,
        _ if characters >= text.len() => text.len(),
        _ => text.char_indices().nth(characters).map_or(text.len(), |(offset, _)| offset),
    };
    let rest = &text[offset(text, from)..];
    &rest[..offset(rest, to - from)]
}

static STRING_SPLIT: Scalar = Scalar::new(
    "string_split",
    "text and a separator",
    |given| match given {
        [text, separator] => Some((vec![as_text(text)?, as_text(separator)?], list_of_text())),
        _ => None,
    },
    Kernel::Configured(|texts, separator| {
        Ok(lists(texts, |text, items| match setting_text(&separator[0]) {
            "" => items.extend(text.split_inclusive(|_| true).map(Some)),
            separator => items.extend(text.split(separator).map(Some)),
        }))
    }),
);

static TYPEOF: Scalar = Scalar::new(
    "typeof",
    "one value",
    |given| (given.len() == 1).then(|| (given.to_vec(), DataType::Utf8)),
    Kernel::Arrays(|values| {
        let name = type_name(&Field::new("", values[0].data_type().clone(), true));
        Ok(Arc::new(StringArray::new_repeated(name, values[0].len())))
    }),
);

/// The type that an argument is cast to for a function of text, which sees a number or a date as it is printed.
pub(super) fn as_text(given: &DataType) -> Option<DataType> {
    let has_text =
        given.is_string() || given.is_primitive() || matches!(given, DataType::Boolean | DataType::Null);
    has_text.then_some(DataType::Utf8View)
}

pub(super) fn list_of_text() -> DataType {
    DataType::new_list(DataType::Utf8, true)
}

/// A list for each text that is not null, of the items that `fill` adds.
pub(super) fn lists(texts: &ArrayRef, mut fill: impl FnMut(&str, &mut StringBuilder)) -> ArrayRef {
    let mut lists = ListBuilder::new(StringBuilder::new());
    for text in texts.as_string_view() {
        text.into_iter().for_each(|text| fill(text, lists.values()));
        lists.append(text.is_some());
    }
    Arc::new(lists.finish())
}

/// The value of a setting that was cast to text and is not null.
pub(super) fn setting_text(setting: &ScalarValue) -> &str {
    setting.try_as_str().flatten().unwrap_or_default()
}
