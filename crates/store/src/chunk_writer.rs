//! Writes one staged Parquet file.

use std::io::BufWriter;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use chunkmill_output::{OutputError, ParquetLayout, ParquetWriter};
use parquet::basic::Compression;

use super::checksum::ChecksumWriter;
use super::folder::{Folder, NewFile};
use super::keys::RangeTracker;
use super::manifest::Chunk;
use super::staged::{Purpose, Staged};
use super::transaction::STAGING;
use super::{Result, StoreError};

const ROW_GROUP_ROWS: usize = 128 << 10;
/// A look-up in an index decodes a whole row group, and so does entering a draft in the middle.
const SMALL_ROW_GROUP_ROWS: usize = 32 << 10;
const WRITE_BYTES: usize = 256 << 10;

pub struct ChunkWriter {
    writer: ParquetWriter<ChecksumWriter<BufWriter<NewFile>>>,
    ranges: Vec<(usize, RangeTracker)>,
    is_draft: bool,
    shown: String,
}

/// Names the place in an error of the disk.
pub(crate) fn located(error: impl Into<OutputError>, shown: &str) -> StoreError {
    match error.into() {
        OutputError::Io { cause, .. } => StoreError::io(shown)(cause),
        other => other.into(),
    }
}

impl ChunkWriter {
    /// Starts a file for rows of `schema`, which holds about `buffer_bytes` in memory at most.
    pub fn create(folder: &Folder, schema: &Schema, purpose: &Purpose, buffer_bytes: usize) -> Result<Self> {
        let (index, is_draft) = match purpose {
            Purpose::Chunk { index } => (index.as_slice(), false),
            _ => (&[][..], true),
        };
        let layout = ParquetLayout {
            codec: if is_draft { Compression::UNCOMPRESSED } else { Compression::SNAPPY },
            group_rows: if is_draft || !index.is_empty() { SMALL_ROW_GROUP_ROWS } else { ROW_GROUP_ROWS },
            threads: 1,
            buffer_bytes,
        };
        let (stored, shown) = (super::schema::stored(schema)?, folder.to_string());
        let file = BufWriter::with_capacity(WRITE_BYTES, folder.new_file(STAGING, ".staged")?);
        Ok(Self {
            ranges: index.iter().map(|&key| (key, RangeTracker::default())).collect(),
            writer: ParquetWriter::new(ChecksumWriter::new(file), &stored, layout)
                .map_err(|it| located(it, &shown))?,
            is_draft,
            shown,
        })
    }

    /// `batch` must not be empty.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.ranges.iter_mut().try_for_each(|(key, range)| range.update(batch.column(*key)))?;
        self.writer.write(batch.clone()).map_err(|error| located(error, &self.shown))
    }

    pub fn buffered_bytes(&self) -> usize {
        self.writer.buffered_bytes()
    }

    pub fn footer_bytes(&self) -> usize {
        self.writer.footer_bytes()
    }

    pub fn written_bytes(&mut self) -> Result<u64> {
        self.writer.written_bytes().map_err(|error| located(error, &self.shown))
    }

    /// Writes the footer. The returned function waits for the disk.
    pub fn finish(self) -> Result<impl FnOnce() -> Result<Staged> + Send + 'static> {
        let Self { writer, ranges, is_draft, shown } = self;
        let mut file = writer.into_file().map_err(|error| located(error, &shown))?;
        let row_groups: Vec<_> = file.row_groups().collect();
        let blocks = file.flushed_sink().map_err(StoreError::io(&shown))?.end_data();
        let (file, bytes, checksum) =
            file.finish(Some(blocks)).map_err(|error| located(error, &shown))?.finish();
        let file = file.into_inner().map_err(|error| StoreError::io(&shown)(error.into_error()))?;
        let keys = ranges.into_iter().map(|(_, range)| range.finish()).collect::<Result<_, _>>()?;
        Ok(move || {
            let synced = if is_draft { Ok(()) } else { file.sync() };
            let name = synced.and_then(|()| file.keep()).map_err(StoreError::io(&shown))?;
            let rows = row_groups.iter().map(|&(_, rows)| rows).sum();
            Ok(Staged { chunk: Chunk { name, rows, bytes, checksum, keys, is_loose: false }, row_groups })
        })
    }
}
