//! From stored bytes to a file's content: out of its archive, and through each layer of compression.

mod frames;
mod lookahead;
mod magic;
#[cfg(feature = "excel")]
mod workbook;
mod zip;

use std::borrow::Cow;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use encoding_rs::Encoding;

use self::frames::Frames;
use self::lookahead::Lookahead;
pub(crate) use self::magic::Content;
use crate::list::extension;
use crate::part::PartKind;
use crate::{Compression, Error, Format, Input, Part, ReadOptions, Result, Stream};

/// An archive can be made to hold itself, so unpacking must stop somewhere.
const MOST_LAYERS: usize = 3;
/// Enough to hold any magic number, of which tar's is the farthest in.
const HEAD_BYTES: usize = 512;

/// What the first bytes of a file announce.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Signature {
    /// The outermost layer.
    pub compression: Compression,
    pub layers: usize,
    pub content: Content,
    /// About how much memory unpacking takes, beyond a decoder's fixed buffers.
    pub decoder_bytes: u64,
    /// Where the text starts, if the stored bytes are the text.
    pub plain_from: Option<u64>,
}

impl Signature {
    /// The format that the options, the first bytes or the name give, in that order. Text may be left to sniffing.
    pub fn format(&self, input: &Input, options: &ReadOptions) -> Result<Option<Format>> {
        let by_name = || match extension(input.name()).as_str() {
            "csv" | "tsv" | "tab" => Some(Format::Delimited),
            "json" | "jsonl" | "ndjson" => Some(Format::Json),
            "parquet" => Some(Format::Parquet),
            "arrow" | "arrows" | "feather" => Some(Format::Arrow),
            _ => None,
        };
        let refuse = |found, advice| Err(Error::Format { file: input.name().to_owned(), found, advice });
        match (self.content, options.format) {
            _ if input.size() == Some(0) => Ok(options.format.filter(|&format| format == Format::Lines)),
            (Content::Parquet, None | Some(Format::Parquet | Format::Arrow)) => Ok(Some(Format::Parquet)),
            (Content::Arrow, None | Some(Format::Parquet | Format::Arrow)) => Ok(Some(Format::Arrow)),
            (Content::Text, Some(Format::Excel)) => refuse("not an Excel workbook", "it seems to be text"),
            (content, format) => {
                content.expect_text(input, format == Some(Format::Lines))?;
                Ok(format.or_else(by_name))
            }
        }
    }
}

/// A sheet's text has one dialect and encoding, whatever the options say of the other files.
pub(crate) fn options_for<'a>(input: &Input, options: &'a ReadOptions) -> Cow<'a, ReadOptions> {
    let mut options = Cow::Borrowed(options);
    if input.sheet().is_some() {
        let own = options.to_mut();
        own.format = own.format.filter(|&format| format == Format::Lines).or(Some(Format::Delimited));
        (own.delimiter, own.quoting, own.backslash_escapes) = (Some(b','), Some(true), false);
        (own.encoding, own.quote, own.decimal_separator) = (None, None, Some('.'));
        own.thousands = own.thousands.filter(|&sign| sign != '.');
    }
    options
}

/// Opens a file's content, decompressed but otherwise as it is. Adds the stored bytes that are read to `progress`.
pub fn unpack(input: &Input, options: &ReadOptions, progress: Option<Arc<AtomicU64>>) -> Result<Stream> {
    open(input, options, progress).map(|(_, stream)| stream)
}

/// Like [`unpack`], and says what it found. Damage is reported when the stream gets there.
pub(crate) fn open(
    input: &Input,
    options: &ReadOptions,
    progress: Option<Arc<AtomicU64>>,
) -> Result<(Signature, Stream)> {
    let mut signature = Signature {
        compression: Compression::None,
        layers: 0,
        content: Content::Text,
        decoder_bytes: 0,
        plain_from: None,
    };
    let stream: Stream = match input.part().map(|(whole, Part(kind))| (whole, kind)) {
        None => Box::new(input.stored(0..u64::MAX, progress)?),
        Some((_, PartKind::Member(member))) => {
            (signature.compression, signature.layers) = (Compression::Zip, 1);
            member.open(input.stored(0..u64::MAX, progress)?, options)
        }
        Some((whole, PartKind::Sheet(sheet))) => {
            signature.decoder_bytes = sheet.held_bytes;
            return Ok((signature, workbook::open(whole, sheet, options, progress)?));
        }
    };
    let mut stream = Lookahead::new(stream, HEAD_BYTES);
    while let Some(compression) = magic::compression(stream.head()) {
        if signature.layers == MOST_LAYERS {
            let message = format!("it is compressed more than {MOST_LAYERS} times over");
            return Err(Error::io(input.name(), io::Error::other(message)));
        }
        let mut inner = Lookahead::new(Frames::new(Box::new(stream), options.decoder_bytes), HEAD_BYTES);
        inner.head();
        signature.decoder_bytes += inner.get_ref().window();
        signature.layers += 1;
        if signature.layers == 1 {
            signature.compression = compression;
        }
        stream = inner.boxed();
    }
    signature.content = Content::of(stream.head());
    signature.plain_from = match Encoding::for_bom(stream.head()) {
        _ if signature.layers > 0 || input.size().is_none() => None,
        Some((encoding, length)) => (encoding == encoding_rs::UTF_8).then_some(length as u64),
        None => options.text_encoding()?.is_none().then_some(0),
    };
    Ok((signature, Box::new(stream)))
}

/// Whether the file is an archive or a workbook, which cannot be read from a pipe.
pub fn is_container(input: &Input, options: &ReadOptions) -> Result<bool> {
    Ok(matches!(open(input, options, None)?.0.content, Content::Zip | Content::Compound))
}

/// Whether a file of this name is usually an archive or a workbook.
pub(crate) fn is_named_container(name: &str) -> bool {
    matches!(extension(name).as_str(), "zip" | "xlsx" | "xlsm" | "xls")
}

/// The members of an archive, the chosen sheet of a workbook, or else the file itself.
///
/// A pipe is left as it is, since neither can be read from start to end.
pub(crate) fn parts(input: Input, options: &ReadOptions) -> Result<Vec<Input>> {
    if input.size().is_none_or(|size| size == 0) {
        return Ok(vec![input]);
    }
    let signature = open(&input, options, None)?.0;
    let is_nested = signature.layers > 0;
    let is_workbook = match signature.content {
        Content::Zip if is_nested => extension(input.name()) != "zip" && is_named_container(input.name()),
        Content::Zip => match zip::members(&input)? {
            zip::Archive::Workbook => true,
            zip::Archive::Files(members) if options.format != Some(Format::Excel) => return Ok(members),
            zip::Archive::Files(_) => false,
        },
        Content::Compound => true,
        _ => false,
    };
    if is_workbook {
        let sheet = workbook::choose(&input, options)?;
        return Ok(vec![Input::within(input.name().to_owned(), input, Part(PartKind::Sheet(sheet)))]);
    }
    Ok(vec![input])
}

#[cfg(not(feature = "excel"))]
mod workbook {
    use super::*;
    use crate::part::Sheet;

    fn refuse<T>(input: &Input) -> Result<T> {
        Err(Error::Format {
            file: input.name().to_owned(),
            found: "an Excel workbook",
            advice: "query it with SQL",
        })
    }

    pub fn choose(input: &Input, _: &ReadOptions) -> Result<Sheet> {
        refuse(input)
    }

    pub fn open(input: &Input, _: &Sheet, _: &ReadOptions, _: Option<Arc<AtomicU64>>) -> Result<Stream> {
        refuse(input)
    }
}
