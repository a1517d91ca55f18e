//! Finding a file's decimal mark.

use super::table::{Row, Table};
use crate::values::{Kinds, Mark, Spelling};

/// Rows that are read even if the first shows a mark, since another column may show the other.
const ROWS_READ: usize = 24;
/// How far to read for a value that settles the like of `1,234`.
const FARTHEST_BYTES: usize = 128 << 10;

/// The mark that the columns of numbers in `rows` show. `None` asks for more rows.
pub(super) fn find(table: &Table, rows: &[&Row], may_read_on: bool) -> Option<Mark> {
    let delimiter = table.dialect.delimiter;
    // Between commas, a decimal comma needs quotes.
    let may_show_comma = |field: &[u8]| field.contains(&b',') && field.iter().any(u8::is_ascii_digit);
    if delimiter == b','
        && (memchr::memchr(table.dialect.quote, table.text).is_none()
            || !rows.iter().any(|row| table.written(row).any(may_show_comma)))
    {
        return Some(Mark::Only('.'));
    }
    let (spelling, mut scratch) = (Spelling::with_mark(Mark::Unknown), String::new());
    let mut columns = vec![Kinds::NONE; table.usual_width];
    let shown = |columns: &[Kinds]| {
        let numbers = columns.iter().filter(|seen| seen.has(Kinds::NUMBER) && !seen.has(Kinds::TEXT));
        numbers.fold(Kinds::NONE, |all, &seen| all | seen)
    };
    for (index, rows) in rows.chunks(ROWS_READ).enumerate() {
        for row in rows.iter().filter(|row| table.fits(row, table.usual_width)) {
            for (seen, field) in columns.iter_mut().zip(table.written(row)) {
                if seen.has(Kinds::TEXT) || index > 0 && memchr::memchr2(b'.', b',', field).is_none() {
                    continue;
                }
                let field = String::from_utf8_lossy(field);
                let kinds = spelling.read(table.dialect.value(&field, &mut scratch)).0;
                // Between commas, `1.234.567` alone is more often a code.
                let is_code = delimiter == b',' && kinds.has(Kinds::COMMA) && !field.contains(',');
                *seen |= kinds.when(!is_code);
            }
        }
        if shown(&columns).has(Kinds::POINT | Kinds::COMMA) {
            break;
        }
    }
    let shown = shown(&columns);
    Some(match (shown.has(Kinds::POINT), shown.has(Kinds::COMMA)) {
        (false, true) => Mark::Shown(','),
        _ if delimiter == b',' => Mark::Only('.'),
        (true, false) => Mark::Shown('.'),
        (true, true) => Mark::Unknown,
        _ if shown.has(Kinds::EITHER_MARK) && may_read_on && table.text.len() < FARTHEST_BYTES => {
            return None;
        }
        // Semicolons are chosen where commas are decimal marks, but not only there.
        _ if delimiter == b';' => Mark::Unknown,
        _ => Mark::LikelyPoint,
    })
}
