use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::chunking::Chunks;
use super::pipeline::{Pipeline, survey};
use super::{Analysis, receive};
use crate::config::Overload;
use crate::{Config, Error, Executor, Mode, Monitor, Registry, Report, Result, Source, kernels, open_file};

/// An analysis of a file whose chunks are dealt out in ranges, to any number of processes that see the same files.
///
/// Each process makes its own from the same config. One calls [`begin`](Self::begin), any call
/// [`run`](Self::run), and the first ends with [`finish`](Self::finish). A range may be run twice.
pub struct SplitAnalysis {
    pipeline: Arc<Pipeline>,
    path: PathBuf,
}

impl SplitAnalysis {
    /// Checks the config whole and writes nothing. It refuses what [`check`](Self::check) does.
    pub fn new(config: Config, registry: &Registry, mode: Mode) -> Result<Self> {
        let path = Self::check(&config)?;
        let source = open_file(&path, &config.file_options())?;
        let pipeline = Analysis::unchecked(config, registry, mode)?.fit(&*source, None)?;
        Ok(Self { pipeline, path })
    }

    /// The file to deal out. It refuses by name what cannot be: any source but an `.npy` or HDF5 file or raw
    /// samples, a causal filter, dropping chunks, and a `command`, whose program is not started.
    pub fn check(config: &Config) -> Result<PathBuf> {
        let mut root = config.document.root()?;
        let mut source = root.take("source");
        let refusal = |what: &str, why: &str| format!("{what} cannot be split among workers: {why}");
        let is_sequential = |path: &&std::path::Path| {
            let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
            ["npz", "wav", "arrow", "arrows", "feather"].iter().any(|known| extension == *known)
        };
        let Some(path) = config.location().file().filter(|path| !is_sequential(path)) else {
            let place = source.take_present("listen").unwrap_or_else(|| source.take("path"));
            return Err(place.error(refusal("this source", "it must be read from its start")));
        };
        if config.source.on_overload == Overload::Drop {
            return Err(source
                .take("on_overload")
                .error(refusal("a run that drops chunks", "a file can wait")));
        }
        for (step, section) in config.preprocess.steps.iter().zip(root.take("preprocess").elements()) {
            if let Some((what, why)) = step.hindrance() {
                return Err(section.error(refusal(what, why)));
            }
        }
        if let Some(task) = config.tasks.iter().find(|task| task.kernel.get_ref() == kernels::COMMAND) {
            return Err(config
                .document
                .error(task.kernel.span(), refusal("`command`", "workers start no programs")));
        }
        Ok(path.to_owned())
    }

    /// Stores the run's description, and returns the end of the range of chunks to deal out. The last of those
    /// may be too short to use, which its range then reports.
    pub fn begin(&self) -> Result<u64> {
        let Pipeline { config, storage, mode, .. } = &*self.pipeline;
        let (mut chunks, earlier) = (Chunks::new(config, self.open()?), self.pipeline.earlier()?);
        let run = survey(&mut chunks, earlier.as_ref(), &|| Ok(self.pipeline.clone()), &Monitor::new())?;
        storage.begin(&run, *mode).map_err(Error::storage)?;
        Ok(config.samples_used(self.total_samples()).div_ceil(config.chunk_size() as u64))
    }

    /// Calculates and stores the results of `chunks`. Failed jobs are in the report, not an error.
    pub fn run(&self, chunks: Range<u64>, executor: &dyn Executor, monitor: &Monitor) -> Result<Report> {
        Ok(receive::run(&self.pipeline, self.open()?, Some(chunks), executor, monitor)?.0)
    }

    /// Stores the [merged](Report::merge) report of every range, and turns failures in it into
    /// [`Error::Incomplete`]. If it covers fewer chunks than the file has, the run counts as interrupted.
    pub fn finish(self, mut report: Report) -> Result<Report> {
        let is_cut_short = report.chunks < self.pipeline.config.chunks_in(self.total_samples());
        report.interrupted |= is_cut_short && report.source_error.is_none();
        self.pipeline.storage.finish(&report).map_err(Error::storage)?;
        Error::check(report)
    }

    fn total_samples(&self) -> u64 {
        self.pipeline.plan.total_samples.unwrap_or_default()
    }

    /// Opens the file.
    #[doc(hidden)]
    pub fn open(&self) -> Result<Box<dyn Source>> {
        let mut source = open_file(&self.path, &self.pipeline.config.file_options())?;
        if source.rewind() {
            Ok(source)
        } else {
            Err(Error::stream(source.name(), "it must be read from its start"))
        }
    }
}

impl fmt::Debug for SplitAnalysis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SplitAnalysis").field("path", &self.path).finish_non_exhaustive()
    }
}
