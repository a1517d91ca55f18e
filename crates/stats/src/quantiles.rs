//! Quantiles, from a sparse histogram over the leading bits of each float.
//!
//! This is the idea of DDSketch with uniform collapse, on bits in place of logarithms. Starting from
//! all 64 bits makes it exact for few distinct values, and keeps it sharp for values far from zero,
//! such as timestamps, where a fixed relative error of 1% would cover the whole range.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{Statistic, float};

const DEFAULT_BUCKETS: usize = 7000;

/// Any quantile of a stream, in bounded memory. NaN is left out.
///
/// It is exact while the distinct values fit in its buckets. After that neighbouring values share a
/// bucket, and the relative error of a quantile is below `2 * k / buckets`, where `k` is the number of
/// intervals `±[2^i, 2^(i+1))` that hold a value. With the default of 7,000 buckets (at most 270 kB),
/// that is below 1% for positive values that span ten orders of magnitude.
/// [`Distribution::relative_error`] gives the bound for the data seen, which is usually far lower.
/// The result does not depend on the order of the items or on how they were split.
///
/// ```
/// use chunkmill_stats::{Quantiles, Statistic};
///
/// let seen = Quantiles::new().fit(&[4.0, 1.0, 3.0, 2.0]).value();
/// assert_eq!((seen.median(), seen.quantile(1.0), seen.relative_error()), (Some(2.5), Some(4.0), 0.0));
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Saved", into = "Saved")]
pub struct Quantiles {
    capacity: usize,
    /// How many trailing bits values may differ in and still share a bucket.
    dropped_bits: u32,
    buckets: HashMap<u64, Bucket>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Bucket {
    #[serde(with = "float")]
    min: f64,
    #[serde(with = "float")]
    max: f64,
    count: u64,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    capacity: usize,
    dropped_bits: u32,
    buckets: Vec<Bucket>,
}

impl Quantiles {
    /// An empty state with 7,000 buckets.
    pub fn new() -> Self {
        Self::with_buckets(DEFAULT_BUCKETS)
    }

    /// An empty state that keeps at most `buckets` buckets (and at least two), of about 40 bytes each.
    pub fn with_buckets(buckets: usize) -> Self {
        Self { capacity: buckets.max(2), dropped_bits: 0, buckets: HashMap::default() }
    }

    /// About how many bytes the buckets take.
    pub fn heap_bytes(&self) -> usize {
        crate::table_bytes(&self.buckets)
    }

    #[inline]
    fn add(&mut self, new: Bucket) {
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
    fn add_when_full(&mut self, new: Bucket) {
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

impl Default for Quantiles {
    fn default() -> Self {
        Self::new()
    }
}

impl Statistic for Quantiles {
    type Item = f64;
    type Value = Distribution;

    #[inline]
    fn update(&mut self, &item: &f64) {
        if !item.is_nan() {
            // Adding zero turns -0 into 0.
            self.add(Bucket { min: item + 0.0, max: item + 0.0, count: 1 });
        }
    }

    fn merge(&mut self, later: Self) {
        self.coarsen(later.dropped_bits);
        later.buckets.into_values().for_each(|bucket| self.add(bucket));
    }

    fn count(&self) -> u64 {
        self.buckets.values().map(|bucket| bucket.count).sum()
    }

    fn value(&self) -> Distribution {
        let mut buckets: Vec<_> = self.buckets.values().copied().collect();
        buckets.sort_unstable_by(|a, b| a.min.total_cmp(&b.min));
        Distribution { buckets }
    }
}

impl From<Quantiles> for Saved {
    fn from(Quantiles { capacity, dropped_bits, buckets }: Quantiles) -> Self {
        Self { capacity, dropped_bits, buckets: buckets.into_values().collect() }
    }
}

impl From<Saved> for Quantiles {
    fn from(saved: Saved) -> Self {
        let mut quantiles = Self::with_buckets(saved.capacity);
        quantiles.dropped_bits = saved.dropped_bits.min(u64::BITS - 1);
        saved.buckets.into_iter().for_each(|bucket| quantiles.add(bucket));
        quantiles
    }
}

/// The value of [`Quantiles`].
#[derive(Clone, Debug, PartialEq)]
pub struct Distribution {
    buckets: Vec<Bucket>,
}

impl Distribution {
    /// The value below which the share `q` of the items lies, interpolated between the two nearest
    /// items as by NumPy's `quantile` and SQL's `percentile_cont`. It is `None` for no input, or if `q`
    /// is not from 0 to 1. The quantiles 0 and 1 are always exact.
    pub fn quantile(&self, q: f64) -> Option<f64> {
        let count: u64 = self.buckets.iter().map(|bucket| bucket.count).sum();
        let rank = (0.0..=1.0).contains(&q).then_some(q)? * count.checked_sub(1)? as f64;
        Some(between(self.item(rank.floor() as u64)?, self.item(rank.ceil() as u64)?, rank.fract()))
    }

    /// The quantile 0.5.
    pub fn median(&self) -> Option<f64> {
        self.quantile(0.5)
    }

    /// How many items lie below `limit`, with the same error in `limit` as a quantile has.
    pub fn count_below(&self, limit: f64) -> u64 {
        let inside = |bucket: &Bucket| {
            let share = (limit - bucket.min) / (bucket.max - bucket.min);
            (share * bucket.count.saturating_sub(1) as f64).ceil() as u64
        };
        let started = self.buckets.iter().take_while(|bucket| bucket.min < limit);
        started.map(|bucket| if bucket.max < limit { bucket.count } else { inside(bucket) }).sum()
    }

    /// The most by which the items that a quantile rests on may be off, as a share of their magnitude.
    /// It is 0 while the distribution is exact.
    pub fn relative_error(&self) -> f64 {
        let wide = self.buckets.iter().filter(|bucket| bucket.min < bucket.max);
        wide.map(|it| (it.max - it.min) / it.min.abs().min(it.max.abs())).fold(0.0, f64::max)
    }

    /// The item of this rank, taking each bucket's items to be evenly spread.
    fn item(&self, mut rank: u64) -> Option<f64> {
        for bucket in &self.buckets {
            if rank < bucket.count {
                return Some(between(bucket.min, bucket.max, rank as f64 / (bucket.count - 1).max(1) as f64));
            }
            rank -= bucket.count;
        }
        None
    }
}

fn between(low: f64, high: f64, share: f64) -> f64 {
    match share {
        _ if low == high => low,
        0.0 => low,
        1.0 => high,
        _ => low * (1.0 - share) + high * share,
    }
}
