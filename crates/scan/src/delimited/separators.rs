//! Finding the delimiters and line breaks that are outside quotes.

use super::dialect::Dialect;
use super::quotes::{OddQuotes, Quoting, Strip};
use crate::kernel::{Kernel, Lanes, Pass};
use crate::masks::{Escapes, Follows, Positions, STRIP, Strips, is_break};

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
    pub odd_quotes: OddQuotes,
}

impl Pass for FindSeparators<'_> {
    type Output = Found;

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) -> Found {
        let Self { text, dialect, starts_in_quotes, ends } = self;
        let mut found = Found::default();
        let mut quoting = Quoting::new(starts_in_quotes);
        let (mut after_return, mut after_break) = (Follows(0), Follows(1));
        let mut escapes = Escapes::default();
        let [mut breaks, mut delimiters, mut quotes, mut inside] = [[0; STRIP]; 4];
        for (base, chunks) in Strips::of(text).iter() {
            let count = chunks.len().min(STRIP);
            for index in 0..count {
                breaks[index] = lanes.matches(&chunks[index], b"\n");
                delimiters[index] = lanes.matches(&chunks[index], &[dialect.delimiter]);
            }
            let mut lines = 0;
            if after_return.0 != 0 || lanes.holds(chunks, b'\r') {
                for index in 0..count {
                    let returns = lanes.matches(&chunks[index], b"\r");
                    lines += (returns | breaks[index] & !after_return.next(returns)).count_ones();
                    breaks[index] |= returns;
                }
            } else {
                lines = breaks[..count].iter().map(|feeds| feeds.count_ones()).sum();
            }
            found.lines += u64::from(lines);
            let has_quotes = dialect.quoting && (quoting.is_open() || lanes.holds(chunks, dialect.quote));
            if has_quotes {
                for index in 0..count {
                    quotes[index] = lanes.matches(&chunks[index], &[dialect.quote]);
                }
            }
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

            if has_quotes {
                let mut separators = [0; STRIP];
                for index in 0..count {
                    separators[index] = breaks[index] | delimiters[index];
                }
                let strip = Strip { base, count, quotes: &quotes, separators: &separators };
                if !quoting.pair_all(strip, &mut inside) {
                    quoting.pair_each(strip, text, dialect, &mut inside, &mut found.odd_quotes);
                }
                for index in 0..count {
                    breaks[index] &= !inside[index];
                    delimiters[index] &= !inside[index];
                }
            } else {
                quoting.pass(breaks[count - 1] | delimiters[count - 1]);
            }

            let mut rows = 0;
            for index in 0..count {
                let row_ends = breaks[index] & !after_break.next(breaks[index]);
                rows += row_ends.count_ones();
                delimiters[index] |= row_ends;
            }
            found.rows += rows as usize;
            ends.extend(lanes, &delimiters[..count], base);
        }
        // The padding of the last chunk matches a NUL delimiter.
        ends.truncate(ends.as_slice().partition_point(|&end| (end as usize) < text.len()));
        found
    }
}
