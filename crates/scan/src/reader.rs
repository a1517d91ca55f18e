//! Reading a split block by block, each block a run of whole, checked records.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::decode;
use crate::error::Flaw;
use crate::index::{Index, Span};
use crate::inflate::Inflater;
use crate::json::records::Framing;
use crate::layout::Syntax;
use crate::masks::count_lines;
use crate::{
    Block, Compression, Error, Fault, Layout, ReadOptions, Reject, Result, Stream, delimited, json, unpack,
};

/// Reads one split after another, reusing its buffers.
pub struct Reader {
    pub(crate) options: Arc<ReadOptions>,
    pub(crate) keeps_going: bool,
    progress: Option<Arc<AtomicU64>>,
    inflate_allowance: usize,
    inflater: Inflater,
    read_ahead: Option<fn(Stream) -> Stream>,
    buffer: Vec<u8>,
    index: Index,
    pub(crate) rejects: Vec<Reject>,
    split: Option<Split>,
}

pub(crate) struct Split {
    pub layout: Arc<Layout>,
    pub syntax: Syntax,
    stream: Stream,
    /// The stored bytes that the split covers, if it is not the whole file.
    part: Option<Range<u64>>,
    /// Text still to pass over before the first record.
    preamble_left: usize,
    filled: usize,
    /// Lines that end before the buffer's first byte, counted from the split's start.
    pub lines: u64,
    is_drained: bool,
}

impl Reader {
    /// A reader with no split yet.
    pub fn new(options: Arc<ReadOptions>) -> Self {
        Self {
            options,
            keeps_going: false,
            progress: None,
            inflate_allowance: 0,
            inflater: Inflater::default(),
            read_ahead: None,
            buffer: Vec::new(),
            index: Index::default(),
            rejects: Vec::new(),
            split: None,
        }
    }

    /// Leaves bad records out, for [`take_rejects`](Self::take_rejects), instead of failing.
    /// Their line numbers are right when files are read whole.
    #[must_use]
    pub fn keep_going(self, keeps_going: bool) -> Self {
        Self { keeps_going, ..self }
    }

    /// Adds the stored bytes that are read to `counter`.
    #[must_use]
    pub fn count_bytes(self, counter: Arc<AtomicU64>) -> Self {
        Self { progress: Some(counter), ..self }
    }

    /// Allows `bytes` of memory for inflating gzip files whole, which is faster but cannot stop early.
    #[must_use]
    pub fn inflate_within(self, bytes: usize) -> Self {
        Self { inflate_allowance: bytes, ..self }
    }

    /// Passes each decompressing stream through `adapter`, which may run it on another thread.
    #[must_use]
    pub fn read_ahead(self, adapter: fn(Stream) -> Stream) -> Self {
        Self { read_ahead: Some(adapter), ..self }
    }

    /// Turns to the records of one of a file's [`split_ranges`](crate::split_ranges).
    pub fn start(&mut self, layout: Arc<Layout>, range: Range<u64>) -> Result<()> {
        self.split = None;
        if let Syntax::Columns(content) = layout.syntax {
            content.expect_text(&layout.input, false)?;
        }
        if layout.is_splittable() {
            let range =
                layout.boundary(range.start, &self.options)?..layout.boundary(range.end, &self.options)?;
            if range.start > range.end {
                return Err(layout.unsplittable());
            }
            return self.start_exactly(layout, range);
        }
        if range.start == 0 && layout.syntax != Syntax::Empty {
            let stream = self.decode(&layout)?;
            let preamble_left = layout.preamble.0 as usize;
            self.begin(layout, stream, None, preamble_left);
        }
        Ok(())
    }

    fn start_exactly(&mut self, layout: Arc<Layout>, range: Range<u64>) -> Result<()> {
        let is_whole = Some(range.start) == layout.data_start() && Some(range.end) == layout.input.size();
        let stream = Box::new(layout.input.stored(range.clone(), self.progress.clone())?);
        self.begin(layout, stream, (!is_whole).then_some(range), 0);
        Ok(())
    }

