//! The ways to run a flow.

use std::cmp::Ordering;
use std::iter::Sum;
use std::sync::Arc;

use super::items::Output;
use super::reduce::{stateful, unplaced};
use crate::engine::Batch;
use crate::{Borrows, BoxError, Flow, Result};

impl<'a, T: Send + 'a> Flow<T, Borrows<'a>> {
    /// Runs the flow and gathers its items, or returns its first error.
    pub fn collect<C: FromIterator<T>>(self) -> Result<C> {
        self.with_items(|items| items.collect())
    }

    /// Runs the flow while `consume` reads its items on this thread, and stops it when that returns.
    /// This is the `for` loop for a flow that borrows.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// let limit = 50;
    /// let first = Flow::new(1..).filter(|n| n * n > limit).ordered().with_items(|items| items.next());
    /// assert_eq!(first.transpose()?, Some(8));
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn with_items<R>(self, consume: impl FnOnce(&mut dyn Iterator<Item = Result<T>>) -> R) -> R {
        consume(&mut Output::new(self))
    }

    /// Runs the flow for its effects alone.
    pub fn run(self) -> Result<()> {
        self.filter(|_| false).collect::<Vec<T>>().map(drop)
    }

    /// Runs the flow, calling `f` with each item on the workers.
    /// To handle items on this thread, or in order, iterate instead.
    pub fn for_each(self, f: impl Fn(T) + Send + Sync + 'a) -> Result<()> {
        self.map(f).run()
    }

    /// Like [`for_each`](Self::for_each), and stops at the first error. Calls in progress are awaited.
    pub fn try_for_each<E: Into<BoxError>>(
        self,
        f: impl Fn(T) -> Result<(), E> + Send + Sync + 'a,
    ) -> Result<()> {
        self.try_map(f).run()
    }

    /// Runs the flow and counts its items.
    pub fn count(self) -> Result<u64> {
        self.map(|_| 1).sum()
    }

    /// Runs the flow and adds up its items, in no fixed order.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// assert_eq!(Flow::new(1..=100).filter(|n| n % 2 == 0).sum()?, 2550);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn sum(self) -> Result<T>
    where
        T: Sum,
    {
        let add = |total: &mut Option<T>, batch: Batch<T>| {
            batch.apply(|items, _| {
                *total = Some(total.take().into_iter().chain(items).sum());
                Ok(())
            })
        };
        let subtotals = self.then(move |stage, plan| Ok(stateful(stage, plan, || None, add, unplaced)));
        subtotals.with_items(|subtotals| subtotals.sum())
    }

    /// Runs the flow and returns its `n` least items by `compare`, in order. Which of equal items are kept is not fixed.
    /// Each worker holds about `2 * n` items.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// assert_eq!(Flow::new(0..1000).take_sorted(3, |a, b| b.cmp(a))?, [999, 998, 997]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn take_sorted(
        self,
        n: usize,
        compare: impl Fn(&T, &T) -> Ordering + Send + Sync + 'a,
    ) -> Result<Vec<T>> {
        let compare = Arc::new(compare);
        let on_workers = Arc::clone(&compare);
        let keep = move |least: &mut Vec<T>, item, _: &mut Vec<T>| {
            least.push(item);
            if least.len() > n.saturating_mul(2).max(64) {
                least.select_nth_unstable_by(n, &*on_workers);
                least.truncate(n);
            }
        };
        let mut least: Vec<T> = self.fold_lanes(Vec::new, keep, |least| least).collect()?;
        least.sort_unstable_by(&*compare);
        least.truncate(n);
        Ok(least)
    }
}
