//! From a file's content to UTF-8.

use std::io::BufReader;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Input, ReadOptions, Result, Stream, unpack};

/// Opens a file as UTF-8 text without a byte order mark, decompressing it if need be.
pub fn open(input: &Input, options: &ReadOptions) -> Result<Stream> {
    let (signature, content) = unpack::open(input, options, None)?;
    if signature.content == unpack::Content::Zip {
        signature.content.expect_text(input, true)?;
    }
    transcode(content, &unpack::options_for(input, options))
}

pub(crate) fn transcode(bytes: Stream, options: &ReadOptions) -> Result<Stream> {
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(options.text_encoding()?).bom_override(true).utf8_passthru(true).strip_bom(true);
    // Asked for under four bytes, the decoder loses the end of a last, broken character. Large reads bypass this.
    Ok(Box::new(BufReader::with_capacity(64, decoder.build(bytes))))
}