    fn decode(&self, layout: &Layout) -> Result<Stream> {
        let (input, compression) = (&layout.input, layout.compression());
        if (compression, layout.signature.layers) == (Compression::Gzip, 1)
            && let Some(text) = self.inflater.inflate(input, self.inflate_allowance, self.progress.as_deref())
        {
            return decode::transcode(Box::new(text), &self.options);
        }
        let options = unpack::options_for(input, &self.options);
        let stream = decode::transcode(unpack(input, &options, self.progress.clone())?, &options)?;
        let is_packed = compression != Compression::None || input.sheet().is_some();
        Ok(match self.read_ahead {
            Some(adapter) if is_packed && input.size().is_some() => adapter(stream),
            _ => stream,
        })
    }

    fn begin(&mut self, layout: Arc<Layout>, stream: Stream, part: Option<Range<u64>>, preamble_left: usize) {
        self.index.clear();
        let (syntax, lines) = (layout.syntax, layout.preamble.1);
        self.split =
            Some(Split { layout, syntax, stream, part, preamble_left, filled: 0, lines, is_drained: false });
    }

    /// The next records, or `None` at the end of the split. A pipe that has paused gives an empty block.
    pub fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        if self.split.as_ref().is_some_and(|split| split.is_drained && split.filled == self.index.consumed) {
            self.split = None;
        }
        let Some(split) = &mut self.split else { return Ok(None) };
        let (options, index) = (&self.options, &mut self.index);
        let is_idle = split.advance(&mut self.buffer, index, options)?;
        let bytes = &mut self.buffer[..index.consumed];
        let is_document = matches!(split.syntax, Syntax::Json(Framing::Document | Framing::Array));
        if !index.flaws.is_empty() || self.keeps_going {
            drop_invalid_utf8(bytes, index);
            let fails = !self.keeps_going || is_document;
            let (mut at, mut lines) = (0, split.lines);
            for Flaw { start, end, fault } in index.flaws.drain(..) {
                lines += split.syntax.count_lines(&bytes[std::mem::replace(&mut at, start)..start]);
                // Tab-separated text may turn out not to be quoted at all, which the caller decides.
                if fails || split.layout.may_be_unquoted(&fault, options) || fault == Fault::TooDeep {
                    return Err(split.broken(lines, fault, &self.options));
                }
                let record = String::from_utf8_lossy(&bytes[start..end]).into_owned();
                self.rejects.push(Reject { place: split.layout.place(lines), fault, record });
                bytes[start..end].iter_mut().filter(|byte| !byte.is_ascii()).for_each(|byte| *byte = b'?');
            }
        }
        let bytes = &*bytes;
        let text = simdutf8::basic::from_utf8(bytes).map_err(|_| {
            let valid = std::str::from_utf8(bytes).map_or_else(|error| error.valid_up_to(), str::len);
            split.broken(
                split.lines + split.syntax.count_lines(&bytes[..valid]),
                Fault::InvalidUtf8,
                &self.options,
            )
        })?;
        Ok(Some(Block { text, index, split, options: &self.options, is_idle }))
    }

    /// The records left out since the last call.
    pub fn take_rejects(&mut self) -> Vec<Reject> {
        std::mem::take(&mut self.rejects)
    }
}

/// Moves the records that are not UTF-8 to the flaws.
fn drop_invalid_utf8(bytes: &[u8], index: &mut Index) {
    if simdutf8::basic::from_utf8(bytes).is_ok() {
        return;
    }
    index.records.retain(|record| {
        let is_valid = std::str::from_utf8(&bytes[record.range()]).is_ok();
        let Range { start, end } = record.range();
        index.flaws.extend((!is_valid).then_some(Flaw { start, end, fault: Fault::InvalidUtf8 }));
        is_valid
    });
    index.flaws.sort_by_key(|flaw| flaw.start);
}

