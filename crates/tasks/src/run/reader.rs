//! Reads and filters chunks, in order, on a thread of its own.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use crate::error::catch_panic;
use crate::plan::Plan;
use crate::{Chunk, ChunkMeta, Config, Description, Error, Result, Source, TaskInfo};

pub(super) enum Event {
    /// Comes before the first chunk, unless the reader covers only a range.
    Begin(Box<Description>),
    Chunk(Box<Chunk>),
    /// A chunk that was not read, because all its results are stored.
    Stored,
    End {
        unused_samples: u64,
    },
    Broken(Error),
}

pub(super) type StoredCheck = dyn Fn(&TaskInfo, &ChunkMeta) -> bool + Send;

pub(super) struct ChunkReader {
    pub config: Config,
    pub is_stored: Box<StoredCheck>,
    pub plan: Arc<Plan>,
    pub source: Box<dyn Source>,
    /// Has no buffer, so the loop has dealt with one event by the time that it takes the next.
    pub events: SyncSender<Event>,
}

impl ChunkReader {
    pub fn run(mut self, range: Option<Range<u64>>) {
        let name = self.source.name().to_owned();
        let ended =
            catch_panic(|| self.send_chunks(range)).unwrap_or_else(|panic| Err(Error::stream(name, panic)));
        _ = self
            .events
            .send(ended.map_or_else(Event::Broken, |unused_samples| Event::End { unused_samples }));
    }

    /// Returns the number of samples left over at the end.
    fn send_chunks(&mut self, range: Option<Range<u64>>) -> Result<u64> {
        let (size, channels) = (self.config.chunk_size(), self.source.channels().len());
        let mut filters = self.config.preprocess.filters.clone();
        let mut first = None;
        match &range {
            Some(range) => self.source.skip((range.start as usize).saturating_mul(size))?,
            None => {
                let values = first.insert(self.config.first_chunk(&mut *self.source)?);
                _ = self.events.send(Event::Begin(Box::new(self.plan.describe(&self.config, values)?)));
            }
        }
        for index in range.unwrap_or(0..u64::MAX) {
            // A filter needs every sample, also those whose results are stored.
            let stored = if first.is_none() && filters.is_empty() { self.stored_chunk(index) } else { None };
            let (meta, event) = if let Some(meta) = stored {
                self.source.skip(meta.samples)?;
                (meta, Event::Stored)
            } else {
                let mut values = first.take().map_or_else(|| self.source.read(size), Ok)?;
                let meta = self.config.meta(index, values.len() / channels);
                if meta.samples < self.config.preprocess.shortest_chunk() {
                    return Ok(meta.samples as u64);
                }
                let filtered = filters.iter_mut().try_for_each(|filter| filter.apply(&mut values, channels));
                let chunk = filtered.and_then(|()| self.plan.chunk(meta, values));
                (
                    meta,
                    Event::Chunk(Box::new(chunk.map_err(|error| Error::stream(self.source.name(), error))?)),
                )
            };
            if self.events.send(event).is_err() || meta.short {
                break;
            }
        }
        Ok(0)
    }

    fn stored_chunk(&self, index: u64) -> Option<ChunkMeta> {
        let size = self.config.chunk_size() as u64;
        let samples = self.source.total_samples()?.checked_sub(index.checked_mul(size)?)?.min(size);
        let meta = self.config.meta(index, samples as usize);
        (samples > 0 && self.plan.tasks.iter().all(|task| (self.is_stored)(task, &meta))).then_some(meta)
    }
}
