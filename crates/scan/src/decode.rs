//! From stored bytes to UTF-8: decompression and transcoding.

use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::{Error, Input, ReadOptions, Result};

/// Bytes in order.
pub type Stream = Box<dyn Read + Send>;

/// How a file is compressed. Its first bytes say so, whatever its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Stored as it is.
    None,
    /// One or more gzip members.
    Gzip,
    /// One or more Zstandard frames.
    Zstd,
}

/// What the first bytes of a file announce.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Signature {
    pub compression: Compression,
    pub is_parquet: bool,
    /// Where the text starts, if the stored bytes are the text.
    pub plain_from: Option<u64>,
}

impl Signature {
    pub fn read(input: &Input, options: &ReadOptions) -> Result<Self> {
        let mut head = Vec::new();
        let mut stored = input.stored(0..6, None)?;
        while let Err(error) = stored.read_to_end(&mut head) {
            if error.kind() != io::ErrorKind::WouldBlock {
                return Err(Error::io(input.name(), error));
            } else if head.contains(&b'\n') {
                break;
            }
        }
        let unsupported = |kind: &str| {
            let message = format!("{kind} cannot be read; unpack it, or compress with gzip or zstd");
            Err(Error::io(input.name(), io::Error::new(io::ErrorKind::Unsupported, message)))
        };
        let compression = match head[..] {
            [0x1f, 0x8b, ..] => Compression::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Compression::Zstd,
            [b'P', b'K', 3, 4, ..] => return unsupported("a zip archive or spreadsheet"),
            [0xfd, b'7', b'z', b'X', b'Z', 0] => return unsupported("an xz file"),
            [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A'] => return unsupported("a bzip2 file"),
            _ => Compression::None,
        };
        let plain_from = match Encoding::for_bom(&head) {
            _ if compression != Compression::None || input.size().is_none() => None,
            Some((encoding, length)) => (encoding == encoding_rs::UTF_8).then_some(length as u64),
            None => options.text_encoding()?.is_none().then_some(0),
        };
        // The first page's header follows the magic, which sets it apart from a column named PAR1.
        let is_parquet = matches!(head[..], [b'P', b'A', b'R', b'1', 0x15, ..]);
        Ok(Self { compression, is_parquet, plain_from })
    }
}

/// Opens a file as UTF-8 text without a byte order mark, decompressing it if need be.
pub fn open(input: &Input, options: &ReadOptions) -> Result<Stream> {
    let compression = Signature::read(input, options)?.compression;
    transcode(decompress(input, compression, None)?, options)
}

pub(crate) fn decompress(
    input: &Input,
    compression: Compression,
    progress: Option<Arc<AtomicU64>>,
) -> Result<Stream> {
    let stored = input.stored(0..u64::MAX, progress)?;
    Ok(match compression {
        Compression::None => Box::new(stored),
        Compression::Gzip => Box::new(MultiGzDecoder::new(BufReader::with_capacity(64 << 10, stored))),
        Compression::Zstd => {
            Box::new(zstd::Decoder::new(stored).map_err(|error| Error::io(input.name(), error))?)
        }
    })
}

pub(crate) fn transcode(bytes: Stream, options: &ReadOptions) -> Result<Stream> {
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(options.text_encoding()?).bom_override(true).utf8_passthru(true).strip_bom(true);
    // Asked for under four bytes, the decoder loses the end of a last, broken character. Large reads bypass this.
    Ok(Box::new(BufReader::with_capacity(64, decoder.build(bytes))))
}
