//! Arrays in a file, side by side as the channels of one signal.

use super::{MAX_CHANNELS, clock};
use crate::config::TimeColumn;
use crate::{BoxError, Error, FileOptions, Metadata, Result, Source};

/// Interleaved samples that are sorted into channels at a time, to stay in the cache.
const STRETCH: usize = 64;
const MAX_LISTED: usize = 8;

/// One or more channels, which can be read anywhere.
pub(super) trait Array: Send {
    /// Appends `len` samples from `start` on, as `[channel, sample]`.
    fn read(&mut self, start: u64, len: usize, values: &mut Vec<f64>) -> Result<(), BoxError>;
}

/// An array with its name within its file, and its shape there.
pub(super) struct Named {
    pub path: String,
    pub shape: Vec<u64>,
    pub array: Box<dyn Array>,
}

/// The channels and the samples of an array. The samples run along its last axis, or with `transpose` its first.
pub(super) fn extent(shape: &[u64], transpose: bool) -> (u64, u64) {
    let (samples, others) =
        if transpose { shape.split_first() } else { shape.split_last() }.unwrap_or((&1, &[]));
    (others.iter().fold(1, |channels, &extent| extent.saturating_mul(channels)), *samples)
}

/// Appends `frames`, which is `[sample, channel]`, as `[channel, sample]`.
pub(super) fn deinterleave(frames: &[f64], channels: usize, values: &mut Vec<f64>) {
    let (before, len) = (values.len(), frames.len() / channels);
    values.resize(before + frames.len(), 0.0);
    let stretch = STRETCH.max(8192 / channels);
    for (frames, start) in frames.chunks(stretch * channels).zip((0..).step_by(stretch)) {
        for (index, channel) in values[before..].chunks_mut(len).enumerate() {
            let samples = frames[index..].iter().step_by(channels);
            channel[start..].iter_mut().zip(samples).for_each(|(value, sample)| *value = *sample);
        }
    }
}

/// The first few of `names`, for a message.
pub(super) fn listed(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = (names.len() > MAX_LISTED).then(|| format!("... ({} in all)", names.len()));
    names.take(MAX_LISTED).chain(more).collect::<Vec<_>>().join(", ")
}

pub(super) struct Arrays {
    name: String,
    pub arrays: Vec<Named>,
    /// What tells each array from the others: its path, without what all paths start and end with.
    pub labels: Vec<String>,
    channels: Vec<String>,
    clocks: Vec<String>,
    /// The arrays that were left out, as they are not of numbers.
    pub ignored: Vec<String>,
    pub metadata: Metadata,
    samples: u64,
    position: u64,
}

impl Arrays {
    pub fn new(name: &str, arrays: Vec<Named>, options: &FileOptions) -> Result<Self, BoxError> {
        let (arrays, clocks) = without_clocks(arrays, options)?;
        let extents: Vec<_> = arrays.iter().map(|it| extent(&it.shape, options.transpose)).collect();
        let shapes =
            || listed(arrays.iter().map(|it| format!("{} {:?}", it.path, it.shape).trim().to_owned()));
        let Some(&(_, samples)) = extents.first() else { return Err("it holds no array of numbers".into()) };
        if options.dataset.is_empty() && arrays.len() > 1 && extents.iter().any(|&it| it != (1, samples)) {
            return Err(format!("set `dataset` to the array that holds the signal: {}", shapes()).into());
        }
        if extents.iter().any(|extent| extent.1 != samples) {
            return Err(format!("the arrays differ in length: {}", shapes()).into());
        }
        let count = extents.iter().fold(0, |count, extent| extent.0.saturating_add(count));
        if extents.iter().any(|extent| extent.0 == 0) {
            return Err(format!("its shape is {}, with no channel", shapes()).into());
        }
        if count > MAX_CHANNELS as u64 {
            let advice = "for [samples, channels], set `transpose`";
            return Err(
                format!("its shape is {}, with over {MAX_CHANNELS} channels; {advice}", shapes()).into()
            );
        }
        let labels = labels(&arrays);
        let names = |(label, &(channels, _)): (&String, &(u64, u64))| -> Vec<String> {
            match (labels.len(), channels) {
                (1, _) => (0..channels).map(|index| index.to_string()).collect(),
                (_, 1) => vec![label.clone()],
                _ => (0..channels).map(|index| format!("{label}/{index}")).collect(),
            }
        };
        let channels = labels.iter().zip(&extents).flat_map(names).collect();
        let (name, metadata) = (name.to_owned(), Metadata::new());
        Ok(Self {
            name,
            arrays,
            labels,
            channels,
            clocks,
            ignored: Vec::new(),
            metadata,
            samples,
            position: 0,
        })
    }

    fn available(&self, wanted: usize) -> usize {
        (self.samples - self.position).min(wanted as u64) as usize
    }
}

/// The channels, and the paths of the clocks that were found among them.
fn without_clocks(arrays: Vec<Named>, options: &FileOptions) -> Result<(Vec<Named>, Vec<String>), BoxError> {
    let (mut kept, mut clocks, count) = (Vec::new(), Vec::new(), arrays.len());
    for mut named in arrays {
        let name = named.path.rsplit('/').next().unwrap_or_default();
        let (channels, samples) = extent(&named.shape, options.transpose);
        let is_suspect = count > 1 && channels == 1 && !options.dataset.contains(&named.path);
        match &options.time_column {
            TimeColumn::Named(given) if given == name || *given == named.path => continue,
            TimeColumn::Find if is_suspect && clock::is_named_so(name) => {
                let mut first = Vec::new();
                named.array.read(0, samples.min(clock::SAMPLES_SEEN as u64) as usize, &mut first)?;
                if clock::runs_so(name, &first) {
                    clocks.push(named.path);
                    continue;
                }
            }
            _ => {}
        }
        kept.push(named);
    }
    match &options.time_column {
        TimeColumn::Named(given) if kept.len() == count => {
            Err(format!("it has no time_column `{given}`").into())
        }
        _ => Ok((kept, clocks)),
    }
}

fn labels(arrays: &[Named]) -> Vec<String> {
    let mut paths: Vec<Vec<&str>> = arrays.iter().map(|it| it.path.split('/').collect()).collect();
    for _ in ["ends", "starts"] {
        while paths.iter().all(|path| path.len() > 1 && path.last() == paths[0].last()) {
            paths.iter_mut().for_each(|path| _ = path.pop());
        }
        paths.iter_mut().for_each(|path| path.reverse());
    }
    paths.iter().map(|path| path.join("/")).collect()
}

impl Source for Arrays {
    fn name(&self) -> &str {
        &self.name
    }

    fn channels(&self) -> &[String] {
        &self.channels
    }

    fn read(&mut self, samples: usize) -> Result<Vec<f64>> {
        let len = self.available(samples);
        let mut values = Vec::with_capacity(self.channels.len() * len);
        for Named { path, array, .. } in self.arrays.iter_mut().filter(|_| len > 0) {
            array.read(self.position, len, &mut values).map_err(|error| {
                Error::stream(&self.name, format!("{path} from sample {}: {error}", self.position).trim())
            })?;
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

    fn rewind(&mut self) -> bool {
        self.position = 0;
        true
    }

    fn metadata(&self) -> Metadata {
        self.metadata.clone()
    }

    fn ignored_columns(&self) -> &[String] {
        &self.ignored
    }

    fn time_columns(&self) -> &[String] {
        &self.clocks
    }
}
