//! The `[[preprocess]]` steps.

use chunkmill_spectral::{Bandpass, Detrend, Stft, Window};
use serde::{Deserialize, Serialize};

use super::Section;
use crate::Result;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum StepName {
    Bandpass,
    Stft,
}

/// A step with its defaults filled in, as a run's description records it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "lowercase")]
pub(crate) enum Step {
    Bandpass(BandpassStep),
    Stft(StftStep),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BandpassStep {
    low: f64,
    high: f64,
    #[serde(default = "default_order")]
    order: usize,
}

fn default_order() -> usize {
    4
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct StftStep {
    nfft: usize,
    overlap: f64,
    window: WindowName,
    detrend: DetrendName,
}

impl Default for StftStep {
    fn default() -> Self {
        Self { nfft: 256, overlap: 0.5, window: WindowName::Hann, detrend: DetrendName::Constant }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Preprocess {
    pub steps: Vec<Step>,
    pub filters: Vec<Bandpass>,
    pub stft: Option<Stft>,
}

impl Preprocess {
    pub fn parse(sections: Vec<Section>, sample_rate: f64, chunk_size: usize) -> Result<Self> {
        let mut preprocess = Self::default();
        for mut section in sections {
            if preprocess.stft.is_some() {
                return Err(section.error("no step can follow `stft`; put it last"));
            }
            let Some(name) = section.take_present("step") else {
                return Err(section.error("missing key `step`: \"bandpass\" or \"stft\""));
            };
            match name.parse()? {
                StepName::Bandpass => {
                    let step: BandpassStep = section.parse()?;
                    let filter = Bandpass::new(step.order, step.low, step.high, sample_rate);
                    preprocess.filters.push(filter.map_err(|error| locate(section, &error))?);
                    preprocess.steps.push(Step::Bandpass(step));
                }
                StepName::Stft => {
                    let step: StftStep = section.parse()?;
                    if step.nfft > chunk_size {
                        let message = format!("nfft ({}) is more than chunk_size ({chunk_size})", step.nfft);
                        return Err(section.take("nfft").error(message));
                    }
                    let stft = Stft::new(step.nfft, sample_rate).and_then(|stft| stft.overlap(step.overlap));
                    let stft = stft.map_err(|error| locate(section, &error))?;
                    preprocess.stft = Some(stft.window(step.window.into()).detrend(step.detrend.into()));
                    preprocess.steps.push(Step::Stft(step));
                }
            }
        }
        Ok(preprocess)
    }

    /// The fewest samples that tasks can work on.
    pub fn shortest_chunk(&self) -> usize {
        self.stft.as_ref().map_or(1, Stft::nfft)
    }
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
}

impl From<WindowName> for Window {
    fn from(name: WindowName) -> Self {
        match name {
            WindowName::Hann => Self::Hann,
            WindowName::Hamming => Self::Hamming,
            WindowName::Blackman => Self::Blackman,
            WindowName::BlackmanHarris => Self::BlackmanHarris,
            WindowName::FlatTop => Self::FlatTop,
            WindowName::Boxcar => Self::Boxcar,
        }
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
