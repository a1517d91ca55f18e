//! Decides whether a failed call is tried again, and after how long.

use std::time::{Duration, Instant};

use chunkmill_flow::pace::Backoff;
use chunkmill_flow::pace::Pacer;
use parking_lot::Mutex;

use crate::outcome::{Failure, FailureKind, Retry, Throttle};
use crate::settings::Settings;

const DEFAULT_RETRIES: u32 = 3;
/// Lower, since a refused row that slept for long would lose each new allowance to fresh rows.
const MAX_THROTTLED_BACKOFF: Duration = Duration::from_secs(5);
const DEFAULT_MAX_WAIT: Duration = Duration::from_secs(3600);
/// Longer than the usual window of a minute. A refusal that outlasts it and names no time is more likely a spent
/// quota than a rate limit.
const DEFAULT_MAX_UNTIMED_WAIT: Duration = Duration::from_secs(120);

/// Since when the server has refused every call of the run. Without this, each row in turn would wait the
/// whole limit for a server that accepts nothing.
#[derive(Default)]
pub(crate) struct Refusals(Mutex<Streak>);

#[derive(Default)]
struct Streak {
    since: Option<Instant>,
    /// Since when it has also named no time to come back.
    untimed_since: Option<Instant>,
}

impl Refusals {
    pub(crate) fn clear(&self) {
        *self.0.lock() = Streak::default();
    }

    /// Adds a refusal, and returns how long the streak and its untimed end have lasted.
    fn add(&self, throttle: Throttle) -> (Duration, Duration) {
        let mut streak = self.0.lock();
        streak.untimed_since =
            throttle.retry_after.is_none().then(|| streak.untimed_since.unwrap_or_else(Instant::now));
        let untimed = streak.untimed_since.map(|since| since.elapsed());
        (streak.since.get_or_insert_with(Instant::now).elapsed(), untimed.unwrap_or_default())
    }
}

/// One row's retries.
pub(crate) struct Retries<'a> {
    settings: &'a Settings,
    pacer: &'a Pacer,
    refusals: &'a Refusals,
    used: u32,
    backoff: Backoff,
    throttled_backoff: Backoff,
    first_poll: Option<Instant>,
    first_refusal: Option<Instant>,
}

impl<'a> Retries<'a> {
    pub(crate) fn new(settings: &'a Settings, pacer: &'a Pacer, refusals: &'a Refusals) -> Self {
        Self {
            settings,
            pacer,
            refusals,
            used: 0,
            backoff: Backoff::new(settings.first_backoff, Backoff::MAX),
            throttled_backoff: Backoff::new(settings.first_backoff, MAX_THROTTLED_BACKOFF),
            first_poll: None,
            first_refusal: None,
        }
    }

    /// How long to sleep before the next attempt, or `None` to give up. If the limit on waiting is the reason,
    /// `failure` is made to say so.
    pub(crate) fn next_delay(&mut self, failure: &mut Failure) -> Option<Duration> {
        let Some(throttle) = failure.throttle else {
            self.refusals.clear();
            return match failure.retry {
                Retry::Poll(wait) => self.poll(wait, failure),
                retry => self.use_retry(retry),
            };
        };
        match self.wait_out(throttle) {
            Ok(delay) if failure.retry == Retry::Safe => Some(delay),
            Ok(_) => self.use_retry(failure.retry),
            Err(reason) => {
                failure.message = format!("{}: {reason}", failure.message);
                failure.kind = Some(FailureKind::Throttled);
                None
            }
        }
    }

    /// Unlike a refusal, this concerns no other row.
    fn poll(&mut self, wait: Option<Duration>, failure: &mut Failure) -> Option<Duration> {
        let limit = self.settings.max_wait.unwrap_or(DEFAULT_MAX_WAIT);
        let left = limit.saturating_sub(self.first_poll.get_or_insert_with(Instant::now).elapsed());
        let backoff = self.use_retry(failure.retry).filter(|_| !left.is_zero());
        if backoff.is_none() {
            failure.message.push_str(": still not ready");
        }
        backoff.map(|backoff| wait.unwrap_or(backoff).min(left))
    }

    fn use_retry(&mut self, retry: Retry) -> Option<Duration> {
        let allowed = match retry {
            Retry::Never => 0,
            Retry::IfAsked => self.settings.retries.unwrap_or(0),
            Retry::Poll(_) if self.settings.retries.is_none() => return Some(self.backoff.next_wait()),
            Retry::Safe | Retry::Poll(_) => self.settings.retries.unwrap_or(DEFAULT_RETRIES),
        };
        (self.used < allowed).then(|| {
            self.used += 1;
            self.backoff.next_wait()
        })
    }

    /// Pauses all jobs if the server names a time, and returns this row's own delay. The error says which limit
    /// waiting would pass.
    fn wait_out(&mut self, throttle: Throttle) -> Result<Duration, String> {
        let (streak, untimed_streak) = self.refusals.add(throttle);
        let waited = self.first_refusal.get_or_insert_with(Instant::now).elapsed().max(streak);
        let limit = self.settings.max_wait.unwrap_or(DEFAULT_MAX_WAIT);
        let untimed_limit = self.settings.max_wait.unwrap_or(DEFAULT_MAX_UNTIMED_WAIT);
        let show = humantime::format_duration;
        match throttle.retry_after {
            Some(pause) if pause > limit => {
                let pause = show(Duration::from_secs(pause.as_secs_f64().ceil() as u64));
                Err(format!("the server asks for a wait of {pause}, and the limit is {}", show(limit)))
            }
            _ if waited >= limit => Err(format!("still refused after {}", show(limit))),
            None if untimed_streak >= untimed_limit => {
                Err(format!("still refused after {}", show(untimed_limit)))
            }
            // With no delay of its own, the row is ahead of fresh rows when the pause ends.
            Some(pause) => {
                self.pacer.pause(pause);
                Ok(Duration::ZERO)
            }
            None => Ok(self.throttled_backoff.next_wait()),
        }
    }
}
