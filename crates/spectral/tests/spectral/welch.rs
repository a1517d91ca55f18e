use std::f64::consts::TAU;

use chunkmill_spectral::{Complex, Detrend, Error, Pair, Spectra, Stft, Welch, Window};

use crate::{assert_close, noise};

const RATE: f64 = 250.0;

fn spectra(stft: Stft, channels: &[Vec<f64>], pairs: &[Pair]) -> Spectra {
    Welch::new(stft, channels.len(), pairs).unwrap().spectra(channels.concat()).unwrap()
}

/// Welch's method written out, with a direct Fourier sum.
struct Definition {
    nfft: usize,
    hop: usize,
}

impl Definition {
    fn hann(&self, n: usize) -> f64 {
        0.5 - 0.5 * (TAU * n as f64 / self.nfft as f64).cos()
    }

    fn energy(&self) -> f64 {
        (0..self.nfft).map(|n| self.hann(n).powi(2)).sum()
    }

    fn segments(&self, x: &[f64]) -> Vec<Vec<f64>> {
        let taper = |segment: &[f64]| {
            let mean = segment.iter().sum::<f64>() / self.nfft as f64;
            segment.iter().enumerate().map(|(n, x)| (x - mean) * self.hann(n)).collect()
        };
        x.windows(self.nfft).step_by(self.hop).map(taper).collect()
    }

    fn dft(&self, segment: &[f64], bin: usize) -> Complex {
        let turn = -TAU * bin as f64 / self.nfft as f64;
        segment.iter().enumerate().map(|(n, &x)| Complex::from_polar(x, turn * n as f64)).sum()
    }

    fn mean_product(&self, x: &[f64], y: &[f64], bin: usize, map: fn(Complex) -> Complex) -> Complex {
        let (xs, ys) = (self.segments(x), self.segments(y));
        let products = xs.iter().zip(&ys).map(|(x, y)| map(self.dft(x, bin).conj() * self.dft(y, bin)));
        products.sum::<Complex>() / xs.len() as f64
    }

    fn csd(&self, x: &[f64], y: &[f64], bin: usize) -> Complex {
        let sides = if bin == 0 || 2 * bin == self.nfft { 1.0 } else { 2.0 };
        self.mean_product(x, y, bin, |product| product) * sides / (RATE * self.energy())
    }

    fn correlation(&self, x: &[f64], y: &[f64], index: usize) -> f64 {
        let (xs, ys) = (self.segments(x), self.segments(y));
        let shifted = |n: usize| (n + index + self.nfft - self.nfft / 2) % self.nfft;
        let terms = xs.iter().zip(&ys).flat_map(|(x, y)| (0..self.nfft).map(move |n| x[n] * y[shifted(n)]));
        terms.sum::<f64>() / (self.energy() * xs.len() as f64)
    }
}

/// One value of the result for two channels.
type Cell<'a> = dyn Fn(&[f64], &[f64], usize) -> f64 + 'a;

