//! Finding the punctuation that is outside strings.

use crate::brackets::Brackets;
use crate::kernel::{Lanes, Pass};
use crate::masks::{Escapes, Positions, STRIP, Strips, between_pairs_of_each, spread_last};

/// Appends the position of each `{}[]:,` to `tokens`, and returns the number of line feeds.
pub(super) struct FindTokens<'a> {
    pub text: &'a [u8],
    /// Whether line feeds end records. They are then tokens too, and end any open string.
    pub by_line: bool,
    pub tokens: &'a mut Positions,
    pub brackets: &'a mut Brackets,
}

impl Pass for FindTokens<'_> {
    type Output = u64;

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) -> u64 {
        let mut escapes = Escapes::default();
        let (mut in_string, mut lines) = (0, 0);
        let by_line = if self.by_line { u64::MAX } else { 0 };
        let [mut feeds, mut quotes, mut backslashes, mut brackets, mut tokens, mut paired] = [[0; STRIP]; 6];
        for (base, chunks) in Strips::of(self.text).iter() {
            let count = chunks.len().min(STRIP);
            for index in 0..count {
                feeds[index] = lanes.matches(&chunks[index], b"\n");
                quotes[index] = lanes.matches(&chunks[index], b"\"");
                backslashes[index] = lanes.matches(&chunks[index], b"\\");
                brackets[index] = lanes.matches(&chunks[index], b"{}[]");
                tokens[index] = lanes.matches(&chunks[index], b":,");
            }
            for index in 0..count {
                quotes[index] &= !escapes.next(backslashes[index]);
                lines += u64::from(feeds[index].count_ones());
            }
            between_pairs_of_each(&quotes, &mut paired);
            for index in 0..count {
                let (mut inside, feeds) = (paired[index] ^ in_string, feeds[index] & by_line);
                // A broken line must not turn the lines after it inside out.
                while inside & feeds != 0 {
                    inside ^= u64::MAX << (inside & feeds).trailing_zeros();
                }
                in_string = spread_last(inside);
                brackets[index] = brackets[index] & !inside | feeds;
                tokens[index] = tokens[index] & !inside | brackets[index];
            }
            self.brackets.extend(
                lanes,
                &brackets[..count],
                &tokens[..count],
                self.tokens.as_slice().len(),
                base,
            );
            self.tokens.extend(lanes, &tokens[..count], base);
        }
        lines
    }
}
