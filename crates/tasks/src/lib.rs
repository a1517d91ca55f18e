//! Analysis tasks on a live stream of chunks.
//!
//! A [`Config`] names a source of many channels, and tasks. For each chunk of the source, the receive loop
//! hands every task to an [`Executor`] and goes on to the next chunk, waiting only for room in a bounded queue.
//! Each task runs its [`Kernel`] and gives the result to a [`Storage`]. A [`Registry`] adds kernels and
//! backends of your own.
//!
//! ```no_run
//! use chunkmill_flow::Pool;
//! use chunkmill_tasks::{Analysis, Config, Mode, Monitor, NpySource, Registry};
//!
//! let analysis = Analysis::new(Config::load("analysis.toml")?, &Registry::new(), Mode::Fresh)?;
//! let source = NpySource::open("shot.npy", false)?;
//! let report = analysis.run(Box::new(source), &Pool::new(4)?, &Monitor::new())?;
//! println!("{} chunks", report.chunks);
//! # Ok::<(), chunkmill_tasks::BoxError>(())
//! ```

mod chunk;
mod config;
mod description;
mod error;
mod executor;
mod ipc;
mod kernels;
mod monitor;
mod npy;
mod output;
mod plan;
mod registry;
mod report;
mod run;
mod source;
mod storage;
mod task;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use chunk::{Chunk, ChunkMeta};
pub use config::{Config, Location};
pub use description::{Description, TaskInfo};
pub use error::{BoxError, Error, Result};
pub use executor::{Completion, Executor};
pub use monitor::{Monitor, Progress};
pub use output::{Axis, Layout, Output, Rows};
pub use registry::{Registry, Setup};
pub use report::{Failure, Report};
pub use run::{Analysis, Mode, SplitAnalysis};
pub use source::{ArrowSource, Listener, NpySource, Pace, Sender, Source};
pub use storage::{Storage, StoredTask};
pub use task::{Job, Kernel, Task};

/// No lock here is held across a user's code, so a poisoned one still guards a sound value.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
