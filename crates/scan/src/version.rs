//! Pinning local files to the state in which they were listed, so that no answer mixes two versions of one.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::{Error, Result};

/// How much of a file's start, and of its end, tells growth from a rewrite.
const SAMPLE_BYTES: u64 = 4096;
/// Sampling costs two reads, which a listing of cold or pruned files cannot afford for each. So it is done for those
/// that may well grow: the newest, and all that were written lately.
const NEWEST_SAMPLED: usize = 256;
const LATELY: Duration = Duration::from_secs(600);
/// An append sets the file's time just before its size.
const APPEND_LAG: Duration = Duration::from_millis(50);
/// The coarsest clock of a file system.
const CLOCK_TICK: Duration = Duration::from_secs(2);
const MOST_LISTINGS: usize = 8;

/// A local file as it was at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileVersion {
    /// The number of bytes.
    pub size: u64,
    /// The device is left out, since each machine that mounts a shared disk has its own number for it.
    pub inode: u64,
    /// When it was last written, in nanoseconds since 1970.
    pub modified_ns: i64,
    /// When it or its metadata last changed. No program can set this back.
    pub changed_ns: i64,
    sample: Option<u64>,
}

fn nanoseconds(seconds: i64, fraction: i64) -> i64 {
    seconds.saturating_mul(1_000_000_000).saturating_add(fraction)
}

fn ago(span: Duration) -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().saturating_sub(span).as_nanos() as i64
}

/// The error of a read from something that is no longer as it was listed.
pub fn changed_while_read() -> io::Error {
    io::Error::new(io::ErrorKind::StaleNetworkFileHandle, "it was replaced or rewritten while it was read")
}

impl FileVersion {
    fn of(metadata: &Metadata) -> Self {
        Self {
            size: metadata.len(),
            inode: metadata.ino(),
            modified_ns: nanoseconds(metadata.mtime(), metadata.mtime_nsec()),
            changed_ns: nanoseconds(metadata.ctime(), metadata.ctime_nsec()),
            sample: None,
        }
    }

    fn sampled(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let version = Self::of(&file.metadata()?);
        Ok(Self { sample: Some(version.sample_of(&file)?), ..version })
    }

    fn sample_of(&self, file: &File) -> io::Result<u64> {
        let mut ends = vec![0; self.size.min(2 * SAMPLE_BYTES) as usize];
        let (start, end) = ends.split_at_mut(self.size.min(SAMPLE_BYTES) as usize);
        file.read_exact_at(start, 0)?;
        file.read_exact_at(end, self.size - end.len() as u64)?;
        Ok(XxHash3_64::oneshot(&ends))
    }

    /// Fails unless `file` still starts with this version's bytes. Called after a read, it vouches for that read.
    pub(crate) fn check(&self, file: &File) -> io::Result<()> {
        let mut now = Self::of(&file.metadata()?);
        if (now.inode, now.size) == (self.inode, self.size) && now.modified_ns != self.modified_ns {
            std::thread::sleep(APPEND_LAG);
            now = Self::of(&file.metadata()?);
        }
        let is_sample_same = || self.sample.map(|sample| self.sample_of(file).is_ok_and(|it| it == sample));
        let is_intact = if (now.size, now.modified_ns) == (self.size, self.modified_ns) {
            // A rename or a new mode is no change, and some network disks do not keep their inode numbers.
            (now.inode, now.changed_ns) == (self.inode, self.changed_ns) || is_sample_same() != Some(false)
        } else {
            now.inode == self.inode && now.size > self.size && is_sample_same() == Some(true)
        };
        if is_intact { Ok(()) } else { Err(changed_while_read()) }
    }
}

/// The version of each path that is a regular file.
pub(crate) fn versions(paths: &[PathBuf]) -> Result<Vec<Option<FileVersion>>> {
    let version = |path: &PathBuf| {
        let metadata = path.metadata().map_err(|cause| Error::io(&path.to_string_lossy(), cause))?;
        Ok(metadata.is_file().then(|| FileVersion::of(&metadata)))
    };
    let mut versions = paths.iter().map(version).collect::<Result<Vec<_>>>()?;
    let mut files: Vec<_> =
        versions.iter_mut().zip(paths).filter_map(|(it, path)| Some((it.as_mut()?, path))).collect();
    files.sort_by_key(|(version, _)| std::cmp::Reverse(version.modified_ns));
    let lately = ago(LATELY);
    let recent = files.partition_point(|(version, _)| version.modified_ns >= lately);
    for (version, path) in files.into_iter().take(recent.max(NEWEST_SAMPLED)) {
        // A file that cannot be opened is an error only if it comes to be read.
        *version = FileVersion::sampled(path).unwrap_or(*version);
    }
    Ok(versions)
}

/// The files that `list` finds for `source`, each with its version.
///
/// If a folder is swapped for another meanwhile, the names of one would get the versions of the other, and files
/// would be missed. So `list` is called again unless every folder is known to have stayed in its place.
pub(crate) fn snapshot(
    source: &str,
    list: impl Fn() -> Result<Vec<PathBuf>>,
) -> Result<Vec<(PathBuf, Option<FileVersion>)>> {
    let mut before = folders([Path::new(source)]);
    for _ in 0..MOST_LISTINGS {
        let (settled, paths) = (ago(CLOCK_TICK), list()?);
        let versions = versions(&paths)?;
        let after = folders(paths.iter().filter_map(|path| path.parent()));
        let has_stayed = |(path, now): (&PathBuf, &FileVersion)| match before.get(path) {
            Some(then) => then.inode == now.inode,
            None => now.changed_ns < settled,
        };
        if after.iter().all(has_stayed) {
            return Ok(paths.into_iter().zip(versions).collect());
        }
        before = after;
    }
    Err(Error::io(source, changed_while_read()))
}

/// The folders among `paths` and above them.
fn folders<'a>(paths: impl IntoIterator<Item = &'a Path>) -> HashMap<PathBuf, FileVersion> {
    let mut found = HashMap::new();
    for path in paths {
        for folder in path.ancestors() {
            if found.contains_key(folder) {
                break;
            }
            if let Some(metadata) = folder.metadata().ok().filter(Metadata::is_dir) {
                found.insert(folder.to_owned(), FileVersion::of(&metadata));
            }
        }
    }
    found
}
