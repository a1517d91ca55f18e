//! `chunkmill run`

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
#[cfg(feature = "cluster")]
use std::sync::{Arc, OnceLock};
use std::time::Instant;

#[cfg(feature = "cluster")]
use chunkmill::cluster::{Cluster, Options};
use chunkmill::flow::{Pool, PoolBuilder};
#[cfg(feature = "cluster")]
use chunkmill::tasks::SplitAnalysis;
use chunkmill::tasks::{self, Analysis, Config, Courier, Mode, Monitor, Registry, Report};

use super::progress::{self, Bar, counted, say};
use super::run_notes::{self, note};
use super::{Failure, interrupt};
#[cfg(feature = "cluster")]
use super::{cluster, cluster::ClusterArgs, run_cluster};

/// A kernel that fails on every chunk of an endless stream must not fill the log.
const MAX_PRINTED_FAILURES: usize = 100;

/// Run analysis tasks on each chunk of a signal, from a file or a live stream
///
/// The config names a source of many channels, its preprocessing, the tasks and their storage. Results are stored
/// as they finish, in no fixed order. Memory holds a bounded queue of chunks, and a full queue slows the sender.
#[derive(clap::Args)]
#[command(after_help = r#"Example, with these lines in analysis.toml:
  source = { path = "shot.npy", sample_rate = 500000, chunk_size = 10000 }
  preprocess = [{ step = "stft", nfft = 512 }]
  task = [{ name = "coh", kernel = "coherence", ref_channels = [0, 1], cmp_channels = [2, 3] }]
  storage = { backend = "npy", path = "results" }

  chunkmill run analysis.toml"#)]
pub struct Args {
    /// The TOML file that describes the analysis
    config: PathBuf,
    /// Use this in place of what the config says, as in source.path=shot.h5 or preprocess.stft.nfft=1024
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Keep the results that are stored, and calculate the missing ones
    #[arg(long)]
    resume: bool,
    /// Run this many jobs at once [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[cfg(feature = "cluster")]
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let shots = Config::load_with(&args.config, &args.set)?.shots()?;
    let mut runner = Runner {
        mode: if args.resume { Mode::Resume } else { Mode::Fresh },
        args,
        #[cfg(feature = "cluster")]
        cluster: None,
    };
    let (count, mut failed) = (shots.len(), Vec::new());
    for config in shots {
        let Some(shot) = config.shot().map(|name| name.display().to_string()) else {
            return runner.run(config);
        };
        say(&format!("shot {shot}"));
        match runner.run(config) {
            Err(Failure::Failed(message) | Failure::Usage(message)) if count > 1 => {
                say(&format!("failed: {message}"));
                failed.push(shot);
            }
            outcome => outcome?,
        }
    }
    match failed.len() {
        0 => Ok(()),
        some => Err(Failure::Failed(format!("{some} of {count} shots failed: {}", failed.join(", ")))),
    }
}

struct Runner {
    args: Args,
    mode: Mode,
    /// Joined when a config has first been found sound.
    #[cfg(feature = "cluster")]
    cluster: Option<Arc<Cluster>>,
}

impl Runner {
    fn run(&mut self, config: Config) -> Result<(), Failure> {
        #[cfg(feature = "cluster")]
        if let Some(address) = self.args.cluster.cluster.clone() {
            return match SplitAnalysis::check(&config) {
                Ok(_) => self.deal_out(config, &address),
                Err(_) => self.relay(config, &address),
            };
        }
        let analysis = Analysis::new(config, &Registry::new(), self.mode)?;
        let pool = self.args.threads.into_iter().map(usize::from).fold(Pool::builder(), PoolBuilder::threads);
        let (outcome, took) =
            receive(analysis, None, &pool.build().map_err(Failure::failed)?, &printing_monitor());
        conclude(outcome, &took)
    }

    #[cfg(feature = "cluster")]
    fn join(&mut self, address: &str) -> Result<Arc<Cluster>, Failure> {
        let options =
            self.args.threads.into_iter().map(usize::from).fold(cluster::options(), Options::threads);
        let cluster =
            self.cluster.take().map_or_else(|| Cluster::connect(address, &options).map(Arc::new), Ok)?;
        Ok(self.cluster.insert(cluster).clone())
    }

    #[cfg(feature = "cluster")]
    fn deal_out(&mut self, config: Config, address: &str) -> Result<(), Failure> {
        let analysis = SplitAnalysis::new(config.clone(), &Registry::new(), self.mode)?;
        run_notes::of_source(&*analysis.open()?, &config);
        let (cluster, started) = (self.join(address)?, Instant::now());
        let report = run_cluster::deal_out(&cluster, &(config.recipe()?, self.mode), analysis.begin()?)?;
        report
            .failures
            .iter()
            .take(MAX_PRINTED_FAILURES)
            .for_each(|failure| say(&format!("failed: {failure}")));
        conclude(analysis.finish(report), &format!("{:.1} s", started.elapsed().as_secs_f64()))
    }

