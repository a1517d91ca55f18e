//! How far one split has been read.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::delimited::{footer, rows};
use crate::index::{Index, Span};
use crate::json::records::Framing;
use crate::layout::Syntax;
use crate::masks::count_lines;
use crate::{Error, Fault, Layout, ReadOptions, Result, Stream, json};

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

impl Split {
    /// All of a file's text, from its first byte.
    pub fn whole(layout: Arc<Layout>, stream: Stream) -> Self {
        let (syntax, (preamble_left, lines)) = (layout.syntax, layout.preamble);
        Self {
            layout,
            syntax,
            stream,
            part: None,
            preamble_left: preamble_left as usize,
            filled: 0,
            lines,
            is_drained: false,
        }
    }

    /// The records of a plain file that are stored in exactly this `range`.
    pub fn within(layout: Arc<Layout>, range: Range<u64>, progress: Option<Arc<AtomicU64>>) -> Result<Self> {
        let is_whole = Some(range.start) == layout.data_start() && Some(range.end) == layout.input.size();
        let stream = Box::new(layout.input.stored(range.clone(), progress)?);
        Ok(Self { part: (!is_whole).then_some(range), preamble_left: 0, ..Self::whole(layout, stream) })
    }

    /// Whether nothing follows the block that `index` describes.
    pub fn is_finished(&self, index: &Index) -> bool {
        self.is_drained && self.filled == index.consumed
    }

    fn ends_early(&self) -> bool {
        self.part.as_ref().is_some_and(|part| Some(part.end) != self.layout.input.size())
    }

    /// Drops the last block, and reads until there is a whole record. Says whether a pipe has paused.
    pub fn advance(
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
                    let end = footer::before_last_lines(text, self.layout.footer_lines, dialect.delimiter);
                    rows::index(
                        &text[..end],
                        *dialect,
                        &self.layout.repeatable,
                        kernel,
                        self.is_drained,
                        index,
                    );
                    if self.is_drained && index.consumed == end {
                        index.consumed = text.len();
                    }
                }
                Syntax::Json(framing) => json::records::index(text, framing, kernel, self.is_drained, index),
                _ => match &self.layout.log {
                    Some(log) => log.index(text, index),
                    None => index_lines(text, !self.layout.names().is_empty(), index),
                },
            }
            let limit = options.max_record_bytes;
            let is_long = |record: &&Span| record.range().len() > limit;
            let long = if text.len() > limit { index.records.iter().find(is_long) } else { None };
            if long.is_some() || text.len() - index.consumed > limit + 1 && !self.is_drained {
                let before = &text[..long.map_or(index.consumed, |record| record.start as usize)];
                let lines = self.lines + self.syntax.count_lines(before);
                return Err(self.broken(lines, Fault::RecordTooLong { limit }, options));
            }
            if let (Some(footer), Syntax::Delimited(dialect)) = (&self.layout.footer, self.syntax) {
                let is_end = self.is_finished(index) && !self.ends_early();
                // Rows do not wait for a pipe that has paused.
                if is_end || !self.is_drained && !is_idle {
                    footer.check(text, dialect, is_end, index);
                }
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

    pub fn broken(&self, lines: u64, fault: Fault, options: &Arc<ReadOptions>) -> Error {
        if self.ends_early() && fault == Fault::UnclosedQuote {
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
        let mut earlier = Self::within(self.layout.clone(), first..part.start, None)?;
        let (mut buffer, mut index, mut lines) = (Vec::new(), Index::default(), 0);
        while !earlier.is_finished(&index) {
            earlier.advance(&mut buffer, &mut index, options)?;
            let text = &buffer[..index.consumed];
            let invalid = simdutf8::compat::from_utf8(text)
                .err()
                .map(|error| (error.valid_up_to(), Fault::InvalidUtf8));
            let flaw = index.flaws.first().map(|flaw| (flaw.start, flaw.fault.clone()));
            if let Some((at, fault)) = flaw.into_iter().chain(invalid).min_by_key(|&(at, _)| at) {
                return Err(earlier.broken(
                    earlier.lines + earlier.syntax.count_lines(&text[..at]),
                    fault,
                    options,
                ));
            }
            lines += index.lines;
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

/// With `as_fields`, each line is also the one field of its row.
fn index_lines(text: &[u8], as_fields: bool, index: &mut Index) {
    for feed in memchr::memchr_iter(b'\n', text) {
        let start = std::mem::replace(&mut index.consumed, feed + 1);
        let end = feed - usize::from(text[start..feed].ends_with(b"\r"));
        index.records.push(Span::new(start, end, index.records.len()));
    }
    if as_fields {
        index.records.iter().for_each(|line| index.marks.push(line.end));
    }
    index.lines = index.records.len() as u64;
}
