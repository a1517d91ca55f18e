//! Writes one staged Parquet file.

use std::io;

use arrow::array::RecordBatch;
use parquet::arrow::ArrowWriter;
use parquet::errors::ParquetError;

use super::checksum::Summing;
use super::encoding::properties;
use super::folder::{Folder, NewFile};
use super::keys::RangeTracker;
use super::manifest::Chunk;
use super::staged::{Purpose, Staged};
use super::transaction::STAGING;
use super::{Result, StoreError};

pub struct ChunkWriter {
    writer: ArrowWriter<Summing<NewFile>>,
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
        let schema = sample.schema();
        let index = if let Purpose::Chunk { index } = purpose { index.as_slice() } else { &[] };
        Ok(Self {
            ranges: index.iter().map(|&key| (key, RangeTracker::default())).collect(),
            writer: ArrowWriter::try_new(
                Summing::new(folder.new_file(STAGING, ".staged")?),
                super::schema::stored(&schema)?,
                Some(properties(sample, purpose)?),
            )?,
            is_draft: matches!(purpose, Purpose::Draft),
            shown: folder.to_string(),
        })
    }

    /// `batch` must not be empty.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.ranges.iter_mut().try_for_each(|(key, range)| range.update(batch.column(*key)))?;
        self.writer.write(batch).map_err(|error| located(error, &self.shown))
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
        let summing = self.writer.into_inner().map_err(|error| located(error, &self.shown))?;
        let (file, bytes, checksum) = summing.finish();
        let keys = self.ranges.into_iter().map(|(_, range)| range.finish()).collect::<Result<_, _>>()?;
        Ok(move || {
            let synced = if self.is_draft { Ok(()) } else { file.sync() };
            let name = synced.and_then(|()| file.keep()).map_err(StoreError::io(&self.shown))?;
            let rows = row_groups.iter().map(|&(_, rows)| rows).sum();
            Ok(Staged { chunk: Chunk { name, rows, bytes, checksum, keys }, row_groups })
        })
    }
}
