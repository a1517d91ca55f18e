//! Windows: state that is cut by count or by time, and emitted while the flow runs.

mod clock;
mod open;
mod pane;
mod spec;
mod timeline;

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::vec;

use futures::{StreamExt, stream};

pub use self::clock::Clock;
use self::open::{Fold, OpenWindows, Rules};
pub use self::pane::{Pane, Trigger};
use self::spec::Shape;
pub use self::spec::Window;
use self::timeline::{Event, Timeline};
use crate::Flow;
use crate::engine::{Batch, Stage};
use crate::ops::{KeyBudget, stateful};

impl<T: Send + 'static> Flow<T> {
    /// Folds the items of each window into a state of its own. This makes the flow [`ordered`](Self::ordered),
    /// so windows hold the same items for any number of workers.
    ///
    /// ```
    /// # use chunkmill_flow::{Flow, Window};
    /// let sums = Flow::new(1..=25).window(Window::count(10), || 0, |sum, n| *sum += n).emit();
    /// assert_eq!(sums.map(|(_, sum)| sum).collect::<Vec<_>>()?, [55, 155, 115]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn window<S: Send + 'static>(
        self,
        window: Window<T>,
        init: impl Fn() -> S + Send + Sync + 'static,
        fold: impl Fn(&mut S, &T) + Send + Sync + 'static,
    ) -> Windowed<(), T, S> {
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
    pub fn window_by<K: Hash + Eq + Clone + Send + 'static, S: Send + 'static>(
        self,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
        mut window: Window<T>,
        init: impl Fn() -> S + Send + Sync + 'static,
        fold: impl Fn(&mut S, &T) + Send + Sync + 'static,
    ) -> Windowed<K, T, S> {
        let event_time = window.event_time.take();
        let period = match window.shape {
            Shape::Sliding { size, .. } if event_time.is_none() => Some(size),
            _ => None,
        };
        let items =
            self.ordered().map(move |item| (key(&item), event_time.as_ref().map(|time| time(&item)), item));
        Windowed { items, window, period, init: Box::new(init), fold: Box::new(fold) }
    }
}

/// Windows with their states, waiting to be told what to emit. One key's panes come out in order.
#[must_use = "call emit or on_trigger to get a flow"]
pub struct Windowed<K, T, S> {
    items: Flow<(K, Option<i64>, T)>,
    window: Window<T>,
    /// The size of windows that go by the clock.
    period: Option<i128>,
    init: Box<dyn Fn() -> S + Send + Sync>,
    fold: Fold<S, T>,
}

impl<K: Hash + Eq + Clone + Send + 'static, T: Send + 'static, S: Send + 'static> Windowed<K, T, S> {
    /// Emits a copy of the window's state, which includes everything so far, each time it fires.
    pub fn emit(self) -> Flow<(Pane<K>, S)>
    where
        S: Clone,
    {
        self.on_trigger(|state, pane| [(pane, state.clone())])
    }

    /// Emits what `fire` returns each time a window fires. The state is reset only if `fire` resets it.
    ///
    /// ```
    /// # use chunkmill_flow::{Flow, Window};
    /// let sums = Flow::new(1..=5).window(Window::global().trigger_every(2), || 0, |sum, n| *sum += n);
    /// let since_last_time = sums.on_trigger(|sum, _| [std::mem::take(sum)]);
    /// assert_eq!(since_last_time.collect::<Vec<_>>()?, [3, 7, 5]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn on_trigger<I>(self, fire: impl Fn(&mut S, Pane<K>) -> I + Send + Sync + 'static) -> Flow<I::Item>
    where
        I: IntoIterator<Item: Send + 'static>,
    {
        let Self { items, window, period, init, fold } = self;
        items.then(move |stage, plan| {
            window.check()?;
            let Window { shape, lateness, on_late, every, timer, clock, .. } = window;
            let lateness = if period.is_some() { 0 } else { i128::from(lateness) };
            let clock = clock.unwrap_or_else(Clock::system);
            let last_look = clock.millis();
            let lane = stage.gather(plan);
            let lane = clock.tick(lane, period.into_iter().chain(timer).collect(), plan);
            let by_clock = period.is_some();
            let mut timeline =
                Timeline { shape, lateness, on_late, clock, by_clock, timer, last_look, newest: i64::MIN };
            let route = move |input: &mut vec::IntoIter<_>, partitions: &mut [Vec<_>]| {
                timeline.route(input, partitions)
            };
            let events = Stage::route([(lane, route)], plan)
                .map_lanes(plan, |lane, _| lane.chain(stream::iter([Batch::new(vec![Event::End])])).boxed());

            let fire = Box::new(move |state: &mut S, pane, out: &mut Vec<_>| out.extend(fire(state, pane)));
            let rules = Arc::new(Rules {
                shape,
                lateness,
                every,
                budget: KeyBudget::new("window", plan),
                init,
                fold,
                fire,
            });
            Ok(stateful(
                events,
                plan,
                move || OpenWindows::new(Arc::clone(&rules)),
                |windows, events: &mut vec::IntoIter<Event<K, T>>, out| {
                    events.try_for_each(|event| windows.handle(event, out))
                },
                |_| None,
            ))
        })
    }
}

impl<K, T, S> fmt::Debug for Windowed<K, T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Windowed").field("window", &self.window).finish_non_exhaustive()
    }
}
