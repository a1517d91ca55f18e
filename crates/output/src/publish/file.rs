use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempPath;

use super::{lock_if_abandoned, parent, rename, sweep_once, sync};

/// The leading dot keeps it out of globs and folder sources.
const PREFIX: &str = ".chunkmill-";
const SUFFIX: &str = ".partial";

/// A file that takes the place of its target when it is committed. Dropping it instead leaves the target as it was.
#[derive(Debug)]
pub struct StagedFile {
    partial: TempPath,
    file: Arc<File>,
    target: PathBuf,
}

impl StagedFile {
    /// Starts an empty file for `target`, whose folder must exist.
    pub fn create(target: &Path) -> io::Result<Self> {
        let target = std::path::absolute(target)?;
        sweep_once(parent(&target));
        loop {
            // Opening it ourselves gives it the usual permissions rather than a temporary file's.
            let (file, partial) = tempfile::Builder::new()
                .prefix(PREFIX)
                .suffix(SUFFIX)
                .make_in(parent(&target), |name| File::create_new(name))?
                .into_parts();
            // Where there are no locks, a sweep cannot get one either, and leaves the file alone.
            _ = file.lock();
            // A sweep may have come between the file and its lock.
            if partial.try_exists()? {
                return Ok(Self { partial, file: Arc::new(file), target });
            }
        }
    }

    /// Where to write.
    pub fn file(&self) -> &Arc<File> {
        &self.file
    }

    /// Syncs the file, and gives it its name.
    pub fn commit(mut self) -> io::Result<()> {
        sync(&self.file)?;
        rename(&self.partial, &self.target)?;
        self.partial.disable_cleanup(true);
        Ok(())
    }
}

pub(super) fn remove_if_abandoned(path: &Path) {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.starts_with(PREFIX)
        && name.ends_with(SUFFIX)
        && let Some(_lock) = lock_if_abandoned(path)
    {
        _ = fs::remove_file(path);
    }
}
