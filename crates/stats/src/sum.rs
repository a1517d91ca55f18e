//! The compensated sum, and the means that rest on it.

use serde::{Deserialize, Serialize};

use crate::{Statistic, float};

/// A sum that carries its own rounding error along, so that small terms are not lost beside large
/// ones. It is 0 for no input.
///
/// ```
/// use chunkmill_stats::{Statistic, Sum};
///
/// assert_eq!(Sum::new().fit(&[1.0, 1e100, 1.0, -1e100]).value(), 2.0);
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Sum {
    count: u64,
    #[serde(with = "float")]
    rounded: f64,
    #[serde(with = "float")]
    lost: f64,
}

impl Sum {
    /// An empty sum.
    pub fn new() -> Self {
        Self::default()
    }

    /// Knuth's TwoSum, which finds the exact error of an addition without a branch.
    #[inline]
    fn add(&mut self, term: f64) {
        let rounded = self.rounded + term;
        let kept = rounded - self.rounded;
        self.lost += (self.rounded - (rounded - kept)) + (term - kept);
        self.rounded = rounded;
    }
}

impl Statistic for Sum {
    type Item = f64;
    type Value = f64;

    #[inline]
    fn update(&mut self, &term: &f64) {
        self.count += 1;
        self.add(term);
    }

    fn merge(&mut self, later: Self) {
        self.count += later.count;
        self.add(later.rounded);
        self.lost += later.lost;
    }

    fn count(&self) -> u64 {
        self.count
    }

    fn value(&self) -> f64 {
        // The error of adding an infinity is NaN, which must not spoil an infinite sum.
        if self.rounded.is_finite() { self.rounded + self.lost } else { self.rounded }
    }
}

/// The arithmetic mean, from a compensated [`Sum`]. It is `None` for no input.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Mean(Sum);

impl Mean {
    /// An empty mean.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Statistic for Mean {
    type Item = f64;
    type Value = Option<f64>;

    #[inline]
    fn update(&mut self, item: &f64) {
        self.0.update(item);
    }

    fn merge(&mut self, later: Self) {
        self.0.merge(later.0);
    }

    fn count(&self) -> u64 {
        self.0.count
    }

    fn value(&self) -> Option<f64> {
        (self.0.count > 0).then(|| self.0.value() / self.0.count as f64)
    }
}

/// The geometric mean. It is `None` for no input, 0 if an item is, and NaN if one is negative.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct GeometricMean(Mean);

impl GeometricMean {
    /// An empty mean.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Statistic for GeometricMean {
    type Item = f64;
    type Value = Option<f64>;

    fn update(&mut self, item: &f64) {
        self.0.update(&item.ln());
    }

    fn merge(&mut self, later: Self) {
        self.0.merge(later.0);
    }

    fn count(&self) -> u64 {
        self.0.count()
    }

    fn value(&self) -> Option<f64> {
        self.0.value().map(f64::exp)
    }
}
