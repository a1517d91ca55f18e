//! Where the values of a page belong, which stores none for its nulls.

use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};

/// For the rows of `picks`, or all: the place of each one's value, and which have none.
///
/// There must be a value. A null is given the place of a neighbour's, so that all rows can be gathered alike.
pub(super) fn places(nulls: &NullBuffer, picks: Option<&[u32]>) -> (Vec<u32>, NullBuffer) {
    let last = (nulls.len() - nulls.null_count() - 1) as u32;
    let (words, mut before) = (nulls.inner().bit_chunks(), 0);
    let Some(picks) = picks else {
        let mut places = Vec::with_capacity(nulls.len().next_multiple_of(64) + 64);
        for byte in words.iter_padded().flat_map(u64::to_le_bytes) {
            let [within @ .., count] = &RANKS[usize::from(byte)];
            places.extend(within.map(|rank| before + u32::from(rank)));
            before += u32::from(*count);
        }
        places.truncate(nulls.len());
        places.iter_mut().rev().take_while(|place| **place > last).for_each(|place| *place = last);
        return (places, nulls.clone());
    };
    let counted = |word: u64| {
        before += word.count_ones();
        (word, before)
    };
    let words: Vec<_> = words.iter_padded().map(counted).collect();
    let from = |row: u32| words[row as usize / 64].0 >> (row % 64);
    let place = |&row: &u32| (words[row as usize / 64].1 - from(row).count_ones()).min(last);
    let valid = BooleanBuffer::collect_bool(picks.len(), |at| from(picks[at]) & 1 == 1);
    (picks.iter().map(place).collect(), valid.into())
}

/// For each byte, how many of its lowest 0 to 8 bits are set.
static RANKS: [[u8; 9]; 256] = {
    let (mut ranks, mut at) = ([[0; 9]; 256], 0);
    while at < 256 * 9 {
        ranks[at / 9][at % 9] = ((at / 9) & ((1 << (at % 9)) - 1)).count_ones() as u8;
        at += 1;
    }
    ranks
};
