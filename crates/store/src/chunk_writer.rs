//! Writes one staged Parquet file.

use std::io;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use chunkmill_output::portable::{for_parquet, to_parquet};
use parquet::arrow::ArrowWriter;
use parquet::errors::ParquetError;

use super::checksum::ChecksumWriter;
use super::encoding::properties;
use super::folder::{Folder, NewFile};
use super::keys::RangeTracker;
use super::manifest::Chunk;
use super::staged::{Purpose, Staged};
use super::transaction::STAGING;
use super::{Result, StoreError};

pub struct ChunkWriter {
    writer: ArrowWriter<ChecksumWriter<NewFile>>,
    /// As the file declares it.
    schema: SchemaRef,
    ranges: Vec<(usize, RangeTracker)>,
    is_draft: bool,
    shown: String,
}

/// Names the place in an error of the disk, which Parquet hands back wrapped.
fn located(error: ParquetError, shown: &str) -> StoreError {
    match error {
        ParquetError::External(cause) => match cause.downcast::<io::Error>() {
            Ok(cause) => StoreError::io(shown)(*cause),
            Err(other) => ParquetError::External(other).into(),
        },
        other => other.into(),
    }
}

impl ChunkWriter {
    /// Starts a file for rows like those of `sample`.
    pub fn create(folder: &Folder, sample: &RecordBatch, purpose: &Purpose) -> Result<Self> {
        let stored = super::schema::stored(&sample.schema())?;
        let schema =
            Arc::new(Schema::new(stored.fields().iter().map(|it| to_parquet(it)).collect::<Vec<_>>()));
        let index = if let Purpose::Chunk { index } = purpose { index.as_slice() } else { &[] };
        Ok(Self {
            ranges: index.iter().map(|&key| (key, RangeTracker::default())).collect(),
            writer: ArrowWriter::try_new(
                ChecksumWriter::new(folder.new_file(STAGING, ".staged")?),
                schema.clone(),
                Some(properties(sample, purpose)?),
            )?,
            schema,
            is_draft: matches!(purpose, Purpose::Draft),
            shown: folder.to_string(),
        })
    }

    /// `batch` must not be empty.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.ranges.iter_mut().try_for_each(|(key, range)| range.update(batch.column(*key)))?;
        let columns =
            batch.columns().iter().zip(self.schema.fields()).map(|(array, field)| for_parquet(array, field));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let fields = columns.iter().map(|array| Field::new("", array.data_type().clone(), true));
        let batch = RecordBatch::try_new(Arc::new(Schema::new(fields.collect::<Vec<_>>())), columns)?;
        self.writer.write(&batch).map_err(|error| located(error, &self.shown))
    }

    /// The memory that ending the row group would free.
    pub fn buffered_bytes(&self) -> usize {
        self.writer.memory_size()
    }

    pub fn written_bytes(&self) -> u64 {
        self.writer.bytes_written() as u64
    }

    pub fn end_row_group(&mut self) -> Result<()> {
        self.writer.flush().map_err(|error| located(error, &self.shown))
    }

    /// Writes the footer. The returned function waits for the disk.
    pub fn finish(mut self) -> Result<impl FnOnce() -> Result<Staged> + Send + 'static> {
        self.end_row_group()?;
        let groups = self.writer.flushed_row_groups().iter();
        let row_groups: Vec<_> =
            groups.map(|group| (group.column(0).byte_range().0, group.num_rows() as u64)).collect();
        self.writer.sync().map_err(StoreError::io(&self.shown))?;
        let blocks = self.writer.inner_mut().end_data();
        self.writer.append_key_value_metadata(blocks);
        let checksummed = self.writer.into_inner().map_err(|error| located(error, &self.shown))?;
        let (file, bytes, checksum) = checksummed.finish();
        let keys = self.ranges.into_iter().map(|(_, range)| range.finish()).collect::<Result<_, _>>()?;
        Ok(move || {
            let synced = if self.is_draft { Ok(()) } else { file.sync() };
            let name = synced.and_then(|()| file.keep()).map_err(StoreError::io(&self.shown))?;
            let rows = row_groups.iter().map(|&(_, rows)| rows).sum();
            Ok(Staged { chunk: Chunk { name, rows, bytes, checksum, keys }, row_groups })
        })
    }
}
