//! Checksums that let a query check exactly the bytes that it reads.
//!
//! A chunk is its data followed by its Parquet footer. The footer lists the XXH3 of each block of the data,
//! and the manifest and the chunk's name hold the XXH3 of the footer.

use std::hash::Hasher;
use std::io::{self, Write};
use std::ops::Range;

use bytes::Bytes;
use chunkmill_scan::Input;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FooterTail, KeyValue, ParquetMetaData, ParquetMetaDataReader};
use twox_hash::XxHash3_64;

use super::StoreError;
use super::folder::Folder;
use super::manifest::{Chunk, parse_chunk_name};
use super::ranges::Ranges;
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

/// A chunk as something to read.
pub fn chunk_input(folder: &Folder, chunk: &Chunk) -> Input {
    let path = format!("{}/{}", folder.absolute().trim_end_matches('/'), chunk.name);
    match s3::Location::of(&path) {
        Some(_) => s3::input(path, chunk.bytes, None),
        None => Input::file(folder.describe(&chunk.name), path, chunk.bytes),
    }
}

fn damaged(path: &str, cause: impl ToString) -> StoreError {
    StoreError::DamagedChunk { path: path.to_owned(), cause: cause.to_string() }
}

fn unreadable(path: &str, cause: io::Error) -> StoreError {
    match cause.kind() {
        io::ErrorKind::NotFound => StoreError::MissingChunk { path: path.to_owned() },
        _ => StoreError::Io { path: path.to_owned(), cause },
    }
}

/// Checks that a chunk is there and has the right size, without opening it for its rows.
pub async fn check_size(objects: &dyn ObjectStore, folder: &Folder, chunk: &Chunk) -> Result<(), StoreError> {
    let (location, shown) = (folder.object(&chunk.name)?, folder.describe(&chunk.name));
    let mut outcome = objects.head(&location).await;
    if let Err(object_store::Error::NotFound { .. }) = outcome {
        outcome = objects.head(&folder.object(&retired::name_of(&chunk.name))?).await;
    }
    match outcome.map_err(|error| unreadable(&shown, s3::explain(error)))?.size {
        size if size == chunk.bytes => Ok(()),
        size => Err(damaged(&shown, format_args!("it has {size} bytes, and should have {}", chunk.bytes))),
    }
}

/// Checks a chunk's size, every byte of it, and its number of rows.
pub async fn check_all(objects: &dyn ObjectStore, folder: &Folder, chunk: &Chunk) -> Result<(), StoreError> {
    check_size(objects, folder, chunk).await?;
    let (file, footer) = CheckedFile::against(&chunk_input(folder, chunk), Some(&chunk.checksum))?;
    let (found, rows) = (footer.file_metadata().num_rows(), chunk.rows);
    if u64::try_from(found) != Ok(rows) {
        return Err(file.damaged(format_args!("it has {found} rows, and the manifest says {rows}")));
    }
    for start in (0..file.data_bytes).step_by(VERIFY_STEP as usize) {
        file.read(&[Range { start, end: file.data_bytes.min(start + VERIFY_STEP) }])?;
        tokio::task::yield_now().await;
    }
    Ok(())
}

/// A chunk, none of whose bytes are handed out unchecked.
pub struct CheckedFile {
    input: Input,
    ranges: Ranges,
    data_bytes: u64,
    blocks: Vec<u8>,
}

impl CheckedFile {
    /// A chunk and its footer. The name has the footer's checksum, unless the chunk's own writer reads it before the commit.
    pub fn open(input: &Input) -> Result<(Self, ParquetMetaData), StoreError> {
        let name = input.name().rsplit('/').next().and_then(parse_chunk_name);
        Self::against(input, name.map(|(_, checksum)| checksum))
    }

    fn against(input: &Input, checksum: Option<&str>) -> Result<(Self, ParquetMetaData), StoreError> {
        let ranges = where_it_is(input, Ranges::open(input), Ranges::open)?;
        let mut file = Self { input: input.clone(), ranges, data_bytes: 0, blocks: Vec::new() };
        let tail = file.last(FOOTER_SIZE as u64)?;
        let length = FooterTail::try_from(&tail[..]).map_err(|error| file.damaged(error))?.metadata_length();
        let bytes = file.last((length + FOOTER_SIZE) as u64)?;
        if checksum.is_some_and(|checksum| hex_digits(XxHash3_64::oneshot(&bytes)) != checksum) {
            return Err(file.damaged("its footer fails the checksum"));
        }
        let footer = ParquetMetaDataReader::decode_metadata(&bytes[..length]);
        let footer = footer.map_err(|error| file.damaged(error))?;
        let mut entries = footer.file_metadata().key_value_metadata().into_iter().flatten();
        let blocks = entries.find(|entry| entry.key == BLOCKS_KEY).and_then(|entry| entry.value.as_ref());
        file.blocks = blocks.and_then(|digits| hex::decode(digits).ok()).unwrap_or_default();
        file.data_bytes = file.ranges.size() - bytes.len() as u64;
        Ok((file, footer))
    }

    pub fn is_remote(&self) -> bool {
        self.ranges.is_remote()
    }

    fn damaged(&self, cause: impl ToString) -> StoreError {
        damaged(self.input.name(), cause)
    }

    fn fetch(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>, StoreError> {
        where_it_is(&self.input, self.ranges.read(ranges), |retired| Ranges::open(retired)?.read(ranges))
    }

    fn last(&self, bytes: u64) -> Result<Bytes, StoreError> {
        let end = self.ranges.size();
        let start = end.checked_sub(bytes).ok_or_else(|| self.damaged("its footer is too long"))?;
        Ok(self.fetch(&[Range { start, end }])?.remove(0))
    }

    pub fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>, StoreError> {
        if ranges.iter().any(|range| range.start > range.end || range.end > self.data_bytes) {
            return Err(self.damaged("it ends early"));
        }
        let whole_blocks = |range: &Range<u64>| {
            range.start / BLOCK * BLOCK..range.end.next_multiple_of(BLOCK).min(self.data_bytes)
        };
        let spans: Vec<_> = ranges.iter().map(whole_blocks).collect();
        let checked = |((bytes, span), range): ((Bytes, &Range<u64>), &Range<u64>)| {
            for (block, number) in bytes.chunks(BLOCK as usize).zip(span.start / BLOCK..) {
                let wanted = self.blocks.as_chunks().0.get(number as usize);
                if wanted != Some(&XxHash3_64::oneshot(block).to_be_bytes()) {
                    return Err(self.damaged(format_args!("the checksum fails at byte {}", number * BLOCK)));
                }
            }
            Ok(bytes.slice((range.start - span.start) as usize..(range.end - span.start) as usize))
        };
        self.fetch(&spans)?.into_iter().zip(&spans).zip(ranges).map(checked).collect()
    }
}

/// The `outcome` of a request for a chunk, made `again` if a commit has retired the chunk since its store was opened.
fn where_it_is<T>(
    chunk: &Input,
    outcome: io::Result<T>,
    again: impl FnOnce(&Input) -> io::Result<T>,
) -> Result<T, StoreError> {
    let outcome = match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => again(&retired::input_of(chunk)),
        outcome => outcome,
    };
    outcome.map_err(|cause| unreadable(chunk.name(), cause))
}
