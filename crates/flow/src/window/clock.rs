//! The time that periodic windows and timer triggers go by.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures::channel::mpsc;
use futures::stream::{self, BoxStream, StreamExt};
use parking_lot::{Condvar, Mutex};

use crate::engine::Plan;

/// The wall clock, or one that a test moves by hand. Clones tell the same time.
#[derive(Clone, Debug)]
pub struct Clock(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    /// When a clock that runs by itself was started.
    started: Option<Instant>,
    offset: Mutex<Duration>,
    changed: Condvar,
}

impl Clock {
    /// Starts at the system's time since the Unix epoch, and then never goes back.
    pub fn system() -> Self {
        Self::new(Some(Instant::now()), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
    }

    /// Starts at zero, and moves only by [`advance`](Self::advance).
    pub fn manual() -> Self {
        Self::new(None, Duration::ZERO)
    }

    fn new(started: Option<Instant>, offset: Duration) -> Self {
        Self(Arc::new(Shared { started, offset: Mutex::new(offset), changed: Condvar::new() }))
    }

    /// Moves the clock forward.
    pub fn advance(&self, by: Duration) {
        let mut offset = self.0.offset.lock();
        *offset = offset.saturating_add(by);
        self.0.changed.notify_all();
    }

    pub(super) fn millis(&self) -> i128 {
        self.millis_at(*self.0.offset.lock())
    }

    fn millis_at(&self, offset: Duration) -> i128 {
        offset.saturating_add(self.0.started.map_or(Duration::ZERO, |started| started.elapsed())).as_millis()
            as i128
    }

    /// Yields whenever the clock passes a multiple of one of `periods`.
    pub(super) fn ticks(&self, periods: Vec<i128>, plan: &mut Plan<'_>) -> BoxStream<'static, ()> {
        if periods.is_empty() {
            return stream::pending().boxed();
        }
        let (mut sender, ticks) = mpsc::channel(0);
        let (clock, mut stopper) = (self.clone(), sender.clone());
        plan.on_stop(move || {
            stopper.close_channel();
            let _waiter_is_asleep = clock.0.offset.lock();
            clock.0.changed.notify_all();
        });
        let (clock, mut last) = (self.clone(), self.millis());
        plan.thread("flow-timer".into(), move |_| {
            let mut offset = clock.0.offset.lock();
            while !sender.is_closed() {
                let due = periods.iter().map(|period| (last / period + 1) * period).min().unwrap_or(last);
                let now = clock.millis_at(*offset);
                if now >= due {
                    last = now;
                    // If the last tick is still unread, that one will do.
                    let _ = sender.try_send(());
                } else {
                    let wait = Duration::from_millis(u64::try_from(due - now).unwrap_or(u64::MAX));
                    clock.0.changed.wait_for(&mut offset, wait);
                }
            }
        });
        ticks.boxed()
    }
}
