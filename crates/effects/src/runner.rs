//! What a job does with one row: look it up, or call, retry and record it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::each::Settings;
use crate::effect::{Action, Call, Identity};
use crate::error::Result;
use crate::journal::{Journal, Keys};
use crate::key::ContentHasher;
use crate::outcome::{Attempt, Retry};
use crate::pace::Pace;
use crate::scratch::{Cache, Occurrences};
use crate::{Error, Outcome, Row, Value};

const DEFAULT_RETRIES: u32 = 3;
const MAX_BACKOFF: Duration = Duration::from_secs(30);

/// Gives rows their keys. It must see them in the input's order.
pub(crate) struct Keyer {
    columns: usize,
    row: ContentHasher,
    request: ContentHasher,
    /// Absent when nothing would read the count.
    occurrences: Option<Occurrences>,
}

impl Keyer {
    pub(crate) fn new(columns: &[String], identity: Identity, settings: &Settings) -> Result<Self> {
        let used = identity.columns.unwrap_or_else(|| (0..columns.len()).collect());
        Ok(Self {
            columns: columns.len(),
            row: ContentHasher::new(identity.key, columns, 0..columns.len()),
            request: ContentHasher::new(identity.key, columns, used),
            occurrences: (identity.uses_row_key || settings.journal.is_some())
                .then(Occurrences::new)
                .transpose()?,
        })
    }

    pub(crate) fn keys(&self, values: &[Value]) -> Result<Keys> {
        if values.len() != self.columns {
            return Err(Error::Input(
                format!("a row has {} values for {} columns", values.len(), self.columns).into(),
            ));
        }
        let content = self.row.key(values);
        let row = self.occurrences.as_ref().map_or(Ok(content), |seen| seen.next(content))?;
        Ok(Keys { row, request: self.request.key(values) })
    }
}

pub(crate) struct Runner {
    columns: Vec<String>,
    pub(crate) action: Box<dyn Action>,
    pub(crate) settings: Settings,
    pub(crate) journal: Option<Journal>,
    cache: Option<Cache>,
    pub(crate) pace: Pace,
    pub(crate) counts: Counts,
}

#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) succeeded: AtomicU64,
    pub(crate) failed: AtomicU64,
    pub(crate) reused: AtomicU64,
    pub(crate) retrying: AtomicU64,
    pub(crate) attempts: AtomicU64,
}

impl Runner {
    pub(crate) fn new(columns: Vec<String>, action: Box<dyn Action>, settings: Settings) -> Result<Self> {
        let cache = settings.cache.then(Cache::new).transpose()?;
        Ok(Self {
            columns,
            action,
            journal: None,
            cache,
            pace: Pace::new(settings.rate),
            settings,
            counts: Counts::default(),
        })
    }

    pub(crate) fn row<'a>(&'a self, values: &'a [Value], keys: Keys) -> Row<'a> {
        // With a cache, whichever row comes first makes the call, so the key must not depend on which.
        let key = if self.settings.cache { keys.request } else { keys.row };
        Row { columns: &self.columns, values, key, timeout: self.settings.limits.timeout }
    }

    /// The row's outcome, or `None` if the run stopped before its call.
    pub(crate) fn process(&self, values: &[Value], keys: Keys) -> Result<Option<Outcome>> {
        let earlier =
            self.journal.as_ref().map(|journal| journal.earlier_success(keys)).transpose()?.flatten();
        let earlier = earlier
            .filter(|earlier| self.action.accepts(earlier) && self.objection(&earlier.output).is_none());
        let mut reused = true;
        let mut call = || {
            reused = false;
            self.call(values, keys)
        };
        let outcome = match (earlier, &self.cache) {
            (Some(earlier), _) => Some(earlier),
            (None, Some(cache)) => cache.get_or_call(keys.request, call)?,
            (None, None) => call()?,
        };
        if let Some(outcome) = &outcome {
            self.counts.reused.fetch_add(reused.into(), Relaxed);
            self.counts.succeeded.fetch_add(outcome.is_ok().into(), Relaxed);
            self.counts.failed.fetch_add((!outcome.is_ok()).into(), Relaxed);
            if !outcome.is_ok() && self.is_halted() {
                self.pace.stop();
            }
        }
        Ok(outcome)
    }

    pub(crate) fn is_halted(&self) -> bool {
        self.settings.halt_after.is_some_and(|limit| self.counts.failed.load(Relaxed) >= limit)
    }

    fn call(&self, values: &[Value], keys: Keys) -> Result<Option<Outcome>> {
        if self.pace.is_stopped() {
            return Ok(None);
        }
        let call = match self.action.prepare(self.row(values, keys)) {
            Ok(call) => call,
            Err(reason) => return Ok(Some(Outcome::not_called(reason))),
        };
        if !self.pace.admit() {
            return Ok(None);
        }
        let outcome = self.attempt_with_retries(call.as_ref());
        if self.pace.is_aborted() && !self.action.finishes_despite_abort() {
            return Ok(None);
        }
        self.journal.as_ref().map(|journal| journal.record(keys, &outcome)).transpose()?;
        Ok(Some(outcome))
    }

    fn attempt_with_retries(&self, call: &dyn Call) -> Outcome {
        let mut backoff = None;
        let mut attempts = 0;
        let outcome = loop {
            attempts += 1;
            self.counts.attempts.fetch_add(1, Relaxed);
            let Attempt { status, output, failure } = call.attempt(&self.pace);
            let Some(failure) = failure else {
                break Outcome { status, error: self.objection(&output), output, attempts };
            };
            if let Some(pause) = failure.pause {
                self.pace.pause(pause);
            }
            let retries = match failure.retry {
                Retry::Never => 0,
                Retry::IfAsked => self.settings.retries.unwrap_or(0),
                Retry::Safe => self.settings.retries.unwrap_or(DEFAULT_RETRIES),
            };
            let mut wait_for_retry = || {
                let delays = backoff.get_or_insert_with(|| {
                    self.counts.retrying.fetch_add(1, Relaxed);
                    let delays = ExponentialBuilder::new().with_min_delay(self.settings.first_backoff);
                    delays.with_max_delay(MAX_BACKOFF).with_jitter().without_max_times().build()
                });
                self.pace.sleep(delays.next().unwrap_or(MAX_BACKOFF)) && self.pace.admit()
            };
            if attempts > retries || !wait_for_retry() {
                break Outcome { status, output, error: Some(failure.message), attempts };
            }
        };
        self.counts.retrying.fetch_sub(backoff.is_some().into(), Relaxed);
        outcome
    }

    /// Why a reply that came as a success is not one.
    fn objection(&self, output: &Option<String>) -> Option<String> {
        let output = output.as_deref()?;
        let (path, text) = self.settings.fail_if.iter().find(|(path, text)| {
            path.find(output).is_some_and(|value| value.text().unwrap_or("null") == text)
        })?;
        Some(format!("the reply has {path}={text}"))
    }
}
