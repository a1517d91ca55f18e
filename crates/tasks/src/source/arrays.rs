use std::path::Path;

use super::MAX_CHANNELS;
use crate::npy::NpyArray;
use crate::{Error, Result, Source};

/// Interleaved samples that are sorted into channels at a time, to stay in the cache.
const STRETCH: usize = 64;

/// An `.npy` file of integers or floats, in either byte order and either memory order, read a chunk at a time.
/// Its channels are named by their indices.
#[derive(Debug)]
pub struct NpySource {
    name: String,
    array: NpyArray,
    channels: Vec<String>,
    samples: u64,
    /// Whether the file holds one sample of every channel, then the next.
    interleaved: bool,
    position: u64,
}

impl NpySource {
    /// Opens an array of shape `[channels, samples]`, or `[samples, channels]` if `transpose` is set. An array
    /// of one dimension is one channel.
    pub fn open(path: impl AsRef<Path>, transpose: bool) -> Result<Self> {
        let array = NpyArray::open(path.as_ref())?;
        let name = path.as_ref().display().to_string();
        let fail =
            |problem: &str| Err(Error::stream(&name, format!("its shape is {:?}, {problem}", array.shape)));
        let (channels, samples) = match array.shape[..] {
            [samples] => (1, samples),
            [samples, channels] if transpose => (channels, samples),
            [channels, samples] => (channels, samples),
            _ => return fail("not [channels, samples]"),
        };
        if channels == 0 {
            return fail("with no channel");
        }
        if channels > MAX_CHANNELS as u64 {
            return fail(&format!(
                "with over {MAX_CHANNELS} channels; for [samples, channels], set `transpose`"
            ));
        }
        let interleaved = array.fortran_order != transpose;
        let channels = (0..channels).map(|index| index.to_string()).collect();
        Ok(Self { name, array, channels, samples, interleaved, position: 0 })
    }

    fn available(&self, wanted: usize) -> usize {
        (self.samples - self.position).min(wanted as u64) as usize
    }
}

impl Source for NpySource {
    fn name(&self) -> &str {
        &self.name
    }

    fn channels(&self) -> &[String] {
        &self.channels
    }

    fn read(&mut self, samples: usize) -> Result<Vec<f64>> {
        let (len, channels) = (self.available(samples), self.channels.len());
        let mut values = Vec::with_capacity(channels * len);
        if self.interleaved {
            values.resize(channels * len, 0.0);
            let mut frames = Vec::new();
            let stretch = STRETCH.max(8192 / channels);
            for start in (0..len).step_by(stretch) {
                frames.clear();
                let first = (self.position + start as u64) * channels as u64;
                self.array.read(first, stretch.min(len - start) * channels, &mut frames)?;
                for (index, channel) in values.chunks_mut(len).enumerate() {
                    let samples = frames[index..].iter().step_by(channels);
                    channel[start..].iter_mut().zip(samples).for_each(|(value, sample)| *value = *sample);
                }
            }
        } else {
            for channel in 0..channels as u64 {
                self.array.read(channel * self.samples + self.position, len, &mut values)?;
            }
        }
        self.position += len as u64;
        Ok(values)
    }

    fn total_samples(&self) -> Option<u64> {
        Some(self.samples)
    }

    fn skip(&mut self, samples: usize) -> Result<()> {
        self.position += self.available(samples) as u64;
        Ok(())
    }
}
