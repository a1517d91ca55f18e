//! Checksums that let a query check exactly the bytes that it reads.
//!
//! A chunk is its data followed by its Parquet footer. The footer lists the XXH3 of each block of the data,
//! and the manifest and the chunk's name hold the XXH3 of the footer.

use std::hash::Hasher;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FooterTail, KeyValue, ParquetMetaData, ParquetMetaDataReader};
use twox_hash::XxHash3_64;

use super::StoreError;
use super::folder::Folder;
use super::manifest::{Chunk, parse_chunk_name};
use super::{retired, s3};

const BLOCK: u64 = 32 << 10;
const BLOCKS_KEY: &str = "chunkmill.xxh3.32k";
const VERIFY_STEP: u64 = 128 * BLOCK;

fn hex_digits(checksum: u64) -> String {
    hex::encode(checksum.to_be_bytes())
}

/// Computes the checksums of what passes through it.
pub struct ChecksumWriter<W> {
    inner: W,
    hasher: XxHash3_64,
    /// How many more bytes the current block takes.
    room: u64,
    blocks: String,
    bytes: u64,
}

impl<W> ChecksumWriter<W> {
    pub fn new(inner: W) -> Self {
        Self { inner, hasher: XxHash3_64::new(), room: BLOCK, blocks: String::new(), bytes: 0 }
    }

    fn end_block(&mut self) {
        self.blocks += &hex_digits(std::mem::take(&mut self.hasher).finish());
        self.room = BLOCK;
    }

    /// Returns the entry for the footer, which is all that may follow.
    pub fn end_data(&mut self) -> KeyValue {
        if self.room < BLOCK {
            self.end_block();
        }
        self.room = u64::MAX;
        KeyValue::new(BLOCKS_KEY.to_owned(), std::mem::take(&mut self.blocks))
    }

    /// Returns the writer, the number of bytes and the footer's checksum.
    pub fn finish(self) -> (W, u64, String) {
        (self.inner, self.bytes, hex_digits(self.hasher.finish()))
    }
}

