//! Analysis tasks on a live stream of chunks.
//!
//! A [`Config`] names a source of many channels, and tasks. For each chunk of the source, the receive loop
//! hands every task to an [`Executor`] and goes on to the next chunk, waiting only for room in a bounded queue.
//! Each task runs its [`Kernel`] and gives the result to a [`Storage`]. A [`Registry`] adds kernels and
//! backends of your own.

mod chunk;
mod config;
mod description;
mod error;
mod executor;
mod ipc;
mod kernels;
mod metadata;
mod monitor;
mod normalize;
mod npy;
mod output;
mod plan;
mod program;
mod registry;
mod report;
mod run;
mod scripts;
mod setup;
mod source;
mod steps;
mod storage;
mod task;

pub use chunk::{Chunk, ChunkMeta};
pub use config::{Config, Location};
#[doc(hidden)]
pub use config::{FileOptions, Recipe, TimeColumn};
pub use description::{Description, TaskInfo};
pub use error::{BoxError, Error, Result};
pub use executor::{Completion, Executor};
pub use metadata::Metadata;
pub use monitor::{Monitor, Progress};
pub use output::{Axis, Layout, Output, Rows};
pub use registry::Registry;
pub use report::{BadChannel, Failure, Flaw, Report, ShortChunk};
pub use run::{Analysis, SplitAnalysis};
#[doc(hidden)]
pub use run::{Courier, Outcomes, Parcel};
pub use setup::Setup;
pub use source::Source;
#[doc(hidden)]
pub use source::{ArrowSource, Listener, Pace, Sender, open_file};
#[doc(hidden)]
pub use storage::StoredTask;
pub use storage::{Earlier, Mode, Storage};
pub use task::{Job, Kernel, Task};
