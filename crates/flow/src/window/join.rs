//! Joins of two flows within each window.

use std::hash::Hash;

use futures::future::Either;

use super::spec::Late;
use super::{Pane, Window};
use crate::ops::{Sides, or_none, pairings};
use crate::{Borrows, Flow};

/// An item of either flow, with its time.
type Timed<K, L, R> = (i64, Either<(K, L), (K, R)>);

/// Joins of two flows of `(key, value)` pairs, neither of which need end. A window holds both sides' values until
/// it closes, and then gives every pairing of those with one key. `time` is the other flow's event time.
///
/// [`on_late`](Self::on_late) takes only this flow's items, so a late one of the other must be counted, or fails.
impl<'a, K, L> Window<(K, L), Borrows<'a>, Flow<(K, L), Borrows<'a>>>
where
    K: Hash + Eq + Clone + Send + 'a,
    L: Clone + Send + 'a,
{
    /// Pairs the values that have the same key and window.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// let views = Flow::new([("ada", 10), ("bob", 20), ("ada", 70)]);
    /// let buys = Flow::new([("ada", 50), ("bob", 80)]);
    /// let led_to = views.fixed_windows(60, |view| view.1).join(buys, |buy| buy.1);
    /// assert_eq!(led_to.map(|(pane, view, buy)| (pane.key, view, buy)).collect::<Vec<_>>()?, [("ada", 10, 50)]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn join<R: Clone + Send + 'a>(
        self,
        right: Flow<(K, R), Borrows<'a>>,
        time: impl Fn(&(K, R)) -> i64 + Send + Sync + 'a,
    ) -> Flow<(Pane<K>, L, R), Borrows<'a>> {
        self.sides(right, time).flat_map(|(pane, (left, right))| pairings(pane, left, right))
    }

    /// Like [`join`](Self::join), and keeps this flow's values that have no match.
    pub fn left_join<R: Clone + Send + 'a>(
        self,
        right: Flow<(K, R), Borrows<'a>>,
        time: impl Fn(&(K, R)) -> i64 + Send + Sync + 'a,
    ) -> Flow<(Pane<K>, L, Option<R>), Borrows<'a>> {
        self.sides(right, time).flat_map(|(pane, (left, right))| pairings(pane, left, or_none(right)))
    }

    /// Like [`join`](Self::join), and keeps the other flow's values that have no match.
    pub fn right_join<R: Clone + Send + 'a>(
        self,
        right: Flow<(K, R), Borrows<'a>>,
        time: impl Fn(&(K, R)) -> i64 + Send + Sync + 'a,
    ) -> Flow<(Pane<K>, Option<L>, R), Borrows<'a>> {
        self.sides(right, time).flat_map(|(pane, (left, right))| pairings(pane, or_none(left), right))
    }

    /// Like [`join`](Self::join), and keeps the values of either flow that have no match.
    #[allow(clippy::type_complexity, reason = "it is what the other joins return, with both sides optional")]
    pub fn full_join<R: Clone + Send + 'a>(
        self,
        right: Flow<(K, R), Borrows<'a>>,
        time: impl Fn(&(K, R)) -> i64 + Send + Sync + 'a,
    ) -> Flow<(Pane<K>, Option<L>, Option<R>), Borrows<'a>> {
        self.sides(right, time)
            .flat_map(|(pane, (left, right))| pairings(pane, or_none(left), or_none(right)))
    }

    fn sides<R: Clone + Send + 'a>(
        self,
        right: Flow<(K, R), Borrows<'a>>,
        right_time: impl Fn(&(K, R)) -> i64 + Send + Sync + 'a,
    ) -> Flow<(Pane<K>, Sides<L, R>), Borrows<'a>> {
        let Self { mut cut, event_time, late, flow } = self;
        // A pane before the last would give its pairs twice.
        (cut.every, cut.timer) = (None, None);
        let left =
            flow.map(move |pair| (event_time.as_ref().map_or(0, |time| time(&pair)), Either::Left(pair)));
        let right = right.map(move |pair| (right_time(&pair), Either::Right(pair)));
        let late = match late {
            Late::Fail => Late::Fail,
            Late::Count(counter) => Late::Count(counter),
            Late::Divert(handler) => Late::divert(move |(_, side)| match side {
                Either::Left(pair) => handler(pair),
                Either::Right(_) => false,
            }),
        };
        let window = Window { cut, late, ..Window::fixed(1, |(time, _)| *time) };
        let key = |(_, side): &Timed<K, L, R>| match side {
            Either::Left((key, _)) | Either::Right((key, _)) => key.clone(),
        };
        let add = |(left, right): &mut Sides<L, R>, (_, side): &Timed<K, L, R>| match side {
            Either::Left((_, value)) => left.push(value.clone()),
            Either::Right((_, value)) => right.push(value.clone()),
        };
        let windows = left.merge([right]).window_by(key, window, Sides::default, add);
        windows.on_trigger(|sides, pane| [(pane, std::mem::take(sides))])
    }
}
