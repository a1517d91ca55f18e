//! Reducing typed rows on every thread, with a closure or a statistic.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::thread;

use chunkmill_stats::Statistic;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result as PlanResult;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{Table, rows};
use crate::Result;
use crate::query::{Event, Rows};

impl Table {
    /// Combines the `value` of every row into one, or gives `None` if there are no rows.
    ///
    /// Rows are as in [`rows`](Self::rows). They come in no fixed order, so `combine` must not depend on it. If the
    /// guessed type of a column widens, the reduction starts again and the closures see rows twice.
    pub fn reduce<Row: DeserializeOwned, V: Send>(
        &self,
        value: impl Fn(Row) -> V + Sync,
        combine: impl Fn(V, V) -> V + Sync,
    ) -> Result<Option<V>> {
        Ok(self.group_reduce(|row| ((), value(row)), combine)?.remove(&()))
    }

    /// Like [`reduce`](Self::reduce), with a statistic. `empty` is cloned for each thread, so it must have seen nothing.
    pub fn reduce_into<Row, Item, S>(&self, empty: S, item: impl Fn(Row) -> Item + Sync) -> Result<S>
    where
        Row: DeserializeOwned,
        Item: Borrow<S::Item>,
        S: Statistic + Clone + Sync,
    {
        let update = |statistic: &mut S, row| statistic.update(item(row).borrow());
        let mut all = empty.clone();
        self.fold_on_threads(|| empty.clone(), update)?.into_iter().for_each(|part| all.merge(part));
        Ok(all)
    }

    /// Like [`reduce`](Self::reduce), for each key. Every thread holds all its groups in memory, outside the memory
    /// limit; a `GROUP BY` in [SQL](Self::sql) spills instead.
    pub fn group_reduce<Row: DeserializeOwned, K: Eq + Hash + Send, V: Send>(
        &self,
        entry: impl Fn(Row) -> (K, V) + Sync,
        combine: impl Fn(V, V) -> V + Sync,
    ) -> Result<HashMap<K, V>> {
        // The `Option` lets `combine` take its value out of the map without a second look-up.
        let add = |groups: &mut foldhash::HashMap<K, Option<V>>, (key, value)| {
            let slot = groups.entry(key).or_default();
            *slot = Some(match slot.take() {
                Some(earlier) => combine(earlier, value),
                None => value,
            });
        };
        let mut parts = self.fold_on_threads(Default::default, |groups, row| add(groups, entry(row)))?;
        let mut all = parts.pop().unwrap_or_default();
        let filled = |(key, value): (K, Option<V>)| Some((key, value?));
        parts.into_iter().flatten().filter_map(filled).for_each(|group| add(&mut all, group));
        Ok(all.into_iter().filter_map(filled).collect())
    }

    /// Like [`group_reduce`](Self::group_reduce), with a clone of the statistic `empty` for each key.
    pub fn group_reduce_into<Row, K, Item, S>(
        &self,
        empty: S,
        entry: impl Fn(Row) -> (K, Item) + Sync,
    ) -> Result<HashMap<K, S>>
    where
        Row: DeserializeOwned,
        K: Eq + Hash + Send,
        Item: Borrow<S::Item>,
        S: Statistic + Clone + Sync,
    {
        let update = |groups: &mut foldhash::HashMap<K, S>, row| {
            let (key, item) = entry(row);
            groups.entry(key).or_insert_with(|| empty.clone()).update(item.borrow());
        };
        let mut all = HashMap::<K, S>::new();
        for (key, part) in self.fold_on_threads(Default::default, update)?.into_iter().flatten() {
            match all.entry(key) {
                Entry::Occupied(mut group) => group.get_mut().merge(part),
                Entry::Vacant(group) => drop(group.insert(part)),
            }
        }
        Ok(all)
    }

    /// Returns the state of each thread.
    fn fold_on_threads<Row: DeserializeOwned, State: Send>(
        &self,
        start: impl Fn() -> State + Sync,
        step: impl Fn(&mut State, Row) + Sync,
    ) -> Result<Vec<State>> {
        self.fitted::<Row>().attempt(|attempt| {
            let batches = Mutex::new(Some(attempt.execute(attempt.physical(&attempt.plan)?)));
            let work = || {
                let (consumer, mut state) = (Consumer(&batches), start());
                while let Some(batch) = consumer.next()? {
                    rows::deserialize(&batch)?.into_iter().for_each(|row| step(&mut state, row));
                }
                Ok(state)
            };
            thread::scope(|scope| {
                let threads: Vec<_> =
                    (0..attempt.settings.budget.threads).map(|_| scope.spawn(work)).collect();
                let ends = threads.into_iter().map(|thread| thread.join());
                ends.map(|end| end.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
            })
        })
    }
}

/// One thread's access to a running plan. The first thread to end, fail or panic stops the plan for all.
struct Consumer<'a>(&'a Mutex<Option<Rows>>);

impl Consumer<'_> {
    fn next(&self) -> PlanResult<Option<RecordBatch>> {
        let mut shared = self.0.lock();
        while let Some(mut rows) = shared.take() {
            match rows.next_event()? {
                Event::Rows(batch) => {
                    *shared = Some(rows);
                    return Ok(Some(batch));
                }
                Event::Pause => *shared = Some(rows),
                Event::End => {}
            }
        }
        Ok(None)
    }
}

impl Drop for Consumer<'_> {
    fn drop(&mut self) {
        *self.0.lock() = None;
    }
}
