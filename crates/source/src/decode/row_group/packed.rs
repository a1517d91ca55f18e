//! Parquet's two ways of packing integers into bits: in runs, and as differences.

use std::io;

use bytes::{Buf, Bytes};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer};

use super::header::{varint, zigzag};
use super::values::gather;
use crate::decode::parquet::unsound;

/// Writers use 32 to 256. A damaged header must not ask for gigabytes.
const LONGEST_MINIBLOCK: u64 = 1 << 16;

/// With fewer than one number in this many picked, each is unpacked by itself.
const SPARSE: usize = 6;

pub(super) fn cut_short() -> io::Error {
    unsound("a page has fewer values than it says")
}

/// The number at `index` among those of `width` bits, up to 64.
#[inline]
fn bits_at(bytes: &[u8], width: usize, index: usize) -> u64 {
    bits_from(bytes, index * width) & ((1_u128 << width) - 1) as u64
}

/// The 64 bits from this one on. Those past the end are zeros.
#[inline]
fn bits_from(bytes: &[u8], bit: usize) -> u64 {
    let mut word = [0; 16];
    let rest = bytes.get(bit / 8..).unwrap_or_default();
    match rest.first_chunk() {
        Some(whole) => word = *whole,
        None => word[..rest.len()].copy_from_slice(rest),
    }
    (u128::from_le_bytes(word) >> (bit % 8)) as u64
}

/// Unpacks eight numbers at a time, for as long as a whole word can be loaded at each. Says how many it did.
fn unpack_groups<const WIDTH: usize>(bytes: &[u8], out: &mut [u32]) -> usize {
    let mut done = 0;
    for (group, out) in out.as_chunks_mut::<8>().0.iter_mut().enumerate() {
        let Some(window) = bytes.get(group * WIDTH..group * WIDTH + WIDTH + 8) else { break };
        for (index, out) in out.iter_mut().enumerate() {
            let word = u64::from_le_bytes(window[index * WIDTH / 8..].as_chunks().0[0]);
            *out = (word >> (index * WIDTH % 8) & ((1 << WIDTH) - 1)) as u32;
        }
        done += 8;
    }
    done
}

/// Fills `out` with the numbers of `width` bits, up to 32, from the one at `first` on.
fn unpack(bytes: &[u8], width: usize, first: usize, out: &mut [u32]) {
    macro_rules! by_width {
        ($($width:literal)+) => { [$(unpack_groups::<$width>),+] };
    }
    type Unpack = fn(&[u8], &mut [u32]) -> usize;
    const BY_WIDTH: [Unpack; 33] =
        by_width!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);
    let ragged = (first.next_multiple_of(8) - first).min(out.len());
    let groups = bytes.get((first + ragged) / 8 * width..).unwrap_or_default();
    let done = ragged + BY_WIDTH[width](groups, &mut out[ragged..]);
    for index in (0..ragged).chain(done..out.len()) {
        out[index] = bits_at(bytes, width, first + index) as u32;
    }
}

/// Levels, or codes in a dictionary: runs of one number, and runs of packed ones.
pub(super) struct Runs {
    bytes: Bytes,
    width: usize,
    /// Where the next run starts.
    next: usize,
    run: Run,
    left: usize,
}

#[derive(Clone, Copy)]
enum Run {
    Repeated(u32),
    Packed { start: usize, done: usize },
}

impl Runs {
    pub fn new(bytes: Bytes, width: u8) -> io::Result<Self> {
        if width > 32 {
            return Err(unsound("its codes have more than 32 bits"));
        }
        Ok(Self { bytes, width: width.into(), next: 0, run: Run::Repeated(0), left: 0 })
    }

    /// Bare bits, as the first writers stored levels.
    pub fn of_bits(bytes: Bytes) -> Self {
        Self {
            width: 1,
            next: bytes.len(),
            run: Run::Packed { start: 0, done: 0 },
            left: bytes.len() * 8,
            bytes,
        }
    }

