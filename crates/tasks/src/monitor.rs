use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::Failure;

/// How far a run has come.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// Chunks that have arrived.
    pub chunks: u64,
    /// Chunks in the source, if that is known.
    pub total_chunks: Option<u64>,
    /// Chunks whose jobs are waiting or running.
    pub queued: usize,
    /// The most that may be.
    pub queue_limit: usize,
    /// Chunks that were dropped.
    pub dropped: u64,
    /// Jobs that failed.
    pub failed: u64,
    /// Seconds of signal whose jobs have all ended.
    pub signal_seconds: f64,
}

type FailureHandler = dyn Fn(&Failure) + Send + Sync;

/// Watches and stops a run from other threads. Clones share one state.
#[derive(Clone, Default)]
pub struct Monitor {
    stopped: Arc<AtomicBool>,
    progress: Arc<Mutex<Progress>>,
    on_failure: Option<Arc<FailureHandler>>,
}

impl Monitor {
    /// A monitor that has seen nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Calls `handler` as soon as a job fails, on that job's thread.
    #[must_use]
    pub fn on_failure(mut self, handler: impl Fn(&Failure) + Send + Sync + 'static) -> Self {
        self.on_failure = Some(Arc::new(handler));
        self
    }

    /// Makes the run take no more chunks. It returns once those in its queue are done.
    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    /// The counters as they stand.
    pub fn progress(&self) -> Progress {
        *self.progress.lock()
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut self.progress.lock());
    }

    pub(crate) fn fail(&self, failure: &Failure) {
        self.update(|progress| progress.failed += 1);
        if let Some(handler) = &self.on_failure {
            handler(failure);
        }
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor").field("progress", &self.progress()).finish_non_exhaustive()
    }
}
