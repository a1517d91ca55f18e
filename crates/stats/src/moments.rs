//! Skewness and kurtosis, from central moments merged by Pébay's formulas.

use serde::{Deserialize, Serialize};

use crate::{Statistic, Variance, float};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Moments {
    variance: Variance,
    #[serde(with = "float")]
    cubes: f64,
    #[serde(with = "float")]
    fourths: f64,
}

impl Moments {
    #[inline]
    fn merge(&mut self, later: Self) {
        if self.variance.count == 0 {
            *self = later;
        } else if later.variance.count > 0 {
            let n = (self.variance.count + later.variance.count) as f64;
            // The two sides' shares of the items.
            let (a, b) = (self.variance.count as f64 / n, later.variance.count as f64 / n);
            let (our_squares, their_squares) = (self.variance.squares, later.variance.squares);
            let gap = self.variance.gap_to(&later.variance);
            self.fourths += later.fourths
                + gap.powi(4) * n * a * b * (a * a - a * b + b * b)
                + 6.0 * gap * gap * (a * a * their_squares + b * b * our_squares)
                + 4.0 * gap * (a * later.cubes - b * self.cubes);
            self.cubes += later.cubes
                + gap.powi(3) * n * a * b * (a - b)
                + 3.0 * gap * (a * their_squares - b * our_squares);
            self.variance.merge(later.variance);
        }
    }

    /// The mean of the `power`th powers of the standardised items, given their `sum` of powers.
    fn standardised(&self, sum: f64, power: f64) -> Option<f64> {
        let variance = self.variance.population().filter(|&variance| variance != 0.0)?;
        Some(sum / self.variance.count as f64 / variance.powf(power / 2.0))
    }
}

/// The sample skewness, corrected for bias (G1, as in DuckDB and spreadsheets). It is `None` for
/// fewer than three items, or if all are equal.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Skewness(Moments);

impl Skewness {
    /// An empty skewness.
    pub fn new() -> Self {
        Self::default()
    }

    /// The skewness without the correction (g1, SciPy's default).
    pub fn population(&self) -> Option<f64> {
        self.0.standardised(self.0.cubes, 3.0)
    }

    fn sample(&self) -> Option<f64> {
        let n = self.count() as f64;
        self.population().filter(|_| n > 2.0).map(|g1| g1 * (n * (n - 1.0)).sqrt() / (n - 2.0))
    }
}

/// The sample excess kurtosis, corrected for bias (G2, as in DuckDB and spreadsheets): 0 for a normal
/// distribution. It is `None` for fewer than four items, or if all are equal.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Kurtosis(Moments);

impl Kurtosis {
    /// An empty kurtosis.
    pub fn new() -> Self {
        Self::default()
    }

    /// The excess kurtosis without the correction (g2, SciPy's default).
    pub fn population(&self) -> Option<f64> {
        self.0.standardised(self.0.fourths, 4.0).map(|kurtosis| kurtosis - 3.0)
    }

    fn sample(&self) -> Option<f64> {
        let n = self.count() as f64;
        let corrected = |g2: f64| ((n + 1.0) * g2 + 6.0) * (n - 1.0) / ((n - 2.0) * (n - 3.0));
        self.population().filter(|_| n > 3.0).map(corrected)
    }
}

macro_rules! moment_statistic {
    ($name:ident) => {
        impl Statistic for $name {
            type Item = f64;
            type Value = Option<f64>;

            #[inline]
            fn update(&mut self, &item: &f64) {
                self.0.merge(Moments { variance: Variance::single(item), cubes: 0.0, fourths: 0.0 });
            }

            fn merge(&mut self, later: Self) {
                self.0.merge(later.0);
            }

            fn count(&self) -> u64 {
                self.0.variance.count
            }

            fn value(&self) -> Option<f64> {
                self.sample()
            }
        }
    };
}

moment_statistic!(Skewness);
moment_statistic!(Kurtosis);
