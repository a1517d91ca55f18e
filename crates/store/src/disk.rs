//! A store's folder in a file system.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use chunkmill_output::publish;
use object_store::path::Path as ObjectPath;
use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempPath};

use super::backend::{Backend, Lock, PendingWrite};

const MOST_OPENS: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Disk(PathBuf);

#[derive(Debug)]
struct FileLock {
    folder: PathBuf,
    guarded: PathBuf,
    _file: File,
}

/// Turns "there is no such file" into `None`.
fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

impl Disk {
    pub fn at(path: &Path) -> io::Result<Self> {
        found(path.canonicalize()).transpose().unwrap_or_else(|| std::path::absolute(path)).map(Self)
    }

    /// Makes the folder if there is none, and tells whether it did.
    pub fn create(path: &Path) -> io::Result<bool> {
        let is_new = !path.exists();
        publish::create_folders(path).map(|()| is_new)
    }
}

impl Backend for Disk {
    fn absolute(&self) -> String {
        self.0.display().to_string()
    }

    fn url(&self) -> String {
        "file://".to_owned()
    }

    fn object(&self, name: &str) -> io::Result<ObjectPath> {
        ObjectPath::from_absolute_path(self.0.join(name)).map_err(io::Error::other)
    }

    fn holds(&self, name: &str) -> bool {
        self.0.join(name).exists()
    }

    fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        found(fs::read(self.0.join(name)))
    }

    fn read_and_hold(&self, name: &str) -> io::Result<Option<(Vec<u8>, Option<File>)>> {
        let (path, mut tries) = (self.0.join(name), 0);
        loop {
            tries += 1;
            let Some(mut file) = found(File::open(&path))? else { return Ok(None) };
            // Without locks, a commit can still fail a query, though never change its answer.
            _ = file.lock_shared();
            // A writer that replaced the file before we had the lock has not seen us. On some disks an inode proves nothing.
            if publish::is_at(&file, &path)? || tries == MOST_OPENS {
                let mut bytes = Vec::new();
                file.read_to_end(&mut bytes)?;
                return Ok(Some((bytes, Some(file))));
            }
        }
    }

    fn is_held(&self, name: &str) -> io::Result<bool> {
        // NFS grants this lock only to a file that is open for writing.
        let path = self.0.join(name);
        let file = File::options().write(true).open(&path).or_else(|_| File::open(&path))?;
        Ok(matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }

    fn link(&self, from: &str, to: &str) -> io::Result<()> {
        let to = self.0.join(to);
        to.parent().map_or(Ok(()), fs::create_dir_all)?;
        // Where there are no hard links, a commit can still fail a query.
        _ = fs::hard_link(self.0.join(from), to);
        Ok(())
    }

    fn list(&self, subfolder: &str) -> io::Result<Vec<String>> {
        let entries = found(fs::read_dir(self.0.join(subfolder)))?.into_iter().flatten();
        entries.map(|entry| Ok(entry?.file_name().display().to_string())).collect()
    }

    fn new_file(&self, name: &str) -> io::Result<Box<dyn PendingWrite>> {
        let path = self.0.join(name);
        // The store's own folder is not made here: a worker that lacks it is on another disk.
        match path.parent().map(fs::create_dir) {
            Some(Err(error)) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        // Opening it ourselves gives it the usual permissions rather than a temporary file's.
        Ok(Box::new(NamedTempFile::from_parts(File::create_new(&path)?, TempPath::try_from_path(path)?)))
    }

    fn rename(&self, moves: &[(String, String)]) -> io::Result<()> {
        moves.iter().try_for_each(|(from, to)| fs::rename(self.0.join(from), self.0.join(to)))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        found(fs::remove_file(self.0.join(name))).map(drop)
    }

    fn remove_if_empty(&self, subfolder: &str) {
        // Failing is how a folder that holds something is kept.
        let _ = fs::remove_dir(self.0.join(subfolder));
    }

    fn lock(&self, name: &str, guarded: &str) -> io::Result<Option<Box<dyn Lock>>> {
        let file = File::options().create(true).append(true).open(self.0.join(name))?;
        match file.try_lock() {
            // A writer that gives up on a new store removes the file that it had locked.
            Ok(()) if publish::is_at(&file, &self.0.join(name))? => Ok(Some(Box::new(FileLock {
                folder: self.0.clone(),
                guarded: self.0.join(guarded),
                _file: file,
            }))),
            Ok(()) | Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause),
        }
    }
}

impl PendingWrite for NamedTempFile {
    fn sync(&self) -> io::Result<()> {
        publish::sync(self.as_file())
    }

    fn keep(self: Box<Self>) -> io::Result<()> {
        Ok(self.into_temp_path().keep().map(drop)?)
    }
}

impl Lock for FileLock {
    fn confirm(&self) -> io::Result<()> {
        Ok(())
    }

    fn commit(&self, staged: &str) -> io::Result<()> {
        publish::sync_folder(&self.folder)?;
        publish::rename(&self.folder.join(staged), &self.guarded)
    }
}
