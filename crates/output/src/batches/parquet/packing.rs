//! Parquet's encodings of integers: runs and packed bits, and packed differences.

/// A shorter run takes less room as packed bits.
const RUN_VALUES: usize = 32;
const DELTA_BLOCK: usize = 256;
const MINIBLOCKS: usize = 4;
const MINIBLOCK: usize = DELTA_BLOCK / MINIBLOCKS;

pub(super) fn varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub(super) fn zigzag(number: i64, out: &mut Vec<u8>) {
    varint(((number << 1) ^ (number >> 63)) as u64, out);
}

pub(super) fn bit_width(greatest: u64) -> u32 {
    u64::BITS - greatest.leading_zeros()
}

/// Appends the low `width` bits of each value, which has no others, and then zeros for as many as `count` in all.
fn pack(values: impl Iterator<Item = u64>, count: usize, width: u32, out: &mut Vec<u8>) {
    let (mut at, end) = (out.len(), out.len() + count * width as usize / 8);
    // Whole words are stored, so that the loop has no branch. The next one covers what was too much.
    out.resize(end + 16, 0);
    let (bytes, mut word, mut bits) = (&mut out[..], 0_u64, 0);
    let mut put = |value: u64, width: u32| {
        word |= value << bits;
        bytes[at..at + 8].copy_from_slice(&word.to_le_bytes());
        bits += width;
        at += bits as usize / 8;
        word >>= bits & !7;
        bits &= 7;
    };
    if width <= 56 {
        values.for_each(|value| put(value, width));
    } else {
        for value in values {
            put(value & 0xffff_ffff, 32);
            put(value >> 32, width - 32);
        }
    }
    out.truncate(end);
}

/// The places of values in a dictionary of `entries`, as a page holds them.
pub(super) fn codes(mut codes: &[u32], entries: usize, out: &mut Vec<u8>) {
    let width = bit_width(entries.saturating_sub(1) as u64).max(1);
    out.push(width as u8);
    while !codes.is_empty() {
        let is_run =
            |block: &[u32]| block[0] == block[RUN_VALUES - 1] && block.iter().all(|it| *it == block[0]);
        let mixed = codes.chunks_exact(RUN_VALUES).position(is_run).map_or(codes.len(), |at| at * RUN_VALUES);
        let (mixed, rest) = codes.split_at(mixed);
        if !mixed.is_empty() {
            let groups = mixed.len().div_ceil(8);
            varint((groups as u64) << 1 | 1, out);
            pack(mixed.iter().map(|&code| code.into()), groups * 8, width, out);
        }
        let run = rest.iter().take_while(|code| **code == rest[0]).count();
        if run > 0 {
            varint((run as u64) << 1, out);
            out.extend_from_slice(&rest[0].to_le_bytes()[..width.div_ceil(8) as usize]);
        }
        codes = &rest[run..];
    }
}

/// `DELTA_BINARY_PACKED`. No two of the `values` may differ by more than their type can hold.
pub(super) fn deltas(values: &[i64], out: &mut Vec<u8>) {
    [DELTA_BLOCK, MINIBLOCKS, values.len()].into_iter().for_each(|count| varint(count as u64, out));
    zigzag(values.first().copied().unwrap_or(0), out);
    let (mut block, later) = ([0; DELTA_BLOCK], values.get(1..).unwrap_or_default());
    for (earlier, later) in values.chunks(DELTA_BLOCK).zip(later.chunks(DELTA_BLOCK)) {
        let block = &mut block[..later.len()];
        block
            .iter_mut()
            .zip(earlier.iter().zip(later))
            .for_each(|(delta, (earlier, later))| *delta = later - earlier);
        let least = block.iter().copied().fold(i64::MAX, i64::min);
        zigzag(least, out);
        let widths = out.len();
        out.resize(widths + MINIBLOCKS, 0);
        for (position, miniblock) in block.chunks(MINIBLOCK).enumerate() {
            let excess = miniblock.iter().map(|delta| delta.wrapping_sub(least) as u64);
            let width = bit_width(excess.clone().fold(0, |all, one| all | one));
            out[widths + position] = width as u8;
            if width > 0 {
                pack(excess, MINIBLOCK, width, out);
            }
        }
    }
}
