//! A hash table from hashes to the numbers of groups. The keys are kept by its user.

use std::hint::select_unpredictable;

/// Rows whose slots and keys are fetched together. What is fetched must still be in the cache when it is used.
pub(super) const STRIDE: usize = 256;
/// Small enough for a core's cache. Up to this size the table is kept sparse, since a collision costs more than room.
const CACHED_SLOTS: usize = 1 << 15;
const FIRST_SLOTS: usize = 1 << 8;
const NUMBER_BITS: u64 = u32::MAX as u64;

/// Each slot is 0, or the top half of a hash above a group's number plus one. A hash's first slot is given by its top
/// bits, so doubling the table reads and writes it in order.
pub(super) struct Slots {
    slots: Vec<u64>,
    shift: u32,
    filled: usize,
}

impl Default for Slots {
    fn default() -> Self {
        Self::with_slots(FIRST_SLOTS)
    }
}

impl Slots {
    pub const MOST_GROUPS: usize = 1 << 31;

    fn with_slots(count: usize) -> Self {
        Self { slots: vec![0; count], shift: u64::BITS - count.trailing_zeros(), filled: 0 }
    }

    pub fn is_cached(&self) -> bool {
        self.slots.len() <= CACHED_SLOTS
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.slots[..])
    }

    /// For each hash, the group in its first two slots that has the same top half. If neither has, it is group 0.
    ///
    /// Nothing waits for these reads, so their cache misses overlap.
    pub fn candidates(&self, hashes: &[u64], groups: &mut [usize]) {
        let last = self.slots.len() - 1;
        for (group, &hash) in groups.iter_mut().zip(hashes) {
            let first = (hash >> self.shift) as usize & last;
            let [first, second] = [first, (first + 1) & last].map(|at| self.slots[at] ^ hash & !NUMBER_BITS);
            let number = first.min(second);
            *group = select_unpredictable((1..=NUMBER_BITS).contains(&number), number, 1) as usize - 1;
        }
    }

    /// Reads the first slot of each hash. Nothing waits for these reads, so their cache misses overlap.
    pub fn prefetch(&self, hashes: &[u64]) {
        std::hint::black_box(
            hashes.iter().fold(0, |all, hash| all ^ self.slots[(hash >> self.shift) as usize]),
        );
    }

    /// The group that `is_match` accepts, or else the position of a free slot for it.
    #[inline(always)]
    pub fn find(&self, hash: u64, is_match: impl Fn(usize) -> bool) -> Result<usize, usize> {
        let mut position = (hash >> self.shift) as usize;
        loop {
            let slot = self.slots[position];
            if slot == 0 {
                return Err(position);
            }
            let group = (slot & NUMBER_BITS) as usize - 1;
            if (slot ^ hash) <= NUMBER_BITS && is_match(group) {
                return Ok(group);
            }
            position = (position + 1) & (self.slots.len() - 1);
        }
    }

    /// The group that `is_match` accepts, or else `new`, which is then added.
    #[inline(always)]
    pub fn find_or_add(&mut self, hash: u64, new: usize, is_match: impl Fn(usize) -> bool) -> usize {
        let position = match self.find(hash, is_match) {
            Ok(group) => return group,
            Err(position) => position,
        };
        self.slots[position] = hash & !NUMBER_BITS | (new as u64 + 1);
        self.filled += 1;
        if self.filled * if self.is_cached() { 32 } else { 8 } > self.slots.len() * 5 {
            self.double();
        }
        new
    }

    #[cold]
    fn double(&mut self) {
        let mut larger = Self { filled: self.filled, ..Self::with_slots(self.slots.len() * 2) };
        for &slot in self.slots.iter().filter(|&&slot| slot != 0) {
            let mut position = (slot >> larger.shift) as usize;
            while larger.slots[position] != 0 {
                position = (position + 1) & (larger.slots.len() - 1);
            }
            larger.slots[position] = slot;
        }
        *self = larger;
    }
}
