//! A sparse histogram over the leading bits of each float.
//!
//! This is the idea of DDSketch with uniform collapse, on bits in place of logarithms. Starting from
//! all 64 bits makes it exact for few distinct values, and keeps it sharp for values far from zero,
//! such as timestamps, where a fixed relative error of 1% would cover the whole range.

use std::ops::AddAssign;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::float;

pub(crate) const DEFAULT_BUCKETS: usize = 7000;

/// What a bucket adds up: its items, or their weights.
pub(crate) trait Mass: Copy + AddAssign {}

impl Mass for u64 {}
impl Mass for f64 {}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Saved<M>", into = "Saved<M>")]
pub(crate) struct Sketch<M: Mass> {
    capacity: usize,
    /// How many trailing bits values may differ in and still share a bucket.
    dropped_bits: u32,
    buckets: HashMap<u64, Bucket<M>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bucket<M> {
    #[serde(with = "float")]
    pub min: f64,
    #[serde(with = "float")]
    pub max: f64,
    pub count: M,
}

#[derive(Serialize, Deserialize)]
struct Saved<M> {
    capacity: usize,
    dropped_bits: u32,
    buckets: Vec<Bucket<M>>,
}

impl<M: Mass> Sketch<M> {
    pub fn new(buckets: usize) -> Self {
        Self { capacity: buckets.max(2), dropped_bits: 0, buckets: HashMap::default() }
    }

    pub fn heap_bytes(&self) -> usize {
        crate::table_bytes(&self.buckets)
    }

    /// `item` must not be NaN.
    #[inline]
    pub fn insert(&mut self, item: f64, count: M) {
        // Adding zero turns -0 into 0.
        self.add(Bucket { min: item + 0.0, max: item + 0.0, count });
    }

    pub fn merge(&mut self, later: Self) {
        self.coarsen(later.dropped_bits);
        later.buckets.into_values().for_each(|bucket| self.add(bucket));
    }

    pub fn counts(&self) -> impl Iterator<Item = M> {
        self.buckets.values().map(|bucket| bucket.count)
    }

    pub fn sorted(&self) -> Vec<Bucket<M>> {
        let mut buckets: Vec<_> = self.buckets.values().copied().collect();
        buckets.sort_unstable_by(|a, b| a.min.total_cmp(&b.min));
        buckets
    }

    #[inline]
    fn add(&mut self, new: Bucket<M>) {
        if let Some(bucket) = self.buckets.get_mut(&(new.min.to_bits() >> self.dropped_bits)) {
            bucket.min = bucket.min.min(new.min);
            bucket.max = bucket.max.max(new.max);
            bucket.count += new.count;
        } else if self.buckets.len() < self.capacity {
            self.buckets.insert(new.min.to_bits() >> self.dropped_bits, new);
        } else {
            self.add_when_full(new);
        }
    }

    /// This ends by 63 dropped bits, which leave one bucket for each sign.
    #[cold]
    fn add_when_full(&mut self, new: Bucket<M>) {
        let mut bits: Vec<u64> = self.buckets.values().chain([&new]).map(|it| it.min.to_bits()).collect();
        bits.sort_unstable();
        let closest = bits.windows(2).map(|pair| pair[0] ^ pair[1]).min().unwrap_or(1);
        self.coarsen(u64::BITS - closest.leading_zeros());
        self.add(new);
    }

    fn coarsen(&mut self, dropped_bits: u32) {
        if dropped_bits > self.dropped_bits {
            self.dropped_bits = dropped_bits;
            let finer: Vec<_> = self.buckets.drain().map(|(_, bucket)| bucket).collect();
            finer.into_iter().for_each(|bucket| self.add(bucket));
        }
    }
}

impl<M: Mass> From<Sketch<M>> for Saved<M> {
    fn from(Sketch { capacity, dropped_bits, buckets }: Sketch<M>) -> Self {
        Self { capacity, dropped_bits, buckets: buckets.into_values().collect() }
    }
}

impl<M: Mass> From<Saved<M>> for Sketch<M> {
    fn from(saved: Saved<M>) -> Self {
        let mut sketch = Self::new(saved.capacity);
        sketch.dropped_bits = saved.dropped_bits.min(u64::BITS - 1);
        saved.buckets.into_iter().for_each(|bucket| sketch.add(bucket));
        sketch
    }
}

/// The most by which an item may be off, as a share of its magnitude.
pub(crate) fn relative_error<M>(buckets: &[Bucket<M>]) -> f64 {
    let wide = buckets.iter().filter(|bucket| bucket.min < bucket.max);
    wide.map(|it| (it.max - it.min) / it.min.abs().min(it.max.abs())).fold(0.0, f64::max)
}

pub(crate) fn between(low: f64, high: f64, share: f64) -> f64 {
    match share {
        _ if low == high => low,
        0.0 => low,
        1.0 => high,
        _ => low * (1.0 - share) + high * share,
    }
}
