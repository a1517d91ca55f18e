//! Running an analysis: `feed` cuts the source into chunks, and `receive` hands them to the executor.

mod cutting;
mod feed;
mod queue;
mod receive;
mod split;

use std::fmt;
use std::sync::Arc;

pub use self::split::SplitAnalysis;
use crate::plan::Plan;
use crate::{
    ChunkMeta, Config, Error, Executor, Monitor, Registry, Report, Result, Source, Storage, Task, TaskInfo,
};

/// What to do about results that are stored already.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Mode {
    /// Refuse to run.
    Fresh,
    /// Keep them, and calculate only the others. The source must be the same signal, from its start.
    Resume,
}

/// A config with its kernels and storage made, ready for a source.
pub struct Analysis {
    parts: Arc<Parts>,
}

impl Analysis {
    /// Checks everything that does not depend on the source. Nothing is written yet.
    pub fn new(config: Config, registry: &Registry, mode: Mode) -> Result<Self> {
        let parts = Parts::new(config, registry, mode)?;
        if mode == Mode::Fresh {
            parts.storage.check_unused().map_err(Error::Storage)?;
        }
        Ok(Self { parts })
    }

    /// The config that this was made from.
    pub fn config(&self) -> &Config {
        &self.parts.config
    }

    /// Runs every task on every chunk of `source`, and returns when the last job has ended.
    ///
    /// A job that fails does not stop the others; the result is then [`Error::Incomplete`], as it is when the
    /// source breaks off. Memory holds the queued chunks, one more, and what the running jobs calculate.
    ///
    /// After [`Monitor::stop`], a thread that is blocked in [`Source::read`] lives until that returns.
    pub fn run(self, source: Box<dyn Source>, executor: &dyn Executor, monitor: &Monitor) -> Result<Report> {
        let plan = Arc::new(Plan::new(&self.parts.config, &self.parts.tasks, &*source)?);
        let (report, begun) = receive::run(&self.parts, &plan, source, None, executor, monitor)?;
        if begun {
            self.parts.storage.finish(&report).map_err(Error::Storage)?;
        }
        report.into_result()
    }
}

impl fmt::Debug for Analysis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Analysis").field("config", &self.config().path()).finish_non_exhaustive()
    }
}

struct Parts {
    config: Config,
    tasks: Vec<Task>,
    storage: Box<dyn Storage>,
    mode: Mode,
}

impl Parts {
    fn new(config: Config, registry: &Registry, mode: Mode) -> Result<Arc<Self>> {
        let storage = registry.storage(&config)?;
        Ok(Arc::new(Self { tasks: registry.tasks(&config)?, storage, config, mode }))
    }

    fn is_stored(&self, task: &TaskInfo, meta: &ChunkMeta) -> bool {
        self.mode == Mode::Resume && self.storage.contains(task, meta)
    }
}
