//! The chunks whose jobs are waiting or running, and what became of those jobs.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::pipeline::Pipeline;
use crate::error::catch_panic;
use crate::plan::Plan;
use crate::{Chunk, Failure, Job, Monitor, Report};

#[derive(Default)]
struct State {
    chunks: usize,
    report: Report,
}

pub(super) struct Queue {
    limit: usize,
    monitor: Monitor,
    state: Mutex<State>,
    shrunk: Condvar,
}

impl Queue {
    pub fn new(limit: usize, monitor: &Monitor) -> Arc<Self> {
        monitor.update(|progress| progress.queue_limit = limit);
        Arc::new(Self { limit, monitor: monitor.clone(), state: Mutex::default(), shrunk: Condvar::new() })
    }

    pub fn record(&self, change: impl FnOnce(&mut Report)) {
        change(&mut self.state.lock().report);
    }

    pub fn is_full(&self) -> bool {
        self.state.lock().chunks >= self.limit
    }

    pub fn wait_for_room(&self) {
        self.shrunk.wait_while(&mut self.state.lock(), |state| state.chunks >= self.limit);
    }

    /// Queues `chunk`, which stays until the job of each of `tasks` has been run or dropped.
    pub fn admit(
        self: &Arc<Self>,
        pipeline: &Arc<Pipeline>,
        plan: &Arc<Plan>,
        chunk: Chunk,
        tasks: &[usize],
    ) -> Vec<QueuedJob> {
        self.state.lock().chunks += 1;
        self.monitor.update(|progress| progress.queued += 1);
        let permit =
            Permit { queue: self.clone(), seconds: chunk.meta.samples as f64 / chunk.meta.sample_rate };
        let queued = Arc::new(QueuedChunk { chunk, pipeline: pipeline.clone(), plan: plan.clone(), permit });
        let unrun = || Err("the executor dropped the job without running it".to_owned());
        tasks.iter().map(|&task| QueuedJob { queued: queued.clone(), task, outcome: unrun() }).collect()
    }

    pub fn drain(&self) -> Report {
        let mut state = self.state.lock();
        self.shrunk.wait_while(&mut state, |state| state.chunks > 0);
        std::mem::take(&mut state.report)
    }
}

struct QueuedChunk {
    chunk: Chunk,
    pipeline: Arc<Pipeline>,
    plan: Arc<Plan>,
    /// Last, so that the chunk's memory is free before another takes its place.
    permit: Permit,
}

struct Permit {
    queue: Arc<Queue>,
    seconds: f64,
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.queue.monitor.update(|progress| {
            progress.queued -= 1;
            progress.signal_seconds += self.seconds;
        });
        self.queue.state.lock().chunks -= 1;
        self.queue.shrunk.notify_all();
    }
}

/// One job. It reports when it is dropped, so no outcome is lost, whatever the executor does with it.
pub(super) struct QueuedJob {
    queued: Arc<QueuedChunk>,
    task: usize,
    outcome: Result<(), String>,
}

impl QueuedJob {
    pub fn run(mut self) {
        let QueuedChunk { chunk, pipeline, plan, .. } = &*self.queued;
        let job = Job { chunk, task: &plan.tasks[self.task], storage: &*pipeline.storage };
        self.outcome =
            catch_panic(|| (pipeline.tasks[self.task].dispatch)(&job).map_err(|error| error.to_string()))
                .flatten();
    }
}

impl Drop for QueuedJob {
    fn drop(&mut self) {
        let QueuedChunk { chunk, plan, permit: Permit { queue, .. }, .. } = &*self.queued;
        match std::mem::replace(&mut self.outcome, Ok(())) {
            Ok(()) => queue.record(|report| report.succeeded += 1),
            Err(message) => {
                let failure =
                    Failure { task: plan.tasks[self.task].name.clone(), chunk: chunk.meta.index, message };
                queue.record(|report| report.add_failure(failure.clone()));
                queue.monitor.fail(&failure);
            }
        }
    }
}
