//! Steps that keep state for each worker or partition.

use std::sync::Arc;
use std::task::{Poll, ready};

use futures::{StreamExt, stream};

use super::flat_map::expand;
use crate::engine::{Batch, FIRST_PLACE, Keys, LAST_POSITION, Label, Layout, Order, Place, Plan, Stage};
use crate::{Borrows, Error, Flow};

/// The one stateful step: `step` sees each batch of a lane, and `finish` the state at the lane's end.
pub(super) fn stateful<'a, T: Send + 'a, S: Send + 'a, U: Send + 'a, I>(
    stage: Stage<'a, T>,
    plan: &mut Plan<'a>,
    init: impl Fn() -> S + Send + Sync + 'a,
    step: impl Fn(&mut S, Batch<T>) -> Batch<U> + Send + Sync + 'a,
    finish: impl Fn(S) -> I + Send + Sync + 'a,
) -> Stage<'a, U>
where
    I: Iterator<Item = (Place, U)> + Send + 'a,
{
    let shared = Arc::new((init, step, finish));
    stage.map_lanes(plan, |mut lane, max_batch, order| {
        let shared = Arc::clone(&shared);
        let (mut state, mut rest) = (None, None);
        stream::poll_fn(move |cx| {
            let (init, step, _) = &*shared;
            if rest.is_none()
                && let Some(batch) = ready!(lane.poll_next_unpin(cx))
            {
                return Poll::Ready(Some(Batch {
                    origin: None,
                    ..step(state.get_or_insert_with(init), batch)
                }));
            }
            let rest = rest.get_or_insert_with(|| {
                let label = Label { position: LAST_POSITION, ..Label::default() };
                let last = Batch { label, ..Batch::new(vec![state.take().unwrap_or_else(init)]) };
                let (last, shared) = (stream::iter([last]).boxed(), Arc::clone(&shared));
                match order {
                    Order::Places => {
                        expand(last, max_batch, move |state| shared.2(state)).map(Batch::into_placed).boxed()
                    }
                    _ => expand(last, max_batch, move |state| shared.2(state).map(|(_, item)| item)),
                }
            });
            rest.poll_next_unpin(cx)
        })
        .boxed()
    })
}

/// What a lane emits at its end, in no order among the lanes.
pub(super) fn unplaced<I: IntoIterator>(items: I) -> impl Iterator<Item = (Place, I::Item)> {
    items.into_iter().map(|item| (FIRST_PLACE, item))
}

/// After a step that emits only when all its sources have ended, they are one.
pub(super) fn as_one_source<'a, T: Send + 'a>(stage: Stage<'a, T>, plan: &mut Plan<'a>) -> Stage<'a, T> {
    let unlabel = |batch: Batch<T>| Batch {
        label: Label { position: batch.label.position, ..Label::default() },
        ..batch
    };
    let mut stage = stage.map_lanes(plan, |lane, _, _| lane.map(unlabel).boxed());
    stage.layout = Layout { width: stage.layout.width, ..Layout::default() };
    stage
}

impl<'a, T: Send + 'a> Flow<T, Borrows<'a>> {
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
    pub fn reduce<S: Send + 'a>(
        self,
        init: impl Fn() -> S + Send + Sync + 'a,
        fold: impl Fn(&mut S, T) + Send + Sync + 'a,
    ) -> Flow<S, Borrows<'a>> {
        let states = self.emit_and_reduce(init, move |state, item, _| fold(state, item), Some);
        states.then(|stage, plan| Ok(as_one_source(stage, plan)))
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
        init: impl Fn() -> S + Send + Sync + 'a,
        fold: impl Fn(&mut S, T, &mut Vec<U>) + Send + Sync + 'a,
        finish: impl Fn(S) -> I + Send + Sync + 'a,
    ) -> Flow<U, Borrows<'a>>
    where
        S: Send + 'a,
        U: Send + 'a,
        I: IntoIterator<Item = U, IntoIter: Send + 'a> + 'a,
    {
        let checked = self.then(|stage, _| match stage.layout.keys {
            Keys::Scattered => Err(Error::Invalid(
                "concurrency or stage_workers has dealt the items out again since they were partitioned, so one key \
                 would reach several states; put it straight after partition, or add shuffle if that is meant"
                    .into(),
            )),
            Keys::Together | Keys::Anywhere => Ok(stage),
        });
        checked.fold_lanes(init, fold, finish)
    }

    /// [`emit_and_reduce`](Self::emit_and_reduce), for folds that do not care which lane an item is in.
    pub(super) fn fold_lanes<S: Send + 'a, U: Send + 'a, I>(
        self,
        init: impl Fn() -> S + Send + Sync + 'a,
        fold: impl Fn(&mut S, T, &mut Vec<U>) + Send + Sync + 'a,
        finish: impl Fn(S) -> I + Send + Sync + 'a,
    ) -> Flow<U, Borrows<'a>>
    where
        I: IntoIterator<Item = U, IntoIter: Send + 'a> + 'a,
    {
        let step = move |state: &mut S, batch: Batch<T>| {
            batch.apply_each(|item, _, output| {
                fold(state, item, output);
                Ok(())
            })
        };
        self.then(|stage, plan| {
            let mut stage = stateful(stage, plan, init, step, move |state| unplaced(finish(state)));
            stage.layout.keys = Keys::Anywhere;
            Ok(stage)
        })
    }

    /// Folds all the items, usually the states of a [`reduce`](Self::reduce), into one, which is the only item emitted.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// let total = Flow::new(1..=100).reduce(|| 0, |sum, n| *sum += n).departition(|| 0, |sum, part| *sum += part);
    /// assert_eq!(total.collect::<Vec<_>>()?, [5050]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn departition<S: Send + 'a>(
        self,
        init: impl Fn() -> S + Send + Sync + 'a,
        merge: impl Fn(&mut S, T) + Send + Sync + 'a,
    ) -> Flow<S, Borrows<'a>> {
        let gathered = self.then(|stage, plan| {
            let layout = Layout { keys: Keys::Anywhere, ..stage.layout.clone() };
            Ok(Stage::single(stage.gather(plan), layout))
        });
        gathered.reduce(init, merge).then(|stage, plan| Ok(stage.restore_width(plan)))
    }
}
