//! Counts between fixed edges.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Error, Statistic};

/// Counts between fixed edges. A bin holds its lower edge and not its upper one. NaN is left out.
///
/// Merging histograms with different edges keeps the edges that both have, so every count stays exact.
///
/// ```
/// use chunkmill_stats::{Histogram, Statistic};
///
/// let bins = Histogram::uniform(0.0..10.0, 2)?.fit(&[-1.0, 0.0, 4.9, 5.0, 10.0]).value();
/// assert_eq!((bins.below, bins.counts, bins.above), (1, vec![2, 1], 1));
/// # Ok::<(), chunkmill_stats::Error>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Histogram {
    /// The items below the first edge.
    below: u64,
    /// Each edge, with the items from it up to the next.
    bins: Vec<(f64, u64)>,
}

/// The value of a [`Histogram`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Bins {
    /// The edges, rising.
    pub edges: Vec<f64>,
    /// The items in `edges[i]..edges[i + 1]`.
    pub counts: Vec<u64>,
    /// The items below the first edge.
    pub below: u64,
    /// The items at or above the last edge.
    pub above: u64,
}

impl Histogram {
    /// A histogram with the given edges.
    ///
    /// # Errors
    /// Unless there is at least one edge, and all are finite and rise.
    pub fn new(edges: impl IntoIterator<Item = f64>) -> Result<Self, Error> {
        let bins: Vec<_> = edges.into_iter().map(|edge| (edge, 0)).collect();
        let finite = bins.iter().all(|bin| bin.0.is_finite());
        if bins.is_empty() || !finite || !bins.is_sorted_by(|a, b| a.0 < b.0) {
            return Err(Error::Edges);
        }
        Ok(Self { below: 0, bins })
    }

    /// A histogram of `bins` bins of equal width.
    ///
    /// # Errors
    /// If there are no bins, or the range is empty or not finite.
    pub fn uniform(range: Range<f64>, bins: usize) -> Result<Self, Error> {
        if bins == 0 {
            return Err(Error::Edges);
        }
        let edge = |index| range.start + (range.end - range.start) * index as f64 / bins as f64;
        Self::new((0..bins).map(edge).chain([range.end]))
    }

    fn add(&mut self, item: f64, count: u64) {
        match self.bins.partition_point(|bin| bin.0 <= item) {
            0 => self.below += count,
            after => self.bins[after - 1].1 += count,
        }
    }
}

impl Statistic for Histogram {
    type Item = f64;
    type Value = Bins;

    fn update(&mut self, &item: &f64) {
        if !item.is_nan() {
            self.add(item, 1);
        }
    }

    fn merge(&mut self, later: Self) {
        let ours = std::mem::take(&mut self.bins);
        let shared = |edge: f64| {
            later.bins.get(later.bins.partition_point(|bin| bin.0 < edge)).is_some_and(|bin| bin.0 == edge)
        };
        self.bins = ours.iter().filter(|bin| shared(bin.0)).map(|bin| (bin.0, 0)).collect();
        self.below += later.below;
        for (edge, count) in ours.into_iter().chain(later.bins) {
            self.add(edge, count);
        }
    }

    fn count(&self) -> u64 {
        self.below + self.bins.iter().map(|bin| bin.1).sum::<u64>()
    }

    fn value(&self) -> Bins {
        let (edges, mut counts): (Vec<_>, Vec<_>) = self.bins.iter().copied().unzip();
        let above = counts.pop().unwrap_or(0);
        Bins { edges, counts, below: self.below, above }
    }
}
