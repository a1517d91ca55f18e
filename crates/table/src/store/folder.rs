//! The place where a store lives. Every byte of a store is read or written through this file.

use std::fmt;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use datafusion::execution::object_store::ObjectStoreUrl;
use object_store::path::Path as ObjectPath;
use serde::{Deserialize, Serialize};
use tempfile::TempPath;

use super::StoreError;

type Result<T> = std::result::Result<T, StoreError>;

/// A folder, whose files are named relative to it with `/` between the parts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Folder {
    path: PathBuf,
    /// As the user wrote it, for messages.
    shown: String,
}

/// A file being written under a name of its own. Dropping it removes it.
pub(crate) struct NewFile {
    file: File,
    path: TempPath,
    name: String,
}

/// Keeps other writers out until it is dropped or the process dies.
#[derive(Debug)]
pub(super) struct Lock {
    _file: File,
}

/// Turns "there is no such file" into `None`.
fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

impl Folder {
    pub fn new(path: &Path) -> Result<Self> {
        let shown = path.display().to_string();
        let path = found(path.canonicalize()).transpose().unwrap_or_else(|| std::path::absolute(path));
        Ok(Self { path: path.map_err(StoreError::io(&shown))?, shown })
    }

    /// Like [`new`](Self::new), but makes the folder if there is none, and tells whether it did.
    pub fn create(path: &Path) -> Result<(Self, bool)> {
        let is_new = !path.exists();
        fs::create_dir_all(path).map_err(StoreError::io(path.display()))?;
        Ok((Self::new(path)?, is_new))
    }

    pub fn absolute(&self) -> String {
        self.path.display().to_string()
    }

    /// The file `name`, for messages.
    pub fn describe(&self, name: &str) -> String {
        format!("{}/{name}", self.shown.trim_end_matches('/'))
    }

    /// The object store through which queries read the files.
    pub fn url(&self) -> ObjectStoreUrl {
        ObjectStoreUrl::local_filesystem()
    }

    pub fn object(&self, name: &str) -> Result<ObjectPath> {
        let path = ObjectPath::from_absolute_path(self.path.join(name));
        self.named(name, path.map_err(io::Error::other))
    }

    fn named<T>(&self, name: &str, result: io::Result<T>) -> Result<T> {
        result.map_err(StoreError::io(self.describe(name)))
    }

    pub fn holds(&self, name: &str) -> bool {
        self.path.join(name).exists()
    }

    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.named(name, found(fs::read(self.path.join(name))))
    }

    /// The names in `subfolder` (`""` for the folder itself); none if it does not exist.
    pub fn list(&self, subfolder: &str) -> Result<Vec<String>> {
        let entries = self.named(subfolder, found(fs::read_dir(self.path.join(subfolder))))?;
        let names = entries.into_iter().flatten().map(|entry| Ok(entry?.file_name().display().to_string()));
        self.named(subfolder, names.collect())
    }

    /// Starts a file in `subfolder`, with a random name that ends in `suffix`.
    pub fn new_file(&self, subfolder: &str, suffix: &str) -> Result<NewFile> {
        let folder = self.path.join(subfolder);
        // Opening it ourselves gives it the usual permissions rather than a temporary file's.
        let mut names = tempfile::Builder::new();
        names.prefix("").rand_bytes(16).suffix(suffix);
        let made =
            fs::create_dir_all(&folder).and_then(|()| names.make_in(folder, |it| File::create_new(it)));
        let (file, path) = self.named(subfolder, made)?.into_parts();
        let name = format!("{subfolder}/{}", path.file_name().unwrap_or_default().display());
        Ok(NewFile { file, path, name })
    }

    /// Moves a file in one step, replacing any that has the new name.
    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.named(to, fs::rename(self.path.join(from), self.path.join(to)))
    }

    /// Makes the renames so far survive a power cut.
    pub fn sync(&self) -> Result<()> {
        // Windows cannot open a folder, and journals its renames.
        if cfg!(unix) {
            self.named("", File::open(&self.path).and_then(|folder| folder.sync_all()))?;
        }
        Ok(())
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        self.named(name, found(fs::remove_file(self.path.join(name)))).map(drop)
    }

    /// Removes `subfolder` (`""` for the folder itself) if it is empty.
    pub fn remove_if_empty(&self, subfolder: &str) {
        // Failing is how a folder that holds something is kept.
        let _ = fs::remove_dir(self.path.join(subfolder));
    }

    /// Locks the file `name`, making it if need be.
    pub(super) fn lock(&self, name: &str) -> Result<Lock> {
        let file = self.named(name, File::options().create(true).append(true).open(self.path.join(name)))?;
        match file.try_lock() {
            // A writer that gives up on a new store removes the file that it had locked.
            Ok(()) if self.holds(name) => Ok(Lock { _file: file }),
            Ok(()) | Err(TryLockError::WouldBlock) => Err(StoreError::Locked { store: self.to_string() }),
            Err(TryLockError::Error(cause)) => self.named(name, Err(cause)),
        }
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

impl NewFile {
    /// Waits until the bytes would survive a power cut.
    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_all()
    }

    /// Keeps the file, and returns its name in the folder.
    pub fn keep(self) -> io::Result<String> {
        self.path.keep()?;
        Ok(self.name)
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
