//! What a job does with a row, a batch or a page: look it up, or call, retry and record it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use chunkmill_flow::pace::Pacer;

use crate::action::{Action, Call};
use crate::error::Result;
use crate::file::PathTemplate;
use crate::journal::{CallId, Journal, Record};
use crate::keyer::Identified;
use crate::outcome::{Attempt, Failure, FailureKind, Outcome};
use crate::paging::{Pager, Paging};
use crate::retry::{Refusals, Retries};
use crate::row::Row;
use crate::scratch::{Cache, SavedFiles};
use crate::settings::Settings;
use crate::slot::Rows;
use crate::split::Splitter;
use crate::value::Value;

/// After this many calls in a row that are all unauthorized, the rest would be too.
const MAX_UNAUTHORIZED: u64 = 10;
/// A larger reply to a batch that failed is kept only once.
const MAX_REPEATED_BYTES: usize = 4096;

pub(crate) struct Runner {
    columns: Vec<String>,
    pub(crate) action: Box<dyn Action>,
    pub(crate) settings: Settings,
    pub(crate) journal: Option<Arc<Journal>>,
    cache: Option<Cache>,
    save: Option<(PathTemplate, SavedFiles)>,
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
    pub(crate) pages: AtomicU64,
    /// The streak, which stays once it has halted the run.
    unauthorized: AtomicU64,
}

impl Runner {
    pub(crate) fn new(
        columns: Vec<String>,
        action: Box<dyn Action>,
        save: Option<PathTemplate>,
        settings: Settings,
    ) -> Result<Self> {
        Ok(Self {
            columns,
            action,
            journal: None,
            cache: settings.cache.then(Cache::new).transpose()?,
            save: save.map(|path| SavedFiles::new().map(|saved| (path, saved))).transpose()?,
            pacer: Pacer::new(settings.rate),
            refusals: Refusals::default(),
            settings,
            counts: Counts::default(),
        })
    }

