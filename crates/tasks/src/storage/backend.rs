//! What a storage backend must do.

use std::path::Path;

use crate::{BoxError, ChunkMeta, Description, Output, Report, TaskInfo};

/// What to do about results that are stored already.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Mode {
    /// Refuse to run.
    Fresh,
    /// Keep them, and calculate only the others. The source must be the same signal.
    Resume,
}

/// What a resumed run finds.
#[derive(Debug, Clone)]
pub struct Earlier {
    /// As [`Storage::begin`] received it.
    pub run: Description,
    /// The chunks that have a result or a recorded signal, in order.
    pub chunks: Vec<u64>,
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

    /// The run whose results a resumed one would add to. Without it, a resumed run needs the signal from its start.
    fn earlier(&self) -> Result<Option<Earlier>, BoxError> {
        Ok(None)
    }

    /// Fails if this chunk was recorded with other samples. They are `[channel, sample]`, before any step.
    fn check_signal(&self, _chunk: &ChunkMeta, _samples: &[f64]) -> Result<(), BoxError> {
        Ok(())
    }

    /// Checks a chunk likewise, and remembers it if it is new. It is called before any of the chunk's results.
    fn record_signal(&self, _chunk: &ChunkMeta, _samples: &[f64]) -> Result<(), BoxError> {
        Ok(())
    }

    /// A folder that every worker sees, and that is the run's own once it has begun.
    #[doc(hidden)]
    fn folder(&self) -> Option<&Path> {
        None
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
