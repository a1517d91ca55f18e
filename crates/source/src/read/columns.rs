//! Reading the pieces of Parquet and Arrow files as filtered batches.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use chunkmill_exec::{compact, take_turns};
use chunkmill_scan::{self as scan, lattice};
use chunkmill_store::StoreError;
use datafusion::arrow::array::{ArrayRef, RecordBatch, new_null_array};
use datafusion::arrow::datatypes::Fields;
use datafusion::common::{DataFusionError, Result};
use datafusion::physical_plan::metrics::{MetricBuilder, PruningMetrics};
use futures::{Stream, stream};
use parking_lot::Mutex;

use super::batcher::Batcher;
use super::pruning::Pruner;
use super::sieve::{Deferred, Sieve};
use super::{Piece, ScanFailure, TextScan};
use crate::decode::row_group::{ParquetFile, RowGroup, Wanted};
use crate::decode::{self, Columns, Decoding, Values, conform};

/// One partition of a scan, with what it learns from piece to piece.
pub(super) struct Partition {
    scan: TextScan,
    sieve: Sieve,
    pruner: Pruner,
    groups: PruningMetrics,
    /// The Parquet file of the last piece, which the next is likely to be of too.
    last: Option<(String, Opened)>,
}

#[derive(Clone)]
struct Opened {
    file: Arc<ParquetFile>,
    wanted: Arc<[Wanted]>,
}

enum Rows {
    Parquet(Box<Groups>),
    /// With the place of each wanted column among those that are read.
    Arrow(decode::Batches, Vec<Wanted>),
}

struct Groups {
    opened: Opened,
    later: std::vec::IntoIter<(usize, Range<usize>)>,
    current: Option<RowGroup>,
    batcher: Batcher,
}

enum Step {
    Batch(RecordBatch),
    Again,
    End,
}

pub(super) fn read(
    partition: Arc<Mutex<Partition>>,
    piece: Piece,
) -> Result<impl Stream<Item = Result<RecordBatch>>> {
    let rows = partition.lock().open(&piece)?;
    Ok(stream::try_unfold((partition, piece, rows), |(partition, piece, mut rows)| async move {
        loop {
            let step = partition.lock().step(&piece, &mut rows)?;
            // The rows before a pause in a pipe may be waiting for this thread.
            if matches!(rows, Rows::Arrow(..)) {
                tokio::task::yield_now().await;
            }
            match step {
                Step::Batch(batch) => return Ok(Some((batch, (partition, piece, rows)))),
                Step::Again => take_turns().await,
                Step::End => return Ok(None),
            }
        }
    }))
}

/// A store's errors name their chunks.
fn failure(scan: &TextScan, piece: &Piece, cause: io::Error) -> DataFusionError {
    match cause.downcast::<StoreError>() {
        Ok(error) => DataFusionError::External(Box::new(error)),
        Err(cause) => scan_failure(scan, scan::Error::io(piece.input.name(), cause)),
    }
}

fn scan_failure(scan: &TextScan, error: scan::Error) -> DataFusionError {
    ScanFailure { origin: scan.reading.source, error, doubts_quotes: false }.into()
}

impl Partition {
    pub fn new(scan: TextScan, partition: usize) -> Result<Self> {
        let (filter, schema) = (scan.filter.as_ref(), &scan.row_schema);
        Ok(Self {
            sieve: Sieve::new(filter, &scan.hints, schema, &scan.output)?,
            pruner: Pruner::new(filter, &scan.hints, schema)?,
            groups: MetricBuilder::new(&scan.metrics)
                .pruning_metrics("row_groups_pruned_statistics", partition),
            last: None,
            scan,
        })
    }

    /// A file's columns are matched with all of the table's, as they were when it was united.
    fn wanted(&self, in_file: &Fields, constants: usize) -> Vec<Wanted> {
        let known: Vec<&str> = self.scan.reading.projection.known.iter().map(String::as_str).collect();
        let positions = lattice::positions(in_file, &known).into_iter().zip(0..);
        let sources: foldhash::HashMap<&str, usize> =
            positions.filter_map(|(position, source)| Some((known[position?], source))).collect();
        let fields = self.scan.row_schema.fields();
        let stored = fields[..fields.len() - constants].iter();
        stored
            .map(|it| Wanted { field: it.clone(), source: sources.get(it.name().as_str()).copied() })
            .collect()
    }

