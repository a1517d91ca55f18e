//! Steps that keep state for each key. They partition by themselves.

use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::vec;

use foldhash::{HashMap, HashSet};

use super::route::partition;
use super::{partition_of, stateful};
use crate::engine::{Plan, Stage};
use crate::{Error, Flow, Result};

/// How many keys a worker combines before it passes them on: few enough to stay in its cache.
const COMBINER_KEYS: usize = 16_384;

/// Counts one step's keys across its partitions, so that the limit does not depend on how many there are.
pub(crate) struct KeyBudget {
    step: &'static str,
    limit: Option<usize>,
    used: AtomicUsize,
}

impl KeyBudget {
    pub(crate) fn new(step: &'static str, plan: &Plan) -> Self {
        Self { step, limit: plan.max_keys, used: AtomicUsize::new(0) }
    }

    pub(crate) fn claim(&self) -> Result<()> {
        match self.limit {
            Some(limit) if self.used.fetch_add(1, Ordering::Relaxed) >= limit => {
                Err(Error::TooManyKeys { step: self.step, limit })
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn release(&self) {
        if self.limit.is_some() {
            self.used.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

impl<K: Hash + Eq + Send + 'static, V: Send + 'static> Flow<(K, V)> {
    /// Partitions by key and folds each key's values into a state that `first` starts.
    pub(super) fn collect_by_key<S: Send + 'static>(
        self,
        name: &'static str,
        first: impl Fn(V) -> S + Send + Sync + 'static,
        fold: impl Fn(&mut S, V) + Send + Sync + 'static,
    ) -> Flow<(K, S)> {
        self.then(move |stage, plan| {
            let budget = KeyBudget::new(name, plan);
            let step =
                move |states: &mut HashMap<K, S>, input: &mut vec::IntoIter<(K, V)>, _: &mut Vec<_>| {
                    for (key, value) in input {
                        match states.entry(key) {
                            Entry::Occupied(state) => fold(state.into_mut(), value),
                            Entry::Vacant(slot) => {
                                budget.claim()?;
                                slot.insert(first(value));
                            }
                        }
                    }
                    Ok(())
                };
            let stage = partition(stage, plan, |(key, _), count| partition_of(key, count));
            Ok(stateful(stage, plan, HashMap::default, step, |states| states))
        })
    }
}

impl<T: Send + 'static> Flow<T> {
    /// Folds the items of each key, and emits one `(key, state)` for each when the input ends.
    ///
    /// Each worker folds what it has before anything crosses threads, and `merge` joins those partial states in no
    /// fixed order. Memory grows with the number of keys; see [`max_keys`](Self::max_keys).
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// # use std::collections::BTreeMap;
    /// let sums = Flow::new(1..=10).fold_by_key(|n| n % 2, || 0, |sum, n| *sum += n, |sum, other| *sum += other);
    /// assert_eq!(sums.collect::<BTreeMap<_, _>>()?, [(0, 30), (1, 25)].into());
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn fold_by_key<K: Hash + Eq + Send + 'static, S: Send + 'static>(
        self,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
        init: impl Fn() -> S + Send + Sync + 'static,
        fold: impl Fn(&mut S, T) + Send + Sync + 'static,
        merge: impl Fn(&mut S, S) + Send + Sync + 'static,
    ) -> Flow<(K, S)> {
        let combine = move |partial: &mut HashMap<K, S>, item: T, out: &mut Vec<(K, S)>| {
            fold(partial.entry(key(&item)).or_insert_with(&init), item);
            if partial.len() >= COMBINER_KEYS {
                out.extend(partial.drain());
            }
        };
        let partials = self.emit_and_reduce(HashMap::default, combine, |partial| partial);
        partials.collect_by_key("fold_by_key", |state| state, merge)
    }

    /// Emits one `(key, items)` for each key when the input ends. It holds every item until then.
    /// In an [`ordered`](Self::ordered) flow, each group is in the source's order.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// # use std::collections::BTreeMap;
    /// let groups: BTreeMap<_, _> = Flow::new(1..=5).ordered().group_by(|n| n % 2).collect()?;
    /// assert_eq!(groups[&1], [1, 3, 5]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn group_by<K: Hash + Eq + Send + 'static>(
        self,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Flow<(K, Vec<T>)> {
        self.map(move |item| (key(&item), item)).collect_by_key("group_by", |item| vec![item], Vec::push)
    }

    /// Keeps one item for each key: in an [`ordered`](Self::ordered) flow the first. It holds every key.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// let firsts = Flow::new(["ant", "bee", "asp"]).ordered().uniq_by(|word| word.chars().next());
    /// assert_eq!(firsts.collect::<Vec<_>>()?, ["ant", "bee"]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn uniq_by<K: Hash + Eq + Send + 'static>(
        self,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Self {
        self.map(move |item| (key(&item), item)).then(|stage, plan| {
            let budget = KeyBudget::new("uniq_by", plan);
            let step =
                move |seen: &mut HashSet<K>, input: &mut vec::IntoIter<(K, T)>, output: &mut Vec<T>| {
                    for (key, item) in input {
                        if seen.insert(key) {
                            budget.claim()?;
                            output.push(item);
                        }
                    }
                    Ok(())
                };
            if plan.ordered {
                // Partitions would interleave, so one lane sees every key.
                let stage = Stage::unsequenced(vec![stage.gather(plan)], plan);
                let firsts = stateful(stage, plan, HashSet::default, step, |_| None);
                Ok(Stage::Queued(Stage::requeue(vec![firsts], plan)))
            } else {
                let stage = partition(stage, plan, |(key, _), count| partition_of(key, count));
                Ok(stateful(stage, plan, HashSet::default, step, |_| None))
            }
        })
    }
}
