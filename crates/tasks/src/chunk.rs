use std::sync::Arc;

use chunkmill_spectral::Spectra;

use crate::{BoxError, Metadata};

/// Where a chunk lies in its stream.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct ChunkMeta {
    /// The chunk's number, from 0.
    pub index: u64,
    /// The time of its first sample, in seconds.
    pub start_time: f64,
    /// Samples per second.
    pub sample_rate: f64,
    /// Samples per channel.
    pub samples: usize,
    /// Whether this is a last chunk with fewer samples than `chunk_size`.
    pub short: bool,
}

/// A stretch of every channel, after filtering, which all tasks share.
#[derive(Debug)]
pub struct Chunk {
    pub(crate) meta: ChunkMeta,
    pub(crate) names: Arc<[String]>,
    pub(crate) metadata: Arc<Metadata>,
    pub(crate) samples: Arc<Vec<f64>>,
    pub(crate) spectra: Option<Spectra>,
}

impl Chunk {
    /// Its index, start time, rate and length.
    pub fn meta(&self) -> &ChunkMeta {
        &self.meta
    }

    /// The name of every channel.
    pub fn channel_names(&self) -> &[String] {
        &self.names
    }

    /// What the source says of itself, such as the attributes of an HDF5 file.
    pub fn source_metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The samples of one channel.
    ///
    /// # Panics
    ///
    /// If the source has no such channel. Those in a [`TaskInfo`](crate::TaskInfo) all exist.
    pub fn channel(&self, index: usize) -> &[f64] {
        &self.samples[index * self.meta.samples..][..self.meta.samples]
    }

    /// The result of the `stft` step, and the cross-spectrum of the pairs of every task that has a row per
    /// pair. Each is computed once, when a task first needs it.
    pub fn spectra(&self) -> Result<&Spectra, BoxError> {
        Ok(self.spectra.as_ref().ok_or("the config has no `stft` step")?)
    }
}
