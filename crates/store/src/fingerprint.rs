//! Knowing a file by its content, whatever its name, time or compression, and finding what it has gained.

use std::collections::HashSet;
use std::io::{self, Read};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use chunkmill_scan::{self as scan, Input, Layout, Precedent, ReadOptions, Resume, WHOLE_FILE, Whole};
use serde::{Deserialize, Serialize};
use twox_hash::{XxHash3_64, XxHash3_128};

const READ_BYTES: u64 = 256 << 10;
/// The hash of each block of this size starts with that of the one before, so hashing can go on from any block.
const BLOCK_BYTES: u64 = 64 << 10;
/// A shorter file is always read from its start.
const LONG_BYTES: u64 = 1 << 20;
/// No file has more titles and headers than this.
const MOST_LINES_WITHOUT_ROWS: u64 = 64;

/// A file's content: its text as UTF-8 after decompression, or the bytes of a binary format.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint {
    pub bytes: u64,
    /// 128 bits, in hexadecimal.
    pub xxh3: String,
}

/// The start of the last whole block of a long file, from where its fingerprint can be checked and carried on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The hash of the file's first block, in hexadecimal.
    head: String,
    /// That of all the text before the checkpoint.
    before: Fingerprint,
    line: Resume,
    /// Where a record starts, at or near the end of the content.
    record: Resume,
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

/// What of a live file is left for later, since it is not yet whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    None,
    Record,
    File,
}

/// What one pass over a file has found.
#[derive(Clone, Debug)]
pub struct Survey {
    /// Of all but the `rest`.
    pub whole: Fingerprint,
    pub checkpoint: Option<Checkpoint>,
    pub rest: Rest,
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
    /// How the files are read, if they may be text.
    pub text: Option<&'a ReadOptions>,
    /// Whether the files may still be written to. What is not whole then waits, and a long file that has grown is
    /// known by its ends.
    pub is_live: bool,
    /// Whether a log is followed to a rotated name that the source does not cover.
    pub looks_beside: bool,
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
    /// The starts of the last two blocks.
    blocks: [Option<(Fingerprint, Resume)>; 2],
}

impl Progress {
    fn new() -> Self {
        Self {
            hasher: XxHash3_128::new(),
            bytes: 0,
            line: Resume::default(),
            last: b'\n',
            blocks: [None, None],
        }
    }

    fn start_block(&mut self, before: Fingerprint) {
        (self.hasher, self.bytes) = (XxHash3_128::new(), before.bytes);
        self.hasher.write(before.xxh3.as_bytes());
        self.blocks = [self.blocks[1].take(), Some((before, self.line))];
    }

    fn add(&mut self, mut rest: &[u8]) {
        while !rest.is_empty() {
            let (text, later) =
                rest.split_at(rest.len().min((BLOCK_BYTES - self.bytes % BLOCK_BYTES) as usize));
            self.hasher.write(text);
            if let Some(end) = memchr::memrchr(b'\n', text) {
                let lines = self.line.lines + memchr::memchr_iter(b'\n', text).count() as u64;
                self.line = Resume { bytes: self.bytes + end as u64 + 1, lines };
            }
            (self.bytes, self.last, rest) = (self.bytes + text.len() as u64, text[text.len() - 1], later);
            if self.bytes.is_multiple_of(BLOCK_BYTES) {
                self.start_block(self.fingerprint());
            }
        }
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
            (b'\r', _) | (_, [b'\r', ..]) | (b'}', [b'{', ..]) => after(0, 0),
            _ => Growth::Torn(self.line),
        }
    }
}

impl Survey {
    fn of_nothing(rest: Rest) -> Self {
        Self {
            whole: Progress::new().fingerprint(),
            checkpoint: None,
            rest,
            has_rows: false,
            prefixes: Vec::new(),
        }
    }
}

