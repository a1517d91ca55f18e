//! Running the plans that stage files.

use std::sync::Arc;

use chunkmill_store::staged::Staged;
use chunkmill_store::transaction::Transaction;
use datafusion::common::Result;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::union::UnionExec;

use super::write_exec::{Job, LocalWriters, WriteChunks, WriteChunksExec, reported};
use crate::query::{Attempt, Event};

/// A transaction, with the writers that work for it.
pub(super) struct Staging<'a> {
    pub transaction: &'a Transaction,
    writers: Arc<LocalWriters>,
}

impl<'a> Staging<'a> {
    pub fn new(transaction: &'a Transaction, threads: usize) -> Self {
        Self { transaction, writers: Arc::new(LocalWriters::new(threads)) }
    }

    /// Runs the jobs, and returns the files of each.
    pub fn run(
        &self,
        attempt: &Attempt,
        jobs: Vec<(Arc<dyn ExecutionPlan>, Job)>,
    ) -> Result<Vec<Vec<Staged>>> {
        self.run_and_tell(attempt, jobs, |_, _| Ok(()))
    }

    /// Like [`run`](Self::run), and calls `finished` with a job's position as each of its partitions ends.
    pub fn run_and_tell(
        &self,
        attempt: &Attempt,
        jobs: Vec<(Arc<dyn ExecutionPlan>, Job)>,
        mut finished: impl FnMut(usize, &[Staged]) -> Result<()>,
    ) -> Result<Vec<Vec<Staged>>> {
        let mut files = vec![Vec::new(); jobs.len()];
        if jobs.is_empty() {
            return Ok(files);
        }
        let writers = jobs.into_iter().enumerate().map(|(position, (input, job))| {
            let folder = self.transaction.folder().clone();
            let settings = WriteChunks { folder, position, job, local: Some(self.writers.clone()) };
            Arc::new(WriteChunksExec::new(input, settings)) as Arc<dyn ExecutionPlan>
        });
        let mut reports = attempt.execute(UnionExec::try_new(writers.collect())?);
        loop {
            match reports.next_event()? {
                Event::Rows(batch) => {
                    for (position, staged) in reported(&batch)? {
                        finished(position, &staged)?;
                        files[position].extend(staged);
                    }
                }
                Event::Pause => {}
                Event::End => return Ok(files),
            }
        }
    }
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        self.writers.close();
    }
}