#[test]
fn every_measure_equals_its_definition_for_any_shape() {
    let mut rng = fastrand::Rng::with_seed(7);
    for case in 0..30 {
        let (count, nfft, overlap) = (rng.usize(1..14), rng.usize(4..40), rng.f64() * 0.7);
        let len = rng.usize(nfft..4 * nfft);
        let channels: Vec<_> = (0..count).map(|_| noise(rng.u64(..), len)).collect();
        let pairs: Vec<Pair> = (0..8).map(|_| (rng.usize(..count), rng.usize(..count))).collect();
        let spectra = spectra(Stft::new(nfft, RATE).unwrap().overlap(overlap).unwrap(), &channels, &pairs);
        let definition = Definition { nfft, hop: nfft - (overlap * nfft as f64) as usize };
        let table = |width: usize, value: &Cell| -> Vec<f64> {
            let cells = pairs.iter().flat_map(|&pair| (0..width).map(move |index| (pair, index)));
            cells.map(|((a, b), index)| value(&channels[a], &channels[b], index)).collect()
        };
        let bins = nfft / 2 + 1;
        let csd = |x: &[f64], y: &[f64], bin| definition.csd(x, y, bin);
        let (re, im) =
            (table(bins, &|x, y, bin| csd(x, y, bin).re), table(bins, &|x, y, bin| csd(x, y, bin).im));

        let polar =
            spectra.cross_power(&pairs).unwrap().into_iter().zip(spectra.cross_phase(&pairs).unwrap());
        let polar = polar.map(|(power, phase)| Complex::from_polar(power, phase)).collect();
        for values in [polar, spectra.cross_spectrum(&pairs).unwrap()] {
            assert_close(&values.iter().map(|value| value.re).collect::<Vec<_>>(), &re, 1e-15);
            assert_close(&values.iter().map(|value| value.im).collect::<Vec<_>>(), &im, 1e-15);
        }
        let coherence = table(bins, &|x, y, k| csd(x, y, k).norm_sqr() / (csd(x, x, k) * csd(y, y, k)).re);
        assert_close(&spectra.coherence(&pairs).unwrap(), &coherence, 1e-10);
        let locking = table(bins, &|x, y, bin| definition.mean_product(x, y, bin, |s| s / s.norm()).norm());
        assert_close(&spectra.phase_locking(&pairs).unwrap(), &locking, 1e-10);
        let correlation = table(nfft, &|x, y, index| definition.correlation(x, y, index));
        assert_close(&spectra.cross_correlation(&pairs).unwrap(), &correlation, 1e-13);

        let last = definition.segments(&channels[count - 1]).pop().unwrap();
        let transform = spectra.segment(count - 1, spectra.segments() - 1).unwrap();
        assert_eq!(transform.len(), bins);
        assert!((0..bins).all(|bin| (transform[bin] - definition.dft(&last, bin)).norm() < 1e-12), "{case}");
    }
}

#[test]
fn a_tone_has_its_power_and_phase_under_every_window() {
    use Window::*;
    let tone = |phase: f64| (0..640).map(|n| 3.0 * (TAU * f64::from(n) / 4.0 + phase).cos()).collect();
    for window in [Hann, Hamming, Blackman, BlackmanHarris, FlatTop, Boxcar] {
        let stft = Stft::new(64, RATE).unwrap().window(window);
        assert_eq!(stft.frequencies()[16], RATE / 4.0);
        let spectra = spectra(stft, &[tone(0.0), tone(0.7)], &[(0, 1)]);
        let power = spectra.cross_power(&[(0, 0)]).unwrap().iter().sum::<f64>() * RATE / 64.0;
        let phases = spectra.cross_phase(&[(0, 1), (1, 0)]).unwrap();
        assert_close(&[power, phases[16], phases[33 + 16]], &[4.5, 0.7, -0.7], 1e-11);
    }
}

#[test]
fn a_delay_shows_at_its_lag() {
    let x = noise(1, 4005);
    let stft = Stft::new(64, RATE).unwrap();
    let spectra = spectra(stft.clone(), &[x[5..].to_vec(), x[..4000].to_vec()], &[(0, 1)]);
    let correlation = spectra.cross_correlation(&[(0, 1)]).unwrap();
    let peak = (0..64).max_by(|&a, &b| correlation[a].total_cmp(&correlation[b])).unwrap();
    assert_eq!(stft.lags()[peak], 5.0 / RATE);
}

#[test]
fn detrending_removes_what_it_names() {
    let ramp: Vec<f64> = (0..32).map(|n| 5.0 + f64::from(n)).collect();
    let transform = |detrend| {
        let stft = Stft::new(32, RATE).unwrap().window(Window::Boxcar).detrend(detrend);
        let bins = spectra(stft, std::slice::from_ref(&ramp), &[]).segment(0, 0).unwrap();
        [bins[0].norm(), bins[16].norm()]
    };
    assert_close(&transform(Detrend::None), &[656.0, 16.0], 1e-11);
    assert_close(&transform(Detrend::Constant), &[0.0, 16.0], 1e-11);
    assert_close(&transform(Detrend::Linear), &[0.0, 0.0], 1e-11);
}

