//! When calls may start: a rate that many workers share, and the waits between one call's attempts.
//!
//! [`Flow::rate`](crate::Flow::rate) and [`Flow::map_retry`](crate::Flow::map_retry) are made of these.

mod pacer;
mod rate;

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

pub use self::pacer::{MAX_WAIT, Pacer};
pub use self::rate::Rate;

/// Waits that double up to a limit. Up to as much again is added at random, so that calls that failed together
/// do not come back together.
#[derive(Debug)]
pub struct Backoff {
    waits: Option<ExponentialBackoff>,
    first: Duration,
    max: Duration,
}

impl Backoff {
    /// The first wait, unless one is chosen.
    pub const FIRST: Duration = Duration::from_millis(200);
    /// The usual limit.
    pub const MAX: Duration = Duration::from_secs(30);

    /// Waits that start at `first`.
    pub fn new(first: Duration, max: Duration) -> Self {
        Self { waits: None, first: first.min(MAX_WAIT), max }
    }

    /// The wait before the next attempt.
    pub fn next_wait(&mut self) -> Duration {
        let builder = ExponentialBuilder::new().with_min_delay(self.first).with_max_delay(self.max);
        let waits = self.waits.get_or_insert_with(|| builder.with_jitter().without_max_times().build());
        waits.next().unwrap_or(self.max)
    }
}
