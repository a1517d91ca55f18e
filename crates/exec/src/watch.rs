//! What a running query tells its caller, and how it is cancelled and joined.

use std::collections::HashSet;
use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::{Error, Result};

/// Past this many, further notes would drown the result.
const MOST_NOTES: usize = 10;

pub type Listener = Arc<dyn Fn(&str) + Send + Sync>;

/// How far a query has read. It starts again when the query does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Bytes of text files, as they are stored.
    pub bytes_read: u64,
    /// How many there are to read, unless the source is a pipe, Parquet or a store.
    pub bytes_total: Option<u64>,
}

/// One query's counters and notes, with the cancellation and the tasks of one part of its work.
#[derive(Clone, Default)]
pub struct Watch {
    shared: Arc<Shared>,
    cancellation: CancellationToken,
    tasks: TaskTracker,
}

#[derive(Default)]
struct Shared {
    bytes_read: Arc<AtomicU64>,
    bytes_total: AtomicU64,
    has_paused: AtomicBool,
    listener: Option<Listener>,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    said: Vec<String>,
    /// The hashes of the others, since a query that starts again repeats its notes.
    cut: HashSet<u64>,
    /// How many of those the listener has been told of.
    counted: usize,
}

impl Watch {
    pub fn new(listener: Option<Listener>, cancellation: CancellationToken) -> Self {
        let shared = Arc::new(Shared { listener, ..Shared::default() });
        Self { shared, cancellation, tasks: TaskTracker::new() }
    }

    /// A part of this work, which can be cancelled and joined by itself.
    pub fn nested(&self) -> Self {
        let cancellation = self.cancellation.child_token();
        Self { shared: self.shared.clone(), cancellation, tasks: TaskTracker::new() }
    }

    pub fn cancel(&self) {
        self.cancellation.cancel();
    }

    pub fn check(&self) -> Result<()> {
        if self.cancellation.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }

    pub async fn cancelled(&self) {
        self.cancellation.cancelled().await;
    }

    /// What [`joined`](Self::joined) waits for.
    pub fn tasks(&self) -> &TaskTracker {
        &self.tasks
    }

    /// Waits until all tasks have ended and given back their memory.
    pub async fn joined(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Says something that is no error, once.
    pub fn note(&self, note: String) {
        let mut notes = self.shared.notes.lock();
        if notes.said.contains(&note) {
            return;
        }
        if notes.said.len() == MOST_NOTES {
            let hash = notes.cut.hasher().hash_one(&note);
            notes.cut.insert(hash);
            return;
        }
        notes.said.push(note.clone());
        // The listener may ask for the notes.
        drop(notes);
        self.tell(&note);
    }

    /// Tells the listener how many notes it has missed, if any.
    pub fn count_cut_notes(&self) {
        let mut notes = self.shared.notes.lock();
        let missed = notes.cut.len() - notes.counted;
        notes.counted += missed;
        drop(notes);
        match missed {
            0 => {}
            1 => self.tell("1 more note is not shown"),
            _ => self.tell(&format!("{missed} more notes are not shown")),
        }
    }

    fn tell(&self, note: &str) {
        if let Some(listener) = &self.shared.listener {
            listener(note);
        }
    }

    pub fn notes(&self) -> Vec<String> {
        self.shared.notes.lock().said.clone()
    }

    pub fn cut_notes(&self) -> usize {
        self.shared.notes.lock().cut.len()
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
