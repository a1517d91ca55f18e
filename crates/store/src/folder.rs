//! The place where a store lives. Every byte of a store is read or written through this file, on a `disk` or in a
//! `bucket`.

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use object_store::path::Path as ObjectPath;
use serde::{Deserialize, Serialize};

use super::StoreError;
use super::backend::{Backend, Lock, PendingWrite, random_name};
use super::bucket::Bucket;
use super::disk::Disk;

type Result<T> = std::result::Result<T, StoreError>;

/// A folder, whose files are named relative to it with `/` between the parts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Folder {
    kind: Kind,
    /// As the user wrote it, for messages.
    shown: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Kind {
    Disk(Disk),
    Bucket(Bucket),
}

/// A file being written under a name of its own. Dropping it removes it.
pub struct NewFile {
    bytes: Box<dyn PendingWrite>,
    name: String,
}

impl Folder {
    /// The folder at `path`, unless that is sure to be something else.
    pub fn find(path: &Path) -> Result<Option<Self>> {
        let may_be_folder =
            Bucket::at(path).and_then(|it| it.map_or(Ok(path.is_dir()), |it| it.may_be_folder()));
        may_be_folder.map_err(StoreError::io(path.display()))?.then(|| Self::new(path)).transpose()
    }

    /// Makes the folder if there is none, and tells whether it did.
    pub fn create(path: &Path) -> Result<(Self, bool)> {
        let is_new = match Bucket::at(path) {
            Ok(None) => Disk::create(path),
            bucket => bucket.map(|_| false),
        };
        let is_new = is_new.map_err(StoreError::io(path.display()))?;
        Ok((Self::new(path)?, is_new))
    }

    /// The same folder, called `shown` in messages.
    pub(crate) fn shown_as(self, shown: String) -> Self {
        Self { shown, ..self }
    }

    fn new(path: &Path) -> Result<Self> {
        let shown = path.display().to_string();
        let on_disk = || Disk::at(path).map(Kind::Disk);
        let kind = Bucket::at(path).and_then(|it| it.map_or_else(on_disk, |it| Ok(Kind::Bucket(it))));
        Ok(Self { kind: kind.map_err(StoreError::io(&shown))?, shown })
    }

    fn backend(&self) -> &dyn Backend {
        match &self.kind {
            Kind::Disk(disk) => disk,
            Kind::Bucket(bucket) => bucket,
        }
    }

    pub fn absolute(&self) -> String {
        self.backend().absolute()
    }

    /// The file `name`, for messages.
    pub fn describe(&self, name: &str) -> String {
        format!("{}/{name}", self.shown.trim_end_matches('/'))
    }

    /// The URL of the object store through which queries read the files.
    pub fn url(&self) -> String {
        self.backend().url()
    }

    pub fn object(&self, name: &str) -> Result<ObjectPath> {
        self.named(name, self.backend().object(name))
    }

    pub fn named<T>(&self, name: &str, result: io::Result<T>) -> Result<T> {
        result.map_err(StoreError::io(self.describe(name)))
    }

    pub fn holds(&self, name: &str) -> bool {
        self.backend().holds(name)
    }

    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.named(name, self.backend().read(name))
    }

    /// Also returns a lock, where there are locks, which tells writers that this version of the file is in use.
    pub(crate) fn read_and_hold(&self, name: &str) -> Result<Option<(Vec<u8>, Option<File>)>> {
        self.named(name, self.backend().read_and_hold(name))
    }

    /// Whether a reader may be using the file that `name` is a [`link`](Self::link) to.
    pub(crate) fn is_held(&self, name: &str) -> Result<bool> {
        self.named(name, self.backend().is_held(name))
    }

    /// Gives the file `from` a second name, if it exists and the backend can.
    pub(crate) fn link(&self, from: &str, to: &str) -> Result<()> {
        self.named(to, self.backend().link(from, to))
    }

    pub(crate) fn is_bucket(&self) -> bool {
        matches!(self.kind, Kind::Bucket(_))
    }

    /// The names in `subfolder` (`""` for the folder itself); none if it does not exist.
    pub fn list(&self, subfolder: &str) -> Result<Vec<String>> {
        self.named(subfolder, self.backend().list(subfolder))
    }

    /// Starts a file in `subfolder`, with a random name that ends in `suffix`.
    pub fn new_file(&self, subfolder: &str, suffix: &str) -> Result<NewFile> {
        let name = format!("{subfolder}/{}{suffix}", random_name());
        Ok(NewFile { bytes: self.named(subfolder, self.backend().new_file(&name))?, name })
    }

    /// Gives each file its new name, replacing any that has it. None is ever seen in part.
    pub fn rename(&self, moves: &[(String, String)]) -> Result<()> {
        self.named("", self.backend().rename(moves))
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        self.named(name, self.backend().remove(name))
    }

    /// Removes `subfolder` (`""` for the folder itself) if it is empty.
    pub fn remove_if_empty(&self, subfolder: &str) {
        self.backend().remove_if_empty(subfolder);
    }

    /// Locks the file `name`, making it if need be, for the right to replace the file `guarded`.
    pub(crate) fn lock(&self, name: &str, guarded: &str) -> Result<Box<dyn Lock>> {
        let lock = self.named(name, self.backend().lock(name, guarded))?;
        lock.ok_or_else(|| StoreError::Locked { store: self.to_string() })
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

impl NewFile {
    /// Makes sure that the bytes will survive a power cut, once the file is kept.
    pub fn sync(&self) -> io::Result<()> {
        self.bytes.sync()
    }

    /// Keeps the file, and returns its name in the folder.
    pub fn keep(self) -> io::Result<String> {
        self.bytes.keep()?;
        Ok(self.name)
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.bytes.flush()
    }
}
