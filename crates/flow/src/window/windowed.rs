//! Windows with their states, and the stage that runs them.

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use futures::{StreamExt, stream};

use super::arrivals::Arrivals;
use super::open::{OpenWindows, Rules};
use super::spec::{Cut, Late, Shape};
use super::timeline::{Event, Timeline};
use super::{Clock, Pane, Window};
use crate::engine::{Batch, Plan, Stage};
use crate::ops::KeyBudget;
use crate::scope::Scope;
use crate::{Borrows, Flow};

/// How often the clock is looked at within an idle timeout.
const IDLE_LOOKS: i128 = 8;
/// How far a source may get ahead of the others, in batches of the largest size, and at the least in items.
const MAX_LEAD_BATCHES: usize = 4;
const MIN_LEAD: usize = 1024;

/// Windows with their states, waiting to be told what to emit. Panes come out in the order in which their windows
/// end, so they can go into further windows.
#[must_use = "call emit or on_trigger to get a flow"]
pub struct Windowed<K, T, S, B: Scope = Borrows<'static>> {
    items: Flow<(i64, (K, T)), B>,
    cut: Cut,
    has_event_time: bool,
    late: Late<T, B>,
    init: B::Make<S>,
    fold: B::Update<S, T, ()>,
    before: Option<B::Update<S, T, bool>>,
    after: Option<B::Update<S, T, bool>>,
}

impl<'a, K: Hash + Eq + Clone + Send + 'a, T: Send + 'a, S: Send + 'a> Windowed<K, T, S, Borrows<'a>> {
    pub(super) fn new(
        flow: Flow<T, Borrows<'a>>,
        key: impl Fn(&T) -> K + Send + Sync + 'a,
        Window { cut, event_time, late, flow: () }: Window<T, Borrows<'a>>,
        init: impl Fn() -> S + Send + Sync + 'a,
        fold: impl Fn(&mut S, &T) + Send + Sync + 'a,
    ) -> Self {
        let has_event_time = event_time.is_some();
        let time = move |item: &T| event_time.as_ref().map_or(i64::MIN, |time| time(item));
        let items = flow.ordered().map(move |item| (time(&item), (key(&item), item)));
        Self {
            items,
            cut,
            has_event_time,
            late,
            init: Box::new(init),
            fold: Box::new(fold),
            before: None,
            after: None,
        }
    }

    /// Also fires a window whenever `fires` is true of its state and the item that has just been folded.
    /// A trigger keeps what it must remember in that state.
    ///
    /// ```
    /// # use chunkmill_flow::{Flow, Window};
    /// let sums = Flow::new([60, 50, 99, 1, 7]).window(Window::global(), || 0, |sum, n| *sum += n);
    /// let hundreds = sums.trigger_after(|sum, _| *sum >= 100).on_trigger(|sum, _| [std::mem::take(sum)]);
    /// assert_eq!(hundreds.collect::<Vec<_>>()?, [110, 100, 7]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn trigger_after(self, fires: impl Fn(&mut S, &T) -> bool + Send + Sync + 'a) -> Self {
        Self { after: Some(Box::new(fires)), ..self }
    }

    /// Like [`trigger_after`](Self::trigger_after), before the item is folded: for one that starts something new.
    /// It is not asked about a window's first item.
    pub fn trigger_before(self, fires: impl Fn(&mut S, &T) -> bool + Send + Sync + 'a) -> Self {
        Self { before: Some(Box::new(fires)), ..self }
    }

    /// Emits a copy of the window's state, which includes everything so far, each time it fires.
    pub fn emit(self) -> Flow<(Pane<K>, S), Borrows<'a>>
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
    pub fn on_trigger<I>(
        self,
        fire: impl Fn(&mut S, Pane<K>) -> I + Send + Sync + 'a,
    ) -> Flow<I::Item, Borrows<'a>>
    where
        I: IntoIterator<Item: Send + 'a>,
    {
        let Self { items, mut cut, has_event_time, late, init, fold, before, after } = self;
        items.then(move |stage, plan| {
            cut.check()?;
            if !has_event_time {
                cut.lateness = 0;
            }
            let rules = Arc::new(Rules {
                shape: cut.shape,
                lateness: cut.lateness.into(),
                every: cut.every,
                budget: KeyBudget::new("window", plan),
                init,
                fold,
                before,
                after,
                fire: Box::new(move |state, pane, place, out| {
                    out.extend(fire(state, pane).into_iter().map(|output| (place, output)));
                }),
            });
            let panes = events(stage, plan, cut, has_event_time, late).map_lanes(plan, |lane, _, _| {
                let mut windows = OpenWindows::new(Arc::clone(&rules));
                let events = lane.chain(stream::iter([Batch::new(vec![Event::End])]));
                events.map(move |events| windows.handle_all(events)).boxed()
            });
            Ok(panes.restore_width(plan))
        })
    }
}

/// Puts the items in order, sets the late ones aside, and partitions the rest.
fn events<'a, K: Hash + Send + 'a, T: Send + 'a>(
    mut stage: Stage<'a, (i64, (K, T))>,
    plan: &mut Plan<'a>,
    Cut { shape, lateness, timer, idle_timeout, clock, .. }: Cut,
    has_event_time: bool,
    late: Late<T, Borrows<'a>>,
) -> Stage<'a, Event<K, T>> {
    let period = match shape {
        Shape::Sliding { size, .. } if !has_event_time => Some(size),
        _ => None,
    };
    let clock = clock.unwrap_or_else(Clock::system);
    let idle_look = idle_timeout.map(|timeout| (timeout / IDLE_LOOKS).max(1));
    let ticks = clock.ticks([period, timer, idle_look].into_iter().flatten().collect(), plan);
    let gates = if has_event_time { std::mem::take(&mut stage.layout.gates) } else { Vec::new() };
    let max_lead = plan.width.max_batch.saturating_mul(MAX_LEAD_BATCHES).max(MIN_LEAD);
    let (width, partitions) = (stage.layout.width, stage.width(plan).lanes);
    let mut arrivals = Arrivals::new(stage.gather(plan), gates, max_lead, idle_timeout, clock.clone(), ticks);
    let mut timeline = Timeline {
        shape,
        lateness: lateness.into(),
        late,
        last_look: clock.millis(),
        clock,
        by_clock: period.is_some(),
        timer,
        newest: i64::MIN,
        items: 0,
    };
    let routed = stream::poll_fn(move |cx| arrivals.poll_batch(cx)).map(move |batch| {
        batch.apply(|input, buckets| {
            buckets.resize_with(partitions, || Batch::new(Vec::with_capacity(input.len() / partitions)));
            timeline.route(input, buckets)
        })
    });
    Stage::routed(routed.boxed(), width, plan)
}

impl<K, T, S, B: Scope> fmt::Debug for Windowed<K, T, S, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Windowed").field("shape", &self.cut.shape).finish_non_exhaustive()
    }
}
