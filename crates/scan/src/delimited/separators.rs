//! Finding the delimiters and line breaks that are outside quotes.

use super::Dialect;
use crate::kernel::{Lanes, Pass};
use crate::masks::{Escapes, Follows, Positions, between_pairs, for_each_chunk, is_break, spread_last};

/// Appends the end of each field to `ends`. A run of line breaks ends one field, at its first byte.
pub(super) struct FindSeparators<'a> {
    pub text: &'a [u8],
    pub dialect: Dialect,
    pub starts_in_quotes: bool,
    pub ends: &'a mut Positions,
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
        let Self { text, dialect, starts_in_quotes, ends: out } = self;
        // A local, so that its length lives in a register.
        let mut ends = std::mem::take(out);
        let mut found = Found::default();
        let (mut rows, mut lines) = (0, 0);
        let mut in_quotes = if starts_in_quotes { u64::MAX } else { 0 };
        let (mut after_separator, mut after_break) = (Follows(1), Follows(1));
        let (mut after_return, mut after_closer) = (Follows(0), Follows(0));
        let mut escapes = Escapes::default();
        let quoting = if dialect.quoting { u64::MAX } else { 0 };
        for_each_chunk!(text, |base, chunk| {
            let (feeds, returns) = (lanes.matches(chunk, b'\n'), lanes.matches(chunk, b'\r'));
            lines += u64::from((returns | feeds & !after_return.next(returns)).count_ones());
            let mut breaks = feeds | returns;
            let mut delimiters = lanes.matches(chunk, dialect.delimiter);
            let mut quotes = lanes.matches(chunk, b'"') & quoting;
            if dialect.backslash_escapes {
                let plain = !escapes.next(lanes.matches(chunk, b'\\'));
                (breaks, delimiters, quotes) = (breaks & plain, delimiters & plain, quotes & plain);
            }
            let separators = breaks | delimiters;
            let field_starts = after_separator.next(separators);
            let mut inside = between_pairs(quotes) ^ in_quotes;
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
            let breaks = breaks & !inside;
            let row_ends = breaks & !after_break.next(breaks);
            rows += row_ends.count_ones() as usize;
            ends.extend(lanes, delimiters & !inside | row_ends, base);
        });
        // The padding of the last chunk matches a NUL delimiter.
        ends.truncate(ends.as_slice().partition_point(|&end| (end as usize) < text.len()));
        *out = ends;
        Found { rows, lines, ..found }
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
