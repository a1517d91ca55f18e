//! An analysis fitted to the channels of one source.

use std::collections::HashSet;
use std::hash::Hasher;
use std::sync::{Arc, OnceLock};

use chunkmill_spectral::Welch;

use crate::config::channels::{self, Resolver};
use crate::config::{TaskSettings, to_json};
use crate::description::{Files, Stream};
use crate::normalize::Offset;
use crate::scripts::Scripts;
use crate::source::MAX_CHANNELS;
use crate::{Chunk, ChunkMeta, Config, Description, Error, Metadata, Result, Rows, Task, TaskInfo};

/// The most values that a chunk, its transform or one result may hold.
const MAX_VALUES: usize = 1 << 30;

/// What is known of a source before its samples are read.
pub(crate) struct Outline {
    pub name: String,
    pub channels: Vec<String>,
    pub total_samples: Option<u64>,
    pub metadata: Metadata,
}

pub(crate) struct Plan {
    pub tasks: Vec<TaskInfo>,
    pub names: Arc<[String]>,
    pub metadata: Arc<Metadata>,
    pub total_samples: Option<u64>,
    welch: Option<Welch>,
}

impl Plan {
    pub fn new(config: &Config, tasks: &[Task], source: Outline) -> Result<Self> {
        check_chunk_size(config, &source)?;
        let Outline { name, channels: names, total_samples, metadata } = source;
        let resolver = Resolver::new(config, &names)?;
        let resolve = |(settings, task)| resolve(config, settings, task, &resolver, names.len());
        let tasks: Vec<TaskInfo> = config.tasks.iter().zip(tasks).map(resolve).collect::<Result<_>>()?;
        let welch = config.preprocess.stft.clone().map(|stft| {
            let pairs: Vec<_> = tasks.iter().flat_map(TaskInfo::pairs).copied().collect();
            Welch::new(stft, names.len(), &pairs).map_err(|error| Error::stream(name, error))
        });
        Ok(Self {
            welch: welch.transpose()?,
            tasks,
            names: names.into(),
            metadata: metadata.into(),
            total_samples,
        })
    }

    pub fn chunk(&self, meta: ChunkMeta, samples: Vec<f64>) -> Result<Chunk, chunkmill_spectral::Error> {
        let samples = Arc::new(samples);
        let spectra = self.welch.as_ref().map(|welch| welch.spectra(samples.clone())).transpose()?;
        Ok(Chunk { meta, names: self.names.clone(), metadata: self.metadata.clone(), samples, spectra })
    }

    /// Describes the run whose chunk 0, before filtering, is `first_chunk`.
    pub fn describe(
        &self,
        config: &Config,
        scripts: &Scripts,
        first_chunk: Option<&[f64]>,
        offsets: Vec<Option<Offset>>,
    ) -> Result<Description> {
        let digest = |samples: &[f64]| {
            let mut hasher = twox_hash::XxHash64::with_seed(0);
            samples.iter().for_each(|sample| hasher.write(&sample.to_le_bytes()));
            format!("{:016x}", hasher.finish())
        };
        let stream = Stream {
            sample_rate: config.sample_rate(),
            chunk_size: config.chunk_size(),
            start_time: config.start_time(),
            channels: self.names.to_vec(),
            preprocess: config.preprocess.steps.clone(),
            first_chunk: first_chunk.map(digest).unwrap_or_default(),
            scale: config.source.scale,
            offsets,
            files: scripts.steps.clone(),
            metadata: Metadata::clone(&self.metadata),
            has_carried_on: first_chunk.is_none(),
        };
        let mut tasks = self.tasks.clone();
        tasks.iter_mut().zip(&scripts.tasks).for_each(|(task, files)| task.files.clone_from(files));
        Ok(Description { config: to_json(&config.document.root()?.parse()?), stream, tasks })
    }
}

fn check_chunk_size(config: &Config, source: &Outline) -> Result<()> {
    let channels = source.channels.len();
    if !(1..=MAX_CHANNELS).contains(&channels) {
        return Err(Error::stream(
            &source.name,
            format!("it has {channels} channels, not 1 to {MAX_CHANNELS}"),
        ));
    }
    let samples =
        (config.source.chunk_size.get() as u64).min(source.total_samples.unwrap_or(u64::MAX)) as usize;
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

fn resolve(
    config: &Config,
    settings: &TaskSettings,
    task: &Task,
    resolver: &Resolver,
    count: usize,
) -> Result<TaskInfo> {
    let named = [&settings.ref_channels, &settings.cmp_channels];
    let [reference, compared] =
        named.map(|selector| selector.as_ref().map(|it| resolver.channels(it)).transpose());
    let (reference, compared) = (reference?, compared?);
    let all = || (0..count).collect::<Vec<_>>();
    let mut channels: Vec<usize> = reference.iter().chain(&compared).flatten().copied().collect();
    channels::keep_first(&mut channels, count);
    let channels = if channels.is_empty() { all() } else { channels };
    let chosen_pairs = settings.pairs.as_ref().map(|selector| {
        let pairs = resolver.pairs(selector, &channels)?;
        let named: HashSet<_> = channels.iter().collect();
        let message = if task.layout.rows != Rows::Pairs {
            format!("`{}` is not a kernel of pairs", settings.kernel.get_ref())
        } else if let Some(pair) = pairs.iter().find(|(a, b)| !(named.contains(a) && named.contains(b))) {
            format!("the pair {pair:?} is outside ref_channels and cmp_channels; leave those keys out")
        } else {
            return Ok(pairs);
        };
        Err(config.document.error(selector.span(), message))
    });
    let info = TaskInfo {
        name: settings.name().get_ref().clone(),
        kernel: settings.kernel.get_ref().clone(),
        params: to_json(&toml::Value::Table(settings.params.clone())),
        ref_channels: reference.unwrap_or_else(all),
        cmp_channels: compared.unwrap_or_else(all),
        chosen_pairs: chosen_pairs.transpose()?,
        channels,
        input: settings.input.as_ref().map(|input| *input.get_ref()).unwrap_or_default(),
        files: Files::new(),
        layout: task.layout.clone(),
        pairs: OnceLock::new(),
    };
    // A pair costs at least one block of the cross-spectrum, however few columns its result has.
    let width = info.layout.axes().map(|axis| axis.values.len()).fold(1, usize::saturating_mul).max(16);
    if info.layout.rows == Rows::Pairs && info.pair_count().saturating_mul(width) > MAX_VALUES {
        let message = format!(
            "the {} pairs of {} channels make a result of over 2^30 values; name fewer in pairs, or in ref_channels and cmp_channels",
            info.pair_count(),
            count,
        );
        return Err(config.document.error(settings.name().span(), message));
    }
    Ok(info)
}
