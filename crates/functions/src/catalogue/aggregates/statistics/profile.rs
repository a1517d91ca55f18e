//! `profile(column)`: the aggregate behind `chunkmill stats`.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use chunkmill_stats::Statistic;
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, StringArray, StringViewArray, StructArray, UInt64Array,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue};
use twox_hash::XxHash3_64;

use super::Summary;
use super::column::{Column, bins};
use super::keys::{Key, Keys};
use super::numbers::observe;
use crate::aggregates::primitive::Definition;

/// The name of the aggregate that [`profile`](crate::profile) calls.
pub const PROFILE: &str = "profile";

pub(super) static DEFINITIONS: &[Definition] = &[Definition::new(PROFILE, |setup| {
    let kind = Kind::of(&setup.input);
    let key_type = if kind == Kind::Text { &DataType::Utf8 } else { &setup.input };
    Profile { column: Column::new(), keys: Keys::new(key_type)?, kind }.start()
})
.returning(|_| DataType::Struct(FIELDS.clone()))];

/// The fields of the struct that [`profile`](crate::profile) gives.
pub fn profile_fields() -> &'static Fields {
    &FIELDS
}

static FIELDS: LazyLock<Fields> = LazyLock::new(|| {
    use DataType::{Boolean, Float64, UInt64, Utf8View};
    let fields = [
        ("count", UInt64),
        ("nulls", UInt64),
        ("distinct", UInt64),
        ("min", Utf8View),
        ("max", Utf8View),
        ("mean", Float64),
        ("stddev", Float64),
        ("p25", Float64),
        ("median", Float64),
        ("p75", Float64),
        ("top", Utf8View),
        ("approximate", Boolean),
        // The heights of the bars: of equal bins if `labels` is empty, else of those values.
        ("histogram", DataType::new_list(UInt64, true)),
        ("labels", DataType::new_list(Utf8View, true)),
        // For numbers, where the first bin starts and the last one ends.
        ("histogram_from", Float64),
        ("histogram_to", Float64),
    ];
    fields.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect()
});

/// Longer text is kept as its beginning and a hash, so that a column of documents takes little memory.
const LONGEST_TEXT: usize = 200;
const HASH_DIGITS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Integer,
    Fraction,
    /// Has a distribution to draw, but no mean that a number could show.
    Time,
    /// Anything else, as it prints.
    Text,
}

impl Kind {
    fn of(data_type: &DataType) -> Self {
        match data_type {
            DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => Self::Time,
            DataType::Decimal128(_, 0) => Self::Integer,
            _ if data_type.is_integer() => Self::Integer,
            _ if data_type.is_numeric() => Self::Fraction,
            _ => Self::Text,
        }
    }
}

#[derive(Debug)]
struct Profile {
    column: Column,
    keys: Keys,
    kind: Kind,
}

fn printed(values: &dyn Array) -> Result<StringArray> {
    let (formatter, nulls) =
        (ArrayFormatter::try_new(values, &FormatOptions::new())?, values.logical_nulls());
    let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    let text = |row| is_valid(row).then(|| formatter.value(row).try_to_string()).transpose();
    Ok((0..values.len()).map(text).collect::<Result<_, _>>()?)
}

fn abbreviated(values: &ArrayRef) -> Result<ArrayRef> {
    let values = match values.data_type().is_string() {
        true => cast(values, &DataType::Utf8)?.as_string::<i32>().clone(),
        false => printed(values)?,
    };
    if values.offsets().lengths().all(|length| length <= LONGEST_TEXT) {
        return Ok(Arc::new(values));
    }
    Ok(Arc::new(values.iter().map(|text| text.map(abbreviate)).collect::<StringArray>()))
}

fn abbreviate(text: &str) -> Cow<'_, str> {
    if text.len() <= LONGEST_TEXT {
        return text.into();
    }
    let beginning = &text[..text.floor_char_boundary(LONGEST_TEXT)];
    format!("{beginning}…{:0HASH_DIGITS$x}", XxHash3_64::oneshot(text.as_bytes())).into()
}

fn without_hash(text: &str) -> &str {
    if text.len() > LONGEST_TEXT { &text[..text.len() - HASH_DIGITS] } else { text }
}

impl Profile {
    fn texts<'a>(&self, keys: impl IntoIterator<Item = &'a Key>) -> Result<Vec<String>> {
        let texts = printed(&self.keys.values(keys)?)?;
        let shown = |text| if self.kind == Kind::Text { without_hash(text) } else { text };
        Ok(texts.iter().flatten().map(|text| shown(text).to_owned()).collect())
    }
}

impl Summary for Profile {
    type State = Column;

    fn update(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let values = &arguments[0];
        self.column.nulls += values.logical_null_count() as u64;
        if self.kind == Kind::Text {
            return self.keys.each(&abbreviated(values)?, |key| self.column.observe(key));
        }
        let numbers = if self.kind == Kind::Time { &cast(values, &DataType::Int64)? } else { values };
        observe(&mut self.column.numbers, &cast(numbers, &DataType::Float64)?);
        self.keys.each(values, |key| self.column.observe(key))
    }

    fn state(&self) -> &Column {
        &self.column
    }

    fn merge(&mut self, later: Column) {
        self.column.merge(later);
    }

    fn evaluate(&self) -> Result<ScalarValue> {
        let Self { column, kind, .. } = self;
        let (mean, variance, seen) = column.numbers.value();
        let number = |number: Option<f64>| ScalarValue::from(number.filter(|_| *kind != Kind::Time));
        let text = |text: Option<&String>| ScalarValue::Utf8View(text.cloned());
        let list = |values: ArrayRef| SingleRowListArrayBuilder::new(values).build_list_scalar();

        let range = self.texts(column.range.iter().flat_map(|(min, max)| [min, max]))?;
        let frequent = column.most_frequent();
        let top = self.texts(frequent.iter().map(|(key, _)| key))?;
        let (bins, edges) = bins(&seen, *kind != Kind::Fraction).unzip();
        let (bars, labels) = match kind {
            Kind::Text => (frequent.iter().map(|&(_, count)| count).collect(), top.as_slice()),
            _ => (bins.unwrap_or_default(), [].as_slice()),
        };
        let values = [
            column.count().into(),
            column.nulls.into(),
            column.distinct().into(),
            text(range.first()),
            text(range.last()),
            number(mean),
            number(variance.map(f64::sqrt)),
            number(seen.quantile(0.25)),
            number(seen.median()),
            number(seen.quantile(0.75)),
            text(top.first()),
            column.is_approximate().into(),
            list(Arc::new(UInt64Array::from(bars))),
            list(Arc::new(StringViewArray::from_iter_values(labels))),
            number(edges.map(|[from, _]| from)),
            number(edges.map(|[_, to]| to)),
        ];
        let arrays = values.iter().map(ScalarValue::to_array).collect::<Result<_>>()?;
        Ok(ScalarValue::Struct(Arc::new(StructArray::try_new(FIELDS.clone(), arrays, None)?)))
    }

    fn heap_bytes(&self) -> usize {
        self.column.heap_bytes()
    }
}
