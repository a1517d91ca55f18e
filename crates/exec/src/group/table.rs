//! Numbering the keys of one column by their hashes.

use std::hash::BuildHasher;

use datafusion::arrow::array::StringViewArray;
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use foldhash::fast::RandomState;

use super::slots::{STRIDE, Slots};
use super::texts::LongTexts;
use crate::lanes::INLINE_BYTES;

#[derive(Default)]
pub(super) struct Table<K> {
    slots: Slots,
    pub keys: Vec<K>,
    pub null_group: Option<usize>,
    /// Random, so that neither the input's order nor its author can crowd the slots.
    hasher: RandomState,
}

/// How the values of a batch compare with the keys that are kept.
pub(super) trait Column<K> {
    fn hash(&self, hasher: &RandomState, row: usize, value: K) -> u64;
    fn equals(&self, row: usize, value: K, kept: K) -> bool;
    fn keep(&mut self, row: usize, value: K) -> K;
}

impl<K: Copy + Default> Table<K> {
    #[inline(always)]
    pub fn intern(
        &mut self,
        values: &[K],
        nulls: Option<&NullBuffer>,
        column: &mut impl Column<K>,
        groups: &mut Vec<usize>,
    ) {
        groups.resize(values.len(), 0);
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        let is_null = |row| nulls.is_some_and(|nulls| nulls.is_null(row));
        let mut hashes = [0; STRIDE];
        for ((values, groups), first) in
            values.chunks(STRIDE).zip(groups.chunks_mut(STRIDE)).zip((0..).step_by(STRIDE))
        {
            if self.slots.is_cached() && nulls.is_none() && self.find_all(values, first, column, groups) {
                continue;
            }
            let hashes = &mut hashes[..values.len()];
            for ((hash, &value), row) in hashes.iter_mut().zip(values).zip(first..) {
                *hash = if is_null(row) { 0 } else { column.hash(&self.hasher, row, value) };
            }
            // Most rows have the group that their slot suggests. With no branch on that, the cache misses overlap.
            let (mut unsure, mut count) = ([0; STRIDE], 0);
            self.slots.candidates(hashes, groups);
            let kept: [K; STRIDE] = std::array::from_fn(|at| {
                groups.get(at).and_then(|&group| self.keys.get(group)).copied().unwrap_or_default()
            });
            for (at, (&group, &value)) in groups.iter().zip(values).enumerate() {
                let is_sure = group < self.keys.len()
                    && Some(group) != self.null_group
                    && !is_null(first + at)
                    && column.equals(first + at, value, kept[at]);
                unsure[count] = at;
                count += usize::from(!is_sure);
            }
            for &at in &unsure[..count] {
                let (group, hash, value, row) = (&mut groups[at], hashes[at], values[at], first + at);
                let (keys, new) = (&mut self.keys, &mut self.null_group);
                *group = if is_null(row) {
                    *new.get_or_insert(keys.len())
                } else {
                    self.slots.find_or_add(hash, keys.len(), |group| column.equals(row, value, keys[group]))
                };
                if *group == keys.len() {
                    keys.push(if is_null(row) { K::default() } else { column.keep(row, value) });
                }
            }
        }
    }

    /// Says whether no key is new, which soon holds where there are few. This loop is far tighter than one that adds.
    #[inline(never)]
    fn find_all(&self, values: &[K], first: usize, column: &impl Column<K>, groups: &mut [usize]) -> bool {
        groups.iter_mut().zip(values).zip(first..).all(|((group, &value), row)| {
            let hash = column.hash(&self.hasher, row, value);
            let found = self.slots.find(hash, |group| column.equals(row, value, self.keys[group]));
            found.map(|found| *group = found).is_ok()
        })
    }

    pub fn bytes(&self) -> usize {
        self.slots.bytes() + self.keys.capacity() * size_of::<K>()
    }

    pub fn finish(self) -> (Vec<K>, Option<NullBuffer>) {
        let valid =
            |null| NullBuffer::new(BooleanBuffer::collect_bool(self.keys.len(), |group| group != null));
        let nulls = self.null_group.map(valid);
        (self.keys, nulls)
    }
}

impl Table<u64> {
    /// For while the keys are found by other means.
    pub fn clear_slots(&mut self) {
        self.slots = Slots::default();
    }

    pub fn fill_slots(&mut self) {
        for (group, &key) in self.keys.iter().enumerate().filter(|(group, _)| Some(*group) != self.null_group)
        {
            self.slots.find_or_add(Words.hash(&self.hasher, 0, key), group, |_| false);
        }
    }
}

/// The top bits of a hash choose its slot, and a multiplication makes them depend on all the others.
#[inline(always)]
fn spread(hash: u64) -> u64 {
    hash.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

pub(super) struct Words;

impl Column<u64> for Words {
    #[inline(always)]
    fn hash(&self, hasher: &RandomState, _: usize, value: u64) -> u64 {
        spread(hasher.hash_one(value))
    }

    #[inline(always)]
    fn equals(&self, _: usize, value: u64, kept: u64) -> bool {
        value == kept
    }

    #[inline(always)]
    fn keep(&mut self, _: usize, value: u64) -> u64 {
        value
    }
}

pub(super) struct Views<'a> {
    pub texts: &'a StringViewArray,
    pub long: &'a mut LongTexts,
}

impl Column<u128> for Views<'_> {
    #[inline(always)]
    fn hash(&self, hasher: &RandomState, row: usize, view: u128) -> u64 {
        spread(if view as u32 <= INLINE_BYTES {
            hasher.hash_one(view)
        } else {
            hasher.hash_one(self.texts.value(row))
        })
    }

    #[inline(always)]
    fn equals(&self, row: usize, view: u128, kept: u128) -> bool {
        self.long.equals(self.texts, row, view, kept)
    }

    #[inline]
    fn keep(&mut self, row: usize, view: u128) -> u128 {
        self.long.keep(self.texts, row, view)
    }
}
