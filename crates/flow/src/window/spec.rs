//! Which windows to cut, and when they fire.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::Clock;
use crate::scope::Scope;
use crate::{Borrows, Error, Result};

/// Times are held as `i128`, so that no sum of a time, a size and a lateness overflows.
#[derive(Clone, Copy, Debug)]
pub(super) enum Shape {
    Global,
    Count(u64),
    /// Fixed windows are those whose step is their size.
    Sliding {
        size: i128,
        step: i128,
    },
    Session {
        gap: i128,
    },
}

/// What becomes of an item whose window has closed.
pub(super) enum Late<T, B: Scope> {
    Fail,
    Count(Arc<AtomicU64>),
    /// The handler says whether it took the item.
    Divert(B::Take<T, bool>),
}

impl<'a, T> Late<T, Borrows<'a>> {
    pub(super) fn divert(handler: impl Fn(T) -> bool + Send + Sync + 'a) -> Self {
        Self::Divert(Box::new(handler))
    }

    pub(super) fn take(&self, item: T, time: i64, newest: i64) -> Result<()> {
        let is_taken = match self {
            Self::Fail => false,
            Self::Count(counter) => {
                counter.fetch_add(1, Ordering::Relaxed);
                true
            }
            Self::Divert(handler) => handler(item),
        };
        if is_taken { Ok(()) } else { Err(Error::Late { time, newest }) }
    }
}

/// The settings that do not depend on the items' type. Periods are in milliseconds.
#[derive(Debug)]
pub(super) struct Cut {
    pub(super) shape: Shape,
    pub(super) lateness: u64,
    pub(super) every: Option<u64>,
    pub(super) timer: Option<i128>,
    pub(super) idle_timeout: Option<i128>,
    pub(super) clock: Option<Clock>,
}

/// How [`Flow::window`](crate::Flow::window) cuts a flow into windows.
///
/// Event times are integers in any unit, and sizes, gaps and lateness are in that same unit.
/// A window exists only once it has an item.
///
/// `F` is the flow, for windows that start from it, as with [`Flow::fixed_windows`](crate::Flow::fixed_windows).
#[must_use]
pub struct Window<T, B: Scope = Borrows<'static>, F = ()> {
    pub(super) cut: Cut,
    /// Without one, an item's time is the clock's when it arrives.
    pub(super) event_time: Option<B::Look<T, i64>>,
    pub(super) late: Late<T, B>,
    pub(super) flow: F,
}

impl<'a, T> Window<T, Borrows<'a>> {
    fn new(shape: Shape, event_time: Option<<Borrows<'a> as Scope>::Look<T, i64>>) -> Self {
        let cut = Cut { shape, lateness: 0, every: None, timer: None, idle_timeout: None, clock: None };
        Self { cut, event_time, late: Late::Fail, flow: () }
    }

    pub(super) fn of<F>(self, flow: F) -> Window<T, Borrows<'a>, F> {
        Window { cut: self.cut, event_time: self.event_time, late: self.late, flow }
    }

    /// One window, which closes when the input ends. It is of use with triggers.
    pub fn global() -> Self {
        Self::new(Shape::Global, None)
    }

    /// Windows of `items` items each. The last may have fewer.
    pub fn count(items: u64) -> Self {
        Self::new(Shape::Count(items), None)
    }

    /// Windows by the time that items arrive, in whole milliseconds. They close on time even if nothing more comes.
    pub fn periodic(period: Duration) -> Self {
        let size = period.as_millis() as i128;
        Self::new(Shape::Sliding { size, step: size }, None)
    }

    /// Windows by event time that start at the multiples of `size`.
    pub fn fixed(size: u64, time: impl Fn(&T) -> i64 + Send + Sync + 'a) -> Self {
        Self::sliding(size, size, time)
    }

    /// Windows by event time, `size` long, that start at the multiples of `step`.
    /// An item is folded into each that covers it, about `size / step` of them.
    pub fn sliding(size: u64, step: u64, time: impl Fn(&T) -> i64 + Send + Sync + 'a) -> Self {
        Self::new(Shape::Sliding { size: size.into(), step: step.into() }, Some(Box::new(time)))
    }

    /// Windows by event time that last until `gap` passes without an item.
    /// Items are held for the allowed lateness, and folded in order of event time.
    pub fn session(gap: u64, time: impl Fn(&T) -> i64 + Send + Sync + 'a) -> Self {
        Self::new(Shape::Session { gap: gap.into() }, Some(Box::new(time)))
    }
}

impl<'a, T, F> Window<T, Borrows<'a>, F> {
    /// Keeps an event-time window open until the greatest time seen, over all keys, is this far past its end.
    /// With several sources, that is the time of the one that is furthest behind.
    ///
    /// An item is *late* if one of its windows has closed or, for sessions, if it is more than this behind the
    /// greatest time. A late item joins no window, and fails the flow with [`Error::Late`] unless it is
    /// [diverted](Self::on_late) or [counted](Self::count_late).
    pub fn allowed_lateness(mut self, lateness: u64) -> Self {
        self.cut.lateness = lateness;
        self
    }

    /// Gives late items to `handler`, and goes on.
    pub fn on_late(mut self, handler: impl Fn(T) + Send + Sync + 'a) -> Self {
        self.late = Late::divert(move |item| {
            handler(item);
            true
        });
        self
    }

    /// Adds one to `counter` for each late item, and goes on. This replaces [`on_late`](Self::on_late).
    pub fn count_late(mut self, counter: &Arc<AtomicU64>) -> Self {
        self.late = Late::Count(Arc::clone(counter));
        self
    }

    /// Stops waiting for a source that has been silent for `timeout` on the clock. Time then goes by the others,
    /// and its items may be late when it comes back.
    ///
    /// Once all sources are that silent, the open windows close with [`Trigger::Idle`](crate::Trigger::Idle). Time
    /// stays where it was, so a later item for such a window is not late, and starts it afresh.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.cut.idle_timeout = Some(timeout.as_millis() as i128);
        self
    }

    /// Also fires each window after every `items` of its items.
    pub fn trigger_every(mut self, items: u64) -> Self {
        self.cut.every = Some(items);
        self
    }

    /// Also fires every open window at each multiple of `period`, in whole milliseconds, on the clock.
    pub fn trigger_periodically(mut self, period: Duration) -> Self {
        self.cut.timer = Some(period.as_millis() as i128);
        self
    }

    /// Uses `clock` instead of the system's.
    pub fn clock(mut self, clock: &Clock) -> Self {
        self.cut.clock = Some(clock.clone());
        self
    }
}

impl Cut {
    pub(super) fn check(&self) -> Result<()> {
        let zero = match self.shape {
            Shape::Count(0) | Shape::Sliding { size: 0, .. } => "a window's size",
            Shape::Sliding { step: 0, .. } => "a window's step",
            Shape::Session { gap: 0 } => "a session's gap",
            _ if self.every == Some(0) => "trigger_every",
            _ if self.timer == Some(0) => "trigger_periodically, in milliseconds,",
            _ if self.idle_timeout == Some(0) => "idle_timeout, in milliseconds,",
            _ => return Ok(()),
        };
        Err(Error::Zero(zero))
    }
}

impl<T, B: Scope, F> fmt::Debug for Window<T, B, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Window").field("shape", &self.cut.shape).finish_non_exhaustive()
    }
}

/// The start of the earliest sliding window that ends after `time`.
pub(super) fn first_start(time: i128, size: i128, step: i128) -> i128 {
    ((time - size).div_euclid(step) + 1) * step
}
