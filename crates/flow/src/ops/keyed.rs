//! Steps that keep state for each key. They partition by themselves.

use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::{HashMap, HashSet};

use super::reduce::{as_one_source, stateful, unplaced};
use super::route::{hash_of, partition};
use crate::engine::{Batch, Place, Plan};
use crate::{Borrows, Error, Flow, Result};

/// How many keys a worker combines before it passes them on: few enough to stay in its cache.
const COMBINER_KEYS: usize = 16_384;

/// Counts one step's keys across its partitions, so that the limit does not depend on how many there are.
pub(crate) struct KeyBudget {
    step: &'static str,
    limit: Option<usize>,
    used: AtomicUsize,
}

impl KeyBudget {
    pub(crate) fn new(step: &'static str, plan: &Plan<'_>) -> Self {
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

/// Each key's state, with the place of its first item.
type States<K, S> = HashMap<K, (Place, S)>;

fn in_order<K, S>(states: impl IntoIterator<Item = (K, (Place, S))>) -> Vec<(Place, (K, S))> {
    let mut states: Vec<_> = states.into_iter().map(|(key, (place, state))| (place, (key, state))).collect();
    states.sort_unstable_by_key(|(place, _)| *place);
    states
}

impl<'a, K: Hash + Eq + Send + 'a, V: Send + 'a> Flow<(K, V), Borrows<'a>> {
    /// Partitions by key and folds each key's values into a state that `first` starts.
    pub(super) fn collect_by_key<S: Send + 'a>(
        self,
        name: &'static str,
        first: impl Fn(V) -> S + Send + Sync + 'a,
        fold: impl Fn(&mut S, V) + Send + Sync + 'a,
    ) -> Flow<(K, S), Borrows<'a>> {
        self.collect_states(
            name,
            |(key, _)| hash_of(key),
            move |states, (key, value), place| match states.entry(key) {
                Entry::Occupied(known) => {
                    let (earliest, state) = known.into_mut();
                    *earliest = place.min(*earliest);
                    fold(state, value);
                }
                Entry::Vacant(slot) => drop(slot.insert_entry((place, first(value)))),
            },
        )
    }
}

