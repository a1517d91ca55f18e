//! Guessing where a row ends, from the middle of a file.

use super::dialect::Dialect;
use super::separators::find_ends;
use crate::Kernel;
use crate::masks::{Positions, is_break};

/// The first line break of `window` that ends a row.
///
/// The window may begin inside or outside quotes. Both are tried, and the reading with fewer
/// oddities wins. This is a guess: the split before it checks that it ends there.
pub(crate) fn first_row_end(window: &[u8], dialect: Dialect, kernel: Kernel) -> Option<usize> {
    let read = |starts_in_quotes| {
        let mut ends = Positions::default();
        let found = find_ends(window, dialect, kernel, starts_in_quotes, &mut ends);
        let ends = ends.as_slice();
        // What precedes the window is unknown, so a backslash is taken to escape what follows it.
        let ends_row =
            |&end: &u32| end > 0 && is_break(window[end as usize]) && window[end as usize - 1] != b'\\';
        let first = ends.iter().position(ends_row)?;
        let rows = ends[first + 1..].split_inclusive(|&end| is_break(window[end as usize]));
        let ragged = rows
            .rev()
            .skip(1)
            .filter(|row| row.len() > dialect.width || row.len() < dialect.width && !dialect.null_padding)
            .count();
        Some((ragged + found.odd_quotes.bad_closers.len() + found.odd_quotes.literal, ends[first] as usize))
    };
    let outside = read(false);
    if !dialect.quoting || outside.is_some_and(|(oddities, _)| oddities == 0) {
        return outside.map(|(_, end)| end);
    }
    [outside, read(true)].into_iter().flatten().min_by_key(|&(oddities, _)| oddities).map(|(_, end)| end)
}
