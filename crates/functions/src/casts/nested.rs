//! Casts to lists, structs and maps, and from JSON. A value is cut into parts, which are then cast in turn.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, LargeStringArray, StringViewArray, new_null_array};
use datafusion::arrow::datatypes::{DataType, Fields};

use super::{Mode, cast_with, check};
use crate::input::{Input, Json};
use crate::types::{JSON, TEXT, entry_types, is_tuple, place_of};
use crate::{Result, arrays, json};

/// For each field of `to`, the place of the field of `from` that fills it. `None` if the structs have nothing in common.
pub(super) fn sources(from: &Fields, to: &Fields) -> Option<Vec<Option<usize>>> {
    if is_tuple(from) || is_tuple(to) {
        return (from.len() == to.len()).then(|| (0..to.len()).map(Some).collect());
    }
    let sources: Vec<_> = to.iter().map(|field| place_of(from, field.name())).collect();
    (from.is_empty() || sources.iter().any(Option::is_some)).then_some(sources)
}

pub(super) fn from_nested(values: &ArrayRef, to: &DataType, mode: Mode) -> Result<ArrayRef> {
    let (rows, valid) = (values.len(), values.nulls().cloned());
    let (keys, items, lengths) = match (values.data_type(), to) {
        (DataType::Struct(from), DataType::Struct(fields)) => {
            let columns = arrays::fields(values)?;
            let sources = sources(from, fields).unwrap_or_default();
            let columns = sources.into_iter().zip(fields).map(|(source, field)| match source {
                Some(place) => cast_with(&columns[place], field.data_type(), mode),
                None => Ok(new_null_array(field.data_type(), rows)),
            });
            return arrays::structs(to, columns.collect::<Result<_>>()?, rows, valid);
        }
        (_, DataType::List(item)) => {
            let (items, lengths) = arrays::flatten(values)?;
            return arrays::lists(cast_with(&items, item.data_type(), mode)?, &lengths, valid);
        }
        (DataType::Struct(from), _) => {
            let item = entry_types(to).map_or(&DataType::Null, |(_, item)| item);
            let columns = arrays::fields(values)?.into_iter().map(|column| cast_with(&column, item, mode));
            let columns = columns.chain([Ok(new_null_array(item, 0))]).collect::<Result<Vec<_>>>()?;
            let (items, starts) = arrays::joined(&columns)?;
            let lengths: Vec<_> =
                (0..rows).map(|row| if values.is_valid(row) { from.len() } else { 0 }).collect();
            let entries = || (0..rows).flat_map(|row| (0..lengths[row]).map(move |at| (row, at)));
            let keys: ArrayRef =
                Arc::new(StringViewArray::from_iter_values(entries().map(|(_, at)| from[at].name())));
            let places: Vec<_> = entries().map(|(row, at)| starts[at] + row).collect();
            (keys, arrays::gather(&items, &places)?, lengths)
        }
        _ => {
            let (entries, lengths) = arrays::flatten(values)?;
            (Arc::clone(entries.as_struct().column(0)), Arc::clone(entries.as_struct().column(1)), lengths)
        }
    };
    let Some((key, item)) = entry_types(to) else { return Ok(new_null_array(to, rows)) };
    super::maps(cast_with(&keys, key, Mode::Strict)?, cast_with(&items, item, mode)?, &lengths, valid)
}

/// An item, field or entry: its name if it has one, and its value unless that is null.
type Part<'a> = (Option<Cow<'a, str>>, Option<Cow<'a, str>>);

