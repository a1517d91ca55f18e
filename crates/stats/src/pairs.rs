//! Statistics of `(x, y)` pairs: covariance, correlation and the least-squares line.

use serde::{Deserialize, Serialize};

use crate::{Statistic, Variance, float};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Comoments {
    x: Variance,
    y: Variance,
    /// The sum of products of the distances from the two means.
    #[serde(with = "float")]
    products: f64,
}

impl Comoments {
    #[inline]
    fn single(x: f64, y: f64) -> Self {
        let (x, y) = (Variance::single(x), Variance::single(y));
        // Zero, or NaN where either is.
        Self { x, y, products: x.squares * y.squares }
    }

    #[inline]
    fn merge(&mut self, later: Self) {
        let (ours, theirs) = (self.x.count as f64, later.x.count as f64);
        if ours > 0.0 && theirs > 0.0 {
            self.products +=
                self.x.gap_to(&later.x) * self.y.gap_to(&later.y) * (ours * theirs / (ours + theirs));
        }
        self.products += later.products;
        self.x.merge(later.x);
        self.y.merge(later.y);
    }

    fn covariance(&self) -> Option<f64> {
        (self.x.count > 1).then(|| self.products / (self.x.count - 1) as f64)
    }

    fn correlation(&self) -> Option<f64> {
        let scale = self.x.squares.sqrt() * self.y.squares.sqrt();
        (scale != 0.0).then(|| (self.products / scale).clamp(-1.0, 1.0))
    }

    fn line(&self) -> Option<Line> {
        let (x, y) = (self.x.mean()?, self.y.mean()?);
        (self.x.squares != 0.0).then(|| {
            let slope = self.products / self.x.squares;
            let r_squared = self.correlation().map_or(1.0, |r| r * r);
            Line { slope, intercept: y - slope * x, r_squared }
        })
    }
}

/// The value of a [`LinearRegression`]: `y = intercept + slope * x`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Line {
    /// The change in `y` for each unit of `x`.
    pub slope: f64,
    /// The fitted `y` where `x` is 0.
    pub intercept: f64,
    /// The share of the variance of `y` that the line explains; 1 if `y` is constant.
    pub r_squared: f64,
}

macro_rules! pair_statistic {
    ($(#[$doc:meta])* $name:ident, $value:ident -> $type:ty) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
        pub struct $name(Comoments);

        impl $name {
            /// An empty state.
            pub fn new() -> Self {
                Self::default()
            }
        }

        impl Statistic for $name {
            type Item = (f64, f64);
            type Value = Option<$type>;

            #[inline]
            fn update(&mut self, &(x, y): &(f64, f64)) {
                self.0.merge(Comoments::single(x, y));
            }

            fn merge(&mut self, later: Self) {
                self.0.merge(later.0);
            }

            fn count(&self) -> u64 {
                self.0.x.count
            }

            fn value(&self) -> Self::Value {
                self.0.$value()
            }
        }
    };
}

pair_statistic! {
    /// The sample covariance of `(x, y)` pairs (divided by n - 1). It is `None` for fewer than two.
    Covariance, covariance -> f64
}

pair_statistic! {
    /// Pearson's correlation of `(x, y)` pairs. It is `None` unless both vary.
    Correlation, correlation -> f64
}

pair_statistic! {
    /// The least-squares line through `(x, y)` pairs. It is `None` unless `x` varies.
    ///
    /// ```
    /// use chunkmill_stats::{LinearRegression, Statistic};
    ///
    /// let line = LinearRegression::new().fit(&[(0.0, 1.0), (2.0, 5.0)]).value().unwrap();
    /// assert_eq!((line.slope, line.intercept), (2.0, 1.0));
    /// ```
    LinearRegression, line -> Line
}
