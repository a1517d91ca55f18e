//! Cuts channels into segments and transforms them.

use std::f64::consts::TAU;
use std::fmt;
use std::sync::Arc;

use fearless_simd::{Level, dispatch};
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};

use crate::error::{check_sample_rate, require};
use crate::lanes::{Bins, GROUP, LANES, sum_of};
use crate::{Complex, Error};

const MAX_NFFT: usize = 1 << 24;
/// The Bessel function overflows soon after.
const MAX_BETA: f64 = 700.0;

/// The taper applied to each segment. All are periodic, as `scipy.signal.get_window` makes them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Window {
    /// The raised cosine.
    #[default]
    Hann,
    /// A raised cosine with a lower first side lobe.
    Hamming,
    /// Three cosine terms.
    Blackman,
    /// Four cosine terms, for the least leakage.
    BlackmanHarris,
    /// Five cosine terms, for accurate amplitudes.
    FlatTop,
    /// No taper.
    Boxcar,
}

impl Window {
    fn weights(self, len: usize) -> Vec<f64> {
        let terms: &[f64] = match self {
            Self::Hann => &[0.5, -0.5],
            Self::Hamming => &[0.54, -0.46],
            Self::Blackman => &[0.42, -0.5, 0.08],
            Self::BlackmanHarris => &[0.35875, -0.48829, 0.14128, -0.01168],
            Self::FlatTop => &[0.21557895, -0.41663158, 0.277263158, -0.083578947, 0.006947368],
            Self::Boxcar => &[1.0],
        };
        let weight = |n: usize| {
            terms.iter().enumerate().map(|(k, term)| term * (TAU * (k * n) as f64 / len as f64).cos()).sum()
        };
        (0..len).map(weight).collect()
    }
}

/// What is subtracted from each segment before it is tapered.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Detrend {
    /// Its mean.
    #[default]
    Constant,
    /// Its least-squares line.
    Linear,
    /// Nothing.
    None,
}

/// A one-sided short-time Fourier transform, without padding: samples after the last whole segment are unused.
#[derive(Clone)]
pub struct Stft {
    sample_rate: f64,
    hop: usize,
    detrend: Detrend,
    weights: Arc<[f64]>,
    forward: Arc<dyn RealToComplex<f64>>,
    pub(crate) inverse: Arc<dyn ComplexToReal<f64>>,
}

impl Stft {
    /// Segments of `nfft` samples with SciPy's defaults: half overlap, a Hann window and the mean removed.
    pub fn new(nfft: usize, sample_rate: f64) -> Result<Self, Error> {
        require((2..=MAX_NFFT).contains(&nfft), "nfft", &format!("from 2 to {MAX_NFFT}"), nfft as f64)?;
        check_sample_rate(sample_rate)?;
        let mut planner = RealFftPlanner::new();
        Ok(Self {
            sample_rate,
            hop: nfft - nfft / 2,
            detrend: Detrend::default(),
            weights: Window::default().weights(nfft).into(),
            forward: planner.plan_fft_forward(nfft),
            inverse: planner.plan_fft_inverse(nfft),
        })
    }

    /// Makes neighbouring segments share `floor(fraction * nfft)` samples.
    pub fn overlap(mut self, fraction: f64) -> Result<Self, Error> {
        require((0.0..1.0).contains(&fraction), "overlap", "a fraction, at least 0 and below 1", fraction)?;
        self.hop = self.nfft() - (fraction * self.nfft() as f64) as usize;
        Ok(self)
    }

    /// Sets the taper.
    #[must_use]
    pub fn window(mut self, window: Window) -> Self {
        self.weights = window.weights(self.nfft()).into();
        self
    }

    /// Sets the taper to a periodic Kaiser window. A larger `beta` gives lower side lobes and a wider peak.
    pub fn kaiser(mut self, beta: f64) -> Result<Self, Error> {
        require((0.0..=MAX_BETA).contains(&beta), "beta", &format!("from 0 to {MAX_BETA}"), beta)?;
        let (len, peak) = (self.nfft(), bessel_i0(beta));
        let height = |n: usize| (1.0 - (2.0 * n as f64 / len as f64 - 1.0).powi(2)).sqrt();
        self.weights = (0..len).map(|n| bessel_i0(beta * height(n)) / peak).collect();
        Ok(self)
    }

    /// Sets what is subtracted from each segment.
    #[must_use]
    pub fn detrend(mut self, detrend: Detrend) -> Self {
        self.detrend = detrend;
        self
    }

    /// Samples per segment.
    pub fn nfft(&self) -> usize {
        self.weights.len()
    }

    /// How many frequencies a spectrum has.
    pub fn bins(&self) -> usize {
        self.nfft() / 2 + 1
    }

    /// How many whole segments `samples` samples hold.
    pub fn segments(&self, samples: usize) -> usize {
        samples.checked_sub(self.nfft()).map_or(0, |rest| rest / self.hop + 1)
    }

