//! Joins with a flow that ends.

use std::future::pending;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use futures::channel::oneshot;
use futures::future::Either;
use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;

use super::KeyBudget;
use super::flat_map::expand;
use crate::engine::{Batch, End, Lane};
use crate::{Borrows, Flow, Result};

/// Joins of two flows of `(key, value)` pairs. They hold both sides in memory, and emit when both have ended.
/// A key that repeats gives every pairing.
impl<'a, K, L> Flow<(K, L), Borrows<'a>>
where
    K: Hash + Eq + Clone + Send + 'a,
    L: Clone + Send + 'a,
{
    /// Pairs the values whose keys are equal.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// let names = Flow::new([(1, "Ada"), (2, "Grace")]);
    /// let years = Flow::new([(1, 1815), (3, 1912)]);
    /// assert_eq!(names.join(years).collect::<Vec<_>>()?, [(1, "Ada", 1815)]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn join<R: Clone + Send + 'a>(
        self,
        right: Flow<(K, R), Borrows<'a>>,
    ) -> Flow<(K, L, R), Borrows<'a>> {
        self.sides(right).flat_map(|(key, (left, right))| pairings(key, left, right))
    }

    /// Like [`join`](Self::join), and keeps this flow's values that have no match.
    pub fn left_join<R: Clone + Send + 'a>(
        self,
        right: Flow<(K, R), Borrows<'a>>,
    ) -> Flow<(K, L, Option<R>), Borrows<'a>> {
        self.sides(right).flat_map(|(key, (left, right))| pairings(key, left, or_none(right)))
    }

    /// Like [`join`](Self::join), and keeps the other flow's values that have no match.
    pub fn right_join<R: Clone + Send + 'a>(
        self,
        right: Flow<(K, R), Borrows<'a>>,
    ) -> Flow<(K, Option<L>, R), Borrows<'a>> {
        self.sides(right).flat_map(|(key, (left, right))| pairings(key, or_none(left), right))
    }

    /// Like [`join`](Self::join), and keeps the values of either flow that have no match.
    pub fn full_join<R: Clone + Send + 'a>(
        self,
        right: Flow<(K, R), Borrows<'a>>,
    ) -> Flow<(K, Option<L>, Option<R>), Borrows<'a>> {
        self.sides(right).flat_map(|(key, (left, right))| pairings(key, or_none(left), or_none(right)))
    }

    fn sides<R: Send + 'a>(self, right: Flow<(K, R), Borrows<'a>>) -> Flow<(K, Sides<L, R>), Borrows<'a>> {
        let left = self.map(|(key, value)| (key, Either::Left(value)));
        let right = right.map(|(key, value)| (key, Either::Right(value)));
        let first = |value| match value {
            Either::Left(value) => (vec![value], Vec::new()),
            Either::Right(value) => (Vec::new(), vec![value]),
        };
        left.merge([right]).collect_by_key("join", first, |(left, right), value| match value {
            Either::Left(value) => left.push(value),
            Either::Right(value) => right.push(value),
        })
    }
}

/// Joins of a flow of `(key, value)` pairs, which need not end, with a table: a flow that does.
/// The table is read first, and is all that is held in memory.
impl<'a, K, L> Flow<(K, L), Borrows<'a>>
where
    K: Hash + Eq + Clone + Send + Sync + 'a,
    L: Clone + Send + 'a,
{
    /// Pairs each value, as it comes, with the table's values for its key.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// let days = Flow::new((0..).map(|day| (day % 7, day)));
    /// let weekends = days.stream_join(Flow::new([(5, "Sat"), (6, "Sun")])).ordered().take(3);
    /// assert_eq!(weekends.collect::<Vec<_>>()?, [(5, 5, "Sat"), (6, 6, "Sun"), (5, 12, "Sat")]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn stream_join<R: Clone + Send + Sync + 'a>(
        self,
        table: Flow<(K, R), Borrows<'a>>,
    ) -> Flow<(K, L, R), Borrows<'a>> {
        self.stream_left_join(table).filter_map(|(key, left, right)| Some((key, left, right?)))
    }

    /// Like [`stream_join`](Self::stream_join), and keeps the values that have no match.
    pub fn stream_left_join<R: Clone + Send + Sync + 'a>(
        self,
        table: Flow<(K, R), Borrows<'a>>,
    ) -> Flow<(K, L, Option<R>), Borrows<'a>> {
        self.then_with(table, |stage, table, plan| {
            let (send, loaded) = oneshot::channel();
            let load = load(table.gather(plan), KeyBudget::new("stream_join", plan));
            plan.coroutine(async move {
                let table = load.await.map(Arc::new).map_err(|error| Arc::new(Mutex::new(Some(error))));
                drop(send.send(table));
            });
            let loaded = loaded.shared();
            Ok(stage.map_lanes(plan, |lane, max_batch, _| {
                let loaded = loaded.clone();
                let joined = async move {
                    let error = match loaded.await {
                        Ok(Ok(table)) => return expand(lane, max_batch, move |pair| matches(&table, pair)),
                        Ok(Err(error)) => error.lock().take(),
                        Err(oneshot::Canceled) => None,
                    };
                    // One lane reports the table's failure, and none may end.
                    match error {
                        Some(error) => stream::iter([Batch::failed(error)]).chain(stream::pending()).boxed(),
                        None => pending().await,
                    }
                };
                joined.flatten_stream().boxed()
            }))
        })
    }
}

type Table<K, R> = HashMap<K, Arc<Vec<R>>>;

async fn load<K: Hash + Eq, R: Clone>(mut lane: Lane<'_, (K, R)>, budget: KeyBudget) -> Result<Table<K, R>> {
    let mut table = Table::default();
    while let Some(batch) = lane.next().await {
        let added = batch.apply_each::<()>(|(key, value), _, _| {
            let values = Arc::make_mut(table.entry(key).or_default());
            values.push(value);
            if values.len() == 1 { budget.claim() } else { Ok(()) }
        });
        if let End::Failed(error) = added.end {
            return Err(error);
        }
    }
    Ok(table)
}

fn matches<K: Hash + Eq + Clone, L: Clone, R: Clone>(
    table: &Table<K, R>,
    (key, left): (K, L),
) -> impl Iterator<Item = (K, L, Option<R>)> + use<K, L, R> {
    let values = table.get(&key);
    // Most keys have one value, and need no copy of the key and no count on the list.
    let before_last = values.filter(|values| values.len() > 1).map(|values| {
        let (values, key, left) = (Arc::clone(values), key.clone(), left.clone());
        (0..values.len() - 1).map(move |index| (key.clone(), left.clone(), Some(values[index].clone())))
    });
    before_last.into_iter().flatten().chain([(key, left, values.and_then(|values| values.last().cloned()))])
}

pub(crate) type Sides<L, R> = (Vec<L>, Vec<R>);

pub(crate) fn or_none<V>(values: Vec<V>) -> Vec<Option<V>> {
    if values.is_empty() { vec![None] } else { values.into_iter().map(Some).collect() }
}

/// Lazy, because there can be far more pairings than values.
pub(crate) fn pairings<K: Clone, L: Clone, R: Clone>(
    key: K,
    left: Vec<L>,
    right: Vec<R>,
) -> impl Iterator<Item = (K, L, R)> {
    let width = right.len();
    let indices = (0..left.len()).flat_map(move |row| (0..width).map(move |column| (row, column)));
    indices.map(move |(row, column)| (key.clone(), left[row].clone(), right[column].clone()))
}
