use std::sync::Arc;

use fearless_simd::Level;

use crate::error::{check_index, samples_per_channel};
use crate::product::Tiling;
use crate::{Error, Pair, Spectra, Stft};

/// A plan for estimating the cross-spectra of chosen channel pairs by Welch's method.
///
/// Make it once and apply it to every chunk. Clones share it, and with it the memory of the cross-spectra that
/// have been dropped, which later ones reuse.
#[derive(Debug, Clone)]
pub struct Welch {
    pub(crate) stft: Stft,
    pub(crate) channels: usize,
    pub(crate) tiling: Arc<Tiling>,
    pub(crate) level: Level,
}

impl Welch {
    /// Plans for signals of `channels` channels. `pairs` may repeat, and each covers its reverse too.
    pub fn new(stft: Stft, channels: usize, pairs: &[Pair]) -> Result<Self, Error> {
        pairs.iter().try_for_each(|&(a, b)| check_index("channel", a.max(b), channels))?;
        Ok(Self { stft, channels, tiling: Arc::new(Tiling::new(channels, pairs)), level: Level::new() })
    }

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

#[cfg(test)]
mod tests {
    use super::*;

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
