//! Reads and filters chunks, in order, on a thread of its own.

use std::ops::Range;
use std::sync::Weak;
use std::sync::mpsc::SyncSender;

use super::chunking::{Chunks, Piece};
use super::pipeline::{Pipeline, survey};
use crate::error::catch_panic;
use crate::steps::{Context, Steps};
use crate::{Chunk, ChunkMeta, Description, Error, Flaw, Monitor, Result};

pub(super) enum Event {
    /// Comes before the first chunk, unless the reader covers only a range.
    Begin(Box<Description>),
    /// Does nothing, but is taken only when the event before has been dealt with.
    Wait,
    Chunk(Box<Arrival>),
    /// So many chunks did not come, and have all their results already.
    Stored(u64),
    Gap(Range<u64>),
    End {
        unused_samples: u64,
    },
    Broken(Error),
}

pub(super) struct Arrival {
    pub meta: ChunkMeta,
    pub flaws: Vec<(usize, Flaw)>,
    /// The tasks that have no result for it.
    pub pending: Vec<usize>,
    /// Or why a step failed.
    pub chunk: Result<Chunk, String>,
}

pub(super) struct ChunkReader {
    pub name: String,
    /// Not held during a read, so that programs and locks end with the run even if this thread does not.
    pub pipeline: Weak<Pipeline>,
    pub chunks: Chunks,
    pub monitor: Monitor,
    /// Has no buffer, so the loop has dealt with one event by the time that it takes the next.
    pub events: SyncSender<Event>,
}

impl ChunkReader {
    pub fn run(mut self, range: Option<Range<u64>>) {
        let name = self.name.clone();
        let ended =
            catch_panic(|| self.send_chunks(range)).unwrap_or_else(|panic| Err(Error::stream(name, panic)));
        let Self { chunks, events, .. } = self;
        // A sender hears that we have gone before the run, and with it perhaps the process, ends.
        drop(chunks);
        _ = events.send(ended.map_or_else(Event::Broken, |unused_samples| Event::End { unused_samples }));
    }

    fn send(&self, event: Event) -> Result<()> {
        self.events.send(event).map_err(|_| ended(&self.name))
    }

    /// Returns the number of samples left over at the end.
    fn send_chunks(&mut self, range: Option<Range<u64>>) -> Result<u64> {
        let (weak, name) = (self.pipeline.clone(), self.name.clone());
        let pipeline = || weak.upgrade().ok_or_else(|| ended(&name));
        let (mut known, offsets);
        if let Some(range) = &range {
            (known, offsets) = (Vec::new(), self.chunks.offsets(None)?);
            self.chunks.seek(range.start);
        } else {
            let earlier = pipeline()?.earlier()?;
            let run = survey(&mut self.chunks, earlier.as_ref(), &pipeline, &self.monitor)?;
            (known, offsets) =
                (earlier.map(|earlier| earlier.chunks).unwrap_or_default(), run.stream.offsets.clone());
            self.send(Event::Begin(Box::new(run)))?;
            self.send(Event::Wait)?;
        }
        let mut steps = Steps::new(&pipeline()?.config, offsets);
        for _ in range.unwrap_or(0..u64::MAX) {
            match self.chunks.next()? {
                Piece::Chunk(meta, values) => {
                    let arrival = prepare(&*pipeline()?, &mut steps, meta, values)?;
                    self.send(Event::Chunk(Box::new(arrival)))?;
                }
                Piece::Gap(gap) => {
                    steps.restart();
                    known.retain(|&index| index >= gap.start);
                    let events = around_stored(&*pipeline()?, gap, &known);
                    events.into_iter().try_for_each(|event| self.send(event))?;
                }
                Piece::End { unused_samples } => {
                    self.chunks.close();
                    return Ok(unused_samples);
                }
            }
        }
        Ok(0)
    }
}

fn ended(name: &str) -> Error {
    Error::stream(name, "the run has ended")
}

fn prepare(pipeline: &Pipeline, steps: &mut Steps, meta: ChunkMeta, mut values: Vec<f64>) -> Result<Arrival> {
    pipeline.storage.record_signal(&meta, &values).map_err(Error::storage)?;
    let (flaws, pending, plan) = (steps.inspect(&meta, &mut values), pipeline.pending(&meta), &pipeline.plan);
    let context = Context { programs: &pipeline.programs, names: &plan.names, metadata: &plan.metadata };
    let filtered = steps.filter(&meta, &mut values, !pending.is_empty(), &context);
    let chunk = filtered.and_then(|()| Ok(plan.chunk(meta, values)?)).map_err(|error| error.to_string());
    Ok(Arrival { meta, flaws, pending, chunk })
}

/// Parts a gap into what is lost and what an earlier run has stored, which is among the sorted chunks `known`.
fn around_stored(pipeline: &Pipeline, gap: Range<u64>, known: &[u64]) -> Vec<Event> {
    let is_stored = |&index: &u64| {
        pipeline.pending(&pipeline.config.meta(index, pipeline.config.chunk_size())).is_empty()
    };
    let stored: Vec<u64> =
        known.iter().copied().take_while(|index| gap.contains(index)).filter(is_stored).collect();
    let starts = [gap.start].into_iter().chain(stored.iter().map(|index| index + 1));
    let lost = starts.zip(stored.iter().chain([&gap.end])).map(|(start, &end)| start..end);
    lost.filter(|lost| !lost.is_empty()).map(Event::Gap).chain([Event::Stored(stored.len() as u64)]).collect()
}
