//! The one way to make a file or a folder appear: whole or not at all, and for good once that has succeeded.
//!
//! The bytes go under a hidden name beside the target, are [synced](sync), and are then [renamed](rename). The writer
//! holds a lock on what it has staged, so [`sweep`] can tell what a dead process left from what a live one is writing.

mod file;
mod folder;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub use file::StagedFile;
pub use folder::StagedFolder;
use parking_lot::Mutex;

/// Waits until what was written to `file` would survive a power cut.
///
/// A network disk or a quota may refuse the bytes only now, or only when the file is closed. Dropping a [`File`] ignores
/// that, so a duplicate is closed here.
pub fn sync(file: &File) -> io::Result<()> {
    flush(file)?;
    Ok(nix::unistd::close(file.try_clone()?)?)
}

/// Renames `from`, which is synced, so that the new name survives a power cut.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    sync_folder(parent(to))
}

/// Waits until the names in `folder` would survive a power cut.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder) {
        // A drop box may be written to but not opened.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
        folder => flush(&folder?),
    }
}

/// Makes `folder` and those above it, so that they survive a power cut.
pub fn create_folders(folder: &Path) -> io::Result<()> {
    let missing: Vec<_> = folder.ancestors().take_while(|it| *it != Path::new("") && !it.exists()).collect();
    fs::create_dir_all(folder)?;
    missing.into_iter().try_for_each(|made| sync_folder(parent(made)))
}

/// Removes from `folder` what killed processes had staged there. Whatever cannot be removed is left for another time.
pub fn sweep(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.file_type() {
            Ok(kind) if kind.is_file() => file::remove_if_abandoned(&entry.path()),
            Ok(kind) if kind.is_dir() => folder::remove_if_abandoned(&entry.path()),
            _ => {}
        }
    }
}

/// Sweeps a folder only the first time, since a program that writes many files would otherwise list it for each.
fn sweep_once(folder: &Path) {
    static SWEPT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let is_first = SWEPT.lock().insert(folder.to_owned());
    if is_first {
        sweep(folder);
    }
}

fn flush(file: &File) -> io::Result<()> {
    match file.sync_all() {
        // Some file systems have no way to sync, most often a folder.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
        synced => synced,
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."))
}

/// Whether `path` still names `file`. A lock that was granted after the file's removal keeps nobody out.
pub fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let open = file.metadata()?;
    Ok(path.metadata().is_ok_and(|named| (named.dev(), named.ino()) == (open.dev(), open.ino())))
}

/// Locks the file at `path` if its writer is gone. The lock is shared, which tells a new writer that it need only wait.
fn lock_if_abandoned(path: &Path) -> Option<File> {
    File::open(path).ok().filter(|file| file.try_lock_shared().is_ok() && is_at(file, path).unwrap_or(false))
}
