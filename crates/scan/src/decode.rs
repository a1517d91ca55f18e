//! From a file's content to UTF-8.

use crate::transcode::Transcoder;
use crate::{Input, ReadOptions, Result, Stream, unpack};

/// Opens a file as UTF-8 text without a byte order mark, decompressing it if need be.
pub fn open(input: &Input, options: &ReadOptions) -> Result<Stream> {
    let (signature, content) = unpack::open(input, options, None)?;
    if signature.content == unpack::Content::Zip {
        signature.content.expect_text(input, true)?;
    }
    transcode(content, &unpack::options_for(input, options))
}

/// The same text from `offset` on, if the file is stored as it is.
pub fn open_at(input: &Input, options: &ReadOptions, offset: u64) -> Result<Option<Stream>> {
    let Some(start) = unpack::open(input, options, None)?.0.plain_from else { return Ok(None) };
    Ok(Some(Box::new(input.bytes(start + offset..u64::MAX)?)))
}

pub(crate) fn transcode(bytes: Stream, options: &ReadOptions) -> Result<Stream> {
    Ok(Box::new(Transcoder::new(bytes, options.text_encoding()?)))
}
