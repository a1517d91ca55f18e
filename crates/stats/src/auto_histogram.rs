//! Counts between edges that the items choose.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Bins, Error, Statistic, require};

/// The exponents of the narrowest and of the widest bin.
const NARROWEST: i32 = -1022;
const WIDEST: i32 = 1023;
/// A bin's number is at most this far from 0, so that its edges are exact floats.
const LAST_BIN: f64 = (1_u64 << 52) as f64;

/// Exact counts in bins of equal width that cover the items, with no need to know their range.
///
/// The width is the least power of two with which the bins suffice, and the edges are its multiples. So a wider
/// histogram is a sum of a narrower one's bins, and the result does not depend on the order of the items or on how
/// they were split. Mostly, over half of the bins are used. NaN is left out, and the infinities are `below` and
/// `above`.
///
/// ```
/// use chunkmill_stats::{AutoHistogram, Statistic};
///
/// let bins = AutoHistogram::new(4)?.fit(&[1.0, 2.0, 3.0, 7.0]).value();
/// assert_eq!((bins.edges, bins.counts), (vec![0.0, 2.0, 4.0, 6.0, 8.0], vec![1, 2, 0, 1]));
/// # Ok::<(), chunkmill_stats::Error>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AutoHistogram {
    most: i64,
    exponent: i32,
    /// By the lower edge, in widths.
    counts: BTreeMap<i64, u64>,
    infinities: [u64; 2],
}

impl AutoHistogram {
    /// An empty histogram of at most `bins` bins.
    ///
    /// # Errors
    /// Unless `bins` is from 2 to a million.
    pub fn new(bins: usize) -> Result<Self, Error> {
        require((2..=1_000_000).contains(&bins), "the number of bins", "from 2 to 1000000")?;
        Ok(Self { most: bins as i64, exponent: NARROWEST, counts: BTreeMap::new(), infinities: [0; 2] })
    }

    /// About how many bytes the bins take.
    pub fn heap_bytes(&self) -> usize {
        self.counts.len() * 2 * size_of::<(i64, u64)>()
    }

    fn width(&self) -> f64 {
        f64::from_bits(((self.exponent + 1023) as u64) << 52)
    }

    fn widen_to(&mut self, exponent: i32) {
        let doublings = (exponent - self.exponent).min(63);
        if doublings > 0 {
            self.exponent = exponent;
            for (bin, count) in std::mem::take(&mut self.counts) {
                *self.counts.entry(bin >> doublings).or_default() += count;
            }
        }
    }

    fn fit_the_bins(&mut self) {
        let Some((first, last)) = self.ends() else { return };
        let doublings = (0..63).find(|&doublings| (last >> doublings) - (first >> doublings) < self.most);
        self.widen_to(WIDEST.min(self.exponent + doublings.unwrap_or(63)));
    }

    fn ends(&self) -> Option<(i64, i64)> {
        Some((*self.counts.first_key_value()?.0, *self.counts.last_key_value()?.0))
    }
}

impl Statistic for AutoHistogram {
    type Item = f64;
    type Value = Bins;

    fn update(&mut self, &item: &f64) {
        if item.is_infinite() {
            self.infinities[usize::from(item > 0.0)] += 1;
        } else if !item.is_nan() {
            if item.abs() / self.width() >= LAST_BIN {
                self.widen_to((item.abs().to_bits() >> 52) as i32 - 1023 - 51);
            }
            // The quotient of a tiny negative item may round to zero.
            let bin = ((item / self.width()).floor() as i64).min(if item < 0.0 { -1 } else { i64::MAX });
            let count = self.counts.entry(bin).or_default();
            *count += 1;
            if *count == 1 {
                self.fit_the_bins();
            }
        }
    }

    fn merge(&mut self, mut later: Self) {
        self.widen_to(later.exponent);
        later.widen_to(self.exponent);
        for (bin, count) in later.counts {
            *self.counts.entry(bin).or_default() += count;
        }
        self.infinities = [0, 1].map(|side| self.infinities[side] + later.infinities[side]);
        self.fit_the_bins();
    }

    fn count(&self) -> u64 {
        self.counts.values().chain(&self.infinities).sum()
    }

    fn value(&self) -> Bins {
        let bins = self.ends().map_or(0..0, |(first, last)| first..last + 1);
        let edges = bins.clone().chain(self.ends().map(|_| bins.end)).map(|bin| bin as f64 * self.width());
        Bins {
            edges: edges.collect(),
            counts: bins.map(|bin| self.counts.get(&bin).copied().unwrap_or(0)).collect(),
            below: self.infinities[0],
            above: self.infinities[1],
        }
    }
}
