use std::fmt;
use std::sync::Arc;

use crate::error::{check_index, samples_per_channel};
use crate::lanes::{Bins, GROUP, LANES};
use crate::measure::{self, Coherence, Magnitude, Measure, Phase, Slots};
use crate::parts::Parts;
use crate::product::Panel;
use crate::{Complex, Error, Pair, Welch};

/// The spectra of one stretch of signal, computed on first use and then shared by every measure.
///
/// Threads that ask at the same time divide the work among them. Once used, this holds 16 bytes for each
/// frequency of each planned pair and of each segment of its channels; [`phase_locking`](Self::phase_locking)
/// holds as much again per pair.
///
/// Every measure returns one row per pair, row after row.
pub struct Spectra {
    welch: Welch,
    samples: Arc<Vec<f64>>,
    len: usize,
    /// By group of channels.
    transforms: Parts<Vec<[Bins; GROUP]>>,
    /// Shares out the groups that the pairs need.
    transformed: Parts<()>,
    /// By block of frequencies.
    densities: Parts<Vec<Bins>>,
    /// As `densities`, of spectra scaled to unit length.
    mean_phasors: Parts<Vec<Bins>>,
}

impl Welch {
    /// Takes a signal laid out `[channel, sample]`. Nothing is computed until it is asked for.
    pub fn spectra(&self, samples: impl Into<Arc<Vec<f64>>>) -> Result<Spectra, Error> {
        let samples = samples.into();
        let len = samples_per_channel(samples.len(), self.channels)?;
        if len < self.stft.nfft() {
            return Err(Error::TooShort { samples: len, nfft: self.stft.nfft() });
        }
        Ok(Spectra::new(self.clone(), samples, len))
    }
}

impl Spectra {
    fn new(welch: Welch, samples: Arc<Vec<f64>>, len: usize) -> Self {
        Self {
            transforms: Parts::new(welch.channels.div_ceil(GROUP)),
            transformed: Parts::new(welch.tiling.groups().count()),
            densities: Parts::new(welch.stft.blocks()),
            mean_phasors: Parts::new(welch.stft.blocks()),
            welch,
            samples,
            len,
        }
    }

    /// The transform that these are made by.
    pub fn stft(&self) -> &crate::Stft {
        &self.welch.stft
    }

    /// How many segments are averaged.
    pub fn segments(&self) -> usize {
        self.welch.stft.segments(self.len)
    }

    /// The unscaled transform of one detrended, tapered segment of any channel.
    pub fn segment(&self, channel: usize, segment: usize) -> Result<Vec<Complex>, Error> {
        check_index("channel", channel, self.welch.channels)?;
        check_index("segment", segment, self.segments())?;
        let blocks = self.transform(channel / GROUP)[segment..].iter().step_by(self.segments());
        Ok(blocks.flat_map(|group| group[channel % GROUP].values()).take(self.welch.stft.bins()).collect())
    }

    /// The one-sided cross-spectral density, as `scipy.signal.csd(ref, cmp)`.
    pub fn cross_spectrum(&self, pairs: &[Pair]) -> Result<Vec<Complex>, Error> {
        let (slots, densities) = (self.slots(pairs)?, self.densities());
        Ok(slots.iter().flat_map(|slots| self.density(&densities, slots)).collect())
    }

    /// The magnitude of the cross-spectral density.
    pub fn cross_power(&self, pairs: &[Pair]) -> Result<Vec<f64>, Error> {
        Ok(self.measure::<Magnitude>(&self.slots(pairs)?, &self.densities()))
    }

    /// The angle of the cross-spectral density, from -π to π. It is negative where `cmp` lags `ref`.
    pub fn cross_phase(&self, pairs: &[Pair]) -> Result<Vec<f64>, Error> {
        Ok(self.measure::<Phase>(&self.slots(pairs)?, &self.densities()))
    }

    /// The magnitude-squared coherence, as `scipy.signal.coherence`. It is NaN where a channel has no power.
    pub fn coherence(&self, pairs: &[Pair]) -> Result<Vec<f64>, Error> {
        Ok(self.measure::<Coherence>(&self.slots(pairs)?, &self.densities()))
    }

    /// The phase-locking value `|mean(conj(X) Y / (|X| |Y|))|` over segments.
    ///
    /// A segment with no power has no phase, and adds 0.
    pub fn phase_locking(&self, pairs: &[Pair]) -> Result<Vec<f64>, Error> {
        Ok(self.measure::<Magnitude>(&self.slots(pairs)?, &self.mean_phasors()))
    }

