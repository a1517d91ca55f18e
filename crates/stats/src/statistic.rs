//! The trait that every statistic implements.

use std::marker::PhantomData;

/// A summary of a stream that can be computed in pieces and merged.
///
/// The one law: cutting the input anywhere, updating a copy of the empty state with each piece and
/// merging the copies in order gives the value of a single pass, up to float rounding or the
/// statistic's stated error.
///
/// ```
/// use chunkmill_stats::Statistic;
///
/// /// The length of the longest text.
/// #[derive(Clone, Default)]
/// struct Longest {
///     count: u64,
///     length: usize,
/// }
///
/// impl Statistic for Longest {
///     type Item = str;
///     type Value = usize;
///
///     fn update(&mut self, text: &str) {
///         self.merge(Self { count: 1, length: text.len() });
///     }
///     fn merge(&mut self, later: Self) {
///         self.count += later.count;
///         self.length = self.length.max(later.length);
///     }
///     fn count(&self) -> u64 {
///         self.count
///     }
///     fn value(&self) -> usize {
///         self.length
///     }
/// }
///
/// assert_eq!(Longest::default().fit(["a", "abc"]).value(), 3);
/// ```
pub trait Statistic: Sized + Send {
    /// What the statistic observes.
    type Item: ?Sized;
    /// What it reports.
    type Value;

    /// Observes one item.
    fn update(&mut self, item: &Self::Item);

    /// Absorbs `later`, which saw the items that follow ours. Merging an empty state changes nothing.
    fn merge(&mut self, later: Self);

    /// How many items the value rests on.
    fn count(&self) -> u64;

    /// The result so far.
    fn value(&self) -> Self::Value;

    /// Observes every item of a slice. Some statistics do this several times faster than one by one.
    fn update_all(&mut self, items: &[Self::Item])
    where
        Self::Item: Sized,
    {
        for item in items {
            self.update(item);
        }
    }

    /// Observes `items` and returns the statistic.
    #[must_use]
    fn fit<'a>(mut self, items: impl IntoIterator<Item = &'a Self::Item>) -> Self
    where
        Self::Item: 'a,
    {
        for item in items {
            self.update(item);
        }
        self
    }

    /// Observes `select(record)` in place of each record, so that one tuple can cover several fields.
    ///
    /// ```
    /// use chunkmill_stats::{Extrema, Mean, Statistic};
    ///
    /// type Sale = (u32, f64);
    /// let both = (Extrema::new().of(|sale: &Sale| sale.0), Mean::new().of(|sale: &Sale| sale.1));
    /// assert_eq!(both.fit(&[(3, 1.0), (7, 2.0)]).value(), (Some((3, 7)), Some(1.5)));
    /// ```
    fn of<Record: ?Sized, F>(self, select: F) -> Of<Self, Record, F>
    where
        Self::Item: Sized,
        F: Fn(&Record) -> Self::Item + Send,
    {
        Of::new(self, select)
    }
}

/// A statistic of one part of each record; see [`Statistic::of`].
pub struct Of<S, Record: ?Sized, F> {
    inner: S,
    select: F,
    record: PhantomData<fn(&Record)>,
}

impl<S, Record: ?Sized, F> Of<S, Record, F> {
    fn new(inner: S, select: F) -> Self {
        Self { inner, select, record: PhantomData }
    }

    /// The wrapped statistic, which unlike the closure can be serialised.
    pub fn into_inner(self) -> S {
        self.inner
    }
}

impl<S: Clone, Record: ?Sized, F: Clone> Clone for Of<S, Record, F> {
    fn clone(&self) -> Self {
        Self::new(self.inner.clone(), self.select.clone())
    }
}

impl<S: Statistic<Item: Sized>, Record: ?Sized, F: Fn(&Record) -> S::Item + Send> Statistic
    for Of<S, Record, F>
{
    type Item = Record;
    type Value = S::Value;

    fn update(&mut self, record: &Record) {
        self.inner.update(&(self.select)(record));
    }

    fn merge(&mut self, later: Self) {
        self.inner.merge(later.inner);
    }

    fn count(&self) -> u64 {
        self.inner.count()
    }

    fn value(&self) -> S::Value {
        self.inner.value()
    }
}
