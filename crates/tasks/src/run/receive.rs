//! The receive loop. It waits for a chunk and for room, never for a result.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use super::chunking::Chunks;
use super::pipeline::Pipeline;
use super::queue::Queue;
use super::reader::{Arrival, ChunkReader, Event};
use crate::config::Overload;
use crate::report::add_range;
use crate::{BadChannel, Error, Executor, Failure, Monitor, Report, Result, ShortChunk, Source};

/// How soon a waiting loop notices that it was stopped.
const STOP_CHECK: Duration = Duration::from_millis(50);

/// Chunks queued beyond one for each thread, to ride out a sender's jitter.
const SPARE_CHUNKS: usize = 2;

/// Processes `range`, or else describes and processes the whole source. The flag says whether the storage was
/// told of the run's beginning.
pub(super) fn run(
    pipeline: &Arc<Pipeline>,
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
        name: name.clone(),
        pipeline: Arc::downgrade(pipeline),
        chunks: Chunks::new(&pipeline.config, source),
        monitor: monitor.clone(),
        events,
    };
    let reader = thread::Builder::new().name("source".into()).spawn(move || chunks.run(range));
    let reader = reader.map_err(|error| Error::stream(name, error))?;

    let mut receiver =
        ReceiveLoop { pipeline, executor, monitor, queue: Queue::new(limit, monitor), begun: false };
    let outcome = receiver.receive(received);
    let report = receiver.queue.drain();
    // A live source may stay blocked in a read for ever.
    if total_samples.is_some() || (outcome.is_ok() && !report.interrupted) {
        _ = reader.join();
    }
    outcome.map(|()| (report, receiver.begun))
}

struct ReceiveLoop<'a> {
    pipeline: &'a Arc<Pipeline>,
    executor: &'a dyn Executor,
    monitor: &'a Monitor,
    queue: Arc<Queue>,
    begun: bool,
}

impl ReceiveLoop<'_> {
    fn receive(&mut self, events: Receiver<Event>) -> Result<()> {
        while !self.monitor.is_stopped() {
            match events.recv_timeout(STOP_CHECK) {
                // The signal may be only partly compared.
                Ok(Event::Begin(_)) if self.monitor.is_stopped() => {}
                Ok(Event::Begin(description)) => {
                    self.pipeline.storage.begin(&description, self.pipeline.mode).map_err(Error::storage)?;
                    self.begun = true;
                }
                Ok(Event::Wait) => {}
                Ok(Event::Chunk(arrival)) => self.dispatch(*arrival),
                Ok(Event::Stored(chunks)) => self.count(chunks, chunks * self.pipeline.tasks.len() as u64),
                Ok(Event::Gap(chunks)) => self.queue.record(|report| add_range(&mut report.gaps, chunks)),
                Ok(Event::End { unused_samples }) => {
                    self.queue.record(|report| report.unused_samples = unused_samples);
                    return Ok(());
                }
                Ok(Event::Broken(error)) if !self.begun && !matches!(error, Error::Stream { .. }) => {
                    return Err(error);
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

    fn dispatch(&self, Arrival { meta, flaws, pending, chunk }: Arrival) {
        let Pipeline { config, plan, .. } = &**self.pipeline;
        let (index, this_chunk) = (meta.index, meta.index..meta.index + 1);
        self.count(1, (plan.tasks.len() - pending.len()) as u64);
        self.queue.record(|report| {
            for (channel, flaw) in flaws {
                let (name, chunks) = (plan.names[channel].clone(), Vec::from([this_chunk.clone()]));
                report.add_bad_channel(BadChannel { channel, name, flaw, count: 1, chunks });
            }
            let counts = config
                .preprocess
                .stft
                .iter()
                .map(|it| [meta.samples, config.chunk_size()].map(|len| it.segments(len)));
            for [segments, of] in counts.filter(|[segments, of]| segments < of && index > 0) {
                report.short_chunk = Some(ShortChunk { chunk: index, segments, of });
            }
        });
        let chunk = match chunk {
            Ok(_) if pending.is_empty() => return,
            Ok(chunk) => chunk,
            Err(message) => {
                let names = pending.into_iter().map(|task| plan.tasks[task].name.clone());
                return names.for_each(|task| {
                    self.queue.fail(Failure { task, chunk: index, message: message.clone() })
                });
            }
        };
        if config.source.on_overload == Overload::Drop && self.queue.is_full() {
            self.queue.record(|report| add_range(&mut report.dropped, this_chunk));
            return self.monitor.update(|progress| progress.dropped += 1);
        }
        // A chunk that has arrived cannot be had again, so it is processed even if the run is stopped meanwhile.
        self.queue.wait_for_room();
        for job in self.queue.admit(self.pipeline, chunk, &pending) {
            drop(self.executor.submit(Box::new(move || job.run())));
        }
    }

    fn count(&self, chunks: u64, stored_results: u64) {
        self.monitor.update(|progress| progress.chunks += chunks);
        self.queue.record(|report| {
            report.chunks += chunks;
            report.resumed += stored_results;
        });
    }
}
