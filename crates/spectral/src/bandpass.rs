use fearless_simd::{Level, dispatch, prelude::*};

use crate::Error;
use crate::butterworth::{self, Section};
use crate::error::{check_sample_rate, require, samples_per_channel};
use crate::lanes::{LANES, all_finite, load, store};

const MAX_ORDER: usize = 20;

/// Samples that are turned from channel order to lane order at a time, to stay in the first-level cache.
const STRETCH: usize = 128;

/// One sample of [`LANES`] channels. A recursive filter cannot be vectorised along time.
type Frame = [f64; LANES];

/// One section's two delays.
type Delays = [Frame; 2];

/// A Butterworth filter that passes one band, which may be open at either end.
///
/// It is SciPy's `butter(order, edges, kind, fs=sample_rate, output="sos")`.
#[derive(Debug, Clone)]
pub struct Bandpass {
    sections: Vec<Section>,
    poles: usize,
    /// `[group of channels, section]`, grown on first use.
    delays: Vec<Delays>,
    /// Each channel's latest finite sample.
    held: Vec<f64>,
    level: Level,
}

impl Bandpass {
    /// Designs a filter at rest whose gain is -3 dB at `low` and `high` hertz.
    pub fn new(order: usize, low: f64, high: f64, sample_rate: f64) -> Result<Self, Error> {
        check(order, sample_rate)?;
        require(low > 0.0, "low", "above 0 Hz", low)?;
        let expected = format!("above low and below half the sample rate ({} Hz)", sample_rate / 2.0);
        require(low < high && high < sample_rate / 2.0, "high", &expected, high)?;
        Ok(Self::of(butterworth::bandpass(order, low / sample_rate, high / sample_rate), 2 * order))
    }

    /// Designs a filter that passes all below `cutoff` hertz.
    pub fn lowpass(order: usize, cutoff: f64, sample_rate: f64) -> Result<Self, Error> {
        Self::with_one_edge(order, cutoff, sample_rate, true)
    }

    /// Designs a filter that passes all above `cutoff` hertz.
    pub fn highpass(order: usize, cutoff: f64, sample_rate: f64) -> Result<Self, Error> {
        Self::with_one_edge(order, cutoff, sample_rate, false)
    }

    fn with_one_edge(order: usize, cutoff: f64, sample_rate: f64, passes_low: bool) -> Result<Self, Error> {
        check(order, sample_rate)?;
        let expected = format!("above 0 and below half the sample rate ({} Hz)", sample_rate / 2.0);
        require(0.0 < cutoff && cutoff < sample_rate / 2.0, "cutoff", &expected, cutoff)?;
        Ok(Self::of(butterworth::one_edge(order, cutoff / sample_rate, passes_low), order))
    }

    fn of(sections: Vec<Section>, poles: usize) -> Self {
        Self { sections, poles, delays: Vec::new(), held: Vec::new(), level: Level::new() }
    }

    /// Filters the next samples, laid out `[channel, sample]`, in place. The state is remembered and channels
    /// keep their places from call to call, so the output is that of `sosfilt` on the whole signal.
    ///
    /// A sample that is not finite comes out as NaN. The filter sees the sample before in its place, and so
    /// recovers.
    pub fn apply(&mut self, samples: &mut [f64], channels: usize) -> Result<(), Error> {
        let len = samples_per_channel(samples.len(), channels)?;
        if len == 0 {
            return Ok(());
        }
        let missing = self.hold_through_missing(samples, len);
        let needed = channels.div_ceil(LANES) * self.sections.len();
        self.delays.resize(needed.max(self.delays.len()), Delays::default());
        let mut frames = [Frame::default(); STRETCH];
        for (group, delays) in
            samples.chunks_mut(LANES * len).zip(self.delays.chunks_mut(self.sections.len()))
        {
            for start in (0..len).step_by(STRETCH) {
                let frames = &mut frames[..STRETCH.min(len - start)];
                gather(group, len, start, frames);
                dispatch!(self.level, simd => filter(simd, &self.sections, delays, frames));
                scatter(frames, group, len, start);
            }
        }
        missing.into_iter().for_each(|place| samples[place] = f64::NAN);
        Ok(())
    }

