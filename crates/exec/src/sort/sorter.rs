//! Taking in the rows of a sort, and writing them out in sorted runs when memory is short.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt};

use super::ENTRY_BYTES;
use super::in_memory::{self, Output, gathered};
use super::merge::Merge;
use super::order::sorted;
use crate::batches::{Batches, MOST_ROWS, Piece};
use crate::held::{Held, MOST_BATCHES};
use crate::lanes::Lanes;
use crate::spool::{Block, BlockWriter};
use crate::weights::BATCH_BYTES;
use crate::workspace::{Holding, Workspace, side_by_side};

/// A merge holds one block of each run, so small blocks let it take more runs at once.
const BLOCK_BYTES: usize = 256 << 10;
const MOST_CUT_BYTES: usize = 2 << 20;
/// Up to this size, rows can be copied in any order at no loss.
const CACHED_BYTES: usize = 4 << 20;

/// One thread's rows.
pub(crate) struct Sorter {
    schema: SchemaRef,
    keys: Vec<(usize, SortOptions)>,
    /// How many threads may sort its runs.
    threads: usize,
    space: Workspace,
    pieces: Vec<Piece>,
    lanes: Vec<Lanes>,
    memory: Holding,
    writer: BlockWriter,
    runs: Vec<Vec<Block>>,
}

impl Sorter {
    pub fn new(
        schema: SchemaRef,
        keys: Vec<(usize, SortOptions)>,
        threads: usize,
        space: &Workspace,
    ) -> Self {
        let (memory, writer) = (space.holding(), space.block_writer(&schema));
        let (pieces, lanes, runs) = Default::default();
        Self { schema, keys, threads, space: space.clone(), pieces, lanes, memory, writer, runs }
    }

    /// `batch` has from 1 to [`MOST_ROWS`] rows.
    pub async fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let is_large = self.memory.bytes() > CACHED_BYTES || !self.runs.is_empty();
        let piece =
            if is_large && batch.num_columns() > 2 { self.presorted(batch)? } else { Piece::owned(batch)? };
        let lanes = Lanes::in_columns(&self.keys, &piece.batch)?;
        let fits = self.memory.try_grow(piece.bytes + lanes.bytes + lanes.rows * ENTRY_BYTES);
        self.pieces.push(piece);
        self.lanes.push(lanes);
        if fits && self.pieces.len() < MOST_BATCHES { Ok(()) } else { self.spill().await }
    }

    /// A sorted copy, made while the batch is in the cache. The rows that an output batch takes from it then lie side by
    /// side, and not each in a cache line of its own for every column.
    fn presorted(&self, batch: &RecordBatch) -> Result<Piece> {
        let clock = self.space.clock();
        let _timer = clock.timer();
        let positions = sorted(vec![Lanes::in_columns(&self.keys, batch)?]);
        if positions.is_sorted() {
            return Piece::owned(batch);
        }
        Piece::owned(
            &Held::new(&self.schema, vec![Piece::borrowed(batch.clone())])
                .gather(&self.schema, &positions)?,
        )
    }

    async fn in_order(&mut self, output: Output) -> Result<Batches> {
        let held = Arc::new(Held::new(&self.schema, std::mem::take(&mut self.pieces)));
        let positions =
            in_memory::positions(std::mem::take(&mut self.lanes), self.threads, &self.space).await?;
        Ok(gathered(
            positions.map_ok(move |stretch| (held.clone(), stretch)),
            output,
            self.threads,
            &self.space,
        ))
    }

    fn blocks(&self) -> Output {
        Output { schema: self.schema.clone(), rows: MOST_ROWS, bytes: BLOCK_BYTES }
    }

    async fn spill(&mut self) -> Result<()> {
        if !self.pieces.is_empty() {
            let run = self.in_order(self.blocks()).await?;
            self.write(run).await?;
        }
        self.memory.free();
        Ok(())
    }

    async fn write(&mut self, run: Batches) -> Result<()> {
        let blocks = run.map(|batch| self.writer.write(&batch?)).try_collect().await?;
        self.runs.push(blocks);
        Ok(())
    }

    /// The rows of this sorter and of the `others` in order, with the first columns that `schema` has.
    pub async fn finish(self, mut others: Vec<Self>, schema: SchemaRef, threads: usize) -> Result<Batches> {
        let output = Output { schema, rows: self.space.batch_rows(), bytes: BATCH_BYTES };
        others.insert(0, self);
        let mut all = others;
        let batches: usize = all.iter().map(|sorter| sorter.pieces.len()).sum();
        if batches >= MOST_BATCHES || all.iter().any(|sorter| !sorter.runs.is_empty()) {
            let spilled = all.into_iter().map(|mut sorter| async { sorter.spill().await.map(|()| sorter) });
            all = side_by_side(spilled.collect()).await?;
        }
        let mut first = Self { threads, ..all.remove(0) };
        for other in &mut all {
            first.pieces.append(&mut other.pieces);
            first.lanes.append(&mut other.lanes);
            first.runs.append(&mut other.runs);
        }
        let rows =
            if first.runs.is_empty() { first.in_order(output).await? } else { first.merged(output).await? };
        // The memory is given back with the last row, and not only when the reader lets go of the stream.
        let rows = futures::stream::unfold((rows, first, all), |mut held| async {
            held.0.next().await.map(|batch| (batch, held))
        });
        Ok(rows.boxed())
    }

    async fn merged(&mut self, output: Output) -> Result<Batches> {
        loop {
            let bytes = |block: &Block| block.bytes + block.rows * ENTRY_BYTES;
            let block_bytes = self.runs.iter().flatten().map(bytes).max().unwrap_or(1);
            // One cut is being made, and one gathered.
            let cuts = self.threads + 2;
            let room = self.memory.resize_up_to(self.runs.len() * block_bytes + cuts * MOST_CUT_BYTES);
            let fan_in = (room / 4 * 3 / block_bytes).clamp(2, self.runs.len().max(2));
            let cut_bytes =
                (room.saturating_sub(fan_in * block_bytes) / cuts).clamp(BLOCK_BYTES, MOST_CUT_BYTES);
            let threads = self.threads.min(room / 4 / block_bytes).max(1);
            let merge =
                Merge { schema: &self.schema, keys: &self.keys, cut_bytes, threads, space: &self.space };
            if self.runs.len() <= fan_in {
                return Ok(merge.of(std::mem::take(&mut self.runs), output));
            }
            // No more is merged twice than the last pass needs.
            let count = fan_in.min(self.runs.len() - fan_in + 1);
            let first = self.runs.drain(..count).collect();
            let longer = merge.of(first, self.blocks());
            // A new file, so that the old ones can go.
            self.writer = self.space.block_writer(&self.schema);
            self.write(longer).await?;
        }
    }
}
