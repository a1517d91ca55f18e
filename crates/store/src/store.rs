//! An open store.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::StoreError;
use super::backend::{LOCK, MANIFEST};
use super::folder::Folder;
use super::manifest::{Chunk, Manifest, Part};

/// A store as it was when it was opened. Opening it reads only its manifest.
///
/// While it lives, commits keep its chunks: on a disk for as long as it takes, and in a bucket for six hours.
#[derive(Clone, Debug)]
pub struct Store {
    #[doc(hidden)]
    pub folder: Folder,
    #[doc(hidden)]
    pub manifest: Arc<Manifest>,
    _hold: Option<Arc<File>>,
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
        match folder.read_and_hold(MANIFEST)? {
            Some((bytes, hold)) => {
                let manifest = Arc::new(Manifest::parse(&folder, &bytes)?);
                manifest.expect_store(&folder)?;
                Ok(Some(Self { folder, manifest, _hold: hold.map(Arc::new) }))
            }
            // Read as a plain folder, it could pass for a complete table.
            None if folder.holds(LOCK) => Err(StoreError::Unfinished { store: folder.to_string() }),
            None => Ok(None),
        }
    }

    /// The store as its writer sees it, which holds no chunks back.
    #[doc(hidden)]
    pub fn for_writer(folder: Folder, manifest: Manifest) -> Self {
        Self { folder, manifest: Arc::new(manifest), _hold: None }
    }

    /// Some chunks of a store, or staged ones, as if they were all. They are read as having these columns.
    #[doc(hidden)]
    pub fn of_chunks(folder: &Folder, schema: SchemaRef, chunks: &[Chunk]) -> Self {
        let parts = vec![Part { chunks: chunks.to_vec(), ..Part::default() }];
        Self::for_writer(folder.clone(), Manifest::new(folder, schema, Vec::new(), parts))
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
}
