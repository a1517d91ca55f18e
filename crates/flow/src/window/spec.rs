//! Which windows to cut, and when they fire.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::Clock;
use crate::{Error, Result};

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

pub(super) type EventTime<T> = Box<dyn Fn(&T) -> i64 + Send + Sync>;
pub(super) type LateHandler<T> = Box<dyn Fn(T) + Send + Sync>;

/// How [`Flow::window`](crate::Flow::window) cuts a flow into windows.
///
/// Event times are integers in any unit, and sizes, gaps and lateness are in that same unit.
/// A window exists only once it has an item.
#[must_use]
pub struct Window<T> {
    pub(super) shape: Shape,
    /// Without one, an item's time is the clock's when it arrives.
    pub(super) event_time: Option<EventTime<T>>,
    pub(super) lateness: u64,
    pub(super) on_late: Option<LateHandler<T>>,
    pub(super) every: Option<u64>,
    pub(super) timer: Option<i128>,
    pub(super) clock: Option<Clock>,
}

impl<T> Window<T> {
    fn new(shape: Shape, event_time: Option<EventTime<T>>) -> Self {
        Self { shape, event_time, lateness: 0, on_late: None, every: None, timer: None, clock: None }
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
    pub fn fixed(size: u64, time: impl Fn(&T) -> i64 + Send + Sync + 'static) -> Self {
        Self::sliding(size, size, time)
    }

    /// Windows by event time, `size` long, that start at the multiples of `step`.
    /// An item is folded into each that covers it, about `size / step` of them.
    pub fn sliding(size: u64, step: u64, time: impl Fn(&T) -> i64 + Send + Sync + 'static) -> Self {
        Self::new(Shape::Sliding { size: size.into(), step: step.into() }, Some(Box::new(time)))
    }

    /// Windows by event time that last until `gap` passes without an item.
    /// Items are held for the allowed lateness, and folded in order of event time.
    pub fn session(gap: u64, time: impl Fn(&T) -> i64 + Send + Sync + 'static) -> Self {
        Self::new(Shape::Session { gap: gap.into() }, Some(Box::new(time)))
    }

    /// Keeps an event-time window open until the greatest time seen, over all keys, is this far past its end.
    ///
    /// An item is *late* if one of its windows has closed or, for sessions, if it is more than this behind the
    /// greatest time. A late item joins no window, and fails the flow with [`Error::Late`] unless it is
    /// [diverted](Self::on_late) or [counted](Self::count_late).
    pub fn allowed_lateness(mut self, lateness: u64) -> Self {
        self.lateness = lateness;
        self
    }

    /// Gives late items to `handler`, and goes on.
    pub fn on_late(mut self, handler: impl Fn(T) + Send + Sync + 'static) -> Self {
        self.on_late = Some(Box::new(handler));
        self
    }

    /// Adds one to `counter` for each late item, and goes on. This replaces [`on_late`](Self::on_late).
    pub fn count_late(self, counter: &Arc<AtomicU64>) -> Self {
        let counter = Arc::clone(counter);
        self.on_late(move |_| {
            counter.fetch_add(1, Ordering::Relaxed);
        })
    }

    /// Also fires each window after every `items` of its items.
    pub fn trigger_every(mut self, items: u64) -> Self {
        self.every = Some(items);
        self
    }

    /// Also fires every open window at each multiple of `period`, in whole milliseconds, on the clock.
    pub fn trigger_periodically(mut self, period: Duration) -> Self {
        self.timer = Some(period.as_millis() as i128);
        self
    }

    /// Uses `clock` instead of the system's.
    pub fn clock(mut self, clock: &Clock) -> Self {
        self.clock = Some(clock.clone());
        self
    }

    pub(super) fn check(&self) -> Result<()> {
        let zero = match self.shape {
            Shape::Count(0) | Shape::Sliding { size: 0, .. } => "a window's size",
            Shape::Sliding { step: 0, .. } => "a window's step",
            Shape::Session { gap: 0 } => "a session's gap",
            _ if self.every == Some(0) => "trigger_every",
            _ if self.timer == Some(0) => "trigger_periodically, in milliseconds,",
            _ => return Ok(()),
        };
        Err(Error::Zero(zero))
    }
}

impl<T> fmt::Debug for Window<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Window").field("shape", &self.shape).finish_non_exhaustive()
    }
}

/// The start of the earliest sliding window that ends after `time`.
pub(super) fn first_start(time: i128, size: i128, step: i128) -> i128 {
    ((time - size).div_euclid(step) + 1) * step
}
