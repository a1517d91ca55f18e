//! Cuts a source into chunks.

use std::collections::VecDeque;
use std::ops::Range;

use crate::normalize::Offset;
use crate::{ChunkMeta, Config, Error, Result, Source};

/// The most values of the offset interval, and the most that wait for its end.
const MAX_HELD_VALUES: u64 = 1 << 27;
/// Values that are passed over at a time.
const SKIPPED_VALUES: usize = 1 << 20;

impl Config {
    /// How many of a source's `total` samples are cut into chunks.
    pub(super) fn samples_used(&self, total: u64) -> u64 {
        self.span().end.min(total).saturating_sub(self.span().start)
    }

    /// How many chunks a source of `total` samples makes.
    pub(super) fn chunks_in(&self, total: u64) -> u64 {
        let (samples, size) = (self.samples_used(total), self.chunk_size() as u64);
        samples / size + u64::from(samples % size >= self.preprocess.shortest_chunk() as u64)
    }

    pub(super) fn meta(&self, index: u64, samples: usize) -> ChunkMeta {
        let sample_rate = self.sample_rate();
        let start_time = self.start_time() + index as f64 * self.chunk_size() as f64 / sample_rate;
        ChunkMeta { index, start_time, sample_rate, samples, short: samples < self.chunk_size() }
    }
}

pub(super) enum Piece {
    /// The samples as `[channel, sample]`, scaled.
    Chunk(ChunkMeta, Vec<f64>),
    /// Chunks of which a live source lost some or all.
    Gap(Range<u64>),
    End {
        unused_samples: u64,
    },
}

pub(super) struct Chunks {
    config: Config,
    source: Box<dyn Source>,
    channels: usize,
    /// The number of the source's next sample, and of the next chunk.
    position: u64,
    index: u64,
    has_ended: bool,
    ahead: VecDeque<Piece>,
    /// Samples that are copied as they pass, by channel.
    tap: Option<(Range<u64>, Vec<Vec<f64>>)>,
}

impl Chunks {
    pub fn new(config: &Config, source: Box<dyn Source>) -> Self {
        let (config, channels, ahead) = (config.clone(), source.channels().len(), VecDeque::new());
        Self { config, source, channels, position: 0, index: 0, has_ended: false, ahead, tap: None }
    }

    /// Makes the chunk `index` the next, if the source can go back.
    pub fn seek(&mut self, index: u64) -> bool {
        let is_at_start = self.source.rewind();
        if is_at_start {
            (self.position, self.index, self.has_ended) = (0, index, false);
            self.ahead.clear();
        }
        is_at_start
    }

    pub fn next(&mut self) -> Result<Piece> {
        self.ahead.pop_front().map_or_else(|| self.cut(), Ok)
    }

    /// The samples of chunk 0, or none if a gap took it. Fails unless there is some chunk to analyse.
    pub fn first(&mut self) -> Result<Option<&[f64]>> {
        if self.ahead.is_empty() {
            let piece = self.cut()?;
            self.ahead.push_back(piece);
        }
        let (channels, needed) = (self.channels, self.config.preprocess.shortest_chunk());
        let problem = match &self.ahead[0] {
            Piece::Chunk(_, values) => return Ok(Some(values)),
            Piece::Gap(_) => return Ok(None),
            Piece::End { unused_samples: 0 } if self.config.source.time_range.is_some() => {
                format!("it has no samples in the time_range, but runs from {}", self.extent())
            }
            Piece::End { unused_samples: 0 } => "it holds no samples".to_owned(),
            Piece::End { unused_samples: len } => {
                format!(
                    "its {channels} channels have {len} samples each, too few for one segment of {needed}"
                )
            }
        };
        Err(Error::stream(self.source.name(), problem))
    }

    fn extent(&self) -> String {
        let time = |sample: u64| self.config.timing.origin + sample as f64 / self.config.sample_rate();
        let end = self.source.total_samples().or(self.has_ended.then_some(self.position));
        format!("{} s{}", time(0), end.map(|end| format!(" to {} s", time(end))).unwrap_or_default())
    }

