//! Mergeable online statistics.
//!
//! A [`Statistic`] sees each item once and keeps a small state. States of different pieces of the input
//! merge, so the work can be split over threads, machines or days; they serialise with serde; and a tuple
//! of statistics is a statistic.
//!
//! ```
//! use chunkmill_stats::{Extrema, Mean, Statistic, Variance};
//!
//! let empty = (Mean::new(), Variance::new(), Extrema::new());
//! let mut monday = empty.clone().fit(&[1.0, 2.0]);
//! let tuesday = empty.fit(&[6.0]);
//! monday.merge(tuesday);
//! assert_eq!(monday.value(), (Some(3.0), Some(7.0), Some((1.0, 6.0))));
//! ```
//!
//! # Null, NaN and empty input
//!
//! - **Null** is `None`. [`SkipNulls`] counts it and keeps it from the statistic, as SQL does.
//! - **NaN** makes sums, means, moments and statistics of pairs NaN. Those that rank their items
//!   ([`Extrema`], [`Histogram`], [`Quantiles`]) have no place for it, and leave it out of their value
//!   and their count. An infinity is an ordinary item, except that it makes moments NaN.
//! - **A weight** of 0 leaves its item out. One that is negative or not finite makes the value NaN.
//! - **Too little input** gives `None`, never a made-up number. Counts and sums are 0, and lists are empty.

mod auto_histogram;
mod combine;
mod count;
mod count_map;
mod distinct;
mod exponential;
mod extrema;
mod float;
mod heavy_hitters;
mod histogram;
mod matrix;
mod moments;
mod pairs;
mod quantiles;
mod regression;
mod reservoir;
mod sketch;
mod statistic;
mod sum;
mod variance;
mod weighted;
mod weighted_quantiles;

pub use auto_histogram::AutoHistogram;
pub use combine::SkipNulls;
pub use count::Count;
pub use count_map::CountMap;
pub use distinct::Distinct;
pub use exponential::{Decaying, Exponential};
pub use extrema::Extrema;
pub use heavy_hitters::HeavyHitters;
pub use histogram::{Bins, Histogram};
pub use matrix::CovarianceMatrix;
pub use moments::{Kurtosis, Skewness};
pub use pairs::{Correlation, Covariance, Line, LinearRegression};
pub use quantiles::{Distribution, Quantiles};
pub use regression::{Fit, LeastSquares};
pub use reservoir::Reservoir;
pub use statistic::{Of, Statistic};
pub use sum::{GeometricMean, Mean, Sum};
pub use variance::Variance;
pub use weighted::WeightedMoments;
pub use weighted_quantiles::{WeightedDistribution, WeightedQuantiles};

/// Why a statistic could not be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The edges of a [`Histogram`] are missing, not finite or out of order.
    #[error("a histogram needs finite edges that rise")]
    Edges,
    /// A setting is out of range.
    #[error("{name} must be {expected}")]
    Setting {
        /// The setting.
        name: &'static str,
        /// The values that it may take.
        expected: &'static str,
    },
}

fn require(holds: bool, name: &'static str, expected: &'static str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Setting { name, expected }) }
}

/// A hash table keeps one slot in eight free, and a control byte for each.
fn table_bytes<K, V>(table: &foldhash::HashMap<K, V>) -> usize {
    table.capacity() * (size_of::<(K, V)>() + 1) * 8 / 7
}
