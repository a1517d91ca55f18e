//! The variance.

use serde::{Deserialize, Serialize};

use crate::{Statistic, float};

/// The sample variance (divided by n - 1). It is `None` for fewer than two items.
///
/// Items are measured from the first one seen, so a large common offset costs no precision.
///
/// ```
/// use chunkmill_stats::{Statistic, Variance};
///
/// let variance = Variance::new().fit(&[1e15 + 1.0, 1e15 + 2.0, 1e15 + 3.0]);
/// assert_eq!((variance.value(), variance.stddev()), (Some(1.0), Some(1.0)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Variance {
    pub(crate) count: u64,
    #[serde(with = "float")]
    origin: f64,
    /// The mean, less `origin`.
    #[serde(with = "float")]
    offset: f64,
    /// The sum of squared distances from the mean.
    #[serde(with = "float")]
    pub(crate) squares: f64,
}

/// Items in a block of [`Variance::update_all`]: few enough to stay in cache for the second pass.
const BLOCK: usize = 1024;

impl Variance {
    /// An empty variance.
    pub fn new() -> Self {
        Self::default()
    }

    /// The sample standard deviation.
    pub fn stddev(&self) -> Option<f64> {
        self.value().map(f64::sqrt)
    }

    /// The population variance (divided by n). It is `None` for no input.
    pub fn population(&self) -> Option<f64> {
        (self.count > 0).then(|| self.squares / self.count as f64)
    }

    /// The state after one item. NaN and the infinities have no distance from a mean.
    #[inline]
    pub(crate) fn single(item: f64) -> Self {
        Self { count: 1, origin: item, offset: 0.0, squares: if item.is_finite() { 0.0 } else { f64::NAN } }
    }

    /// The mean. It is `None` for no input.
    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then_some(self.origin + self.offset)
    }

    /// How far the mean of `later` lies above ours.
    #[inline]
    pub(crate) fn gap_to(&self, later: &Self) -> f64 {
        (later.origin - self.origin) + (later.offset - self.offset)
    }
}

/// Sums in independent lanes, which the compiler turns into vector additions.
fn sum_of(items: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    let (rows, rest) = items.as_chunks::<8>();
    let mut lanes = [0.0; 8];
    for row in rows {
        for (lane, &item) in lanes.iter_mut().zip(row) {
            *lane += term(item);
        }
    }
    lanes.into_iter().chain(rest.iter().map(|&item| term(item))).sum()
}

impl Statistic for Variance {
    type Item = f64;
    type Value = Option<f64>;

    #[inline]
    fn update(&mut self, &item: &f64) {
        self.merge(Self::single(item));
    }

    fn update_all(&mut self, items: &[f64]) {
        for block in items.chunks(BLOCK) {
            let origin = block[0];
            let offset = sum_of(block, |item| item - origin) / block.len() as f64;
            let squares = sum_of(block, |item| (item - origin - offset).powi(2));
            self.merge(Self { count: block.len() as u64, origin, offset, squares });
        }
    }

    #[inline]
    fn merge(&mut self, later: Self) {
        if self.count == 0 {
            *self = later;
        } else if later.count > 0 {
            let gap = self.gap_to(&later);
            let step = gap * (later.count as f64 / (self.count + later.count) as f64);
            self.squares += later.squares + gap * step * self.count as f64;
            self.offset += step;
            self.count += later.count;
        }
    }

    fn count(&self) -> u64 {
        self.count
    }

    fn value(&self) -> Option<f64> {
        (self.count > 1).then(|| self.squares / (self.count - 1) as f64)
    }
}