    fn start_run(&mut self) -> io::Result<()> {
        while self.left == 0 {
            let mut rest = &self.bytes[self.next..];
            let head =
                varint(&mut rest).filter(|&head| head <= u32::MAX.into()).ok_or_else(cut_short)? as usize;
            let (start, count) = (self.bytes.len() - rest.len(), head >> 1);
            if head & 1 == 1 {
                // Some writers do not pad the last run.
                let length = (count * self.width).min(rest.len());
                self.left = (length * 8).checked_div(self.width).unwrap_or(count * 8);
                (self.run, self.next) = (Run::Packed { start, done: 0 }, start + length);
            } else {
                let value = rest.get(..self.width.div_ceil(8)).ok_or_else(cut_short)?;
                (self.left, self.next) = (count, start + value.len());
                self.run = Run::Repeated(value.iter().rev().fold(0, |all, &byte| all << 8 | u32::from(byte)));
            }
        }
        Ok(())
    }

    fn advance(&mut self, count: usize) {
        self.left -= count;
        if let Run::Packed { done, .. } = &mut self.run {
            *done += count;
        }
    }

    /// Passes over `count` numbers if they are one run of `value`, and says whether they were.
    pub fn skip_repeats(&mut self, value: u32, count: usize) -> io::Result<bool> {
        self.start_run()?;
        let is_run = matches!(self.run, Run::Repeated(own) if own == value) && self.left >= count;
        self.advance(if is_run { count } else { 0 });
        Ok(is_run)
    }

    pub fn skip(&mut self, mut count: usize) -> io::Result<()> {
        while count > 0 {
            self.start_run()?;
            let step = self.left.min(count);
            self.advance(step);
            count -= step;
        }
        Ok(())
    }

    /// The next `count` numbers, which have one bit.
    pub fn read_bits(&mut self, count: usize) -> io::Result<BooleanBuffer> {
        let (mut words, mut filled) = (vec![u64::MAX; count / 64 + 2], 0);
        let mut clear = |first: usize, bits: u64| {
            let (bits, pair) = (u128::from(bits) << (first % 64), &mut words[first / 64..][..2]);
            pair[0] &= !(bits as u64);
            pair[1] &= !((bits >> 64) as u64);
        };
        while filled < count {
            // Some writers make a short run of each null, and of the values between two.
            let mut rest = &self.bytes[self.next..];
            while self.left == 0
                && let [head, value, later @ ..] = rest
                && head & 0x81 == 0
                && filled + usize::from(head >> 1) < count
            {
                if *value == 0 {
                    clear(filled, (1 << (head >> 1)) - 1);
                }
                (filled, rest) = (filled + usize::from(head >> 1), later);
            }
            self.next = self.bytes.len() - rest.len();
            self.start_run()?;
            let step = self.left.min(count - filled);
            for first in (0..step).step_by(64) {
                let bits = match self.run {
                    Run::Repeated(0) => 0,
                    Run::Repeated(_) => break,
                    Run::Packed { start, done } => bits_from(&self.bytes[start..], done + first),
                };
                clear(filled + first, !bits & u64::MAX >> (64 - (step - first).min(64)));
            }
            self.advance(step);
            filled += step;
        }
        words.iter_mut().for_each(|word| *word = word.to_le());
        Ok(BooleanBuffer::new(Buffer::from_vec(words), 0, count))
    }

    /// Goes on by `count` numbers, and gives those of `picks` among them, which never descend, or all.
    pub fn read(&mut self, count: usize, picks: Option<&[u32]>) -> io::Result<Vec<u32>> {
        let Some(picks) = picks else { return self.read_all(count) };
        if picks.len() * SPARSE > count {
            return Ok(gather(&self.read_all(count)?, Some(picks), |number| number));
        }
        let (mut numbers, mut passed) = (Vec::with_capacity(picks.len()), 0);
        while passed < count {
            self.start_run()?;
            let step = self.left.min(count - passed);
            let within = picks[numbers.len()..].iter().map(|&row| row as usize - passed);
            let within = within.take_while(|&row| row < step);
            match self.run {
                Run::Repeated(value) => numbers.extend(within.map(|_| value)),
                Run::Packed { start, done } => {
                    let (bytes, width) = (&self.bytes[start..], self.width);
                    numbers.extend(within.map(|row| bits_at(bytes, width, done + row) as u32));
                }
            }
            self.advance(step);
            passed += step;
        }
        Ok(numbers)
    }

