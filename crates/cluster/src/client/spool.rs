//! The rows that a job gave: the first in memory, and the rest in a temporary file.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SpillFile, SpillWriter, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::spill::{SpillManager, get_record_batch_memory_size};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

/// A job holds this share of the memory pool, and no more than this.
const POOL_SHARE: usize = 16;
const HELD_BYTES: usize = 32 << 20;

/// The memory and the disk that the partitions of one job share.
pub struct SpoolBudget {
    runtime: Arc<RuntimeEnv>,
    schema: SchemaRef,
    free_bytes: AtomicUsize,
}

/// The rows of one partition, which can be read any number of times.
#[derive(Clone)]
pub struct Spool {
    held: Vec<RecordBatch>,
    rest: Option<(Arc<dyn SpillFile>, SpillManager)>,
    pub bytes: usize,
}

pub struct SpoolWriter<'a> {
    budget: &'a SpoolBudget,
    spool: Spool,
    writer: Option<StreamWriter<Box<dyn SpillWriter>>>,
}

impl SpoolBudget {
    pub fn new(context: &TaskContext, schema: SchemaRef) -> Self {
        let free_bytes = match context.memory_pool().memory_limit() {
            MemoryLimit::Finite(bytes) => HELD_BYTES.min(bytes / POOL_SHARE),
            _ => HELD_BYTES,
        };
        Self { runtime: context.runtime_env(), schema, free_bytes: free_bytes.into() }
    }

    pub fn spool(&self) -> SpoolWriter<'_> {
        SpoolWriter { budget: self, spool: Spool { held: Vec::new(), rest: None, bytes: 0 }, writer: None }
    }
}

impl SpoolWriter<'_> {
    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let SpoolBudget { runtime, schema, free_bytes } = self.budget;
        let bytes = get_record_batch_memory_size(&batch);
        self.spool.bytes += bytes;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            None if free_bytes.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(bytes)).is_ok() => {
                self.spool.held.push(batch);
                return Ok(());
            }
            None => {
                let file = runtime.disk_manager.create_tmp_file("the rows from the cluster")?;
                let writer = StreamWriter::try_new(file.open_writer()?, schema)?;
                let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
                self.spool.rest = Some((file, SpillManager::new(runtime.clone(), metrics, schema.clone())));
                self.writer.insert(writer)
            }
        };
        Ok(writer.write(&batch)?)
    }

    pub fn finish(self) -> Result<Spool> {
        if let Some(writer) = self.writer {
            writer.into_inner()?.finish()?;
        }
        Ok(self.spool)
    }
}

impl Spool {
    pub fn read(self) -> BoxStream<'static, Result<RecordBatch>> {
        let rest =
            stream::iter(self.rest).map(|(file, reader)| reader.read_spill_as_stream_unbuffered(file, None));
        stream::iter(self.held).map(Ok).chain(rest.try_flatten()).boxed()
    }

    /// The rows of each, one after the other.
    pub fn read_all(spools: Vec<Self>) -> BoxStream<'static, Result<RecordBatch>> {
        stream::iter(spools).flat_map(Self::read).boxed()
    }
}
