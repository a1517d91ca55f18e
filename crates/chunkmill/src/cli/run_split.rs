//! `chunkmill run --cluster`: ranges of a file's chunks, as the inputs of a channel load.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::channel;
use std::thread;

use chunkmill::cluster::{Cluster, Loader};
use chunkmill::flow::{BoxError, Pool, Sender};
use chunkmill::tasks::{Config, Mode, Monitor, Registry, Report, SplitAnalysis};
use serde::{Deserialize, Serialize};

use super::progress::{self, Bar};
use super::{Failure, interrupt};

/// Each range reads the config anew. Beyond that, small ones even out the work and stop sooner.
const RANGES_PER_THREAD: u64 = 32;
const MOST_CHUNKS: u64 = 64;

pub const CHUNKS: Loader<Setup, Range<u64>, Report> = Loader::new("chunkmill run", calculate);

#[derive(Serialize, Deserialize)]
pub struct Setup {
    text: String,
    path: PathBuf,
    mode: Mode,
}

impl Setup {
    pub fn new(config: &Config, mode: Mode) -> Result<Self, Failure> {
        let path = std::path::absolute(config.path()).map_err(Failure::failed)?;
        Ok(Self { text: config.text().to_owned(), path, mode })
    }
}

fn calculate(setup: &Setup, chunks: Range<u64>, reports: &Sender<Report>) -> Result<(), BoxError> {
    let analysis =
        SplitAnalysis::new(Config::parse(&setup.text, &setup.path)?, &Registry::new(), setup.mode)?;
    Ok(reports.send(analysis.run(chunks, &Pool::new(1)?, &Monitor::new())?)?)
}

/// Has the workers calculate and store the chunks below `end`. After Ctrl-C, the report covers fewer.
pub fn deal_out(cluster: &Cluster, setup: &Setup, end: u64) -> Result<Report, Failure> {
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
