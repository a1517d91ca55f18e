//! The chunk store: a folder of Parquet files, and a manifest that says which of them count.
//!
//! - `folder` is the only code that touches the place where a store lives.
//! - `transaction` locks a store, and commits staged chunks by replacing the `manifest`.
//! - `write_exec` is the plan node that stages files, with a `chunk_writer` or a `shard_writer` for each, and
//!   `staging` runs many such nodes at once.
//! - `load` chooses the way from the rows' `origin` to chunks. Files `fill` them directly, after `append` has picked
//!   the new ones. Other rows are first set down as `drafts`, through `sort` if there is an index.
//! - `shards` takes the same way to a plain folder of files, which `shard_folder` renames into place.
//! - `provider` reads a store, skipping chunks by their `keys` and checking each `checksum` on the way.

mod append;
mod bucket;
mod checked_scan;
mod checksum;
mod chunk_writer;
mod disk;
mod drafts;
mod encoding;
mod error;
mod fill;
mod folder;
mod keys;
mod layout;
mod lease;
mod load;
mod manifest;
mod options;
mod origin;
mod provider;
mod schema;
mod shard_folder;
mod shard_writer;
mod shards;
mod sort;
mod staging;
mod transaction;
mod write_exec;

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;

pub(crate) use checked_scan::checked_again;
pub use error::StoreError;
use folder::Folder;
pub use load::Loaded;
pub(crate) use load::load;
pub use manifest::Chunk;
use manifest::Manifest;
pub use options::{Agg, IfExists, LoadOptions};
pub use shards::Shards;
pub use write_exec::{WriteChunks, WriteChunksExec};

/// A store as it was when it was opened. Opening it reads only its manifest.
#[derive(Clone, Debug)]
pub struct Store {
    folder: Folder,
    manifest: Arc<Manifest>,
}

impl Store {
    /// Opens the store at `path`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = path.as_ref();
        Self::find(path)?.ok_or_else(|| StoreError::NotAStore { store: path.display().to_string() })
    }

    /// Opens the store at `path`, if that is what `path` names.
    pub fn find(path: impl AsRef<Path>) -> Result<Option<Self>, StoreError> {
        let Some(folder) = Folder::find(path.as_ref())? else { return Ok(None) };
        match Manifest::read(&folder)? {
            Some(manifest) => Ok(Some(Self { folder, manifest: Arc::new(manifest) })),
            // Read as a plain folder, it could pass for a complete table.
            None if folder.holds(transaction::LOCK) => {
                Err(StoreError::Unfinished { store: folder.to_string() })
            }
            None => Ok(None),
        }
    }

    /// The columns.
    pub fn schema(&self) -> SchemaRef {
        self.manifest.schema.clone()
    }

    /// The columns that the rows are sorted by; none if the store is not indexed.
    pub fn index(&self) -> &[String] {
        &self.manifest.index
    }

    /// The chunks, in the order of their rows.
    pub fn chunks(&self) -> impl Iterator<Item = &Chunk> {
        self.manifest.chunks()
    }

    /// The number of rows.
    pub fn rows(&self) -> u64 {
        self.chunks().map(Chunk::rows).sum()
    }

    /// The files that the store was loaded from; none if it was loaded from anything else.
    pub fn source_files(&self) -> impl Iterator<Item = &str> {
        self.manifest.parts.iter().flat_map(|part| &part.files).map(|file| file.path.as_str())
    }

    /// The version of the store's format.
    pub fn format_version(&self) -> u64 {
        self.manifest.format_version
    }

    /// The store as a table of DataFusion.
    pub fn provider(&self) -> Arc<dyn TableProvider> {
        Arc::new(self.clone())
    }
}
