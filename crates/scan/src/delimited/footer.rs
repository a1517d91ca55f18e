//! Notes and totals below a table, which must not pass for rows.

use super::dialect::Dialect;
use super::field;
use super::rows::is_blank;
use super::table::{Row, Table, apparent_kinds};
use crate::Fault;
use crate::error::Flaw;
use crate::index::{Index, Span};
use crate::masks::{count_lines, is_break};
use crate::values::{Kinds, Mark, Spelling, Value};

/// A footer starts within this much of a file's end, so no split starts there.
pub(crate) const FOOTER_BYTES: usize = 4 << 10;
const ROWS_TYPED: usize = 8;
const TOTALS: [&str; 13] = [
    "total",
    "totals",
    "grand total",
    "sum",
    "summe",
    "gesamt",
    "insgesamt",
    "totale",
    "totaal",
    "Итого",
    "合计",
    "合計",
    "总计",
];
const NOTE_OPENINGS: [&str; 11] = [
    "source",
    "note",
    "page ",
    "generated ",
    "exported ",
    "copyright",
    "©",
    "*",
    "quelle",
    "fuente",
    "end of ",
];

/// What would set a footer apart from the rows that a file begins with.
#[derive(Debug, Clone)]
pub(crate) struct Footer {
    is_first_column_typed: bool,
    /// Whether rows with only their first field, or with a total, are usual there.
    has_lone_fields: bool,
    has_totals: bool,
    /// In a file that was seen whole, a last row that adds up the others.
    sums: Option<Vec<String>>,
}

impl Footer {
    pub(super) fn of(table: &Table, data: &[&Row], mark: Mark, is_whole: bool) -> Self {
        let is_lone = |row: &&Row| table.written(row).skip(1).all(|field| bare(field).is_empty());
        let is_total = |row: &&Row| has_total_label(table.written(row));
        // The last rows may be the footer itself.
        let body =
            &data[..data.iter().rposition(|row| !is_lone(row) && !is_total(row)).map_or(0, |last| last + 1)];
        let firsts = body.iter().take(ROWS_TYPED).filter_map(|row| table.written(row).next());
        let firsts =
            firsts.fold(Kinds::NONE, |all, field| all | apparent_kinds(&table.dialect.trimmed(field)));
        let last_full = data.iter().rposition(|row| !is_lone(row)).filter(|_| is_whole);
        Self {
            is_first_column_typed: firsts.is_all_typed(),
            has_lone_fields: body.is_empty() || body.iter().any(is_lone),
            has_totals: body.len() < 2 || body.iter().any(is_total),
            sums: last_full.and_then(|last| sums(table, &data[..last], data[last], mark)),
        }
    }

    /// Finds a footer among the last records of `text`. If that `is_end` of the file, they become flaws.
    /// Otherwise those that may turn out to be one are left for the next block.
    pub fn check(&self, text: &[u8], dialect: Dialect, is_end: bool, index: &mut Index) {
        let marks = index.marks.as_slice();
        let written = |row: Span| {
            (0..dialect.columns).map(move |column| &text[field::locate_or_empty(marks, row, column).range()])
        };
        let near_end =
            index.records.iter().rev().take_while(|row| row.start as usize + FOOTER_BYTES >= text.len());
        let suspects: Vec<Vec<String>> = near_end
            .take_while(|&&row| self.sums.is_some() || !is_ordinary(written(row)))
            .map(|&row| written(row).map(|field| dialect.trimmed(field)).collect::<Vec<_>>())
            .take_while(|row| self.is_totals(row) || self.is_lone(row))
            .collect();
        let first = index.records.len() - suspects.len();
        if !is_end {
            let Some(start) = index.records.get(first).map(|row| row.start as usize) else { return };
            index.lines -= count_lines(&text[start..index.consumed]);
            index.consumed = start;
            index.records.truncate(first);
            return index.flaws.retain(|flaw| flaw.start < start);
        }
        let suspects = suspects.iter().rev();
        let rows = suspects.clone().take_while(|row| !self.is_totals(row) && !self.is_note(&row[0])).count();
        for (record, row) in index.records.drain(first + rows..).zip(suspects.skip(rows)) {
            let fault = if self.is_totals(row) {
                Fault::Totals
            } else {
                Fault::Footer(row[0].chars().take(60).collect())
            };
            index.flaws.push(Flaw { start: record.start as usize, end: record.end as usize, fault });
        }
        index.flaws.sort_by_key(|flaw| flaw.start);
    }

