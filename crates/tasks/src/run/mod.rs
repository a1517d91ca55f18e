//! Running an analysis: `reader` cuts the source into chunks, and `receive` hands them to the executor.

mod chunking;
mod pipeline;
mod queue;
mod reader;
mod receive;
mod relay;
mod split;

use std::fmt;
use std::sync::Arc;

use self::pipeline::Pipeline;
use self::relay::Relay;
pub use self::relay::{Courier, Outcomes, Parcel};
pub use self::split::SplitAnalysis;
use crate::plan::{Outline, Plan};
use crate::scripts::Scripts;
use crate::steps::Programs;
use crate::{Config, Error, Executor, Mode, Monitor, Registry, Report, Result, Source, Storage, Task};

/// A config with its kernels and storage made, ready for a source.
pub struct Analysis {
    config: Config,
    registry: Registry,
    /// Not yet made if the source is to tell the sample rate.
    tasks: Option<Vec<Task>>,
    programs: Programs,
    scripts: Scripts,
    storage: Box<dyn Storage>,
    mode: Mode,
}

impl Analysis {
    /// Checks everything that does not depend on the source. Nothing is written yet.
    pub fn new(config: Config, registry: &Registry, mode: Mode) -> Result<Self> {
        let analysis = Self::unchecked(config, registry, mode)?;
        if mode == Mode::Fresh {
            analysis.storage.check_unused().map_err(Error::storage)?;
        }
        Ok(analysis)
    }

    /// Does not look at stored results, which other processes may be adding to.
    fn unchecked(config: Config, registry: &Registry, mode: Mode) -> Result<Self> {
        let storage = registry.storage(&config)?;
        registry.check_kernels(&config)?;
        let scripts = Scripts::of(&config);
        let tasks = (!config.sample_rate().is_nan()).then(|| registry.tasks(&config)).transpose()?;
        Ok(Self {
            programs: Programs::start(&config)?,
            scripts,
            config,
            registry: registry.clone(),
            tasks,
            storage,
            mode,
        })
    }

    /// The config that this was made from.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Runs every task on every chunk of `source`, and returns when the last job has ended.
    ///
    /// A job that fails does not stop the others; the result is then [`Error::Incomplete`], as it is when the
    /// source breaks off. Memory holds the queued chunks, one more, and what the running jobs calculate.
    ///
    /// After [`Monitor::stop`], a thread that is blocked in [`Source::read`] lives until that returns.
    pub fn run(self, source: Box<dyn Source>, executor: &dyn Executor, monitor: &Monitor) -> Result<Report> {
        self.run_through(None, source, executor, monitor)
    }

    /// As [`run`](Self::run), but a `courier` takes each chunk to a worker for the built-in kernels, while one of
    /// the executor's jobs waits. Programs are started here.
    #[doc(hidden)]
    pub fn run_through(
        self,
        courier: Option<Courier>,
        source: Box<dyn Source>,
        executor: &dyn Executor,
        monitor: &Monitor,
    ) -> Result<Report> {
        let pipeline = self.fit(&*source, courier)?;
        let (report, begun) = receive::run(&pipeline, source, None, executor, monitor)?;
        if begun {
            pipeline.storage.finish(&report).map_err(Error::storage)?;
        }
        Error::check(report)
    }

    fn fit(self, source: &dyn Source, courier: Option<Courier>) -> Result<Arc<Pipeline>> {
        let Self { config, registry, tasks, programs, scripts, storage, mode } = self;
        let (name, channels) = (source.name().to_owned(), source.channels().to_vec());
        let outline =
            Outline { name, channels, total_samples: source.total_samples(), metadata: source.metadata() };
        let config = config.settled(&outline.metadata)?;
        let tasks = tasks.map_or_else(|| registry.tasks(&config), Ok)?;
        let plan = Plan::new(&config, &tasks, outline)?;
        let relay = courier.map(|courier| Relay::new(courier, &config, &*storage)).transpose()?;
        Ok(Arc::new(Pipeline { config, plan, tasks, programs, scripts, relay, storage, mode }))
    }
}

impl fmt::Debug for Analysis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Analysis").field("config", &self.config().path()).finish_non_exhaustive()
    }
}
