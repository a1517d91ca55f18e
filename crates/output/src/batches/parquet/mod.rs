//! Writes Parquet, for files and for the chunks of stores.
//!
//! Rows are gathered until they fill a page, and each `column` of a page is a job for any thread. We encode `flat`
//! columns, which are `numbers` and `texts`, ourselves. The `parquet` crate encodes the others, and the parts of the
//! `file`'s footer.

mod column;
mod dictionary;
mod file;
mod flat;
mod numbers;
mod packing;
mod texts;

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use column::{Chunk, Column};
pub use file::ParquetFile;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression as Codec;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::portable::{portable, to_parquet};
use super::shared::{data_bytes, unique_names};
use super::turns::Turns;
use super::workers::Workers;
use super::{Compression, OutputError, OutputOptions, Result};

const MAX_ROW_GROUP_ROWS: usize = 1 << 20;
/// A row group with fewer rows goes on until its encoded pages fill the buffer, since each group adds to the footer.
const AMPLE_GROUP_ROWS: usize = 100_000;
/// A page ends with the batch that takes it to this many rows.
const PAGE_ROWS: usize = 12_000;
/// For the `parquet` crate's dictionaries. A column with more distinct values gains little from one.
const MAX_DICTIONARY_BYTES: usize = 256 << 10;
/// What the description of one column of one row group takes in a reader's memory.
const FOOTER_ENTRY_BYTES: usize = 1 << 10;
/// A row group of many columns takes the whole buffer rather than half, to be this many times its part of the footer.
const GROUP_TO_FOOTER: usize = 64;

/// How a Parquet file is laid out, and what may be spent on it.
#[derive(Clone, Copy, Debug)]
pub struct ParquetLayout {
    /// That of the pages.
    pub codec: Codec,
    /// The most rows in a row group.
    pub group_rows: usize,
    /// How many encode.
    pub threads: usize,
    /// About the most memory to hold, besides the footer.
    pub buffer_bytes: usize,
}

impl From<&OutputOptions> for ParquetLayout {
    fn from(options: &OutputOptions) -> Self {
        let codec = match options.compression {
            None => Codec::SNAPPY,
            Some(Compression::Gzip) => Codec::GZIP(Default::default()),
            Some(Compression::Zstd) => Codec::ZSTD(Default::default()),
        };
        Self {
            codec,
            group_rows: MAX_ROW_GROUP_ROWS,
            threads: options.threads,
            buffer_bytes: options.buffer_bytes,
        }
    }
}

/// Writes one Parquet file to `W`.
pub struct ParquetWriter<W: Write> {
    layout: ParquetLayout,
    columns: Vec<Arc<Column>>,
    page: Gathered,
    group: RowGroup,
    /// What the unfinished row groups hold.
    held_bytes: Arc<AtomicUsize>,
    /// What is kept of the finished ones, for the footer.
    kept_bytes: Arc<AtomicUsize>,
    footer_bytes: usize,
    leaves: usize,
    workers: Workers,
    file: Turns<Option<ParquetFile<W>>>,
}

/// The rows of the next page.
#[derive(Default)]
struct Gathered {
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
    /// With what the batches share with others, and so keep in memory.
    kept_bytes: usize,
}

#[derive(Default)]
struct RowGroup {
    chunks: Vec<Chunk>,
    rows: usize,
    /// Before encoding.
    bytes: usize,
}

