//! An analysis fitted to the channels of one source.

use std::hash::Hasher;
use std::sync::{Arc, OnceLock};

use chunkmill_spectral::Welch;
use serde_json::Value;

use crate::config::{TaskSettings, channels};
use crate::description::Stream;
use crate::source::MAX_CHANNELS;
use crate::{Chunk, ChunkMeta, Config, Description, Error, Result, Rows, Source, Task, TaskInfo};

/// The most values that a chunk, its transform or one result may hold.
const MAX_VALUES: usize = 1 << 30;

pub(crate) struct Plan {
    pub tasks: Vec<TaskInfo>,
    names: Arc<[String]>,
    welch: Option<Welch>,
}

impl Plan {
    pub fn new(config: &Config, tasks: &[Task], source: &dyn Source) -> Result<Self> {
        let names = source.channels();
        check_chunk_size(config, source)?;
        let resolve = |(settings, task)| resolve(config, settings, task, names);
        let tasks: Vec<TaskInfo> = config.tasks.iter().zip(tasks).map(resolve).collect::<Result<_>>()?;
        let welch = config.preprocess.stft.clone().map(|stft| {
            let pairs: Vec<_> = tasks.iter().flat_map(TaskInfo::pairs).copied().collect();
            Welch::new(stft, names.len(), &pairs).map_err(|error| Error::stream(source.name(), error))
        });
        Ok(Self { welch: welch.transpose()?, tasks, names: names.into() })
    }

    pub fn chunk(&self, meta: ChunkMeta, samples: Vec<f64>) -> Result<Chunk, chunkmill_spectral::Error> {
        let samples = Arc::new(samples);
        let spectra = self.welch.as_ref().map(|welch| welch.spectra(samples.clone())).transpose()?;
        Ok(Chunk { meta, names: self.names.clone(), samples, spectra })
    }

    /// Describes the run whose first chunk, before filtering, is `first_chunk`.
    pub fn describe(&self, config: &Config, first_chunk: &[f64]) -> Result<Description> {
        let mut hasher = twox_hash::XxHash64::with_seed(0);
        first_chunk.iter().for_each(|sample| hasher.write(&sample.to_le_bytes()));
        let stream = Stream {
            sample_rate: config.source.sample_rate,
            chunk_size: config.source.chunk_size.get(),
            start_time: config.source.start_time,
            channels: self.names.to_vec(),
            preprocess: config.preprocess.steps.clone(),
            first_chunk: format!("{:016x}", hasher.finish()),
        };
        Ok(Description {
            config: to_json(&config.document.root()?.parse()?),
            stream,
            tasks: self.tasks.clone(),
        })
    }
}

fn check_chunk_size(config: &Config, source: &dyn Source) -> Result<()> {
    let channels = source.channels().len();
    if !(1..=MAX_CHANNELS).contains(&channels) {
        return Err(Error::stream(
            source.name(),
            format!("it has {channels} channels, not 1 to {MAX_CHANNELS}"),
        ));
    }
    let samples =
        (config.source.chunk_size.get() as u64).min(source.total_samples().unwrap_or(u64::MAX)) as usize;
    let transformed =
        config.preprocess.stft.as_ref().map_or(0, |stft| stft.segments(samples).saturating_mul(stft.nfft()));
    if samples.max(transformed).saturating_mul(channels) > MAX_VALUES {
        let message = format!(
            "a chunk of {channels} channels, with its overlap, is over 2^30 values; lower chunk_size"
        );
        return Err(config.document.root()?.take("source").take("chunk_size").error(message));
    }
    Ok(())
}

fn resolve(config: &Config, settings: &TaskSettings, task: &Task, names: &[String]) -> Result<TaskInfo> {
    let named = [&settings.ref_channels, &settings.cmp_channels].map(|selector| {
        selector.as_ref().map(|selector| channels::resolve(&config.document, selector, names))
    });
    let [reference, compared] = named.map(Option::transpose);
    let (reference, compared) = (reference?, compared?);
    let all = || (0..names.len()).collect::<Vec<_>>();
    let mut channels: Vec<usize> = reference.iter().chain(&compared).flatten().copied().collect();
    channels::keep_first(&mut channels, names.len());
    let info = TaskInfo {
        name: settings.name().get_ref().clone(),
        kernel: settings.kernel.get_ref().clone(),
        params: to_json(&toml::Value::Table(settings.params.clone())),
        ref_channels: reference.unwrap_or_else(all),
        cmp_channels: compared.unwrap_or_else(all),
        channels: if channels.is_empty() { all() } else { channels },
        layout: task.layout.clone(),
        pairs: OnceLock::new(),
    };
    // A pair costs at least one block of the cross-spectrum, however few columns its result has.
    let width = info.layout.axis.as_ref().map_or(0, |axis| axis.values.len()).max(16);
    if info.layout.rows == Rows::Pairs && info.pair_count().saturating_mul(width) > MAX_VALUES {
        let message = format!(
            "the {} pairs of {} channels make a result of over 2^30 values; name fewer in ref_channels and cmp_channels",
            info.pair_count(),
            names.len(),
        );
        return Err(config.document.error(settings.name().span(), message));
    }
    Ok(info)
}

/// Dates become text, where serde would give a table that is private to the `toml` crate.
fn to_json(value: &toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.as_str().into(),
        toml::Value::Integer(number) => (*number).into(),
        toml::Value::Float(number) => (*number).into(),
        toml::Value::Boolean(flag) => (*flag).into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(values) => values.iter().map(to_json).collect(),
        toml::Value::Table(table) => table.iter().map(|(key, value)| (key.clone(), to_json(value))).collect(),
    }
}