    /// The frequency of each bin, in hertz.
    pub fn frequencies(&self) -> Vec<f64> {
        (0..self.bins()).map(|bin| bin as f64 * self.resolution()).collect()
    }

    /// The lag of each value of a cross-correlation, in seconds. Lag 0 is at index `nfft / 2`.
    pub fn lags(&self) -> Vec<f64> {
        (0..self.nfft()).map(|index| (index as f64 - (self.nfft() / 2) as f64) / self.sample_rate).collect()
    }

    /// The middle of each segment of `samples` samples, in seconds from the first sample.
    pub fn times(&self, samples: usize) -> Vec<f64> {
        let middle = |segment: usize| (segment * self.hop) as f64 + self.nfft() as f64 / 2.0;
        (0..self.segments(samples)).map(|segment| middle(segment) / self.sample_rate).collect()
    }

    /// The frequencies of a two-sided spectrum in rising order, in hertz. 0 is at index `nfft / 2`.
    pub fn signed_frequencies(&self) -> Vec<f64> {
        (0..self.nfft()).map(|index| (index as f64 - (self.nfft() / 2) as f64) * self.resolution()).collect()
    }

    pub(crate) fn resolution(&self) -> f64 {
        self.sample_rate / self.nfft() as f64
    }

    pub(crate) fn blocks(&self) -> usize {
        self.bins().div_ceil(LANES)
    }

    /// How many bins of the two-sided spectrum `bin` stands for.
    pub(crate) fn sides(&self, bin: usize) -> f64 {
        if bin == 0 || 2 * bin == self.nfft() { 1.0 } else { 2.0 }
    }

    /// Turns a product of two raw transforms into a two-sided density.
    pub(crate) fn density_scale(&self) -> f64 {
        1.0 / (self.sample_rate * self.weights.iter().map(|weight| weight * weight).sum::<f64>())
    }

    /// Transforms up to [`GROUP`] channels of `len` samples into `[block, segment]`, the order in which the
    /// matrix product reads them.
    pub(crate) fn transform_group(&self, level: Level, channels: &[f64], len: usize) -> Vec<[Bins; GROUP]> {
        dispatch!(level, _ => self.transform_segments(channels, len))
    }

    #[inline(always)]
    fn transform_segments(&self, channels: &[f64], len: usize) -> Vec<[Bins; GROUP]> {
        let segments = self.segments(len);
        let mut panels = vec![[Bins::default(); GROUP]; self.blocks() * segments];
        let mut tapered = self.forward.make_input_vec();
        let mut spectrum = vec![Complex::default(); self.blocks() * LANES];
        let mut scratch = self.forward.make_scratch_vec();
        for (member, channel) in channels.chunks_exact(len).enumerate() {
            for (segment, samples) in channel.windows(self.nfft()).step_by(self.hop).enumerate() {
                self.taper(samples, &mut tapered);
                self.forward
                    .process_with_scratch(&mut tapered, &mut spectrum[..self.bins()], &mut scratch)
                    .expect("the buffers have the plan's lengths");
                for (block, values) in spectrum.as_chunks::<LANES>().0.iter().enumerate() {
                    panels[block * segments + segment][member] = Bins::split(values);
                }
            }
        }
        panels
    }

    #[inline(always)]
    fn taper(&self, samples: &[f64], tapered: &mut [f64]) {
        let len = samples.len() as f64;
        // Measured from the first sample, a large offset costs the mean none of its digits.
        let (origin, mean) = match self.detrend {
            Detrend::None => (0.0, 0.0),
            _ => (samples[0], sum_of(samples, |sample| sample - samples[0]) / len),
        };
        let centred = |sample: &f64| sample - origin - mean;
        for ((out, sample), weight) in tapered.iter_mut().zip(samples).zip(&*self.weights) {
            *out = centred(sample) * weight;
        }
        if self.detrend == Detrend::Linear {
            let position = |n: usize| n as f64 - (len - 1.0) / 2.0;
            let moment: f64 =
                samples.iter().enumerate().map(|(n, sample)| centred(sample) * position(n)).sum();
            let slope = moment / (len * (len * len - 1.0) / 12.0);
            for (n, (out, weight)) in tapered.iter_mut().zip(&*self.weights).enumerate() {
                *out -= slope * position(n) * weight;
            }
        }
    }
}

/// The modified Bessel function of order 0, by its series, whose terms are all positive.
fn bessel_i0(x: f64) -> f64 {
    let (mut sum, mut term, mut k) = (1.0, 1.0, 0.0);
    while term > sum * f64::EPSILON {
        k += 1.0;
        term *= (x / (2.0 * k)).powi(2);
        sum += term;
    }
    sum
}

impl fmt::Debug for Stft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stft").field("nfft", &self.nfft()).field("hop", &self.hop).finish_non_exhaustive()
    }
}
