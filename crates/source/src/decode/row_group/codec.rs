//! Inflating a page.

use std::cell::RefCell;
use std::io::{self, Read};

use datafusion::parquet::basic::Compression;

use super::snappy;
use crate::decode::parquet::unsound;

thread_local! {
    /// Making one takes longer than inflating a small page.
    static ZSTD: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

/// Appends what is `stored`, which must come to just `length` bytes.
pub(super) fn inflate(
    compression: Compression,
    stored: &[u8],
    length: usize,
    page: &mut Vec<u8>,
) -> io::Result<()> {
    if compression == Compression::SNAPPY && length > 0 {
        return snappy::inflate(stored, length, page).ok_or_else(|| unsound("a page is not sound Snappy"));
    }
    let start = page.len();
    page.resize(start + length, 0);
    let page = &mut page[start..];
    let length = match compression {
        _ if page.is_empty() => Ok(0),
        Compression::UNCOMPRESSED | Compression::SNAPPY => fill(stored, page),
        Compression::ZSTD(_) => {
            ZSTD.with_borrow_mut(|zstd| zstd.decompress_to_buffer(stored, page)).map_err(unsound)
        }
        Compression::GZIP(_) => fill(flate2::bufread::MultiGzDecoder::new(stored), page),
        Compression::BROTLI(_) => fill(brotli::Decompressor::new(stored, 4096), page),
        Compression::LZ4_RAW => lz4_flex::decompress_into(stored, page).map_err(unsound),
        // Writers have meant three things by this.
        Compression::LZ4 => hadoop_lz4(stored, page)
            .or_else(|| fill(lz4_flex::frame::FrameDecoder::new(stored), page).ok())
            .map_or_else(|| lz4_flex::decompress_into(stored, page).map_err(unsound), Ok),
        Compression::LZO => Err(io::Error::other("Parquet that is compressed with LZO cannot be read")),
    };
    if length? == page.len() {
        Ok(())
    } else {
        Err(unsound("a page has not the length that its header says"))
    }
}

/// Reads on past the page's end, so that the stream's own checksum is checked.
fn fill(mut stream: impl Read, page: &mut [u8]) -> io::Result<usize> {
    stream.read_exact(page).and_then(|()| Ok(page.len() + stream.read(&mut [0])?)).map_err(unsound)
}

/// Blocks, each after its two lengths.
fn hadoop_lz4(mut stored: &[u8], page: &mut [u8]) -> Option<usize> {
    let mut filled = 0;
    while !stored.is_empty() {
        let mut length = || Some(u32::from_be_bytes(*stored.split_off(..4)?.first_chunk()?) as usize);
        let (inflated, block) = (length()?, length()?);
        let count = lz4_flex::decompress_into(stored.split_off(..block)?, &mut page[filled..]).ok();
        filled += count.filter(|&count| count == inflated)?;
    }
    Some(filled)
}
