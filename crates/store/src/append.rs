//! Works out what an append has to read: the files that are new, and the parts with a file that changed.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use chunkmill_scan::Input;

use super::manifest::{Manifest, Part, Stamp};

impl Stamp {
    /// The stamp of a file that a later run can find again, which a saved pipe is not.
    pub fn of(input: &Input) -> Option<Self> {
        if let Some(version) = input.version() {
            // The time is only ever compared, so an object's version can stand in for it.
            let modified_ns = twox_hash::XxHash3_64::oneshot(version.as_bytes()) as i64;
            return Some(Self { path: input.name().to_owned(), bytes: input.size()?, modified_ns });
        }
        let path = input.local_path().filter(|path| path.to_string_lossy() == input.name())?;
        let modified_ns = match path.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH) {
            Ok(since) => since.as_nanos() as i64,
            Err(before) => -(before.duration().as_nanos() as i64),
        };
        // The size is the one that will be read, so that later growth shows as a change.
        Some(Self {
            path: path.canonicalize().ok()?.display().to_string(),
            bytes: input.size()?,
            modified_ns,
        })
    }

    fn content(&self) -> (u64, i64) {
        (self.bytes, self.modified_ns)
    }
}

/// How the files of a source, known by their positions, differ from those that a store was loaded from.
#[derive(Debug, Default)]
pub struct Changes {
    /// One for each part of the store.
    pub parts: Vec<Fate>,
    pub changed: Vec<usize>,
    pub added: Vec<usize>,
    /// Files that are known only by their size and time, each with the path that it had.
    pub renamed: Vec<(usize, String)>,
}

/// A part either stays, or is rebuilt from its files.
#[derive(Debug, Default)]
pub struct Fate {
    pub kept: Option<Part>,
    pub to_read: Vec<usize>,
}

/// Compares `listed` with what the store at `location` holds. The error says why it cannot be appended to.
pub fn compare(manifest: &Manifest, location: &str, listed: &[Stamp]) -> Result<Changes, String> {
    if manifest.parts.iter().any(|part| part.files.is_empty()) {
        return Err("it was not loaded from files, so it cannot tell which are new".to_owned());
    }
    let by_path: HashMap<_, _> = listed.iter().map(|file| Path::new(&file.path)).zip(0..).collect();
    let recorded = manifest.parts.iter().flat_map(|part| &part.files);
    let recorded: HashSet<_> = recorded.map(|file| file.path.as_str()).collect();
    let mut unknown = HashMap::<_, Vec<_>>::new();
    for (position, file) in
        listed.iter().enumerate().rev().filter(|(_, it)| !recorded.contains(it.path.as_str()))
    {
        unknown.entry(file.content()).or_default().push(position);
    }
    // Taking a file that has moved for a new one would load its rows a second time.
    let mut renamed = Vec::new();
    let mut find = |old: &Stamp| -> Option<usize> {
        let moved = || by_path.get(moved_with_store(&old.path, &manifest.written_at, location)?.as_path());
        let is_gone = || !Path::new(&old.path).exists();
        let same_path = by_path.get(Path::new(&old.path)).or_else(moved).copied();
        same_path.or_else(|| {
            let position = unknown.get_mut(&old.content()).filter(|_| is_gone())?.pop()?;
            renamed.push((position, old.path.clone()));
            Some(position)
        })
    };

    let (mut changes, mut loaded) = (Changes::default(), HashSet::new());
    for part in &manifest.parts {
        let files: Vec<_> = part.files.iter().map(|old| (old, find(old))).collect();
        let stamps = files.iter().map(|&(old, now)| now.map_or(old, |now| &listed[now]));
        loaded.extend(stamps.clone().map(|file| &file.path));
        let changed =
            files.iter().filter_map(|(old, now)| now.filter(|&now| listed[now].content() != old.content()));
        let changed: Vec<_> = changed.collect();
        changes.parts.push(match (changed.first(), files.iter().find(|(_, now)| now.is_none())) {
            (None, _) => {
                let kept = Part { files: stamps.cloned().collect(), chunks: part.chunks.clone() };
                Fate { kept: Some(kept), to_read: Vec::new() }
            }
            (Some(_), None) => {
                Fate { kept: None, to_read: files.iter().filter_map(|&(_, now)| now).collect() }
            }
            (Some(&changed), Some((absent, _))) => {
                return Err(format!(
                    "{} has changed, and shares a chunk with {}, which is not among the source's files",
                    listed[changed].path, absent.path
                ));
            }
        });
        changes.changed.extend(changed);
    }
    changes.added = (0..listed.len()).filter(|&position| !loaded.contains(&listed[position].path)).collect();
    Ok(Changes { renamed, ..changes })
}

/// Where `file` would be if it had kept its place relative to a store that has moved.
fn moved_with_store(file: &str, from: &str, to: &str) -> Option<PathBuf> {
    let mut folders = Path::new(from).ancestors().zip(Path::new(to).ancestors());
    folders.find_map(|(from, to)| Some(to.join(Path::new(file).strip_prefix(from).ok()?)))
}
