//! Joins of two flows that end.

use std::hash::Hash;

use futures::future::Either;

use crate::Flow;

/// Joins of two flows of `(key, value)` pairs. They hold both sides in memory, and emit when both have ended.
/// A key that repeats gives every pairing.
impl<K, L> Flow<(K, L)>
where
    K: Hash + Eq + Clone + Send + 'static,
    L: Clone + Send + 'static,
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
    pub fn join<R: Clone + Send + 'static>(self, right: Flow<(K, R)>) -> Flow<(K, L, R)> {
        self.sides(right).flat_map(|(key, (left, right))| pairings(key, left, right))
    }

    /// Like [`join`](Self::join), and keeps this flow's values that have no match.
    pub fn left_join<R: Clone + Send + 'static>(self, right: Flow<(K, R)>) -> Flow<(K, L, Option<R>)> {
        self.sides(right).flat_map(|(key, (left, right))| pairings(key, left, or_none(right)))
    }

    /// Like [`join`](Self::join), and keeps the other flow's values that have no match.
    pub fn right_join<R: Clone + Send + 'static>(self, right: Flow<(K, R)>) -> Flow<(K, Option<L>, R)> {
        self.sides(right).flat_map(|(key, (left, right))| pairings(key, or_none(left), right))
    }

    /// Like [`join`](Self::join), and keeps the values of either flow that have no match.
    pub fn full_join<R: Clone + Send + 'static>(
        self,
        right: Flow<(K, R)>,
    ) -> Flow<(K, Option<L>, Option<R>)> {
        self.sides(right).flat_map(|(key, (left, right))| pairings(key, or_none(left), or_none(right)))
    }

    fn sides<R: Send + 'static>(self, right: Flow<(K, R)>) -> Flow<(K, Sides<L, R>)> {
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

type Sides<L, R> = (Vec<L>, Vec<R>);

fn or_none<V>(values: Vec<V>) -> Vec<Option<V>> {
    if values.is_empty() { vec![None] } else { values.into_iter().map(Some).collect() }
}

/// Lazy, because there can be far more pairings than values.
fn pairings<K: Clone, L: Clone, R: Clone>(
    key: K,
    left: Vec<L>,
    right: Vec<R>,
) -> impl Iterator<Item = (K, L, R)> {
    let width = right.len();
    let indices = (0..left.len()).flat_map(move |row| (0..width).map(move |column| (row, column)));
    indices.map(move |(row, column)| (key.clone(), left[row].clone(), right[column].clone()))
}
