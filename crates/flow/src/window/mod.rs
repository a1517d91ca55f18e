//! Windows: state that is cut by count or by time, and emitted while the flow runs.

mod arrivals;
mod clock;
mod join;
mod open;
mod pane;
mod spec;
mod timeline;
mod windowed;

use std::hash::Hash;

pub use self::clock::Clock;
pub use self::pane::{Pane, Trigger};
pub use self::spec::Window;
pub use self::windowed::Windowed;
use crate::{Borrows, Flow};

impl<'a, T: Send + 'a> Flow<T, Borrows<'a>> {
    /// Folds the items of each window into a state of its own. This makes the flow [`ordered`](Self::ordered),
    /// so windows hold the same items, and fire in the same order, for any number of workers.
    ///
    /// ```
    /// # use chunkmill_flow::{Flow, Window};
    /// let sums = Flow::new(1..=25).window(Window::count(10), || 0, |sum, n| *sum += n).emit();
    /// assert_eq!(sums.map(|(_, sum)| sum).collect::<Vec<_>>()?, [55, 155, 115]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn window<S: Send + 'a>(
        self,
        window: Window<T, Borrows<'a>>,
        init: impl Fn() -> S + Send + Sync + 'a,
        fold: impl Fn(&mut S, &T) + Send + Sync + 'a,
    ) -> Windowed<(), T, S, Borrows<'a>> {
        self.window_by(|_| (), window, init, fold)
    }

    /// Like [`window`](Self::window), with separate windows for each key, folded in parallel.
    /// Memory grows with the open windows, which [`max_keys`](Self::max_keys) caps.
    ///
    /// ```
    /// # use chunkmill_flow::{Flow, Window};
    /// let clicks = Flow::new([("ada", 0), ("bob", 5), ("ada", 20), ("ada", 100)]);
    /// let visits = clicks.window_by(|click| click.0, Window::session(30, |click: &(_, i64)| click.1), || 0, |n, _| *n += 1);
    /// let mut visits: Vec<_> = visits.emit().map(|(pane, n)| (pane.key, pane.start, n)).collect()?;
    /// visits.sort();
    /// assert_eq!(visits, [("ada", 0, 2), ("ada", 100, 1), ("bob", 5, 1)]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn window_by<K: Hash + Eq + Clone + Send + 'a, S: Send + 'a>(
        self,
        key: impl Fn(&T) -> K + Send + Sync + 'a,
        window: Window<T, Borrows<'a>>,
        init: impl Fn() -> S + Send + Sync + 'a,
        fold: impl Fn(&mut S, &T) + Send + Sync + 'a,
    ) -> Windowed<K, T, S, Borrows<'a>> {
        Windowed::new(self, key, window, init, fold)
    }

    /// Starts [`Window::fixed`] from the flow, so that no closure needs a type. It takes the same settings, and
    /// then [`fold`](Window::fold), [`fold_by`](Window::fold_by) or [`join`](Window::join).
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// let sales = Flow::new([(10, 30), (65, 5), (58, 12)]);
    /// let takings = sales.fixed_windows(60, |sale| sale.0).allowed_lateness(10).fold(|| 0, |sum, sale| *sum += sale.1);
    /// assert_eq!(takings.on_trigger(|sum, pane| [(pane.start, *sum)]).collect::<Vec<_>>()?, [(0, 42), (60, 5)]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn fixed_windows(
        self,
        size: u64,
        time: impl Fn(&T) -> i64 + Send + Sync + 'a,
    ) -> Window<T, Borrows<'a>, Self> {
        Window::fixed(size, time).of(self)
    }

    /// Like [`fixed_windows`](Self::fixed_windows), for [`Window::sliding`].
    pub fn sliding_windows(
        self,
        size: u64,
        step: u64,
        time: impl Fn(&T) -> i64 + Send + Sync + 'a,
    ) -> Window<T, Borrows<'a>, Self> {
        Window::sliding(size, step, time).of(self)
    }

    /// Like [`fixed_windows`](Self::fixed_windows), for [`Window::session`].
    pub fn session_windows(
        self,
        gap: u64,
        time: impl Fn(&T) -> i64 + Send + Sync + 'a,
    ) -> Window<T, Borrows<'a>, Self> {
        Window::session(gap, time).of(self)
    }
}

impl<'a, T: Send + 'a> Window<T, Borrows<'a>, Flow<T, Borrows<'a>>> {
    /// [`Flow::window`] with these windows.
    pub fn fold<S: Send + 'a>(
        self,
        init: impl Fn() -> S + Send + Sync + 'a,
        fold: impl Fn(&mut S, &T) + Send + Sync + 'a,
    ) -> Windowed<(), T, S, Borrows<'a>> {
        self.fold_by(|_| (), init, fold)
    }

    /// [`Flow::window_by`] with these windows.
    pub fn fold_by<K: Hash + Eq + Clone + Send + 'a, S: Send + 'a>(
        self,
        key: impl Fn(&T) -> K + Send + Sync + 'a,
        init: impl Fn() -> S + Send + Sync + 'a,
        fold: impl Fn(&mut S, &T) + Send + Sync + 'a,
    ) -> Windowed<K, T, S, Borrows<'a>> {
        let Self { cut, event_time, late, flow } = self;
        flow.window_by(key, Window { cut, event_time, late, flow: () }, init, fold)
    }
}
