//! Finding the delimiters and line breaks that are outside quotes.

use super::dialect::Dialect;
use crate::kernel::{Kernel, Lanes, Pass};
use crate::masks::{
    Escapes, Follows, Positions, STRIP, Strips, between_pairs, between_pairs_of_each, is_break, spread_last,
};

/// Appends the end of each field to `ends`. A run of line breaks ends one field, at its first byte.
pub(super) fn find_ends(
    text: &[u8],
    dialect: Dialect,
    kernel: Kernel,
    starts_in_quotes: bool,
    ends: &mut Positions,
) -> Found {
    let found = kernel.run(FindSeparators { text, dialect, starts_in_quotes, ends });
    if dialect.aligned {
        join_spaces(text, ends);
    }
    found
}

/// Keeps only the first space of each run, and none at the start or end of a line. The others become padding.
fn join_spaces(text: &[u8], ends: &mut Positions) {
    let (all, mut kept) = (ends.as_mut_slice(), 0_usize);
    for index in 0..all.len() {
        let end = all[index] as usize;
        let before = end.checked_sub(1).map_or(b'\n', |at| text[at]);
        if text[end] == b' ' && (before == b' ' || is_break(before)) {
            continue;
        }
        let follows_space = all[..kept].last().is_some_and(|&previous| text[previous as usize] == b' ');
        kept -= usize::from(before == b' ' && follows_space);
        all[kept] = end as u32;
        kept += 1;
    }
    ends.truncate(kept);
}

struct FindSeparators<'a> {
    text: &'a [u8],
    dialect: Dialect,
    starts_in_quotes: bool,
    ends: &'a mut Positions,
}

#[derive(Default)]
pub(super) struct Found {
    /// How many of the ends also end a row.
    pub rows: usize,
    pub lines: u64,
    /// Where text follows a closing quote.
    pub bad_closers: Vec<usize>,
    /// Quotes in the middle of unquoted fields, which are ordinary characters.
    pub literal_quotes: usize,
}

impl Pass for FindSeparators<'_> {
    type Output = Found;

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) -> Found {
        let Self { text, dialect, starts_in_quotes, ends } = self;
        let mut found = Found::default();
        let mut in_quotes = if starts_in_quotes { u64::MAX } else { 0 };
        let (mut after_separator, mut after_break) = (Follows(1), Follows(1));
        let (mut after_return, mut after_closer) = (Follows(0), Follows(0));
        let mut escapes = Escapes::default();
        let [mut feeds, mut returns, mut breaks, mut delimiters, mut quotes, mut paired] = [[0; STRIP]; 6];
        for (base, chunks) in Strips::of(text).iter() {
            let count = chunks.len().min(STRIP);
            for index in 0..count {
                feeds[index] = lanes.matches(&chunks[index], b"\n");
                returns[index] = lanes.matches(&chunks[index], b"\r");
                delimiters[index] = lanes.matches(&chunks[index], &[dialect.delimiter]);
                quotes[index] = lanes.matches(&chunks[index], &[dialect.quote]);
            }
            let mut lines = 0;
            for index in 0..count {
                lines += (returns[index] | feeds[index] & !after_return.next(returns[index])).count_ones();
                breaks[index] = feeds[index] | returns[index];
            }
            found.lines += u64::from(lines);
            if dialect.backslash_escapes {
                for index in 0..count {
                    let plain = !escapes.next(lanes.matches(&chunks[index], b"\\"));
                    quotes[index] &= plain;
                    if dialect.escapes_unquoted {
                        breaks[index] &= plain;
                        delimiters[index] &= plain;
                    }
                }
            }

            let any_quotes = quotes[..count].iter().fold(0, |all, quotes| all | quotes);
            if dialect.quoting && any_quotes | in_quotes | after_closer.0 != 0 {
                between_pairs_of_each(&quotes, &mut paired);
                for index in 0..count {
                    let (base, mut quotes) = (base + 64 * index, quotes[index]);
                    let separators = breaks[index] | delimiters[index];
                    let field_starts = after_separator.next(separators);
                    let mut inside = paired[index] ^ in_quotes;
                    // An opening quote starts a field, or is the second of a doubled pair.
                    if quotes & inside & !(field_starts | after_closer.peek(quotes)) != 0 {
                        let may_open = field_starts | after_closer.0;
                        let real = real_quotes((text, base), quotes, may_open, in_quotes != 0, dialect);
                        found.literal_quotes += (quotes ^ real).count_ones() as usize;
                        quotes = real;
                        inside = between_pairs(quotes) ^ in_quotes;
                    }
                    in_quotes = spread_last(inside);
                    let unexpected = after_closer.next(quotes & !inside) & !(separators | quotes);
                    if unexpected != 0 {
                        note_bad_closers(text, base, unexpected, dialect.delimiter, &mut found.bad_closers);
                    }
                    breaks[index] &= !inside;
                    delimiters[index] &= !inside;
                }
            } else {
                after_separator.next(breaks[count - 1] | delimiters[count - 1]);
            }

            let mut rows = 0;
            for index in 0..count {
                let row_ends = breaks[index] & !after_break.next(breaks[index]);
                rows += row_ends.count_ones();
                delimiters[index] |= row_ends;
            }
            found.rows += rows as usize;
            ends.extend::<8>(lanes, &delimiters[..count], base);
        }
        // The padding of the last chunk matches a NUL delimiter.
        ends.truncate(ends.as_slice().partition_point(|&end| (end as usize) < text.len()));
        found
    }
}

/// Those of a chunk's quotes that open or close a field, decided one by one.
#[inline(never)]
fn real_quotes(
    (text, base): (&[u8], usize),
    mut quotes: u64,
    mut may_open: u64,
    mut inside: bool,
    dialect: Dialect,
) -> u64 {
    let mut real = 0;
    while quotes != 0 {
        let quote = quotes & quotes.wrapping_neg();
        quotes ^= quote;
        let after_padding = || {
            let before = text[..base + quote.trailing_zeros() as usize].iter().rfind(|&&byte| byte != b' ');
            before.is_none_or(|&byte| byte == dialect.delimiter || is_break(byte))
        };
        if inside {
            may_open |= quote << 1;
        } else if may_open & quote == 0 && !(dialect.padded && after_padding()) {
            continue;
        }
        real |= quote;
        inside = !inside;
    }
    real
}

/// Spaces may stand between a closing quote and the separator. Nothing else may.
#[cold]
fn note_bad_closers(text: &[u8], base: usize, mut followers: u64, delimiter: u8, bad: &mut Vec<usize>) {
    while followers != 0 {
        let at = base + followers.trailing_zeros() as usize;
        followers &= followers - 1;
        let next = text.get(at..).unwrap_or_default().iter().find(|&&byte| byte != b' ');
        if next.is_some_and(|&byte| byte != delimiter && !is_break(byte)) {
            bad.push(at);
        }
    }
}
