//! Whether writing to one path would harm what is at another.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The device and inode of the regular file at `path`.
pub fn file_id(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().filter(|found| found.is_file()).map(|found| (found.dev(), found.ino()))
}

/// Whether `path` names `place` or something within it, by any spelling or link. Neither need exist.
pub fn lands_on(path: &Path, place: &Path) -> bool {
    file_id(path).is_some_and(|id| Some(id) == file_id(place)) || resolved(path).starts_with(resolved(place))
}

/// `path` with the links and dots resolved in as much of it as exists.
fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let real = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().find_map(real).unwrap_or_else(|| path.clone())
}
