//! Running the plans that stage files.

use std::sync::Arc;

use chunkmill_store::Chunk;
use chunkmill_store::staged::Staged;
use chunkmill_store::transaction::Transaction;
use datafusion::common::Result;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::union::UnionExec;

use super::write_exec::{Job, LocalWriters, WriteChunks, WriteChunksExec, reported};
use crate::query::Attempt;

/// Stages the rows of the attempt's query as chunks, in any order.
pub(crate) fn stage_chunks(attempt: &Attempt, transaction: &Transaction) -> Result<Vec<Chunk>> {
    let staging = Staging::new(transaction, attempt.settings.budget.threads);
    Ok(staging.chunks(attempt, vec![(attempt.physical(&attempt.plan)?, Job::chunks())])?.concat())
}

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

    /// Like [`run`](Self::run), for jobs that make chunks.
    pub fn chunks(
        &self,
        attempt: &Attempt,
        jobs: Vec<(Arc<dyn ExecutionPlan>, Job)>,
    ) -> Result<Vec<Vec<Chunk>>> {
        let chunks = |files: Vec<Staged>| files.into_iter().map(|file| file.chunk).collect();
        Ok(self.run(attempt, jobs)?.into_iter().map(chunks).collect())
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
        attempt.execute(UnionExec::try_new(writers.collect())?).for_each(|batch| {
            for (position, staged) in reported(&batch)? {
                finished(position, &staged)?;
                files[position].extend(staged);
            }
            Ok(())
        })?;
        Ok(files)
    }
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        self.writers.close();
    }
}
