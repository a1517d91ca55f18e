//! Means and variances that forget.

use serde::{Deserialize, Serialize};

use crate::{Error, Statistic, WeightedMoments, float, require};

/// The mean and the variance where each item weighs `1 - alpha` times as much as the next, as the last row of
/// pandas' `ewm(alpha=alpha)`. Its value is the mean. States must be merged in order.
///
/// ```
/// use chunkmill_stats::{Exponential, Statistic};
///
/// assert_eq!(Exponential::new(0.5)?.fit(&[0.0, 3.0]).value(), Some(2.0));
/// # Ok::<(), chunkmill_stats::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Exponential {
    kept: f64,
    moments: WeightedMoments,
}

impl Exponential {
    /// An empty state.
    ///
    /// # Errors
    /// Unless `alpha` is above 0 and at most 1.
    pub fn new(alpha: f64) -> Result<Self, Error> {
        require(alpha > 0.0 && alpha <= 1.0, "alpha", "above 0 and at most 1")?;
        Ok(Self { kept: 1.0 - alpha, moments: WeightedMoments::new() })
    }

    /// How many of the latest items have a weight that a float can hold.
    pub fn reach(&self) -> usize {
        (f64::MIN_POSITIVE.ln() / self.kept.ln()).abs().ceil() as usize
    }

    /// The variance, corrected for bias. It is `None` for fewer than two items.
    pub fn variance(&self) -> Option<f64> {
        self.moments.reliability_variance()
    }
}

impl Statistic for Exponential {
    type Item = f64;
    type Value = Option<f64>;

    fn update(&mut self, &item: &f64) {
        self.moments.scale(self.kept);
        self.moments.update(&(item, 1.0));
    }

    fn merge(&mut self, later: Self) {
        self.moments.scale(self.kept.powf(later.count() as f64));
        self.moments.merge(later.moments);
    }

    fn count(&self) -> u64 {
        self.moments.count()
    }

    fn value(&self) -> Option<f64> {
        self.moments.value()
    }
}

/// The mean and the variance of `(item, time)` pairs, whose weight halves with each `half_life` before the latest
/// time. Its value is the mean. Items may come, and states may be merged, in any order.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Decaying {
    half_life: f64,
    #[serde(with = "float")]
    latest: f64,
    moments: WeightedMoments,
}

impl Decaying {
    /// An empty state.
    ///
    /// # Errors
    /// Unless `half_life` is finite and above 0.
    pub fn new(half_life: f64) -> Result<Self, Error> {
        require(half_life > 0.0 && half_life.is_finite(), "the half-life", "finite and above 0")?;
        Ok(Self { half_life, latest: f64::NEG_INFINITY, moments: WeightedMoments::new() })
    }

    /// The variance, corrected for bias. It is `None` for fewer than two items.
    pub fn variance(&self) -> Option<f64> {
        self.moments.reliability_variance()
    }
}

impl Statistic for Decaying {
    type Item = (f64, f64);
    type Value = Option<f64>;

    fn update(&mut self, &(item, time): &(f64, f64)) {
        let weight = if time.is_finite() { 1.0 } else { f64::NAN };
        self.merge(Self { latest: time, moments: WeightedMoments::new().fit(&[(item, weight)]), ..*self });
    }

    fn merge(&mut self, mut later: Self) {
        if later.count() > 0 {
            let older = (-(later.latest - self.latest).abs() / self.half_life).exp2();
            if later.latest > self.latest { &mut self.moments } else { &mut later.moments }.scale(older);
            self.latest = self.latest.max(later.latest);
            self.moments.merge(later.moments);
        }
    }

    fn count(&self) -> u64 {
        self.moments.count()
    }

    fn value(&self) -> Option<f64> {
        self.moments.value()
    }
}
