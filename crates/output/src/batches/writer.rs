use std::io::{BufWriter, Write};
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::ipc::IpcWriter;
use super::parquet::ParquetWriter;
use super::shared::{Sink, data_bytes};
use super::text::TextWriter;
use super::workbook::WorkbookWriter;
use super::{Format, OutputError, OutputFile, OutputOptions, Result};

/// Larger batches are sliced, so that threads can share them.
const MAX_SLICE_ROWS: usize = 8192;
/// The `parquet` crate hands its bytes on in small pieces.
const WRITE_BYTES: usize = 256 << 10;

/// Writes batches in order, in any [`Format`]. Its calls block.
///
/// Nothing is complete until [`finish`](Self::finish). Dropping the writer instead stops its threads and
/// leaves an existing file as it was.
///
/// ```no_run
/// # use chunkmill_output::{OutputError, OutputOptions, Writer};
/// # fn save(batch: &arrow::array::RecordBatch) -> Result<(), OutputError> {
/// let options = OutputOptions::for_path("out.csv.gz", None)?.threads(4);
/// let mut writer = Writer::create("out.csv.gz", batch.schema(), &options)?;
/// writer.write(batch)?;
/// println!("{} rows", writer.finish()?.rows);
/// # Ok(()) }
/// ```
#[must_use = "nothing is complete until `finish` is called"]
pub struct Writer {
    /// Gone after an error, so that output with a hole in it cannot be finished.
    encoder: Option<Encoder>,
    file: Option<OutputFile>,
    columns: usize,
    max_slice_bytes: usize,
    rows: u64,
}

enum Encoder {
    Text(TextWriter),
    Parquet(ParquetWriter<BufWriter<Sink>>),
    Arrow(Box<IpcWriter>),
    Excel(Box<WorkbookWriter>),
}

/// What a finished [`Writer`] wrote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Written {
    /// Rows, not counting a header.
    pub rows: u64,
    /// Bytes, after compression.
    pub bytes: u64,
}

impl Writer {
    /// Writes to `sink`, in large pieces, so it needs no buffer of its own.
    pub fn new(
        sink: impl Write + Send + 'static,
        schema: SchemaRef,
        options: &OutputOptions,
    ) -> Result<Self> {
        options.check()?;
        if options.terminal && (options.format.is_binary() || options.compression.is_some()) {
            return Err(OutputError::BinaryToTerminal);
        }
        let sink = Sink { inner: Box::new(sink), bytes: 0 };
        let columns = schema.fields().len();
        let encoder = match options.format {
            Format::Parquet => {
                let sink = BufWriter::with_capacity(WRITE_BYTES, sink);
                Encoder::Parquet(ParquetWriter::new(sink, &schema, options.into())?)
            }
            Format::Arrow => Encoder::Arrow(IpcWriter::new(sink, &schema, options.is_stream)?.into()),
            Format::Excel => Encoder::Excel(WorkbookWriter::new(sink, schema)?.into()),
            _ => Encoder::Text(TextWriter::new(sink, schema, options)?),
        };
        // Threads share a slice of Parquet by its columns, and their number must not change the file.
        let slices_at_once = if options.format == Format::Parquet { 1 } else { options.threads };
        let max_slice_bytes = (options.buffer_bytes / 8 / slices_at_once).max(1);
        Ok(Self { encoder: Some(encoder), file: None, columns, max_slice_bytes, rows: 0 })
    }

    /// Writes to an [`OutputFile`] at `path`, which appears when the writer finishes.
    pub fn create(path: impl AsRef<Path>, schema: SchemaRef, options: &OutputOptions) -> Result<Self> {
        let file = OutputFile::create(path)?;
        let options = options.clone().terminal(options.terminal || file.is_terminal());
        let writer = Self::new(file.handle(), schema, &options)?;
        Ok(Self { file: Some(file), ..writer })
    }

    /// Writes to standard output.
    pub fn stdout(schema: SchemaRef, options: &OutputOptions) -> Result<Self> {
        Self::create("-", schema, options)
    }

    /// Adds rows, waiting while the buffers are full. An error may belong to an earlier batch.
    ///
    /// Uncompressed CSV, TSV, JSON Lines and lines reach the destination with no further call.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let (rows, columns) = (batch.num_rows(), self.columns);
        let slices = data_bytes(batch).div_ceil(self.max_slice_bytes).max(rows.div_ceil(MAX_SLICE_ROWS));
        let slice_rows = rows.div_ceil(slices.max(1)).max(1);
        self.rows += rows as u64;
        self.attempt(|encoder| {
            if batch.num_columns() != columns {
                let found = batch.num_columns();
                return Err(OutputError::Encode(format!("a batch has {found} columns, not {columns}")));
            }
            (0..rows).step_by(slice_rows).try_for_each(|start| {
                let slice = batch.slice(start, slice_rows.min(rows - start));
                match encoder {
                    Encoder::Text(text) => text.write(slice),
                    Encoder::Parquet(parquet) => parquet.write(slice),
                    Encoder::Arrow(arrow) => arrow.write(&slice),
                    Encoder::Excel(workbook) => workbook.write(&slice),
                }
            })
        })
    }

    /// Waits until the rows so far are with the destination, a table's unfinished page too. Call it when
    /// rows come slowly. Parquet cannot be read before it is finished, so there it does nothing.
    pub fn flush(&mut self) -> Result<()> {
        self.attempt(|encoder| match encoder {
            Encoder::Text(text) => text.flush(),
            Encoder::Parquet(_) | Encoder::Arrow(_) | Encoder::Excel(_) => Ok(()),
        })
    }

    /// The memory held now, for a budget to account for. See [`OutputOptions::buffer_bytes`].
    pub fn buffered_bytes(&self) -> usize {
        match &self.encoder {
            Some(Encoder::Text(text)) => text.buffered_bytes(),
            Some(Encoder::Parquet(parquet)) => parquet.buffered_bytes(),
            Some(Encoder::Arrow(_) | Encoder::Excel(_)) | None => 0,
        }
    }

    /// Writes what remains, with the header if there were no rows, and gives a file its name.
    pub fn finish(mut self) -> Result<Written> {
        let bytes = match self.encoder.take().ok_or(OutputError::Abandoned)? {
            Encoder::Text(text) => text.finish(),
            Encoder::Parquet(parquet) => {
                parquet.into_file().and_then(|file| file.finish(None)).map(|sink| sink.get_ref().bytes)
            }
            Encoder::Arrow(arrow) => arrow.finish(),
            Encoder::Excel(workbook) => workbook.finish(),
        };
        let bytes = bytes.map_err(|error| self.locate(error))?;
        self.file.map(OutputFile::commit).transpose()?;
        Ok(Written { rows: self.rows, bytes })
    }

    fn attempt(&mut self, action: impl FnOnce(&mut Encoder) -> Result<()>) -> Result<()> {
        action(self.encoder.as_mut().ok_or(OutputError::Abandoned)?).map_err(|error| {
            self.encoder = None;
            self.locate(error)
        })
    }

    fn locate(&self, error: OutputError) -> OutputError {
        match &self.file {
            Some(file) if file.path() != Path::new("-") => error.at(file.path()),
            _ => error,
        }
    }
}
