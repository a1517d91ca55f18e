//! A query's result as a folder of files.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chunkmill_output::{Cells, Format, OutputOptions, Writer, Written};
use chunkmill_source::NULL_FOLDERS;
use chunkmill_store::keys::KeyChanges;
use chunkmill_store::layout::{self, share_of};
use chunkmill_store::shard_folder::{IfShards, ShardFolder};
use chunkmill_store::staged::Purpose;
use chunkmill_store::{StoreError, schema};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::TryStreamExt;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::drafts::Drafts;
use super::options::check_chunks;
use super::origin::Origin;
use super::sort::{self, Ties};
use super::staging::Staging;
use super::write_exec::{Ends, Job};
use crate::query::Attempt;
use crate::{Error, Query, Session};

const MOST_FILES: usize = 100_000;
/// Entering the drafts costs a row group, so small files are written many to a job.
const JOB_ROWS: u64 = 128 << 10;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// How a result is spread over the files of a folder.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Shards {
    chunks: Option<usize>,
    partition_by: Vec<String>,
    pub(crate) if_exists: IfShards,
}

impl Shards {
    /// Files that hold about 64 MB of rows each.
    pub fn new() -> Self {
        Self::default()
    }

    /// Writes this many files with equally many rows, in each partition if there are partitions.
    pub fn chunks(self, chunks: usize) -> Self {
        Self { chunks: Some(chunks), ..self }
    }