impl Split {
    /// Drops the last block, and reads until there is a whole record. Says whether a pipe has paused.
    fn advance(
        &mut self,
        buffer: &mut Vec<u8>,
        index: &mut Index,
        options: &Arc<ReadOptions>,
    ) -> Result<bool> {
        buffer.copy_within(index.consumed..self.filled, 0);
        self.filled -= index.consumed;
        self.lines += index.lines;
        let mut wanted = self.filled + options.block_bytes;
        loop {
            index.clear();
            let is_idle = self.fill(buffer, wanted)?;
            let (text, kernel) = (&buffer[..self.filled], self.layout.kernel);
            match &mut self.syntax {
                Syntax::Delimited(dialect) => {
                    delimited::rows::index(text, *dialect, kernel, self.is_drained, index)
                }
                Syntax::Json(framing) => json::records::index(text, framing, kernel, self.is_drained, index),
                _ => index_lines(text, index),
            }
            let limit = options.max_record_bytes;
            let is_long = |record: &&Span| record.range().len() > limit;
            let long = if text.len() > limit { index.records.iter().find(is_long) } else { None };
            if long.is_some() || text.len() - index.consumed > limit + 1 && !self.is_drained {
                let before = &text[..long.map_or(index.consumed, |record| record.start as usize)];
                let lines = self.lines + self.syntax.count_lines(before);
                return Err(self.broken(lines, Fault::RecordTooLong { limit }, options));
            }
            if index.consumed > 0 || is_idle || self.is_drained {
                return Ok(is_idle);
            }
            wanted = (2 * wanted).min(limit + 2).max(self.filled + 1);
        }
    }

    fn fill(&mut self, buffer: &mut Vec<u8>, wanted: usize) -> Result<bool> {
        if buffer.len() <= wanted {
            buffer.reserve_exact(wanted + 4096 - buffer.len());
            buffer.resize(wanted + 4096, 0);
        }
        while self.filled < wanted && !self.is_drained {
            let room = if self.preamble_left > 0 { self.preamble_left.min(wanted) } else { wanted };
            match self.stream.read(&mut buffer[self.filled..room]) {
                Ok(0) => {
                    self.is_drained = true;
                    // An array that is left open is noticed in a last block, so it gets one.
                    let is_ended = match buffer[..self.filled].last() {
                        Some(&last) => last == b'\n' || last == b'\r' && self.layout.dialect().is_some(),
                        None => self.syntax != Syntax::Json(Framing::Array),
                    };
                    if !is_ended {
                        buffer[self.filled] = b'\n';
                        self.filled += 1;
                    }
                }
                Ok(count) if self.preamble_left > 0 => self.preamble_left -= count,
                Ok(count) => self.filled += count,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(true),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    return Err(self
                        .layout
                        .read_error(error, self.lines + count_lines(&buffer[..self.filled])));
                }
            }
        }
        Ok(false)
    }

    fn broken(&self, lines: u64, fault: Fault, options: &Arc<ReadOptions>) -> Error {
        let ends_early = self.part.as_ref().is_some_and(|part| Some(part.end) != self.layout.input.size());
        if ends_early && fault == Fault::UnclosedQuote {
            return self.layout.unsplittable();
        }
        match self.lines_before(options) {
            Ok(before) => self.layout.broken(before + lines, fault),
            Err(error) => error,
        }
    }

    /// The lines of earlier splits. Reading them also proves that this split starts at a record,
    /// and so that what it found wrong is wrong.
    pub fn lines_before(&self, options: &Arc<ReadOptions>) -> Result<u64> {
        let (Some(part), Some(first)) = (&self.part, self.layout.data_start()) else { return Ok(0) };
        if part.start == first {
            return Ok(0);
        }
        let mut reader = Reader::new(options.clone());
        reader.start_exactly(self.layout.clone(), first..part.start)?;
        let mut lines = 0;
        while let Some(block) = reader.next_block()? {
            lines += block.index.lines;
        }
        Ok(lines)
    }
}

impl Syntax {
    pub(crate) fn count_lines(self, text: &[u8]) -> u64 {
        match self {
            Self::Delimited(_) => count_lines(text),
            _ => memchr::memchr_iter(b'\n', text).count() as u64,
        }
    }
}

fn index_lines(text: &[u8], index: &mut Index) {
    for feed in memchr::memchr_iter(b'\n', text) {
        let start = std::mem::replace(&mut index.consumed, feed + 1);
        index.records.push(Span::new(start, feed - usize::from(text[start..feed].ends_with(b"\r")), 0));
    }
    index.lines = index.records.len() as u64;
}
