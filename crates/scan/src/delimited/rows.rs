//! Grouping fields into rows, and checking each row.

use super::Dialect;
use super::separators::{FindSeparators, Found};
use crate::error::Flaw;
use crate::index::{Index, Span};
use crate::masks::{count_lines, is_break, line_end};
use crate::{Fault, Kernel};

/// Indexes the complete rows of `text`, which ends with a line break if it `is_last`.
pub(crate) fn index(text: &[u8], dialect: Dialect, kernel: Kernel, is_last: bool, index: &mut Index) {
    let found = kernel.run(FindSeparators { text, dialect, starts_in_quotes: false, ends: &mut index.marks });
    let end = regular_rows(text, dialect, &found, index).unwrap_or_else(|| {
        index.records.clear();
        irregular_rows(text, dialect, &found, index)
    });
    let mut consumed = skip_breaks(text, end);
    let is_cut_short =
        index.flaws.last().is_some_and(|flaw| flaw.end == end && flaw.fault == Fault::TextAfterQuote);
    if is_last && consumed < text.len() && !is_cut_short {
        // Only the first line is given up, because the quote may be a stray among sound rows.
        let end = line_end(text, consumed).unwrap_or(text.len());
        index.flaws.push(Flaw { start: consumed, end, fault: Fault::UnclosedQuote });
        consumed = skip_breaks(text, end);
    }
    // The other half of a CRLF may be in the next block.
    if !is_last && consumed == text.len() && text.ends_with(b"\r") {
        consumed -= 1;
    }
    index.consumed = consumed;
    index.lines = found.lines - count_lines(&text[consumed..]);
}

#[inline(always)]
pub(super) fn skip_breaks(text: &[u8], mut at: usize) -> usize {
    while text.get(at).is_some_and(|&byte| is_break(byte)) {
        at += 1;
    }
    at
}

/// A row of nothing but delimiters and spaces, as spreadsheets save an empty one.
#[inline(always)]
pub(super) fn is_blank(row: &[u8], delimiter: u8) -> bool {
    row.iter().all(|&byte| byte == delimiter || byte == b' ' || byte == b'\t')
}

/// If every `width`th field ends a row and no other does, the fields need no rearranging.
fn regular_rows(text: &[u8], dialect: Dialect, found: &Found, index: &mut Index) -> Option<usize> {
    if !found.bad_closers.is_empty() {
        return None;
    }
    let ends = index.marks.as_slice().get(..found.rows * dialect.width)?;
    let rows = ends.chunks_exact(dialect.width);
    let (mut next, mut is_regular) = (0, true);
    index.records.extend(rows.clone().enumerate().map(|(row, fields)| {
        let end = fields[dialect.width - 1] as usize;
        let mut start = std::mem::replace(&mut next, end + 1);
        // Most rows start at once, with a value.
        if text[start] <= b' ' || text[start] == dialect.delimiter {
            start = skip_breaks(text, start);
            is_regular &= text.get(start..end).is_some_and(|row| !is_blank(row, dialect.delimiter));
        }
        is_regular &= is_break(text[end]);
        Span::new(start, end, row * dialect.width)
    }));
    let has_spares = || rows.clone().any(|fields| has_spare_values(text, fields, dialect));
    (is_regular && !(dialect.columns < dialect.width && has_spares())).then_some(next)
}

fn has_spare_values(text: &[u8], fields: &[u32], dialect: Dialect) -> bool {
    let spare = &text[fields[dialect.columns - 1] as usize..fields[dialect.width - 1] as usize];
    !spare.iter().all(|&byte| byte == dialect.delimiter || byte == b' ' || byte == b'"')
}

/// Moves the fields of sound rows together, and notes what is wrong with the others.
fn irregular_rows(text: &[u8], dialect: Dialect, found: &Found, index: &mut Index) -> usize {
    let ends = index.marks.as_mut_slice();
    let (mut first, mut kept, mut previous_end) = (0, 0, 0);
    let mut bad_closers = &found.bad_closers[..];
    for last in 0..ends.len() {
        let end = ends[last] as usize;
        if !is_break(text[end]) {
            continue;
        }
        let start = skip_breaks(text, previous_end);
        let fields = std::mem::replace(&mut first, last + 1)..last + 1;
        previous_end = end;
        let count = fields.len();
        if bad_closers.first().is_some_and(|&at| at < end) {
            bad_closers = &bad_closers[bad_closers.partition_point(|&at| at < end)..];
            let first_line_end = line_end(text, start).unwrap_or(end);
            index.flaws.push(Flaw { start, end: first_line_end, fault: Fault::TextAfterQuote });
            if first_line_end < end {
                // A stray quote swallowed the next lines. They are scanned again without it.
                return first_line_end;
            }
        } else if is_blank(&text[start..end], dialect.delimiter) {
            continue;
        } else if count != dialect.width || has_spare_values(text, &ends[fields.clone()], dialect) {
            let expected = if count == dialect.width { dialect.columns } else { dialect.width };
            index.flaws.push(Flaw { start, end, fault: Fault::FieldCount { expected, found: count } });
        } else {
            ends.copy_within(fields, kept);
            index.records.push(Span::new(start, end, kept));
            kept += count;
        }
    }
    previous_end
}
