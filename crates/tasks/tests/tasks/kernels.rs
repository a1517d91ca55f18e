use std::f64::consts::TAU;

use chunkmill_spectral::{Bandpass, Stft, Welch};
use chunkmill_tasks::StoredTask;

use crate::lab::{Lab, SOURCE, STATS, STFT, assert_close, noise, visible_files};

#[test]
fn two_tones_give_the_known_answers() {
    let tone =
        |gain: f64, phase: f64| (0..100).map(|n| gain * (TAU * f64::from(n) / 4.0 + phase).cos()).collect();
    let lab = Lab::new(&[tone(2.0, 0.0), tone(3.0, -TAU / 4.0)]);
    let kernels = ["coherence", "cross_power", "cross_phase", "phase_locking", "cross_correlation"];
    let tasks =
        kernels.map(|kernel| format!("[[task]]\nkernel = '{kernel}'\nref_channels = 0\ncmp_channels = 1\n"));
    lab.run(&format!("{SOURCE}{STFT}{}{STATS}", tasks.concat())).unwrap();
    let result = |task: &str| lab.values(&format!("results/{task}/000000.npy"));

    assert_eq!(lab.values("results/coherence/axis.npy")[5], 250.0);
    // A Hann window spreads the mean product, 3, over 1.5 bins of 50 Hz.
    let at_tone: Vec<f64> = kernels[..4].iter().map(|kernel| result(kernel)[5]).collect();
    assert_close(&at_tone, &[1.0, 3.0 / 75.0, -TAU / 4.0, 1.0]);

    assert_close(&lab.values("results/cross_correlation/axis.npy")[9..12], &[-0.001, 0.0, 0.001]);
    let window_overlap = (2.0 + (TAU / 20.0).cos()) / 3.0;
    assert_close(&result("cross_correlation")[9..12], &[-3.0 * window_overlap, 0.0, 3.0 * window_overlap]);

    let names = ["count", "mean", "stddev", "min", "max", "skewness", "kurtosis"];
    assert_eq!(lab.load::<String>("results/stats/axis.npy").1, names);
    assert_close(&result("stats")[..7], &[100.0, 0.0, (200.0_f64 / 99.0).sqrt(), -2.0, 2.0, 0.0, -1.0]);
}

#[test]
fn a_filter_runs_through_chunks_and_through_a_resumed_run() {
    let mut signal = noise(3, 450);
    let lab = Lab::new(&signal);
    let config =
        format!("{SOURCE}[[preprocess]]\nstep = 'bandpass'\nlow = 50\nhigh = 200\norder = 3\n{STATS}");
    lab.run(&config).unwrap();
    std::fs::remove_file(lab.path("results/stats/000003.npy")).unwrap();
    assert_eq!(lab.resume(&config).unwrap().succeeded, 1);

    for channel in &mut signal {
        Bandpass::new(3, 50.0, 200.0, 1000.0).unwrap().apply(channel, 1).unwrap();
    }
    let filtered_whole = Lab::new(&signal);
    filtered_whole.run(&format!("{SOURCE}{STATS}")).unwrap();
    assert!(
        visible_files(&lab.path("results/stats")) == visible_files(&filtered_whole.path("results/stats"))
    );
}

#[test]
fn a_short_last_chunk_needs_one_segment() {
    let config = format!("{SOURCE}{STFT}{STATS}");
    for (samples, chunks, unused) in [(200, 2, 0), (219, 2, 19), (220, 3, 0)] {
        let report = Lab::new(&noise(2, samples)).run(&config).unwrap();
        assert_eq!((report.chunks, report.succeeded, report.unused_samples), (chunks, chunks, unused));
    }
    crate::lab::assert_fails(
        Lab::new(&noise(2, 19)).run(&config),
        "19 samples each, too few for one segment",
    );
}

#[test]
fn one_segment_has_no_coherence() {
    let kernels = ["coherence", "phase_locking", "bicoherence", "cross_power"];
    let tasks = kernels.map(|kernel| format!("[[task]]\nkernel = '{kernel}'\npairs = [[0, 1]]\n")).concat();
    let lab = Lab::new(&noise(2, 125));
    let short = lab.run(&format!("{SOURCE}{STFT}{tasks}")).unwrap().short_chunk.unwrap();
    assert_eq!((short.chunk, short.segments, short.of), (1, 1, 9));
    let has_values = |chunk| {
        kernels
            .map(|it| lab.values(&format!("results/{it}/00000{chunk}.npy")).iter().any(|it| it.is_finite()))
    };
    assert_eq!([0, 1].map(has_values), [[true; 4], [false, false, false, true]]);
}

#[test]
fn the_measures_of_segments_are_stored_with_their_axes_by_both_backends() {
    let signal = noise(3, 150);
    let tasks = "window = 'kaiser'\nbeta = 9
        [[task]]\nkernel = 'power_spectrum'\nref_channels = [0, 2]
        [[task]]\nkernel = 'spectrogram'\nref_channels = [0, 2]
        [[task]]\nkernel = 'bicoherence'\npairs = [[0, 0], [2, 1]]
        [[task]]\nkernel = 'skw'\npairs = [[0, 0], [2, 1]]\nparams = { bins = 4, distance = 0.5 }";
    let welch = Welch::new(Stft::new(20, 1000.0).unwrap().kaiser(9.0).unwrap(), 3, &[]).unwrap();
    let lab = Lab::new(&signal);
    for backend in ["npy", "parquet"] {
        lab.run(&format!("{SOURCE}{STFT}{tasks}\n[storage]\nbackend = '{backend}'\npath = '{backend}'"))
            .unwrap();
        for (chunk, samples) in [(0, 0..100), (1, 100..150)] {
            let spectra = welch
                .spectra(signal.iter().flat_map(|it| it[samples.clone()].to_vec()).collect::<Vec<_>>())
                .unwrap();
            for (task, expected) in [
                ("power_spectrum", spectra.power_spectrum(&[2])),
                ("spectrogram", spectra.spectrogram(&[2])),
                ("bicoherence", spectra.bicoherence(&[(2, 1)])),
                ("skw", spectra.wavenumber_spectrum(&[(2, 1)], 4)),
            ] {
                let stored = StoredTask::open(lab.path(&format!("{backend}/{task}"))).unwrap().row(chunk, 1);
                assert_eq!(format!("{:?}", stored.unwrap()), format!("{:?}", expected.unwrap()), "{task}");
            }
        }
    }
    assert_eq!(lab.load::<f64>("npy/spectrogram/000001.npy").0, [2, 4, 11]);
    assert_close(&lab.values("npy/spectrogram/outer_axis.npy")[..2], &[0.01, 0.02]);
    assert_close(&lab.values("npy/skw/outer_axis.npy"), &[-TAU, -TAU / 2.0, 0.0, TAU / 2.0]);
    assert_close(&lab.values("npy/bicoherence/outer_axis.npy")[9..12], &[-50.0, 0.0, 50.0]);
}
