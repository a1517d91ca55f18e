//! What a storage backend must do.

use crate::{BoxError, ChunkMeta, Description, Output, Report, TaskInfo};

/// What to do about results that are stored already.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Mode {
    /// Refuse to run.
    Fresh,
    /// Keep them, and calculate only the others. The source must be the same signal, from its start.
    Resume,
}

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

pub(crate) struct Null;

impl Storage for Null {
    fn store(&self, _: &TaskInfo, _: &ChunkMeta, output: &Output) -> Result<(), BoxError> {
        std::hint::black_box(output);
        Ok(())
    }
}
