//! The integers that are sorted in the place of rows.

const DIGIT_BITS: u32 = 12;
/// Fewer entries are quicker to compare than to count.
const FEW_ENTRIES: usize = 2 << 10;
const MOST_DIGITS: u32 = 4;
/// So many entries, and as many spare ones, stay in a core's cache.
const CACHED_ENTRIES: usize = 64 << 10;
/// More streams of writes than this many bits tell apart miss the cache of addresses.
const SPLIT_BITS: u32 = 8;

pub(super) trait Entry: Copy + Ord + Send + Sync + 'static {
    const BITS: u32;

    fn of(bits: u128) -> Self;
    fn bits(self) -> u128;
    /// With these bits set too, from bit `lowest` up.
    fn with(self, bits: u128, lowest: u32) -> Self;

    /// The entries are in the order of their positions, and their keys end at bit `lowest`.
    fn sort(entries: &mut [Self], _lowest: u32) {
        entries.sort_unstable();
    }
}

impl Entry for u128 {
    const BITS: u32 = Self::BITS;

    #[inline(always)]
    fn of(bits: u128) -> Self {
        bits
    }

    #[inline(always)]
    fn bits(self) -> u128 {
        self
    }

    #[inline(always)]
    fn with(self, bits: u128, lowest: u32) -> Self {
        self | bits << lowest
    }
}

impl Entry for u64 {
    const BITS: u32 = Self::BITS;

    #[inline(always)]
    fn of(bits: u128) -> Self {
        bits as Self
    }

    #[inline(always)]
    fn bits(self) -> u128 {
        self.into()
    }

    #[inline(always)]
    fn with(self, bits: u128, lowest: u32) -> Self {
        self | (bits as Self) << lowest
    }

    fn sort(entries: &mut [Self], lowest: u32) {
        if entries.len() < FEW_ENTRIES || lowest == Self::BITS || entries.is_sorted() {
            return entries.sort_unstable();
        }
        radix_sort(entries, &mut vec![0; entries.len()], lowest..Self::BITS, false);
    }
}

/// Sorts entries that differ only in `bits`, and in positions that ascend. They end up in `spare` if they are to move.
///
/// Many are first split by their highest digit. Each part is then in the cache for its passes, from the lowest digit up.
fn radix_sort(entries: &mut [u64], spare: &mut [u64], bits: std::ops::Range<u32>, moves: bool) {
    let digits = (bits.end - bits.start).div_ceil(DIGIT_BITS);
    if entries.len() > CACHED_ENTRIES && digits > 1 {
        let (rest, mut first) = (bits.start..bits.end - SPLIT_BITS, 0);
        for end in scatter::<{ 1 << SPLIT_BITS }>(entries, spare, rest.end).map(|end| end as usize) {
            radix_sort(&mut spare[first..end], &mut entries[first..end], rest.clone(), !moves);
            first = end;
        }
        return;
    }
    let (mut from, mut to, mut has_moved) = (entries, spare, false);
    if from.len() < FEW_ENTRIES || digits > MOST_DIGITS {
        from.sort_unstable();
    } else {
        for shift in bits.step_by(DIGIT_BITS as usize) {
            scatter::<{ 1 << DIGIT_BITS }>(from, to, shift);
            (from, to, has_moved) = (to, from, !has_moved);
        }
    }
    if has_moved != moves {
        to.copy_from_slice(from);
    }
}

/// Copies the entries in the order of the digit at `shift`. Says where those of each of its values end.
fn scatter<const VALUES: usize>(from: &[u64], to: &mut [u64], shift: u32) -> [u32; VALUES] {
    let (digit, mut places) = (|entry: u64| (entry >> shift) as usize % VALUES, [0; VALUES]);
    from.iter().for_each(|&entry| places[digit(entry)] += 1);
    places.iter_mut().fold(0, |first, place| first + std::mem::replace(place, first));
    for &entry in from {
        to[places[digit(entry)] as usize] = entry;
        places[digit(entry)] += 1;
    }
    places
}
