//! JSON text: picking values out of it with DuckDB's paths, and making it.

use std::sync::Arc;

use chunkmill_output::Cells;
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListBuilder, StringArray, StringBuilder,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{DataFusionError, Result, ScalarValue, exec_datafusion_err};
use datafusion::logical_expr::ScalarUDF;
use datafusion_functions_json::udfs::{json_as_text_udf, json_get_json_udf};
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::scalar::{Kernel, Scalar, Typing, delegate};
use super::text::{list_of_text, setting_text};

const JSON_AND_PATH: &str = "JSON and a key, an index or a path";
const JSON_AND_MAYBE_PATH: &str = "JSON and optionally a path";

pub(super) static FUNCTIONS: &[&Scalar] = &[
    &EXTRACT,
    &EXTRACT_STRING,
    &Scalar::new(
        "to_json",
        "one value",
        |given| (given.len() == 1).then(|| (given.to_vec(), DataType::Utf8)),
        Kernel::Arrays(|values| to_json(&values[0])),
    ),
    &Scalar::new(
        "json_array_length",
        JSON_AND_MAYBE_PATH,
        |given| (given.len() == 1).then(|| (given.to_vec(), DataType::Int64)),
        Kernel::Arrays(|values| {
            let lengths = parse_each(&values[0], |value| value.as_array().map_or(0, Vec::len) as i64)?;
            Ok(Arc::new(Int64Array::from(lengths)))
        }),
    ),
    &Scalar::new(
        "json_keys",
        JSON_AND_MAYBE_PATH,
        |given| (given.len() == 1).then(|| (given.to_vec(), list_of_text())),
        Kernel::Arrays(|values| {
            let keys = |value: Value| {
                value.as_object().into_iter().flat_map(Map::keys).cloned().map(Some).collect::<Vec<_>>()
            };
            let mut lists = ListBuilder::new(StringBuilder::new());
            lists.extend(parse_each(&values[0], keys)?);
            Ok(Arc::new(lists.finish()))
        }),
    ),
    &Scalar::new(
        "json_type",
        JSON_AND_MAYBE_PATH,
        |given| (given.len() == 1).then(|| (given.to_vec(), DataType::Utf8)),
        Kernel::Arrays(|values| Ok(Arc::new(StringArray::from(parse_each(&values[0], duckdb_type)?)))),
    ),
    &Scalar::new(
        "json_valid",
        "one value",
        |given| (given.len() == 1).then(|| (given.to_vec(), DataType::Boolean)),
        Kernel::Arrays(|values| {
            let texts = json_texts(&values[0])?;
            let valid = texts.as_string_view().iter().map(|text| Some(check(text?).is_ok()));
            Ok(Arc::new(valid.collect::<BooleanArray>()))
        }),
    ),
];

pub(super) static EXTRACT: Scalar = Scalar::new(
    "json_extract",
    JSON_AND_PATH,
    extract_typing,
    Kernel::Configured(|values, path| extract(&json_get_json_udf(), values, &path[0])),
);

pub(super) static EXTRACT_STRING: Scalar = Scalar::new(
    "json_extract_string",
    JSON_AND_PATH,
    extract_typing,
    Kernel::Configured(|values, path| extract(&json_as_text_udf(), values, &path[0])),
);

fn extract_typing(given: &[DataType]) -> Typing {
    let path = match given {
        [_, index] if index.is_integer() => DataType::Int64,
        [_, path] if path.is_string() || path.is_null() => DataType::Utf8,
        _ => return None,
    };
    Some((vec![given[0].clone(), path], DataType::Utf8))
}

fn to_json(values: &ArrayRef) -> Result<ArrayRef> {
    let failed = |error| DataFusionError::External(Box::new(error));
    let cells = Cells::new(&Field::new("", values.data_type().clone(), true), values).map_err(failed)?;
    let (mut texts, mut text) = (StringBuilder::new(), Vec::new());
    for row in 0..values.len() {
        if cells.is_null(row) {
            texts.append_null();
            continue;
        }
        text.clear();
        cells.write_json(row, &mut text).map_err(failed)?;
        texts.append_value(String::from_utf8_lossy(&text));
    }
    Ok(Arc::new(texts.finish()))
}

/// Whether a field is a struct or JSON text depends on the data, so a query may treat either as JSON.
fn json_texts(values: &ArrayRef) -> Result<ArrayRef> {
    let texts = if values.data_type().is_string() { Arc::clone(values) } else { to_json(values)? };
    Ok(cast(&texts, &DataType::Utf8View)?)
}

fn check(text: &str) -> serde_json::Result<IgnoredAny> {
    serde_json::from_str(text)
}

fn not_json(text: &str, cause: &serde_json::Error) -> DataFusionError {
    let start: String = text.chars().take(60).collect();
    exec_datafusion_err!("{start:?} is not JSON ({cause}); json_valid tells such values from the rest")
}

fn parse_each<T>(values: &ArrayRef, describe: impl Fn(Value) -> T) -> Result<Vec<Option<T>>> {
    let texts = json_texts(values)?;
    let parse = |text| serde_json::from_str(text).map(&describe).map_err(|cause| not_json(text, &cause));
    texts.as_string_view().iter().map(|text| text.map(parse).transpose()).collect()
}

fn duckdb_type(value: Value) -> &'static str {
    match value {
        Value::Null => "NULL",
        Value::Bool(_) => "BOOLEAN",
        Value::Number(number) if number.is_u64() => "UBIGINT",
        Value::Number(number) if number.is_i64() => "BIGINT",
        Value::Number(_) => "DOUBLE",
        Value::String(_) => "VARCHAR",
        Value::Array(_) => "ARRAY",
        Value::Object(_) => "OBJECT",
    }
}

fn extract(getter: &ScalarUDF, values: &ArrayRef, path: &ScalarValue) -> Result<ArrayRef> {
    let texts = json_texts(values)?;
    let steps = match path {
        ScalarValue::Int64(_) => vec![path.clone()],
        _ => steps(setting_text(path))?,
    };
    let found = delegate(getter, &texts, steps, DataType::Utf8)?;
    // The getters answer null both for a missing key and for text that is not JSON.
    for (row, text) in texts.as_string_view().iter().enumerate() {
        if let Some(text) = text.filter(|_| found.is_null(row))
            && let Err(cause) = check(text)
        {
            return Err(not_json(text, &cause));
        }
    }
    Ok(found)
}

/// The keys and indexes of `$.a."b c"[0][#-1]`, or the one key that any other text is.
fn steps(path: &str) -> Result<Vec<ScalarValue>> {
    let refusal =
        || exec_datafusion_err!("{path:?} is not a JSON path that names one value, such as '$.items[0].id'");
    let Some(mut rest) = path.strip_prefix('$') else {
        return if path.starts_with('/') { Err(refusal()) } else { Ok(vec![path.into()]) };
    };
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let step;
        (step, rest) = next_step(rest).ok_or_else(refusal)?;
        steps.push(step);
    }
    Ok(steps)
}

fn next_step(path: &str) -> Option<(ScalarValue, &str)> {
    if let Some(quoted) = path.strip_prefix(".\"") {
        return quoted.split_once('"').map(|(key, rest)| (key.into(), rest));
    }
    if let Some(bare) = path.strip_prefix('.') {
        let (key, rest) = bare.split_at(bare.find(['.', '[']).unwrap_or(bare.len()));
        return (!key.is_empty() && !key.starts_with('*')).then(|| (key.into(), rest));
    }
    let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
    Some((index.strip_prefix('#').unwrap_or(index).parse::<i64>().ok()?.into(), rest))
}
