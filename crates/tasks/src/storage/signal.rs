//! A digest of each chunk's samples, by which a resumed run knows that it has the same signal.

use std::fs;
use std::hash::Hasher;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use chunkmill_output::publish;
use twox_hash::XxHash3_64;

use super::files::{file_names, write_whole};
use crate::{ChunkMeta, Error, Result};

/// A file for each chunk, so that several machines can add to it. Each holds the chunk's length and its digest.
pub(super) struct Digests {
    results: PathBuf,
    folder: PathBuf,
}

impl Digests {
    pub fn of(results: &Path) -> Self {
        Self { results: results.to_owned(), folder: results.join(".signal") }
    }

    /// Readies the folder, and empties it unless there are results to `keep`.
    pub fn begin(&self, keep: bool) -> Result<()> {
        if !keep && self.folder.exists() {
            fs::remove_dir_all(&self.folder).map_err(Error::io(&self.folder))?;
        }
        publish::sweep(&self.folder);
        publish::create_folders(&self.folder).map_err(Error::io(&self.folder))
    }

    pub fn chunks(&self) -> Result<Vec<u64>> {
        Ok(file_names(&self.folder)?.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// Fails if the chunk was seen with other samples. Returns whether it was seen whole; a short one may grow.
    pub fn check(&self, chunk: &ChunkMeta, samples: &[f64]) -> Result<bool> {
        let path = self.path(chunk);
        let recorded = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            recorded => recorded.map_err(Error::io(&path))?,
        };
        let len = recorded.split(' ').next().and_then(|len| len.parse().ok()).unwrap_or(0);
        let problem = match len {
            _ if len > chunk.samples => {
                format!("the source ends within chunk {}, whose whole result is stored", chunk.index)
            }
            _ if recorded != record(samples, chunk.samples, len) => {
                format!("its results came from another signal (chunk {} differs)", chunk.index)
            }
            _ => return Ok(len == chunk.samples),
        };
        Err(Error::results(&self.results, format!("cannot resume: {problem}")))
    }

    pub fn add(&self, chunk: &ChunkMeta, samples: &[f64]) -> Result<()> {
        write_whole(&self.path(chunk), |out| {
            out.write_all(record(samples, chunk.samples, chunk.samples).as_bytes())
        })
    }

    fn path(&self, chunk: &ChunkMeta) -> PathBuf {
        self.folder.join(format!("{:06}", chunk.index))
    }
}

/// Of the first `len` samples of each channel.
fn record(samples: &[f64], channel_len: usize, len: usize) -> String {
    let (mut hasher, mut bytes) = (XxHash3_64::new(), Vec::new());
    for block in samples.chunks(channel_len).flat_map(|channel| channel[..len].chunks(2048)) {
        bytes.clear();
        bytes.extend(block.iter().map(|sample| sample.to_le_bytes()));
        hasher.write(bytes.as_flattened());
    }
    format!("{len} {:016x}\n", hasher.finish())
}
