//! Inflating Snappy, which takes most of the time of a Parquet scan.
//!
//! A stream is a row of elements: literals, and copies of earlier output. The `snap` crate, which the tests compare this
//! with, branches on each. Here text is copied with no branch, and a 64-bit number is put together in a register.

use std::hint::select_unpredictable;
use std::ptr::copy;

use super::header::varint;

/// A short element is copied in one piece of this size at most, with whatever follows it.
const SHORT_BYTES: usize = 64;
/// The furthest that a short element, or the tag after it, reaches from its own tag.
const REACH: usize = SHORT_BYTES + 2;
/// The most that one stored byte stands for, rounded up: a copy of 64 bytes takes three.
const MOST_GROWTH: usize = 22;
/// How many elements pass at most before numbers are looked for again.
const LONGEST_BURST: usize = 255;

#[derive(Clone, Copy)]
struct Tag {
    /// More than [`SHORT_BYTES`] unless the element is short: with its length in the tag, and an offset of 16 bits.
    length: u8,
    /// A copy's offset is the bits of `mask` of the two bytes after the tag, and these. A literal's is 0.
    high: u16,
    mask: u16,
}

static TAGS: [Tag; 256] = {
    let (mut tags, mut tag) = ([Tag { length: u8::MAX, high: 0, mask: 0 }; 256], 0);
    while tag < 256 {
        let upper = (tag >> 2) as u8;
        match tag & 3 {
            0 if upper < 60 => tags[tag].length = upper + 1,
            1 => tags[tag] = Tag { length: 4 + (upper & 7), high: (upper as u16 >> 3) << 8, mask: 0xff },
            2 => tags[tag] = Tag { length: upper + 1, high: 0, mask: 0xffff },
            _ => {}
        }
        tag += 1;
    }
    tags
};

/// Appends the `length` bytes that `stored` stands for. `None` if it is damaged, or has another length.
pub(super) fn inflate(mut stored: &[u8], length: usize, page: &mut Vec<u8>) -> Option<()> {
    if varint(&mut stored)? != length as u64 || length / MOST_GROWTH > stored.len() {
        return None;
    }
    page.reserve_exact(length + 2 * SHORT_BYTES);
    let (start, end) = (page.len(), page.len() + length);
    while !stored.is_empty() {
        short_elements(&mut stored, page, start, length);
        any_element(&mut stored, page, start, end)?;
    }
    (page.len() == end).then_some(())
}

/// The output began at `start`, and may not pass `end`.
fn any_element(stored: &mut &[u8], page: &mut Vec<u8>, start: usize, end: usize) -> Option<()> {
    let (tag, room) = (usize::from(*stored.split_off_first()?), end.checked_sub(page.len())?);
    let mut number = |bytes: usize| {
        Some(stored.split_off(..bytes)?.iter().rev().fold(0, |all, &byte| all << 8 | usize::from(byte)))
    };
    let (length, offset) = match tag & 3 {
        0 => {
            let length = if tag >> 2 < 60 { tag >> 2 } else { number((tag >> 2) - 59)? };
            page.extend_from_slice(stored.split_off(..=length).filter(|_| length < room)?);
            return Some(());
        }
        1 => (4 + (tag >> 2 & 7), tag >> 5 << 8 | number(1)?),
        kind => ((tag >> 2) + 1, number(if kind == 2 { 2 } else { 4 })?),
    };
    if !(1..=page.len() - start).contains(&offset) || length > room {
        return None;
    }
    let (from, end) = (page.len() - offset, page.len() + length);
    while page.len() < end {
        page.extend_from_within(from..page.len().min(from + end - page.len()));
    }
    Some(())
}

