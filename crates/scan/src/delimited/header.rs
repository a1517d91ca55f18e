//! Telling a header from a row of data, by the rows below it.

use super::table::{Row, Table, apparent_kinds, kinds_of};
use crate::values::{Kinds, Spelling, Value};

const ROWS_TYPED: usize = 8;
const YEARS: std::ops::RangeInclusive<f64> = 1500.0..=2200.0;
/// Evenly spaced numbers are labels on no other evidence if there are this many.
const LONG_SERIES: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The row differs from those below it as only a header does.
    Header,
    /// It is all text, and nothing shows that it is data.
    Text,
    Data,
}

pub(super) fn judge(table: &Table, index: usize) -> Verdict {
    let Some(row) = table.rows.get(index) else { return Verdict::Data };
    let values = table.values(row);
    let kinds: Vec<Kinds> = values.iter().map(|value| kinds_of(value)).collect();
    let rows: Vec<&Row> = table.below(index).take(ROWS_TYPED).collect();
    if index == 0 && is_set_apart_by_quotes(table, row, &kinds, &rows) {
        return Verdict::Header;
    }
    let below = table.columns(rows.iter().copied(), values.len());
    let is_name = |&column: &usize| {
        let is_date_over_numbers = kinds[column].has(Kinds::MOMENT | Kinds::CLOCK)
            && !below[column].has(Kinds::MOMENT | Kinds::CLOCK);
        // `25%` names a column of plain numbers, and is a value among its like.
        let is_word =
            kinds[column].has(Kinds::TEXT) && !below[column].has_all(apparent_kinds(&values[column]));
        below[column].is_all_typed() && (is_word || is_date_over_numbers)
    };
    let names = (0..values.len()).filter(is_name).count();
    let typed: Vec<usize> =
        (0..values.len()).filter(|column| kinds[*column].is_typed() && !is_name(column)).collect();
    if names > typed.len() {
        return Verdict::Header;
    }
    let rows: Vec<Vec<String>> = rows.iter().map(|row| table.values(row)).collect();
    if !typed.is_empty() {
        let differs = typed.iter().all(|&column| {
            kinds[column].has(Kinds::INTEGER)
                && below[column].has(Kinds::FLOAT | Kinds::TEXT)
                && !below[column].has(Kinds::INTEGER)
        });
        let is_over_text = |&column: &usize| below[column].has(Kinds::TEXT) && !below[column].is_typed();
        let is_position = |(column, value): (usize, &String)| *value == column.to_string();
        if typed.iter().any(is_over_text) && values.iter().enumerate().all(is_position) {
            return Verdict::Header;
        }
        let are_labels = are_labels(&values, &rows, &typed, names > 0, differs).unwrap_or(false);
        return if are_labels { Verdict::Header } else { Verdict::Data };
    }
    // Above typed values there are now only their like, and gaps. Only an index column's is taken for a missing name.
    let has_gap = (0..values.len())
        .any(|column| below[column].is_all_typed() && (column > 0 || kinds[0].has(Kinds::TEXT)));
    let is_like_the_rest = |(column, value): (usize, &String)| {
        let own = pattern(value);
        own.is_some()
            && rows.len() > 1
            && rows.iter().all(|row| row.get(column).is_some_and(|value| pattern(value) == own))
    };
    if has_gap
        || !kinds.iter().any(|kinds| kinds.has(Kinds::TEXT))
        || values.iter().enumerate().any(is_like_the_rest)
    {
        Verdict::Data
    } else {
        Verdict::Text
    }
}

/// Whether a row quotes all its numbers and dates, and something that needs no quotes, while those `below` do not.
/// That is how we write a header whose names might pass for data.
fn is_set_apart_by_quotes(table: &Table, row: &Row, kinds: &[Kinds], below: &[&Row]) -> bool {
    let is_needless = |field: &[u8]| match field {
        [b'"', b' ', ..] | [.., b' ', b'"'] => false,
        [b'"', text @ .., b'"'] => !text.is_empty() && !text.iter().any(|byte| b",;|\t\"\r\n".contains(byte)),
        _ => false,
    };
    let is_quoted_name = |field: &[u8]| is_needless(field) && is_plain_name(&field[1..field.len() - 1]);
    table.written(row).any(is_needless)
        && !table.written(row).any(is_quoted_name)
        && table.written(row).zip(kinds).all(|(field, kinds)| !kinds.is_typed() || field.starts_with(b"\""))
        && !below.iter().any(|row| table.written(row).any(is_needless))
}

/// Whether nothing about `word` could pass for data, so that only a file that quotes all its text would quote it.
pub(super) fn is_plain_name(word: &[u8]) -> bool {
    word.iter().all(|&byte| byte.is_ascii_alphabetic() || b"_ ".contains(&byte))
        && kinds_of(&String::from_utf8_lossy(word)).has(Kinds::TEXT)
}