pub(super) fn from_text(values: &ArrayRef, to: &DataType, mode: Mode) -> Result<ArrayRef> {
    let cut = |text| match to {
        DataType::List(_) => cut_text(text, ['[', ']'], None),
        DataType::Struct(fields) => {
            let is_known = |(name, _): &Part| name.as_ref().is_some_and(|it| place_of(fields, it).is_some());
            let named = cut_text(text, ['{', '}'], Some(b':')).filter(|parts| parts.iter().all(is_known));
            named.or_else(|| cut_text(text, ['(', ')'], None).filter(|parts| parts.len() <= fields.len()))
        }
        _ => cut_text(text, ['{', '}'], Some(b'=')),
    };
    assemble(values.as_string_view().iter().map(|text| cut(text?)).collect(), &TEXT, to, mode)
}

pub(super) fn from_json(values: &ArrayRef, to: &DataType, mode: Mode) -> Result<ArrayRef> {
    if !to.is_nested() {
        // `true` counts as 1, and any number is true but for 0.
        let plain = |text| match json::unquoted(text)? {
            _ if to.is_numeric() && matches!(text.trim_ascii(), "true" | "false") => {
                Some(if text.contains('t') { "1" } else { "0" }.into())
            }
            number if *to == DataType::Boolean && text.trim_ascii().parse::<f64>().is_ok() => {
                Some(if number.parse() == Ok(0.0) { "0" } else { "1" }.into())
            }
            other => Some(other),
        };
        return cast_with(&Input::of(values, &TEXT).map(Json, plain)?, to, mode);
    }
    fn value(json: &str) -> Option<Cow<'_, str>> {
        (json != "null").then(|| json::compact(json))
    }
    let cut = |text| -> Option<Vec<Part>> {
        match to {
            DataType::Struct(fields) if !is_tuple(fields) => {
                // Keys that differ in letter case are different keys.
                let members = json::members(text);
                if members.is_none() && (mode == Mode::Strict || text.trim_ascii() == "null") {
                    return None;
                }
                let members = members.into_iter().flatten().filter(|(key, _)| fields.find(key).is_some());
                Some(members.map(|(key, json)| (Some(key), value(json))).collect())
            }
            DataType::Map(..) => {
                Some(json::members(text)?.map(|(key, json)| (Some(key), value(json))).collect())
            }
            _ => Some(json::items(text)?.map(|json| (None, value(json))).collect()),
        }
    };
    let present = Input::of(values, &JSON).map(Json, |text| (text.trim_ascii() != "null").then_some(text))?;
    let cast = assemble(values.as_string::<i64>().iter().map(|text| cut(text?)).collect(), &JSON, to, mode)?;
    check(&present, cast, mode)
}

/// Casts the parts of each row, whose values are of the type `source`, and puts them together.
fn assemble(rows: Vec<Option<Vec<Part>>>, source: &DataType, to: &DataType, mode: Mode) -> Result<ArrayRef> {
    let valid = Some(rows.iter().map(Option::is_some).collect());
    let cast = |parts: Vec<Option<&str>>, to: &DataType| match (source, to) {
        (&JSON, &TEXT) => {
            Ok(Arc::new(parts.into_iter().map(|it| json::unquoted(it?)).collect::<StringViewArray>()) as _)
        }
        (&JSON, _) => cast_with(&(Arc::new(LargeStringArray::from(parts)) as _), to, mode),
        _ => cast_with(&(Arc::new(StringViewArray::from(parts)) as _), to, mode),
    };
    if let DataType::Struct(fields) = to {
        let mut columns = vec![vec![None; rows.len()]; fields.len()];
        for (row, parts) in rows.iter().enumerate() {
            for (at, (name, value)) in parts.as_deref().unwrap_or_default().iter().enumerate().rev() {
                let place = name.as_ref().map_or(Some(at), |name| place_of(fields, name));
                if let Some(column) = place.and_then(|place| columns.get_mut(place)) {
                    column[row] = value.as_deref();
                }
            }
        }
        let columns = columns.into_iter().zip(fields).map(|(parts, field)| cast(parts, field.data_type()));
        return arrays::structs(to, columns.collect::<Result<_>>()?, rows.len(), valid);
    }
    let lengths: Vec<usize> = rows.iter().map(|parts| parts.as_ref().map_or(0, Vec::len)).collect();
    let all = || rows.iter().flatten().flatten();
    let values = all().map(|(_, value)| value.as_deref()).collect();
    match (to, entry_types(to)) {
        (DataType::List(item), _) => arrays::lists(cast(values, item.data_type())?, &lengths, valid),
        (_, Some((key, value))) => {
            let keys: ArrayRef = Arc::new(all().map(|(key, _)| key.as_deref()).collect::<StringViewArray>());
            super::maps(cast_with(&keys, key, Mode::Strict)?, cast(values, value)?, &lengths, valid)
        }
        _ => Ok(new_null_array(to, rows.len())),
    }
}

