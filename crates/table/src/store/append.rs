//! Works out what an append has to read: the files that are new, and the parts with a file that changed.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;
use std::time::UNIX_EPOCH;

use super::manifest::{Manifest, Stamp};

impl Stamp {
    pub fn of(path: &Path) -> io::Result<Self> {
        let (path, metadata) = (path.canonicalize()?, path.metadata()?);
        let modified_ns = match metadata.modified()?.duration_since(UNIX_EPOCH) {
            Ok(since) => since.as_nanos() as i64,
            Err(before) => -(before.duration().as_nanos() as i64),
        };
        Ok(Self { path: path.display().to_string(), bytes: metadata.len(), modified_ns })
    }

    fn content(&self) -> (u64, i64) {
        (self.bytes, self.modified_ns)
    }
}

/// How the files of a source differ from those that a store was loaded from.
#[derive(Debug, Default)]
pub(super) struct Changes {
    /// For each part of the store, its files as they are now, and whether it must be rebuilt from them.
    pub parts: Vec<(Vec<Stamp>, bool)>,
    pub changed: Vec<Stamp>,
    pub added: Vec<Stamp>,
}

/// Compares `listed` with what the store at `location` holds. The error says why it cannot be appended to.
pub(super) fn compare(manifest: &Manifest, location: &str, listed: &[Stamp]) -> Result<Changes, String> {
    if !manifest.index.is_empty() {
        return Err("it is indexed, and new rows would belong between the old ones".to_owned());
    }
    if manifest.parts.iter().any(|part| part.files.is_empty()) {
        return Err("it was not loaded from files, so it cannot tell which are new".to_owned());
    }
    let by_path: HashMap<_, _> = listed.iter().map(|file| (file.path.as_str(), file)).collect();
    let recorded = manifest.parts.iter().flat_map(|part| &part.files);
    let recorded: HashSet<_> = recorded.map(|file| file.path.as_str()).collect();
    let mut unknown = HashMap::<_, Vec<_>>::new();
    for file in listed.iter().rev().filter(|file| !recorded.contains(file.path.as_str())) {
        unknown.entry(file.content()).or_default().push(file);
    }
    // Taking a file that has moved for a new one would load its rows a second time.
    let mut now = |old: &Stamp| {
        let listed = by_path.get(old.path.as_str()).copied().cloned();
        listed
            .or_else(|| Stamp::of(&moved_with_store(&old.path, &manifest.written_at, location)?).ok())
            .or_else(|| Stamp::of(Path::new(&old.path)).ok())
            .or_else(|| unknown.get_mut(&old.content())?.pop().cloned())
    };

    let mut changes = Changes::default();
    for part in &manifest.parts {
        let files: Vec<_> = part.files.iter().map(|old| (old, now(old))).collect();
        let differing =
            files.iter().filter_map(|(old, now)| now.clone().filter(|it| it.content() != old.content()));
        let differing: Vec<_> = differing.collect();
        let asked_for = differing.iter().find(|file| by_path.contains_key(file.path.as_str()));
        let gone = files.iter().find(|(_, now)| now.is_none());
        if let (Some(changed), Some((gone, _))) = (asked_for, gone) {
            return Err(format!(
                "{} has changed, and shares a chunk with {}, which is gone",
                changed.path, gone.path
            ));
        }
        let rebuild = asked_for.is_some();
        let stamps = files.into_iter().map(|(old, now)| match now {
            Some(now) if rebuild => now,
            Some(now) => Stamp { path: now.path, ..*old },
            None => old.clone(),
        });
        changes.parts.push((stamps.collect(), rebuild));
        changes.changed.extend(differing.into_iter().filter(|_| rebuild));
    }
    let loaded: HashSet<_> =
        changes.parts.iter().flat_map(|(files, _)| files).map(|file| &file.path).collect();
    changes.added = listed.iter().filter(|file| !loaded.contains(&file.path)).cloned().collect();
    Ok(changes)
}

/// Where `file` would be if it had kept its place relative to a store that has moved.
fn moved_with_store(file: &str, from: &str, to: &str) -> Option<std::path::PathBuf> {
    let mut folders = Path::new(from).ancestors().zip(Path::new(to).ancestors());
    folders.find_map(|(from, to)| Some(to.join(Path::new(file).strip_prefix(from).ok()?)))
}
