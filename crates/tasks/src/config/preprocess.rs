//! The `[[preprocess]]` steps.

use chunkmill_spectral::{Bandpass, Denoiser, Detrend, Shrinkage, Stft, Threshold, Window};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::source::Interval;
use super::{Section, to_json};
use crate::Result;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum StepName {
    #[serde(alias = "normalise")]
    Normalize,
    Bandpass,
    Lowpass,
    Highpass,
    Wavelet,
    Command,
    Stft,
}

/// A step with its defaults filled in, as a run's description records it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "lowercase")]
pub(crate) enum Step {
    Normalize(NormalizeStep),
    Bandpass(BandpassStep),
    Lowpass(EdgeStep),
    Highpass(EdgeStep),
    Wavelet(WaveletStep),
    Command { params: Value },
    Stft(StftStep),
}

impl Step {
    /// What keeps a worker from taking any one chunk through this step, and why.
    pub fn hindrance(&self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Bandpass(BandpassStep { zero_phase: false, .. })
            | Self::Lowpass(EdgeStep { zero_phase: false, .. })
            | Self::Highpass(EdgeStep { zero_phase: false, .. }) => {
                Some(("a causal filter", "it carries state from chunk to chunk"))
            }
            Self::Command { .. } => Some(("`command`", "workers start no programs")),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NormalizeStep {
    pub offset: Interval,
    #[serde(default = "default_max_noise")]
    pub max_noise: f64,
    #[serde(default)]
    pub min_level: f64,
    #[serde(default)]
    pub min_stddev: f64,
    #[serde(default = "yes")]
    pub mask: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BandpassStep {
    low: f64,
    high: f64,
    #[serde(default = "default_order")]
    order: usize,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    zero_phase: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct EdgeStep {
    cutoff: f64,
    #[serde(default = "default_order")]
    order: usize,
    #[serde(default)]
    zero_phase: bool,
}

fn default_order() -> usize {
    4
}

fn default_max_noise() -> f64 {
    0.3
}

fn yes() -> bool {
    true
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct WaveletStep {
    wavelet: String,
    levels: Option<usize>,
    sigma: Option<f64>,
    threshold: ThresholdName,
    mode: ShrinkageName,
}

impl Default for WaveletStep {
    fn default() -> Self {
        let (threshold, mode) = (ThresholdName::Bayes, ShrinkageName::Soft);
        Self { wavelet: "db5".into(), levels: None, sigma: None, threshold, mode }
    }
}

impl WaveletStep {
    fn denoiser(&self, mut section: Section) -> Result<Denoiser> {
        let name = if self.wavelet == "haar" { "db1" } else { &self.wavelet };
        let denoiser =
            name.strip_prefix("db").and_then(|moments| Denoiser::daubechies(moments.parse().ok()?).ok());
        let denoiser =
            denoiser.ok_or_else(|| section.take("wavelet").error("wavelet must be haar, or db1 to db20"))?;
        let threshold =
            if self.threshold == ThresholdName::Bayes { Threshold::Bayes } else { Threshold::Universal };
        let shrinkage = if self.mode == ShrinkageName::Soft { Shrinkage::Soft } else { Shrinkage::Hard };
        let denoiser =
            self.levels.into_iter().try_fold(denoiser.shrink(threshold, shrinkage), Denoiser::levels);
        denoiser
            .and_then(|it| self.sigma.into_iter().try_fold(it, Denoiser::sigma))
            .map_err(|it| locate(section, &it))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct StftStep {
    nfft: usize,
    overlap: f64,
    window: WindowName,
    #[serde(skip_serializing_if = "Option::is_none")]
    beta: Option<f64>,
    detrend: DetrendName,
}

impl Default for StftStep {
    fn default() -> Self {
        Self { nfft: 256, overlap: 0.5, window: WindowName::Hann, beta: None, detrend: DetrendName::Constant }
    }
}

impl StftStep {
    fn stft(&self, mut section: Section, sample_rate: f64, chunk_size: usize) -> Result<Stft> {
        if self.nfft > chunk_size {
            let message = format!("nfft ({}) is more than chunk_size ({chunk_size})", self.nfft);
            return Err(section.take("nfft").error(message));
        }
        let stft = Stft::new(self.nfft, sample_rate).and_then(|stft| stft.overlap(self.overlap));
        let stft = match (self.window.plain(), self.beta) {
            (Some(window), None) => stft.map(|stft| stft.window(window)),
            (None, Some(beta)) => stft.and_then(|stft| stft.kaiser(beta)),
            (None, None) => {
                return Err(section.take("window").error("the kaiser window needs `beta`, such as 14"));
            }
            (Some(_), Some(_)) => {
                return Err(section.take("beta").error("beta applies only to the kaiser window"));
            }
        };
        stft.map(|stft| stft.detrend(self.detrend.into())).map_err(|error| locate(section, &error))
    }
}

/// What a step between `normalize` and `stft` does to the samples.
#[derive(Debug, Clone)]
pub(crate) enum Stage {
    /// It carries state from chunk to chunk.
    Causal(Bandpass),
    ZeroPhase(Bandpass),
    Denoise(Denoiser),
    /// The place of its step.
    Command(usize),
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Preprocess {
    pub steps: Vec<Step>,
    pub stages: Vec<Stage>,
    pub stft: Option<Stft>,
}

impl Preprocess {
    /// Without a sample rate it checks what it can, and the result serves nothing else.
    pub fn parse(sections: Vec<Section>, sample_rate: Option<f64>, chunk_size: usize) -> Result<Self> {
        let mut preprocess = Self::default();
        for section in sections {
            let step = preprocess.add(section, sample_rate, chunk_size)?;
            preprocess.steps.push(step);
        }
        Ok(preprocess)
    }

    fn add(&mut self, mut section: Section, sample_rate: Option<f64>, chunk_size: usize) -> Result<Step> {
        if self.stft.is_some() {
            return Err(section.error("no step can follow `stft`; put it last"));
        }
        let Some(name) = section.take_present("step") else {
            return Err(section.error("missing key `step`, such as \"bandpass\" or \"stft\""));
        };
        let mut filter =
            |zero_phase: bool, design: &dyn Fn(f64) -> Result<Bandpass, chunkmill_spectral::Error>| {
                let filter =
                    sample_rate.map(design).transpose().map_err(|error| locate(section.clone(), &error))?;
                self.stages.extend(filter.map(if zero_phase { Stage::ZeroPhase } else { Stage::Causal }));
                Result::<()>::Ok(())
            };
        Ok(match name.parse()? {
            StepName::Normalize if !self.steps.is_empty() => {
                return Err(
                    section.error("`normalize` needs the samples as they were recorded; put it first")
                );
            }
            StepName::Normalize => Step::Normalize(check_normalize(section)?),
            StepName::Bandpass => {
                let step: BandpassStep = section.parse()?;
                filter(step.zero_phase, &|rate| Bandpass::new(step.order, step.low, step.high, rate))?;
                Step::Bandpass(step)
            }
            StepName::Lowpass => {
                let step: EdgeStep = section.parse()?;
                filter(step.zero_phase, &|rate| Bandpass::lowpass(step.order, step.cutoff, rate))?;
                Step::Lowpass(step)
            }
            StepName::Highpass => {
                let step: EdgeStep = section.parse()?;
                filter(step.zero_phase, &|rate| Bandpass::highpass(step.order, step.cutoff, rate))?;
                Step::Highpass(step)
            }
            StepName::Wavelet => {
                let step: WaveletStep = section.parse()?;
                self.stages.push(Stage::Denoise(step.denoiser(section)?));
                Step::Wavelet(step)
            }
            StepName::Command => {
                self.stages.push(Stage::Command(self.steps.len()));
                Step::Command { params: to_json(&section.parse()?) }
            }
            StepName::Stft => {
                let step: StftStep = section.parse()?;
                self.stft = Some(step.stft(section, sample_rate.unwrap_or(1.0), chunk_size)?);
                Step::Stft(step)
            }
        })
    }

    pub fn normalize(&self) -> Option<&NormalizeStep> {
        if let Some(Step::Normalize(step)) = self.steps.first() { Some(step) } else { None }
    }

    /// The fewest samples that tasks can work on.
    pub fn shortest_chunk(&self) -> usize {
        self.stft.as_ref().map_or(1, Stft::nfft)
    }
}

fn check_normalize(mut section: Section) -> Result<NormalizeStep> {
    let step: NormalizeStep = section.parse()?;
    let limits =
        [("max_noise", step.max_noise), ("min_level", step.min_level), ("min_stddev", step.min_stddev)];
    if let Some((key, _)) = limits.into_iter().find(|limit| !(limit.1 >= 0.0 && limit.1.is_finite())) {
        return Err(section.take(key).error(format!("{key} must be finite, and at least 0")));
    }
    if !(step.offset.0.is_finite() && step.offset.1.is_finite()) {
        return Err(section.take("offset").error("offset must be two finite times"));
    }
    Ok(step)
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ThresholdName {
    Bayes,
    Universal,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ShrinkageName {
    Soft,
    Hard,
}

fn locate(mut section: Section, error: &chunkmill_spectral::Error) -> crate::Error {
    match error {
        chunkmill_spectral::Error::Setting { name, .. } => section.take(name).error(error),
        _ => section.error(error),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum WindowName {
    Hann,
    Hamming,
    Blackman,
    BlackmanHarris,
    FlatTop,
    Boxcar,
    Kaiser,
}

impl WindowName {
    /// The window, unless it needs a parameter.
    fn plain(self) -> Option<Window> {
        Some(match self {
            Self::Hann => Window::Hann,
            Self::Hamming => Window::Hamming,
            Self::Blackman => Window::Blackman,
            Self::BlackmanHarris => Window::BlackmanHarris,
            Self::FlatTop => Window::FlatTop,
            Self::Boxcar => Window::Boxcar,
            Self::Kaiser => return None,
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum DetrendName {
    Constant,
    Linear,
    None,
}

impl From<DetrendName> for Detrend {
    fn from(name: DetrendName) -> Self {
        match name {
            DetrendName::Constant => Self::Constant,
            DetrendName::Linear => Self::Linear,
            DetrendName::None => Self::None,
        }
    }
}
