//! The receive loop. It waits for a chunk and for room, never for a result.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use super::pipeline::Pipeline;
use super::queue::Queue;
use super::reader::{ChunkReader, Event, StoredCheck};
use crate::config::Overload;
use crate::plan::Plan;
use crate::{Chunk, Error, Executor, Monitor, Report, Result, Source};

/// How soon a waiting loop notices that it was stopped.
const STOP_CHECK: Duration = Duration::from_millis(50);

/// Chunks queued beyond one for each thread, to ride out a sender's jitter.
const SPARE_CHUNKS: usize = 2;

/// Processes `range`, or else describes and processes the whole source. The flag says whether the storage was
/// told of the run's beginning.
pub(super) fn run(
    pipeline: &Arc<Pipeline>,
    plan: &Arc<Plan>,
    source: Box<dyn Source>,
    range: Option<Range<u64>>,
    executor: &dyn Executor,
    monitor: &Monitor,
) -> Result<(Report, bool)> {
    let total_samples = source.total_samples();
    monitor.update(|progress| {
        progress.total_chunks = total_samples.map(|samples| pipeline.config.chunks_in(samples))
    });
    let limit = pipeline.config.source.queue.map_or(executor.concurrency() + SPARE_CHUNKS, NonZeroUsize::get);

    let name = source.name().to_owned();
    let (events, received) = mpsc::sync_channel(0);
    let chunks = ChunkReader {
        config: pipeline.config.clone(),
        is_stored: stored_check(pipeline),
        plan: plan.clone(),
        source,
        events,
    };
    let reader = thread::Builder::new().name("source".into()).spawn(move || chunks.run(range));
    let reader = reader.map_err(|error| Error::stream(name, error))?;

    let mut receiver =
        ReceiveLoop { pipeline, plan, executor, monitor, queue: Queue::new(limit, monitor), begun: false };
    let outcome = receiver.receive(received);
    let report = receiver.queue.drain();
    // A live source may stay blocked in a read for ever.
    if total_samples.is_some() || (outcome.is_ok() && !report.interrupted) {
        _ = reader.join();
    }
    outcome.map(|()| (report, receiver.begun))
}

/// Holds no kernel or storage alive, so that their processes and locks end with the run even if the reader's
/// thread does not.
fn stored_check(pipeline: &Arc<Pipeline>) -> Box<StoredCheck> {
    let pipeline = Arc::downgrade(pipeline);
    Box::new(move |task, meta| pipeline.upgrade().is_some_and(|pipeline| pipeline.is_stored(task, meta)))
}

struct ReceiveLoop<'a> {
    pipeline: &'a Arc<Pipeline>,
    plan: &'a Arc<Plan>,
    executor: &'a dyn Executor,
    monitor: &'a Monitor,
    queue: Arc<Queue>,
    begun: bool,
}

impl ReceiveLoop<'_> {
    fn receive(&mut self, events: Receiver<Event>) -> Result<()> {
        while !self.monitor.is_stopped() {
            match events.recv_timeout(STOP_CHECK) {
                Ok(Event::Begin(description)) => {
                    self.pipeline.storage.begin(&description, self.pipeline.mode).map_err(Error::storage)?;
                    self.begun = true;
                }
                Ok(Event::Chunk(chunk)) => self.dispatch(*chunk),
                Ok(Event::Stored) => self.count_chunk(self.plan.tasks.len()),
                Ok(Event::End { unused_samples }) => {
                    self.queue.record(|report| report.unused_samples = unused_samples);
                    return Ok(());
                }
                Ok(Event::Broken(error)) => {
                    self.queue.record(|report| report.source_error = Some(error.to_string()));
                    return Ok(());
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        self.queue.record(|report| report.interrupted = true);
        Ok(())
    }

    fn dispatch(&self, chunk: Chunk) {
        let tasks = &self.plan.tasks;
        let pending: Vec<usize> =
            (0..tasks.len()).filter(|&task| !self.pipeline.is_stored(&tasks[task], &chunk.meta)).collect();
        self.count_chunk(tasks.len() - pending.len());
        if pending.is_empty() {
            return;
        }
        if self.pipeline.config.source.on_overload == Overload::Drop && self.queue.is_full() {
            self.queue.record(|report| report.add_dropped(chunk.meta.index));
            return self.monitor.update(|progress| progress.dropped += 1);
        }
        // A chunk that has arrived cannot be had again, so it is processed even if the run is stopped meanwhile.
        self.queue.wait_for_room();
        for job in self.queue.admit(self.pipeline, self.plan, chunk, &pending) {
            drop(self.executor.submit(Box::new(move || job.run())));
        }
    }

    fn count_chunk(&self, stored_results: usize) {
        self.monitor.update(|progress| progress.chunks += 1);
        self.queue.record(|report| {
            report.chunks += 1;
            report.resumed += stored_results as u64;
        });
    }
}
