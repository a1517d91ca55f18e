//! Where bytes come from: a local file, a remote object or a pipe.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use crate::part::PartKind;
use crate::pipe::{NamedPipe, Pipe};
use crate::version::{changed_while_read, versions};
use crate::{Error, FileVersion, Part, RangeRead, Result};

/// A named source of bytes. A file is open only while it is being read.
#[derive(Clone)]
pub struct Input {
    name: Arc<str>,
    origin: Origin,
    resume: Resume,
    text_bytes: u64,
}

/// The start of a record, from which a file is read on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Resume {
    /// How much of the text that [`open`](crate::open) gives comes before it.
    pub bytes: u64,
    /// How many lines end in that text.
    pub lines: u64,
}

#[derive(Clone)]
enum Origin {
    File { path: Arc<Path>, size: u64, version: Option<FileVersion> },
    Ranged(Arc<dyn RangeRead>),
    Pipe(Arc<Pipe>),
    Part(Arc<(Input, Part)>),
}

impl Input {
    fn new(name: impl Into<Arc<str>>, origin: Origin) -> Self {
        Self { name: name.into(), origin, resume: Resume::default(), text_bytes: u64::MAX }
    }

    /// A local file as it is now, or a named pipe.
    pub fn path(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        let version = versions(std::slice::from_ref(&path))?[0];
        Ok(Self::listed(path, version))
    }

    pub(crate) fn listed(path: PathBuf, version: Option<FileVersion>) -> Self {
        let name = path.to_string_lossy().into_owned();
        if let Some(version) = version {
            return Self::pinned(name, path, version);
        }
        Self::pipe(name, NamedPipe { path, file: None })
    }

    /// One version of a local file. Later growth is not read, and any other change is an error.
    pub fn pinned(name: impl Into<Arc<str>>, path: impl Into<PathBuf>, version: FileVersion) -> Self {
        Self::new(name, Origin::File { path: path.into().into(), size: version.size, version: Some(version) })
    }

    /// The first `size` bytes of a local file that nothing rewrites.
    pub fn file(name: impl Into<Arc<str>>, path: impl Into<PathBuf>, size: u64) -> Self {
        Self::new(name, Origin::File { path: path.into().into(), size, version: None })
    }

    /// Bytes kept elsewhere.
    pub fn ranged(name: impl Into<Arc<str>>, bytes: Arc<dyn RangeRead>) -> Self {
        Self::new(name, Origin::Ranged(bytes))
    }

    /// A stream, which can be read again only while no more than its first 8 MiB have gone by.
    ///
    /// A stream that reports [`io::ErrorKind::WouldBlock`] after waiting a while has the records
    /// that arrived so far handed on.
    pub fn pipe(name: impl Into<Arc<str>>, stream: impl Read + Send + 'static) -> Self {
        Self::new(name, Origin::Pipe(Arc::new(Pipe::new(Box::new(stream)))))
    }

    /// The same text file without the records before `resume`. Its dialect and header still come from its start.
    #[must_use]
    pub fn resumed(self, resume: Resume) -> Self {
        Self { resume, ..self }
    }

    /// Where its records start, if it was [`resumed`](Self::resumed).
    pub fn resume(&self) -> Resume {
        self.resume
    }

    /// The same file without what follows the first `bytes` of the text that [`open`](crate::open) gives.
    #[must_use]
    pub fn until(self, bytes: u64) -> Self {
        Self { text_bytes: bytes, ..self }
    }

    /// What was given to [`until`](Self::until), or else more than any file has.
    pub fn text_bytes(&self) -> u64 {
        self.text_bytes
    }

    /// The same file, whose stored bytes end where its text does. They are the text from `start` on.
    pub(crate) fn cut(&self, start: u64) -> Result<Self> {
        let (mut cut, end) = (self.clone(), start.saturating_add(self.text_bytes));
        match &mut cut.origin {
            Origin::File { size, .. } => *size = end.min(*size),
            Origin::Ranged(bytes) if end < bytes.size() => *bytes = Arc::new(self.stored(0..end, None)?),
            _ => {}
        }
        Ok(cut)
    }

    /// A part of `whole`, as [`part`](Self::part) gave it.
    pub fn within(name: impl Into<Arc<str>>, whole: Self, part: Part) -> Self {
        Self::new(name, Origin::Part(Arc::new((whole, part))))
    }

    /// The archive or workbook that this lies within, and where.
    pub fn part(&self) -> Option<(&Self, &Part)> {
        match &self.origin {
            Origin::Part(within) => Some((&within.0, &within.1)),
            _ => None,
        }
    }

    /// The name of the sheet, if this is one.
    pub fn sheet(&self) -> Option<&str> {
        match self.part()? {
            (_, Part(PartKind::Sheet(sheet))) => Some(&sheet.name),
            _ => None,
        }
    }

