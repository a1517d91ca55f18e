//! The measures that need each segment's spectrum, and not only the mean cross-spectrum.

use std::f64::consts::TAU;

use crate::error::require;
use crate::{Complex, Error, Pair, Spectra};

impl Spectra {
    /// The unscaled transform of every segment of a channel, as `[segment, frequency]`.
    pub fn channel(&self, channel: usize) -> Result<Vec<Complex>, Error> {
        let segments = (0..self.segments()).map(|segment| self.segment(channel, segment));
        Ok(segments.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// The one-sided power density of each segment, as `[channel, segment, frequency]`. It is
    /// `scipy.signal.spectrogram` with its last two axes exchanged.
    pub fn spectrogram(&self, channels: &[usize]) -> Result<Vec<f64>, Error> {
        let scales = self.density_scales();
        let mut densities = Vec::with_capacity(channels.len() * self.segments() * scales.len());
        for &channel in channels {
            for segment in self.channel(channel)?.chunks(scales.len()) {
                densities.extend(segment.iter().zip(&scales).map(|(value, scale)| value.norm_sqr() * scale));
            }
        }
        Ok(densities)
    }

    /// The one-sided power density of any channels, as `scipy.signal.welch`, laid out `[channel, frequency]`.
    pub fn power_spectrum(&self, channels: &[usize]) -> Result<Vec<f64>, Error> {
        let (bins, share) = (self.stft().bins(), 1.0 / self.segments() as f64);
        let mut means = vec![0.0; channels.len() * bins];
        for (&channel, means) in channels.iter().zip(means.chunks_mut(bins)) {
            for segment in self.spectrogram(&[channel])?.chunks(bins) {
                means.iter_mut().zip(segment).for_each(|(mean, density)| *mean += density * share);
            }
        }
        Ok(means)
    }

    /// The squared bicoherence `|<X(f1) X(f2) conj(Y(f1 + f2))>|² / (<|X(f1) X(f2)|²> <|Y(f1 + f2)|²>)` of any
    /// pairs, as `[pair, f1, f2]`.
    ///
    /// `f1` runs over [`Stft::signed_frequencies`](crate::Stft::signed_frequencies), and `f2` over
    /// [`Stft::frequencies`](crate::Stft::frequencies). It is NaN where their sum is above the last of those.
    pub fn bicoherence(&self, pairs: &[Pair]) -> Result<Vec<f64>, Error> {
        let (nfft, bins) = (self.stft().nfft(), self.stft().bins());
        let zero = bins - 1;
        // The spectrum of a real signal, from the last frequency's negative up to that frequency.
        let two_sided = |channel| -> Result<Vec<Vec<Complex>>, Error> {
            let mirror =
                |it: &[Complex]| it[1..].iter().rev().map(Complex::conj).chain(it.to_vec()).collect();
            Ok(self.channel(channel)?.chunks(bins).map(mirror).collect())
        };
        let mut values = Vec::with_capacity(pairs.len() * nfft * bins);
        for &(reference, compared) in pairs {
            let (xs, ys) = (two_sided(reference)?, two_sided(compared)?);
            let powers: Vec<f64> =
                (0..=2 * zero).map(|at| ys.iter().map(|y| y[at].norm_sqr()).sum()).collect();
            for first in 0..nfft {
                let mut sums = vec![(Complex::default(), 0.0); bins.min(powers.len() - first)];
                for (x, y) in xs.iter().zip(&ys) {
                    for (((triple, power), second), sum) in sums.iter_mut().zip(&x[zero..]).zip(&y[first..]) {
                        let product = x[first] * second;
                        *triple += product * sum.conj();
                        *power += product.norm_sqr();
                    }
                }
                let row =
                    sums.iter().zip(&powers[first..]).map(|(it, power)| it.0.norm_sqr() / (it.1 * power));
                values.extend(row.chain(std::iter::repeat(f64::NAN)).take(bins));
            }
        }
        Ok(values)
    }

    /// The two-point estimate of S(k, ω) of any pairs, as `[pair, wavenumber, frequency]`.
    ///
    /// In each segment, the mean of the two channels' power densities goes to the bin nearest to the phase by
    /// which `cmp` lags. Bin `j` is centred on `2π (j - bins / 2) / bins`, which is the wavenumber times the
    /// distance. So the sum over the bins is the mean of the two power spectra.
    pub fn wavenumber_spectrum(&self, pairs: &[Pair], bins: usize) -> Result<Vec<f64>, Error> {
        require((2..=1 << 16).contains(&bins), "bins", "from 2 to 65536", bins as f64)?;
        let (scales, share) = (self.density_scales(), 0.5 / self.segments() as f64);
        let width = scales.len();
        let mut values = vec![0.0; pairs.len() * bins * width];
        for (&(reference, compared), plane) in pairs.iter().zip(values.chunks_mut(bins * width)) {
            let (xs, ys) = (self.channel(reference)?, self.channel(compared)?);
            for ((x, y), frequency) in xs.iter().zip(&ys).zip((0..width).cycle()) {
                let lag = (x * y.conj()).arg() * bins as f64 / TAU;
                if lag.is_nan() {
                    plane[frequency..].iter_mut().step_by(width).for_each(|value| *value = f64::NAN);
                }
                let bin = (lag.round() as i64 + (bins / 2) as i64).rem_euclid(bins as i64) as usize;
                plane[bin * width + frequency] += (x.norm_sqr() + y.norm_sqr()) * scales[frequency] * share;
            }
        }
        Ok(values)
    }

    fn density_scales(&self) -> Vec<f64> {
        let (stft, scale) = (self.stft(), self.stft().density_scale());
        (0..stft.bins()).map(|bin| scale * stft.sides(bin)).collect()
    }
}
