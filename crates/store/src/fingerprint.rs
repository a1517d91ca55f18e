//! Knowing a file by its content, whatever its name, time or compression, and finding what it has gained.

use std::collections::HashSet;
use std::io::{self, Read};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use chunkmill_scan::{self as scan, Input, Layout, Precedent, ReadOptions, Resume, WHOLE_FILE};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

const BLOCK_BYTES: u64 = 256 << 10;
/// No file has more titles and headers than this.
const MOST_LINES_WITHOUT_ROWS: u64 = 64;

/// A file's content: its text as UTF-8 after decompression, or the bytes of a binary format.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint {
    pub bytes: u64,
    /// 128 bits, in hexadecimal.
    pub xxh3: String,
}

/// What follows known content at the start of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Growth {
    None,
    /// New records, which start here.
    Records(Resume),
    /// The rest of a line that was only half written, and that starts here.
    Torn(Resume),
}

/// What one pass over a file has found.
#[derive(Clone, Debug)]
pub struct Survey {
    pub whole: Fingerprint,
    /// Without rows, a file is the start of any other that has the same header.
    pub has_rows: bool,
    /// The known contents that the file starts with.
    pub prefixes: Vec<(Fingerprint, Growth)>,
}

/// The contents to look for.
#[derive(Debug, Default)]
pub struct Known {
    all: HashSet<Fingerprint>,
    /// Ascending.
    lengths: Vec<u64>,
}

impl FromIterator<Fingerprint> for Known {
    fn from_iter<I: IntoIterator<Item = Fingerprint>>(contents: I) -> Self {
        let all: HashSet<_> = contents.into_iter().collect();
        let mut lengths: Vec<_> = all.iter().map(|content| content.bytes).collect();
        lengths.sort_unstable();
        lengths.dedup();
        Self { all, lengths }
    }
}

/// Reads files through for their fingerprints.
#[derive(Clone, Copy)]
pub struct Surveyor<'a> {
    /// How the files are read, if they are text.
    pub text: Option<&'a ReadOptions>,
    pub threads: usize,
    pub is_cancelled: &'a (dyn Fn() -> bool + Sync),
}

/// The text so far.
struct Progress {
    hasher: XxHash3_128,
    bytes: u64,
    /// The start of the line that is not yet ended by an LF.
    line: Resume,
    last: u8,
}

impl Progress {
    fn add(&mut self, text: &[u8]) {
        self.hasher.write(text);
        if let Some(end) = memchr::memrchr(b'\n', text) {
            let lines = self.line.lines + memchr::memchr_iter(b'\n', text).count() as u64;
            self.line = Resume { bytes: self.bytes + end as u64 + 1, lines };
        }
        self.bytes += text.len() as u64;
        self.last = text.last().copied().unwrap_or(self.last);
    }

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint { bytes: self.bytes, xxh3: format!("{:032x}", self.hasher.finish_128()) }
    }

    /// `next` has at least two of the bytes that follow, if there are so many.
    fn growth(&self, next: &[u8]) -> Growth {
        let after = |bytes, lines| {
            Growth::Records(Resume { bytes: self.bytes + bytes, lines: self.line.lines + lines })
        };
        match (self.last, next) {
            (_, []) => Growth::None,
            (b'\n', _) => after(0, 0),
            (_, [b'\n', ..]) => after(1, 1),
            (_, [b'\r', b'\n', ..]) => after(2, 1),
            (b'\r', _) | (_, [b'\r', ..]) => after(0, 0),
            _ => Growth::Torn(self.line),
        }
    }
}

impl Surveyor<'_> {
    pub fn survey(&self, input: &Input, known: &Known) -> scan::Result<Survey> {
        let mut stream: scan::Stream = match self.text {
            Some(options) => scan::open(input, options)?,
            None => Box::new(input.bytes(WHOLE_FILE)?),
        };
        let failed = |cause| scan::Error::io(input.name(), cause);
        let mut progress =
            Progress { hasher: XxHash3_128::new(), bytes: 0, line: Resume::default(), last: b'\n' };
        let (mut buffer, mut lengths, mut prefixes) = (Vec::new(), &known.lengths[..], Vec::new());
        loop {
            if (self.is_cancelled)() {
                return Err(failed(io::ErrorKind::Interrupted.into()));
            }
            let is_last = (&mut stream).take(BLOCK_BYTES).read_to_end(&mut buffer).map_err(failed)? == 0;
            // Two bytes wait for the next block, so that what follows a prefix is always in sight.
            let usable = if is_last { buffer.len() } else { buffer.len().saturating_sub(2) };
            let (start, mut taken) = (progress.bytes, 0);
            while let Some(length) = lengths.first().map(|it| it - start).filter(|&it| it <= usable as u64) {
                if !is_last && buffer.len() < 2 {
                    break;
                }
                progress.add(&buffer[taken..length as usize]);
                (taken, lengths) = (length as usize, &lengths[1..]);
                let (content, growth) = (progress.fingerprint(), progress.growth(&buffer[taken..]));
                if known.all.contains(&content) && (self.text.is_some() || growth == Growth::None) {
                    prefixes.push((content, growth));
                }
            }
            progress.add(&buffer[taken..usable]);
            buffer.drain(..usable);
            if is_last {
                return Ok(Survey {
                    has_rows: self.has_rows(input, &progress),
                    whole: progress.fingerprint(),
                    prefixes,
                });
            }
        }
    }

    fn has_rows(&self, input: &Input, whole: &Progress) -> bool {
        let is_bare =
            |options| Layout::sniff(input, options, Precedent::default()).is_ok_and(|it| !it.has_rows());
        whole.bytes > 0 && (whole.line.lines > MOST_LINES_WITHOUT_ROWS || !self.text.is_some_and(is_bare))
    }

    /// Surveys `inputs` side by side.
    pub fn survey_all(&self, inputs: &[&Input], known: &Known) -> scan::Result<Vec<Survey>> {
        let (next, surveys) = (AtomicUsize::new(0), vec![OnceLock::new(); inputs.len()]);
        let work = || {
            while let position = next.fetch_add(1, Relaxed)
                && let Some(input) = inputs.get(position)
            {
                if surveys[position].get_or_init(|| self.survey(input, known)).is_err() {
                    next.store(inputs.len(), Relaxed);
                }
            }
        };
        std::thread::scope(|scope| {
            for _ in 1..self.threads.min(inputs.len()) {
                scope.spawn(work);
            }
            work();
        });
        // Only files after a failed one are left out.
        surveys.into_iter().filter_map(OnceLock::into_inner).collect()
    }
}
