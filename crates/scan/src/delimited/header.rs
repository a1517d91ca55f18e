//! Telling titles, the header and data apart.

use super::sniff::{Hints, Row, Table};
use crate::names::same_name;
use crate::values::Kinds;

const MOST_TITLES: usize = 50;
const ROWS_TYPED: usize = 8;

/// How a table begins.
pub(super) struct Top {
    /// The header or, without one, the first row of data.
    pub first_row: usize,
    pub names: Option<Vec<String>>,
    pub width: usize,
    pub columns: usize,
}

pub(super) fn find(table: &Table, hints: &Hints) -> Top {
    let (usual_width, _) = table.usual_width();
    let first_row = if hints.options.skip.is_some() { 0 } else { after_titles(table, usual_width, hints) };
    let Some(first) = table.rows.get(first_row) else {
        return Top { first_row, names: None, width: 1, columns: 1 };
    };
    if !hints.options.header.unwrap_or_else(|| is_header(table, first_row, hints)) {
        return Top { first_row, names: None, width: first.width(), columns: first.width() };
    }
    // Delimiters may trail the header, the rows or both. They make no columns.
    let mut names = table.values(first);
    let data = &table.rows[first_row + 1..];
    let named = filled_width(table, first).max(1);
    if (named < first.width() || named < usual_width)
        && data.iter().all(|row| filled_width(table, row) <= named)
    {
        let is_uniform = data.iter().all(|row| row.width() == usual_width) && usual_width >= named;
        names.truncate(named);
        let width = if is_uniform { usual_width } else { first.width() };
        return Top { first_row, names: Some(names), width, columns: named };
    }
    Top { first_row, names: Some(names), width: first.width(), columns: first.width() }
}

/// The number of fields up to the last that is not empty.
fn filled_width(table: &Table, row: &Row) -> usize {
    let filled =
        table.written(row).enumerate().filter(|(_, field)| !matches!(field.trim_ascii(), b"" | b"\"\""));
    filled.last().map_or(0, |(index, _)| index + 1)
}

/// Rows are titles only if a header follows them, so that a ragged first row is never dropped.
fn after_titles(table: &Table, width: usize, hints: &Hints) -> usize {
    let is_comment = |row: &Row| table.text[row.start] == b'#';
    let comments = table.rows.iter().take_while(|row| is_comment(row) && row.width() != width).count();
    let body = table.rows.iter().rev().take(ROWS_TYPED).filter(|row| row.width() == width);
    let filled = body.map(|row| filled_width(table, row)).max().unwrap_or(width);
    let mut all_plain_titles = true;
    for (index, row) in table.rows.iter().enumerate().skip(comments).take(MOST_TITLES) {
        let row_filled = filled_width(table, row);
        let is_full = row_filled >= filled && (row.width() == width || row_filled == filled);
        if shares_known_name(table, row, hints)
            && (is_full || row_filled > 1 || index == comments && width == 1)
        {
            return index;
        }
        if !is_full {
            all_plain_titles &= row_filled <= 1 || is_comment(row);
            continue;
        }
        if index == comments {
            // A title can hold as many delimiters as the table. A blank line gives it away.
            let next_is_header = table.rows.get(index + 1).is_some_and(|next| {
                next.after_blank && next.width() == width && names_typed_columns(table, index + 1)
            });
            return index + usize::from(next_is_header && is_all_text(table, &table.rows[index + 1]));
        }
        let fits = table.rows[index..].iter().filter(|row| row.width() == width).count();
        let is_header = is_all_text(table, row)
            && (names_typed_columns(table, index)
                || all_plain_titles && 10 * fits >= 9 * (table.rows.len() - index));
        return if is_header { index } else { comments };
    }
    comments.min(table.rows.len().saturating_sub(1))
}

fn is_header(table: &Table, index: usize, hints: &Hints) -> bool {
    let row = &table.rows[index];
    if shares_known_name(table, row, hints) {
        return true;
    }
    let kinds = table.kinds(row);
    if kinds.iter().any(|kinds| kinds.is_typed()) || !kinds.iter().any(|kinds| kinds.has(Kinds::TEXT)) {
        return false;
    }
    // A gap could be a missing name or a missing number. Only an index column's is taken for granted.
    let is_gap = |column: usize| column > 0 && !kinds[column].has(Kinds::TEXT);
    !typed_columns(table, index).into_iter().any(is_gap) || names_typed_columns(table, index)
}

fn shares_known_name(table: &Table, row: &Row, hints: &Hints) -> bool {
    let is_known =
        |value: &String| !value.is_empty() && hints.known_names.iter().any(|name| same_name(name, value));
    !hints.known_names.is_empty() && table.values(row).iter().take(256).any(is_known)
}

fn is_all_text(table: &Table, row: &Row) -> bool {
    !table.kinds(row).iter().any(|kinds| kinds.is_typed())
}

/// Whether the row has text above a column of numbers, dates or booleans.
fn names_typed_columns(table: &Table, index: usize) -> bool {
    let kinds = table.kinds(&table.rows[index]);
    typed_columns(table, index).into_iter().any(|column| kinds[column].has(Kinds::TEXT))
}

/// The columns of a row under which the next rows have typed values and no text.
fn typed_columns(table: &Table, index: usize) -> Vec<usize> {
    let mut below = vec![Kinds::NONE; table.rows[index].width()];
    for row in table.rows[index + 1..].iter().take(ROWS_TYPED) {
        below.iter_mut().zip(table.kinds(row)).for_each(|(seen, kinds)| *seen |= kinds);
    }
    (0..below.len()).filter(|&column| below[column].is_typed() && !below[column].has(Kinds::TEXT)).collect()
}
