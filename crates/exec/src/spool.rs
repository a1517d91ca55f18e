//! Batches in a temporary file. This is the one format for rows that wait on disk.
//!
//! Each batch is an Arrow IPC stream of its own, so that one file can hold many spools, and any batch can be read alone.

use std::fs::File;
use std::io::{BufWriter, Seek};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::buffer::{Buffer, MutableBuffer};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ipc::MetadataVersion;
use datafusion::arrow::ipc::reader::StreamDecoder;
use datafusion::arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::metrics::SpillMetrics;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;

use crate::compact::compact;
use crate::scratch::Scratch;

/// That of the widest value.
const ALIGNMENT: usize = 16;
const BUFFER_BYTES: usize = 64 << 10;

/// It is gone with its last block.
struct SpillFile {
    file: File,
    schema: SchemaRef,
    scratch: Scratch,
}

/// One batch on disk.
#[derive(Clone)]
pub(crate) struct Block {
    file: Arc<SpillFile>,
    offset: u64,
    pub bytes: usize,
    pub rows: usize,
}

/// Makes its file when the first block comes.
pub(crate) struct BlockWriter {
    scratch: Scratch,
    schema: SchemaRef,
    file: Option<Arc<SpillFile>>,
    end: u64,
    metrics: Option<SpillMetrics>,
}

impl BlockWriter {
    pub fn new(scratch: Scratch, schema: SchemaRef, metrics: Option<SpillMetrics>) -> Self {
        Self { scratch, schema, file: None, end: 0, metrics }
    }

    fn open(&mut self) -> Result<Arc<SpillFile>> {
        if let Some(file) = &self.file {
            return Ok(file.clone());
        }
        let (schema, scratch) = (self.schema.clone(), self.scratch.clone());
        self.metrics.iter().for_each(|metrics| metrics.spill_file_count.add(1));
        Ok(self.file.insert(Arc::new(SpillFile { file: scratch.file()?, schema, scratch })).clone())
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<Block> {
        let (file, offset) = (self.open()?, self.end);
        let write = || {
            let options = IpcWriteOptions::try_new(ALIGNMENT, false, MetadataVersion::V5)?;
            let buffered = BufWriter::with_capacity(BUFFER_BYTES, &file.file);
            let mut writer = StreamWriter::try_new_with_options(buffered, &self.schema, options)?;
            writer.write(&compact(batch)?)?;
            Ok(writer.into_inner()?.stream_position()?)
        };
        self.end = write().map_err(|error| match error {
            ArrowError::IoError(_, cause) => self.scratch.explain(cause).into(),
            other => datafusion::common::DataFusionError::from(other),
        })?;
        let block = Block { file, offset, bytes: (self.end - offset) as usize, rows: batch.num_rows() };
        if let Some(metrics) = &self.metrics {
            metrics.spilled_rows.add(block.rows);
            metrics.spilled_bytes.add(block.bytes);
        }
        Ok(block)
    }
}

impl Block {
    pub fn read(&self) -> Result<RecordBatch> {
        let SpillFile { file, schema, scratch } = &*self.file;
        let mut bytes = MutableBuffer::from_len_zeroed(self.bytes);
        file.read_exact_at(&mut bytes, self.offset).map_err(|cause| scratch.explain(cause))?;
        #[allow(unsafe_code)]
        // SAFETY: this process wrote these bytes from a valid batch, to a file that has no name.
        let mut decoder = unsafe { StreamDecoder::new().with_skip_validation(true) };
        let batch = decoder.decode(&mut Buffer::from(bytes))?;
        let batch = batch.ok_or_else(|| internal_datafusion_err!("a spilled block has no batch"))?;
        // Otherwise every batch would keep a schema of its own.
        Ok(batch.with_schema(schema.clone())?)
    }
}

pub struct SpoolWriter {
    writer: BlockWriter,
    blocks: Vec<Block>,
}

/// Finished batches, which any number of readers can read at once.
#[derive(Clone)]
pub struct Spool {
    schema: SchemaRef,
    blocks: Arc<[Block]>,
}

impl SpoolWriter {
    /// Starts a file where the query spills.
    pub fn new(context: &TaskContext, schema: SchemaRef) -> Result<Self> {
        Self::in_folder(Scratch::of(context).0, schema)
    }

    pub fn in_folder(folder: PathBuf, schema: SchemaRef) -> Result<Self> {
        let mut writer = BlockWriter::new(Scratch(folder), schema, None);
        writer.open()?;
        Ok(Self { writer, blocks: Vec::new() })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.blocks.push(self.writer.write(batch)?);
        Ok(())
    }

    /// One of the batches written so far.
    pub fn read(&self, position: usize) -> Option<Result<RecordBatch>> {
        self.blocks.get(position).map(Block::read)
    }

    pub fn finish(self) -> Result<Spool> {
        Ok(Spool::of(self.writer.schema, self.blocks))
    }
}

impl Spool {
    pub(crate) fn of(schema: SchemaRef, blocks: Vec<Block>) -> Self {
        Self { schema, blocks: blocks.into() }
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn rows(&self) -> u64 {
        self.blocks.iter().map(|block| block.rows as u64).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.blocks.iter().map(|block| block.bytes as u64).sum()
    }

    pub fn read(&self) -> Result<SendableRecordBatchStream> {
        let batches =
            RecordBatchStreamAdapter::new(self.schema.clone(), futures::stream::iter(self.batches()?));
        // Reading a file never waits, so without this the query could not be stopped.
        Ok(Box::pin(cooperative(batches)))
    }

    /// Like [`read`](Self::read), for code that is not async.
    pub fn batches(&self) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let blocks = self.blocks.clone();
        Ok((0..blocks.len()).map(move |block| blocks[block].read()))
    }
}
