//! The pages of one column of a row group. Each counts as memory from before it is read until it is dropped.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::metadata::ColumnChunkMetaData;

use super::ParquetFile;
use super::codec::inflate;
use super::header::{Flaw, Header, Kind};
use crate::decode::parquet::unsound;
use crate::decode::{Allowance, Held};

pub(super) const WHAT: &str = "holding its pages";
/// Most headers are shorter.
const HEADER_BYTES: u64 = 512;

/// A page that has not been read, but for its header.
#[derive(Clone)]
pub(super) struct Page {
    pub header: Header,
    start: u64,
}

pub(super) struct Pages {
    file: Arc<ParquetFile>,
    pub allowance: Arc<Allowance>,
    compression: Compression,
    /// The bytes whose headers are yet to be seen.
    rest: Range<u64>,
    /// How much is read at once.
    ahead: u64,
    /// What was read last, and where it starts.
    window: (u64, Bytes),
}

struct Counted {
    bytes: Bytes,
    _held: Held,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

fn counted(bytes: impl Into<Bytes>, held: Held) -> Bytes {
    Bytes::from_owner(Counted { bytes: bytes.into(), _held: held })
}

impl Pages {
    pub fn new(
        file: &Arc<ParquetFile>,
        chunk: &ColumnChunkMetaData,
        ahead: u64,
        allowance: &Arc<Allowance>,
    ) -> io::Result<Self> {
        // Some writers give 0 for no dictionary, and some for no data.
        let offsets = [chunk.dictionary_page_offset().unwrap_or(0), chunk.data_page_offset()];
        let start = offsets.into_iter().filter(|&offset| offset > 0).min().unwrap_or(0) as u64;
        let length =
            u64::try_from(chunk.compressed_size()).map_err(|_| unsound("a column's size is negative"))?;
        Ok(Self {
            file: file.clone(),
            allowance: allowance.clone(),
            compression: chunk.compression(),
            rest: start..start + length,
            ahead,
            window: (0, Bytes::new()),
        })
    }

    /// Reads the first bytes of several columns of a file side by side.
    pub fn fetch_starts(mut columns: Vec<&mut Self>) -> io::Result<()> {
        let start = |pages: &&mut Self| pages.rest.start..pages.rest.end.min(pages.rest.start + pages.ahead);
        let ranges: Vec<_> = columns.iter().map(start).collect();
        let Some(first) = columns.first() else { return Ok(()) };
        let held = ranges.iter().map(|range| first.allowance.count(WHAT, range.end - range.start));
        let held = held.collect::<io::Result<Vec<_>>>()?;
        let fetched = first.file.read(&ranges)?;
        for ((pages, bytes), held) in columns.iter_mut().zip(fetched).zip(held) {
            pages.window = (pages.rest.start, counted(bytes, held));
        }
        Ok(())
    }

    pub fn held_bytes(&self) -> usize {
        self.window.1.len()
    }

    pub fn release(&mut self) {
        self.window.1 = Bytes::new();
    }

    fn fetch(&self, range: Range<u64>) -> io::Result<Bytes> {
        let held = self.allowance.count(WHAT, range.end - range.start)?;
        Ok(counted(self.file.read(&[range])?.remove(0), held))
    }

    fn in_window(&self, range: &Range<u64>) -> Option<Bytes> {
        let (start, bytes) = &self.window;
        let (from, to) = (range.start.checked_sub(*start)? as usize, (range.end - start) as usize);
        (to <= bytes.len()).then(|| bytes.slice(from..to))
    }

    /// Reads on past `range`, to the next header at least.
    fn read_ahead(&mut self, range: Range<u64>) -> io::Result<Bytes> {
        self.release();
        let end = (range.end + HEADER_BYTES).max(range.start + self.ahead).min(self.rest.end);
        let mut bytes = self.fetch(range.start..end)?;
        let wanted = bytes.slice(..(range.end - range.start) as usize);
        // A large page goes as soon as it is inflated.
        self.window = if end - range.start > self.ahead {
            (range.end, Bytes::copy_from_slice(&bytes.split_off(wanted.len())))
        } else {
            (range.start, bytes)
        };
        Ok(wanted)
    }

    /// The next page that has values.
    pub fn next(&mut self) -> io::Result<Option<Page>> {
        let mut length = HEADER_BYTES;
        while !self.rest.is_empty() {
            let range = self.rest.start..self.rest.end.min(self.rest.start + length);
            let bytes = match self.in_window(&range) {
                Some(bytes) => bytes,
                // On a disk, a page that is passed over costs only its header.
                None if !self.file.is_remote() && self.rest.end - range.start > self.ahead => {
                    self.fetch(range.clone())?
                }
                None => self.read_ahead(range.clone())?,
            };
            match Header::parse(&bytes) {
                Ok((header, header_bytes)) => {
                    let start = range.start + header_bytes as u64;
                    self.rest.start = start + header.stored_bytes as u64;
                    if self.rest.start > self.rest.end {
                        return Err(unsound("a page ends after its column"));
                    }
                    if !matches!(header.kind, Kind::Other) {
                        return Ok(Some(Page { header, start }));
                    }
                }
                Err(Flaw::Short) if range.end < self.rest.end => length *= 8,
                Err(_) => return Err(unsound("a page's header is malformed")),
            }
        }
        Ok(None)
    }

    /// A page's levels and values.
    pub fn load(&mut self, Page { header, start }: &Page) -> io::Result<Bytes> {
        let range = *start..start + header.stored_bytes as u64;
        let (levels, is_compressed) = match header.kind {
            Kind::V2 { definition_bytes, repetition_bytes, is_compressed, .. } => {
                (definition_bytes + repetition_bytes, is_compressed)
            }
            _ => (0, true),
        };
        if levels > header.stored_bytes.min(header.inflated_bytes) {
            return Err(unsound("a page is shorter than its levels"));
        }
        let is_compressed = is_compressed && self.compression != Compression::UNCOMPRESSED;
        let held =
            self.allowance.count(WHAT, if is_compressed { header.inflated_bytes as u64 } else { 0 })?;
        let stored = self.in_window(&range).map_or_else(|| self.read_ahead(range), Ok)?;
        if header.checksum.is_some_and(|checksum| checksum != crc32fast::hash(&stored)) {
            return Err(unsound("a page misses its checksum"));
        }
        if !is_compressed {
            return Ok(stored);
        }
        let mut page = stored[..levels].to_vec();
        inflate(self.compression, &stored[levels..], header.inflated_bytes - levels, &mut page)?;
        Ok(counted(page, held))
    }
}
