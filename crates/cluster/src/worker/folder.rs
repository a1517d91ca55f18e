//! The folder of a worker's shuffle files. It goes with the worker, or with the next to start if that was killed.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::TempDir;

const PREFIX: &str = "chunkmill-worker-";
const LOCK: &str = "in-use";

pub struct WorkFolder {
    _lock: File,
    folder: TempDir,
}

impl WorkFolder {
    pub fn create(parent: &Path) -> io::Result<Self> {
        remove_abandoned(parent)?;
        let mut builder = tempfile::Builder::new();
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix(PREFIX).tempdir_in(parent)?;
        // It takes its name only when it is locked, so that no other worker finds it free.
        let lock = tempfile::NamedTempFile::new_in(&folder)?;
        lock.as_file().lock()?;
        Ok(Self { _lock: lock.persist(folder.path().join(LOCK))?, folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

pub fn remove_abandoned(parent: &Path) -> io::Result<()> {
    for entry in fs::read_dir(parent)?.flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && File::open(entry.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok())
        {
            // Another worker may be removing it too.
            _ = fs::remove_dir_all(entry.path());
        }
    }
    Ok(())
}
