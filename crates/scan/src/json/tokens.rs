//! Finding the punctuation that is outside strings.

use crate::kernel::{Lanes, Pass};
use crate::masks::{Escapes, Positions, between_pairs, for_each_chunk, spread_last};

/// Appends the position of each `{}[]:,` to `tokens`, and returns the number of line feeds.
pub(super) struct FindTokens<'a> {
    pub text: &'a [u8],
    /// Whether line feeds end records. They are then tokens too, and end any open string.
    pub by_line: bool,
    pub tokens: &'a mut Positions,
}

impl Pass for FindTokens<'_> {
    type Output = u64;

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) -> u64 {
        // A local, so that its length lives in a register.
        let mut tokens = std::mem::take(self.tokens);
        let mut escapes = Escapes::default();
        let (mut in_string, mut lines) = (0, 0);
        let by_line = if self.by_line { u64::MAX } else { 0 };
        for_each_chunk!(self.text, |base, chunk| {
            let feeds = lanes.matches(chunk, b'\n');
            lines += u64::from(feeds.count_ones());
            let feeds = feeds & by_line;
            let quotes = lanes.matches(chunk, b'"') & !escapes.next(lanes.matches(chunk, b'\\'));
            let mut inside = between_pairs(quotes) ^ in_string;
            // A broken line must not turn the lines after it inside out.
            while inside & feeds != 0 {
                inside ^= u64::MAX << (inside & feeds).trailing_zeros();
            }
            in_string = spread_last(inside);
            let punctuation = lanes.matches(chunk, b'{')
                | lanes.matches(chunk, b'}')
                | lanes.matches(chunk, b'[')
                | lanes.matches(chunk, b']')
                | lanes.matches(chunk, b':')
                | lanes.matches(chunk, b',');
            tokens.extend(lanes, punctuation & !inside | feeds, base);
        });
        *self.tokens = tokens;
        lines
    }
}