    fn is_totals(&self, row: &[String]) -> bool {
        let figures = || row.iter().filter(|value| !value.is_empty()).skip(1);
        let is_figure = |value: &String| apparent_kinds(value).has(Kinds::NUMBER);
        self.sums.as_ref().is_some_and(|sums| sums.starts_with(row))
            || !self.has_totals
                && has_total_label(row.iter().map(String::as_bytes))
                && figures().any(is_figure)
    }

    fn is_lone(&self, row: &[String]) -> bool {
        !self.has_lone_fields && row[1..].iter().all(String::is_empty)
    }

    fn is_note(&self, text: &str) -> bool {
        let (lower, words) = (text.to_lowercase(), text.split_whitespace().count());
        words > 1 && NOTE_OPENINGS.iter().any(|opening| lower.starts_with(opening))
            || words > 4 && text.ends_with('.')
            || self.is_first_column_typed
                && (words > 1 || text.contains([':', '.']))
                && apparent_kinds(text).has(Kinds::TEXT)
    }
}

/// Whether a row is plainly neither a total nor a lone field. It spares most blocks a look at their last values.
fn is_ordinary<'a>(mut fields: impl Iterator<Item = &'a [u8]>) -> bool {
    let is_plain = |field: &[u8]| {
        let ends_plainly = field.last().is_some_and(u8::is_ascii_alphanumeric);
        ends_plainly && field[0].is_ascii_alphanumeric() && !field.contains(&b'\\')
    };
    fields.next().is_some_and(|first| is_plain(first) && !has_total_label([first].into_iter()))
        && fields.any(is_plain)
}

/// Without spaces, quotes or a colon. It is enough for labels, and much cheaper than a field's value.
fn bare(mut field: &[u8]) -> &[u8] {
    while let [b' ' | b'"', rest @ ..] | [rest @ .., b' ' | b'"' | b':'] = field {
        field = rest;
    }
    field
}

fn has_total_label<'a>(fields: impl Iterator<Item = &'a [u8]>) -> bool {
    let label = fields.map(bare).find(|field| !field.is_empty());
    label.is_some_and(|label| TOTALS.iter().any(|total| total.as_bytes().eq_ignore_ascii_case(label)))
}

/// The values of `last`, if it has no label of its own and adds up `rows`.
fn sums(table: &Table, rows: &[&Row], last: &Row, mark: Mark) -> Option<Vec<String>> {
    let values = table.values(last);
    let label = values[0].to_lowercase();
    let mut words = label.split(|sign: char| !sign.is_alphabetic());
    if !label.is_empty() && !words.any(|word| TOTALS.contains(&word) || ["all", "overall"].contains(&word)) {
        return None;
    }
    let spelling = Spelling::with_mark(mark);
    let number = |value: &String| match spelling.read(value).1 {
        Value::Integer(value) => Some(value as f64),
        Value::Float(value) => Some(value),
        _ => None,
    };
    let rows: Vec<Vec<String>> = rows.iter().map(|row| table.values(row)).collect();
    let adds_up = |(column, total): &(usize, f64)| {
        let parts = rows.iter().filter_map(|row| number(row.get(*column)?)).filter(|&part| part != 0.0);
        parts.clone().count() > 2 && (parts.sum::<f64>() - total).abs() < 1e-9 * total.abs()
    };
    let totals = values.iter().enumerate().filter_map(|(column, value)| Some((column, number(value)?)));
    let is_labelled_alike = rows.iter().any(|row| row[0] == values[0]);
    (!is_labelled_alike && 2 * totals.clone().filter(adds_up).count() >= totals.count().max(1))
        .then_some(values)
}

/// Where the last `count` lines that are not blank begin.
pub(crate) fn before_last_lines(text: &[u8], count: usize, delimiter: u8) -> usize {
    let (mut start, mut left) = (text.len(), count);
    for line in text.split_inclusive(|&byte| is_break(byte)).rev() {
        if left == 0 {
            break;
        }
        start -= line.len();
        left -= usize::from(!is_blank(line.trim_ascii(), delimiter));
    }
    start
}