    fn read_all(&mut self, count: usize) -> io::Result<Vec<u32>> {
        let (mut numbers, mut filled) = (vec![0; count], 0);
        while filled < count {
            self.start_run()?;
            let out = &mut numbers[filled..count.min(filled + self.left)];
            match self.run {
                Run::Repeated(value) => out.fill(value),
                Run::Packed { start, done } => unpack(&self.bytes[start..], self.width, done, out),
            }
            self.advance(out.len());
            filled += out.len();
        }
        Ok(numbers)
    }
}

/// Integers as packed differences, in blocks that have a least difference and a width for each miniblock.
pub(super) struct Deltas {
    /// From the next miniblock on.
    bytes: Bytes,
    miniblocks: usize,
    /// Room for one miniblock.
    differences: Vec<u32>,
    widths: Bytes,
    least: i64,
    last: i64,
    /// How many are yet to be unpacked.
    left: usize,
    unpacked: Vec<i64>,
}

impl Deltas {
    pub fn new(mut bytes: Bytes) -> io::Result<Self> {
        let mut rest = &bytes[..];
        let mut number = || varint(&mut rest).ok_or_else(cut_short);
        let (block, miniblocks, count) = (number()?, number()?, number()? as usize);
        let first = zigzag(&mut rest).ok_or_else(cut_short)?;
        let each =
            block.checked_div(miniblocks).filter(|it| (8..=LONGEST_MINIBLOCK).contains(it) && it % 8 == 0);
        let each = each.ok_or_else(|| unsound("a page has blocks of an impossible size"))?;
        bytes.advance(bytes.len() - rest.len());
        Ok(Self {
            bytes,
            miniblocks: miniblocks as usize,
            differences: vec![0; each as usize],
            widths: Bytes::new(),
            least: 0,
            last: first,
            left: count.saturating_sub(1),
            unpacked: vec![first; count.min(1)],
        })
    }

    /// How many are yet to be read.
    pub fn count(&self) -> usize {
        self.left + self.unpacked.len()
    }

    /// What follows the last, once that has been read.
    pub fn into_rest(self) -> Bytes {
        self.bytes
    }

    pub fn read(&mut self, count: usize) -> io::Result<Vec<i64>> {
        if count > self.count() {
            return Err(cut_short());
        }
        self.unpacked.reserve(count + self.differences.len());
        while self.unpacked.len() < count {
            self.unpack_miniblock()?;
        }
        let later = self.unpacked.split_off(count);
        Ok(std::mem::replace(&mut self.unpacked, later))
    }

    fn unpack_miniblock(&mut self) -> io::Result<()> {
        if self.widths.is_empty() {
            let mut rest = &self.bytes[..];
            self.least = zigzag(&mut rest).filter(|_| rest.len() >= self.miniblocks).ok_or_else(cut_short)?;
            self.bytes.advance(self.bytes.len() - rest.len());
            self.widths = self.bytes.split_to(self.miniblocks);
        }
        let (width, count) = (usize::from(self.widths.get_u8()), self.differences.len().min(self.left));
        if width > 64 || count * width > self.bytes.len() * 8 {
            return Err(cut_short());
        }
        let (least, mut last) = (self.least, self.last);
        let next = move |difference: u64| {
            last = last.wrapping_add(least.wrapping_add(difference as i64));
            last
        };
        if width <= 32 {
            unpack(&self.bytes, width, 0, &mut self.differences[..count]);
            self.unpacked.extend(self.differences[..count].iter().map(|&it| it.into()).map(next));
        } else {
            self.unpacked.extend((0..count).map(|index| bits_at(&self.bytes, width, index)).map(next));
        }
        self.bytes.advance((self.differences.len() / 8 * width).min(self.bytes.len()));
        (self.last, self.left) = (self.unpacked.last().copied().unwrap_or(self.last), self.left - count);
        Ok(())
    }
}
