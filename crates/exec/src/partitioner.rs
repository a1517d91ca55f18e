//! Dealing rows by the hash of their keys: to threads, or to buckets on disk, so that each can be worked on alone.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExpr;
use foldhash::quality::FixedState;

use crate::batches::{MOST_ROWS, Piece};
use crate::held::{Held, Position, position};
use crate::lanes::Lanes;
use crate::spool::{Block, BlockWriter};
use crate::weights::BATCH_BYTES;
use crate::workspace::{Holding, Workspace};

/// For rows of which it is not known how many will come.
pub(crate) const MOST_BUCKETS: usize = 64;
/// A bucket is to fit so many times over, since others may have taken memory by the time that it is read.
const MARGIN: usize = 4;
/// Rows gather up to this size, so that each bucket's block is worth a write.
const BUFFER_BYTES: usize = 8 << 20;
/// So many buckets deep, it is one key that does not fit, and no more partitioning will help.
pub(crate) const MOST_LEVELS: u64 = 4;

/// How many buckets to make of a `whole`, of which a `part` fits in memory. The fewer, the larger are their blocks.
///
/// It is a power of two, so that each is a run of the buckets of any larger count.
pub(crate) fn bucket_count(whole: usize, part: usize) -> usize {
    whole.saturating_mul(MARGIN).div_ceil(part.max(1)).clamp(MARGIN, MOST_BUCKETS).next_power_of_two()
}

/// Rows that have been given their places, and not yet been moved.
pub(crate) struct Dealer {
    schema: SchemaRef,
    keys: Vec<Arc<dyn PhysicalExpr>>,
    hasher: FixedState,
    pieces: Vec<Piece>,
    places: Vec<Vec<Position>>,
    bytes: usize,
}

impl Dealer {
    /// Dealers with the same `seed` put equal keys in the same place.
    pub fn new(schema: SchemaRef, keys: Vec<Arc<dyn PhysicalExpr>>, places: usize, seed: u64) -> Self {
        let (hasher, places) = (FixedState::with_seed(seed), vec![Vec::new(); places]);
        Self { schema, keys, hasher, pieces: Vec::new(), places, bytes: 0 }
    }

    pub fn add(&mut self, piece: Piece) -> Result<()> {
        let (rows, count) = (piece.batch.num_rows(), self.places.len() as u128);
        if rows > MOST_ROWS {
            let slice = |start: usize| Piece::borrowed(piece.batch.slice(start, MOST_ROWS.min(rows - start)));
            return (0..rows).step_by(MOST_ROWS).try_for_each(|start| self.add(slice(start)));
        }
        let hashes = Lanes::evaluate(&self.keys, &piece.batch)?.hashes(&self.hasher);
        for (row, hash) in hashes.into_iter().enumerate() {
            self.places[((u128::from(hash) * count) >> u64::BITS) as usize]
                .push(position(self.pieces.len(), row));
        }
        self.bytes += piece.bytes + (rows + 1) * 2 * size_of::<Position>();
        self.pieces.push(piece);
        Ok(())
    }

    pub fn rows(&self) -> usize {
        self.places.iter().map(Vec::len).sum()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The rows, and those of each place.
    pub fn take(&mut self) -> (Held, Vec<Vec<Position>>) {
        self.bytes = 0;
        let places =
            self.places.iter_mut().map(|rows| std::mem::replace(rows, Vec::with_capacity(rows.len())));
        (Held::new(&self.schema, std::mem::take(&mut self.pieces)), places.collect())
    }
}

pub(crate) struct Partitioner {
    dealer: Dealer,
    buckets: Vec<Vec<Block>>,
    writer: BlockWriter,
    memory: Holding,
}

impl Partitioner {
    /// `level` is how often these rows have been partitioned before. With no keys there is one bucket, in their order.
    pub fn new(
        schema: SchemaRef,
        keys: Vec<Arc<dyn PhysicalExpr>>,
        level: u64,
        count: usize,
        space: &Workspace,
    ) -> Self {
        let (count, writer) = (if keys.is_empty() { 1 } else { count }, space.block_writer(&schema));
        // Each level has its own seed, or all rows of a bucket would meet again.
        let dealer = Dealer::new(schema, keys, count, 0x5eed + level);
        Self { dealer, buckets: vec![Vec::new(); count], writer, memory: space.holding() }
    }

    pub fn add(&mut self, piece: Piece) -> Result<()> {
        self.dealer.add(piece)?;
        let bytes = self.dealer.bytes();
        if bytes < BUFFER_BYTES && self.memory.try_resize(bytes) { Ok(()) } else { self.flush() }
    }

    /// Writes all rows that wait.
    pub fn flush(&mut self) -> Result<()> {
        let (held, places) = self.dealer.take();
        for (positions, blocks) in places.iter().zip(&mut self.buckets) {
            for run in held.runs(positions, MOST_ROWS, BATCH_BYTES) {
                blocks.push(self.writer.write(&held.gather(&self.dealer.schema, run)?)?);
            }
        }
        self.memory.free();
        Ok(())
    }

    /// The blocks of each bucket.
    pub fn finish(mut self) -> Result<Vec<Vec<Block>>> {
        self.flush()?;
        Ok(self.buckets)
    }
}
