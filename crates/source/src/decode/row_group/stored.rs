//! A Parquet file that is open for reading its pages.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use chunkmill_scan::Input;
use chunkmill_store::checksum::CheckedFile;
use chunkmill_store::ranges::Ranges;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderMetadata;

use crate::decode::parquet::mended;

pub struct ParquetFile {
    pub footer: ArrowReaderMetadata,
    /// For each field of the footer's schema, its columns in the file.
    pub leaves: Vec<Range<usize>>,
    bytes: Stored,
}

enum Stored {
    Plain(Ranges),
    Chunk(CheckedFile),
}

impl ParquetFile {
    pub fn plain(input: &Input, footer: ArrowReaderMetadata) -> io::Result<Arc<Self>> {
        Ok(Self::new(footer, Stored::Plain(Ranges::open(input)?)))
    }

    /// A chunk of a store. The errors of its reads hold a `StoreError`.
    pub fn chunk(input: &Input) -> io::Result<Arc<Self>> {
        let (file, footer) = CheckedFile::open(input).map_err(io::Error::other)?;
        Ok(Self::new(mended(footer)?, Stored::Chunk(file)))
    }

    fn new(footer: ArrowReaderMetadata, bytes: Stored) -> Arc<Self> {
        let (columns, mut leaves) = (footer.parquet_schema(), Vec::<Range<usize>>::new());
        for leaf in 0..columns.num_columns() {
            match leaves.last_mut() {
                Some(last)
                    if columns.get_column_root_idx(last.start) == columns.get_column_root_idx(leaf) =>
                {
                    last.end += 1
                }
                _ => leaves.push(leaf..leaf + 1),
            }
        }
        Arc::new(Self { footer, leaves, bytes })
    }

    pub(super) fn is_remote(&self) -> bool {
        match &self.bytes {
            Stored::Plain(file) => file.is_remote(),
            Stored::Chunk(file) => file.is_remote(),
        }
    }

    pub(super) fn read(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        match &self.bytes {
            Stored::Plain(file) => file.read(ranges),
            Stored::Chunk(file) => file.read(ranges).map_err(io::Error::other),
        }
    }
}
