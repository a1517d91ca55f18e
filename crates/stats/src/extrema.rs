//! The least and the greatest item.

use serde::{Deserialize, Serialize};

use crate::Statistic;

/// The least and the greatest item, as `(min, max)`, of any ordered type. It is `None` for no input.
/// NaN is left out.
///
/// The items are serialised as their type has it, so infinite extrema need a format other than JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Extrema<T> {
    count: u64,
    range: Option<(T, T)>,
}

impl<T> Extrema<T> {
    /// An empty state.
    pub fn new() -> Self {
        Self { count: 0, range: None }
    }
}

impl<T> Default for Extrema<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: PartialOrd + Clone> Extrema<T> {
    #[inline]
    fn cover(&mut self, low: &T, high: &T) {
        let (min, max) = self.range.get_or_insert_with(|| (low.clone(), high.clone()));
        if low < min {
            min.clone_from(low);
        }
        if high > max {
            max.clone_from(high);
        }
    }
}

impl<T: PartialOrd + Clone + Send> Statistic for Extrema<T> {
    type Item = T;
    type Value = Option<(T, T)>;

    #[inline]
    fn update(&mut self, item: &T) {
        if item.partial_cmp(item).is_some() {
            self.count += 1;
            self.cover(item, item);
        }
    }

    fn merge(&mut self, later: Self) {
        self.count += later.count;
        if let Some((low, high)) = &later.range {
            self.cover(low, high);
        }
    }

    fn count(&self) -> u64 {
        self.count
    }

    fn value(&self) -> Self::Value {
        self.range.clone()
    }
}
