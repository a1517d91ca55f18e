//! One field in one row group, as the threads that encode it share it.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::ArrayRef;
use arrow::datatypes::{FieldRef, Schema};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression as Codec;
use parquet::column::page::CompressedPage;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedRowGroupWriter;
use parquet::schema::types::ColumnDescPtr;

use super::super::Result;
use super::super::portable::for_parquet;
use super::super::turns::Turns;
use super::super::workers::Job;
use super::flat::{self, Flat};

/// How much of its buffer a thread keeps from one page to the next.
const KEPT_BODY_BYTES: usize = 2 << 20;

/// What is the same in every row group.
pub(super) struct Column {
    field: FieldRef,
    /// Its first leaf, which is its only one unless it is nested.
    leaf: ColumnDescPtr,
    codec: Codec,
    /// The `parquet` crate's encoders, for a field that is not [`Flat`].
    stock: Option<ArrowRowGroupWriterFactory>,
    /// The memory of the whole file's unfinished row groups.
    held_bytes: Arc<AtomicUsize>,
}

/// Values are encoded in turn. Their pages are then compressed side by side, and listed in turn again.
pub(super) struct Chunk {
    column: Arc<Column>,
    encoder: Turns<Encoder>,
    pages: Turns<Vec<CompressedPage>>,
}

#[derive(Default)]
struct Encoder {
    flat: Option<Flat>,
    leaves: Vec<ArrowColumnWriter>,
    counted_bytes: usize,
}

impl Column {
    pub fn new(
        field: FieldRef,
        leaf: ColumnDescPtr,
        properties: &WriterProperties,
        held_bytes: Arc<AtomicUsize>,
    ) -> Result<Arc<Self>> {
        let stock = Flat::new(field.data_type(), &leaf).is_none().then(|| {
            let alone = Arc::new(Schema::new([field.clone()]));
            ArrowWriter::try_new(io::sink(), alone, Some(properties.clone()))?.into_serialized_writer()
        });
        let (stock, codec) = (stock.transpose()?.map(|it| it.1), properties.compression(leaf.path()));
        Ok(Arc::new(Self { field, leaf, codec, stock, held_bytes }))
    }

    pub fn start(self: &Arc<Self>) -> Result<Chunk> {
        let leaves =
            self.stock.as_ref().map(|it| it.create_column_writers(0)).transpose()?.unwrap_or_default();
        let encoder =
            Encoder { flat: Flat::new(self.field.data_type(), &self.leaf), leaves, counted_bytes: 0 };
        Ok(Chunk { column: self.clone(), encoder: Turns::new(encoder), pages: Turns::new(Vec::new()) })
    }
}

impl Chunk {
    /// The job that adds the rows of `arrays`.
    pub fn add(&mut self, arrays: Vec<ArrayRef>) -> Job {
        let (column, encoder, pages) = (self.column.clone(), self.encoder.ticket(), self.pages.ticket());
        Box::new(move |body| {
            let arrays = arrays.into_iter().map(|array| for_parquet(&array, &column.field));
            let arrays = arrays.collect::<Result<Vec<_>>>()?;
            let encoding = encoder.last(|encoder| {
                let encoding = encoder.flat.as_mut().map(|flat| flat.encode(&arrays, body)).transpose()?;
                for array in arrays.iter().filter(|_| encoding.is_none()) {
                    for (writer, leaf) in encoder.leaves.iter_mut().zip(compute_leaves(&column.field, array)?)
                    {
                        writer.write(&leaf)?;
                    }
                }
                let held = encoder.leaves.iter().map(ArrowColumnWriter::memory_size);
                let held = held.chain(encoder.flat.iter().map(Flat::held_bytes)).sum();
                column.held_bytes.fetch_add(held, Relaxed);
                column.held_bytes.fetch_sub(std::mem::replace(&mut encoder.counted_bytes, held), Relaxed);
                Ok(encoding)
            })?;
            let rows = arrays.into_iter().map(|array| array.len()).sum();
            let page = encoding.map(|encoding| flat::page(body, rows, encoding, column.codec)).transpose()?;
            body.clear();
            body.shrink_to(KEPT_BODY_BYTES);
            column.held_bytes.fetch_add(page.iter().map(CompressedPage::memory_usage).sum(), Relaxed);
            pages.last(|pages| {
                pages.extend(page);
                Ok(())
            })
        })
    }

    /// What appends it to a row group, once all its rows have been added.
    pub fn end<W: Write + Send>(
        mut self,
    ) -> impl FnOnce(&mut SerializedRowGroupWriter<W>) -> Result<()> + Send {
        let (column, encoder, pages) = (self.column, self.encoder.ticket(), self.pages.ticket());
        move |group| {
            let encoder = encoder.last(|encoder| Ok(std::mem::take(encoder)))?;
            let pages = pages.last(|pages| Ok(std::mem::take(pages)))?;
            let held = encoder.counted_bytes + pages.iter().map(CompressedPage::memory_usage).sum::<usize>();
            if let Some(flat) = encoder.flat {
                flat.close(pages, column.leaf.clone(), column.codec, group)?;
            }
            for leaf in encoder.leaves {
                leaf.close()?.append_to_row_group(group)?;
            }
            column.held_bytes.fetch_sub(held, Relaxed);
            Ok(())
        }
    }
}