    /// Puts the rows into `column=value` folders, and leaves these columns out of the files.
    pub fn partition_by(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { partition_by: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Replaces the folder if it holds shards. One that holds anything else is never touched.
    pub fn overwrite(self, overwrite: bool) -> Self {
        self.if_exists(if overwrite { IfShards::Replace } else { IfShards::Refuse })
    }

    /// Says what becomes of the shards that the folder holds. Those that stay are linked, and not copied.
    pub fn if_exists(self, if_exists: IfShards) -> Self {
        Self { if_exists, ..self }
    }
}

/// The rows of the drafts that go to one file, or to one folder.
struct Slice {
    folder: PathBuf,
    rows: Range<u64>,
}

impl Query {
    /// Writes the result to a folder of files, in parallel. The folder appears whole or not at all.
    pub fn save_shards(
        &self,
        folder: impl AsRef<Path>,
        shards: &Shards,
        options: &OutputOptions,
    ) -> crate::Result<Written> {
        let mut job = ShardJob::begin(folder.as_ref(), shards, options)?;
        let written = self.attempt(|attempt| job.stage(attempt))?;
        job.commit(&self.session, None).map(|()| written)
    }
}

/// The writing of one result to a folder.
pub(crate) struct ShardJob {
    folder: ShardFolder,
    shards: Shards,
    options: OutputOptions,
    /// Each staged file, with its partition.
    files: Vec<(String, PathBuf)>,
    is_empty: bool,
}

impl ShardJob {
    pub fn begin(path: &Path, shards: &Shards, options: &OutputOptions) -> crate::Result<Self> {
        check_chunks(shards.chunks)?;
        let folder = ShardFolder::begin(path, shards.if_exists)?;
        Ok(Self {
            folder,
            shards: shards.clone(),
            options: options.clone(),
            files: Vec::new(),
            is_empty: true,
        })
    }

    pub fn stage(&mut self, attempt: &Attempt) -> Result<Written> {
        let staging = Staging::new(&self.folder.transaction, attempt.settings.budget.threads);
        let (drafts, keys, columns) = draft(attempt, &staging, &self.shards, &self.options)?;
        let slices = slice_up(attempt, &drafts, &keys, self.shards.chunks)?;
        self.is_empty = drafts.rows() == 0;
        // With no rows there is no folder to name the keys, so the one file does.
        let lists_keys = self.is_empty && self.options.format() != Format::Lines;
        let columns = if lists_keys { [columns, keys].concat() } else { columns };
        let files = staging.chunks(attempt, jobs(&drafts, &slices, &columns, &self.options)?)?.concat();
        let mut written = Written::default();
        for file in &files {
            written.rows += file.rows;
            written.bytes += file.bytes;
        }
        self.files = files.into_iter().zip(slices).map(|(file, slice)| (file.name, slice.folder)).collect();
        Ok(written)
    }

    pub fn commit(self, session: &Session, receipt: Option<&[u8]>) -> crate::Result<()> {
        let has_no_rows = |file: &Path| {
            let first = format!("SELECT 1 FROM '{}' LIMIT 1", file.to_string_lossy().replace('\'', "''"));
            let is_empty =
                |query: Query| query.batches().all(|batch| batch.is_ok_and(|it| it.num_rows() == 0));
            // Without a header, one row may look like one.
            let could_be = file.metadata().is_ok_and(|it| it.len() == 0) || self.options.has_names();
            could_be && session.sql(&first).is_ok_and(is_empty)
        };
        Ok(self.folder.commit(
            self.files,
            (&self.options.extension(), self.is_empty),
            has_no_rows,
            receipt,
        )?)
    }
}

/// Returns the rows in the order of their folders, and the positions of the keys and of the other columns.
fn draft(
    attempt: &Attempt,
    staging: &Staging,
    shards: &Shards,
    options: &OutputOptions,
) -> Result<(Drafts, Vec<usize>, Vec<usize>)> {
    let keys = sort::key_positions(attempt, &shards.partition_by)?;
    let schema = schema::stored(attempt.plan.schema().as_arrow()).map_err(Error::from)?;
    let columns: Vec<_> = (0..schema.fields().len()).filter(|column| !keys.contains(column)).collect();
    if columns.is_empty() {
        return Err(Error::from(StoreError::OnlyKeys).into());
    }
    // A format that cannot hold these columns says so before any row is read.
    drop(Writer::new(std::io::sink(), Arc::new(schema.project(&columns)?), options).map_err(Error::from)?);
    let drafts = if keys.is_empty() {
        Drafts::of(attempt, staging, Origin::of(attempt)?.in_order(attempt, false)?)?
    } else {
        let is_ordered = attempt.physical(&attempt.plan)?.output_partitioning().partition_count() == 1;
        attempt.watch.reset_progress();
        sort::sorted(attempt, staging, &keys, if is_ordered { Ties::InputOrder } else { Ties::AnyOrder })?
    };
    Ok((drafts, keys, columns))
}

/// The rows of each file.
fn slice_up(attempt: &Attempt, drafts: &Drafts, keys: &[usize], chunks: Option<usize>) -> Result<Vec<Slice>> {
    let folders = match keys.is_empty() || drafts.rows() == 0 {
        true => vec![Slice { folder: PathBuf::new(), rows: 0..drafts.rows() }],
        false => attempt.settings.runtime.block_on(partitions(attempt, drafts, keys))?,
    };
    let (mut files, row_bytes) = (Vec::new(), drafts.bytes().div_ceil(drafts.rows().max(1)));
    for Slice { folder, rows } in folders {
        let count = rows.end - rows.start;
        let wanted = chunks.unwrap_or_else(|| layout::default_chunks(count * row_bytes, 1));
        let wanted = (wanted as u64).min(count).max(1) as usize;
        let shares = (0..wanted).map(|share| share_of(count, share, wanted));
        files.extend(
            shares
                .map(|it| Slice { folder: folder.clone(), rows: rows.start + it.start..rows.start + it.end }),
        );
        check_count(files.len())?;
    }
    Ok(files)
}

fn check_count(files: usize) -> crate::Result<()> {
    if files > MOST_FILES { Err(StoreError::TooManyShards { most: MOST_FILES }.into()) } else { Ok(()) }
}

async fn partitions(attempt: &Attempt<'_>, drafts: &Drafts, keys: &[usize]) -> Result<Vec<Slice>> {
    let mut batches =
        drafts.read(0..drafts.rows(), Some(keys.to_vec()))?.execute(0, attempt.state.task_ctx())?;
    let (mut changes, mut folders, mut next) = (KeyChanges::default(), Vec::<Slice>::new(), 0);
    while let Some(batch) = batches.try_next().await? {
        attempt.watch.check()?;
        for (row, is_new) in changes.find(batch.columns())?.into_iter().enumerate() {
            match folders.last_mut() {
                Some(folder) if !is_new => folder.rows.end += 1,
                _ => folders.push(Slice { folder: folder_of(&batch.slice(row, 1))?, rows: next..next + 1 }),
            }
            next += 1;
        }
        check_count(folders.len())?;
    }
    Ok(folders)
}

/// `key=value/key=value` for the one row of `keys`.
fn folder_of(keys: &RecordBatch) -> crate::Result<PathBuf> {
    let mut folder = PathBuf::new();
    for (field, values) in keys.schema().fields().iter().zip(keys.columns()) {
        let (cells, mut text, name) = (Cells::new(field, values)?, Vec::new(), field.name());
        cells.write_text(0, &mut text)?;
        let spells_null = NULL_FOLDERS.iter().any(|null| null.as_bytes() == text);
        let value = if cells.is_null(0) { NULL_FOLDERS[0].to_owned() } else { escaped(&text, spells_null) };
        // Readers pass over folders whose names start with these.
        folder.push(format!("{}={value}", escaped(name.as_bytes(), name.starts_with(['.', '_']))));
    }
    Ok(folder)
}

fn escaped(text: &[u8], escape_first: bool) -> String {
    match text.split_first() {
        Some((first, rest)) if escape_first => format!("%{first:02X}{}", percent_encode(rest, ESCAPED)),
        _ => percent_encode(text, ESCAPED).to_string(),
    }
}

fn jobs(
    drafts: &Drafts,
    files: &[Slice],
    columns: &[usize],
    options: &OutputOptions,
) -> Result<Vec<(Arc<dyn ExecutionPlan>, Job)>> {
    let job = |files: &[Slice]| -> Result<(Arc<dyn ExecutionPlan>, Job)> {
        let rows = files[0].rows.start..files[files.len() - 1].rows.end;
        let input = match rows.is_empty() {
            true => Arc::new(EmptyExec::new(Arc::new(drafts.schema.project(columns)?))),
            false => drafts.read(rows, Some(columns.to_vec()))?,
        };
        let ends = Ends::AfterRows(files.iter().map(|file| file.rows.end - file.rows.start).collect());
        Ok((input, Job::new(Purpose::Shard(options.clone().threads(1)), ends)))
    };
    files.chunk_by(|a, b| a.rows.start / JOB_ROWS == b.rows.start / JOB_ROWS).map(job).collect()
}
