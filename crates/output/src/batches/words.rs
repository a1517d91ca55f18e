//! Looks for bytes that need escaping, eight at a time. Most values are too short for `memchr` to pay.

const ONES: u64 = u64::from_ne_bytes([0x01; 8]);
const HIGH_BITS: u64 = u64::from_ne_bytes([0x80; 8]);

/// Sets a high bit if some byte of `word` is below `limit` (at most 128): only such a byte borrows.
#[inline(always)]
pub(crate) fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word
}

/// Sets a high bit if some byte of `word` is `byte`.
#[inline(always)]
pub(crate) fn equal(word: u64, byte: u8) -> u64 {
    below(word ^ (ONES * u64::from(byte)), 1)
}

/// Whether `test` sets a high bit for any word of `text`. Short ends are covered by overlapping or
/// repeating bytes, so `test` sees only bytes of the text.
#[inline(always)]
pub(crate) fn any(text: &[u8], test: impl Fn(u64) -> u64) -> bool {
    let found = if let Some(last) = text.last_chunk::<8>() {
        let words = text.as_chunks::<8>().0.iter();
        words.fold(test(u64::from_ne_bytes(*last)), |found, word| found | test(u64::from_ne_bytes(*word)))
    } else if let (Some(first), Some(last)) = (text.first_chunk::<4>(), text.last_chunk::<4>()) {
        test(u64::from(u32::from_ne_bytes(*first)) << 32 | u64::from(u32::from_ne_bytes(*last)))
    } else if let (Some(&first), Some(&last)) = (text.first(), text.last()) {
        let half = u64::from(u32::from_ne_bytes([first, text[text.len() / 2], last, last]));
        test(half << 32 | half)
    } else {
        0
    };
    found & HIGH_BITS != 0
}
