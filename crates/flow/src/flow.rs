//! The description of a pipeline, and its settings.

use std::fmt;

use crate::engine::{Lane, Plan, Settings, Stage};
use crate::error::nonzero;
use crate::{Pool, Result};

type Build<T> = Box<dyn FnOnce(&mut Plan) -> Result<Stage<T>> + Send>;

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
#[must_use = "a flow does nothing until it is consumed"]
pub struct Flow<T> {
    pub(crate) settings: Settings,
    pub(crate) build: Build<T>,
}

impl<T: Send + 'static> Flow<T> {
    pub(crate) fn from_plan(
        settings: Settings,
        build: impl FnOnce(&mut Plan) -> Result<Stage<T>> + Send + 'static,
    ) -> Self {
        Self { settings, build: Box::new(build) }
    }

    pub(crate) fn then<U: Send + 'static>(
        self,
        next: impl FnOnce(Stage<T>, &mut Plan) -> Result<Stage<U>> + Send + 'static,
    ) -> Flow<U> {
        let Self { settings, build } = self;
        Flow::from_plan(settings, move |plan| next(build(plan)?, plan))
    }

    /// Adds a step that keeps the lanes and the positions of their batches.
    pub(crate) fn map_lanes<U: Send + 'static>(
        self,
        step: impl FnMut(Lane<T>, usize) -> Lane<U> + Send + 'static,
    ) -> Flow<U> {
        self.then(|stage, plan| Ok(stage.map_lanes(plan, step)))
    }

    /// Runs the flow's steps on `pool`. Without one, the flow has a pool of its own for as long as it runs.
    ///
    /// Any number of flows can share a pool of any size, but one of its threads must not consume such a flow.
    pub fn pool(mut self, pool: &Pool) -> Self {
        self.settings.pool = Some(pool.clone());
        self
    }

    /// How many workers, and partitions, each stage has: by default one for each core or thread of the pool.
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
    /// After a `partition`, each partition gets its items in order, and partitions interleave freely.
    pub fn ordered(mut self) -> Self {
        self.settings.ordered = true;
        self
    }

    /// Runs the steps that follow on exactly `calls` workers, each of which takes one item at a time.
    /// This is for slow calls and side effects. On a shared [`pool`](Self::pool), its size is a limit too.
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
            plan.extra_threads = plan.extra_threads.saturating_add(nonzero("concurrency", calls)?);
            Ok(Stage::dealt(&Stage::requeue(vec![stage], plan), calls, 1))
        })
    }
}

impl<T> fmt::Debug for Flow<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flow").field("settings", &self.settings).finish_non_exhaustive()
    }
}
