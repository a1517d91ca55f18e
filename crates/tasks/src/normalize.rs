//! Turns a channel into its relative fluctuation, and judges whether it can be trusted.

use chunkmill_stats::{Statistic, Variance};
use serde::{Deserialize, Serialize};

use crate::Flaw;
use crate::config::NormalizeStep;

/// What a channel reads while there is no signal.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Offset {
    pub median: f64,
    pub stddev: f64,
}

impl Offset {
    /// Of the samples that are finite, if there are any.
    pub fn of(mut samples: Vec<f64>) -> Option<Self> {
        samples.retain(|sample| sample.is_finite());
        let stddev = stddev(&samples).filter(|stddev| stddev.is_finite())?;
        let last = samples.len() - 1;
        let middle =
            [last / 2, last.div_ceil(2)].map(|rank| *samples.select_nth_unstable_by(rank, f64::total_cmp).1);
        Some(Self { median: middle[0].midpoint(middle[1]), stddev })
    }
}

fn stddev(samples: &[f64]) -> Option<f64> {
    let mut variance = Variance::new();
    variance.update_all(samples);
    variance.population().map(f64::sqrt)
}

/// Makes a chunk's channel `(x - offset) / mean(x - offset) - 1`, or NaN if it has a flaw and is to be masked.
pub(crate) fn apply(step: &NormalizeStep, offset: Option<Offset>, channel: &mut [f64]) -> Option<Flaw> {
    let Some(offset) = offset else {
        channel.fill(f64::NAN);
        return Some(Flaw::NotFinite);
    };
    let mut variance = Variance::new();
    variance.update_all(channel);
    let (mean, spread) = (variance.mean()?, variance.population()?.sqrt());
    let level = mean - offset.median;
    let flaw = if spread == 0.0 || spread.min(offset.stddev) < step.min_stddev {
        Some(Flaw::Flat)
    } else if level == 0.0 || level.abs() < step.min_level || offset.stddev > step.max_noise * level.abs() {
        Some(Flaw::Weak)
    } else {
        None
    };
    let gain = if flaw.is_some() && step.mask { f64::NAN } else { level.recip() };
    channel.iter_mut().for_each(|sample| *sample = (*sample - mean) * gain);
    flaw
}
