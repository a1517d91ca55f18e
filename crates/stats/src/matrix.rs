//! The covariances and correlations of many columns.

use serde::{Deserialize, Serialize};

use crate::{Statistic, float};

/// The sample covariance of every two columns of its rows (divided by n - 1), as a list of rows. It is `None` for
/// fewer than two rows.
///
/// Rows are measured from the first one seen, so a large common offset costs no precision. The first row also sets
/// the width, and one of another width makes the value NaN.
///
/// ```
/// use chunkmill_stats::{CovarianceMatrix, Statistic};
///
/// let seen = CovarianceMatrix::new().fit([&[0.0, 4.0][..], &[2.0, 0.0]]);
/// assert_eq!(seen.value().unwrap(), [[2.0, -4.0], [-4.0, 8.0]]);
/// assert_eq!(seen.correlations().unwrap()[0], [1.0, -1.0]);
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CovarianceMatrix {
    count: u64,
    #[serde(with = "float::list")]
    origin: Vec<f64>,
    /// The means, less `origin`.
    #[serde(with = "float::list")]
    offsets: Vec<f64>,
    /// The sums of products of the distances from the means: the lower triangle, row after row.
    #[serde(with = "float::list")]
    products: Vec<f64>,
    #[serde(skip)]
    gaps: Vec<f64>,
}

impl CovarianceMatrix {
    /// An empty state.
    pub fn new() -> Self {
        Self::default()
    }

    /// The mean of each column.
    pub fn means(&self) -> Vec<f64> {
        self.origin.iter().zip(&self.offsets).map(|(origin, offset)| origin + offset).collect()
    }

    /// Pearson's correlations, which are NaN for a column that does not vary.
    pub fn correlations(&self) -> Option<Vec<Vec<f64>>> {
        self.matrix(|a, b| {
            let scale = self.product(a, a).sqrt() * self.product(b, b).sqrt();
            let correlation = self.product(a, b) / scale;
            // Rounding must not keep a perfect correlation from being one.
            if (correlation.abs() - 1.0).abs() <= 2.0 * f64::EPSILON {
                correlation.signum()
            } else {
                correlation.clamp(-1.0, 1.0)
            }
        })
    }

    /// About how many bytes the sums take.
    pub fn heap_bytes(&self) -> usize {
        (self.products.len() + 3 * self.origin.len()) * size_of::<f64>()
    }

    pub(crate) fn product(&self, a: usize, b: usize) -> f64 {
        let (row, column) = (a.max(b), a.min(b));
        self.products.get(row * (row + 1) / 2 + column).copied().unwrap_or(f64::NAN)
    }

    fn matrix(&self, entry: impl Fn(usize, usize) -> f64) -> Option<Vec<Vec<f64>>> {
        let columns = 0..self.origin.len();
        (self.count > 1)
            .then(|| columns.clone().map(|a| columns.clone().map(|b| entry(a, b)).collect()).collect())
    }

    /// Takes in `count` rows whose means lie `gaps` above ours.
    fn absorb(&mut self, count: u64) {
        if self.gaps.len() != self.origin.len() {
            self.gaps = vec![f64::NAN; self.origin.len()];
        }
        let share = count as f64 / (self.count + count) as f64;
        let mut rest = self.products.as_mut_slice();
        for (index, (offset, gap)) in self.offsets.iter_mut().zip(&self.gaps).enumerate() {
            *offset += gap * share;
            let (factor, row) =
                (gap * share * self.count as f64, rest.split_off_mut(..=index).unwrap_or_default());
            row.iter_mut().zip(&self.gaps).for_each(|(product, other)| *product += factor * other);
        }
        self.count += count;
    }

    fn measure_gaps(&mut self, origin: &[f64], offset: impl Fn(usize) -> f64) {
        self.gaps.clear();
        if origin.len() == self.origin.len() {
            let ours = self.origin.iter().zip(&self.offsets).zip(origin).enumerate();
            self.gaps.extend(ours.map(|(at, ((from, ours), to))| (to - from) + (offset(at) - ours)));
        }
    }
}

impl Statistic for CovarianceMatrix {
    type Item = [f64];
    type Value = Option<Vec<Vec<f64>>>;

    fn update(&mut self, row: &[f64]) {
        if self.count == 0 {
            self.origin = row.to_vec();
            self.offsets = vec![0.0; row.len()];
            self.products = vec![0.0; row.len() * (row.len() + 1) / 2];
        }
        self.measure_gaps(row, |_| 0.0);
        self.absorb(1);
    }

    fn merge(&mut self, later: Self) {
        if self.count == 0 {
            *self = later;
        } else if later.count > 0 {
            self.measure_gaps(&later.origin, |at| later.offsets.get(at).copied().unwrap_or(f64::NAN));
            self.products.iter_mut().zip(&later.products).for_each(|(ours, theirs)| *ours += theirs);
            self.absorb(later.count);
        }
    }

    fn count(&self) -> u64 {
        self.count
    }

    fn value(&self) -> Self::Value {
        self.matrix(|a, b| self.product(a, b) / (self.count - 1) as f64)
    }
}
