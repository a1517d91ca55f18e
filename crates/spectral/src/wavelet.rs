//! Denoising by shrinking wavelet coefficients.

use crate::Error;
use crate::daubechies::scaling_filter;
use crate::error::{require, samples_per_channel};
use crate::lanes::{all_finite, sum_of};

const MAX_MOMENTS: usize = 20;
const MAX_LEVELS: usize = 30;
/// The median of the absolute value of a standard normal variable.
const NORMAL_QUARTILE: f64 = 0.674_489_750_196_081_7;

/// How the threshold follows from the noise's standard deviation σ.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Threshold {
    /// BayesShrink: `σ² / sqrt(mean(detail²) - σ²)` for each level. A level with no more power than noise is zeroed.
    #[default]
    Bayes,
    /// VisuShrink: `σ sqrt(2 ln(samples))` for all levels.
    Universal,
}

/// What becomes of a coefficient above the threshold. One below it is zeroed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shrinkage {
    /// It moves towards zero by the threshold.
    #[default]
    Soft,
    /// It stays.
    Hard,
}

/// Removes white noise from each channel: PyWavelets' `wavedec`, `threshold` of the details, and `waverec`, with
/// symmetric ends.
#[derive(Debug, Clone)]
pub struct Denoiser {
    /// The scaling filter and the wavelet filter, as reconstruction uses them.
    filters: [Vec<f64>; 2],
    levels: Option<usize>,
    sigma: Option<f64>,
    threshold: Threshold,
    shrinkage: Shrinkage,
}

impl Denoiser {
    /// Uses Daubechies' wavelet with so many vanishing moments: 1 is Haar's, and 5 is `db5`.
    pub fn daubechies(moments: usize) -> Result<Self, Error> {
        let expected = format!("from 1 to {MAX_MOMENTS} vanishing moments");
        require((1..=MAX_MOMENTS).contains(&moments), "wavelet", &expected, moments as f64)?;
        let low = scaling_filter(moments);
        let high = low.iter().rev().zip([1.0, -1.0].iter().cycle()).map(|(tap, sign)| tap * sign).collect();
        let (threshold, shrinkage) = Default::default();
        Ok(Self { filters: [low, high], levels: None, sigma: None, threshold, shrinkage })
    }

    /// Sets the depth. The default is three less than `dwt_max_level`, and at least 1.
    pub fn levels(self, levels: usize) -> Result<Self, Error> {
        require(
            (1..=MAX_LEVELS).contains(&levels),
            "levels",
            &format!("from 1 to {MAX_LEVELS}"),
            levels as f64,
        )?;
        Ok(Self { levels: Some(levels), ..self })
    }

    /// Sets the noise's standard deviation. By default it is estimated from the median size of the finest details
    /// that are not zero.
    pub fn sigma(self, sigma: f64) -> Result<Self, Error> {
        require(sigma.is_finite() && sigma >= 0.0, "sigma", "at least 0", sigma)?;
        Ok(Self { sigma: Some(sigma), ..self })
    }

    /// Sets the rule for the threshold, and what it does.
    #[must_use]
    pub fn shrink(self, threshold: Threshold, shrinkage: Shrinkage) -> Self {
        Self { threshold, shrinkage, ..self }
    }

    /// Denoises `[channel, sample]` in place. A channel with a sample that is not finite becomes NaN.
    pub fn apply(&self, samples: &mut [f64], channels: usize) -> Result<(), Error> {
        let len = samples_per_channel(samples.len(), channels)?;
        for channel in samples.chunks_mut(len.max(1)) {
            if all_finite(channel) { self.denoise(channel) } else { channel.fill(f64::NAN) }
        }
        Ok(())
    }

    fn denoise(&self, channel: &mut [f64]) {
        let deepest = (channel.len() / (self.filters[0].len() - 1)).max(1).ilog2() as usize;
        let (mut smooth, mut details) = (channel.to_vec(), Vec::new());
        for _ in 0..self.levels.unwrap_or(deepest.saturating_sub(3).max(1)) {
            let [low, high] = self.decompose(&smooth);
            smooth = low;
            details.push(high);
        }
        let sigma = self.sigma.unwrap_or_else(|| noise_of(&details[0]));
        for mut detail in details.into_iter().rev() {
            self.shrink_level(&mut detail, sigma, channel.len());
            smooth = self.reconstruct([&smooth[..detail.len()], &detail]);
        }
        channel.copy_from_slice(&smooth[..channel.len()]);
    }

    fn shrink_level(&self, detail: &mut [f64], sigma: f64, samples: usize) {
        let limit = match self.threshold {
            Threshold::Universal => sigma * (2.0 * (samples as f64).ln()).sqrt(),
            Threshold::Bayes => {
                let signal = sum_of(detail, |value| value * value) / detail.len() as f64 - sigma * sigma;
                if signal > 0.0 { sigma * sigma / signal.sqrt() } else { f64::INFINITY }
            }
        };
        let cut = if self.shrinkage == Shrinkage::Soft { limit } else { 0.0 };
        for value in detail {
            *value = if value.abs() < limit { 0.0 } else { *value - cut.copysign(*value) };
        }
    }

    /// The even and the odd samples are parted first, so that each tap is one pass along a slice.
    fn decompose(&self, signal: &[f64]) -> [Vec<f64>; 2] {
        let (len, taps) = (signal.len(), self.filters[0].len());
        let count = (len + taps - 1) / 2;
        let extended = |place: usize| {
            signal.get(place.wrapping_sub(taps - 2)).copied().unwrap_or_else(|| {
                let folded = (place as isize - (taps as isize - 2)).rem_euclid(2 * len as isize) as usize;
                signal[folded.min(2 * len - 1 - folded)]
            })
        };
        let phases: [Vec<f64>; 2] =
            [0, 1].map(|phase| (0..count + taps / 2).map(|pair| extended(2 * pair + phase)).collect());
        self.filters.each_ref().map(|filter| {
            let mut sums = vec![0.0; count];
            for (tap, &weight) in filter.iter().enumerate() {
                add_scaled(&mut sums, &phases[tap % 2][tap / 2..], weight);
            }
            sums
        })
    }

    fn reconstruct(&self, bands: [&[f64]; 2]) -> Vec<f64> {
        let overlap = self.filters[0].len() / 2 - 1;
        let mut phases = [(); 2].map(|()| vec![0.0; bands[0].len() - overlap]);
        for (filter, band) in self.filters.iter().zip(bands) {
            for (tap, &weight) in filter.iter().enumerate() {
                add_scaled(&mut phases[tap % 2], &band[overlap - tap / 2..], weight);
            }
        }
        phases[0].iter().zip(&phases[1]).flat_map(|(&even, &odd)| [even, odd]).collect()
    }
}

fn add_scaled(sums: &mut [f64], values: &[f64], weight: f64) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += weight * value);
}

fn noise_of(finest: &[f64]) -> f64 {
    let mut sizes: Vec<f64> = finest.iter().map(|value| value.abs()).filter(|&size| size != 0.0).collect();
    let Some(last) = sizes.len().checked_sub(1) else { return 0.0 };
    let middle =
        [last / 2, last.div_ceil(2)].map(|rank| *sizes.select_nth_unstable_by(rank, f64::total_cmp).1);
    middle[0].midpoint(middle[1]) / NORMAL_QUARTILE
}
