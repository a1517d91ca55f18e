//! Linear and ridge regression on many columns.

use serde::{Deserialize, Serialize};

use crate::{CovarianceMatrix, Error, Statistic, require};

/// A column counts as a combination of the others if they leave less than this share of its variance. Past it,
/// rounding would take more than half of a coefficient's digits.
const COLLINEAR: f64 = 1e-10;

/// The least-squares fit of the first column of its rows to the others, with an intercept.
///
/// It is `None` if the rows do not determine it: there are too few, or a column is constant or a combination of
/// others. A ridge penalty always determines it. The columns are centred, and neither a large offset
/// nor a unit costs precision.
///
/// ```
/// use chunkmill_stats::{LeastSquares, Statistic};
///
/// // y = 1 + 2a - b
/// let rows = [[1.0, 0.0, 0.0], [3.0, 1.0, 0.0], [0.0, 0.0, 1.0], [2.0, 1.0, 1.0]];
/// let fit = LeastSquares::new().fit(rows.iter().map(|row| &row[..])).value().unwrap();
/// assert!((fit.intercept - 1.0).abs() < 1e-12 && (fit.coefficients[1] + 1.0).abs() < 1e-12);
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LeastSquares {
    penalty: f64,
    sums: CovarianceMatrix,
}

/// The value of [`LeastSquares`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Fit {
    /// The fitted value where all other columns are 0.
    pub intercept: f64,
    /// One for each other column.
    pub coefficients: Vec<f64>,
    /// Those of the intercept and then of the coefficients. There are none with a penalty, or with no row to spare.
    pub standard_errors: Option<Vec<f64>>,
    /// The share of the variance that the fit explains; 1 if there is none.
    pub r_squared: f64,
}

impl LeastSquares {
    /// An empty state, without a penalty.
    pub fn new() -> Self {
        Self::default()
    }

    /// Minimises the sum of squared errors plus `penalty` times that of the squared coefficients. The intercept
    /// is free.
    ///
    /// # Errors
    /// Unless `penalty` is finite and at least 0.
    pub fn ridge(penalty: f64) -> Result<Self, Error> {
        require(penalty >= 0.0 && penalty.is_finite(), "the penalty", "finite and at least 0")?;
        Ok(Self { penalty, ..Self::default() })
    }

    /// About how many bytes the sums take.
    pub fn heap_bytes(&self) -> usize {
        self.sums.heap_bytes()
    }

    /// The Cholesky factor of the normal equations, as the rows of a lower triangle.
    fn factor(&self, columns: usize) -> Option<Vec<Vec<f64>>> {
        let mut rows: Vec<Vec<f64>> = Vec::with_capacity(columns);
        for column in 1..=columns {
            let mut row = forward(&rows, (1..column).map(|other| self.sums.product(column, other)));
            let whole = self.sums.product(column, column) + self.penalty;
            let left = whole - dot(&row, &row);
            if left <= whole * if self.penalty > 0.0 { 16.0 * f64::EPSILON } else { COLLINEAR } {
                return None;
            }
            row.push(left.sqrt());
            rows.push(row);
        }
        Some(rows)
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Solves `factor * x = right`.
fn forward(factor: &[Vec<f64>], right: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut solution = Vec::with_capacity(factor.len() + 1);
    for (row, right) in factor.iter().zip(right) {
        solution.push((right - dot(row, &solution)) / row[solution.len()]);
    }
    solution
}

/// Solves `transpose(factor) * x = right`.
fn backward(factor: &[Vec<f64>], mut right: Vec<f64>) -> Vec<f64> {
    for (index, row) in factor.iter().enumerate().rev() {
        let solved = right[index] / row[index];
        right[..index].iter_mut().zip(row).for_each(|(right, entry)| *right -= entry * solved);
        right[index] = solved;
    }
    right
}

impl Statistic for LeastSquares {
    type Item = [f64];
    type Value = Option<Fit>;

    fn update(&mut self, row: &[f64]) {
        self.sums.update(row);
    }

    fn merge(&mut self, later: Self) {
        self.sums.merge(later.sums);
    }

    fn count(&self) -> u64 {
        self.sums.count()
    }

    fn value(&self) -> Option<Fit> {
        let all_means = self.sums.means();
        let (mean, means) = all_means.split_first()?;
        let (columns, count) = (means.len(), self.count() as f64);
        let factor = self.factor(columns)?;
        let projected = forward(&factor, (1..=columns).map(|column| self.sums.product(0, column)));
        let (total, explained) = (self.sums.product(0, 0), dot(&projected, &projected));
        let coefficients = backward(&factor, projected);
        let errors =
            (total - explained - self.penalty * dot(&coefficients, &coefficients)).clamp(0.0, f64::INFINITY);

        let spare = count - columns as f64 - 1.0;
        let standard_errors = (self.penalty == 0.0 && spare > 0.0).then(|| {
            let leverage = |point: &mut dyn Iterator<Item = f64>| {
                let solved = forward(&factor, point);
                dot(&solved, &solved)
            };
            let of_intercept = 1.0 / count + leverage(&mut means.iter().copied());
            let unit = |column: usize| leverage(&mut (0..columns).map(|at| f64::from(at == column)));
            [of_intercept]
                .into_iter()
                .chain((0..columns).map(unit))
                .map(|it| (it * errors / spare).sqrt())
                .collect()
        });
        Some(Fit {
            intercept: mean - dot(means, &coefficients),
            r_squared: if total == 0.0 { 1.0 } else { 1.0 - errors / total },
            coefficients,
            standard_errors,
        })
    }
}
