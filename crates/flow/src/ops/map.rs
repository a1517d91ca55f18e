//! Steps that look at one item, or one batch, at a time.

use std::sync::Arc;
use std::vec;

use futures::{StreamExt, stream};

use crate::engine::Batch;
use crate::{Borrows, BoxError, Error, Flow, Result};

impl<'a, T: Send + 'a> Flow<T, Borrows<'a>> {
    fn map_batches<U: Send + 'a>(
        self,
        step: impl Fn(Batch<T>) -> Batch<U> + Send + Sync + 'a,
    ) -> Flow<U, Borrows<'a>> {
        let step = Arc::new(step);
        self.map_lanes(move |lane, _| {
            let step = Arc::clone(&step);
            lane.map(move |batch| step(batch)).boxed()
        })
    }

    /// Adds a one-to-one step, with state that each lane makes, on the pool, when it gets its first item.
    fn step_with<S: Send + 'a, U: Send + 'a>(
        self,
        init: impl Fn() -> Result<S> + Send + Sync + 'a,
        step: impl Fn(&mut S, &mut vec::IntoIter<T>, &mut Vec<U>) -> Result<()> + Send + Sync + 'a,
    ) -> Flow<U, Borrows<'a>> {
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
    pub fn map<U: Send + 'a>(self, f: impl Fn(T) -> U + Send + Sync + 'a) -> Flow<U, Borrows<'a>> {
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
    pub fn map_with<S: Send + 'a, U: Send + 'a>(
        self,
        init: impl Fn() -> S + Send + Sync + 'a,
        f: impl Fn(&mut S, T) -> U + Send + Sync + 'a,
    ) -> Flow<U, Borrows<'a>> {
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
    pub fn try_map<U: Send + 'a, E: Into<BoxError>>(
        self,
        f: impl Fn(T) -> Result<U, E> + Send + Sync + 'a,
    ) -> Flow<U, Borrows<'a>> {
        self.try_map_with(|| Ok(()), move |(), item| f(item))
    }

    /// Like [`map_with`](Self::map_with), where an error from either closure stops the flow.
    pub fn try_map_with<S: Send + 'a, U: Send + 'a, E: Into<BoxError>>(
        self,
        init: impl Fn() -> Result<S, E> + Send + Sync + 'a,
        f: impl Fn(&mut S, T) -> Result<U, E> + Send + Sync + 'a,
    ) -> Flow<U, Borrows<'a>> {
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
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'a) -> Self {
        self.map_batches(move |batch| batch.retain(&keep))
    }

    /// Transforms each item, and keeps the `Some`s.
    pub fn filter_map<U: Send + 'a>(
        self,
        f: impl Fn(T) -> Option<U> + Send + Sync + 'a,
    ) -> Flow<U, Borrows<'a>> {
        self.map_batches(move |batch| {
            batch.apply_each(|item, _, output| {
                output.extend(f(item));
                Ok(())
            })
        })
    }

    /// Transforms whole batches, which are never empty and hold up to [`batch_size`](Self::batch_size) items.
    /// In the partitions of an [`ordered`](Self::ordered) flow, a batch holds only items that were neighbours.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// let subtotals = Flow::new(1..=100).map_batch(|batch| vec![batch.iter().sum::<u32>()]);
    /// assert_eq!(subtotals.collect::<Vec<_>>()?.iter().sum::<u32>(), 5050);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn map_batch<U: Send + 'a>(
        self,
        f: impl Fn(Vec<T>) -> Vec<U> + Send + Sync + 'a,
    ) -> Flow<U, Borrows<'a>> {
        // Only neighbours can share the place of the first of them.
        let neighbours = |batch: Batch<T>| match batch.places {
            Some(_) => {
                stream::iter(batch.pieces(|last, next| next.0 != last.0 || next.1.abs_diff(last.1) > 1))
                    .left_stream()
            }
            None => stream::iter([batch]).right_stream(),
        };
        self.map_lanes(move |lane, _| lane.flat_map(neighbours).boxed()).map_batches(move |batch| {
            let Batch { items, label, mut places, end, .. } = batch;
            places.iter_mut().for_each(|places| places.items.truncate(1));
            let whole = Batch {
                items: Vec::from_iter((!items.is_empty()).then_some(items)),
                label,
                origin: None,
                places,
                end,
            };
            whole.apply_each(|items, _, output| {
                *output = f(items);
                Ok(())
            })
        })
    }
}

impl<'a, T: Send + 'a, E: Send + 'a> Flow<Result<T, E>, Borrows<'a>> {
    /// Passes on the `Ok` values, and gives each error to `handler`. The flow goes on.
    pub fn on_error(self, handler: impl Fn(E) + Send + Sync + 'a) -> Flow<T, Borrows<'a>> {
        self.filter_map(move |outcome| outcome.map_err(&handler).ok())
    }

    /// Passes on the `Ok` values, and stops the flow at the first error.
    pub fn stop_on_error(self) -> Flow<T, Borrows<'a>>
    where
        E: Into<BoxError>,
    {
        self.try_map(|outcome| outcome)
    }
}
