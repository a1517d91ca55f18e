//! The chunks whose jobs are waiting or running, and what became of those jobs.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::Parts;
use crate::error::catch_panic;
use crate::plan::Plan;
use crate::{Chunk, Failure, Job, Monitor, Report, lock};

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
        change(&mut lock(&self.state).report);
    }

    pub fn is_full(&self) -> bool {
        lock(&self.state).chunks >= self.limit
    }

    pub fn wait_for_room(&self) {
        drop(self.shrunk.wait_while(lock(&self.state), |state| state.chunks >= self.limit));
    }

    /// Queues `chunk`, which stays until the job of each of `tasks` has been run or dropped.
    pub fn admit(
        self: &Arc<Self>,
        parts: &Arc<Parts>,
        plan: &Arc<Plan>,
        chunk: Chunk,
        tasks: &[usize],
    ) -> Vec<Ticket> {
        lock(&self.state).chunks += 1;
        self.monitor.update(|progress| progress.queued += 1);
        let place =
            Place { queue: self.clone(), seconds: chunk.meta.samples as f64 / chunk.meta.sample_rate };
        let queued = Arc::new(Queued { chunk, parts: parts.clone(), plan: plan.clone(), place });
        let unrun = || Err("the executor dropped the job without running it".to_owned());
        tasks.iter().map(|&task| Ticket { queued: queued.clone(), task, outcome: unrun() }).collect()
    }

    pub fn drain(&self) -> Report {
        let drained = self.shrunk.wait_while(lock(&self.state), |state| state.chunks > 0);
        std::mem::take(&mut drained.unwrap_or_else(PoisonError::into_inner).report)
    }
}

struct Queued {
    chunk: Chunk,
    parts: Arc<Parts>,
    plan: Arc<Plan>,
    /// Last, so that the chunk's memory is free before another takes its place.
    place: Place,
}

struct Place {
    queue: Arc<Queue>,
    seconds: f64,
}

impl Drop for Place {
    fn drop(&mut self) {
        self.queue.monitor.update(|progress| {
            progress.queued -= 1;
            progress.signal_seconds += self.seconds;
        });
        lock(&self.queue.state).chunks -= 1;
        self.queue.shrunk.notify_all();
    }
}

/// One job. It reports when it is dropped, so no outcome is lost, whatever the executor does with it.
pub(super) struct Ticket {
    queued: Arc<Queued>,
    task: usize,
    outcome: Result<(), String>,
}

impl Ticket {
    pub fn run(mut self) {
        let Queued { chunk, parts, plan, .. } = &*self.queued;
        let job = Job { chunk, task: &plan.tasks[self.task], storage: &*parts.storage };
        self.outcome =
            catch_panic(|| (parts.tasks[self.task].dispatch)(&job).map_err(|error| error.to_string()))
                .flatten();
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let Queued { chunk, plan, place: Place { queue, .. }, .. } = &*self.queued;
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
