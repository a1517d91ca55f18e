//! A look at the beginning of one file, for the guess.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use chunkmill_exec::Watch;
use chunkmill_scan::{self as scan, Compression, Input, Layout, ReadOptions, Reader, Shape, WHOLE_FILE};

use crate::parallel;
use crate::read::sniff;

/// A pipe can be read again only while little more than this has gone by.
const PIPE_BYTES: u64 = 6 << 20;
/// About how much text compresses, for estimates.
const COMPRESSION_RATIO: u64 = 5;

/// What all the looks at a source have in common.
#[derive(Clone, Copy)]
pub(super) struct Looking<'a> {
    pub options: &'a Arc<ReadOptions>,
    pub header: &'a [String],
    /// The only columns worth the time, if not all are.
    pub named: Option<&'a [String]>,
    pub watch: &'a Watch,
}

#[derive(Default)]
pub(super) struct Look {
    pub layout: Option<Arc<Layout>>,
    pub shape: Shape,
    pub rows: u64,
    /// About how many stored bytes those rows take.
    pub row_bytes: u64,
    pub text_bytes: u64,
    /// Whether nothing more can be learnt from the file.
    pub is_finished: bool,
    /// The first thing found wrong. It is for the scan to report, which may never come this far.
    pub fault: Option<scan::Error>,
}

impl Looking<'_> {
    /// Observes about `bytes` of the stored file, or with 0 only its header.
    pub fn at(&self, input: &Input, bytes: u64) -> Look {
        let look = self.attempt(input, bytes, false);
        match (&look.layout, &look.fault) {
            (Some(layout), Some(scan::Error::Broken { fault, .. }))
                if layout.may_be_unquoted(fault, self.options) =>
            {
                self.attempt(input, bytes, true)
            }
            _ => look,
        }
    }

    /// Looks at each file on one of `threads`, and gives the looks in the order of the files.
    pub fn at_each(&self, files: &[(&Input, u64)], threads: usize) -> Vec<Look> {
        parallel::map(files, threads, |&(input, bytes)| self.at(input, bytes))
    }

    fn attempt(&self, input: &Input, bytes: u64, literal_quotes: bool) -> Look {
        let mut look = Look::default();
        if let Err(error) = self.observe(input, bytes, literal_quotes, &mut look) {
            (look.fault, look.is_finished) = (Some(error), true);
        }
        look
    }

    fn observe(&self, input: &Input, bytes: u64, literal_quotes: bool, look: &mut Look) -> scan::Result<()> {
        let layout = Arc::new(sniff(input, self.options, self.header, literal_quotes)?);
        look.layout = Some(layout.clone());
        look.is_finished = !layout.has_rows();
        if bytes == 0 || look.is_finished {
            return Ok(());
        }
        let (stored, progress) = (Arc::new(AtomicU64::new(0)), self.watch.counter());
        let ratio = if layout.compression() == Compression::None { 1 } else { COMPRESSION_RATIO };
        let mut reader = Reader::new(self.options.clone()).keep_going(true).count_bytes(stored.clone());
        reader.start(layout, WHOLE_FILE)?;
        let (mut text_bytes, mut counted) = (0, 0);
        while let Some(block) = reader.next_block()? {
            look.shape.observe(&block, self.named);
            look.rows += block.len() as u64;
            text_bytes += (0..block.len()).map(|row| block.record(row).len() as u64 + 1).sum::<u64>();
            (look.text_bytes, look.row_bytes) = (text_bytes, text_bytes.div_ceil(ratio));
            let has_paused = block.is_idle() && look.rows > 0;
            if let Some(reject) = reader.take_rejects().into_iter().next() {
                look.fault.get_or_insert(scan::Error::Broken { place: reject.place, fault: reject.fault });
            }
            let stored = stored.load(Relaxed);
            progress.fetch_add(stored - std::mem::replace(&mut counted, stored), Relaxed);
            // Decoders read ahead, so a small sample is measured by its text.
            let is_enough = match input.size() {
                Some(_) => stored >= bytes && (text_bytes >= bytes || look.fault.is_some()),
                None => stored.max(text_bytes) >= PIPE_BYTES || has_paused,
            };
            if is_enough || self.watch.check().is_err() {
                look.is_finished = input.size().is_none();
                return Ok(());
            }
        }
        look.is_finished = true;
        Ok(())
    }
}
