//! What a disk and a bucket both offer a store.

use std::fmt::Debug;
use std::fs::File;
use std::io::{self, Write};

use object_store::path::Path as ObjectPath;

pub const MANIFEST: &str = "_chunkmill_manifest.json";
/// Also marks the folder as ours while there is no manifest yet.
pub const LOCK: &str = "_chunkmill.lock";

/// What `Folder`'s methods of the same names need done.
pub trait Backend {
    fn absolute(&self) -> String;
    fn url(&self) -> String;
    fn object(&self, name: &str) -> io::Result<ObjectPath>;
    fn holds(&self, name: &str) -> bool;
    fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>>;
    fn read_and_hold(&self, name: &str) -> io::Result<Option<(Vec<u8>, Option<File>)>>;
    fn is_held(&self, name: &str) -> io::Result<bool>;
    fn link(&self, from: &str, to: &str) -> io::Result<()>;
    fn list(&self, subfolder: &str) -> io::Result<Vec<String>>;
    fn new_file(&self, name: &str) -> io::Result<Box<dyn PendingWrite>>;
    fn rename(&self, moves: &[(String, String)]) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn remove_if_empty(&self, subfolder: &str);
    /// Gives nothing if another process has the lock.
    fn lock(&self, name: &str, guarded: &str) -> io::Result<Option<Box<dyn Lock>>>;
}

/// The bytes of a `NewFile`.
pub trait PendingWrite: Write + Send + Sync {
    fn sync(&self) -> io::Result<()>;
    fn keep(self: Box<Self>) -> io::Result<()>;
}

/// Keeps other writers out until it is dropped or the process dies.
pub trait Lock: Debug + Send + Sync {
    /// Fails if another writer has taken this one for dead.
    fn confirm(&self) -> io::Result<()>;

    /// Puts the file `staged` in the place of the one that is guarded, in one step. That and the renames before it
    /// survive a power cut.
    fn commit(&self, staged: &str) -> io::Result<()>;
}

/// Unlike any other that any machine makes.
pub fn random_name() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