    fn open(&mut self, piece: &Piece) -> Result<Rows> {
        let (scan, input) = (&self.scan, &piece.input);
        let (allowance, failed) = (scan.allowance()?, |cause| failure(scan, piece, cause));
        let opened = match self.last.take().filter(|(name, _)| name == input.name()) {
            Some((_, opened)) => opened,
            None => {
                let file = match &piece.footer {
                    _ if piece.is_chunk => ParquetFile::chunk(input),
                    Some(footer) => ParquetFile::plain(input, footer.clone()),
                    None => {
                        let decoding =
                            Decoding { options: &scan.reading.options, allowance, watch: &scan.watch };
                        let file = decoding.open(input).map_err(|error| scan_failure(scan, error))?;
                        match file.ok_or_else(|| failed(scan::changed_while_read()))?.content {
                            Columns::Parquet(input, footer) => ParquetFile::plain(&input, footer),
                            Columns::Arrow(reader) => return self.open_arrow(reader, piece),
                        }
                    }
                };
                let file = file.map_err(failed)?;
                Opened {
                    wanted: self.wanted(file.footer.schema().fields(), piece.constants.len()).into(),
                    file,
                }
            }
        };
        // A file that was unpacked or piped has another size, but is one piece.
        let size = input.size().unwrap_or(1);
        let later = opened.file.groups_in(&piece.range, size, &opened.wanted).into_iter();
        let batcher = Batcher::new(scan.batch_rows, allowance.batch_bytes());
        self.last = (piece.range.end < size).then(|| (input.name().to_owned(), opened.clone()));
        Ok(Rows::Parquet(Box::new(Groups { opened, later, current: None, batcher })))
    }

    fn open_arrow(&self, reader: decode::ipc::Reader, piece: &Piece) -> Result<Rows> {
        let mut wanted = self.wanted(reader.schema().fields(), piece.constants.len());
        let mut columns: Vec<usize> = wanted.iter().filter_map(|it| it.source).collect();
        columns.sort_unstable();
        for Wanted { source, .. } in &mut wanted {
            *source = source.map(|source| columns.partition_point(|&it| it < source));
        }
        let batches =
            reader.read(columns, piece.range.clone(), self.scan.batch_rows.max(1), self.scan.allowance()?);
        Ok(Rows::Arrow(Box::new(batches), wanted))
    }

    fn step(&mut self, piece: &Piece, rows: &mut Rows) -> Result<Step> {
        let scan = &self.scan;
        scan.watch.check()?;
        let failed = |cause| failure(scan, piece, cause);
        let Groups { opened, later, current, batcher } = match rows {
            Rows::Parquet(groups) => &mut **groups,
            Rows::Arrow(batches, wanted) => {
                let Some(batch) = batches.next().transpose().map_err(failed)? else { return Ok(Step::End) };
                let columns = wanted.iter().map(|Wanted { field, source }| match source {
                    Some(column) => conform(batch.column(*column), field),
                    None => Ok(new_null_array(field.data_type(), batch.num_rows())),
                });
                let columns: Vec<ArrayRef> = columns.collect::<io::Result<_>>().map_err(failed)?;
                let kept =
                    scan.select(&mut self.sieve, &mut &columns[..], batch.num_rows(), &piece.constants)?;
                return Ok(kept.as_ref().map(compact).transpose()?.map_or(Step::Again, Step::Batch));
            }
        };
        if let Some(batch) = batcher.pop()? {
            return Ok(Step::Batch(batch));
        }
        if let Some(group) = current
            && let Some(rows) = group.next_batch().map_err(failed)?
        {
            let mut batch = GroupBatch { group, failed: &failed };
            batcher.push(scan.select(&mut self.sieve, &mut batch, rows, &piece.constants)?, rows)?;
            return Ok(batcher.pop()?.map_or(Step::Again, Step::Batch));
        }
        *current = None;
        let Some(part) = later.next() else {
            batcher.flush()?;
            return Ok(batcher.pop()?.map_or(Step::End, Step::Batch));
        };
        if self.pruner.may_match(&opened.file, part.0, &opened.wanted) {
            self.groups.add_matched(1);
            let group =
                RowGroup::open(&opened.file, part, &opened.wanted, scan.batch_rows, scan.allowance()?);
            *current = Some(group.map_err(failed)?);
        } else {
            self.groups.add_pruned(1);
        }
        Ok(Step::Again)
    }
}

struct GroupBatch<'a> {
    group: &'a mut RowGroup,
    failed: &'a dyn Fn(io::Error) -> DataFusionError,
}

impl Deferred for GroupBatch<'_> {
    fn column(&mut self, column: usize, picks: Option<&[u32]>) -> crate::Result<Values> {
        Ok(self.group.column(column, picks).map_err(self.failed)?)
    }
}
