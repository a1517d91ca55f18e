//! The most frequent items, in bounded memory.

use std::borrow::Borrow;
use std::hash::Hash;

use serde::{Deserialize, Serialize};

use crate::{CountMap, Statistic};

/// The most frequent items, most frequent first, from a bounded number of counters (Misra and Gries).
///
/// It equals a [`CountMap`] while the distinct items fit in `capacity`. After that each count may be
/// short by [`error`](Self::error), which is at most `2 * count / capacity`, and every item that
/// occurs more often than that is listed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "T: Deserialize<'de> + Hash + Eq"))]
pub struct HeavyHitters<T> {
    capacity: usize,
    count: u64,
    error: u64,
    counters: CountMap<T>,
}

impl<T> HeavyHitters<T> {
    /// An empty state that keeps at most `capacity` items.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, count: 0, error: 0, counters: CountMap::new() }
    }

    /// How far any count may fall short. While it is 0, every item is listed and exact.
    pub fn error(&self) -> u64 {
        self.error
    }

    /// The items kept and their counts.
    pub fn counters(&self) -> &CountMap<T> {
        &self.counters
    }
}

impl<T: Hash + Eq> HeavyHitters<T> {
    /// Like `update`, but takes a `&str` for a `String`, and tells whether the item had no counter.
    #[inline]
    pub fn insert<Q>(&mut self, item: &Q) -> bool
    where
        T: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = T> + ?Sized,
    {
        self.count += 1;
        let new = self.counters.insert(item);
        if new {
            self.make_room();
        }
        new
    }

    /// Lowers every counter until half the room is free, so that the cost is spread over many updates.
    fn make_room(&mut self) {
        let counters = &mut self.counters.counts;
        if counters.len() <= self.capacity {
            return;
        }
        let mut counts: Vec<u64> = counters.values().copied().collect();
        let (_, &mut cut, _) = counts.select_nth_unstable_by(self.capacity / 2, |a, b| b.cmp(a));
        // Unlike `retain`, this leaves no tombstones, which would make the table double.
        let kept: Vec<_> = counters.drain().filter(|counter| counter.1 > cut).collect();
        counters.shrink_to(self.capacity + 1);
        counters.extend(kept.into_iter().map(|(item, count)| (item, count - cut)));
        self.error += cut;
    }
}

impl<T: Hash + Ord + Clone + Send> Statistic for HeavyHitters<T> {
    type Item = T;
    type Value = Vec<(T, u64)>;

    #[inline]
    fn update(&mut self, item: &T) {
        self.insert(item);
    }

    fn merge(&mut self, later: Self) {
        self.count += later.count;
        self.error += later.error;
        self.counters.merge(later.counters);
        self.make_room();
    }

    fn count(&self) -> u64 {
        self.count
    }

    fn value(&self) -> Self::Value {
        self.counters.value()
    }
}
