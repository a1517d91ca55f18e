//! Times each stage of a chunk of 192 channels on one core, and compares the matrix product with that core's peak.
//!
//! `cargo bench -p chunkmill-spectral`

use std::hint::black_box;
use std::time::Instant;

use chunkmill_spectral::{Bandpass, Denoiser, Error, Pair, Stft, Welch};
use fearless_simd::{Level, dispatch, prelude::*};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const CHANNELS: usize = 192;
const SAMPLES: usize = 10_000;
const RATE: f64 = 500_000.0;
const ROUNDS: usize = 15;

/// Runs multiply-adds that wait for nothing, and returns how many operations they were.
#[inline(always)]
fn peak<S: Simd>(simd: S) -> f64 {
    const STEPS: usize = 1_000_000;
    let mut sums: [S::f64s; 12] = std::array::from_fn(|at| S::f64s::splat(simd, black_box(at as f64)));
    let factor = S::f64s::splat(simd, black_box(0.5));
    for _ in 0..STEPS {
        for sum in &mut sums {
            *sum = sum.mul_add(factor, factor);
        }
    }
    (2 * STEPS * black_box(sums).len() * S::f64s::LEN) as f64
}

fn main() -> Result<(), Error> {
    let signal: Vec<f64> = (0..CHANNELS * SAMPLES).map(|_| fastrand::f64()).collect();
    let pairs: Vec<Pair> = (0..CHANNELS).flat_map(|a| (a..CHANNELS).map(move |b| (a, b))).collect();
    let stft = Stft::new(512, RATE)?;
    let product = (8 * pairs.len() * stft.bins() * stft.segments(SAMPLES)) as f64;
    let (welch, denoiser) = (Welch::new(stft, CHANNELS, &pairs)?, Denoiser::daubechies(5)?);
    let mut filter = Bandpass::new(5, 35e3, 50e3, RATE)?;

    let (mut rounds, mut operations) = (Vec::new(), 0.0);
    for _ in 0..ROUNDS {
        let (mut samples, spectra, mut stages) = (signal.clone(), welch.spectra(signal.clone())?, Vec::new());
        let mut time = |name: &'static str, work: &mut dyn FnMut() -> Result<(), Error>| {
            let start = Instant::now();
            work().map(|()| stages.push((name, start.elapsed().as_secs_f64())))
        };
        time("peak", &mut || {
            operations = dispatch!(Level::new(), simd => peak(simd));
            Ok(())
        })?;
        time("causal band-pass", &mut || filter.apply(&mut samples, CHANNELS))?;
        time("zero-phase band-pass", &mut || filter.apply_zero_phase(&mut samples, CHANNELS))?;
        time("wavelet", &mut || denoiser.apply(&mut samples, CHANNELS))?;
        time("transforms", &mut || {
            (0..CHANNELS).try_for_each(|channel| spectra.segment(channel, 0).map(drop))
        })?;
        time("matrix product", &mut || spectra.cross_power(&pairs[..1]).map(drop))?;
        time("coherence", &mut || spectra.coherence(&pairs).map(|values| drop(black_box(values))))?;
        time("cross_power", &mut || spectra.cross_power(&pairs).map(|values| drop(black_box(values))))?;
        time("cross_phase", &mut || spectra.cross_phase(&pairs).map(|values| drop(black_box(values))))?;
        rounds.push(stages);
    }
    let median = |stage: usize| {
        let mut seconds: Vec<f64> = rounds.iter().map(|stages| stages[stage].1).collect();
        *seconds.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1
    };
    let most = operations / median(0);
    println!("{:22}{:6.1} GFLOP/s", "peak", most / 1e9);
    for (stage, (name, _)) in rounds[0].iter().enumerate().skip(1) {
        let share = (*name == "matrix product")
            .then(|| format!(", {:.0}% of the peak", 100.0 * product / median(stage) / most));
        println!("{name:22}{:6.1} ms{}", 1e3 * median(stage), share.unwrap_or_default());
    }
    Ok(())
}
