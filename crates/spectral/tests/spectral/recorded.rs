//! Against what `bench/run/record_references.py` had SciPy, PyWavelets and NumPy calculate.

use chunkmill_spectral::{Bandpass, Denoiser, Shrinkage, Stft, Threshold, Welch};
use serde_json::Value;

use crate::{assert_close, noise};

const RATE: f64 = 1000.0;

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|value| value.as_f64().unwrap_or(f64::NAN)).collect()
}

/// Gives `calculate` the two recorded channels and each case of `kind`.
fn check(kind: &str, calculate: impl Fn(Vec<f64>, &Value) -> Vec<f64>) {
    let recorded: Value = serde_json::from_str(include_str!("recorded.json")).unwrap();
    let cases = recorded[kind].as_array().unwrap();
    assert!(!cases.is_empty());
    for case in cases {
        let (actual, expected) = (calculate(numbers(&recorded["signal"]), &case[0]), numbers(&case[1]));
        let scale = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
        assert_eq!(actual.len(), expected.len(), "{}", case[0]);
        for (a, e) in actual.iter().zip(&expected) {
            assert!(
                (a - e).abs() <= 1e-9 * scale || (a.is_nan() && e.is_nan()),
                "{}: {a} is not {e}",
                case[0]
            );
        }
    }
}

fn whole(value: &Value) -> usize {
    value.as_u64().unwrap() as usize
}

#[test]
fn filters_equal_sosfilt_and_sosfiltfilt() {
    check("filters", |mut signal, case| {
        let (order, edges) = (whole(&case["order"]), numbers(&case["edges"]));
        let mut filter = match case["kind"].as_str().unwrap() {
            "lowpass" => Bandpass::lowpass(order, edges[0], RATE),
            "highpass" => Bandpass::highpass(order, edges[0], RATE),
            _ => Bandpass::new(order, edges[0], edges[1], RATE),
        }
        .unwrap();
        match case["zero_phase"] == true {
            true => filter.apply_zero_phase(&mut signal, 2).unwrap(),
            false => filter.apply(&mut signal, 2).unwrap(),
        }
        signal.split_off(signal.len() / 2)
    });
}

#[test]
fn denoising_equals_pywavelets() {
    check("wavelets", |mut signal, case| {
        let threshold = if case["universal"] == true { Threshold::Universal } else { Threshold::Bayes };
        let shrinkage = if case["mode"] == "hard" { Shrinkage::Hard } else { Shrinkage::Soft };
        let mut denoiser =
            Denoiser::daubechies(whole(&case["moments"])).unwrap().shrink(threshold, shrinkage);
        if !case["levels"].is_null() {
            denoiser = denoiser.levels(whole(&case["levels"])).unwrap();
        }
        denoiser.apply(&mut signal, 2).unwrap();
        signal.split_off(signal.len() / 2)
    });
}

#[test]
fn the_measures_of_segments_equal_scipy_or_their_formula() {
    check("measures", |signal, case| {
        let stft = Stft::new(whole(&case["nfft"]), RATE).unwrap().kaiser(case["beta"].as_f64().unwrap());
        let spectra = Welch::new(stft.unwrap(), 2, &[]).unwrap().spectra(signal).unwrap();
        match case["measure"].as_str().unwrap() {
            "power_spectrum" => spectra.power_spectrum(&[1, 0]),
            "spectrogram" => spectra.spectrogram(&[1]),
            "bicoherence" => spectra.bicoherence(&[(0, 1)]),
            _ => spectra.wavenumber_spectrum(&[(0, 1)], 8),
        }
        .unwrap()
    });
}

#[test]
fn a_causal_filter_recovers_from_samples_that_are_not_finite() {
    let mut clean: Vec<f64> = noise(4, 2000).iter().map(|sample| sample + 1e6).collect();
    let mut damaged = clean.clone();
    (damaged[500], damaged[999], damaged[1000]) = (f64::INFINITY, f64::NAN, f64::NAN);
    for signal in [&mut clean, &mut damaged] {
        let mut filter = Bandpass::new(4, 50.0, 200.0, RATE).unwrap();
        signal.chunks_mut(500).for_each(|piece| filter.apply(piece, 1).unwrap());
    }
    assert_eq!((0..2000).filter(|&at| damaged[at].is_nan()).collect::<Vec<_>>(), [500, 999, 1000]);
    assert_close(&damaged[1001..], &clean[1001..], 1.0);
    assert_close(&damaged[1500..], &clean[1500..], 1e-8);
}

#[test]
fn signals_of_any_length_can_be_filtered_and_denoised() {
    for len in 0..50 {
        let mut signal = vec![3.0; 2 * len];
        Bandpass::lowpass(5, 100.0, RATE).unwrap().apply_zero_phase(&mut signal, 2).unwrap();
        Denoiser::daubechies(8).unwrap().levels(4).unwrap().apply(&mut signal, 2).unwrap();
        assert_close(&signal, &vec![3.0; 2 * len], 1e-9);
    }
}