impl Surveyor<'_> {
    fn open(&self, input: &Input) -> scan::Result<scan::Stream> {
        match self.text {
            Some(options) => scan::open(input, options),
            None => Ok(Box::new(input.bytes(WHOLE_FILE)?)),
        }
    }

    /// An object appears whole, so only a local file can be live.
    fn whole(&self, input: &Input) -> scan::Result<Whole> {
        let live = self.text.filter(|_| self.is_live && input.local_path().is_some());
        live.map_or(Ok(Whole::File), |options| scan::whole(input, options))
    }

    pub fn survey(&self, input: &Input, known: &Known) -> scan::Result<Survey> {
        use io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
        let is_cut_short =
            |cause: &io::Error| matches!(cause.kind(), InvalidData | InvalidInput | UnexpectedEof);
        let survey = match self.whole(input)? {
            Whole::Nothing => return Ok(Survey::of_nothing(Rest::File)),
            whole => self.read(input, self.open(input)?, Progress::new(), known, whole),
        };
        match survey {
            Err(scan::Error::Io { cause, .. }) if self.is_live && is_cut_short(&cause) => {
                Ok(Survey::of_nothing(Rest::File))
            }
            survey => survey,
        }
    }

    /// Looks for `content` in the first block and from its `checkpoint` on. `None` if the file cannot be entered there.
    pub fn survey_on(
        &self,
        input: &Input,
        content: &Fingerprint,
        checkpoint: &Checkpoint,
    ) -> scan::Result<Option<Survey>> {
        let Some(options) = self.text.filter(|_| head(input).is_ok_and(|it| it == checkpoint.head)) else {
            return Ok(None);
        };
        let Some(stream) = scan::open_at(input, options, checkpoint.before.bytes)? else { return Ok(None) };
        let mut progress = Progress { line: checkpoint.line, ..Progress::new() };
        progress.start_block(checkpoint.before.clone());
        let whole = self.whole(&input.clone().resumed(checkpoint.record))?;
        self.read(input, stream, progress, &Known::from_iter([content.clone()]), whole).map(Some)
    }

    fn read(
        &self,
        input: &Input,
        mut stream: scan::Stream,
        mut progress: Progress,
        known: &Known,
        whole: Whole,
    ) -> scan::Result<Survey> {
        let failed = |cause| scan::Error::io(input.name(), cause);
        let end = if let Whole::Text(bytes) = whole { bytes } else { u64::MAX };
        let (before, after) = known.lengths.split_at(known.lengths.partition_point(|&length| length < end));
        let after = after.strip_prefix(&[end]).unwrap_or(after);
        let mut stops = before.iter().chain([&end]).chain(after).copied().peekable();
        let (mut buffer, mut survey) = (Vec::new(), Survey::of_nothing(Rest::None));
        let mut last_stop = None;
        loop {
            if (self.is_cancelled)() {
                return Err(failed(io::ErrorKind::Interrupted.into()));
            }
            let is_last = (&mut stream).take(READ_BYTES).read_to_end(&mut buffer).map_err(failed)? == 0;
            // Two bytes wait for the next read, so that what follows a stop is always in sight.
            let usable = if is_last { buffer.len() } else { buffer.len().saturating_sub(2) };
            let (start, mut taken) = (progress.bytes, 0);
            while let Some(stop) =
                stops.next_if(|&stop| (is_last || usable > 0) && stop <= start + usable as u64)
            {
                progress.add(&buffer[taken..stop.saturating_sub(start) as usize]);
                taken = stop.saturating_sub(start) as usize;
                let (content, next) = (progress.fingerprint(), &buffer[taken..]);
                let growth = if stop < end { progress.growth(next) } else { Growth::None };
                let is_known =
                    known.all.contains(&content) && (self.text.is_some() || growth == Growth::None);
                // A run that did not wait may have read past the last whole record.
                if stop == end || stop > end && is_known {
                    survey.rest = if matches!(next, [] | [b'\r']) { Rest::None } else { Rest::Record };
                    last_stop = Some((content.clone(), progress.line, progress.blocks[0].clone()));
                }
                survey.prefixes.extend(is_known.then_some((content, growth)));
            }
            progress.add(&buffer[taken..usable]);
            buffer.drain(..usable);
            if is_last {
                break;
            }
        }
        let (content, line, block) =
            last_stop.unwrap_or_else(|| (progress.fingerprint(), progress.line, progress.blocks[0].take()));
        if let Some((before, at)) =
            block.filter(|_| content.bytes > LONG_BYTES && input.local_path().is_some())
        {
            // A run that does not wait may have stopped within a line.
            let record = if content.bytes == end { Resume { bytes: end, ..line } } else { line };
            survey.checkpoint = Some(Checkpoint { head: head(input)?, before, line: at, record });
        }
        let is_bare = |options| {
            let whole = input.clone().until(content.bytes);
            Layout::sniff(&whole, options, Precedent::default()).is_ok_and(|it| !it.has_rows())
        };
        survey.has_rows =
            content.bytes > 0 && (line.lines > MOST_LINES_WITHOUT_ROWS || !self.text.is_some_and(is_bare));
        Ok(Survey { whole: content, ..survey })
    }

    /// Whether one of two files starts with all of the other.
    pub fn agree(&self, inputs: [&Input; 2]) -> scan::Result<bool> {
        let mut streams = [self.open(inputs[0])?, self.open(inputs[1])?];
        loop {
            let mut texts = [Vec::new(), Vec::new()];
            for ((stream, text), input) in streams.iter_mut().zip(&mut texts).zip(inputs) {
                stream
                    .take(BLOCK_BYTES)
                    .read_to_end(text)
                    .map_err(|cause| scan::Error::io(input.name(), cause))?;
            }
            let shared = texts[0].len().min(texts[1].len());
            if texts[0][..shared] != texts[1][..shared] || (shared as u64) < BLOCK_BYTES {
                return Ok(texts[0][..shared] == texts[1][..shared]);
            }
        }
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

fn head(input: &Input) -> scan::Result<String> {
    let mut bytes = Vec::new();
    input
        .bytes(0..BLOCK_BYTES)?
        .read_to_end(&mut bytes)
        .map_err(|cause| scan::Error::io(input.name(), cause))?;
    Ok(format!("{:016x}", XxHash3_64::oneshot(&bytes)))
}
