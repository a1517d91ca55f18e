//! How a row's request was spelled before a column's type changed.
//!
//! A type is guessed from the data, so one more row can turn `10` into `10.0`, a date into a timestamp, or either
//! into text as the file spells it. A journal holds only hashes, so the earlier spellings are tried in turn.

use serde_json::Value as Json;

use crate::key::{ContentHasher, Key};
use crate::value::Value;

/// The combinations grow exponentially with the columns, and each costs a new row a lookup.
const MAX_COMBINATIONS: usize = 256;
/// A float tells all decimal numbers of this many digits apart.
const EXACT_DIGITS: usize = 15;

/// A column of the request whose values are spelled by their type.
pub(crate) struct TypedColumn {
    pub(crate) index: usize,
    /// Whether an earlier run saw numbers or booleans in it. If none did, the texts `1.10` and `1.1` differ.
    pub(crate) held_literals: bool,
}

/// The key of the request as it is, and then as it may have been, with the fewest changed columns first.
pub(crate) fn earlier_requests(
    hasher: &ContentHasher,
    columns: &[TypedColumn],
    values: &[Value],
) -> Vec<Key> {
    let spell = |column: &TypedColumn| (column.index, spellings(&values[column.index], column.held_literals));
    let spellings: Vec<_> = columns.iter().map(spell).collect();
    let changes: Vec<(usize, &str)> = spellings
        .iter()
        .flat_map(|(index, texts)| texts.iter().map(|text| (*index, text.as_str())))
        .collect();

    // Breadth first: each combination is extended by the changes of later columns.
    let mut combinations: Vec<Vec<(usize, &str)>> = vec![Vec::new()];
    let mut next = 0;
    while next < combinations.len() && combinations.len() < MAX_COMBINATIONS {
        let base = combinations[next].clone();
        let later = changes.iter().filter(|(index, _)| base.last().is_none_or(|(last, _)| index > last));
        combinations.extend(later.map(|change| [&base[..], &[*change]].concat()));
        next += 1;
    }
    // A new file often widens all its columns at once.
    if next < combinations.len() {
        combinations.push(changes);
    }
    let key = |changed: &Vec<(usize, &str)>| {
        hasher.key_of_texts(|column| {
            let change = changed.iter().find(|(index, _)| *index == column);
            change.map_or(values[column].text(), |(_, text)| Some(text))
        })
    };
    combinations.iter().map(key).collect()
}

/// The other spellings of `value`, the likeliest first.
fn spellings(value: &Value, held_literals: bool) -> Vec<String> {
    let mut texts = match value {
        Value::Null => Vec::new(),
        Value::Json(json) if json.starts_with(['[', '{']) => nested(json),
        Value::Json(json) => number(json),
        Value::Text(text)
            if held_literals && ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word)) =>
        {
            vec![text.to_ascii_lowercase()]
        }
        Value::Text(text) if held_literals => number(text),
        Value::Text(text) => time(text).unwrap_or_default(),
    };
    texts.dedup();
    texts.retain(|text| Some(text.as_str()) != value.text());
    texts
}

/// As an integer and as a float.
fn number(text: &str) -> Vec<String> {
    let Ok(float) = serde_json::from_str::<f64>(text) else { return Vec::new() };
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let integer = fraction.bytes().all(|digit| digit == b'0').then(|| whole.to_owned());
    // Two long ids can round to the same float.
    let is_exact = text.bytes().filter(u8::is_ascii_digit).count() <= EXACT_DIGITS;
    integer.into_iter().chain(is_exact.then(|| Json::from(float).to_string())).collect()
}

/// As a date and as a timestamp, if `text` is either in the order of ISO 8601.
fn time(text: &str) -> Option<Vec<String>> {
    let has_shape = |text: &str, shape: &str| {
        let fits = |(found, wanted): (u8, u8)| found == wanted || (wanted == b'0' && found.is_ascii_digit());
        text.len() == shape.len() && text.bytes().zip(shape.bytes()).all(fits)
    };
    let (date, rest) = text.split_at_checked(10).filter(|(date, _)| has_shape(date, "0000-00-00"))?;
    let time = if rest.is_empty() { "00:00:00" } else { rest.strip_prefix(['T', ' '])? };
    let time = if has_shape(time, "00:00") { format!("{time}:00") } else { time.to_owned() };
    let as_date = matches!(time.as_str(), "00:00:00" | "00:00:00Z").then(|| date.to_owned());
    Some(as_date.into_iter().chain([format!("{date}T{time}")]).collect())
}

/// With whole floats as integers, without the null members that a struct gains from other rows, and with both.
fn nested(json: &str) -> Vec<String> {
    let Ok(parsed) = serde_json::from_str::<Json>(json) else { return Vec::new() };
    let narrowed = |(integers, drop_nulls)| {
        let mut value = parsed.clone();
        narrow(&mut value, integers, drop_nulls);
        // Only a real change counts: parsing alone rounds long numbers.
        (value != parsed).then(|| value.to_string())
    };
    [(true, false), (false, true), (true, true)].into_iter().filter_map(narrowed).collect()
}

fn narrow(value: &mut Json, integers: bool, drop_nulls: bool) {
    match value {
        Json::Number(number) if integers => {
            if let Some(whole) =
                number.to_string().strip_suffix(".0").and_then(|whole| whole.parse::<i64>().ok())
            {
                *value = whole.into();
            }
        }
        Json::Array(items) => items.iter_mut().for_each(|item| narrow(item, integers, drop_nulls)),
        Json::Object(members) => {
            members.retain(|_, member| !(drop_nulls && member.is_null()));
            members.values_mut().for_each(|member| narrow(member, integers, drop_nulls));
        }
        _ => {}
    }
}
