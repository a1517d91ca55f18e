//! The bit tricks that both scanners share.

use crate::kernel::Lanes;

/// Chunks of 64 bytes that go through each step together.
///
/// A short loop for each step keeps the processor's units busy, where one long loop would have them wait for each
/// other, and lets the compiler work on several masks at once.
pub(crate) const STRIP: usize = 32;

/// Masks with this many set bits on average are dense.
const DENSE_BITS: usize = 3;

/// A mask for each chunk of a strip.
pub(crate) type Masks = [u64; STRIP];

/// Text as strips of chunks, the last chunk padded with zeros.
pub(crate) struct Strips<'a> {
    whole: &'a [[u8; 64]],
    last: [[u8; 64]; 1],
}

impl<'a> Strips<'a> {
    #[inline(always)]
    pub fn of(text: &'a [u8]) -> Self {
        let (whole, rest) = text.as_chunks();
        let mut last = [0; 64];
        last[..rest.len()].copy_from_slice(rest);
        Self { whole, last: [last] }
    }

    /// Each strip, with the position of its first byte.
    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = (usize, &[[u8; 64]])> {
        let whole = (0..).step_by(64 * STRIP).zip(self.whole.chunks(STRIP));
        whole.chain([(64 * self.whole.len(), &self.last[..])])
    }
}

/// Sets the bits from each odd set bit up to, and not including, the next one.
///
/// ```text
/// text     a,"b,c",d
/// quotes   ..1...1..
/// result   ..1111...
/// ```
#[inline(always)]
pub(crate) fn between_pairs(mut bits: u64) -> u64 {
    for shift in [1, 2, 4, 8, 16, 32] {
        bits ^= bits << shift;
    }
    bits
}

#[inline(always)]
pub(crate) fn between_pairs_of_each(masks: &Masks, between: &mut Masks) {
    for (between, &mask) in between.iter_mut().zip(masks) {
        *between = between_pairs(mask);
    }
}

/// All ones if the last bit is set, else zero.
#[inline(always)]
pub(crate) fn spread_last(bits: u64) -> u64 {
    ((bits as i64) >> 63) as u64
}

/// Moves masks one byte on, carrying the last bit from chunk to chunk.
#[derive(Clone, Copy)]
pub(crate) struct Follows(pub u64);

impl Follows {
    #[inline(always)]
    pub fn peek(self, bits: u64) -> u64 {
        bits << 1 | self.0
    }

    #[inline(always)]
    pub fn next(&mut self, bits: u64) -> u64 {
        let moved = self.peek(bits);
        self.0 = bits >> 63;
        moved
    }
}

/// Finds the bytes that a backslash escapes.
#[derive(Default)]
pub(crate) struct Escapes {
    first_is_escaped: u64,
}

impl Escapes {
    /// A run of backslashes escapes the byte after it if the run is odd, that is, if the run's start
    /// and that byte are at positions of different parity. Adding a run's first bit to the run
    /// carries to the byte after it. Backslashes that are themselves escaped are not reported.
    ///
    /// ```text
    /// text     \"\\"\\\"
    /// result   .1......1
    /// ```
    #[inline(always)]
    pub fn next(&mut self, backslashes: u64) -> u64 {
        const EVEN: u64 = 0x5555_5555_5555_5555;
        let carried = self.first_is_escaped;
        let runs = backslashes & !carried;
        let starts = runs & !(runs << 1);
        let after_even_start = runs.wrapping_add(starts & EVEN) & !runs;
        let (sum, overflowed) = runs.overflowing_add(starts & !EVEN);
        self.first_is_escaped = u64::from(overflowed);
        (after_even_start & !EVEN) | (sum & !runs & EVEN) | carried
    }
}

/// A reusable list of byte positions, filled a mask at a time.
#[derive(Debug, Default)]
pub(crate) struct Positions {
    slots: Vec<u32>,
    len: usize,
}

impl Positions {
    /// Adds the set bits of consecutive masks, the first of which is at `base`.
    #[inline(always)]
    pub fn extend(&mut self, lanes: impl Lanes, masks: &[u64], base: usize) {
        // The text so far is the guide to what follows.
        if self.len >= base / 64 * DENSE_BITS {
            self.extend_as::<true>(lanes, masks, base);
        } else {
            self.extend_as::<false>(lanes, masks, base);
        }
    }

    #[inline(always)]
    fn extend_as<const DENSE: bool>(&mut self, lanes: impl Lanes, masks: &[u64], base: usize) {
        if self.slots.len() < self.len + 64 * STRIP {
            self.grow();
        }
        let (slots, mut len, mut base) = (&mut self.slots[..], self.len, base as u32);
        for &mask in masks {
            if let Some(out) = slots[len..].first_chunk_mut() {
                lanes.positions::<DENSE>(mask, base, out);
            }
            (len, base) = (len + mask.count_ones() as usize, base.wrapping_add(64));
        }
        self.len = len;
    }

    #[cold]
    fn grow(&mut self) {
        self.slots.resize(self.len + self.len / 4 + 64 * STRIP, 0);
    }

    pub fn push(&mut self, position: u32) {
        if self.slots.len() == self.len {
            self.grow();
        }
        self.slots[self.len] = position;
        self.len += 1;
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    #[inline]
    pub fn as_slice(&self) -> &[u32] {
        &self.slots[..self.len]
    }

    pub fn as_mut_slice(&mut self) -> &mut [u32] {
        &mut self.slots[..self.len]
    }
}

#[inline(always)]
pub(crate) fn is_break(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

/// Counts LF, CRLF and lone CR.
pub(crate) fn count_lines(text: &[u8]) -> u64 {
    let lone_returns = memchr::memchr_iter(b'\r', text).filter(|&at| text.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', text).count() + lone_returns.count()) as u64
}

/// Where the line that holds `from` ends.
pub(crate) fn line_end(text: &[u8], from: usize) -> Option<usize> {
    memchr::memchr2(b'\n', b'\r', &text[from..]).map(|at| from + at)
}

/// Where the line after the one that holds `from` starts.
pub(crate) fn next_line(text: &[u8], from: usize) -> Option<usize> {
    line_end(text, from).map(|end| end + 1 + usize::from(text[end..].starts_with(b"\r\n")))
}