    #[cfg(feature = "cluster")]
    fn relay(&mut self, config: Config, address: &str) -> Result<(), Failure> {
        let analysis = Analysis::new(config, &Registry::new(), self.mode)?;
        let (cluster, monitor, fault) = (self.join(address)?, printing_monitor(), Arc::new(OnceLock::new()));
        // Each of these threads waits for one of the workers', and one more has the next chunk ready.
        let pool = Pool::new(cluster.threads() + 1).map_err(Failure::failed)?;
        let courier = run_cluster::courier(cluster, monitor.clone(), fault.clone());
        let (outcome, took) = receive(analysis, Some(courier), &pool, &monitor);
        fault.get().map_or_else(|| conclude(outcome, &took), |fault| Err(cluster::failure(fault)))
    }
}

/// Opens the source and runs the receive loop. It also says how long that took.
fn receive(
    analysis: Analysis,
    courier: Option<Courier>,
    pool: &Pool,
    monitor: &Monitor,
) -> (tasks::Result<Report>, String) {
    static HAS_SOURCE: AtomicBool = AtomicBool::new(false);
    let running = monitor.clone();
    // The wait for a sender cannot be broken off, and there is nothing to drain yet.
    interrupt::on_interrupt(
        move || if HAS_SOURCE.load(Relaxed) { running.stop() } else { interrupt::exit() },
    );
    let listening = |address| say(&format!("listening on {address}"));
    let source = match tasks::open_source_reporting(analysis.config(), listening, note) {
        Ok(source) => source,
        Err(error) => return (Err(error), String::new()),
    };
    HAS_SOURCE.store(true, Relaxed);
    run_notes::of_source(&*source, analysis.config());

    let started = Instant::now();
    let _bar = live_line(monitor.clone(), started);
    let outcome = analysis.run_through(courier, source, pool, monitor);
    (outcome, format!("{:.1} s, {}", started.elapsed().as_secs_f64(), speed(monitor, started)))
}

fn printing_monitor() -> Monitor {
    let printed = AtomicUsize::new(0);
    Monitor::new().on_failure(move |failure| match printed.fetch_add(1, Relaxed) {
        ..MAX_PRINTED_FAILURES => say(&format!("failed: {failure}")),
        MAX_PRINTED_FAILURES => say("further failures are counted, and not printed"),
        _ => {}
    })
}

fn live_line(monitor: Monitor, started: Instant) -> Bar {
    Bar::start(move |bar| {
        let now = monitor.progress();
        bar.set_style(progress::style(match now.total_chunks {
            Some(_) => "[{bar:20}] {human_pos} of {human_len} chunks, {msg}, {eta} left",
            None => "{spinner} {human_pos} chunks, {msg}",
        }));
        bar.set_length(now.total_chunks.unwrap_or(u64::MAX));
        bar.set_position(now.chunks);
        let mut parts = vec![format!("queue {}/{}", now.queued, now.queue_limit), speed(&monitor, started)];
        parts.extend((now.dropped > 0).then(|| format!("{} dropped", now.dropped)));
        parts.extend((now.failed > 0).then(|| format!("{} failed", now.failed)));
        bar.set_message(parts.join(", "));
    })
}

fn speed(monitor: &Monitor, started: Instant) -> String {
    format!("{:.2}x real time", monitor.progress().signal_seconds / started.elapsed().as_secs_f64())
}

/// Says what a run did and how long it `took`, and picks its exit code.
fn conclude(outcome: tasks::Result<Report>, took: &str) -> Result<(), Failure> {
    let report = match &outcome {
        Ok(report) => report,
        Err(tasks::Error::Incomplete(report)) => report,
        Err(_) => return Ok(outcome.map(drop)?),
    };
    run_notes::of_report(report);
    let mut parts = vec![counted(report.chunks, "chunk"), counted(report.succeeded, "result")];
    parts.extend((report.resumed > 0).then(|| format!("{} stored already", report.resumed)));
    parts.extend((report.failed > 0).then(|| format!("{} failed", report.failed)));
    say(&format!("{} in {took}", parts.join(", ")));
    if report.interrupted {
        say("interrupted; --resume calculates the rest");
        return Err(Failure::Interrupted);
    }
    Ok(outcome.map(drop)?)
}

impl From<tasks::Error> for Failure {
    fn from(error: tasks::Error) -> Self {
        match error {
            tasks::Error::Config { .. } | tasks::Error::OpenPort { .. } => Self::usage(error),
            tasks::Error::Override { .. } => Self::Usage(format!("--set {error}")),
            tasks::Error::ResultsExist(_) => {
                Self::Failed(format!("{error}; pass --resume to complete them, or remove the folder"))
            }
            _ => Self::failed(error),
        }
    }
}
