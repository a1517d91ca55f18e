//! The flow of a run: rows get their keys, gather into batches if they are to, and go to the jobs.

use std::iter;
use std::sync::Arc;

use chunkmill_flow::Flow;

use crate::backlog::Backlog;
use crate::error::Result;
use crate::keyer::{Identified, Keyer};
use crate::outcome::Outcome;
use crate::paging::Pager;
use crate::runner::Runner;
use crate::value::Value;

/// How many finished rows may wait behind a slow one when the order is kept.
const ORDERED_READ_AHEAD: usize = 4096;
/// How many rows that the journal answers may lie among those of a batch.
const MAX_ANSWERED_IN_BATCH: usize = 4096;

/// The rows that a job has finished. One without an outcome was not called.
pub(crate) struct Finished<R> {
    pub(crate) rows: Vec<(R, Option<Outcome>)>,
    pub(crate) bytes: usize,
    /// Whether no more comes of this row or batch.
    pub(crate) is_last: bool,
}

pub(crate) struct Jobs<R> {
    pub(crate) runner: Arc<Runner>,
    pub(crate) backlog: Arc<Backlog>,
    /// For the settings that make several results of one row.
    pub(crate) copy: Option<fn(&R) -> R>,
}

impl<R: AsRef<[Value]> + Send + 'static> Jobs<R> {
    pub(crate) fn flow(
        self,
        mut keyer: Keyer,
        rows: impl Iterator<Item = Result<R>> + Send + 'static,
    ) -> Flow<Finished<R>> {
        let runner = Arc::clone(&self.runner);
        let (settings, backlog) = (&runner.settings, Arc::clone(&self.backlog));
        let keyed = rows.map(move |row| row.and_then(|row| Ok((keyer.identify(row.as_ref())?, row))));
        let jobs = settings.limits.jobs;
        let (flow, read_ahead) = match (settings.batch, settings.paging.clone()) {
            (Some(size), _) => {
                let batches = Flow::new(admit(batches(keyed, size), backlog)).concurrency(jobs);
                (batches.map(move |batch| self.batch(batch, size)), (ORDERED_READ_AHEAD / size).max(jobs))
            }
            (None, Some(paging)) => {
                let shared = Arc::new((self, paging));
                let pages = move |(identified, row): (Identified, R)| {
                    let (mut pager, shared) = (Some(Pager::new(&shared.1)), Arc::clone(&shared));
                    iter::from_fn(move || {
                        let ((this, paging), due) = (&*shared, pager.as_mut()?);
                        let finished = this.finish(|runner| {
                            let (outcome, has_more) =
                                runner.process_page(row.as_ref(), &identified, paging, due)?;
                            let rows = this.copy.map(|copy| this.explode(copy(&row), outcome));
                            Ok((rows.unwrap_or_default(), !has_more))
                        });
                        pager.take_if(|_| finished.is_last);
                        Some(finished)
                    })
                };
                // The input cannot hold back the pages of rows that have started.
                (Flow::new(admit(keyed, backlog)).concurrency(jobs).flat_map(pages), 2 * jobs)
            }
            (None, None) => {
                let call = move |(identified, row): (Identified, R)| {
                    self.finish(|runner| {
                        let outcome = runner.process(row.as_ref(), &identified)?;
                        Ok((self.explode(row, outcome), true))
                    })
                };
                (Flow::new(admit(keyed, backlog)).concurrency(jobs).map(call), ORDERED_READ_AHEAD)
            }
        };
        if settings.keep_order { flow.ordered().read_ahead(read_ahead) } else { flow }
    }

    fn batch(&self, batch: Vec<(Identified, R)>, size: usize) -> Finished<R> {
        self.finish(|runner| {
            let rows: Vec<_> = batch.iter().map(|(identified, row)| (row.as_ref(), identified)).collect();
            let outcomes = runner.process_batch(&rows, size)?;
            Ok((batch.into_iter().map(|(_, row)| row).zip(outcomes).collect(), true))
        })
    }

    /// One result for each item of the reply, if that is asked for.
    fn explode(&self, row: R, outcome: Option<Outcome>) -> Vec<(R, Option<Outcome>)> {
        match (outcome, self.runner.settings.exploded_items().zip(self.copy)) {
            (Some(mut whole), Some((items, copy))) if whole.is_ok() => {
                let reply = whole.output.take().unwrap_or_default();
                let result =
                    |item: &str| (copy(&row), Some(Outcome { output: Some(item.into()), ..whole.clone() }));
                items.find(&reply).into_iter().flatten().map(result).collect()
            }
            (outcome, _) => vec![(row, outcome)],
        }
    }

    fn finish(&self, work: impl FnOnce(&Runner) -> Result<(Vec<(R, Option<Outcome>)>, bool)>) -> Finished<R> {
        let Self { runner, backlog, .. } = self;
        backlog.update(|state| state.busy_jobs += 1);
        let (rows, is_last) = work(runner).unwrap_or_else(|error| {
            runner.pacer.stop();
            backlog.fail(error);
            (Vec::new(), true)
        });
        let size = |(row, outcome): &(R, Option<Outcome>)| {
            let values: usize = row.as_ref().iter().filter_map(Value::text).map(str::len).sum();
            values + outcome.as_ref().map_or(0, Outcome::bytes)
        };
        let bytes = rows.iter().map(size).sum();
        backlog.update(|state| {
            state.busy_jobs -= 1;
            state.waiting_bytes += bytes;
            state.input_closed |= runner.is_halted() && !runner.settings.list_uncalled;
        });
        Finished { rows, bytes, is_last }
    }
}

/// Ends at an error, or when no more is wanted.
fn admit<T>(tasks: impl Iterator<Item = Result<T>>, backlog: Arc<Backlog>) -> impl Iterator<Item = T> {
    tasks
        .map_while(move |task| task.map_err(|error| backlog.fail(error)).ok().filter(|_| backlog.open_task()))
}

/// Runs of neighbours, of which `size` need a call. The rows before an error still get theirs.
fn batches<R>(
    rows: impl Iterator<Item = Result<(Identified, R)>>,
    size: usize,
) -> impl Iterator<Item = Result<Vec<(Identified, R)>>> {
    let mut rows = rows.fuse().peekable();
    iter::from_fn(move || {
        let (mut batch, mut due) = (Vec::new(), 0);
        while due < size
            && batch.len() - due < MAX_ANSWERED_IN_BATCH
            && let Some(row) = rows.next_if(|row| row.is_ok() || batch.is_empty())
        {
            match row {
                Ok(row) => {
                    due += usize::from(row.0.success.is_none());
                    batch.push(row);
                }
                Err(error) => return Some(Err(error)),
            }
        }
        (!batch.is_empty()).then_some(Ok(batch))
    })
}