/// Cuts text such as `[a, 'b,c']` or `{a: 1}` at its commas, and each part at its first `separator`.
fn cut_text(text: &str, [open, close]: [char; 2], separator: Option<u8>) -> Option<Vec<Part<'_>>> {
    let inner = text.trim_ascii().strip_prefix(open)?.strip_suffix(close)?;
    let (mut parts, mut rest) = (Vec::new(), Some(inner).filter(|inner| !inner.trim_ascii().is_empty()));
    while let Some(mut text) = rest {
        let mut name = None;
        if let Some(separator) = separator {
            let (before, after) = cut_at(text, separator)?;
            (name, text) = (Some(unquoted(before)?), after?);
        }
        let value;
        (value, rest) = cut_at(text, b',')?;
        parts.push((name, unquoted(value)));
        rest = rest.filter(|rest| open != '(' || !rest.trim_ascii().is_empty());
    }
    Some(parts)
}

/// The text before the first `mark` outside quotes and brackets, and that after it. `None` if those do not close.
fn cut_at(text: &str, mark: u8) -> Option<(&str, Option<&str>)> {
    let (mut quote, mut depth, mut bytes) = (None, 0_usize, text.bytes().enumerate());
    while let Some((at, byte)) = bytes.next() {
        match (quote, byte) {
            (_, b'\\') if quote.is_some() || matches!(text.as_bytes().get(at + 1), Some(b'"' | b'\'')) => {
                _ = bytes.next()
            }
            (Some(open), _) => quote = quote.filter(|_| byte != open),
            (None, b'"' | b'\'') => quote = Some(byte),
            (None, b'[' | b'{' | b'(') => depth += 1,
            (None, b']' | b'}' | b')') => depth = depth.checked_sub(1)?,
            (None, _) if byte == mark && depth == 0 => return Some((&text[..at], Some(&text[at + 1..]))),
            (None, _) => {}
        }
    }
    (quote.is_none() && depth == 0).then_some((text, None))
}

/// A part without its quotes and escapes. Those within brackets are left for the next cast.
fn unquoted(part: &str) -> Option<Cow<'_, str>> {
    let part = Some(part.trim_ascii()).filter(|part| !part.eq_ignore_ascii_case("null"))?;
    if !part.contains(['"', '\'']) {
        return Some(part.into());
    }
    let (mut plain, mut quote, mut depth, mut signs) = (String::new(), None, 0, part.chars().peekable());
    while let Some(sign) = signs.next() {
        let is_syntax = match (quote, sign) {
            (_, '\\') if quote.is_some() || matches!(signs.peek(), Some('"' | '\'')) => {
                plain.extend((depth > 0).then_some(sign).into_iter().chain(signs.next()));
                continue;
            }
            (None, '"' | '\'') => quote.replace(sign).is_none(),
            (Some(open), _) => open == sign && quote.take().is_some(),
            (None, _) => {
                depth +=
                    i32::from(matches!(sign, '[' | '{' | '(')) - i32::from(matches!(sign, ']' | '}' | ')'));
                false
            }
        };
        plain.extend((!is_syntax || depth > 0).then_some(sign));
    }
    Some(plain.into())
}
