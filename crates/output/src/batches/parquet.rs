//! Writes Parquet, with the columns of a row group encoded side by side.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression as Codec;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use super::portable::{for_parquet, portable, to_parquet};
use super::shared::{Sink, data_bytes, unique_names};
use super::turns::Turns;
use super::workers::Workers;
use super::{Compression, OutputError, OutputOptions, Result};

const MAX_ROW_GROUP_ROWS: usize = 1 << 20;
/// A column with more distinct values gains little from a dictionary, and hashing them is slow.
const MAX_DICTIONARY_BYTES: usize = 256 << 10;

pub(crate) struct ParquetWriter {
    fields: Vec<FieldRef>,
    /// The field that each of Parquet's leaf columns belongs to.
    leaf_fields: Vec<usize>,
    factory: ArrowRowGroupWriterFactory,
    group: Option<RowGroup>,
    groups_started: usize,
    max_group_bytes: usize,
    /// What the column writers of unfinished row groups hold.
    encoded_bytes: Arc<AtomicUsize>,
    workers: Workers,
    file: Turns<SerializedFileWriter<Sink>>,
}

struct RowGroup {
    columns: Vec<Turns<Column>>,
    rows: usize,
    /// Counted before encoding, so that where groups end does not depend on the threads' timing.
    bytes: usize,
}

/// The writers of one field's leaves.
#[derive(Default)]
struct Column {
    leaves: Vec<ArrowColumnWriter>,
    counted_bytes: usize,
}

impl ParquetWriter {
    pub(crate) fn new(sink: Sink, schema: &Schema, options: &OutputOptions) -> Result<Self> {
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
        let fields: Vec<_> = fields.collect();
        let properties = WriterProperties::builder()
            .set_compression(match options.compression {
                None => Codec::SNAPPY,
                Some(Compression::Gzip) => Codec::GZIP(Default::default()),
                Some(Compression::Zstd) => Codec::ZSTD(Default::default()),
            })
            .set_dictionary_page_size_limit(MAX_DICTIONARY_BYTES)
            // Indexes of pages would stay in memory until the footer is written.
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .build();
        let stored = Arc::new(Schema::new_with_metadata(fields.clone(), schema.metadata().clone()));
        let (file, factory) =
            ArrowWriter::try_new(sink, stored, Some(properties))?.into_serialized_writer()?;
        let leaves = file.schema_descr();
        Ok(Self {
            leaf_fields: (0..leaves.num_columns()).map(|leaf| leaves.get_column_root_idx(leaf)).collect(),
            factory,
            group: None,
            groups_started: 0,
            max_group_bytes: options.buffer_bytes / 2,
            encoded_bytes: Arc::default(),
            workers: Workers::new(
                options.threads,
                4 * fields.len().max(options.threads),
                options.buffer_bytes / 4,
            ),
            file: Turns::new(file),
            fields,
        })
    }

    pub(crate) fn write(&mut self, batch: RecordBatch) -> Result<()> {
        let mut group = match self.group.take() {
            Some(group) => group,
            None => self.start_group()?,
        };
        let bytes = data_bytes(&batch);
        for ((field, array), column) in self.fields.iter().zip(batch.columns()).zip(&mut group.columns) {
            let (field, array, ticket) = (Arc::clone(field), Arc::clone(array), column.ticket());
            let total = Arc::clone(&self.encoded_bytes);
            let job = move |_: &mut Vec<u8>| ticket.last(|column| column.write(&field, array, &total));
            self.workers.submit(bytes / self.fields.len(), Box::new(job))?;
        }
        group.rows += batch.num_rows();
        group.bytes += bytes;
        if group.rows >= MAX_ROW_GROUP_ROWS || group.bytes >= self.max_group_bytes {
            return self.end_group(group);
        }
        self.group = Some(group);
        Ok(())
    }

    /// Returns the number of bytes written in all.
    pub(crate) fn finish(mut self) -> Result<u64> {
        if let Some(group) = self.group.take() {
            self.end_group(group)?;
        }
        self.workers.drain()?;
        self.file.ticket().last(|file| {
            file.finish()?;
            Ok(file.inner().bytes)
        })
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        self.encoded_bytes.load(Relaxed) + self.workers.buffered_bytes()
    }

    fn start_group(&mut self) -> Result<RowGroup> {
        let mut columns: Vec<_> = self.fields.iter().map(|_| Column::default()).collect();
        let leaves = self.factory.create_column_writers(self.groups_started)?;
        for (leaf, &field) in leaves.into_iter().zip(&self.leaf_fields) {
            columns[field].leaves.push(leaf);
        }
        self.groups_started += 1;
        Ok(RowGroup { columns: columns.into_iter().map(Turns::new).collect(), rows: 0, bytes: 0 })
    }

    fn end_group(&mut self, mut group: RowGroup) -> Result<()> {
        let columns: Vec<_> = group.columns.iter_mut().map(Turns::ticket).collect();
        let (ticket, total) = (self.file.ticket(), Arc::clone(&self.encoded_bytes));
        let job = move |_: &mut Vec<u8>| {
            ticket.last(|file| {
                let mut row_group = file.next_row_group()?;
                for column in columns {
                    let column = column.last(|column| Ok(std::mem::take(column)))?;
                    for leaf in column.leaves {
                        leaf.close()?.append_to_row_group(&mut row_group)?;
                    }
                    total.fetch_sub(column.counted_bytes, Relaxed);
                }
                row_group.close()?;
                Ok(())
            })
        };
        // Weighing it holds the next group back while a slow destination takes this one.
        self.workers.submit(self.max_group_bytes / 4, Box::new(job))
    }
}

impl Column {
    fn write(&mut self, field: &Field, array: ArrayRef, total: &AtomicUsize) -> Result<()> {
        let array = for_parquet(&array, field)?;
        for (writer, leaf) in self.leaves.iter_mut().zip(compute_leaves(field, &array)?) {
            writer.write(&leaf)?;
        }
        let held = self.leaves.iter().map(ArrowColumnWriter::memory_size).sum();
        total.fetch_add(held, Relaxed);
        total.fetch_sub(std::mem::replace(&mut self.counted_bytes, held), Relaxed);
        Ok(())
    }
}
