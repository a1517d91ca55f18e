//! Batches in a temporary file, as an Arrow IPC stream. This is the one format for rows that wait on disk.

use std::io::{BufWriter, IntoInnerError};
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::Result;
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SendableRecordBatchStream, SpillFile, SpillWriter};
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use futures::StreamExt;
use futures::executor::block_on;
use tokio::task::unconstrained;

use crate::compact::compact;
use crate::scratch::Scratch;

pub struct SpoolWriter {
    writer: StreamWriter<BufWriter<Box<dyn SpillWriter>>>,
    spool: Spool,
}

/// A finished file, which any number of readers can read at once. It is gone with its last clone and reader.
#[derive(Clone)]
pub struct Spool {
    file: Arc<dyn SpillFile>,
    reader: SpillManager,
    rows: u64,
}

impl SpoolWriter {
    /// Starts a file where `runtime` spills.
    pub fn new(runtime: &Arc<RuntimeEnv>, schema: SchemaRef) -> Result<Self> {
        let file = runtime.disk_manager.create_tmp_file("a spool")?;
        let writer = StreamWriter::try_new_buffered(file.open_writer()?, &schema)?;
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        let reader = SpillManager::new(runtime.clone(), metrics, schema);
        Ok(Self { writer, spool: Spool { file, reader, rows: 0 } })
    }

    /// Starts a file outside any query.
    pub fn in_folder(folder: PathBuf, schema: SchemaRef) -> Result<Self> {
        let disk = DiskManagerBuilder::default().with_temp_file_factory(Arc::new(Scratch(folder)));
        Self::new(&RuntimeEnvBuilder::new().with_disk_manager_builder(disk).build_arc()?, schema)
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.spool.rows += batch.num_rows() as u64;
        Ok(self.writer.write(&compact(batch)?)?)
    }

    pub fn finish(self) -> Result<Spool> {
        self.writer.into_inner()?.into_inner().map_err(IntoInnerError::into_error)?.finish()?;
        Ok(self.spool)
    }
}

impl Spool {
    pub fn schema(&self) -> &SchemaRef {
        self.reader.schema()
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn bytes(&self) -> u64 {
        self.file.size().unwrap_or(0)
    }

    pub fn read(&self) -> Result<SendableRecordBatchStream> {
        self.reader.read_spill_as_stream_unbuffered(self.file.clone(), None)
    }

    /// Like [`read`](Self::read), for code that is not async.
    pub fn batches(&self) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let mut batches = self.read()?;
        Ok(std::iter::from_fn(move || block_on(unconstrained(batches.next()))))
    }
}
