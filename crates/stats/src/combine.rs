//! Statistics made of other statistics.

use serde::{Deserialize, Serialize};

use crate::Statistic;

/// Lets a statistic observe `Option`s: `None` is counted as a null and otherwise skipped.
///
/// ```
/// use chunkmill_stats::{Mean, SkipNulls, Statistic};
///
/// let mean = SkipNulls::new(Mean::new()).fit(&[Some(1.0), None, Some(2.0)]);
/// assert_eq!((mean.value(), mean.count(), mean.nulls()), (Some(1.5), 2, 1));
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SkipNulls<S> {
    inner: S,
    nulls: u64,
}

impl<S> SkipNulls<S> {
    /// Wraps `inner`.
    pub fn new(inner: S) -> Self {
        Self { inner, nulls: 0 }
    }

    /// How many items were `None`.
    pub fn nulls(&self) -> u64 {
        self.nulls
    }

    /// The wrapped statistic.
    pub fn into_inner(self) -> S {
        self.inner
    }
}

impl<S: Statistic<Item: Sized>> Statistic for SkipNulls<S> {
    type Item = Option<S::Item>;
    type Value = S::Value;

    fn update(&mut self, item: &Self::Item) {
        match item {
            Some(item) => self.inner.update(item),
            None => self.nulls += 1,
        }
    }

    fn merge(&mut self, later: Self) {
        self.inner.merge(later.inner);
        self.nulls += later.nulls;
    }

    fn count(&self) -> u64 {
        self.inner.count()
    }

    fn value(&self) -> S::Value {
        self.inner.value()
    }
}

macro_rules! tuple_statistic {
    ($($member:ident $index:tt),+) => {
        /// Every member observes every item. The count is that of the first member.
        impl<A: Statistic, $($member: Statistic<Item = A::Item>),+> Statistic for (A, $($member),+) {
            type Item = A::Item;
            type Value = (A::Value, $($member::Value),+);

            fn update(&mut self, item: &A::Item) {
                self.0.update(item);
                $(self.$index.update(item);)+
            }

            fn update_all(&mut self, items: &[A::Item])
            where
                A::Item: Sized,
            {
                self.0.update_all(items);
                $(self.$index.update_all(items);)+
            }

            fn merge(&mut self, later: Self) {
                self.0.merge(later.0);
                $(self.$index.merge(later.$index);)+
            }

            fn count(&self) -> u64 {
                self.0.count()
            }

            fn value(&self) -> Self::Value {
                (self.0.value(), $(self.$index.value()),+)
            }
        }
    };
}

tuple_statistic!(B 1);
tuple_statistic!(B 1, C 2);
tuple_statistic!(B 1, C 2, D 3);
tuple_statistic!(B 1, C 2, D 3, E 4);
tuple_statistic!(B 1, C 2, D 3, E 4, F 5);
tuple_statistic!(B 1, C 2, D 3, E 4, F 5, G 6);
tuple_statistic!(B 1, C 2, D 3, E 4, F 5, G 6, H 7);
