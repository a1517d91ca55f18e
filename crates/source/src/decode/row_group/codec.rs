//! Inflating a page.

use std::cell::RefCell;
use std::io::{self, Read};

use datafusion::parquet::basic::Compression;

use crate::decode::parquet::unsound;

thread_local! {
    /// Making one takes longer than inflating a small page.
    static ZSTD: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

/// Fills `page`, which must be just as long as what is `stored`.
pub(super) fn inflate(compression: Compression, stored: &[u8], page: &mut [u8]) -> io::Result<()> {
    let length = match compression {
        _ if page.is_empty() => Ok(0),
        Compression::UNCOMPRESSED => fill(stored, page),
        Compression::SNAPPY => snap::raw::Decoder::new().decompress(stored, page).map_err(unsound),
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
