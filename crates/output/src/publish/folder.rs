use std::ffi::{OsStr, OsString};
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use super::{create_folders, is_at, lock_if_abandoned, parent, rename, sweep_once, sync_folder};

const SUFFIX: &str = ".chunkmill-partial";
const LOCK: &str = "_chunkmill.lock";
/// Where the new tree is put together, and where the one that it replaces may wait to be removed.
const NEW: &str = "new";
const OLD: &str = "old";
const MOST_TRIES: usize = 1000;

/// A folder that takes the place of its target when it is committed. Dropping it instead leaves the target as it was.
#[derive(Debug)]
pub struct StagedFolder {
    /// `.NAME.chunkmill-partial`. The name is fixed, so that two writers of one target meet at its lock.
    staging: PathBuf,
    target: PathBuf,
    _lock: File,
}

impl StagedFolder {
    /// Starts an empty folder for `target`, following a symbolic link, and makes the folders above it.
    ///
    /// Fails with [`ErrorKind::WouldBlock`] if a live process is writing the same target.
    pub fn create(target: &Path) -> io::Result<Self> {
        let target = target.canonicalize().or_else(|_| std::path::absolute(target))?;
        let name = target.file_name().ok_or(ErrorKind::InvalidFilename)?;
        let staging = target.with_file_name(OsString::from_iter([".".as_ref(), name, SUFFIX.as_ref()]));
        create_folders(parent(&target))?;
        sweep_once(parent(&target));
        let lock = lock(&staging)?;
        clear(&staging, &target)?;
        let folder = Self { staging, target, _lock: lock };
        fs::create_dir(folder.path())?;
        Ok(folder)
    }

    /// Where to put the files, each of which must be [synced](super::sync).
    pub fn path(&self) -> PathBuf {
        self.staging.join(NEW)
    }

    /// A free name on the same disk, for a folder of work that is not published.
    pub fn scratch(&self) -> PathBuf {
        self.staging.join("scratch")
    }

    /// The real path that the folder will have.
    pub fn target(&self) -> &Path {
        &self.target
    }

    /// Gives the folder its name, which must be free or that of an empty folder.
    pub fn commit(&self) -> io::Result<()> {
        sync_tree(&self.path())?;
        rename(&self.path(), &self.target)
    }

    /// Puts the folder in the place of the one that has its name, which is removed with all that it holds.
    pub fn replace(&self) -> io::Result<()> {
        sync_tree(&self.path())?;
        match renameat_with(CWD, self.path(), CWD, &self.target, RenameFlags::EXCHANGE) {
            // NFS cannot swap. If we are killed between these two, the next run puts the old folder back.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
                fs::rename(&self.target, self.staging.join(OLD))?;
                rename(&self.path(), &self.target)
            }
            swapped => swapped.map_err(io::Error::from).and_then(|()| sync_folder(parent(&self.target))),
        }
    }
}

impl Drop for StagedFolder {
    fn drop(&mut self) {
        // What cannot be removed now is out of sight, and the next run tries again.
        _ = remove(&self.staging, &self.target);
    }
}

fn lock(staging: &Path) -> io::Result<File> {
    let path = staging.join(LOCK);
    // Each try but the first means that another process has just removed the folder.
    for _ in 0..MOST_TRIES {
        match fs::create_dir(staging) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        let file = match File::options().read(true).append(true).create(true).open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            file => file?,
        };
        // Some network disks have no locks, which is no reason to refuse them.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            // Only a sweep holds the lock shared, and that is worth waiting for.
            file.try_lock_shared()?;
            file.lock()?;
        }
        if is_at(&file, &path)? {
            return Ok(file);
        }
    }
    Err(ErrorKind::WouldBlock.into())
}

/// Leaves only the lock, after putting back a target that was moved aside and never replaced.
fn clear(staging: &Path, target: &Path) -> io::Result<()> {
    if staging.join(OLD).exists() && !target.exists() {
        rename(&staging.join(OLD), target)?;
    }
    for entry in fs::read_dir(staging)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}

fn remove(staging: &Path, target: &Path) -> io::Result<()> {
    clear(staging, target)?;
    fs::remove_file(staging.join(LOCK))?;
    fs::remove_dir(staging)
}

pub(super) fn remove_if_abandoned(path: &Path) {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let Some(target) = name.strip_prefix(b".").and_then(|name| name.strip_suffix(SUFFIX.as_bytes())) else {
        return;
    };
    _ = match lock_if_abandoned(&path.join(LOCK)) {
        Some(_lock) => remove(path, &path.with_file_name(OsStr::from_bytes(target))),
        // This fails unless the writer was killed before it had made its lock.
        None => fs::remove_dir(path),
    };
}

fn sync_tree(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            sync_tree(&entry.path())?;
        }
    }
    sync_folder(folder)
}
