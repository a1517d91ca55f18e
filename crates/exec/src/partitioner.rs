//! Dealing rows to buckets on disk by the hash of their keys, so that each bucket can be worked on alone.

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

const FAN_OUT: usize = 64;
/// Rows gather up to this size, so that each bucket's block is worth a write.
const BUFFER_BYTES: usize = 8 << 20;
/// Millions of buckets deep, it is one key that does not fit, and no more partitioning will help.
pub(crate) const MOST_LEVELS: u64 = 4;

pub(crate) struct Partitioner {
    schema: SchemaRef,
    keys: Vec<Arc<dyn PhysicalExpr>>,
    /// Each level has its own, or all rows of a bucket would meet again.
    hasher: FixedState,
    pieces: Vec<Piece>,
    waiting: Vec<Vec<Position>>,
    buckets: Vec<Vec<Block>>,
    writer: BlockWriter,
    memory: Holding,
}

impl Partitioner {
    /// `level` is how often these rows have been partitioned before. With no keys there is one bucket, in their order.
    pub fn new(schema: SchemaRef, keys: Vec<Arc<dyn PhysicalExpr>>, level: u64, space: &Workspace) -> Self {
        let count = if keys.is_empty() { 1 } else { FAN_OUT };
        Self {
            writer: space.block_writer(&schema),
            schema,
            keys,
            hasher: FixedState::with_seed(0x5eed + level),
            pieces: Vec::new(),
            waiting: vec![Vec::new(); count],
            buckets: vec![Vec::new(); count],
            memory: space.holding(),
        }
    }

    pub fn add(&mut self, piece: Piece) -> Result<()> {
        let (batch, count) = (self.pieces.len(), self.waiting.len());
        let hashes = Lanes::evaluate(&self.keys, &piece.batch)?.hashes(&self.hasher);
        for (row, hash) in hashes.into_iter().enumerate() {
            self.waiting[hash as usize & (count - 1)].push(position(batch, row));
        }
        let fits = self.memory.try_grow(piece.bytes + piece.batch.num_rows() * 2 * size_of::<Position>());
        self.pieces.push(piece);
        if fits && self.memory.bytes() < BUFFER_BYTES { Ok(()) } else { self.flush() }
    }

    /// Writes all rows that wait.
    pub fn flush(&mut self) -> Result<()> {
        let held = Held::new(&self.schema, std::mem::take(&mut self.pieces));
        for (positions, blocks) in self.waiting.iter_mut().zip(&mut self.buckets) {
            for run in held.runs(&std::mem::take(positions), MOST_ROWS, BATCH_BYTES) {
                blocks.push(self.writer.write(&held.gather(&self.schema, run)?)?);
            }
        }
        self.memory.free();
        Ok(())
    }

    /// The blocks of each bucket. Partitioners of one level put equal keys in the same place.
    pub fn finish(mut self) -> Result<Vec<Vec<Block>>> {
        self.flush()?;
        Ok(self.buckets)
    }
}
