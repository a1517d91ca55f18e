//! Finding the bytes that are inside quoted fields.

use super::dialect::Dialect;
use crate::masks::{Follows, Masks, STRIP, between_pairs, between_pairs_of_each, is_break, spread_last};

/// The first `count` masks of each kind, for the text from `base` on.
#[derive(Clone, Copy)]
pub(super) struct Strip<'a> {
    pub base: usize,
    pub count: usize,
    pub quotes: &'a Masks,
    /// Delimiters and line breaks, quoted or not.
    pub separators: &'a Masks,
}

#[derive(Default)]
pub(super) struct OddQuotes {
    /// Where text follows a closing quote.
    pub bad_closers: Vec<usize>,
    /// Quotes in the middle of unquoted fields, which are ordinary characters.
    pub literal: usize,
}

/// What one strip hands on to the next.
#[derive(Clone, Copy)]
pub(super) struct Quoting {
    /// All ones or zero.
    in_quotes: u64,
    after_separator: Follows,
    after_closer: Follows,
}

impl Quoting {
    #[inline(always)]
    pub fn new(is_inside: bool) -> Self {
        let in_quotes = if is_inside { u64::MAX } else { 0 };
        Self { in_quotes, after_separator: Follows(1), after_closer: Follows(0) }
    }

    /// Whether even a strip with no quotes must be looked at.
    #[inline(always)]
    pub fn is_open(self) -> bool {
        self.in_quotes | self.after_closer.0 != 0
    }

    /// Goes past any other such strip.
    #[inline(always)]
    pub fn pass(&mut self, last_separators: u64) {
        self.after_separator.next(last_separators);
    }

    /// Pairs each quote with the next, with no branch. If one then is not at the edge of a field, it gives up.
    #[inline(always)]
    pub fn pair_all(&mut self, strip: Strip, inside: &mut Masks) -> bool {
        let (count, mut next, mut odd) = (strip.count.min(STRIP), *self, 0);
        between_pairs_of_each(strip.quotes, inside);
        for inside in &mut inside[..count] {
            (*inside, next.in_quotes) = (*inside ^ next.in_quotes, next.in_quotes ^ spread_last(*inside));
        }
        for ((&inside, &quotes), &separators) in
            inside[..count].iter().zip(strip.quotes).zip(strip.separators)
        {
            let after_closer = next.after_closer.next(quotes & !inside);
            // An opening quote starts a field, or is the second of a doubled pair.
            odd |= quotes & inside & !(next.after_separator.next(separators) | after_closer);
            odd |= after_closer & !(separators | quotes);
        }
        if odd == 0 {
            *self = next;
        }
        odd == 0
    }

    /// Pairs only the quotes that open or close a field.
    #[inline(always)]
    pub fn pair_each(
        &mut self,
        strip: Strip,
        text: &[u8],
        dialect: Dialect,
        inside: &mut Masks,
        odd: &mut OddQuotes,
    ) {
        for (index, inside) in inside.iter_mut().enumerate().take(strip.count) {
            let (base, separators) = (strip.base + 64 * index, strip.separators[index]);
            let (mut quotes, field_starts) = (strip.quotes[index], self.after_separator.next(separators));
            *inside = between_pairs(quotes) ^ self.in_quotes;
            if quotes & *inside & !(field_starts | self.after_closer.peek(quotes)) != 0 {
                let may_open = field_starts | self.after_closer.0;
                let real = real_quotes((text, base), quotes, may_open, self.in_quotes != 0, dialect);
                odd.literal += (quotes ^ real).count_ones() as usize;
                quotes = real;
                *inside = between_pairs(quotes) ^ self.in_quotes;
            }
            self.in_quotes = spread_last(*inside);
            let unexpected = self.after_closer.next(quotes & !*inside) & !(separators | quotes);
            if unexpected != 0 {
                note_bad_closers(text, base, unexpected, dialect.delimiter, &mut odd.bad_closers);
            }
        }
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
