//! Everything that one pass learns about one column.

use chunkmill_stats::{Distinct, Distribution, HeavyHitters, Mean, Quantiles, Statistic, Variance};
use serde::{Deserialize, Serialize};

use super::keys::Key;
use super::values::counted_bytes;

/// A column with up to this many distinct values is described exactly. Every column of every group holds
/// this many counters and buckets, which then fill hash tables of 2,048 slots.
const EXACT_VALUES: usize = 1500;
const MOST_BINS: usize = 40;
const MOST_FREQUENT: usize = 12;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Column {
    pub nulls: u64,
    frequent: HeavyHitters<Key>,
    distinct: Distinct<[u8]>,
    pub range: Option<(Key, Key)>,
    /// Empty unless the values are numbers, dates or times.
    pub numbers: (Mean, Variance, Quantiles),
}

impl Column {
    pub fn new() -> Self {
        Self {
            nulls: 0,
            frequent: HeavyHitters::new(EXACT_VALUES),
            distinct: Distinct::new(),
            range: None,
            numbers: (Mean::new(), Variance::new(), Quantiles::with_buckets(EXACT_VALUES)),
        }
    }

    pub fn observe(&mut self, key: &[u8]) {
        // A value that still has a counter has been seen, so only the others can be news.
        if self.frequent.insert(key) {
            self.distinct.update(key);
            self.cover(key);
        }
    }

    fn cover(&mut self, key: &[u8]) {
        let (min, max) = self.range.get_or_insert_with(|| (key.to_vec(), key.to_vec()));
        if key < min.as_slice() {
            key.clone_into(min);
        } else if key > max.as_slice() {
            key.clone_into(max);
        }
    }

    pub fn merge(&mut self, later: Self) {
        self.nulls += later.nulls;
        self.frequent.merge(later.frequent);
        self.distinct.merge(later.distinct);
        self.numbers.merge(later.numbers);
        if let Some((min, max)) = later.range {
            self.cover(&min);
            self.cover(&max);
        }
    }

    pub fn heap_bytes(&self) -> usize {
        counted_bytes(self.frequent.counters()) + self.distinct.heap_bytes() + self.numbers.2.heap_bytes()
    }

    pub fn count(&self) -> u64 {
        self.frequent.count()
    }

    pub fn is_approximate(&self) -> bool {
        self.frequent.error() > 0
    }

    pub fn distinct(&self) -> u64 {
        match self.is_approximate() {
            true => self.distinct.value().max(EXACT_VALUES as u64 + 1),
            false => self.frequent.counters().iter().len() as u64,
        }
    }

    /// The most frequent values. One whose count is within the error may be there by chance, and is left out.
    pub fn most_frequent(&self) -> Vec<(Key, u64)> {
        let counts = self.frequent.value().into_iter().take(MOST_FREQUENT);
        counts.filter(|&(_, count)| count > self.frequent.error()).collect()
    }
}

/// Counts in bins of equal width that cover the values, with the two outer edges. Whole numbers get bins of a whole
/// width, because others would hold unequal shares of the possible values and draw a comb.
pub(super) fn bins(seen: &Distribution, whole_numbers: bool) -> Option<(Vec<u64>, [f64; 2])> {
    let (min, max) = (seen.quantile(0.0)?, seen.quantile(1.0)?);
    let total = seen.count_below(f64::INFINITY);
    let span = max - min + f64::from(u8::from(whole_numbers));
    if !span.is_finite() {
        return None;
    }
    // Twice the square root of the count keeps the bins of a small sample from being mostly empty.
    let wanted = if whole_numbers && span <= MOST_BINS as f64 { span } else { 2.0 * (total as f64).sqrt() };
    let width = span / wanted.ceil().min(MOST_BINS as f64);
    let width = if whole_numbers { width.ceil() } else { width };
    let count = ((span / width - 1e-9).ceil() as usize).max(1);
    let below = |bin: usize| if bin == count { total } else { seen.count_below(min + width * bin as f64) };
    // A whole number stands in the middle of its stretch of the axis.
    let start = if whole_numbers { min - 0.5 } else { min };
    Some(((0..count).map(|bin| below(bin + 1) - below(bin)).collect(), [start, start + width * count as f64]))
}