    /// The name that messages use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The path, if this is a local file.
    pub fn local_path(&self) -> Option<&Path> {
        match &self.origin {
            Origin::File { path, .. } => Some(path),
            _ => None,
        }
    }

    /// The stored size, unless this is a pipe.
    pub fn size(&self) -> Option<u64> {
        match &self.origin {
            Origin::File { size, .. } => Some(*size),
            Origin::Ranged(bytes) => Some(bytes.size()),
            Origin::Pipe(_) => None,
            Origin::Part(within) => match &**within {
                (_, Part(PartKind::Member(member))) => Some(member.range.end - member.range.start),
                (workbook, _) => workbook.size(),
            },
        }
    }

    /// The [version](RangeRead::version) of bytes kept elsewhere.
    pub fn version(&self) -> Option<&str> {
        match &self.origin {
            Origin::Ranged(bytes) => bytes.version(),
            _ => None,
        }
    }

    /// Whether these are bytes kept elsewhere, which it pays to [fetch ahead](RangeRead::cursor).
    pub fn is_remote(&self) -> bool {
        matches!(&self.origin, Origin::Ranged(bytes) if bytes.cursor(0..0).is_some())
    }

    /// The version of a local file that is [`pinned`](Self::pinned).
    pub fn file_version(&self) -> Option<FileVersion> {
        match &self.origin {
            Origin::File { version, .. } => *version,
            _ => None,
        }
    }

    /// The bytes within `range`, as they are stored. Within a member of an archive, they cannot be sought.
    pub fn bytes(&self, range: Range<u64>) -> Result<impl Read + Seek + Send + use<>> {
        self.stored(range, None)
    }

    /// The stored bytes, opened once for reads in any order.
    pub fn random_access(&self) -> Result<Arc<dyn RangeRead>> {
        Ok(Arc::new(self.stored(0..u64::MAX, None)?))
    }

    /// Whether reading can start over.
    pub fn can_rewind(&self) -> bool {
        !matches!(&self.origin, Origin::Pipe(pipe) if !pipe.can_rewind())
    }

    /// Reads the stored bytes within `range`, adding their number to `progress`.
    pub(crate) fn stored(&self, range: Range<u64>, progress: Option<Arc<AtomicU64>>) -> Result<Stored> {
        let bytes: Arc<dyn RangeRead> = match &self.origin {
            Origin::File { path, size, version } => {
                let file = File::open(path).map_err(|error| Error::io(&self.name, error))?;
                Arc::new(OpenFile { file, size: *size, version: *version })
            }
            Origin::Ranged(bytes) => bytes.cursor(range.clone()).unwrap_or_else(|| bytes.clone()),
            Origin::Pipe(pipe) => pipe.clone(),
            Origin::Part(within) => {
                let (whole, Part(PartKind::Member(member))) = &**within else {
                    return within.0.stored(range, progress);
                };
                let at = |offset: u64| member.range.start.saturating_add(offset).min(member.range.end);
                return whole.stored(at(range.start)..at(range.end), progress);
            }
        };
        Ok(Stored { range: range.start..range.end.min(bytes.size()), bytes, progress })
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Input").field(&self.name).finish()
    }
}

struct OpenFile {
    file: File,
    size: u64,
    version: Option<FileVersion>,
}

impl RangeRead for OpenFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, offset)?;
        if let Some(version) = &self.version {
            version.check(&self.file)?;
        }
        if count == 0 && !buffer.is_empty() && offset < self.size {
            return Err(changed_while_read());
        }
        Ok(count)
    }
}

/// A range of an input's bytes, as they are stored.
pub(crate) struct Stored {
    bytes: Arc<dyn RangeRead>,
    range: Range<u64>,
    progress: Option<Arc<AtomicU64>>,
}

/// Offsets count from the start of the range.
impl RangeRead for Stored {
    fn size(&self) -> u64 {
        self.range.end.saturating_sub(self.range.start)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        match self.size().saturating_sub(offset).min(buffer.len() as u64) as usize {
            0 => Ok(0),
            wanted => self.bytes.read_at(self.range.start + offset, &mut buffer[..wanted]),
        }
    }
}

/// Positions are those of the whole file, so this is not for a member of an archive.
impl Seek for Stored {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.range.end.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.range.start.checked_add_signed(offset),
        };
        self.range.start = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.range.start)
    }
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.range.end.saturating_sub(self.range.start).min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        let count = self.bytes.read_at(self.range.start, &mut buffer[..wanted])?;
        self.range.start += count as u64;
        if let Some(progress) = &self.progress {
            progress.fetch_add(count as u64, Ordering::Relaxed);
        }
        Ok(count)
    }
}