    /// Returns the places that it filled.
    fn hold_through_missing(&mut self, samples: &mut [f64], len: usize) -> Vec<usize> {
        self.held.resize(self.held.len().max(samples.len() / len), 0.0);
        let mut missing = Vec::new();
        for (index, (channel, held)) in samples.chunks_mut(len).zip(&mut self.held).enumerate() {
            if !all_finite(channel) {
                for (place, sample) in channel.iter_mut().enumerate() {
                    if !sample.is_finite() {
                        missing.push(index * len + place);
                        *sample = *held;
                    }
                    *held = *sample;
                }
            }
            *held = channel[len - 1];
        }
        missing
    }

    /// Filters `[channel, sample]` forwards and then backwards, in place, as `sosfiltfilt` does. That shifts no
    /// phase and squares the gain. No state is used or kept.
    ///
    /// Each end is extended by `3 * (poles + 1)` mirrored samples, or by as many as there are.
    pub fn apply_zero_phase(&self, samples: &mut [f64], channels: usize) -> Result<(), Error> {
        let len = samples_per_channel(samples.len(), channels)?;
        if len == 0 {
            return Ok(());
        }
        let pad = (3 * (self.poles + 1)).min(len - 1);
        let mut frames = vec![Frame::default(); len + 2 * pad];
        for group in samples.chunks_mut(LANES * len) {
            for (index, stretch) in frames[pad..][..len].chunks_mut(STRETCH).enumerate() {
                gather(group, len, index * STRETCH, stretch);
            }
            let mirrored =
                |end: Frame, inner: Frame| std::array::from_fn(|lane| 2.0 * end[lane] - inner[lane]);
            let last = pad + len - 1;
            for step in 1..=pad {
                frames[pad - step] = mirrored(frames[pad], frames[pad + step]);
                frames[last + step] = mirrored(frames[last], frames[last - step]);
            }
            for _ in ["forwards", "backwards"] {
                let mut delays = self.settled_on(frames[0]);
                dispatch!(self.level, simd => filter(simd, &self.sections, &mut delays, &mut frames));
                frames.reverse();
            }
            for (index, stretch) in frames[pad..][..len].chunks(STRETCH).enumerate() {
                scatter(stretch, group, len, index * STRETCH);
            }
        }
        Ok(())
    }

    /// The state after `input` for ever.
    fn settled_on(&self, mut input: Frame) -> Vec<Delays> {
        let settle = |section: &Section| {
            let (gain, delays) = section.at_rest();
            let delays = delays.map(|delay| input.map(|sample| sample * delay));
            input = input.map(|sample| sample * gain);
            delays
        };
        self.sections.iter().map(settle).collect()
    }
}

fn check(order: usize, sample_rate: f64) -> Result<(), Error> {
    check_sample_rate(sample_rate)?;
    require((1..=MAX_ORDER).contains(&order), "order", &format!("from 1 to {MAX_ORDER}"), order as f64)
}

fn gather(group: &[f64], len: usize, start: usize, frames: &mut [Frame]) {
    for (lane, channel) in (0..LANES).zip(group.chunks_exact(len)) {
        frames.iter_mut().zip(&channel[start..]).for_each(|(frame, sample)| frame[lane] = *sample);
    }
}

fn scatter(frames: &[Frame], group: &mut [f64], len: usize, start: usize) {
    for (lane, channel) in (0..LANES).zip(group.chunks_exact_mut(len)) {
        frames.iter().zip(&mut channel[start..]).for_each(|(frame, sample)| *sample = frame[lane]);
    }
}

/// A section waits for its own last output. With the sections innermost, the others work meanwhile.
#[inline(always)]
fn filter<S: Simd>(simd: S, sections: &[Section], delays: &mut [Delays], frames: &mut [Frame]) {
    for frame in frames {
        for lane in (0..LANES).step_by(S::f64s::LEN) {
            let mut x = load(simd, frame, lane);
            for (Section { b, a }, [first, second]) in sections.iter().zip(&mut *delays) {
                let y = x * b[0] + load(simd, first, lane);
                store::<S>(x * b[1] - y * a[0] + load(simd, second, lane), first, lane);
                store::<S>(x * b[2] - y * a[1], second, lane);
                x = y;
            }
            store::<S>(x, frame, lane);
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
