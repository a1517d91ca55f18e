//! Steps that look at one item, or one batch, at a time.

use std::sync::Arc;
use std::vec;

use futures::StreamExt;

use crate::engine::Batch;
use crate::{BoxError, Error, Flow, Result};

impl<T: Send + 'static> Flow<T> {
    /// Adds a step with state that each lane makes, on the pool, when it gets its first item.
    fn step_with<S: Send + 'static, U: Send + 'static>(
        self,
        init: impl Fn() -> Result<S> + Send + Sync + 'static,
        step: impl Fn(&mut S, &mut vec::IntoIter<T>, &mut Vec<U>) -> Result<()> + Send + Sync + 'static,
    ) -> Flow<U> {
        let shared = Arc::new((init, step));
        self.map_lanes(move |lane, _| {
            let (shared, mut state) = (Arc::clone(&shared), None);
            let mut apply = move |input: &mut vec::IntoIter<T>, output: &mut Vec<U>| {
                let (init, step) = &*shared;
                match &mut state {
                    _ if input.len() == 0 => Ok(()),
                    Some(state) => step(state, input, output),
                    None => step(state.insert(init()?), input, output),
                }
            };
            lane.map(move |batch| batch.apply(&mut apply)).boxed()
        })
    }

    /// Transforms each item. To let errors travel as values, return a `Result`.
    pub fn map<U: Send + 'static>(self, f: impl Fn(T) -> U + Send + Sync + 'static) -> Flow<U> {
        self.map_with(|| (), move |(), item| f(item))
    }

    /// Like [`map`](Self::map), with state for each worker, such as a connection or a buffer.
    /// A worker calls `init` when it gets its first item, and the state is dropped by the end of the run.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// let calls_so_far = Flow::new(0..3).concurrency(1).map_with(|| 0, |calls, _| { *calls += 1; *calls });
    /// assert_eq!(calls_so_far.collect::<Vec<_>>()?, [1, 2, 3]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn map_with<S: Send + 'static, U: Send + 'static>(
        self,
        init: impl Fn() -> S + Send + Sync + 'static,
        f: impl Fn(&mut S, T) -> U + Send + Sync + 'static,
    ) -> Flow<U> {
        self.step_with(
            move || Ok(init()),
            move |state, input, output| {
                output.extend(input.map(|item| f(state, item)));
                Ok(())
            },
        )
    }

    /// Transforms each item, and stops the flow at the first error. Calls in progress are awaited.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// let error = Flow::new(["1", "x"]).try_map(str::parse::<u8>).run().unwrap_err();
    /// assert_eq!(error.to_string(), "item 1: invalid digit found in string");
    /// ```
    pub fn try_map<U: Send + 'static, E: Into<BoxError>>(
        self,
        f: impl Fn(T) -> Result<U, E> + Send + Sync + 'static,
    ) -> Flow<U> {
        self.try_map_with(|| Ok(()), move |(), item| f(item))
    }

    /// Like [`map_with`](Self::map_with), where an error from either closure stops the flow.
    pub fn try_map_with<S: Send + 'static, U: Send + 'static, E: Into<BoxError>>(
        self,
        init: impl Fn() -> Result<S, E> + Send + Sync + 'static,
        f: impl Fn(&mut S, T) -> Result<U, E> + Send + Sync + 'static,
    ) -> Flow<U> {
        self.step_with(
            move || init().map_err(Error::failed),
            move |state, input, output| {
                output.reserve(input.len());
                for item in input {
                    output.push(f(state, item).map_err(Error::failed)?);
                }
                Ok(())
            },
        )
    }

    /// Keeps the items for which `keep` is true.
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        let keep = Arc::new(keep);
        self.map_lanes(move |lane, _| {
            let keep = Arc::clone(&keep);
            lane.map(move |batch| batch.retain(&*keep)).boxed()
        })
    }

    /// Transforms each item, and keeps the `Some`s.
    pub fn filter_map<U: Send + 'static>(
        self,
        f: impl Fn(T) -> Option<U> + Send + Sync + 'static,
    ) -> Flow<U> {
        self.step_with(
            || Ok(()),
            move |(), input, output| {
                output.extend(input.filter_map(&f));
                Ok(())
            },
        )
    }

    /// Transforms whole batches, which are never empty and hold up to [`batch_size`](Self::batch_size) items.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// let subtotals = Flow::new(1..=100).map_batch(|batch| vec![batch.iter().sum::<u32>()]);
    /// assert_eq!(subtotals.collect::<Vec<_>>()?.iter().sum::<u32>(), 5050);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn map_batch<U: Send + 'static>(
        self,
        f: impl Fn(Vec<T>) -> Vec<U> + Send + Sync + 'static,
    ) -> Flow<U> {
        self.map_lanes(|lane, _| lane.map(Batch::without_origin).boxed()).step_with(
            || Ok(()),
            move |(), input, output| {
                *output = f(std::mem::take(input).collect());
                Ok(())
            },
        )
    }
}

impl<T: Send + 'static, E: Send + 'static> Flow<Result<T, E>> {
    /// Passes on the `Ok` values, and gives each error to `handler`. The flow goes on.
    pub fn on_error(self, handler: impl Fn(E) + Send + Sync + 'static) -> Flow<T> {
        self.filter_map(move |outcome| outcome.map_err(&handler).ok())
    }

    /// Passes on the `Ok` values, and stops the flow at the first error.
    pub fn stop_on_error(self) -> Flow<T>
    where
        E: Into<BoxError>,
    {
        self.try_map(|outcome| outcome)
    }
}
