//! `chunkmill run`

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use chunkmill::flow::{Pool, PoolBuilder};
use chunkmill::tasks::{self, Analysis, Config, Mode, Monitor, Registry, Report, Source};

#[cfg(feature = "cluster")]
use super::cluster::ClusterArgs;
use super::progress::{self, Bar, counted, say};
use super::{Failure, interrupt};

/// A kernel that fails on every chunk of an endless stream must not fill the log.
const MAX_PRINTED_FAILURES: usize = 100;
const MAX_PRINTED_RANGES: usize = 20;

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
    static HAS_SOURCE: AtomicBool = AtomicBool::new(false);
    let mode = if args.resume { Mode::Resume } else { Mode::Fresh };
    #[cfg(feature = "cluster")]
    if let Some(address) = &args.cluster.cluster {
        return run_on_cluster(&args, address, mode);
    }
    let monitor = printing_monitor();
    let running = monitor.clone();
    // The wait for a sender cannot be broken off, and there is nothing to drain yet.
    interrupt::on_interrupt(
        move || if HAS_SOURCE.load(Relaxed) { running.stop() } else { interrupt::exit() },
    );

    let analysis = Analysis::new(Config::load(&args.config)?, &Registry::new(), mode)?;
    let pool = args.threads.into_iter().map(usize::from).fold(Pool::builder(), PoolBuilder::threads);
    let pool = pool.build().map_err(Failure::failed)?;
    let source = tasks::open_source_reporting(
        analysis.config(),
        |address| say(&format!("listening on {address}")),
        |sender, reason| say(&format!("note: refused a sender at {sender}: {reason}")),
    )?;
    HAS_SOURCE.store(true, Relaxed);
    note_ignored_columns(&*source);

    let started = Instant::now();
    let bar = live_line(monitor.clone(), started);
    let outcome = analysis.run(source, &pool, &monitor);
    drop(bar);
    conclude(outcome, &format!("{:.1} s, {}", started.elapsed().as_secs_f64(), speed(&monitor, started)))
}

#[cfg(feature = "cluster")]
fn run_on_cluster(args: &Args, address: &str, mode: Mode) -> Result<(), Failure> {
    use chunkmill::cluster::{Cluster, Options};
    use chunkmill::tasks::SplitAnalysis;

    use super::{cluster, run_split};

    let config = Config::load(&args.config)?;
    let setup = run_split::Setup::new(&config, mode)?;
    let analysis = SplitAnalysis::new(config, &Registry::new(), mode)?;
    let options = args.threads.into_iter().map(usize::from).fold(cluster::options(), Options::threads);
    let (cluster, started) = (Cluster::connect(address, &options)?, Instant::now());
    let report = run_split::deal_out(&cluster, &setup, analysis.begin()?)?;
    drop(cluster);
    report.failures.iter().take(MAX_PRINTED_FAILURES).for_each(|failure| say(&format!("failed: {failure}")));
    conclude(analysis.finish(report), &format!("{:.1} s", started.elapsed().as_secs_f64()))
}

pub fn note_ignored_columns(source: &dyn Source) {
    if !source.ignored_columns().is_empty() {
        let names = source.ignored_columns().join(", ");
        say(&format!("note: these columns are not all numbers, so they are not channels: {names}"));
    }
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
    if report.unused_samples > 0 {
        let unused = counted(report.unused_samples, "sample");
        say(&format!("note: left out the last {unused} of each channel, too few for one segment"));
    }
    if !report.dropped.is_empty() {
        say(&format!("note: the queue was full, so {}", dropped(report)));
    }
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

fn dropped(report: &Report) -> String {
    let count = report.dropped.iter().map(|range| range.end - range.start).sum();
    let ranges = report.dropped.iter().take(MAX_PRINTED_RANGES).map(|range| match range.end - 1 {
        last if last == range.start => last.to_string(),
        last => format!("{}-{last}", range.start),
    });
    let more = (report.dropped.len() > MAX_PRINTED_RANGES).then(|| "...".to_owned());
    format!(
        "the run dropped {}: {}",
        counted(count, "chunk"),
        ranges.chain(more).collect::<Vec<_>>().join(", ")
    )
}

impl From<tasks::Error> for Failure {
    fn from(error: tasks::Error) -> Self {
        match error {
            tasks::Error::Config { .. } | tasks::Error::OpenPort { .. } => Self::usage(error),
            tasks::Error::ResultsExist(_) => {
                Self::Failed(format!("{error}; pass --resume to complete them, or remove the folder"))
            }
            _ => Self::failed(error),
        }
    }
}
