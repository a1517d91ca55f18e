//! What running work tells its caller, and how it is told to stop.

use std::collections::HashSet;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use crate::{Error, Result};

/// Past this many, further notes would drown the result.
const MOST_NOTES: usize = 10;

pub type Listener = Box<dyn Fn(&str) + Send + Sync>;

/// How far the current query has read. It starts again when the query does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Bytes of text files, as they are stored.
    pub bytes_read: u64,
    /// How many there are to read, unless the source is a pipe, Parquet or a store.
    pub bytes_total: Option<u64>,
}

/// A session's counters, with the signals that stop one piece of its work.
#[derive(Clone, Default)]
pub struct Watch {
    shared: Arc<Shared>,
    stops: Vec<Arc<AtomicBool>>,
}

#[derive(Default)]
struct Shared {
    bytes_read: Arc<AtomicU64>,
    bytes_total: AtomicU64,
    is_interrupted: AtomicBool,
    has_paused: AtomicBool,
    listener: Option<Listener>,
    said: Mutex<HashSet<String>>,
}

/// Stops the work under a [`Watch::nested`] when it is dropped.
pub struct Stop(Arc<AtomicBool>);

impl Drop for Stop {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Watch {
    pub fn new(listener: Option<Listener>) -> Self {
        Self { shared: Arc::new(Shared { listener, ..Shared::default() }), stops: Vec::new() }
    }

    pub fn nested(&self) -> (Self, Stop) {
        let (mut watch, stop) = (self.clone(), Arc::new(AtomicBool::new(false)));
        watch.stops.push(stop.clone());
        (watch, Stop(stop))
    }

    pub fn interrupt(&self) {
        self.shared.is_interrupted.store(true, Relaxed);
    }

    pub fn check(&self) -> Result<()> {
        let is_stopped =
            self.shared.is_interrupted.load(Relaxed) || self.stops.iter().any(|stop| stop.load(Relaxed));
        if is_stopped { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Says something that is no error, once.
    pub fn note(&self, note: String) {
        let mut said = self.shared.said.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(listener) = &self.shared.listener
            && said.len() < MOST_NOTES
            && said.insert(note.clone())
        {
            listener(&note);
        }
    }

    pub fn counter(&self) -> Arc<AtomicU64> {
        self.shared.bytes_read.clone()
    }

    pub fn reset_progress(&self) {
        self.shared.bytes_read.store(0, Relaxed);
        self.shared.bytes_total.store(0, Relaxed);
    }

    pub fn expect_bytes(&self, bytes: u64) {
        self.shared.bytes_total.fetch_add(bytes, Relaxed);
    }

    pub fn progress(&self) -> Progress {
        let bytes_total = Some(self.shared.bytes_total.load(Relaxed)).filter(|&total| total > 0);
        Progress { bytes_read: self.shared.bytes_read.load(Relaxed), bytes_total }
    }

    /// Records that standard input kept us waiting, so that rows are not held back for it.
    pub fn note_pause(&self) {
        self.shared.has_paused.store(true, Relaxed);
    }

    pub fn has_paused(&self) -> bool {
        self.shared.has_paused.load(Relaxed)
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.progress().fmt(f)
    }
}