/// Goes on until an element is not short or not sound, or either end is near. It leaves some of `stored`.
#[allow(unsafe_code, reason = "zeroing the page and checking each access would take half as long again")]
fn short_elements(stored: &mut &[u8], page: &mut Vec<u8>, start: usize, length: usize) {
    let (limit, filled) = (stored.len().saturating_sub(REACH), page.len() - start);
    assert!(page.capacity() >= start + length + 2 * SHORT_BYTES);
    // SAFETY: `start` is within the page. The cursor's promises hold by the lines above, and it keeps them.
    let read = unsafe {
        let output = page.as_mut_ptr().add(start);
        let mut cursor = Cursor { input: stored.as_ptr(), read: 0, limit, output, filled, length };
        cursor.run();
        page.set_len(start + cursor.filled);
        cursor.read
    };
    *stored = &stored[read..];
}

/// `input` has [`REACH`] bytes past `limit`, unless that is 0. `output` has room for twice [`SHORT_BYTES`] past `length`,
/// and its first `filled` bytes have been written.
struct Cursor {
    input: *const u8,
    read: usize,
    limit: usize,
    output: *mut u8,
    filled: usize,
    length: usize,
}

#[allow(unsafe_code, reason = "see `short_elements`")]
impl Cursor {
    #[inline(always)]
    fn has_room(&self) -> bool {
        self.read < self.limit && self.filled < self.length
    }

    #[inline(always)]
    fn run(&mut self) {
        let mut burst = 0;
        loop {
            let before = self.filled;
            self.numbers::<1>();
            self.numbers::<2>();
            self.numbers::<3>();
            self.numbers::<4>();
            // An odd count, or the look for numbers could fall on a copy each time.
            burst = if self.filled > before { 0 } else { (2 * burst + 1).min(LONGEST_BURST) };
            if !(0..burst).all(|_| self.has_room() && self.element()) {
                return;
            }
        }
    }

    /// A page of 64-bit numbers is mostly a literal of each one's `LOW` bytes, and a copy of the rest. Made apart, the
    /// copy would wait for the store of the literal.
    #[inline(always)]
    fn numbers<const LOW: usize>(&mut self) {
        while self.has_room() {
            // SAFETY: these bytes are within reach of the tag.
            let bytes = unsafe { &*self.input.add(self.read).cast::<[u8; 8]>() };
            let (word, tag) = (u64::from_le_bytes(*bytes) >> 8, bytes[1 + LOW]);
            let Tag { length, high, mask } = TAGS[usize::from(tag)];
            let offset = usize::from((word >> (8 + 8 * LOW)) as u16 & mask | high);
            let is_pair = usize::from(bytes[0]) == (LOW - 1) << 2 && usize::from(length) == 8 - LOW;
            if !is_pair || offset < 8 || offset > self.filled {
                return;
            }
            let copied = u64::MAX << (8 * LOW);
            // SAFETY: the eight bytes at `offset` have been written, and there is room for eight more.
            unsafe {
                let next = self.output.add(self.filled);
                let earlier = u64::from_le_bytes(next.sub(offset).cast::<[u8; 8]>().read());
                next.cast::<[u8; 8]>().write((earlier & copied | word & !copied).to_le_bytes());
            }
            (self.read, self.filled) = (self.read + 2 + LOW + usize::from(tag & 3), self.filled + 8);
        }
    }

    /// Takes one element if it is short and sound, and says whether it was. The caller has checked for room.
    #[inline(always)]
    fn element(&mut self) -> bool {
        // SAFETY: these bytes are within reach of the tag.
        let [tag, first, second] = unsafe { self.input.add(self.read).cast::<[u8; 3]>().read() };
        let Tag { length, high, mask } = TAGS[usize::from(tag)];
        let (length, offset) =
            (usize::from(length), usize::from(u16::from_le_bytes([first, second]) & mask | high));
        let is_literal = tag & 3 == 0;
        let overlaps = select_unpredictable(is_literal, SHORT_BYTES, offset) < length;
        let next = self.output.wrapping_add(self.filled);
        if overlaps | (length > SHORT_BYTES) | (offset > self.filled) {
            if length > SHORT_BYTES || !(1..=self.filled).contains(&offset) {
                return false;
            }
            self.repeat(offset, length);
        } else {
            let literal = self.input.wrapping_add(self.read + 1);
            let from = select_unpredictable(is_literal, literal, next.wrapping_sub(offset).cast_const());
            // SAFETY: a literal is within reach, and a copy starts in the output, so either has `SHORT_BYTES` to read. Its
            // own bytes have been written. The others are only moved, and lie past what is then filled.
            unsafe {
                copy(from, next, SHORT_BYTES / 2);
                if length > SHORT_BYTES / 2 {
                    copy(from.add(SHORT_BYTES / 2), next.add(SHORT_BYTES / 2), SHORT_BYTES / 2);
                }
            }
        }
        self.read += 1 + usize::from(select_unpredictable(is_literal, (tag >> 2) + 1, tag & 3));
        self.filled += length;
        true
    }

