//! How a config cuts its source into chunks.

use crate::{ChunkMeta, Config, Error, Result, Source};

impl Config {
    pub(super) fn chunk_size(&self) -> usize {
        self.source.chunk_size.get()
    }

    /// How many chunks `samples` samples make.
    pub(super) fn chunks_in(&self, samples: u64) -> u64 {
        let size = self.chunk_size() as u64;
        samples / size + u64::from(samples % size >= self.preprocess.shortest_chunk() as u64)
    }

    pub(super) fn meta(&self, index: u64, samples: usize) -> ChunkMeta {
        let source = &self.source;
        let start_time = source.start_time + index as f64 * self.chunk_size() as f64 / source.sample_rate;
        ChunkMeta {
            index,
            start_time,
            sample_rate: source.sample_rate,
            samples,
            short: samples < self.chunk_size(),
        }
    }

    /// Reads the first chunk, which must be long enough to analyse.
    pub(super) fn first_chunk(&self, source: &mut dyn Source) -> Result<Vec<f64>> {
        let values = source.read(self.chunk_size())?;
        let (channels, needed) = (source.channels().len(), self.preprocess.shortest_chunk());
        let problem = match values.len() / channels {
            0 => "it holds no samples".to_owned(),
            len if len < needed => {
                format!(
                    "its {channels} channels have {len} samples each, too few for one segment of {needed}"
                )
            }
            _ => return Ok(values),
        };
        Err(Error::stream(source.name(), problem))
    }
}
