//! Reading a split block by block, each block a run of whole, checked records.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::cursor::Split;
use crate::decode;
use crate::error::Flaw;
use crate::index::Index;
use crate::inflate::Inflater;
use crate::json::records::Framing;
use crate::layout::Syntax;
use crate::{Block, Compression, Fault, Layout, ReadOptions, Reject, Result, Stream, unpack};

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
        self.index.clear();
        if let Syntax::Columns(content) = layout.syntax {
            content.expect_text(&layout.input, false)?;
        }
        if layout.is_splittable() {
            let range =
                layout.boundary(range.start, &self.options)?..layout.boundary(range.end, &self.options)?;
            if range.start > range.end {
                return Err(layout.unsplittable());
            }
            self.split = Some(Split::within(layout, range, self.progress.clone())?);
        } else if range.start == 0 && layout.syntax != Syntax::Empty {
            let stream = Box::new(self.decode(&layout)?.take(layout.input.text_bytes()));
            self.split = Some(Split::whole(layout, stream));
        }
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

    /// The next records, or `None` at the end of the split. A pipe that has paused gives an empty block.
    pub fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        if self.split.as_ref().is_some_and(|split| split.is_finished(&self.index)) {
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
                let fault = split.layout.in_own_encoding(fault);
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
