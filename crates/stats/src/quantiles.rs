//! Quantiles, and the median absolute deviation.

use serde::{Deserialize, Serialize};

use crate::Statistic;
use crate::sketch::{Bucket, DEFAULT_BUCKETS, Sketch, between, relative_error};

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
#[serde(transparent)]
pub struct Quantiles(Sketch<u64>);

impl Quantiles {
    /// An empty state with 7,000 buckets.
    pub fn new() -> Self {
        Self::with_buckets(DEFAULT_BUCKETS)
    }

    /// An empty state that keeps at most `buckets` buckets (and at least two), of about 40 bytes each.
    pub fn with_buckets(buckets: usize) -> Self {
        Self(Sketch::new(buckets))
    }

    /// About how many bytes the buckets take.
    pub fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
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
            self.0.insert(item, 1);
        }
    }

    fn merge(&mut self, later: Self) {
        self.0.merge(later.0);
    }

    fn count(&self) -> u64 {
        self.0.counts().sum()
    }

    fn value(&self) -> Distribution {
        Distribution { buckets: self.0.sorted() }
    }
}

/// The value of [`Quantiles`].
#[derive(Clone, Debug, PartialEq)]
pub struct Distribution {
    buckets: Vec<Bucket<u64>>,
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

    /// The median of the distances from the median, unscaled. Its error is that of two quantiles.
    pub fn mad(&self) -> Option<f64> {
        let median = self.median()?;
        let last = self.buckets.iter().map(|bucket| bucket.count).sum::<u64>() - 1;
        // The items nearest to the median are neighbours, so a search finds the run of them that reaches least far.
        let distance = |rank: u64| {
            let reach = |first: u64| Some((median - self.item(first)?, self.item(first + rank)? - median));
            let (mut first, mut end) = (0, last - rank);
            while first < end {
                let middle = first.midpoint(end);
                let (below, above) = reach(middle)?;
                (first, end) = if below > above { (middle + 1, end) } else { (first, middle) };
            }
            let [before, at] = [first.saturating_sub(1), first].map(|it| reach(it).map(|(a, b)| a.max(b)));
            Some(before?.min(at?))
        };
        Some(distance(last / 2)?.midpoint(distance(last.div_ceil(2))?))
    }

    /// How many items lie below `limit`, with the same error in `limit` as a quantile has.
    pub fn count_below(&self, limit: f64) -> u64 {
        let inside = |bucket: &Bucket<u64>| {
            let share = (limit - bucket.min) / (bucket.max - bucket.min);
            (share * bucket.count.saturating_sub(1) as f64).ceil() as u64
        };
        let started = self.buckets.iter().take_while(|bucket| bucket.min < limit);
        started.map(|bucket| if bucket.max < limit { bucket.count } else { inside(bucket) }).sum()
    }

    /// The most by which the items that a quantile rests on may be off, as a share of their magnitude.
    /// It is 0 while the distribution is exact.
    pub fn relative_error(&self) -> f64 {
        relative_error(&self.buckets)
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
