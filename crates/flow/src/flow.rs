//! The description of a pipeline, and its settings.

use std::{fmt, mem};

use crate::engine::{Lane, Plan, Settings, Stage, Width};
use crate::error::nonzero;
use crate::scope::{Borrows, Build, Scope};
use crate::{Pool, Result};

/// A lazy, bounded, parallel pipeline of items of type `T`.
///
/// Steps read as they do on an [`Iterator`], but run on several workers, and items come out in any order
/// unless the flow is [`ordered`](Self::ordered). Nothing runs until the flow is consumed.
///
/// ```
/// # use chunkmill_flow::Flow;
/// let squares: Vec<u64> = Flow::new(1..=4).map(|n| n * n).ordered().collect()?;
/// assert_eq!(squares, [1, 4, 9, 16]);
/// # Ok::<(), chunkmill_flow::Error>(())
/// ```
///
/// Closures may borrow from the caller, and so may items. Such a flow is consumed by a method, such as
/// [`collect`](Self::collect) or [`with_items`](Self::with_items), which returns only once all workers are done.
///
/// ```
/// # use chunkmill_flow::Flow;
/// let names = vec![String::from("ada"), String::from("bob")];
/// let found: Vec<&str> = Flow::new([1, 0]).map(|id| names[id].as_str()).ordered().collect()?;
/// assert_eq!(found, ["bob", "ada"]);
/// # Ok::<(), chunkmill_flow::Error>(())
/// ```
///
/// It cannot become an iterator, which could be leaked while the workers go on:
///
/// ```compile_fail,E0373
/// # use chunkmill_flow::Flow;
/// let step = 2;
/// std::mem::forget(Flow::new(0..9).map(|n| n + step).into_iter());
/// ```
#[must_use = "a flow does nothing until it is consumed"]
pub struct Flow<T, B: Scope = Borrows<'static>> {
    pub(crate) settings: Settings,
    build: B::Build<T>,
}

impl<'a, T: Send + 'a> Flow<T, Borrows<'a>> {
    pub(crate) fn from_plan(
        settings: Settings,
        build: impl FnOnce(&mut Plan<'a>) -> Result<Stage<'a, T>> + Send + 'a,
    ) -> Self {
        Self { settings, build: Build(Box::new(build)) }
    }

    pub(crate) fn build(self, plan: &mut Plan<'a>) -> Result<Stage<'a, T>> {
        self.build.0(plan)
    }

    pub(crate) fn then<U: Send + 'a>(
        mut self,
        next: impl FnOnce(Stage<'a, T>, &mut Plan<'a>) -> Result<Stage<'a, U>> + Send + 'a,
    ) -> Flow<U, Borrows<'a>> {
        Flow::from_plan(mem::take(&mut self.settings), move |plan| next(self.build(plan)?, plan))
    }

    /// Like [`then`](Self::then), for a step with a second input. Where their settings differ, ours win.
    pub(crate) fn then_with<R: Send + 'a, U: Send + 'a>(
        mut self,
        mut other: Flow<R, Borrows<'a>>,
        next: impl FnOnce(Stage<'a, T>, Stage<'a, R>, &mut Plan<'a>) -> Result<Stage<'a, U>> + Send + 'a,
    ) -> Flow<U, Borrows<'a>> {
        self.settings = mem::take(&mut self.settings).or(mem::take(&mut other.settings));
        self.then(move |stage, plan| next(stage, other.build(plan)?, plan))
    }

    /// Adds a step that keeps the lanes and the positions of their batches.
    pub(crate) fn map_lanes<U: Send + 'a>(
        self,
        mut step: impl FnMut(Lane<'a, T>, usize) -> Lane<'a, U> + Send + 'a,
    ) -> Flow<U, Borrows<'a>> {
        self.then(move |stage, plan| Ok(stage.map_lanes(plan, |lane, max_batch, _| step(lane, max_batch))))
    }

    /// Runs the flow's steps on `pool`. Without one, the flow has a pool of its own for as long as it runs.
    ///
    /// Any number of flows can share a pool of any size, but consuming one on the pool's own thread is an error.
    pub fn pool(mut self, pool: &Pool) -> Self {
        self.settings.pool = Some(pool.clone());
        self
    }

    /// How many workers, and partitions, each stage has: by default one for each core or thread of the pool.
    /// This is for the whole flow; [`stage_workers`](Self::stage_workers) is for the steps after it.
    pub fn workers(mut self, workers: usize) -> Self {
        self.settings.workers = Some(workers);
        self
    }

    /// The most items that a worker takes at once, by default 16,384.
    ///
    /// Batches start at one item, grow while they take under a millisecond, and never wait to be filled.
    pub fn batch_size(mut self, items: usize) -> Self {
        self.settings.batch_size = Some(items);
        self
    }

    /// How many finished batches may wait for the consumer, by default two for each worker.
    /// In an ordered flow, more lets the other workers go further past a slow item.
    pub fn read_ahead(mut self, batches: usize) -> Self {
        self.settings.read_ahead = Some(batches);
        self
    }

    /// Fails the flow with [`Error::TooManyKeys`](crate::Error::TooManyKeys) when a keyed step holds more keys.
    pub fn max_keys(mut self, keys: usize) -> Self {
        self.settings.max_keys = Some(keys);
        self
    }

    /// Keeps the source's order, through the whole flow. An error comes after all the items before it.
    ///
    /// That holds through a `partition` too. Keyed steps emit their keys in the order of their first items, and
    /// merged sources each keep their own order.
    pub fn ordered(mut self) -> Self {
        self.settings.ordered = true;
        self
    }

    /// Runs the steps that follow on exactly `calls` workers, each of which takes one item at a time.
    /// This is for slow calls and side effects. On a shared [`pool`](Self::pool), its size is a limit too.
    ///
    /// It holds until the next `concurrency`, [`stage_workers`](Self::stage_workers) or [`shuffle`](Self::shuffle).
    /// Straight after a [`partition`](Self::partition), it sets the number of partitions.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// # use std::sync::Barrier;
    /// let all_at_once = Barrier::new(64);
    /// Flow::new(0..64).concurrency(64).for_each(move |_| drop(all_at_once.wait()))?;
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn concurrency(self, calls: usize) -> Self {
        self.then(move |stage, plan| {
            Ok(stage.with_width(Width { lanes: nonzero("concurrency", calls)?, max_batch: 1 }, plan))
        })
    }

    /// Like [`concurrency`](Self::concurrency), for workers that take batches: for steps that need more or fewer
    /// workers than the rest of the flow.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// let parsed = Flow::new(["1", "2", "3"]).stage_workers(8).try_map(str::parse::<u32>);
    /// let sums = parsed.partition(|n| n % 2).stage_workers(2).reduce(|| 0, |sum, n| *sum += n);
    /// assert_eq!(sums.count()?, 2);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn stage_workers(self, workers: usize) -> Self {
        self.then(move |stage, plan| {
            Ok(stage.with_width(Width { lanes: nonzero("stage_workers", workers)?, ..plan.width }, plan))
        })
    }
}

impl<T, B: Scope> fmt::Debug for Flow<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flow").field("settings", &self.settings).finish_non_exhaustive()
    }
}
