//! Dealing the states of groups to files, so that all of one group's end up in the same file.

use std::io::BufWriter;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, SpillFile, SpillWriter};
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::SpillMetrics;

use super::transit;
use crate::compact::compact;
use crate::{Error, Operator};

const FAN_OUT_BITS: u32 = 5;
/// A million files deep, it is one group that does not fit, and no more dealing will help.
const MOST_LEVELS: u32 = 4;
/// Any but the seed with which rows were dealt to threads.
const SEED: u64 = 0x5eed;

/// The files that one pass over some states is filling.
pub(super) struct Piles {
    level: u32,
    schema: SchemaRef,
    open: Vec<Option<OpenPile>>,
    runtime: Arc<RuntimeEnv>,
    metrics: SpillMetrics,
}

struct OpenPile {
    file: Arc<dyn SpillFile>,
    writer: StreamWriter<BufWriter<Box<dyn SpillWriter>>>,
}

/// A file of states, none of whose groups is anywhere else.
pub(super) struct Pile {
    /// How often its states have been dealt.
    pub level: u32,
    file: Arc<dyn SpillFile>,
    reader: SpillManager,
}

impl Piles {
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

    /// Deals `states`, of which the first `keys` columns are the keys.
    pub fn add(&mut self, states: Vec<ArrayRef>, keys: usize, most_rows: usize) -> Result<()> {
        let states = RecordBatch::try_new(self.schema.clone(), states)?;
        let batch_rows = transit::batch_rows(&states, most_rows);
        let mut hashes = vec![0; states.num_rows()];
        create_hashes(&states.columns()[..keys], &RandomState::with_seed(SEED), &mut hashes)?;
        let mut rows = vec![Vec::new(); self.open.len()];
        for (hash, row) in hashes.into_iter().zip(0..) {
            // Each level deals by the next bits.
            let unused = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) << (self.level * FAN_OUT_BITS);
            rows[(unused >> (u64::BITS - FAN_OUT_BITS)) as usize].push(row);
        }
        self.metrics.spilled_rows.add(states.num_rows());
        for (pile, rows) in self.open.iter_mut().zip(rows).filter(|(_, rows)| !rows.is_empty()) {
            let OpenPile { writer, .. } = match pile {
                Some(open) => open,
                None => {
                    let file = self.runtime.disk_manager.create_tmp_file("grouping")?;
                    self.metrics.spill_file_count.add(1);
                    pile.insert(OpenPile {
                        writer: StreamWriter::try_new_buffered(file.open_writer()?, &self.schema)?,
                        file,
                    })
                }
            };
            for rows in rows.chunks(batch_rows) {
                writer.write(&compact(&take_record_batch(&states, &UInt32Array::from(rows.to_vec()))?)?)?;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<Pile>> {
        let close = |OpenPile { file, writer }| {
            writer.into_inner()?.into_inner().map_err(|failure| failure.into_error())?.finish()?;
            self.metrics.spilled_bytes.add(file.size().unwrap_or(0) as usize);
            let reader = SpillManager::new(self.runtime.clone(), self.metrics.clone(), self.schema.clone());
            Ok(Pile { level: self.level + 1, file, reader })
        };
        self.open.into_iter().flatten().map(close).collect()
    }
}

impl Pile {
    pub fn read(self) -> Result<SendableRecordBatchStream> {
        self.reader.read_spill_as_stream_unbuffered(self.file, None)
    }
}
