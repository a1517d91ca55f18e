//! What a job does with one row: look it up, or call, retry and record it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::action::{Action, Call};
use crate::error::Result;
use crate::journal::Journal;
use crate::key::Keys;
use crate::keyer::Identified;
use crate::outcome::{Attempt, Outcome};
use crate::pacer::Pacer;
use crate::retry::{Refusals, Retries};
use crate::row::Row;
use crate::scratch::Cache;
use crate::settings::Settings;
use crate::value::Value;

pub(crate) struct Runner {
    columns: Vec<String>,
    pub(crate) action: Box<dyn Action>,
    pub(crate) settings: Settings,
    pub(crate) journal: Option<Arc<Journal>>,
    cache: Option<Cache>,
    pub(crate) pacer: Pacer,
    refusals: Refusals,
    pub(crate) counts: Counts,
}

#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) succeeded: AtomicU64,
    pub(crate) failed: AtomicU64,
    pub(crate) reused: AtomicU64,
    pub(crate) reused_after_change: AtomicU64,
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
            pacer: Pacer::new(settings.rate),
            refusals: Refusals::default(),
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
    pub(crate) fn process(&self, values: &[Value], identified: Identified) -> Result<Option<Outcome>> {
        let Identified { keys, success, has_changed } = identified;
        let earlier = self.journal.as_ref().zip(success).map(|(journal, call)| journal.success(call));
        let earlier = earlier
            .transpose()?
            .filter(|earlier| self.action.accepts(earlier) && self.failed_check(&earlier.output).is_none());
        if has_changed && earlier.is_some() {
            self.counts.reused_after_change.fetch_add(1, Relaxed);
        }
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
                self.pacer.stop();
            }
        }
        Ok(outcome)
    }

    pub(crate) fn is_halted(&self) -> bool {
        self.settings.halt_after.is_some_and(|limit| self.counts.failed.load(Relaxed) >= limit)
    }

    fn call(&self, values: &[Value], keys: Keys) -> Result<Option<Outcome>> {
        if self.pacer.is_stopped() {
            return Ok(None);
        }
        let call = match self.action.prepare(self.row(values, keys)) {
            Ok(call) => call,
            Err(reason) => return Ok(Some(Outcome::not_called(reason))),
        };
        if !self.pacer.admit() {
            return Ok(None);
        }
        let outcome = self.attempt_with_retries(call.as_ref());
        if self.pacer.is_aborted() && !self.action.finishes_despite_abort() {
            return Ok(None);
        }
        self.journal.as_ref().map(|journal| journal.record(keys, &outcome)).transpose()?;
        Ok(Some(outcome))
    }

    fn attempt_with_retries(&self, call: &dyn Call) -> Outcome {
        let mut retries = Retries::new(&self.settings, &self.pacer, &self.refusals);
        let (mut attempts, mut is_retrying) = (0, false);
        let outcome = loop {
            attempts += 1;
            self.counts.attempts.fetch_add(1, Relaxed);
            let Attempt { status, output, failure } = call.attempt(&self.pacer);
            let Some(mut failure) = failure else {
                self.refusals.clear();
                break Outcome {
                    status,
                    error: self.failed_check(&output),
                    output,
                    failure_kind: None,
                    attempts,
                };
            };
            let delay = retries.next_delay(&mut failure);
            if delay.is_some() && !std::mem::replace(&mut is_retrying, true) {
                self.counts.retrying.fetch_add(1, Relaxed);
            }
            if !delay.is_some_and(|delay| self.pacer.sleep(delay) && self.pacer.admit()) {
                let (error, failure_kind) = (Some(failure.message), failure.kind);
                break Outcome { status, output, error, failure_kind, attempts };
            }
        };
        self.counts.retrying.fetch_sub(is_retrying.into(), Relaxed);
        outcome
    }

    /// Why a reply that came as a success is not one.
    fn failed_check(&self, output: &Option<String>) -> Option<String> {
        let output = output.as_deref()?;
        let (path, text) = self.settings.fail_if.iter().find(|(path, text)| {
            path.find(output).is_some_and(|json| Value::from_json(json).text().unwrap_or("null") == text)
        })?;
        Some(format!("the reply has {path}={text}"))
    }
}
