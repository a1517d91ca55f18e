//! The mean and the variance of items with weights.

use serde::{Deserialize, Serialize};

use crate::{Statistic, float};

/// The mean and the variance of `(item, weight)` pairs. Its value is the mean, which is `None` without weight.
///
/// ```
/// use chunkmill_stats::{Statistic, WeightedMoments};
///
/// let seen = WeightedMoments::new().fit(&[(1.0, 3.0), (5.0, 1.0)]);
/// assert_eq!((seen.value(), seen.variance(), seen.population_variance()), (Some(2.0), Some(4.0), Some(3.0)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct WeightedMoments {
    count: u64,
    #[serde(with = "float")]
    weight: f64,
    /// The sum of the products of every two weights. Made from the sum of their squares, it would cancel.
    #[serde(with = "float")]
    weight_pairs: f64,
    /// An item near the mean, so that a large common offset costs no precision.
    #[serde(with = "float")]
    origin: f64,
    /// The mean, less `origin`.
    #[serde(with = "float")]
    offset: f64,
    /// The weighted sum of squared distances from the mean.
    #[serde(with = "float")]
    squares: f64,
}

impl WeightedMoments {
    /// An empty state.
    pub fn new() -> Self {
        Self::default()
    }

    /// The sum of the weights.
    pub fn weight(&self) -> f64 {
        self.weight
    }

    /// The sample variance where a weight is a count of equal items, as NumPy's `fweights`. It is `None` unless
    /// they add up to more than 1.
    pub fn variance(&self) -> Option<f64> {
        self.squares_over(self.weight - 1.0)
    }

    /// The sample variance where only the ratios of the weights matter, as NumPy's `aweights`. It is `None` for
    /// fewer than two items.
    pub fn reliability_variance(&self) -> Option<f64> {
        self.squares_over(if self.count > 1 { 2.0 * self.weight_pairs / self.weight } else { 0.0 })
    }

    /// The weighted mean of the squared distances from the mean.
    pub fn population_variance(&self) -> Option<f64> {
        self.squares_over(self.weight)
    }

    fn squares_over(&self, divisor: f64) -> Option<f64> {
        (divisor > 0.0 || divisor.is_nan()).then(|| self.squares / divisor)
    }

    /// Multiplies every weight.
    pub(crate) fn scale(&mut self, factor: f64) {
        self.weight *= factor;
        self.weight_pairs *= factor * factor;
        self.squares *= factor;
    }
}

impl Statistic for WeightedMoments {
    type Item = (f64, f64);
    type Value = Option<f64>;

    #[inline]
    fn update(&mut self, &(item, weight): &(f64, f64)) {
        if weight != 0.0 {
            let weight = if weight > 0.0 && weight.is_finite() { weight } else { f64::NAN };
            let zero = if item.is_finite() { 0.0 * weight } else { f64::NAN };
            self.merge(Self {
                count: 1,
                weight,
                weight_pairs: 0.0,
                origin: item,
                offset: zero,
                squares: zero,
            });
        }
    }

    #[inline]
    fn merge(&mut self, later: Self) {
        // The heavier side keeps its origin, so an outlier of little weight costs no precision either.
        let (heavy, light) = if later.weight > self.weight { (later, *self) } else { (*self, later) };
        if heavy.count == 0 || light.count == 0 {
            *self = if heavy.count == 0 { light } else { heavy };
            return;
        }
        let weight = heavy.weight + light.weight;
        let gap = (light.origin - heavy.origin) + (light.offset - heavy.offset);
        let step = gap * (light.weight / weight);
        let (offset, mean) = (heavy.offset + step, heavy.origin + (heavy.offset + step));
        *self = Self {
            count: heavy.count + light.count,
            weight,
            weight_pairs: heavy.weight_pairs + light.weight_pairs + heavy.weight * light.weight,
            // The origin follows the mean, which may drift far when old weights decay.
            origin: mean,
            offset: offset - (mean - heavy.origin),
            squares: heavy.squares + light.squares + gap * step * heavy.weight,
        };
    }

    fn count(&self) -> u64 {
        self.count
    }

    fn value(&self) -> Option<f64> {
        (self.count > 0).then_some(self.origin + self.offset)
    }
}
