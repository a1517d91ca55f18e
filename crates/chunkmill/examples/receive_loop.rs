//! Runs a config as `chunkmill run` does, with two more kernels and one more storage backend.
//!
//! ```toml
//! [[task]]
//! kernel = "crossings"
//! params = { level = 0.5 }
//!
//! [[task]]
//! kernel = "clipping"
//! params = { level = 2047 }
//!
//! [storage]
//! backend = "log"
//! path = "results.log"
//! ```

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use chunkmill::flow::Pool;
use chunkmill::tasks::{
    Analysis, BoxError, Chunk, ChunkMeta, Config, Kernel, Layout, Mode, Monitor, Output, Registry, Report,
    Rows, Setup, Storage, Task, TaskInfo, open_source,
};
use serde::Deserialize;

/// The `[task.params]` of both kernels.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Params {
    level: f64,
}

/// How often a second each channel rises through a level.
struct Crossings {
    level: f64,
}

impl Kernel for Crossings {
    fn layout(&self) -> Layout {
        Layout::new(Rows::Channels)
    }

    fn calculate(&self, chunk: &Chunk, task: &TaskInfo) -> Result<Output, BoxError> {
        let seconds = chunk.meta().samples as f64 / chunk.meta().sample_rate;
        let rate = |&channel: &usize| {
            let steps = chunk.channel(channel).windows(2);
            steps.filter(|step| step[0] < self.level && step[1] >= self.level).count() as f64 / seconds
        };
        Output::named(["per_second"], task.channels().iter().map(rate).collect())
    }
}

/// A function that knows nothing of chunks or tasks.
fn count_clipped(samples: &[f64], level: f64) -> usize {
    samples.iter().filter(|sample| sample.abs() >= level).count()
}

/// Its own dispatch adapts that function, and stores a result only for the chunks that clip.
fn clipping(setup: &Setup) -> Result<Task, BoxError> {
    let Params { level } = setup.params()?;
    Ok(Task::with_dispatch(Layout::new(Rows::Channels), move |job| {
        let count = |&channel: &usize| count_clipped(job.chunk.channel(channel), level) as f64;
        let counts: Vec<f64> = job.task.channels().iter().map(count).collect();
        if counts.iter().any(|&count| count > 0.0) {
            job.store(&Output::named(["clipped"], counts)?)?;
        }
        Ok(())
    }))
}

/// Appends a line to one file for each result.
struct Log(File);

impl Log {
    fn open(setup: &Setup) -> Result<Self, BoxError> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Settings {
            path: PathBuf,
        }
        let path = setup.folder().join(setup.params::<Settings>()?.path);
        Ok(Self(File::options().append(true).create(true).open(path)?))
    }
}

impl Storage for Log {
    fn store(&self, task: &TaskInfo, chunk: &ChunkMeta, output: &Output) -> Result<(), BoxError> {
        // One write, so that the lines of different threads do not mix.
        let line = format!("{} at {} s: {:?}\n", task.name(), chunk.start_time, output.values());
        Ok((&self.0).write_all(line.as_bytes())?)
    }
}

pub(crate) fn run(config: &Path) -> Result<Report, BoxError> {
    let registry = Registry::new()
        .kernel("crossings", |setup| Ok(Crossings { level: setup.params::<Params>()?.level }))
        .kernel("clipping", clipping)
        .backend("log", Log::open);
    let analysis = Analysis::new(Config::load(config)?, &registry, Mode::Fresh)?;
    let source = open_source(analysis.config(), |address| eprintln!("listening on {address}"))?;
    let monitor = Monitor::new().on_failure(|failure| eprintln!("{failure}"));
    Ok(analysis.run(source, &Pool::builder().build()?, &monitor)?)
}

fn main() -> Result<(), String> {
    let config = std::env::args_os().nth(1).ok_or("usage: receive_loop CONFIG.toml")?;
    let report = run(Path::new(&config)).map_err(|error| error.to_string())?;
    eprintln!("{} chunks, {} jobs", report.chunks, report.succeeded);
    Ok(())
}