    /// The circular cross-covariance `sum(x[n] y[n + lag]) / sum(window²)` of the detrended, tapered
    /// segments, averaged, at each of [`Stft::lags`](crate::Stft::lags).
    ///
    /// It peaks at a positive lag where `cmp` lags `ref`.
    pub fn cross_correlation(&self, pairs: &[Pair]) -> Result<Vec<f64>, Error> {
        let (slots, densities) = (self.slots(pairs)?, self.densities());
        let stft = &self.welch.stft;
        let scales: Vec<f64> = (0..stft.bins()).map(|bin| stft.resolution() / stft.sides(bin)).collect();
        let (mut spectrum, mut by_lag) = (stft.inverse.make_input_vec(), stft.inverse.make_output_vec());
        let mut scratch = stft.inverse.make_scratch_vec();
        let mut rows = Vec::with_capacity(pairs.len() * stft.nfft());
        for slots in &slots {
            for ((out, density), scale) in
                spectrum.iter_mut().zip(self.density(&densities, slots)).zip(&scales)
            {
                *out = density * scale;
            }
            // These are zero already unless a sample was NaN, which the inverse transform would refuse.
            for bin in [0, stft.bins() - 1].into_iter().filter(|&bin| stft.sides(bin) == 1.0) {
                spectrum[bin].im = 0.0;
            }
            stft.inverse
                .process_with_scratch(&mut spectrum, &mut by_lag, &mut scratch)
                .expect("the buffers have the plan's lengths");
            let (from_zero, negative) = by_lag.split_at(stft.nfft().div_ceil(2));
            rows.extend_from_slice(negative);
            rows.extend_from_slice(from_zero);
        }
        Ok(rows)
    }

    fn slots(&self, pairs: &[Pair]) -> Result<Vec<Slots>, Error> {
        let tiling = &self.welch.tiling;
        let slots = |&(a, b): &Pair| {
            let cross = tiling.slot((a, b)).ok_or(Error::UnplannedPair((a, b)))?;
            Ok(Slots { cross, reversed: a > b, powers: (tiling.power_slot(a), tiling.power_slot(b)) })
        };
        pairs.iter().map(slots).collect()
    }

    fn measure<M: Measure>(&self, slots: &[Slots], blocks: &[&Vec<Bins>]) -> Vec<f64> {
        measure::rows::<M>(self.welch.level, blocks, slots, self.welch.stft.bins())
    }

    fn density(&self, blocks: &[&Vec<Bins>], slots: &Slots) -> impl Iterator<Item = Complex> {
        let values = blocks.iter().flat_map(|block| block[slots.cross].values());
        values.map(|value| if slots.reversed { value.conj() } else { value }).take(self.welch.stft.bins())
    }

    fn transform(&self, group: usize) -> &[[Bins; GROUP]] {
        self.transforms.one(group, |group| {
            let channels = &self.samples[group * GROUP * self.len..];
            let channels = &channels[..channels.len().min(GROUP * self.len)];
            self.welch.stft.transform_group(self.welch.level, channels, self.len)
        })
    }

    /// Each group's spectra in one block of frequencies; empty for a group that no pair needs.
    fn panels(&self, block: usize) -> Vec<Panel<'_>> {
        let groups: Vec<usize> = self.welch.tiling.groups().collect();
        self.transformed.all(|index| _ = self.transform(groups[index]));
        let mut panels: Vec<Panel> = vec![&[]; self.welch.channels.div_ceil(GROUP)];
        for group in groups {
            panels[group] = &self.transform(group)[block * self.segments()..][..self.segments()];
        }
        panels
    }

    fn densities(&self) -> Vec<&Vec<Bins>> {
        let Welch { stft, tiling, level, .. } = &self.welch;
        let scale = stft.density_scale() / self.segments() as f64;
        self.densities.all(|block| {
            let scales = std::array::from_fn(|lane| scale * stft.sides(block * LANES + lane));
            tiling.multiply(*level, &self.panels(block), &scales)
        })
    }

    fn mean_phasors(&self) -> Vec<&Vec<Bins>> {
        let Welch { tiling, level, .. } = &self.welch;
        self.mean_phasors.all(|block| {
            let phasors: Vec<_> =
                self.panels(block).iter().map(|panel| measure::phasors(*level, panel)).collect();
            let panels: Vec<Panel> = phasors.iter().map(Vec::as_slice).collect();
            tiling.multiply(*level, &panels, &[1.0 / self.segments() as f64; LANES])
        })
    }
}

impl Drop for Spectra {
    fn drop(&mut self) {
        self.welch.tiling.recycle(self.densities.take().chain(self.mean_phasors.take()));
    }
}

impl fmt::Debug for Spectra {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spectra")
            .field("channels", &self.welch.channels)
            .field("segments", &self.segments())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stft;

    #[test]
    fn every_instruction_set_agrees_with_the_portable_one() {
        let mut rng = fastrand::Rng::with_seed(1);
        let samples = Arc::new((0..7 * 300).map(|_| rng.f64() - 0.5).collect::<Vec<_>>());
        let pairs: Vec<Pair> = (0..7).flat_map(|a| (0..7).map(move |b| (a, b))).collect();
        let results = crate::lanes::levels().into_iter().map(|level| {
            let welch = Welch { level, ..Welch::new(Stft::new(36, 1.0).unwrap(), 7, &pairs).unwrap() };
            let spectra = welch.spectra(samples.clone()).unwrap();
            [Spectra::coherence, Spectra::cross_power, Spectra::cross_phase, Spectra::phase_locking]
                .map(|measure| measure(&spectra, &pairs).unwrap())
                .concat()
        });
        let results: Vec<_> = results.collect();
        for result in &results[1..] {
            assert!(result.iter().zip(&results[0]).all(|(a, b)| (a - b).abs() < 1e-12));
        }
    }
}