    /// Each channel's offset, if the config normalises. It is called before any chunk is taken.
    ///
    /// A source that cannot go back is read ahead to the end of the interval. If a gap took that, the offsets are
    /// those of the `earlier` run.
    pub fn offsets(&mut self, earlier: Option<&[Option<Offset>]>) -> Result<Vec<Option<Offset>>> {
        let Some(step) = self.config.preprocess.normalize() else { return Ok(Vec::new()) };
        let (interval, can_seek) = (self.config.samples_in(step.offset), self.source.rewind());
        let end = interval.end.min(self.source.total_samples().unwrap_or(u64::MAX));
        let held_from = if can_seek { interval.start } else { interval.start.min(self.config.span().start) };
        if end.saturating_sub(held_from).saturating_mul(self.channels as u64) > MAX_HELD_VALUES {
            return self
                .refuse_offset("over 2^27 values would have to wait for the end of the offset interval");
        }
        self.tap = Some((interval.clone(), vec![Vec::new(); self.channels]));
        while !can_seek && self.position < end && !matches!(self.ahead.back(), Some(Piece::End { .. })) {
            if self.config.span().start >= end {
                break;
            }
            let piece = self.cut()?;
            self.ahead.push_back(piece);
        }
        self.pass_to(interval.start)?;
        while self.position < end && !self.has_ended {
            self.read((end - self.position).min(self.stride() as u64) as usize)?;
        }
        let tapped = self.tap.take().map(|tap| tap.1).unwrap_or_default();
        let reached = if self.has_ended { end.min(self.position) } else { end };
        let (count, expected) = (tapped[0].len() as u64, reached.saturating_sub(interval.start));
        match earlier {
            _ if expected == 0 => self.refuse_offset(&format!(
                "the offset interval has no samples; the signal runs from {}",
                self.extent()
            )),
            _ if count == expected => {
                self.seek(0);
                Ok(tapped.into_iter().map(Offset::of).collect())
            }
            Some(earlier) if earlier.len() == self.channels => Ok(earlier.to_vec()),
            _ => self.refuse_offset("the sender did not send all of the offset interval"),
        }
    }

    fn refuse_offset<T>(&self, message: &str) -> Result<T> {
        let mut steps = self.config.document.root()?.take("preprocess").elements();
        Err(steps[0].take("offset").error(message))
    }

    fn cut(&mut self) -> Result<Piece> {
        let (span, size) = (self.config.span(), self.config.chunk_size() as u64);
        let start = span.start.saturating_add(self.index.saturating_mul(size));
        if start < span.end {
            self.pass_to(start)?;
        }
        if self.position <= start && start < span.end && !self.has_ended {
            let wanted = size.min(span.end - start) as usize;
            let values = self.read(wanted)?;
            let len = values.len() / self.channels;
            if len == wanted || self.has_ended {
                if len < self.config.preprocess.shortest_chunk() {
                    return Ok(Piece::End { unused_samples: len as u64 });
                }
                self.index += 1;
                return Ok(Piece::Chunk(self.config.meta(self.index - 1, len), values));
            }
        }
        if start >= span.end || self.position <= start {
            return Ok(Piece::End { unused_samples: 0 });
        }
        let whole = (self.position.min(span.end) - span.start).div_ceil(size);
        Ok(Piece::Gap(std::mem::replace(&mut self.index, whole)..whole))
    }

    /// Tells the source that no more will be read.
    pub fn close(&mut self) {
        self.source.close();
    }

    fn stride(&self) -> usize {
        (SKIPPED_VALUES / self.channels).max(1)
    }

    /// A gap may carry the position past `sample`.
    fn pass_to(&mut self, sample: u64) -> Result<()> {
        if let Some(total) =
            self.source.total_samples().filter(|_| self.position == 0 && self.source.rewind())
        {
            self.position = sample.min(total);
            self.source.skip(self.position as usize)?;
        }
        while self.position < sample && !self.has_ended {
            self.read((sample - self.position).min(self.stride() as u64) as usize)?;
        }
        Ok(())
    }

    fn read(&mut self, wanted: usize) -> Result<Vec<f64>> {
        let mut values = self.source.read(wanted)?;
        if let Some(scale) = self.config.source.scale {
            values.iter_mut().for_each(|value| *value *= scale);
        }
        let len = values.len() / self.channels;
        if let Some((interval, tapped)) = self.tap.as_mut().filter(|_| len > 0) {
            let [from, to] = [interval.start, interval.end]
                .map(|at| at.saturating_sub(self.position).min(len as u64) as usize);
            tapped
                .iter_mut()
                .zip(values.chunks(len))
                .for_each(|(tapped, channel)| tapped.extend(&channel[from..to]));
        }
        let lost = if len < wanted { self.source.gap() } else { 0 };
        self.has_ended = len < wanted && lost == 0;
        self.position += len as u64 + lost;
        Ok(values)
    }
}
