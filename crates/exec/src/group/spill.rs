//! Partitioning the states of groups into files, so that all of one group's end up in the same file.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::metrics::SpillMetrics;

use super::exchange;
use crate::{Error, Operator, Spool, SpoolWriter};

const FAN_OUT_BITS: u32 = 5;
/// A million files deep, it is one group that does not fit, and no more partitioning will help.
const MOST_LEVELS: u32 = 4;
/// Not the exchange's seed: the rows of one thread agree in that hash, and would crowd into a few files.
const SEED: u64 = 0x5eed;

/// The files that one pass over some states is filling.
pub(super) struct Partitioner {
    level: u32,
    schema: SchemaRef,
    open: Vec<Option<SpoolWriter>>,
    runtime: Arc<RuntimeEnv>,
    metrics: SpillMetrics,
}

/// A file of states, none of whose groups is anywhere else.
pub(super) struct SpilledPartition {
    /// How often its states have been partitioned.
    pub level: u32,
    pub states: Spool,
}

impl Partitioner {
    pub fn new(
        level: u32,
        like: &[ArrayRef],
        runtime: Arc<RuntimeEnv>,
        metrics: SpillMetrics,
    ) -> Result<Self> {
        if level >= MOST_LEVELS {
            return Err(Error::OutOfMemory(Operator::Aggregate).into());
        }
        let fields = like.iter().map(|column| Field::new("state", column.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Ok(Self { level, schema, open: (0..1 << FAN_OUT_BITS).map(|_| None).collect(), runtime, metrics })
    }

    /// Writes out `states`, of which the first `keys` columns are the keys.
    pub fn add(&mut self, states: Vec<ArrayRef>, keys: usize, most_rows: usize) -> Result<()> {
        let states = RecordBatch::try_new(self.schema.clone(), states)?;
        let batch_rows = exchange::batch_rows(&states, most_rows);
        let mut hashes = vec![0; states.num_rows()];
        create_hashes(&states.columns()[..keys], &RandomState::with_seed(SEED), &mut hashes)?;
        let mut rows = vec![Vec::new(); self.open.len()];
        for (hash, row) in hashes.into_iter().zip(0..) {
            // Each level partitions by the next bits.
            let unused = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) << (self.level * FAN_OUT_BITS);
            rows[(unused >> (u64::BITS - FAN_OUT_BITS)) as usize].push(row);
        }
        self.metrics.spilled_rows.add(states.num_rows());
        for (file, rows) in self.open.iter_mut().zip(rows).filter(|(_, rows)| !rows.is_empty()) {
            let file = match file {
                Some(file) => file,
                None => file.insert(SpoolWriter::new(&self.runtime, self.schema.clone())?),
            };
            for rows in rows.chunks(batch_rows) {
                file.write(&take_record_batch(&states, &UInt32Array::from(rows.to_vec()))?)?;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<SpilledPartition>> {
        let close = |file: SpoolWriter| {
            let states = file.finish()?;
            self.metrics.spill_file_count.add(1);
            self.metrics.spilled_bytes.add(states.bytes() as usize);
            Ok(SpilledPartition { level: self.level + 1, states })
        };
        self.open.into_iter().flatten().map(close).collect()
    }
}
