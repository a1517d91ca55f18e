//! `chunkmill run --cluster`. A file that allows it is dealt out in ranges of chunks, which the workers read for
//! themselves. Any other source is read here, and its chunks are relayed one by one.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::channel;
use std::sync::{Arc, OnceLock};
use std::thread;

use chunkmill::cluster::{self, Cluster, Loader};
use chunkmill::flow::{BoxError, Pool, Sender};
use chunkmill::tasks::{Courier, Mode, Monitor, Outcomes, Parcel, Recipe, Registry, Report, SplitAnalysis};

use super::progress::{self, Bar};
use super::{Failure, interrupt};

/// Each range reads the config anew. Beyond that, small ones even out the work and stop sooner.
const RANGES_PER_THREAD: u64 = 32;
const MOST_CHUNKS: u64 = 64;

pub const CHUNKS: Loader<(Recipe, Mode), Range<u64>, Report> = Loader::new("chunkmill run", calculate);
pub const PARCELS: Loader<(), Parcel, Outcomes> =
    Loader::new("chunkmill run, relayed", |(), parcel, outcomes| Ok(outcomes.send(parcel.run()?)?));

fn calculate(
    (config, mode): &(Recipe, Mode),
    chunks: Range<u64>,
    reports: &Sender<Report>,
) -> Result<(), BoxError> {
    let analysis = SplitAnalysis::new(config.clone().config()?, &Registry::new(), *mode)?;
    Ok(reports.send(analysis.run(chunks, &Pool::new(1)?, &Monitor::new())?)?)
}

/// Gives each parcel to the cluster, which gives it to another worker if the first is lost. If the cluster itself
/// fails, the run is stopped, and `fault` says why.
pub fn courier(cluster: Arc<Cluster>, monitor: Monitor, fault: Arc<OnceLock<cluster::Error>>) -> Courier {
    Box::new(move |parcel| {
        let outcomes =
            cluster.channel_load(PARCELS, &(), [parcel]).next().ok_or("the worker gave no answer")?;
        outcomes.map_err(|error| {
            let message = error.to_string();
            _ = fault.set(error);
            monitor.stop();
            message.into()
        })
    })
}

/// Has the workers calculate and store the chunks below `end`. After Ctrl-C, the report covers fewer.
pub fn deal_out(cluster: &Cluster, setup: &(Recipe, Mode), end: u64) -> Result<Report, Failure> {
    let size = (end / (cluster.threads() as u64 * RANGES_PER_THREAD)).clamp(1, MOST_CHUNKS);
    let ranges = (0..end).step_by(size as usize).map(move |start| start..end.min(start + size));
    let reports = cluster.channel_load(CHUNKS, setup, ranges);
    let (sender, events) = channel();
    let stop = sender.clone();
    interrupt::on_interrupt(move || _ = stop.send(None));
    // Left behind after Ctrl-C, and ended by the closing of the cluster.
    thread::spawn(move || reports.map(Some).chain([None]).try_for_each(|report| sender.send(report).ok()));

    let done = Arc::new(AtomicU64::new(0));
    let shown = done.clone();
    let _bar = Bar::start(move |bar| {
        bar.set_style(progress::style("[{bar:20}] {human_pos} of {human_len} chunks, {eta} left"));
        bar.set_length(end);
        bar.set_position(shown.load(Relaxed));
    });
    let mut all = Report::default();
    while let Ok(Some(report)) = events.recv() {
        all.merge(report?);
        done.store(all.chunks, Relaxed);
    }
    Ok(all)
}