    /// Writes the last `period` bytes again and again, to a `length` that is greater, but short.
    #[inline(always)]
    fn repeat(&mut self, period: usize, length: usize) {
        /// For the periods 1, 2, 4 and 8, a one at the start of each.
        const SPREAD: [u64; 4] = [0x0101_0101_0101_0101, 0x0001_0001_0001_0001, 0x0000_0001_0000_0001, 1];
        // SAFETY: `period` bytes have been written, or eight where those are read. Each step of the loop starts within
        // `length`, writes 16 bytes, and goes on by as many of them as had been written.
        unsafe {
            let mut next = self.output.add(self.filled);
            if matches!(period, 1 | 2 | 4 | 8) && self.filled >= 8 {
                let last = u64::from_le_bytes(next.sub(8).cast::<[u8; 8]>().read()) >> (64 - 8 * period);
                let word = (last * SPREAD[period.ilog2() as usize]).to_le_bytes();
                return next.cast::<[[u8; 8]; SHORT_BYTES / 8]>().write([word; SHORT_BYTES / 8]);
            }
            let (end, mut distance) = (next.add(length), period);
            while next < end {
                copy(next.sub(distance), next, 16);
                next = next.add(distance.min(16));
                distance *= if distance < 16 { 2 } else { 1 };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::inflate;

    fn ours(stored: &[u8], length: usize) -> Option<Vec<u8>> {
        let mut page = b"levels".to_vec();
        inflate(stored, length, &mut page).map(|()| page.strip_prefix(b"levels").unwrap().to_vec())
    }

    /// Numbers of each width, text, runs of each period, and noise.
    fn page(random: &mut fastrand::Rng) -> Vec<u8> {
        let mut page = Vec::new();
        for _ in 0..random.usize(..6) {
            let (count, bits) = (random.usize(..600), random.u32(1..40));
            match random.u8(..4) {
                0 => page.extend((0..count).flat_map(|_| random.u64(..1 << bits).to_le_bytes())),
                1 => page
                    .extend((0..count).flat_map(|_| {
                        ["of ", "größe ", "a", "regular deposits "][random.usize(..4)].bytes()
                    })),
                2 => page.extend(Vec::from_iter((0..bits).map(|_| random.u8(..))).iter().cycle().take(count)),
                _ => page.extend((0..count).map(|_| random.u8(..))),
            }
        }
        page
    }

    #[test]
    fn pages_and_their_damaged_copies_inflate_as_in_the_crate() {
        let (mut random, mut refused) = (fastrand::Rng::with_seed(19), 0);
        for _ in 0..1500 {
            let page = page(&mut random);
            let mut stored = snap::raw::Encoder::new().compress_vec(&page).unwrap();
            assert_eq!(ours(&stored, page.len()).as_ref(), Some(&page));
            assert_eq!(ours(&stored, page.len() + 1), None);
            for _ in 0..4 {
                let at = random.usize(..stored.len());
                if random.u8(..8) == 0 {
                    stored.truncate(at + 1)
                } else {
                    stored[at] = random.u8(..)
                }
                let mut theirs = vec![0; page.len()];
                let is_sound = snap::raw::Decoder::new().decompress(&stored, &mut theirs) == Ok(page.len());
                assert_eq!(ours(&stored, page.len()), is_sound.then_some(theirs));
                refused += usize::from(!is_sound);
            }
        }
        assert!((1000..5500).contains(&refused), "{refused}");
    }
}
