use std::f64::consts::PI;

use fearless_simd::{Level, dispatch, prelude::*};

use crate::error::{check_sample_rate, require, samples_per_channel};
use crate::lanes::{LANES, load, store};
use crate::{Complex, Error};

const MAX_ORDER: usize = 20;

/// Samples that are turned from channel order to lane order at a time, to stay in the first-level cache.
const STRETCH: usize = 128;

/// A second-order section in transposed direct form II, with `a0 = 1`.
#[derive(Debug, Clone, Copy)]
struct Section {
    b: [f64; 3],
    a: [f64; 2],
}

/// One section's two delays for [`LANES`] channels.
type Delays = [[f64; LANES]; 2];

/// A causal Butterworth band-pass filter that remembers its state, so a signal may be fed in pieces.
///
/// The output equals `sosfilt(butter(order, [low, high], "bandpass", fs=sample_rate, output="sos"), x)`
/// in SciPy, on the whole signal. As there, a NaN stays in its channel for good.
#[derive(Debug, Clone)]
pub struct Bandpass {
    sections: Vec<Section>,
    /// `[group of channels, section]`, grown on first use.
    delays: Vec<Delays>,
    level: Level,
}

impl Bandpass {
    /// Designs a filter at rest whose gain is -3 dB at `low` and `high` hertz.
    pub fn new(order: usize, low: f64, high: f64, sample_rate: f64) -> Result<Self, Error> {
        check_sample_rate(sample_rate)?;
        require((1..=MAX_ORDER).contains(&order), "order", &format!("from 1 to {MAX_ORDER}"), order as f64)?;
        require(low > 0.0, "low", "above 0 Hz", low)?;
        let expected = format!("above low and below half the sample rate ({} Hz)", sample_rate / 2.0);
        require(low < high && high < sample_rate / 2.0, "high", &expected, high)?;
        let sections = design(order, low / sample_rate, high / sample_rate);
        Ok(Self { sections, delays: Vec::new(), level: Level::new() })
    }

    /// Filters the next samples, laid out `[channel, sample]`, in place. Channels keep their places from
    /// call to call.
    pub fn apply(&mut self, samples: &mut [f64], channels: usize) -> Result<(), Error> {
        let len = samples_per_channel(samples.len(), channels)?;
        if len == 0 {
            return Ok(());
        }
        let needed = channels.div_ceil(LANES) * self.sections.len();
        self.delays.resize(needed.max(self.delays.len()), Delays::default());
        for (group, delays) in
            samples.chunks_mut(LANES * len).zip(self.delays.chunks_mut(self.sections.len()))
        {
            dispatch!(self.level, simd => filter_group(simd, &self.sections, delays, group, len));
        }
        Ok(())
    }
}

/// Moves the analogue low-pass prototype to the band, then to the z-plane by the bilinear transform. The
/// edges are in cycles per sample.
fn design(order: usize, low: f64, high: f64) -> Vec<Section> {
    let (low, high) = ((PI * low).tan(), (PI * high).tan());
    let width = high - low;
    // Two analogue poles with `numerator`, a quadratic in 1/z, over them.
    let section = |p: Complex, q: Complex, numerator: [f64; 3]| {
        let gain = width / ((1.0 - p) * (1.0 - q)).re;
        let (p, q) = ((1.0 + p) / (1.0 - p), (1.0 + q) / (1.0 - q));
        Section { b: numerator.map(|b| b * gain), a: [-(p + q).re, (p * q).re] }
    };
    let mut sections = Vec::with_capacity(order);
    for index in (0..order.div_ceil(2)).rev() {
        let angle = PI * (order - 1 - 2 * index) as f64 / (2 * order) as f64;
        let centre = -Complex::from_polar(width / 2.0, angle);
        let offset = (centre * centre - low * high).sqrt();
        let far = if (centre.conj() * offset).re >= 0.0 { centre + offset } else { centre - offset };
        // The poles multiply to `low * high`; subtracting would cancel digits in a wide band.
        let near = low * high / far;
        if 2 * index + 1 == order {
            sections.push(section(far, near, [1.0, 0.0, -1.0]));
        } else {
            // Each pole gets the zeros nearest to it, which keeps rounding noise from being amplified.
            sections.push(section(far, far.conj(), [1.0, 2.0, 1.0]));
            sections.push(section(near, near.conj(), [1.0, -2.0, 1.0]));
        }
    }
    sections
}

/// A recursive filter cannot be vectorised along time, so each lane carries one channel.
#[inline(always)]
fn filter_group<S: Simd>(
    simd: S,
    sections: &[Section],
    delays: &mut [Delays],
    group: &mut [f64],
    len: usize,
) {
    let mut stretch = [[0.0; LANES]; STRETCH];
    for start in (0..len).step_by(STRETCH) {
        let stretch = &mut stretch[..STRETCH.min(len - start)];
        for (lane, channel) in group.chunks_exact(len).enumerate() {
            stretch.iter_mut().zip(&channel[start..]).for_each(|(row, sample)| row[lane] = *sample);
        }
        for (Section { b, a }, [first, second]) in sections.iter().zip(&mut *delays) {
            for lane in (0..LANES).step_by(S::f64s::LEN) {
                let (mut z1, mut z2) = (load(simd, first, lane), load(simd, second, lane));
                for row in &mut *stretch {
                    let x = load(simd, row, lane);
                    let y = x * b[0] + z1;
                    z1 = x * b[1] - y * a[0] + z2;
                    z2 = x * b[2] - y * a[1];
                    store::<S>(y, row, lane);
                }
                store::<S>(z1, first, lane);
                store::<S>(z2, second, lane);
            }
        }
        for (lane, channel) in group.chunks_exact_mut(len).enumerate() {
            stretch.iter().zip(&mut channel[start..]).for_each(|(row, sample)| *sample = row[lane]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_instruction_set_agrees_with_the_portable_one() {
        let mut rng = fastrand::Rng::with_seed(2);
        let signal: Vec<f64> = (0..11 * 300).map(|_| rng.f64()).collect();
        let filtered = |level| {
            let mut samples = signal.clone();
            Bandpass { level, ..Bandpass::new(3, 0.1, 0.2, 1.0).unwrap() }.apply(&mut samples, 11).unwrap();
            samples
        };
        for level in crate::lanes::levels() {
            assert_eq!(filtered(level), filtered(Level::baseline()));
        }
    }
}
