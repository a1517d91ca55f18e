//! Writes one staged file of sharded output, in any format.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use chunkmill_output::{OutputError, OutputOptions, Writer};
use parking_lot::Mutex;

use super::chunk_writer::located;
use super::folder::{Folder, NewFile};
use super::manifest::Chunk;
use super::staged::Staged;
use super::transaction::STAGING;
use super::{Result, StoreError};

pub struct ShardWriter {
    writer: Writer,
    file: SharedFile,
    shown: String,
}

/// A [`Writer`] does not give its destination back.
#[derive(Clone)]
struct SharedFile(Arc<Mutex<NewFile>>);

impl Write for SharedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.lock().flush()
    }
}

impl ShardWriter {
    pub fn create(folder: &Folder, schema: SchemaRef, options: &OutputOptions) -> Result<Self> {
        let (file, shown) =
            (SharedFile(Arc::new(folder.new_file(STAGING, ".staged")?.into())), folder.to_string());
        let writer = Writer::new(file.clone(), schema, options).map_err(|error| located(error, &shown))?;
        Ok(Self { writer, file, shown })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.writer.write(batch).map_err(|error| located(error, &self.shown))
    }

    pub fn buffered_bytes(&self) -> usize {
        self.writer.buffered_bytes()
    }

    /// Writes what remains. The returned function waits for the disk.
    pub fn finish(self) -> Result<impl FnOnce() -> Result<Staged> + Send + 'static> {
        let Self { writer, file, shown } = self;
        let written = writer.finish().map_err(|error| located(error, &shown))?;
        let file = Arc::into_inner(file.0).ok_or(OutputError::Abandoned)?.into_inner();
        Ok(move || {
            let name = file.sync().and_then(|()| file.keep()).map_err(StoreError::io(&shown))?;
            let (rows, bytes) = (written.rows, written.bytes);
            let chunk = Chunk { name, rows, bytes, ..Chunk::default() };
            Ok(Staged { chunk, row_groups: Vec::new() })
        })
    }
}
