//! How much of a file that is still being written can be read.

use std::io::{self, Read};
use std::sync::Arc;

use crate::cursor::Split;
use crate::index::Index;
use crate::json::records::Framing;
use crate::layout::Syntax;
use crate::{
    Compression, Error, Fault, Format, Input, Layout, Precedent, ReadOptions, Result, Stream, decode,
};

const WINDOW_BYTES: u64 = 16 << 10;
/// What a file of Parquet, a file of Arrow and a stream of Arrow end with.
const TRAILERS: [&[u8]; 3] = [b"PAR1", b"ARROW1", b"\xff\xff\xff\xff\0\0\0\0"];

/// The part of a file that no later write can change the meaning of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whole {
    /// All of it, unless it is compressed and turns out to be cut short.
    File,
    /// So much of its text, which ends with a record.
    Text(u64),
    /// Nothing as yet.
    Nothing,
}

/// Never ends, so a last record that is not ended waits as it does in a pipe.
struct Endless(Stream);

impl Read for Endless {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 => Err(io::ErrorKind::WouldBlock.into()),
            count => Ok(count),
        }
    }
}

/// Finds the end of the last whole record, from where `input` is [resumed](Input::resumed).
pub fn whole(input: &Input, options: &ReadOptions) -> Result<Whole> {
    let Some(size @ 1..) = input.size() else { return Ok(Whole::File) };
    let last = || bytes_at(input, size.saturating_sub(8), size);
    let layout = match Layout::sniff(input, options, Precedent::default()) {
        Err(Error::Broken { fault: Fault::Compression(_), .. }) => return Ok(Whole::Nothing),
        // The scan will say what is wrong, unless that is only a line that is half written.
        Err(Error::Broken { .. }) => {
            return Ok(if last()?.ends_with(b"\n") { Whole::File } else { Whole::Nothing });
        }
        layout => layout?,
    };
    match layout.format() {
        _ if layout.compression() != Compression::None || input.part().is_some() => Ok(Whole::File),
        Some(Format::Parquet | Format::Arrow) => {
            let last = last()?;
            let has_ended = size > 8 && TRAILERS.iter().any(|trailer| last.ends_with(trailer));
            Ok(if has_ended { Whole::File } else { Whole::Nothing })
        }
        Some(_) if layout.footer_lines == 0 => whole_text(layout, options).map(Whole::Text),
        _ => Ok(Whole::File),
    }
}

fn bytes_at(input: &Input, start: u64, end: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.bytes(start..end)?.read_to_end(&mut bytes).map_err(|cause| Error::io(input.name(), cause))?;
    Ok(bytes)
}

fn whole_text(mut layout: Layout, options: &ReadOptions) -> Result<u64> {
    let (input, mut start) = (layout.input.clone(), layout.preamble.0);
    let stream: Stream = match (layout.signature.plain_from, input.size()) {
        (Some(from), Some(size)) if from + start > size => return Ok(0),
        (Some(from), Some(size)) => {
            // Only a quote can hide a line break, and only a record of JSON is whole without one.
            if matches!(layout.syntax, Syntax::Lines | Syntax::Json(Framing::Lines)) {
                start = last_line(&input, from + start, size)? - from;
            }
            Box::new(input.bytes(from + start..size)?)
        }
        _ => {
            let mut text = decode::open(&input, options)?;
            let skipped = io::copy(&mut text.by_ref().take(start), &mut io::sink());
            if skipped.map_err(|cause| Error::io(input.name(), cause))? < start {
                return Ok(0);
            }
            text
        }
    };
    (layout.preamble.0, layout.footer) = (0, None);
    let (mut split, options) =
        (Split::whole(Arc::new(layout), Box::new(Endless(stream))), Arc::new(options.clone()));
    let (mut buffer, mut index, mut end) = (Vec::new(), Index::default(), start);
    loop {
        let is_idle = split.advance(&mut buffer, &mut index, &options)?;
        start += index.consumed as u64;
        // An array cannot be entered in the middle.
        if split.syntax != Syntax::Json(Framing::Array) {
            end = start;
        }
        if is_idle && index.consumed == 0 {
            return Ok(end);
        }
    }
}

/// Where the last line of the stored bytes from `start` to `end` begins.
fn last_line(input: &Input, start: u64, mut end: u64) -> Result<u64> {
    while end > start {
        let from = end.saturating_sub(WINDOW_BYTES).max(start);
        if let Some(feed) = memchr::memrchr(b'\n', &bytes_at(input, from, end)?) {
            return Ok(from + feed as u64 + 1);
        }
        end = from;
    }
    Ok(start)
}
