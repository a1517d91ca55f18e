//! Changing a store: one writer stages chunks out of sight, and replacing the manifest commits them.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::backend::{LOCK, Lock, MANIFEST};
use super::folder::Folder;
use super::manifest::{Chunk, Manifest, chunk_name, parse_chunk_name};
use super::retired::{self, RETIRED};
use super::{Store, StoreError};

type Result<T> = std::result::Result<T, StoreError>;

/// Nothing in here ends in `.parquet`, so not even a recursive glob finds it.
pub const STAGING: &str = "_chunkmill_staging";
const RECEIPT: &str = ".receipt";

/// The right to write to a store. Dropping it without a commit leaves the store as it was, and keeps
/// only the staged chunks that have a receipt.
#[derive(Debug)]
pub struct Transaction {
    folder: Folder,
    made_folder: bool,
    lock: Box<dyn Lock>,
    is_finished: AtomicBool,
}

impl Transaction {
    pub fn begin(path: &Path) -> Result<Self> {
        let (folder, made_folder) = Folder::create(path)?;
        let names = folder.list("")?;
        let is_ours = names.iter().any(|name| [LOCK, MANIFEST, STAGING].contains(&name.as_str()));
        if !is_ours && !names.is_empty() {
            return Err(StoreError::Occupied { store: folder.to_string() });
        }
        let lock = folder.lock(LOCK, MANIFEST)?;
        let transaction = Self { lock, folder, made_folder, is_finished: AtomicBool::new(false) };
        // What earlier runs left may be what fills the disk.
        if names.iter().any(|name| [STAGING, RETIRED].contains(&name.as_str())) {
            transaction.keep_finished(|_| true)?;
            if let Ok(Some(manifest)) = Manifest::read(&transaction.folder) {
                retired::collect_garbage(&transaction.folder, &manifest)?;
            }
        }
        Ok(transaction)
    }

    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    /// Has messages call the folder `shown`.
    pub(crate) fn show_as(&mut self, shown: String) {
        self.folder = self.folder.clone().shown_as(shown);
    }

    /// Notes that the staged `chunks` are the result of the work that `key` stands for.
    pub fn write_receipt(&self, key: &str, chunks: &[Chunk]) -> Result<()> {
        self.put(&format!("{STAGING}/{key}{RECEIPT}"), chunks, false)
    }

    /// The chunks that an earlier run staged for `key`. They may have been damaged since.
    pub fn receipt(&self, key: &str) -> Result<Option<Vec<Chunk>>> {
        let bytes = self.folder.read(&format!("{STAGING}/{key}{RECEIPT}"))?;
        // Receipts are not synced, and one that a power cut tore only means doing its work again.
        Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    /// Makes the store what `manifest` says. Its chunks are staged ones, or ones that the store has.
    pub fn commit(&self, mut manifest: Manifest) -> Result<Store> {
        let kept = manifest.chunks().filter_map(|chunk| parse_chunk_name(&chunk.name));
        let next_number = kept.map(|(number, _)| number + 1).max().unwrap_or(0);
        let chunks = manifest.parts.iter_mut().flat_map(|part| &mut part.chunks);
        let mut moves = Vec::new();
        for (chunk, number) in chunks.filter(|chunk| chunk.name.starts_with(STAGING)).zip(next_number..) {
            let name = chunk_name(number, &chunk.checksum);
            moves.push((std::mem::replace(&mut chunk.name, name.clone()), name));
        }
        // Written first, so that a full disk stops us before any new chunk is in sight.
        let staged_manifest = format!("{STAGING}/{MANIFEST}");
        self.put(&staged_manifest, &manifest, true)?;
        retired::keep_manifest(&self.folder, &manifest)?;
        self.folder.rename(&moves)?;
        self.folder.named(MANIFEST, self.lock.commit(&staged_manifest))?;
        retired::collect_garbage(&self.folder, &manifest)?;
        self.clear_staging(&HashSet::new())?;
        self.is_finished.store(true, Relaxed);
        Ok(Store::for_writer(self.folder.clone(), manifest))
    }

    fn put(&self, name: &str, content: &(impl serde::Serialize + ?Sized), synced: bool) -> Result<()> {
        let mut file = self.folder.new_file(STAGING, ".partial")?;
        let written = (|| {
            file.write_all(&serde_json::to_vec_pretty(content)?)?;
            if synced {
                file.sync()?;
            }
            file.keep()
        })();
        self.folder.rename(&[(self.folder.named(name, written)?, name.to_owned())])
    }

    /// Clears the staging folder of all but the finished work whose key `is_wanted`.
    pub fn keep_finished(&self, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        let mut finished = HashSet::new();
        for name in self.folder.list(STAGING)? {
            if let Some(key) = name.strip_suffix(RECEIPT).filter(|key| is_wanted(key)) {
                finished.extend(self.receipt(key)?.into_iter().flatten().map(|chunk| chunk.name));
                finished.insert(format!("{STAGING}/{name}"));
            }
        }
        self.clear_staging(&finished)
    }

    fn clear_staging(&self, kept: &HashSet<String>) -> Result<()> {
        let names = self.folder.list(STAGING)?.into_iter().map(|name| format!("{STAGING}/{name}"));
        names.filter(|name| !kept.contains(name)).try_for_each(|name| self.folder.remove(&name))?;
        self.folder.remove_if_empty(STAGING);
        Ok(())
    }

    fn tidy(&self) -> Result<()> {
        self.folder.named(LOCK, self.lock.confirm())?;
        self.keep_finished(|_| true)?;
        if let Some(manifest) = Manifest::read(&self.folder)? {
            return retired::collect_garbage(&self.folder, &manifest);
        }
        self.folder.remove_if_empty(RETIRED);
        if self.folder.list("")? == [LOCK] {
            self.folder.remove(LOCK)?;
            if self.made_folder {
                self.folder.remove_if_empty("");
            }
        }
        Ok(())
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        // What cannot be removed now does no harm, and the next writer tries again.
        if !self.is_finished.load(Relaxed) {
            _ = self.tidy();
        }
    }
}