impl<W: Write + Send + 'static> ParquetWriter<W> {
    /// Starts a file for batches of `schema`.
    pub fn new(sink: W, schema: &Schema, layout: ParquetLayout) -> Result<Self> {
        // The parquet crate panics on unions.
        if let Some(field) =
            schema.flattened_fields().iter().find(|field| matches!(field.data_type(), DataType::Union(..)))
        {
            let name = field.name();
            return Err(OutputError::Encode(format!(
                "Parquet cannot hold the mixed types of '{name}'; cast it to text"
            )));
        }
        let fields = schema.fields().iter().zip(unique_names(schema)).map(|(field, name)| {
            let field =
                Field::new(name, portable(field.data_type()), true).with_metadata(field.metadata().clone());
            Arc::new(to_parquet(&field))
        });
        let stored =
            Arc::new(Schema::new_with_metadata(fields.collect::<Vec<_>>(), schema.metadata().clone()));
        let properties = WriterProperties::builder()
            .set_compression(layout.codec)
            .set_dictionary_page_size_limit(MAX_DICTIONARY_BYTES)
            .set_write_batch_size(PAGE_ROWS)
            // Indexes of pages would stay in memory until the footer is written, and no checksum of a store covers them.
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .build();
        // This one works out the file's schema, and the key that restores Arrow's types.
        let (model, _) = ArrowWriter::try_new(io::sink(), stored.clone(), Some(properties.clone()))?
            .into_serialized_writer()?;
        let (leaves, held_bytes) = (Arc::new(model.schema_descr().clone()), Arc::<AtomicUsize>::default());
        let firsts = (0..leaves.num_columns()).map(|leaf| (leaves.get_column_root_idx(leaf), leaf));
        let columns = firsts.collect::<Vec<_>>();
        let columns = columns.chunk_by(|a, b| a.0 == b.0).map(|of_field| {
            let (field, leaf) = of_field[0];
            Column::new(stored.fields()[field].clone(), leaves.column(leaf), &properties, held_bytes.clone())
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        Ok(Self {
            workers: Workers::new(
                layout.threads,
                4 * columns.len().max(layout.threads),
                layout.buffer_bytes / 4,
            ),
            leaves: leaves.num_columns(),
            layout,
            columns,
            page: Gathered::default(),
            group: RowGroup::default(),
            held_bytes,
            kept_bytes: Arc::default(),
            footer_bytes: 0,
            file: Turns::new(Some(ParquetFile::new(sink, leaves, model.properties().clone())?)),
        })
    }

    /// Adds rows.
    pub fn write(&mut self, batch: RecordBatch) -> Result<()> {
        let mut next = Some(batch);
        while let Some(batch) = next.take().filter(|batch| batch.num_rows() > 0) {
            let room = self.layout.group_rows - self.group.rows - self.page.rows;
            let rows = batch.num_rows().min(room).min(2 * PAGE_ROWS);
            let rest = (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
            // Even a slice takes time for each column, and a wide batch has few rows.
            let now = if rest.is_some() { batch.slice(0, rows) } else { batch };
            next = rest;
            self.page.rows += rows;
            self.page.bytes += data_bytes(&now);
            self.page.kept_bytes += now.get_array_memory_size();
            self.page.batches.push(now);
            if rows == room
                || self.page.rows >= PAGE_ROWS
                || self.page.kept_bytes >= self.layout.buffer_bytes / 2
            {
                self.end_page()?;
                if rows == room || self.is_group_full()? {
                    self.end_group()?;
                }
            }
        }
        Ok(())
    }

    /// The memory that it holds now.
    pub fn buffered_bytes(&self) -> usize {
        let groups = self.held_bytes.load(Relaxed) + self.kept_bytes.load(Relaxed);
        self.page.bytes + groups + self.workers.buffered_bytes()
    }

    /// About the memory that the footer so far will take in a reader.
    pub fn footer_bytes(&self) -> usize {
        self.footer_bytes
    }

    /// The size of the row groups that have ended, once they are written.
    pub fn written_bytes(&mut self) -> Result<u64> {
        self.file.ticket().last(|file| Ok(file.as_ref().map_or(0, ParquetFile::written_bytes)))
    }

    /// Writes all rows, and returns the file, which lacks only its footer.
    pub fn into_file(mut self) -> Result<ParquetFile<W>> {
        self.end_page()?;
        self.end_group()?;
        self.workers.drain()?;
        self.file.ticket().last(|file| file.take().ok_or(OutputError::Abandoned))
    }

    fn is_group_full(&self) -> Result<bool> {
        let buffer = self.layout.buffer_bytes;
        let room = (self.leaves * FOOTER_ENTRY_BYTES * GROUP_TO_FOOTER).clamp(buffer / 2, buffer);
        if self.group.bytes < room || self.group.rows >= AMPLE_GROUP_ROWS {
            return Ok(self.group.bytes >= room);
        }
        // Where a group ends must not depend on how far the other threads have got.
        self.workers.drain()?;
        Ok(self.held_bytes.load(Relaxed) >= room)
    }

    fn end_page(&mut self) -> Result<()> {
        let Gathered { batches, rows: rows @ 1.., bytes, .. } = std::mem::take(&mut self.page) else {
            return Ok(());
        };
        if self.group.rows == 0 {
            self.group.chunks = self.columns.iter().map(Column::start).collect::<Result<_>>()?;
        }
        (self.group.rows, self.group.bytes) = (self.group.rows + rows, self.group.bytes + bytes);
        for (position, chunk) in self.group.chunks.iter_mut().enumerate() {
            let arrays = batches.iter().map(|batch| batch.column(position).clone()).collect();
            self.workers.submit(bytes / self.columns.len(), chunk.add(arrays))?;
        }
        // Huge values are in memory several times over while they are encoded, so the next must wait.
        if bytes > self.layout.buffer_bytes / 4 {
            self.workers.drain()?;
        }
        Ok(())
    }

    fn end_group(&mut self) -> Result<()> {
        let RowGroup { chunks, rows: 1.., .. } = std::mem::take(&mut self.group) else { return Ok(()) };
        let (chunks, ticket): (Vec<_>, _) =
            (chunks.into_iter().map(Chunk::end).collect(), self.file.ticket());
        self.footer_bytes += self.leaves * FOOTER_ENTRY_BYTES;
        let kept_bytes = self.kept_bytes.clone();
        let job = move |_: &mut Vec<u8>| {
            ticket.last(|file| {
                let file = file.as_mut().ok_or(OutputError::Abandoned)?;
                let kept = file.append(|group| chunks.into_iter().try_for_each(|append| append(group)))?;
                kept_bytes.fetch_add(kept, Relaxed);
                Ok(())
            })
        };
        // Weighing it holds the next group back while a slow destination takes this one.
        self.workers.submit(self.layout.buffer_bytes / 8, Box::new(job))
    }
}
