//! Where the rows of a query go.

use std::path::PathBuf;

use chunkmill_output::{OutputError, OutputFile, OutputOptions, Writer, Written};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;

use crate::Result;

/// Takes the rows of a query.
///
/// A query starts again when its data does not fit the columns that it guessed. A sink that
/// [can restart](Self::can_restart) then sees [`begin`](Self::begin) again. For any other, rows are held back until
/// the query ends, 32 MiB of them wait, 1 GiB has been read, or standard input pauses; a later misfit is an error.
pub trait Sink {
    /// Announces the columns. Any rows written before are void.
    fn begin(&mut self, schema: SchemaRef) -> Result<()>;

    /// Takes the next rows.
    fn write(&mut self, batch: RecordBatch) -> Result<()>;

    /// Called when rows come slowly, so that those written so far can be shown.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether [`begin`](Self::begin) can take back the rows written so far.
    fn can_restart(&self) -> bool {
        false
    }

    /// The memory that it holds now, which is taken from the query's limit.
    fn buffered_bytes(&self) -> usize {
        0
    }
}

/// Writes rows to a file, which appears whole or not at all, or to standard output.
#[must_use = "nothing is complete until `finish` is called"]
pub struct FileSink {
    path: PathBuf,
    options: OutputOptions,
    writer: Option<Writer>,
}

impl FileSink {
    /// A sink for `path`, or for standard output if that is `-`.
    pub fn new(path: impl Into<PathBuf>, options: OutputOptions) -> Self {
        Self { path: path.into(), options, writer: None }
    }

    /// Writes what remains, and gives the file its name.
    pub fn finish(self) -> Result<Written> {
        Ok(self.writer.ok_or(OutputError::Abandoned)?.finish()?)
    }

    fn writer(&mut self) -> Result<&mut Writer, OutputError> {
        self.writer.as_mut().ok_or(OutputError::Abandoned)
    }
}

impl Sink for FileSink {
    fn begin(&mut self, schema: SchemaRef) -> Result<()> {
        self.writer = None;
        self.writer = Some(Writer::create(&self.path, schema, &self.options)?);
        Ok(())
    }

    fn write(&mut self, batch: RecordBatch) -> Result<()> {
        Ok(self.writer()?.write(&batch)?)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(self.writer()?.flush()?)
    }

    fn can_restart(&self) -> bool {
        !OutputFile::is_stream(&self.path)
    }

    fn buffered_bytes(&self) -> usize {
        self.writer.as_ref().map_or(0, Writer::buffered_bytes)
    }
}
