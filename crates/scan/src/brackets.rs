//! Pairing each opening bracket of JSON with its closing one, so that a nested value is passed over in one step.

use crate::kernel::Lanes;
use crate::limits::MAX_JSON_DEPTH;
use crate::masks::Positions;

/// The few tokens of a block that are brackets, or line feeds that end records.
#[derive(Debug, Default)]
pub(crate) struct Brackets {
    positions: Positions,
    /// For each chunk of 64 bytes, which of them are tokens, and how many tokens precede it.
    chunks: Vec<(u64, usize)>,
    /// By the number of a token that opens within a sound record, the number of the one that closes it.
    pub closers: Vec<u32>,
    /// The open brackets: each token's number, and its byte in the low bits.
    open: Vec<usize>,
    /// How many of `positions` are behind the records so far.
    passed: usize,
}

/// How an object ends.
pub(crate) enum Ending {
    /// It opens at this token, and closes at this position.
    Closed { token: usize, position: usize },
    /// The byte at this position shows that it is broken.
    Broken(usize),
    /// It is still open at the end of the block.
    Open,
}

impl Brackets {
    pub fn clear(&mut self) {
        self.positions.truncate(0);
        self.chunks.clear();
        self.passed = 0;
    }

    #[inline(always)]
    pub(crate) fn extend(
        &mut self,
        lanes: impl Lanes,
        brackets: &[u64],
        tokens: &[u64],
        mut before: usize,
        base: usize,
    ) {
        self.positions.extend(lanes, brackets, base);
        let first = self.chunks.len();
        self.chunks.resize(first + tokens.len(), (0, 0));
        for (chunk, &mask) in self.chunks[first..].iter_mut().zip(tokens) {
            *chunk = (mask, before);
            before += mask.count_ones() as usize;
        }
        if self.closers.len() < before {
            self.closers.resize(before + before / 4, 0);
        }
    }

    /// Pairs the brackets of the object at `start`, which is after all that were paired before.
    #[inline(always)]
    pub(crate) fn pair(&mut self, text: &[u8], start: usize) -> Ending {
        let (positions, chunks) = (self.positions.as_slice(), &self.chunks[..]);
        let number = |position: usize| {
            let (tokens, before) = chunks[position / 64];
            before + (tokens & ((1 << (position % 64)) - 1)).count_ones() as usize
        };
        while positions.get(self.passed).is_some_and(|&position| (position as usize) <= start) {
            self.passed += 1;
        }
        self.open.resize(MAX_JSON_DEPTH + 2, 0);
        let (open, closers, token) = (&mut self.open[..], &mut self.closers[..], number(start));
        open[1] = token << 8 | usize::from(b'{');
        let mut depth = 1;
        // No branch depends on the kind of bracket, which is hard to predict.
        for (passed, &position) in (self.passed + 1..).zip(&positions[self.passed..]) {
            let (position, innermost) = (position as usize, open[depth]);
            let (byte, number) = (text[position], number(position));
            // Every bracket inside it writes here, and the one that closes it writes last.
            closers[innermost >> 8] = number as u32;
            open[depth + 1] = number << 8 | usize::from(byte);
            let (opens, closes) = (byte | 0x20 == b'{', byte == innermost as u8 + 2);
            depth = depth + usize::from(opens) - usize::from(closes);
            if (opens == closes) | (depth.wrapping_sub(1) >= MAX_JSON_DEPTH) {
                self.passed = passed;
                return if depth == 0 {
                    Ending::Closed { token, position }
                } else {
                    Ending::Broken(position)
                };
            }
        }
        Ending::Open
    }
}
