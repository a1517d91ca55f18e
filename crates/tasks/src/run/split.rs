use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::pipeline::Pipeline;
use super::receive;
use crate::config::{Overload, Step};
use crate::plan::Plan;
use crate::{
    Config, Error, Executor, Location, Mode, Monitor, NpySource, Registry, Report, Result, Source, kernels,
};

/// An analysis of an `.npy` file whose chunks are dealt out in ranges, to any number of processes that see the
/// same files.
///
/// Each process makes its own from the same config. One calls [`begin`](Self::begin), any call
/// [`run`](Self::run), and the first ends with [`finish`](Self::finish). A range may be run twice.
pub struct SplitAnalysis {
    pipeline: Arc<Pipeline>,
    plan: Arc<Plan>,
    path: PathBuf,
}

impl SplitAnalysis {
    /// Checks the config whole and writes nothing. It refuses by name what cannot be dealt out: any other
    /// source, a `bandpass` step, dropping chunks, and the `command` kernel, whose program is not started.
    pub fn new(config: Config, registry: &Registry, mode: Mode) -> Result<Self> {
        let path = splittable_file(&config)?;
        let source = NpySource::open(&path, config.transpose())?;
        let pipeline = Pipeline::new(config, registry, mode)?;
        let plan = Arc::new(Plan::new(&pipeline.config, &pipeline.tasks, &source)?);
        Ok(Self { pipeline, plan, path })
    }

    /// Stores the run's description, and returns the end of the range of chunks to deal out. The last of those
    /// may be too short to use, which its range then reports.
    pub fn begin(&self) -> Result<u64> {
        let mut source = self.open()?;
        let description =
            self.plan.describe(&self.pipeline.config, &self.pipeline.config.first_chunk(&mut source)?)?;
        self.pipeline.storage.begin(&description, self.pipeline.mode).map_err(Error::storage)?;
        Ok(source.total_samples().unwrap_or_default().div_ceil(self.pipeline.config.chunk_size() as u64))
    }

    /// Calculates and stores the results of `chunks`. Failed jobs are in the report, not an error.
    pub fn run(&self, chunks: Range<u64>, executor: &dyn Executor, monitor: &Monitor) -> Result<Report> {
        Ok(receive::run(&self.pipeline, &self.plan, Box::new(self.open()?), Some(chunks), executor, monitor)?
            .0)
    }

    /// Stores the [merged](Report::merge) report of every range, and turns failures in it into
    /// [`Error::Incomplete`]. If it covers fewer chunks than the file has, the run counts as interrupted.
    pub fn finish(self, mut report: Report) -> Result<Report> {
        report.interrupted |=
            report.chunks < self.pipeline.config.chunks_in(self.open()?.total_samples().unwrap_or_default());
        self.pipeline.storage.finish(&report).map_err(Error::storage)?;
        Error::check(report)
    }

    fn open(&self) -> Result<NpySource> {
        NpySource::open(&self.path, self.pipeline.config.transpose())
    }
}

impl fmt::Debug for SplitAnalysis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SplitAnalysis").field("path", &self.path).finish_non_exhaustive()
    }
}

fn splittable_file(config: &Config) -> Result<PathBuf> {
    let mut root = config.document.root()?;
    let mut source = root.take("source");
    let refusal = |what: &str, why: &str| format!("{what} cannot be split among workers: {why}");
    let path = match config.location() {
        Location::Npy(path) => path.clone(),
        Location::Listen(_) => {
            return Err(source.take("listen").error(refusal("`listen`", "it is a live source")));
        }
        Location::Stdin => return Err(source.take("path").error(refusal("stdin", "it is a live source"))),
        Location::Table(_) => {
            return Err(source.take("path").error(refusal("a table", "only an .npy file can")));
        }
    };
    if config.source.on_overload == Overload::Drop {
        return Err(source.take("on_overload").error(refusal("a run that drops chunks", "a file can wait")));
    }
    let mut steps = config.preprocess.steps.iter().zip(root.take("preprocess").elements());
    if let Some((_, section)) = steps.find(|(step, _)| matches!(step, Step::Bandpass(_))) {
        return Err(section.error(refusal("`bandpass`", "it carries state from chunk to chunk")));
    }
    if let Some(task) = config.tasks.iter().find(|task| task.kernel.get_ref() == kernels::COMMAND) {
        return Err(config
            .document
            .error(task.kernel.span(), refusal("`command`", "workers start no programs")));
    }
    Ok(path)
}
