//! The threads that encode. Jobs start in the order given, so one may wait for an earlier one's turn.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{OutputError, Result};

/// A job gets its thread's scratch buffer, which stays allocated and warm between jobs.
pub(crate) type Job = Box<dyn FnOnce(&mut Vec<u8>) -> Result<()> + Send>;

pub(crate) struct Workers {
    shared: Arc<Shared>,
    handles: Vec<JoinHandle<()>>,
    threads: usize,
    max_jobs: usize,
    max_bytes: usize,
    scratch: Vec<u8>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    job_added: Condvar,
    job_done: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<(usize, Job)>,
    /// Queued or running.
    jobs: usize,
    /// The input that those jobs hold.
    job_bytes: usize,
    scratch_bytes: usize,
    failure: Option<OutputError>,
    closed: bool,
}

impl Workers {
    /// No thread starts before a job needs it, and none at all if `threads` is 1.
    pub(crate) fn new(threads: usize, max_jobs: usize, max_bytes: usize) -> Self {
        Self {
            shared: Arc::default(),
            handles: Vec::new(),
            threads,
            max_jobs,
            max_bytes,
            scratch: Vec::new(),
        }
    }

    /// Queues a job that holds `bytes` of input, once there is room. Reports an earlier job's failure.
    pub(crate) fn submit(&mut self, bytes: usize, job: Job) -> Result<()> {
        if self.threads == 1 {
            return job(&mut self.scratch);
        }
        // Two jobs always fit, or large batches would never overlap.
        let mut state = self.wait_until(|state| {
            state.jobs < 2 || (state.jobs < self.max_jobs && state.job_bytes + bytes <= self.max_bytes)
        })?;
        state.queue.push_back((bytes, job));
        state.jobs += 1;
        state.job_bytes += bytes;
        let short_of_threads = self.handles.len() < state.jobs.min(self.threads);
        drop(state);
        self.shared.job_added.notify_one();
        if short_of_threads {
            let shared = Arc::clone(&self.shared);
            self.handles
                .push(thread::Builder::new().name("chunkmill-output".into()).spawn(move || shared.work())?);
        }
        Ok(())
    }

    /// Waits for every job so far.
    pub(crate) fn drain(&self) -> Result<()> {
        self.wait_until(|state| state.jobs == 0).map(drop)
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        let state = self.shared.state.lock();
        state.job_bytes + state.scratch_bytes + self.scratch.capacity()
    }

    fn wait_until(&self, ready: impl Fn(&State) -> bool) -> Result<MutexGuard<'_, State>> {
        // After a failure, let all jobs end: the first to report may only have been a victim of the cause.
        let waiting =
            |state: &mut State| if state.failure.is_some() { state.jobs > 0 } else { !ready(state) };
        let mut state = self.shared.state.lock();
        self.shared.job_done.wait_while(&mut state, waiting);
        state.failure.take().map_or(Ok(state), Err)
    }
}

impl Shared {
    fn work(&self) {
        let mut scratch = Vec::new();
        loop {
            let idle = |state: &mut State| state.queue.is_empty() && !state.closed;
            let mut state = self.state.lock();
            self.job_added.wait_while(&mut state, idle);
            let Some((bytes, job)) = state.queue.pop_front() else { return };
            drop(state);
            let capacity_before = scratch.capacity();
            let result = panic::catch_unwind(AssertUnwindSafe(|| job(&mut scratch)))
                .unwrap_or_else(|_| Err(OutputError::Encode("an encoding thread panicked".into())));
            let mut state = self.state.lock();
            state.jobs -= 1;
            state.job_bytes -= bytes;
            state.scratch_bytes = state.scratch_bytes + scratch.capacity() - capacity_before;
            if let (Err(error), None | Some(OutputError::Abandoned)) = (result, &state.failure) {
                state.failure = Some(error);
            }
            drop(state);
            self.job_done.notify_one();
        }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        let mut state = self.shared.state.lock();
        state.closed = true;
        state.queue.clear();
        drop(state);
        self.shared.job_added.notify_all();
        for handle in self.handles.drain(..) {
            // Jobs' panics are caught, so there is nothing to report.
            let _ = handle.join();
        }
    }
}