/// Whether the numbers in these `columns` of a row are years or positions that name them.
fn are_labels(
    row: &[String],
    below: &[Vec<String>],
    columns: &[usize],
    has_name: bool,
    differs: bool,
) -> Option<bool> {
    let numbers = |row: &[String]| -> Option<Vec<f64>> {
        columns.iter().map(|&column| number(row.get(column)?)).collect()
    };
    let steps = |numbers: &[f64]| -> Vec<f64> { numbers.windows(2).map(|pair| pair[1] - pair[0]).collect() };
    let are_even = |steps: &[f64]| steps.iter().all(|&step| step != 0.0 && step == steps[0]);
    let (labels, next) = (numbers(row)?, below.first()?);
    let (count, own_steps) = (labels.len(), steps(&labels));
    let is_sorted = own_steps.iter().all(|&step| step > 0.0) || own_steps.iter().all(|&step| step < 0.0);

    let is_year = |number: &f64| number.fract() == 0.0 && YEARS.contains(number);
    let cells = below.iter().flat_map(|row| columns.iter().filter_map(|&column| number(row.get(column)?)));
    // Data that happens to be in the range of years has neighbours of its size.
    let is_near = |number: &f64| (1000.0..3000.0).contains(number) && number.fract() == 0.0;
    if labels.iter().all(is_year) && 2 * cells.clone().filter(is_near).count() < cells.count().max(1) {
        let is_usual_step = count == 2 && [1.0, 5.0, 10.0].contains(&own_steps[0].abs());
        return Some(
            is_sorted && (count > 2 || is_usual_step)
                || has_name
                || differs && below.len() > 1 && count == row.len() - 1 && columns[0] > 0,
        );
    }
    let has_index = row[0].is_empty() && below.iter().all(|row| !row[0].is_empty());
    let are_positions = labels[0] == 0.0 && own_steps.iter().all(|&step| step == 1.0);
    if are_positions && has_index && (count > 1 || next[0] == "0") {
        return Some(true);
    }
    let is_series = are_even(&own_steps) && !numbers(next).is_some_and(|next| are_even(&steps(&next)));
    let is_set_apart = has_index || differs && (are_positions || columns[0] > 0) || count >= LONG_SERIES;
    Some(count > 2 && (is_sorted && has_name || is_series && is_set_apart))
}

fn number(text: &str) -> Option<f64> {
    match Spelling::default().read(text).1 {
        Value::Integer(value) => Some(value as f64),
        Value::Float(value) => Some(value),
        _ => None,
    }
}

/// The form of an address or code, which no name of a column shares with its values.
fn pattern(value: &str) -> Option<String> {
    let is_hex =
        value.len() >= 16 && value.bytes().all(|byte| byte.is_ascii_hexdigit() || b"-:".contains(&byte));
    let is_mail = value.split_once('@').is_some_and(|(name, host)| !name.is_empty() && host.contains('.'));
    let mut form: Vec<char> =
        value.chars().map(|sign| if sign.is_ascii_digit() { '0' } else { sign }).collect();
    form.dedup_by(|next, previous| *next == '0' && *previous == '0');
    match () {
        () if is_hex => Some("hex".into()),
        () if is_mail => Some("@".into()),
        () if value.contains("://") => Some("://".into()),
        () => form.contains(&'0').then(|| form.into_iter().collect()),
    }
}

/// Whether the row at `index`, right under the header, goes on naming the columns, as a row of units does.
pub(super) fn is_second_header(table: &Table, index: usize, nulls: &[String]) -> bool {
    let Some(row) = table.rows.get(index).filter(|row| row.width() == table.usual_width) else {
        return false;
    };
    let values = table.values(row);
    let is_value = |value: &String| apparent_kinds(value).is_typed();
    if values.iter().any(is_value) || table.below(index).nth(1).is_none() {
        return false;
    }
    let below = table.columns(table.below(index).take(3 * ROWS_TYPED), values.len());
    let is_word = |value: &&String| kinds_of(value).has(Kinds::TEXT) && !nulls.contains(value);
    let over = |is_typed: bool| {
        values
            .iter()
            .zip(&below)
            .filter(move |(_, below)| below.is_all_typed() == is_typed)
            .map(|(value, _)| value)
    };
    let units: Vec<&String> = over(true).filter(is_word).collect();
    // One word again and again beside a label, such as `no data`, is a row.
    units.iter().any(|unit| unit.starts_with(['(', '[']) || *unit != units[0])
        || !units.is_empty() && values.len() > 1 && over(false).all(String::is_empty)
}
