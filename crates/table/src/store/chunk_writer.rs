//! Writes one staged Parquet file.

use std::io;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::errors::ParquetError;
use serde::{Deserialize, Serialize};

use super::StoreError;
use super::checksum::Summing;
use super::encoding::properties;
use super::folder::{Folder, NewFile};
use super::keys::RangeTracker;
use super::manifest::Chunk;
use super::transaction::STAGING;
use crate::output::OutputOptions;

/// What a staged file is for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Purpose {
    /// To become a chunk. The rows arrive sorted by the columns at these positions.
    Chunk { index: Vec<usize> },
    /// To be read once more and removed: quick to write, and not synced.
    Draft,
    /// To become a file of sharded output.
    Shard(OutputOptions),
}

/// A finished file in the staging folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Staged {
    pub chunk: Chunk,
    /// For each row group, its first byte and its number of rows.
    pub row_groups: Vec<(u64, u64)>,
}

pub(super) struct ChunkWriter {
    writer: ArrowWriter<Summing<NewFile>>,
    ranges: Vec<(usize, RangeTracker)>,
    is_draft: bool,
    shown: String,
}

/// Names the place in an error of the disk, which Parquet hands back wrapped.
fn located(error: ParquetError, shown: &str) -> DataFusionError {
    match error {
        ParquetError::External(cause) => match cause.downcast::<io::Error>() {
            Ok(cause) => StoreError::io(shown)(*cause).into(),
            Err(other) => DataFusionError::External(other),
        },
        other => other.into(),
    }
}

impl ChunkWriter {
    /// Starts a file for rows like those of `sample`.
    pub fn create(folder: &Folder, sample: &RecordBatch, purpose: &Purpose) -> Result<Self> {
        let schema = sample.schema();
        let index = if let Purpose::Chunk { index } = purpose { index.as_slice() } else { &[] };
        let ranges = index.iter().map(|&key| Ok((key, RangeTracker::new(schema.field(key).data_type())?)));
        Ok(Self {
            ranges: ranges.collect::<Result<_>>()?,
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
        let keys = self.ranges.into_iter().map(|(_, range)| range.finish()).collect::<Result<_>>()?;
        Ok(move || {
            let synced = if self.is_draft { Ok(()) } else { file.sync() };
            let name = synced.and_then(|()| file.keep()).map_err(StoreError::io(&self.shown))?;
            let rows = row_groups.iter().map(|&(_, rows)| rows).sum();
            Ok(Staged { chunk: Chunk { name, rows, bytes, checksum, keys }, row_groups })
        })
    }
}
