//! Telling a plain log from a table.

use super::header::Verdict;
use super::table::{Hints, Table, kinds_of};
use super::top::Top;

/// Whether the file is lines of prose, of which `table` is only the best that could be made.
pub(super) fn is_log(table: &Table, top: &Top, hints: &Hints) -> bool {
    let options = hints.options;
    let is_told = hints.is_delimited || options.delimiter.is_some() || options.header.is_some();
    let Some(row) = table.rows.get(top.first_row).filter(|_| !is_told && top.verdict != Verdict::Header)
    else {
        return false;
    };
    let is_regular = top.width > 1 && top.misfits(table) == 0 && !table.has_bad_quotes;
    if is_regular && (table.dialect.delimiter == b'\t' || table.dialect.aligned) {
        return false;
    }
    let first = table.values(row).swap_remove(0);
    // The milliseconds of `10:00:00,123 INFO` are no second field.
    let has_milliseconds = matches!(
        table.line(row).get(first.len().saturating_sub(3)..),
        Some([b':', _, _, b',', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b' ' | b']', ..])
    );
    let is_typed = kinds_of(&first).is_typed();
    let is_entry =
        has_milliseconds || !is_typed && first.split_whitespace().count() > 2 && has_time(first.as_bytes());
    is_entry || hints.is_named_log && !is_regular && !(is_typed && top.width == 1)
}

/// Whether the text has the like of `9:05`, `203615` or `2024-01-31`.
fn has_time(text: &[u8]) -> bool {
    let form: Vec<u8> = text.iter().map(|&byte| if byte.is_ascii_digit() { b'0' } else { byte }).collect();
    ["0:00", "000000", "0000-00-00"].iter().any(|time| memchr::memmem::find(&form, time.as_bytes()).is_some())
}