impl<W: Write> Write for ChecksumWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.bytes += written as u64;
        let mut rest = &bytes[..written];
        while !rest.is_empty() {
            let (now, later) = rest.split_at(self.room.min(rest.len() as u64) as usize);
            self.hasher.write(now);
            self.room -= now.len() as u64;
            if self.room == 0 {
                self.end_block();
            }
            rest = later;
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// A chunk, none of whose bytes are handed out unchecked.
pub struct CheckedFile {
    objects: Arc<dyn ObjectStore>,
    location: Path,
    shown: String,
    bytes: u64,
    checksum: String,
    footer: Option<Arc<Footer>>,
    on_read: Box<dyn Fn(usize) + Send + Sync>,
}

struct Footer {
    metadata: Arc<ParquetMetaData>,
    data_bytes: u64,
    blocks: Vec<u8>,
}

impl CheckedFile {
    pub fn new(objects: Arc<dyn ObjectStore>, folder: &Folder, chunk: &Chunk) -> Result<Self, StoreError> {
        Ok(Self {
            objects,
            location: folder.object(&chunk.name)?,
            shown: folder.describe(&chunk.name),
            bytes: chunk.bytes,
            checksum: chunk.checksum.clone(),
            footer: None,
            on_read: Box::new(drop),
        })
    }

    /// A chunk that is known only by its name and size. `on_read` hears how many bytes each read fetches.
    pub fn named(
        objects: Arc<dyn ObjectStore>,
        location: Path,
        bytes: u64,
        on_read: impl Fn(usize) + Send + Sync + 'static,
    ) -> Self {
        let checksum = location.filename().and_then(parse_chunk_name).map_or("", |(_, checksum)| checksum);
        let (shown, checksum) = (format!("/{location}"), checksum.to_owned());
        Self { objects, location, shown, bytes, checksum, footer: None, on_read: Box::new(on_read) }
    }

    fn damaged(&self, cause: impl ToString) -> StoreError {
        StoreError::DamagedChunk { path: self.shown.clone(), cause: cause.to_string() }
    }

    fn unreadable(&self, error: object_store::Error) -> StoreError {
        match error {
            object_store::Error::NotFound { .. } => StoreError::MissingChunk { path: self.shown.clone() },
            other => StoreError::Io { path: self.shown.clone(), cause: s3::explain(other) },
        }
    }

    /// Makes a request for the chunk, which a commit may have retired since its store was opened.
    async fn request<T, F>(&self, request: impl Fn(Path) -> F) -> Result<T, StoreError>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let mut outcome = request(self.location.clone()).await;
        if let Err(object_store::Error::NotFound { .. }) = outcome
            && let Some(retired) = retired::location_of(&self.location)
        {
            outcome = request(retired).await;
        }
        outcome.map_err(|error| self.unreadable(error))
    }

    /// Checks that the file is there and has the right size, without opening it for its rows.
    pub async fn check_size(&self) -> Result<(), StoreError> {
        match self.request(|at| async move { self.objects.head(&at).await }).await?.size {
            size if size == self.bytes => Ok(()),
            size => Err(self.damaged(format_args!("it has {size} bytes, and should have {}", self.bytes))),
        }
    }

    /// Checks every byte, and that the file has `rows` rows.
    pub async fn check_all(mut self, rows: u64) -> Result<(), StoreError> {
        self.check_size().await?;
        let footer = self.footer().await?;
        let found = footer.metadata.file_metadata().num_rows();
        if u64::try_from(found) != Ok(rows) {
            return Err(self.damaged(format_args!("it has {found} rows, and the manifest says {rows}")));
        }
        for start in (0..footer.data_bytes).step_by(VERIFY_STEP as usize) {
            self.read(&[Range { start, end: footer.data_bytes.min(start + VERIFY_STEP) }]).await?;
        }
        Ok(())
    }

    async fn last(&self, bytes: u64) -> Result<Bytes, StoreError> {
        let start = self.bytes.checked_sub(bytes).ok_or_else(|| self.damaged("its footer is too long"))?;
        self.request(|at| async move { self.objects.get_range(&at, start..self.bytes).await }).await
    }

    async fn footer(&mut self) -> Result<Arc<Footer>, StoreError> {
        if let Some(footer) = &self.footer {
            return Ok(footer.clone());
        }
        let tail = self.last(FOOTER_SIZE as u64).await?;
        let length = FooterTail::try_from(&tail[..]).map_err(|error| self.damaged(error))?.metadata_length();
        let bytes = self.last((length + FOOTER_SIZE) as u64).await?;
        if hex_digits(XxHash3_64::oneshot(&bytes)) != self.checksum {
            return Err(self.damaged("its footer fails the checksum"));
        }
        let metadata = ParquetMetaDataReader::decode_metadata(&bytes[..length]);
        let metadata = Arc::new(metadata.map_err(|error| self.damaged(error))?);
        let mut entries = metadata.file_metadata().key_value_metadata().into_iter().flatten();
        let blocks = entries.find(|entry| entry.key == BLOCKS_KEY).and_then(|entry| entry.value.as_ref());
        let blocks = blocks.and_then(|digits| hex::decode(digits).ok()).unwrap_or_default();
        let footer = Footer { metadata, data_bytes: self.bytes - bytes.len() as u64, blocks };
        Ok(self.footer.insert(Arc::new(footer)).clone())
    }

    async fn read(&mut self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>, StoreError> {
        let footer = self.footer().await?;
        let whole_blocks = |range: &Range<u64>| {
            range.start / BLOCK * BLOCK..range.end.next_multiple_of(BLOCK).min(footer.data_bytes)
        };
        // Neighbouring columns share blocks, which are read once.
        let mut spans: Vec<_> = ranges.iter().map(whole_blocks).collect();
        spans.sort_unstable_by_key(|span| span.start);
        spans.dedup_by(|next, span| {
            let overlaps = next.start <= span.end;
            span.end = if overlaps { span.end.max(next.end) } else { span.end };
            overlaps
        });
        let (objects, spans) = (&self.objects, &spans);
        let fetched = self.request(|at| async move { objects.get_ranges(&at, spans).await }).await?;
        for (span, bytes) in spans.iter().zip(&fetched) {
            (self.on_read)(bytes.len());
            for (block, number) in bytes.chunks(BLOCK as usize).zip(span.start / BLOCK..) {
                let wanted = footer.blocks.as_chunks().0.get(number as usize);
                if wanted != Some(&XxHash3_64::oneshot(block).to_be_bytes()) {
                    return Err(self.damaged(format_args!("the checksum fails at byte {}", number * BLOCK)));
                }
            }
        }
        let cut = |range: &Range<u64>| {
            let span = spans.partition_point(|span| span.start <= range.start) - 1;
            let within = |offset: u64| (offset - spans[span].start) as usize;
            let is_whole = within(range.end) <= fetched[span].len();
            is_whole.then(|| fetched[span].slice(within(range.start)..within(range.end)))
        };
        ranges.iter().map(|range| cut(range).ok_or_else(|| self.damaged("it ends early"))).collect()
    }
}

fn external(error: StoreError) -> ParquetError {
    ParquetError::External(Box::new(error))
}

impl AsyncFileReader for CheckedFile {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.get_byte_ranges(vec![range]).map_ok(|mut ranges| ranges.remove(0)).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        async move { self.read(&ranges).await.map_err(external) }.boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        self.footer().map_ok(|footer| footer.metadata.clone()).map_err(external).boxed()
    }
}
