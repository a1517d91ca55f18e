//! The rows that a job gave: the first in memory, and the rest in a temporary file.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

/// A job holds this share of the memory pool, and no more than this.
const POOL_SHARE: usize = 16;
const HELD_BYTES: usize = 32 << 20;

/// The memory and the disk that the partitions of one job share.
pub struct SpoolBudget {
    context: Arc<TaskContext>,
    schema: SchemaRef,
    most_bytes: usize,
    memory: Arc<MemoryReservation>,
}

/// The rows of one partition, which can be read any number of times.
#[derive(Clone)]
pub struct Spool {
    held: Vec<RecordBatch>,
    rest: Option<chunkmill_exec::Spool>,
    pub bytes: usize,
    /// That of the whole job, which is freed with its last spool.
    memory: Arc<MemoryReservation>,
}

pub struct SpoolWriter<'a> {
    budget: &'a SpoolBudget,
    spool: Spool,
    writer: Option<chunkmill_exec::SpoolWriter>,
}

impl SpoolBudget {
    pub fn new(context: &Arc<TaskContext>, schema: SchemaRef) -> Self {
        let most_bytes = match context.memory_pool().memory_limit() {
            MemoryLimit::Finite(bytes) => HELD_BYTES.min(bytes / POOL_SHARE),
            _ => HELD_BYTES,
        };
        let memory = Arc::new(MemoryConsumer::new("fetched rows").register(context.memory_pool()));
        Self { context: context.clone(), schema, most_bytes, memory }
    }

    pub fn spool(&self) -> SpoolWriter<'_> {
        let spool = Spool { held: Vec::new(), rest: None, bytes: 0, memory: self.memory.clone() };
        SpoolWriter { budget: self, spool, writer: None }
    }
}

impl SpoolWriter<'_> {
    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let SpoolBudget { context, schema, most_bytes, memory } = self.budget;
        let bytes = get_record_batch_memory_size(&batch);
        self.spool.bytes += bytes;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            None if memory.size() + bytes <= *most_bytes && memory.try_grow(bytes).is_ok() => {
                self.spool.held.push(batch);
                return Ok(());
            }
            None => self.writer.insert(chunkmill_exec::SpoolWriter::new(context, schema.clone())?),
        };
        writer.write(&batch)
    }

    pub fn finish(self) -> Result<Spool> {
        Ok(Spool { rest: self.writer.map(|writer| writer.finish()).transpose()?, ..self.spool })
    }
}

impl Spool {
    pub fn read(self) -> BoxStream<'static, Result<RecordBatch>> {
        let rest = stream::iter(self.rest).map(|file| file.read());
        let held = stream::iter(self.held).map(move |batch| {
            let _reserved_until_read = &self.memory;
            Ok(batch)
        });
        held.chain(rest.try_flatten()).boxed()
    }

    /// The rows of each, one after the other.
    pub fn read_all(spools: Vec<Self>) -> BoxStream<'static, Result<RecordBatch>> {
        stream::iter(spools).flat_map(Self::read).boxed()
    }
}