    pub(crate) fn row<'a>(
        &'a self,
        values: &'a [Value],
        identified: &Identified,
        page: &'a Value,
    ) -> Row<'a> {
        // With a cache, whichever row comes first makes the call, so the key must not depend on which.
        let key = if self.settings.cache { identified.keys.request } else { identified.keys.row };
        Row {
            columns: &self.columns,
            values,
            key,
            number: identified.number,
            page,
            timeout: self.settings.limits.timeout,
        }
    }

    pub(crate) fn rows<'a>(&self, all: &'a [Row<'a>]) -> Rows<'a> {
        Rows { all, is_batch: self.settings.batch.is_some(), is_shown: false, save_to: None }
    }

    /// Where the reply for `rows` is saved, if it is.
    pub(crate) fn file(&self, rows: Rows<'_>) -> Result<Option<PathBuf>, String> {
        self.save.as_ref().map(|(path, _)| path.render(rows)).transpose()
    }

    /// The row's outcome, or `None` if the run stopped before its call.
    pub(crate) fn process(&self, values: &[Value], identified: &Identified) -> Result<Option<Outcome>> {
        let (row, keys) = ([self.row(values, identified, &Value::Null)], identified.keys);
        let file = match (self.file(self.rows(&row)), &self.save) {
            (Ok(Some(file)), Some((_, saved))) if !saved.claim(&file, keys.request)? => {
                Err(format!("another row is saved to the same file: {}", file.display()))
            }
            (file, _) => file,
        };
        let mut reused = true;
        let mut call = |save_to: Option<&Path>| {
            reused = false;
            let outcome = self.call(Rows { save_to, ..self.rows(&row) });
            self.record(outcome.iter().map(|outcome| Record { keys, page: None, outcome }))?;
            Ok(outcome)
        };
        let outcome = match file {
            Err(reason) => {
                reused = false;
                Some(Outcome::not_called(reason))
            }
            Ok(file) => match (self.earlier(identified, file.as_deref())?, &self.cache) {
                (Some(earlier), _) => Some(earlier),
                (None, Some(cache)) => cache.get_or_call(keys.request, || call(file.as_deref()))?,
                (None, None) => call(file.as_deref())?,
            },
        };
        outcome.iter().for_each(|outcome| self.count(outcome, reused));
        Ok(outcome)
    }

    /// The outcomes of rows that share calls. Each row is recorded by itself, so batches may fall anywhere.
    pub(crate) fn process_batch(
        &self,
        rows: &[(&[Value], &Identified)],
        size: usize,
    ) -> Result<Vec<Option<Outcome>>> {
        let (mut outcomes, mut due) = (Vec::with_capacity(rows.len()), Vec::new());
        for (index, (values, identified)) in rows.iter().enumerate() {
            let (row, earlier) =
                (self.row(values, identified, &Value::Null), self.earlier(identified, None)?);
            let reused = earlier.is_some();
            // A row that cannot be sent must not fail the others.
            let outcome =
                earlier.or_else(|| self.action.prepare(self.rows(&[row])).err().map(Outcome::not_called));
            match &outcome {
                Some(outcome) => self.count(outcome, reused),
                None => due.push((index, row)),
            }
            outcomes.push(outcome);
        }
        for batch in due.chunks(size) {
            let (indices, batch): (Vec<usize>, Vec<Row<'_>>) = batch.iter().copied().unzip();
            let Some(whole) = self.call(self.rows(&batch)) else { break };
            let parts = self.share(whole, &batch);
            let keys = indices.iter().map(|&index| rows[index].1.keys);
            self.record(keys.zip(&parts).map(|(keys, outcome)| Record { keys, page: None, outcome }))?;
            for (index, part) in indices.into_iter().zip(parts) {
                self.count(&part, false);
                outcomes[index] = Some(part);
            }
        }
        Ok(outcomes)
    }

    fn share(&self, mut whole: Outcome, rows: &[Row<'_>]) -> Vec<Outcome> {
        let (split, items) = (&self.settings.split, self.settings.items.as_ref());
        let splitter = Splitter { split, items, is_program: self.action.is_program() };
        let reply = whole.output.as_deref().filter(|_| whole.is_ok());
        let parts = match reply.map(|reply| splitter.split(reply, rows)) {
            Some(Ok(parts)) => parts,
            Some(Err(failure)) => return fail_all(whole.failed(failure), rows.len()),
            None => return fail_all(whole, rows.len()),
        };
        whole.output = None;
        let outcome = |part: Result<String, Failure>| match part {
            Ok(part) => Outcome { error: self.failed_condition(&part), output: Some(part), ..whole.clone() },
            Err(failure) => whole.clone().failed(failure),
        };
        parts.into_iter().map(outcome).collect()
    }

    /// The outcome of the page that is due, and whether another follows.
    pub(crate) fn process_page(
        &self,
        values: &[Value],
        identified: &Identified,
        paging: &Paging,
        pager: &mut Pager,
    ) -> Result<(Option<Outcome>, bool)> {
        let (keys, key, page) = (identified.keys, pager.key(identified.keys.row), Some(pager.page));
        let recorded = self.journal.as_ref().map(|journal| journal.page(key)).transpose()?.flatten();
        let earlier = self.accepted(recorded)?;
        let reused = earlier.is_some();
        let outcome = earlier.or_else(|| self.call(self.rows(&[self.row(values, identified, &pager.token)])));
        let Some(mut outcome) = outcome.map(|outcome| Outcome { page, ..outcome }) else {
            return Ok((None, false));
        };
        let mut has_more = false;
        if outcome.is_ok() {
            match pager.turn(paging, self.settings.items.as_ref(), &outcome) {
                Ok(turned) => has_more = turned,
                Err(reason) => outcome.error = Some(reason),
            }
        }
        if !reused {
            self.record([Record { keys, page: Some(key), outcome: &outcome }])?;
        }
        self.counts.pages.fetch_add(outcome.is_ok().into(), Relaxed);
        if !has_more {
            self.count(&outcome, reused);
        }
        Ok((Some(outcome), has_more))
    }

    /// The success of an earlier run that answers the row.
    fn earlier(&self, identified: &Identified, file: Option<&Path>) -> Result<Option<Outcome>> {
        let is_in_place = |earlier: &Outcome| {
            file.is_none_or(|file| file.to_str() == earlier.output.as_deref() && file.exists())
        };
        let earlier = self.accepted(identified.success)?.filter(is_in_place);
        self.counts
            .reused_after_change
            .fetch_add((identified.has_changed && earlier.is_some()).into(), Relaxed);
        Ok(earlier)
    }

    fn accepted(&self, success: Option<CallId>) -> Result<Option<Outcome>> {
        let earlier = self.journal.as_ref().zip(success).map(|(journal, call)| journal.success(call));
        let is_accepted =
            |earlier: &Outcome| self.action.accepts(earlier) && self.failed_check(&earlier.output).is_none();
        Ok(earlier.transpose()?.filter(is_accepted))
    }

    fn record<'a>(&self, calls: impl IntoIterator<Item = Record<'a>>) -> Result<()> {
        let made = calls.into_iter().filter(|call| call.outcome.attempts > 0);
        self.journal.as_ref().map_or(Ok(()), |journal| journal.record(made))
    }

    fn count(&self, outcome: &Outcome, reused: bool) {
        self.counts.reused.fetch_add(reused.into(), Relaxed);
        self.counts.succeeded.fetch_add(outcome.is_ok().into(), Relaxed);
        self.counts.failed.fetch_add((!outcome.is_ok()).into(), Relaxed);
        if !outcome.is_ok() && self.is_halted() {
            self.pacer.stop();
        }
    }

    pub(crate) fn is_halted(&self) -> bool {
        self.settings.halt_after.is_some_and(|limit| self.counts.failed.load(Relaxed) >= limit)
            || self.is_unauthorized()
    }

    pub(crate) fn is_unauthorized(&self) -> bool {
        self.settings.halt_after.is_none() && self.counts.unauthorized.load(Relaxed) >= MAX_UNAUTHORIZED
    }

    /// `None` if the run stopped first.
    fn call(&self, rows: Rows<'_>) -> Option<Outcome> {
        if self.pacer.is_stopped() {
            return None;
        }
        let call = match self.action.prepare(rows) {
            Ok(call) => call,
            Err(reason) => return Some(Outcome::not_called(reason)),
        };
        if !self.pacer.admit() {
            return None;
        }
        let outcome = self.attempt_with_retries(call.as_ref());
        if outcome.failure_kind == Some(FailureKind::Unauthorized) {
            self.counts.unauthorized.fetch_add(1, Relaxed);
        } else {
            let is_broken = |streak| (1..MAX_UNAUTHORIZED).contains(&streak).then_some(0);
            _ = self.counts.unauthorized.fetch_update(Relaxed, Relaxed, is_broken);
        }
        (!self.pacer.is_aborted() || self.action.finishes_despite_abort()).then_some(outcome)
    }

    fn attempt_with_retries(&self, call: &dyn Call) -> Outcome {
        let mut retries = Retries::new(&self.settings, &self.pacer, &self.refusals);
        let (mut attempts, mut is_retrying) = (0, false);
        let outcome = loop {
            attempts += 1;
            self.counts.attempts.fetch_add(1, Relaxed);
            let started = self.settings.keeps_time.then(Instant::now);
            let Attempt { status, output, failure, headers, stderr } = call.attempt(&self.pacer);
            let time = started.map(|started| started.elapsed());
            let outcome = Outcome { status, output, attempts, headers, stderr, time, ..Outcome::default() };
            let Some(mut failure) = failure else {
                self.refusals.clear();
                break Outcome { error: self.failed_check(&outcome.output), ..outcome };
            };
            let delay = retries.next_delay(&mut failure);
            if delay.is_some() && !std::mem::replace(&mut is_retrying, true) {
                self.counts.retrying.fetch_add(1, Relaxed);
            }
            if !delay.is_some_and(|delay| self.pacer.sleep(delay) && self.pacer.admit()) {
                break outcome.failed(failure);
            }
        };
        self.counts.retrying.fetch_sub(is_retrying.into(), Relaxed);
        outcome
    }

    /// Why a reply that came as a success is not one.
    fn failed_check(&self, output: &Option<String>) -> Option<String> {
        let output = output.as_deref()?;
        let items = self.settings.exploded_items();
        self.failed_condition(output)
            .or_else(|| Some(items.filter(|items| items.find(output).is_none())?.missing()))
    }

    fn failed_condition(&self, output: &str) -> Option<String> {
        let (path, text) = self.settings.fail_if.iter().find(|(path, text)| {
            path.find(output).is_some_and(|json| Value::from_json(json).text().unwrap_or("null") == text)
        })?;
        Some(format!("the reply has {path}={text}"))
    }
}

fn fail_all(mut failed: Outcome, rows: usize) -> Vec<Outcome> {
    let large = failed.output.take_if(|reply| reply.len() >= MAX_REPEATED_BYTES);
    let mut outcomes = vec![failed; rows];
    outcomes[0].output = large.or(outcomes[0].output.take());
    outcomes
}
