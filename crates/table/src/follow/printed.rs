//! Handing a stream the rows of an answer that the last one lacked.

use std::sync::Arc;

use chunkmill_exec::{Operator, Spool};
use chunkmill_store::Chunk;
use chunkmill_store::chunk_writer::ChunkWriter;
use chunkmill_store::folder::Folder;
use chunkmill_store::staged::Purpose;
use datafusion::arrow::array::{AsArray, BooleanArray, RecordBatch, UInt64Array};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::datasource::source::DataSourceExec;

use crate::query::Attempt;
use crate::row_hash::row_hashes;
use crate::{Error, Result, Sink};

const BATCH_ROWS: usize = 64 << 10;
const BUFFER_BYTES: usize = 4 << 20;
/// The hashes of two answers may take this fraction of the pool.
const POOL_FRACTION: usize = 2;

/// The hashes of an answer's rows, ascending.
#[derive(Default, PartialEq)]
pub(super) struct Printed(Vec<u64>);

fn schema() -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new("hash", DataType::UInt64, true)]))
}

/// Gives `sink` all the rows, and flushes it.
pub(super) fn print(
    rows: &Spool,
    sink: &mut dyn Sink,
    mut pick: impl FnMut(RecordBatch) -> Result<RecordBatch>,
) -> Result<()> {
    sink.begin(rows.schema().clone())?;
    rows.batches()?.try_for_each(|batch| sink.write(pick(batch?)?))?;
    sink.flush()
}

impl Printed {
    pub fn read(attempt: &Attempt, folder: &Folder, chunks: &[Chunk]) -> datafusion::common::Result<Self> {
        let mut hashes = Vec::with_capacity(chunks.iter().map(|chunk| chunk.rows as usize).sum());
        if !chunks.is_empty() {
            let (table, chunks) = (attempt.chunk_table(folder, schema(), chunks), Vec::from_iter(chunks));
            let scan = attempt.settings.runtime.block_on(table.read(attempt.state, &chunks))?;
            attempt.execute(DataSourceExec::from_data_source(scan.build())).for_each(|batch| {
                hashes.extend(batch.column(0).as_primitive::<UInt64Type>().values());
                Ok(())
            })?;
        }
        hashes.sort_unstable();
        Ok(Self(hashes))
    }

    /// Prints the rows of `answer` that this lacks, and returns the hashes of all.
    pub fn print_changes(&self, answer: &Spool, sink: &mut dyn Sink, pool_bytes: usize) -> Result<Self> {
        if (self.0.len() + answer.rows() as usize) * size_of::<u64>() > pool_bytes / POOL_FRACTION {
            return Err(Error::OutOfMemory { operator: Operator::Other });
        }
        let mut all = Vec::with_capacity(answer.rows() as usize);
        print(answer, sink, |batch| {
            let hashes = row_hashes(&batch)?;
            let is_new: Vec<_> = hashes.iter().map(|hash| self.0.binary_search(hash).is_err()).collect();
            all.extend(hashes);
            Ok(filter_record_batch(&batch, &BooleanArray::from(is_new))?)
        })?;
        all.sort_unstable();
        Ok(Self(all))
    }

    pub fn stage(&self, folder: &Folder) -> Result<Vec<Chunk>> {
        if self.0.is_empty() {
            return Ok(Vec::new());
        }
        let mut writer =
            ChunkWriter::create(folder, &schema(), &Purpose::Chunk { index: Vec::new() }, BUFFER_BYTES)?;
        for hashes in self.0.chunks(BATCH_ROWS) {
            writer.write(&RecordBatch::try_new(
                schema(),
                vec![Arc::new(UInt64Array::from(hashes.to_vec()))],
            )?)?;
        }
        Ok(vec![writer.finish()?()?.chunk])
    }
}
