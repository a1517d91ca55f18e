//! When each sample and each chunk is, which the config or the source may say.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::source::{Interval, Quantity};
use super::{Config, Preprocess};
use crate::metadata::{SAMPLE_RATE, START_TIME, first_number};
use crate::{Metadata, Result};

/// Names under which files keep the rate in hertz. `SampleRate` is not one, as it is often in kilohertz.
const RATE_NAMES: [&str; 4] = [SAMPLE_RATE, "sampling_rate", "sampling_frequency", "fs"];

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Timing {
    /// NaN until the source has told it.
    pub sample_rate: f64,
    /// The time of the source's sample 0.
    pub origin: f64,
}

impl Config {
    /// This config with the sample rate and the start time that it leaves to the source.
    pub(crate) fn settled(&self, metadata: &Metadata) -> Result<Self> {
        let mut section = self.document.root()?.take("source");
        let mut fail = |key: &str, message: String| section.take(key).error(message);
        let sample_rate = self.sample_rate_in(metadata).map_err(|message| fail(SAMPLE_RATE, message))?;
        let origin = match &self.source.start_time {
            Some(quantity) => quantity.value(metadata).map_err(|message| fail(START_TIME, message))?,
            None => metadata.get(START_TIME).and_then(first_number).unwrap_or(0.0),
        };
        self.clone().timed(Timing { sample_rate, origin })
    }

    pub(crate) fn sample_rate_in(&self, metadata: &Metadata) -> Result<f64, String> {
        match &self.source.sample_rate {
            Some(quantity) => quantity.value(metadata),
            None => stated_rate(metadata).ok_or_else(|| {
                let numbers = metadata.iter().filter(|it| first_number(it.1).is_some()).map(|it| it.0.as_str());
                match numbers.take(20).collect::<Vec<_>>().join(", ").as_str() {
                    "" => "missing key `sample_rate`, which the source does not tell".to_owned(),
                    names => format!("missing key `sample_rate`: give a number, or {{ attribute = \"NAME\" }} with one of {names}"),
                }
            }),
        }
    }

    /// The sample rate that `metadata` states, if the config gives another number.
    #[doc(hidden)]
    pub fn overruled_sample_rate(&self, metadata: &Metadata) -> Option<f64> {
        stated_rate(metadata).filter(|stated| (stated / self.sample_rate() - 1.0).abs() > 1e-6)
    }

    /// Checks the steps with what the config itself says of the timing.
    pub(super) fn provisional(mut self) -> Result<Self> {
        let given = |quantity: &Option<Quantity>| quantity.as_ref()?.value(&Metadata::new()).ok();
        let origin = given(&self.source.start_time).unwrap_or(0.0);
        if let Some(sample_rate) = given(&self.source.sample_rate) {
            return self.timed(Timing { sample_rate, origin });
        }
        self.preprocess = self.steps(None)?;
        Ok(self)
    }

    pub(super) fn timed(mut self, timing: Timing) -> Result<Self> {
        let mut section = self.document.root()?.take("source");
        if !(timing.sample_rate.is_finite() && timing.sample_rate > 0.0) {
            return Err(section.take(SAMPLE_RATE).error("sample_rate must be above 0"));
        }
        if !timing.origin.is_finite() {
            return Err(section.take(START_TIME).error("start_time must be finite"));
        }
        (self.preprocess, self.timing) = (self.steps(Some(timing.sample_rate))?, timing);
        Ok(self)
    }

    fn steps(&self, sample_rate: Option<f64>) -> Result<Preprocess> {
        Preprocess::parse(self.document.root()?.take("preprocess").elements(), sample_rate, self.chunk_size())
    }

    pub(crate) fn chunk_size(&self) -> usize {
        self.source.chunk_size.get()
    }

    /// The source's samples that lie in `interval`. One that rounding puts just before an edge counts as on it.
    pub(crate) fn samples_in(&self, Interval(start, end): Interval) -> Range<u64> {
        let Timing { sample_rate, origin } = self.timing;
        let at = |time: f64| {
            let rounding = 4.0 * f64::EPSILON * time.abs().max(origin.abs()) * sample_rate;
            ((time - origin) * sample_rate - rounding.clamp(1e-6, 0.5)).ceil() as u64
        };
        at(start)..at(end)
    }

    /// The source's samples that are cut into chunks.
    pub(crate) fn span(&self) -> Range<u64> {
        let Range { start, end } = self.source.time_range.map_or(0..u64::MAX, |range| self.samples_in(range));
        let most = self
            .source
            .num_chunks
            .map_or(u64::MAX, |count| count.get().saturating_mul(self.chunk_size() as u64));
        start..end.min(start.saturating_add(most))
    }

    /// The time of chunk 0.
    pub(crate) fn start_time(&self) -> f64 {
        self.timing.origin + self.span().start as f64 / self.timing.sample_rate
    }
}

fn stated_rate(metadata: &Metadata) -> Option<f64> {
    RATE_NAMES.iter().find_map(|name| first_number(metadata.get(*name)?))
}
