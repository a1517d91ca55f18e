//! Where results go.

mod folder;
mod manifest;
mod npy;
mod parquet;
mod stored;

use self::folder::{Folder, Format};
pub use self::stored::StoredTask;
use crate::{BoxError, ChunkMeta, Description, Mode, Output, Registry, Report, TaskInfo};

/// A place for results. Only [`store`](Self::store) is required.
pub trait Storage: Send + Sync + 'static {
    /// Fails if a fresh run would meet earlier results. It is called before the source is opened, so that a
    /// sender is not accepted in vain.
    fn check_unused(&self) -> Result<(), BoxError> {
        Ok(())
    }

    /// Records what the run is, once, before any result. When chunks are dealt to several processes, only one
    /// of them calls this and [`finish`](Self::finish).
    fn begin(&self, _run: &Description, _mode: Mode) -> Result<(), BoxError> {
        Ok(())
    }

    /// Whether a resumed run may skip this result.
    fn contains(&self, _task: &TaskInfo, _chunk: &ChunkMeta) -> bool {
        false
    }

    /// Stores one result, whole or not at all. It is called from many threads at once, in no fixed order.
    fn store(&self, task: &TaskInfo, chunk: &ChunkMeta, output: &Output) -> Result<(), BoxError>;

    /// Records how the run ended, after its last result.
    fn finish(&self, _report: &Report) -> Result<(), BoxError> {
        Ok(())
    }
}

struct Null;

impl Storage for Null {
    fn store(&self, _: &TaskInfo, _: &ChunkMeta, output: &Output) -> Result<(), BoxError> {
        std::hint::black_box(output);
        Ok(())
    }
}

pub(crate) fn register(registry: Registry) -> Registry {
    registry
        .backend("npy", |setup| Ok(Folder::new(Format::Npy, setup.params()?, setup.folder())))
        .backend("parquet", |setup| Ok(Folder::new(Format::Parquet, setup.params()?, setup.folder())))
        // It takes the others' keys, so that one word switches storage off.
        .backend("null", |setup| Ok(setup.params::<folder::Settings>().map(|_| Null)?))
}
