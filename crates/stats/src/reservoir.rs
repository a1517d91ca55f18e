//! A uniform random sample.

use serde::{Deserialize, Serialize};

use crate::Statistic;

/// A uniform random sample of up to `size` items, without replacement, in random order.
///
/// Each item draws a ticket and the lowest tickets are kept, so a merged sample is as uniform as that of
/// one pass. Tickets come from the thread's generator: copies of one state must not draw the same ones.
/// Merging samples of different sizes gives the smaller size.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reservoir<T> {
    size: usize,
    count: u64,
    /// A ticket above this cannot be among the lowest.
    threshold: u64,
    /// Up to twice `size` items, so that each selection is spread over many updates.
    drawn: Vec<(u64, T)>,
}

impl<T> Reservoir<T> {
    /// An empty sample of up to `size` items.
    pub fn new(size: usize) -> Self {
        Self { size, count: 0, threshold: u64::MAX, drawn: Vec::new() }
    }

    /// The items held: the sample, and at most as many again.
    pub fn held(&self) -> impl ExactSizeIterator<Item = &T> {
        self.drawn.iter().map(|(_, item)| item)
    }

    fn thin(&mut self) {
        if self.drawn.len() > self.size.saturating_mul(2) {
            self.threshold = self.drawn.select_nth_unstable_by_key(self.size, |drawn| drawn.0).1.0;
            self.drawn.truncate(self.size);
        }
    }
}

impl<T: Clone + Send> Statistic for Reservoir<T> {
    type Item = T;
    type Value = Vec<T>;

    fn update(&mut self, item: &T) {
        self.count += 1;
        let ticket = fastrand::u64(..);
        if ticket <= self.threshold {
            self.drawn.push((ticket, item.clone()));
            self.thin();
        }
    }

    fn merge(&mut self, later: Self) {
        self.size = self.size.min(later.size);
        self.count += later.count;
        self.drawn.extend(later.drawn);
        self.thin();
    }

    fn count(&self) -> u64 {
        self.count
    }

    fn value(&self) -> Vec<T> {
        let mut drawn: Vec<_> = self.drawn.iter().collect();
        drawn.sort_unstable_by_key(|drawn| drawn.0);
        drawn.into_iter().take(self.size).map(|(_, item)| item.clone()).collect()
    }
}
