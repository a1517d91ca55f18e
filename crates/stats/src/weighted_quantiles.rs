//! Quantiles of items with weights.

use serde::{Deserialize, Serialize};

use crate::sketch::{Bucket, DEFAULT_BUCKETS, Sketch, between, relative_error};
use crate::{Statistic, Sum};

/// Any quantile of `(item, weight)` pairs, with the memory and the error of [`Quantiles`](crate::Quantiles).
///
/// ```
/// use chunkmill_stats::{Statistic, WeightedQuantiles};
///
/// let seen = WeightedQuantiles::new().fit(&[(1.0, 0.1), (2.0, 0.2), (3.0, 0.7)]).value();
/// assert_eq!((seen.quantile(0.25), seen.median()), (Some(2.0), Some(3.0)));
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WeightedQuantiles {
    count: u64,
    has_bad_weight: bool,
    sketch: Sketch<f64>,
}

impl WeightedQuantiles {
    /// An empty state with 7,000 buckets.
    pub fn new() -> Self {
        Self::with_buckets(DEFAULT_BUCKETS)
    }

    /// An empty state that keeps at most `buckets` buckets. With `usize::MAX` it is always exact.
    pub fn with_buckets(buckets: usize) -> Self {
        Self { count: 0, has_bad_weight: false, sketch: Sketch::new(buckets) }
    }

    /// About how many bytes the buckets take.
    pub fn heap_bytes(&self) -> usize {
        self.sketch.heap_bytes()
    }
}

impl Default for WeightedQuantiles {
    fn default() -> Self {
        Self::new()
    }
}

impl Statistic for WeightedQuantiles {
    type Item = (f64, f64);
    type Value = WeightedDistribution;

    fn update(&mut self, &(item, weight): &(f64, f64)) {
        if !(weight >= 0.0 && weight.is_finite()) {
            self.has_bad_weight = true;
        } else if weight > 0.0 && !item.is_nan() {
            self.count += 1;
            self.sketch.insert(item, weight);
        }
    }

    fn merge(&mut self, later: Self) {
        self.count += later.count;
        self.has_bad_weight |= later.has_bad_weight;
        self.sketch.merge(later.sketch);
    }

    fn count(&self) -> u64 {
        self.count
    }

    fn value(&self) -> WeightedDistribution {
        WeightedDistribution { buckets: self.sketch.sorted(), has_bad_weight: self.has_bad_weight }
    }
}

/// The value of [`WeightedQuantiles`].
#[derive(Clone, Debug, PartialEq)]
pub struct WeightedDistribution {
    buckets: Vec<Bucket<f64>>,
    has_bad_weight: bool,
}

impl WeightedDistribution {
    /// The least item with which the share `q` of the weight is reached, as by NumPy's `quantile` with `weights`
    /// and `method="inverted_cdf"`. It is `None` for no input, or if `q` is not from 0 to 1.
    pub fn quantile(&self, q: f64) -> Option<f64> {
        /// A share that is reached but for rounding is reached, so that the order of adding cannot decide.
        const ROUNDING: f64 = 1e-13;
        let q = (0.0..=1.0).contains(&q).then_some(q)?;
        if self.has_bad_weight {
            return Some(f64::NAN);
        }
        let wanted = q * Sum::new().fit(self.buckets.iter().map(|bucket| &bucket.count)).value();
        let mut reached = Sum::new();
        for bucket in self.buckets.iter().filter(|_| q < 1.0) {
            let before = reached.value();
            reached.update(&bucket.count);
            if reached.value() >= wanted * (1.0 - ROUNDING) {
                return Some(between(bucket.min, bucket.max, ((wanted - before) / bucket.count).min(1.0)));
            }
        }
        self.buckets.last().map(|bucket| bucket.max)
    }

    /// The quantile 0.5.
    pub fn median(&self) -> Option<f64> {
        self.quantile(0.5)
    }

    /// As [`Distribution::relative_error`](crate::Distribution::relative_error).
    pub fn relative_error(&self) -> f64 {
        relative_error(&self.buckets)
    }
}