#[test]
fn a_large_offset_costs_no_digits() {
    let transform = |offset: f64| {
        let signal = noise(1, 100).iter().map(|sample| (sample * 1000.0).round() + offset).collect();
        spectra(Stft::new(100, RATE).unwrap(), &[signal], &[]).segment(0, 0).unwrap()[0].re
    };
    assert_close(&[transform(1e12)], &[transform(0.0)], 1e-9);
}

#[test]
fn a_signal_inherits_nothing_from_the_one_before() {
    let pairs = [(0, 5), (4, 1), (2, 2)];
    let welch = Welch::new(Stft::new(32, RATE).unwrap(), 6, &pairs).unwrap();
    let measure = |samples: Vec<f64>| {
        let spectra = welch.spectra(samples).unwrap();
        [spectra.coherence(&pairs).unwrap(), spectra.phase_locking(&pairs).unwrap()]
    };
    let first = measure(noise(1, 600));
    measure(vec![f64::NAN; 600]);
    assert_eq!(measure(noise(1, 600)), first);
}

#[test]
fn dead_and_nan_channels_spoil_only_their_own_pairs() {
    let mut broken = noise(2, 200);
    broken[50] = f64::NAN;
    let channels = [noise(1, 200), vec![0.0; 200], broken, noise(3, 200)];
    let spectra = spectra(Stft::new(16, RATE).unwrap(), &channels, &[(0, 1), (0, 2), (0, 3)]);
    assert!(spectra.coherence(&[(0, 1)]).unwrap().iter().all(|value| value.is_nan()));
    assert_eq!(spectra.phase_locking(&[(0, 1)]).unwrap(), [0.0; 9]);
    use Spectra as S;
    for measure in [S::coherence, S::cross_power, S::cross_phase, S::phase_locking, S::cross_correlation] {
        assert!(measure(&spectra, &[(0, 2)]).unwrap().iter().all(|value| value.is_nan()));
        assert!(measure(&spectra, &[(0, 3)]).unwrap().iter().all(|value| value.is_finite()));
    }
}

#[test]
fn threads_that_share_the_work_get_the_single_thread_answer() {
    let channels: Vec<_> = (0..21).map(|seed| noise(seed, 600)).collect();
    let pairs: Vec<Pair> = (0..21).flat_map(|a| (a..21).map(move |b| (a, b))).collect();
    let [alone, shared] = [(); 2].map(|()| spectra(Stft::new(512, RATE).unwrap(), &channels, &pairs));
    let expected: Vec<_> = pairs.iter().flat_map(|&pair| alone.cross_power(&[pair]).unwrap()).collect();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(shared.cross_power(&pairs).unwrap(), expected));
        }
    });
}

#[test]
fn bad_input_is_an_error() {
    let stft = Stft::new(8, RATE).unwrap();
    assert!(Stft::new(1, RATE).is_err() && Stft::new(8, 0.0).is_err() && stft.clone().overlap(1.0).is_err());
    assert!(matches!(Welch::new(stft.clone(), 3, &[(0, 3)]), Err(Error::OutOfRange { index: 3, .. })));
    let welch = Welch::new(stft, 3, &[(0, 1)]).unwrap();
    assert!(matches!(welch.spectra(vec![0.0; 25]), Err(Error::Shape { .. })));
    assert!(matches!(welch.spectra(vec![0.0; 21]), Err(Error::TooShort { samples: 7, nfft: 8 })));
    let spectra = welch.spectra(vec![0.0; 24]).unwrap();
    assert_eq!(spectra.coherence(&[(0, 2)]), Err(Error::UnplannedPair((0, 2))));
    assert_eq!(spectra.coherence(&[(9, 9)]), Err(Error::UnplannedPair((9, 9))));
    assert!(spectra.segment(0, 1).is_err());
}
