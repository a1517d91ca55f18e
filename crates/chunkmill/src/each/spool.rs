//! Batches in a temporary file that has no name, so that nothing is left however the process ends.

use std::fs::File;
use std::io::{self, BufWriter, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use crate::table::arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use crate::table::arrow::datatypes::SchemaRef;
use crate::table::arrow::ipc::reader::StreamReader;
use crate::table::arrow::ipc::writer::StreamWriter;
use crate::table::{Error, Query, Result, Sink};

pub(super) struct SpoolWriter {
    file: StreamWriter<BufWriter<File>>,
    schema: SchemaRef,
    rows: u64,
}

#[derive(Clone)]
pub(super) struct Spool {
    file: Arc<File>,
    pub(super) schema: SchemaRef,
    pub(super) rows: u64,
}

impl SpoolWriter {
    pub(super) fn new(schema: SchemaRef) -> Result<Self> {
        let file = StreamWriter::try_new_buffered(tempfile::tempfile().map_err(failed)?, &schema);
        Ok(Self { file: file.map_err(failed)?, schema, rows: 0 })
    }

    pub(super) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.rows += batch.num_rows() as u64;
        let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let columns = batch.columns().iter().map(compact).collect();
        self.file.write(&RecordBatch::try_new_with_options(batch.schema(), columns, &rows)?).map_err(failed)
    }

    pub(super) fn finish(self) -> Result<Spool> {
        let file = self.file.into_inner().map_err(failed)?.into_inner().map_err(failed)?;
        Ok(Spool { file: Arc::new(file), schema: self.schema, rows: self.rows })
    }
}

impl Spool {
    /// Runs the whole query, which may start again on the way.
    pub(super) fn of_query(query: &Query) -> Result<Self> {
        let mut sink = Restartable(None);
        query.write_to(&mut sink)?;
        sink.0.expect("a query that succeeds announces its columns").finish()
    }

    /// Reads from the start, whatever other readers do.
    pub(super) fn batches(&self) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let reader = Cursor { file: Arc::clone(&self.file), offset: 0 };
        Ok(StreamReader::try_new_buffered(reader, None).map_err(failed)?.map(|batch| batch.map_err(failed)))
    }
}

struct Restartable(Option<SpoolWriter>);

impl Sink for Restartable {
    fn begin(&mut self, schema: SchemaRef) -> Result<()> {
        self.0 = Some(SpoolWriter::new(schema)?);
        Ok(())
    }

    fn write(&mut self, batch: RecordBatch) -> Result<()> {
        self.0.as_mut().map_or(Ok(()), |spool| spool.write(&batch))
    }

    fn can_restart(&self) -> bool {
        true
    }
}

struct Cursor {
    file: Arc<File>,
    offset: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

/// After a sort or a filter, a few views may share buffers that would be written whole with every batch.
fn compact(values: &ArrayRef) -> ArrayRef {
    values.as_string_view_opt().map_or_else(|| Arc::clone(values), |texts| Arc::new(texts.gc()))
}

pub(super) fn failed(cause: impl std::error::Error) -> Error {
    let folder = std::env::temp_dir();
    Error::Other(format!("cannot keep rows in {} ({cause}); set TMPDIR", folder.display()).into())
}
