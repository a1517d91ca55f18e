//! Steps that keep state for each worker or partition.

use std::sync::Arc;
use std::task::{Poll, ready};
use std::vec;

use futures::{StreamExt, stream};

use super::flat_map::expand;
use crate::engine::{Batch, Plan, Stage};
use crate::{Flow, Result};

/// The one stateful step: `step` sees each batch of a lane, and `finish` the state at the lane's end.
pub(crate) fn stateful<T, S, I>(
    stage: Stage<T>,
    plan: &Plan,
    init: impl Fn() -> S + Send + Sync + 'static,
    step: impl Fn(&mut S, &mut vec::IntoIter<T>, &mut Vec<I::Item>) -> Result<()> + Send + Sync + 'static,
    finish: impl Fn(S) -> I + Send + Sync + 'static,
) -> Stage<I::Item>
where
    T: Send + 'static,
    S: Send + 'static,
    I: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static>,
{
    let shared = Arc::new((init, step, finish));
    let stage = stage.map_lanes(plan, |mut lane, max_batch| {
        let shared = Arc::clone(&shared);
        let (mut state, mut rest) = (None, None);
        stream::poll_fn(move |cx| {
            let (init, step, _) = &*shared;
            if rest.is_none()
                && let Some(batch) = ready!(lane.poll_next_unpin(cx))
            {
                let batch = batch.apply(|input, output| step(state.get_or_insert_with(init), input, output));
                return Poll::Ready(Some(batch.without_origin()));
            }
            let rest = rest.get_or_insert_with(|| {
                let last = stream::iter([Batch::new(vec![state.take().unwrap_or_else(init)])]).boxed();
                let shared = Arc::clone(&shared);
                expand(last, max_batch, move |state| shared.2(state).into_iter())
            });
            rest.poll_next_unpin(cx)
        })
        .boxed()
    });
    Stage::unsequenced(stage.into_lanes(plan), plan)
}

impl<T: Send + 'static> Flow<T> {
    /// Folds each worker's items into a state of its own, and emits the states when the input ends.
    /// After a [`partition`](Self::partition), all the items with one key reach the same state.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// # use std::collections::HashMap;
    /// let counts: HashMap<char, u32> = Flow::new("banana".chars())
    ///     .partition(|letter| *letter)
    ///     .reduce(HashMap::new, |counts, letter| *counts.entry(letter).or_default() += 1)
    ///     .flat_map(|counts| counts)
    ///     .collect()?;
    /// assert_eq!(counts[&'a'], 3);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn reduce<S: Send + 'static>(
        self,
        init: impl Fn() -> S + Send + Sync + 'static,
        fold: impl Fn(&mut S, T) + Send + Sync + 'static,
    ) -> Flow<S> {
        self.emit_and_reduce(init, move |state, item, _| fold(state, item), Some)
    }

    /// Like [`reduce`](Self::reduce), where `fold` may also push items to emit at once,
    /// and `finish` says what to emit for each final state.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// let running_totals = Flow::new(1..=4).workers(1).emit_and_reduce(
    ///     || 0,
    ///     |total, n, out| { *total += n; out.push(*total) },
    ///     |_| None,
    /// );
    /// assert_eq!(running_totals.collect::<Vec<_>>()?, [1, 3, 6, 10]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn emit_and_reduce<S, U, I>(
        self,
        init: impl Fn() -> S + Send + Sync + 'static,
        fold: impl Fn(&mut S, T, &mut Vec<U>) + Send + Sync + 'static,
        finish: impl Fn(S) -> I + Send + Sync + 'static,
    ) -> Flow<U>
    where
        S: Send + 'static,
        U: Send + 'static,
        I: IntoIterator<Item = U, IntoIter: Send + 'static> + 'static,
    {
        let step = move |state: &mut S, input: &mut vec::IntoIter<T>, output: &mut Vec<U>| {
            input.for_each(|item| fold(state, item, output));
            Ok(())
        };
        self.then(|stage, plan| Ok(stateful(stage, plan, init, step, finish)))
    }

    /// Folds all the items, usually the states of a [`reduce`](Self::reduce), into one, which is the only item emitted.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// let total = Flow::new(1..=100).reduce(|| 0, |sum, n| *sum += n).departition(|| 0, |sum, part| *sum += part);
    /// assert_eq!(total.collect::<Vec<_>>()?, [5050]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn departition<S: Send + 'static>(
        self,
        init: impl Fn() -> S + Send + Sync + 'static,
        merge: impl Fn(&mut S, T) + Send + Sync + 'static,
    ) -> Flow<S> {
        self.then(|stage, plan| Ok(Stage::unsequenced(vec![stage.gather(plan)], plan))).reduce(init, merge)
    }
}
