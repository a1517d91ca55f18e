//! Running an analysis: `reader` cuts the source into chunks, and `receive` hands them to the executor.

mod chunking;
mod pipeline;
mod queue;
mod reader;
mod receive;
mod split;

use std::fmt;
use std::sync::Arc;

use self::pipeline::Pipeline;
pub use self::split::SplitAnalysis;
use crate::plan::Plan;
use crate::{Config, Error, Executor, Mode, Monitor, Registry, Report, Result, Source};

/// A config with its kernels and storage made, ready for a source.
pub struct Analysis {
    pipeline: Arc<Pipeline>,
}

impl Analysis {
    /// Checks everything that does not depend on the source. Nothing is written yet.
    pub fn new(config: Config, registry: &Registry, mode: Mode) -> Result<Self> {
        let pipeline = Pipeline::new(config, registry, mode)?;
        if mode == Mode::Fresh {
            pipeline.storage.check_unused().map_err(Error::storage)?;
        }
        Ok(Self { pipeline })
    }

    /// The config that this was made from.
    pub fn config(&self) -> &Config {
        &self.pipeline.config
    }

    /// Runs every task on every chunk of `source`, and returns when the last job has ended.
    ///
    /// A job that fails does not stop the others; the result is then [`Error::Incomplete`], as it is when the
    /// source breaks off. Memory holds the queued chunks, one more, and what the running jobs calculate.
    ///
    /// After [`Monitor::stop`], a thread that is blocked in [`Source::read`] lives until that returns.
    pub fn run(self, source: Box<dyn Source>, executor: &dyn Executor, monitor: &Monitor) -> Result<Report> {
        let plan = Arc::new(Plan::new(&self.pipeline.config, &self.pipeline.tasks, &*source)?);
        let (report, begun) = receive::run(&self.pipeline, &plan, source, None, executor, monitor)?;
        if begun {
            self.pipeline.storage.finish(&report).map_err(Error::storage)?;
        }
        Error::check(report)
    }
}

impl fmt::Debug for Analysis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Analysis").field("config", &self.config().path()).finish_non_exhaustive()
    }
}
