//! Rows set down once so that they can be counted, and then cut into chunks of equal size.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use chunkmill_source::store::{chunk_file, storage_url};
use chunkmill_store::folder::Folder;
use chunkmill_store::keys::KeyChanges;
use chunkmill_store::layout::{default_chunks, overlaps, share_of};
use chunkmill_store::staged::Staged;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, project_schema};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use futures::TryStreamExt;

use super::staging::Staging;
use super::write_exec::{Job, file_schema};
use crate::query::Attempt;

/// How far from a cut the first search for a change of key reaches, and by what factor each next one grows.
const FIRST_REACH: u64 = 1024;
const REACH_GROWTH: u64 = 16;

/// Staged files whose rows, one file after the other, are in order.
#[derive(Debug)]
pub(super) struct Drafts {
    folder: Folder,
    pub schema: SchemaRef,
    files: Vec<Staged>,
}

impl Drafts {
    pub fn new(staging: &Staging, schema: SchemaRef, files: impl IntoIterator<Item = Vec<Staged>>) -> Self {
        Self {
            folder: staging.transaction.folder().clone(),
            schema,
            files: files.into_iter().flatten().collect(),
        }
    }

    /// Sets down the rows of `plans`, which have the columns of the attempt's own.
    pub fn of(attempt: &Attempt, staging: &Staging, plans: Vec<Arc<dyn ExecutionPlan>>) -> Result<Self> {
        let schema = file_schema(attempt.plan.schema().as_arrow(), false)?;
        let jobs = plans.into_iter().map(|plan| (plan, Job::drafts()));
        Ok(Self::new(staging, schema, staging.run(attempt, jobs.collect())?))
    }

    /// Like [`of`](Self::of), with a last column of numbers that rise from row to row.
    pub fn numbered(
        attempt: &Attempt,
        staging: &Staging,
        plans: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Self> {
        let schema = file_schema(attempt.plan.schema().as_arrow(), true)?;
        let stride = u64::MAX / plans.len().max(1) as u64;
        let jobs = plans.into_iter().zip(0..).map(|(plan, position)| {
            let mut job = Job::drafts();
            job.number_rows_from = Some(position * stride);
            (plan, job)
        });
        Ok(Self::new(staging, schema, staging.run(attempt, jobs.collect())?))
    }

    /// The jobs that turn the rows into `chunks` chunks, or into as many as suit their size.
    pub fn chunk_jobs(
        &self,
        attempt: &Attempt,
        chunks: Option<usize>,
        index: &[usize],
    ) -> Result<Vec<(Arc<dyn ExecutionPlan>, Job)>> {
        let chunks = chunks.unwrap_or_else(|| default_chunks(self.bytes(), attempt.settings.budget.threads));
        let ranges = attempt.settings.runtime.block_on(self.cut(chunks, index, attempt.state.task_ctx()))?;
        ranges.into_iter().map(|rows| Ok((self.read(rows, None)?, Job::one_chunk(index)))).collect()
    }

    pub fn rows(&self) -> u64 {
        self.files.iter().map(|file| file.chunk.rows).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.chunk.bytes).sum()
    }

    /// A plan of one partition that reads `rows`, with the given columns or all.
    pub fn read(&self, rows: Range<u64>, columns: Option<Vec<usize>>) -> Result<Arc<dyn ExecutionPlan>> {
        let (mut group, mut skip) = (FileGroup::default(), None);
        for (file, wanted) in overlaps(self.files.iter().map(|file| file.chunk.rows), rows.clone()) {
            let Staged { chunk, row_groups } = &self.files[file];
            let touched: Vec<_> = overlaps(row_groups.iter().map(|&(_, rows)| rows), wanted).collect();
            let (Some(first), Some(last)) = (touched.first(), touched.last()) else { continue };
            skip.get_or_insert(first.1.start as usize);
            // A byte range selects the row groups that start in it.
            let (start, end) = (row_groups[first.0].0, row_groups[last.0].0 + 1);
            group.push(chunk_file(&self.folder, chunk)?.with_range(start as i64, end as i64));
        }
        let scan = self
            .reader()?
            .with_file_group(group)
            .with_preserve_order(true)
            .with_projection_indices(columns)?;
        let (scan, count) = (DataSourceExec::from_data_source(scan.build()), rows.end - rows.start);
        Ok(Arc::new(GlobalLimitExec::new(scan, skip.unwrap_or(0), Some(count as usize))))
    }

    fn reader(&self) -> Result<FileScanConfigBuilder> {
        let source = ParquetSource::new(self.schema.clone()).with_enable_page_index(false);
        Ok(FileScanConfigBuilder::new(storage_url(&self.folder)?, Arc::new(source)))
    }

    /// Cuts the rows into `chunks` ranges, or into single rows if there are fewer. A cut moves by less than
    /// half a chunk to fall between two keys of `index`, so that looking a key up reads one chunk.
    async fn cut(&self, chunks: usize, index: &[usize], task: Arc<TaskContext>) -> Result<Vec<Range<u64>>> {
        let rows = self.rows();
        let chunks = chunks.min(usize::try_from(rows).unwrap_or(usize::MAX));
        let (mut ranges, mut start) = (Vec::new(), 0);
        for chunk in 0..chunks {
            let mut end = share_of(rows, chunk, chunks).end;
            if !index.is_empty() && end < rows {
                let limit = (rows / chunks as u64 - 1) / 2;
                end = self.nearest_change(end, limit, index, &task).await?.unwrap_or(end);
            }
            ranges.push(std::mem::replace(&mut start, end)..end);
        }
        Ok(ranges)
    }

    /// The row nearest to `row`, and at most `limit` rows away, that starts a new key.
    async fn nearest_change(
        &self,
        row: u64,
        limit: u64,
        index: &[usize],
        task: &Arc<TaskContext>,
    ) -> Result<Option<u64>> {
        let mut reach = FIRST_REACH.min(limit);
        loop {
            let window = row - reach - 1..row + reach + 1;
            let mut batches = self.read(window.clone(), Some(index.to_vec()))?.execute(0, task.clone())?;
            let (mut changes, mut positions, mut nearest) = (KeyChanges::default(), window.clone(), None);
            while let Some(keys) = batches.try_next().await? {
                let found = changes.find(keys.columns())?.into_iter().zip(&mut positions);
                let found = found.filter_map(|(changed, at)| (changed && at > window.start).then_some(at));
                nearest = nearest.into_iter().chain(found).min_by_key(|at| at.abs_diff(row));
            }
            if nearest.is_some() || reach == limit {
                return Ok(nearest);
            }
            reach = (reach * REACH_GROWTH).min(limit);
        }
    }
}

/// The rows in any order.
#[async_trait]
impl TableProvider for Drafts {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if self.files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(project_schema(&self.schema, projection)?)));
        }
        let files = self.files.iter().map(|file| chunk_file(&self.folder, &file.chunk));
        let groups =
            files.collect::<Result<FileGroup, _>>()?.split_files(session.config().target_partitions());
        let scan = self.reader()?.with_file_groups(groups).with_projection_indices(projection.cloned())?;
        Ok(DataSourceExec::from_data_source(scan.build()))
    }
}

impl Drop for Drafts {
    fn drop(&mut self) {
        for file in &self.files {
            // The transaction clears whatever is left.
            let _ = self.folder.remove(&file.chunk.name);
        }
    }
}
