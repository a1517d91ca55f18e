//! How often each item occurs, exactly.

use std::borrow::Borrow;
use std::hash::Hash;

use foldhash::HashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Statistic;

/// How often each item occurs: most frequent first, and equals in the items' order.
///
/// Memory grows with the number of distinct items; [`HeavyHitters`](crate::HeavyHitters) is bounded.
///
/// ```
/// use chunkmill_stats::{CountMap, Statistic};
///
/// assert_eq!(CountMap::new().fit(&['b', 'a', 'b']).value(), [('b', 2), ('a', 1)]);
/// ```
#[derive(Clone, Debug)]
pub struct CountMap<T> {
    pub(crate) counts: HashMap<T, u64>,
}

impl<T> CountMap<T> {
    /// An empty map.
    pub fn new() -> Self {
        Self { counts: HashMap::default() }
    }

    /// The items and their counts, in no order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&T, u64)> {
        self.counts.iter().map(|(item, &count)| (item, count))
    }

    /// About how many bytes the table takes, without any that the items themselves point to.
    pub fn heap_bytes(&self) -> usize {
        crate::table_bytes(&self.counts)
    }
}

impl<T: Hash + Eq> CountMap<T> {
    /// Like `update`, but takes a `&str` for a `String`, and tells whether the item is new to the map.
    #[inline]
    pub fn insert<Q>(&mut self, item: &Q) -> bool
    where
        T: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = T> + ?Sized,
    {
        if let Some(count) = self.counts.get_mut(item) {
            *count += 1;
            return false;
        }
        self.counts.insert(item.to_owned(), 1);
        true
    }
}

impl<T> Default for CountMap<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Hash + Ord + Clone + Send> Statistic for CountMap<T> {
    type Item = T;
    type Value = Vec<(T, u64)>;

    #[inline]
    fn update(&mut self, item: &T) {
        self.insert(item);
    }

    fn merge(&mut self, later: Self) {
        for (item, count) in later.counts {
            *self.counts.entry(item).or_default() += count;
        }
    }

    fn count(&self) -> u64 {
        self.counts.values().sum()
    }

    fn value(&self) -> Self::Value {
        let mut counts: Vec<_> = self.iter().map(|(item, count)| (item.clone(), count)).collect();
        counts.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        counts
    }
}

// A list of pairs, because the keys of a JSON object can only be text.
impl<T: Serialize> Serialize for CountMap<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&self.counts)
    }
}

impl<'de, T: Deserialize<'de> + Hash + Eq> Deserialize<'de> for CountMap<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { counts: Vec::<(T, u64)>::deserialize(deserializer)?.into_iter().collect() })
    }
}
