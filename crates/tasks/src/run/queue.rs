//! The chunks whose jobs are waiting or running, and what became of those jobs.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::pipeline::Pipeline;
use super::relay::Outcomes;
use crate::kernels::COMMAND;
use crate::{Chunk, Failure, Monitor, Report};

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
        chunk: Chunk,
        tasks: &[usize],
    ) -> Vec<QueuedJob> {
        self.state.lock().chunks += 1;
        self.monitor.update(|progress| progress.queued += 1);
        let permit =
            Permit { queue: self.clone(), seconds: chunk.meta.samples as f64 / chunk.meta.sample_rate };
        let queued = Arc::new(QueuedChunk { chunk, pipeline: pipeline.clone(), permit });
        let is_relayed =
            |&task: &usize| pipeline.relay.is_some() && pipeline.plan.tasks[task].kernel != COMMAND;
        let (relayed, own): (Vec<usize>, Vec<usize>) = tasks.iter().copied().partition(is_relayed);
        let jobs = own
            .into_iter()
            .map(|task| (vec![task], false))
            .chain((!relayed.is_empty()).then_some((relayed, true)));
        jobs.map(|(tasks, is_relayed)| QueuedJob {
            queued: queued.clone(),
            tasks,
            is_relayed,
            outcomes: Vec::new(),
        })
        .collect()
    }

    pub fn fail(&self, failure: Failure) {
        self.record(|report| report.add_failure(failure.clone()));
        self.monitor.fail(&failure);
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

/// One task's job, or those that go to a worker together. It reports when it is dropped, so no outcome is lost,
/// whatever the executor does with it.
pub(super) struct QueuedJob {
    queued: Arc<QueuedChunk>,
    tasks: Vec<usize>,
    is_relayed: bool,
    outcomes: Outcomes,
}

impl QueuedJob {
    pub fn run(mut self) {
        let QueuedChunk { chunk, pipeline, .. } = &*self.queued;
        let run =
            |&task: &usize| pipeline.tasks[task].run(chunk, &pipeline.plan.tasks[task], &*pipeline.storage);
        self.outcomes = match pipeline.relay.as_ref().filter(|_| self.is_relayed) {
            Some(relay) => relay
                .run(chunk, &self.tasks)
                .unwrap_or_else(|error| vec![Err(error.to_string()); self.tasks.len()]),
            None => self.tasks.iter().map(run).collect(),
        };
    }
}

impl Drop for QueuedJob {
    fn drop(&mut self) {
        let QueuedChunk { chunk, pipeline, permit: Permit { queue, .. } } = &*self.queued;
        let unrun =
            std::iter::repeat_with(|| Err("the executor dropped the job without running it".to_owned()));
        for (&task, outcome) in self.tasks.iter().zip(self.outcomes.drain(..).chain(unrun)) {
            let task = pipeline.plan.tasks[task].name.clone();
            match outcome {
                Ok(()) => queue.record(|report| report.succeeded += 1),
                Err(message) => queue.fail(Failure { task, chunk: chunk.meta.index, message }),
            }
        }
    }
}