impl<'a, T: Send + 'a> Flow<T, Borrows<'a>> {
    fn collect_states<K: Send + 'a, S: Send + 'a>(
        self,
        name: &'static str,
        hash: impl Fn(&T) -> u64 + Send + Sync + 'a,
        add: impl Fn(&mut States<K, S>, T, Place) + Send + Sync + 'a,
    ) -> Flow<(K, S), Borrows<'a>> {
        self.then(move |stage, plan| {
            let (budget, is_ordered) = (KeyBudget::new(name, plan), plan.ordered);
            let step = move |states: &mut States<K, S>, batch: Batch<T>| {
                batch.apply_each(|item, place, _| {
                    let known = states.len();
                    add(states, item, place);
                    if states.len() > known { budget.claim() } else { Ok(()) }
                })
            };
            let finish = move |states: States<K, S>| -> Box<dyn Iterator<Item = _> + Send + 'a> {
                if is_ordered {
                    Box::new(in_order(states).into_iter())
                } else {
                    Box::new(states.into_iter().map(|(key, (place, state))| (place, (key, state))))
                }
            };
            let stage = stateful(partition(stage, plan, hash), plan, States::default, step, finish);
            Ok(as_one_source(stage, plan).restore_width(plan))
        })
    }

    /// Folds what each worker has into partial states. In an ordered flow those are for one batch, and keep its order.
    fn combine<K: Send + 'a, S: Send + 'a>(
        self,
        add: impl Fn(&mut HashMap<K, (usize, S)>, T) + Send + Sync + 'a,
    ) -> Flow<(K, S), Borrows<'a>> {
        self.then(move |stage, plan| {
            let is_ordered = plan.ordered;
            let step = move |partial: &mut HashMap<K, (usize, S)>, batch: Batch<T>| {
                batch.apply(|input, output| {
                    for item in input {
                        add(partial, item);
                        if partial.len() >= COMBINER_KEYS && !is_ordered {
                            output.extend(partial.drain().map(|(key, (_, state))| (key, state)));
                        }
                    }
                    if is_ordered {
                        let mut states: Vec<_> = partial.drain().collect();
                        states.sort_unstable_by_key(|(_, (rank, _))| *rank);
                        output.extend(states.into_iter().map(|(key, (_, state))| (key, state)));
                    }
                    Ok(())
                })
            };
            let finish =
                |partial: HashMap<_, _>| unplaced(partial.into_iter().map(|(key, (_, state))| (key, state)));
            // A partition's batch has gaps, so its partial states would have no place.
            let stage = if is_ordered && stage.has_places() { stage.requeue(plan) } else { stage };
            Ok(stateful(stage, plan, HashMap::default, step, finish))
        })
    }

    /// `is_new` notes an item's key, and gives the item if that is new.
    fn keep_new<K: Send + 'a, U: Send + 'a>(
        self,
        hash: impl Fn(&T) -> u64 + Send + Sync + 'a,
        is_new: impl Fn(&mut HashSet<K>, T) -> Option<U> + Send + Sync + 'a,
    ) -> Flow<U, Borrows<'a>> {
        self.then(move |stage, plan| {
            let budget = KeyBudget::new("uniq_by", plan);
            let step = move |seen: &mut HashSet<K>, batch: Batch<T>| {
                batch.apply_each(|item, _, output| match is_new(seen, item) {
                    Some(item) => budget.claim().map(|()| output.push(item)),
                    None => Ok(()),
                })
            };
            let firsts =
                stateful(partition(stage, plan, hash), plan, HashSet::default, step, |_| unplaced(None));
            Ok(if plan.ordered { firsts.requeue(plan) } else { firsts.restore_width(plan) })
        })
    }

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
    pub fn fold_by_key<K: Hash + Eq + Send + 'a, S: Send + 'a>(
        self,
        key: impl Fn(&T) -> K + Send + Sync + 'a,
        init: impl Fn() -> S + Send + Sync + 'a,
        fold: impl Fn(&mut S, T) + Send + Sync + 'a,
        merge: impl Fn(&mut S, S) + Send + Sync + 'a,
    ) -> Flow<(K, S), Borrows<'a>> {
        let partials = self.combine(move |partial, item| {
            let rank = partial.len();
            fold(&mut partial.entry(key(&item)).or_insert_with(|| (rank, init())).1, item);
        });
        partials.collect_by_key("fold_by_key", |state| state, merge)
    }

    /// Like [`fold_by_key`](Self::fold_by_key), for a key that is a part of the item. A worker copies it only
    /// when it is new.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// let words = Flow::new(["to", "be", "to"].map(String::from));
    /// let counts = words.fold_by_key_ref(|word| word.as_str(), || 0, |n, _| *n += 1, |n, other| *n += other);
    /// assert_eq!(counts.ordered().collect::<Vec<_>>()?, [("to".to_owned(), 2), ("be".to_owned(), 1)]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn fold_by_key_ref<K, S: Send + 'a>(
        self,
        key: impl Fn(&T) -> &K + Send + Sync + 'a,
        init: impl Fn() -> S + Send + Sync + 'a,
        fold: impl Fn(&mut S, T) + Send + Sync + 'a,
        merge: impl Fn(&mut S, S) + Send + Sync + 'a,
    ) -> Flow<(K::Owned, S), Borrows<'a>>
    where
        K: Hash + Eq + ToOwned<Owned: Hash + Eq + Send + 'a> + ?Sized,
    {
        let partials = self.combine(move |partial, item| {
            let rank = partial.len();
            match partial.get_mut(key(&item)) {
                Some((_, state)) => fold(state, item),
                None => fold(&mut partial.entry(key(&item).to_owned()).or_insert((rank, init())).1, item),
            }
        });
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
    pub fn group_by<K: Hash + Eq + Send + 'a>(
        self,
        key: impl Fn(&T) -> K + Send + Sync + 'a,
    ) -> Flow<(K, Vec<T>), Borrows<'a>> {
        self.map(move |item| (key(&item), item)).collect_by_key("group_by", |item| vec![item], Vec::push)
    }

    /// Like [`group_by`](Self::group_by), for a key that is a part of the item. It is copied once for each group.
    pub fn group_by_ref<K>(
        self,
        key: impl Fn(&T) -> &K + Send + Sync + 'a,
    ) -> Flow<(K::Owned, Vec<T>), Borrows<'a>>
    where
        K: Hash + Eq + ToOwned<Owned: Hash + Eq + Send + 'a> + ?Sized,
    {
        let key = Arc::new(key);
        let hashed = Arc::clone(&key);
        self.collect_states(
            "group_by",
            move |item| hash_of(hashed(item)),
            move |groups: &mut States<K::Owned, Vec<T>>, item, place| match groups.get_mut(key(&item)) {
                Some((earliest, group)) => {
                    *earliest = place.min(*earliest);
                    group.push(item);
                }
                None => drop(groups.insert(key(&item).to_owned(), (place, vec![item]))),
            },
        )
    }

    /// Keeps one item for each key: in an [`ordered`](Self::ordered) flow the first. It holds every key.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// let firsts = Flow::new(["ant", "bee", "asp"]).ordered().uniq_by(|word| word.chars().next());
    /// assert_eq!(firsts.collect::<Vec<_>>()?, ["ant", "bee"]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn uniq_by<K: Hash + Eq + Send + 'a>(self, key: impl Fn(&T) -> K + Send + Sync + 'a) -> Self {
        let keyed = self.map(move |item| (key(&item), item));
        keyed.keep_new(|(key, _)| hash_of(key), |seen, (key, item)| seen.insert(key).then_some(item))
    }

    /// Like [`uniq_by`](Self::uniq_by), for a key that is a part of the item. It is copied only when it is new.
    pub fn uniq_by_ref<K>(self, key: impl Fn(&T) -> &K + Send + Sync + 'a) -> Self
    where
        K: Hash + Eq + ToOwned<Owned: Hash + Eq + Send + 'a> + ?Sized,
    {
        let key = Arc::new(key);
        let hashed = Arc::clone(&key);
        self.keep_new(
            move |item| hash_of(hashed(item)),
            move |seen: &mut HashSet<K::Owned>, item| {
                (!seen.contains(key(&item)) && seen.insert(key(&item).to_owned())).then_some(item)
            },
        )
    }
}
