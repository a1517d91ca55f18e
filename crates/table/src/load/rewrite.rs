//! Writing a store's chunks again: in wider types, or many small ones as one.

use std::ops::Range;
use std::sync::Arc;

use chunkmill_source::store::StoreTable;
use chunkmill_store::manifest::{Manifest, Part};
use chunkmill_store::{Chunk, Store, StoreError, schema};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::ExecutionPlan;

use super::staging::Staging;
use super::write_exec::Job;
use crate::Error;
use crate::query::Attempt;

/// A chunk of this size is read about as fast as a full one.
const SMALL_BYTES: u64 = 8_000_000;
const MERGED_CHUNKS: usize = 8;

/// A store on its way to the next commit.
pub(super) struct Rewriter<'a> {
    pub attempt: &'a Attempt<'a>,
    pub staging: &'a Staging<'a>,
    pub old: &'a Store,
    /// The columns that it will have.
    pub schema: SchemaRef,
    /// Whether the old chunks, and the new, have types that must be converted.
    is_stale: [bool; 2],
}

impl<'a> Rewriter<'a> {
    pub fn new(attempt: &'a Attempt<'a>, staging: &'a Staging<'a>, old: &'a Store) -> crate::Result<Self> {
        Ok(Self { attempt, staging, old, schema: schema::stored(&old.schema())?, is_stale: [false; 2] })
    }

    /// Makes room for rows with these columns. `cause` ends what is said of a change.
    pub fn extend(&mut self, new: &Schema, cause: &str) -> crate::Result<()> {
        let extended = schema::extended(&self.schema, new, self.old.index()).map_err(|reason| {
            StoreError::CannotAppend {
                store: self.old.folder.to_string(),
                reason: format!("{reason}{cause}"),
            }
        })?;
        extended.changes.iter().for_each(|change| self.attempt.watch.note(format!("{change}{cause}")));
        (self.schema, self.is_stale) = (extended.schema, extended.is_stale);
        Ok(())
    }

    /// The positions of the index's columns.
    pub fn keys(&self) -> Result<Vec<usize>> {
        Ok(self.old.index().iter().map(|key| self.schema.index_of(key)).collect::<Result<_, _>>()?)
    }

    pub fn table(&self, chunks: &[Chunk]) -> StoreTable {
        self.attempt.chunk_table(&self.old.folder, self.schema.clone(), chunks)
    }

    /// A plan of one partition that reads `chunks` in order.
    fn read(&self, chunks: &[Chunk]) -> Result<Arc<dyn ExecutionPlan>> {
        let (table, chunks) = (self.table(chunks), Vec::from_iter(chunks));
        let scan = self.attempt.settings.runtime.block_on(table.read(self.attempt.state, &chunks))?;
        Ok(DataSourceExec::from_data_source(scan.with_preserve_order(true).build()))
    }

    fn convert(&self, chunks: &[Chunk], is_stale: bool) -> Result<Vec<Chunk>> {
        if !is_stale {
            return Ok(chunks.to_vec());
        }
        let job = Job::one_chunk(&self.keys()?);
        let jobs = chunks.chunks(1).map(|chunk| Ok((self.read(chunk)?, job.clone())));
        let converted = self.staging.chunks(self.attempt, jobs.collect::<Result<_>>()?)?.concat();
        Ok(converted
            .into_iter()
            .zip(chunks)
            .map(|(new, old)| Chunk { is_loose: old.is_loose, ..new })
            .collect())
    }

    /// Chunks that the store had, in types that it can read.
    pub fn fit_old(&self, chunks: &[Chunk]) -> Result<Vec<Chunk>> {
        self.convert(chunks, self.is_stale[0])
    }

    /// The same for chunks of the new rows.
    pub fn fit_new(&self, chunks: &[Chunk]) -> Result<Vec<Chunk>> {
        self.convert(chunks, self.is_stale[1])
    }

    /// The manifest with these parts, in which the small chunks that appends have left are merged.
    pub fn finish(&self, mut parts: Vec<Part>) -> Result<Manifest> {
        let owned = parts
            .iter()
            .enumerate()
            .flat_map(|(part, own)| own.chunks.iter().map(move |it| (part, it.clone())));
        let (owners, chunks): (Vec<usize>, Vec<Chunk>) = owned.unzip();
        let (groups, job) = (due_for_merging(&chunks), Job::sorted_chunks(&self.keys()?));
        let jobs = groups.iter().map(|group| Ok((self.read(&chunks[group.clone()])?, job.clone())));
        let merged = self.staging.chunks(self.attempt, jobs.collect::<Result<_>>()?)?;
        for (group, merged) in groups.into_iter().zip(merged).rev() {
            // The files of parts that now share a chunk can only be read again together.
            let (first, last) = (owners[group.start], owners[group.end - 1]);
            for other in parts.drain(first + 1..=last).collect::<Vec<_>>() {
                parts[first].files.extend(other.files);
                parts[first].chunks.extend(other.chunks);
                parts[first].is_sealed |= other.is_sealed;
            }
            let start = group.start - owners.partition_point(|&owner| owner < first);
            let merged = merged.into_iter().map(|chunk| Chunk { is_loose: true, ..chunk });
            parts[first].chunks.splice(start..start + group.len(), merged);
        }
        let manifest = self.old.manifest.with_parts(&self.old.folder, parts);
        Ok(Manifest { schema: schema::stored(&self.schema).map_err(Error::from)?, ..manifest })
    }
}

/// In each run of small chunks, the last ones from the first that is small beside those after it. So a row is merged
/// only a few times.
fn due_for_merging(chunks: &[Chunk]) -> Vec<Range<usize>> {
    let is_small = |chunk: &Chunk| chunk.is_loose && chunk.bytes < SMALL_BYTES;
    let (mut groups, mut end) = (Vec::new(), 0);
    for run in chunks.chunk_by(|a, b| is_small(a) && is_small(b)) {
        end += run.len();
        let is_due = |&at: &usize| 2 * run[at].bytes <= run[at + 1..].iter().map(Chunk::bytes).sum();
        let start = (0..(run.len() + 1).saturating_sub(MERGED_CHUNKS)).find(is_due);
        groups.extend(start.map(|start| end - run.len() + start..end));
    }
    groups
}
