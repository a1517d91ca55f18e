//! Grouping fields into rows, and checking each row.

use super::comments::cut_trailing;
use super::dialect::Dialect;
use super::separators::{Found, find_ends};
use crate::error::Flaw;
use crate::index::{Index, Span};
use crate::masks::{count_lines, is_break, line_end};
use crate::{Fault, Kernel};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Indexes the complete rows of `text`, which ends with a line break if it `is_last`.
/// Comments are no rows, and nor is the `header` where joining files has repeated it.
pub(crate) fn index(
    text: &[u8],
    dialect: Dialect,
    header: &[u8],
    kernel: Kernel,
    is_last: bool,
    index: &mut Index,
) {
    let found = find_ends(text, dialect, kernel, false, &mut index.marks);
    let (end, is_cut_short) = match regular_rows(text, dialect, header, &found, index) {
        Some(end) => (end, false),
        None => irregular_rows(text, dialect, header, &found, index),
    };
    let mut consumed = skip_breaks(text, end);
    if consumed < text.len() && !is_cut_short {
        // Only the first line is given up, because the quote may be a stray among sound rows.
        match line_end(text, consumed) {
            Some(end) if dialect.comments.cover(&text[consumed..], true) => consumed = skip_breaks(text, end),
            end if is_last => {
                let end = end.unwrap_or(text.len());
                index.flaws.push(Flaw { start: consumed, end, fault: Fault::UnclosedQuote });
                consumed = skip_breaks(text, end);
            }
            _ => {}
        }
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

fn is_header(row: &[u8], header: &[u8]) -> bool {
    !header.is_empty() && row.strip_prefix(BYTE_ORDER_MARK).unwrap_or(row) == header
}

/// If every `width`th field ends a row and no other does, the fields need no rearranging.
fn regular_rows(
    text: &[u8],
    dialect: Dialect,
    header: &[u8],
    found: &Found,
    index: &mut Index,
) -> Option<usize> {
    let may_have_comment =
        dialect.comments.starter().is_some_and(|byte| memchr::memchr(byte, text).is_some());
    if !found.odd_quotes.bad_closers.is_empty() || may_have_comment {
        return None;
    }
    let ends = index.marks.as_slice().get(..found.rows * dialect.width)?;
    let rows = ends.chunks_exact(dialect.width);
    let (mut next, mut is_regular, mut may_have_header) = (0, true, false);
    let header_key = header.first().map_or(0, |&first| header.len() << 8 | usize::from(first));
    index.records.extend(rows.clone().enumerate().map(|(row, fields)| {
        let end = fields[dialect.width - 1] as usize;
        let mut start = std::mem::replace(&mut next, end + 1);
        let mut first = text[start];
        // Most rows start at once, with a value. Counted from a byte order mark, the bytes up to a space wrap round.
        let from_mark = |byte: u8| byte.wrapping_sub(BYTE_ORDER_MARK[0]);
        if from_mark(first) <= from_mark(b' ') || first == dialect.delimiter {
            start = skip_breaks(text, start);
            first = text.get(start).copied().unwrap_or(0);
            is_regular &= text.get(start..end).is_some_and(|row| !is_blank(row, dialect.delimiter));
            may_have_header |= first == BYTE_ORDER_MARK[0];
        }
        is_regular &= is_break(text[end]);
        may_have_header |= end.wrapping_sub(start) << 8 | usize::from(first) == header_key;
        Span::new(start, end, row * dialect.width)
    }));
    let has_spares = || rows.clone().any(|fields| has_spare_values(text, fields, dialect));
    if !is_regular || dialect.columns < dialect.width && has_spares() {
        return None;
    }
    if may_have_header {
        index.records.retain(|row| !is_header(&text[row.range()], header));
    }
    Some(next)
}

fn has_spare_values(text: &[u8], fields: &[u32], dialect: Dialect) -> bool {
    let Some(&[first, .., last]) = fields.get(dialect.columns - 1..) else { return false };
    let spare = &text[first as usize..last as usize];
    !spare.iter().all(|&byte| byte == dialect.delimiter || byte == b' ' || byte == dialect.quote)
}

/// Moves the fields of sound rows together, and notes what is wrong with the others.
/// Says where the rows end, and whether what follows must be scanned again.
fn irregular_rows(
    text: &[u8],
    dialect: Dialect,
    header: &[u8],
    found: &Found,
    index: &mut Index,
) -> (usize, bool) {
    index.records.clear();
    let (mut first, mut kept, mut previous_end) = (0, 0, 0);
    let mut bad_closers = &found.odd_quotes.bad_closers[..];
    for last in 0..index.marks.as_slice().len() {
        let ends = index.marks.as_mut_slice();
        let end = ends[last] as usize;
        if !is_break(text[end]) {
            continue;
        }
        let start = skip_breaks(text, previous_end);
        let first = std::mem::replace(&mut first, last + 1);
        previous_end = end;
        let bad_closer = bad_closers.first().copied().filter(|&at| at < end);
        if bad_closer.is_some() {
            bad_closers = &bad_closers[bad_closers.partition_point(|&at| at < end)..];
        }
        // A quoted line break might be the end of a block, so it must not make a row a misfit.
        let fits =
            last + 1 - first == dialect.width || text[start] == b'#' && line_end(text, start) < Some(end);
        let is_comment = dialect.comments.cover(&text[start..], fits);
        let count = if is_comment { 0 } else { cut_trailing(text, start, &mut ends[first..=last], dialect) };
        let fields = first..first + count;
        let values_end = ends[fields.clone()].last().map_or(start, |&end| end as usize);
        let is_misquoted = bad_closer.is_some_and(|at| at < values_end);
        let row = &text[start..values_end];
        if is_misquoted {
            let end = line_end(text, start).unwrap_or(end);
            index.flaws.push(Flaw { start, end, fault: Fault::TextAfterQuote });
        } else if is_blank(row, dialect.delimiter) || is_header(&text[start..end], header) {
        } else if count > dialect.width
            || count < dialect.width && !dialect.null_padding
            || has_spare_values(text, &ends[fields.clone()], dialect)
        {
            let expected = if count == dialect.width { dialect.columns } else { dialect.width };
            index.flaws.push(Flaw { start, end, fault: Fault::FieldCount { expected, found: count } });
        } else if count == dialect.width {
            ends.copy_within(fields, kept);
            index.records.push(Span::new(start, values_end, kept));
            kept += count;
        } else {
            // There is no room for a short row's missing fields but after all the others.
            index.records.push(Span::new(start, values_end, ends.len()));
            for field in first..first + dialect.width {
                index.marks.push(index.marks.as_slice()[field.min(fields.end - 1)]);
            }
        }
        // A stray quote, or one in a comment, may have swallowed the next lines. They are scanned again without it.
        let rest = if is_misquoted { start } else { values_end };
        if rest < end
            && let Some(line_end) = line_end(text, rest).filter(|&line_end| line_end < end)
        {
            return (line_end, true);
        }
    }
    (previous_end, false)
}
