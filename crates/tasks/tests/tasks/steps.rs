use chunkmill_spectral::{Bandpass, Denoiser, Shrinkage, Threshold};
use chunkmill_tasks::{Flaw, Layout, Mode, Output, Registry, Report, Rows, Task};

use crate::lab::{Lab, SOURCE, assert_close, assert_fails, noise};

/// The report, and each chunk's samples after the steps.
fn after(steps: &str, signal: &[Vec<f64>]) -> chunkmill_tasks::Result<(Report, Vec<Vec<f64>>)> {
    let registry = Registry::new().kernel("samples", |_| {
        Ok(Task::with_dispatch(Layout::new(Rows::Channels), |job| {
            let samples = job.task.channels().iter().flat_map(|&channel| job.chunk.channel(channel).to_vec());
            job.store(&Output::new(job.chunk.meta().samples, samples.collect())?)
        }))
    });
    let lab = Lab::new(signal);
    let report = lab.run_with(
        &format!("preprocess = [{steps}]\ntask = [{{ kernel = 'samples' }}]\n{SOURCE}"),
        &registry,
        Mode::Fresh,
    )?;
    let chunks =
        (0..report.chunks).map(|chunk| lab.values(&format!("results/samples/{chunk:06}.npy"))).collect();
    Ok((report, chunks))
}

/// Each bad channel with its flaw, and the start and end of each range of chunks.
fn flaws(report: &Report) -> Vec<(usize, Flaw, Vec<u64>)> {
    let ends = |ranges: &[std::ops::Range<u64>]| ranges.iter().flat_map(|it| [it.start, it.end]).collect();
    report.bad_channels.iter().map(|bad| (bad.channel, bad.flaw, ends(&bad.chunks))).collect()
}

#[test]
fn normalising_follows_its_formula_and_masks_bad_channels() {
    // Channel 1 has no signal, and channel 2 saturates in chunk 2. The offset interval is in the last chunk.
    let mut signal = noise(3, 400);
    [0, 2].iter().for_each(|&channel| signal[channel][..300].iter_mut().for_each(|sample| *sample -= 50.0));
    signal[2][200..300].fill(-99.0);
    let step = "step = 'normalize', offset = [0.32, 0.36]";
    let (report, chunks) = after(&format!("{{ {step} }}"), &signal).unwrap();
    let (weak, flat) = (Flaw::Weak, Flaw::Flat);
    assert_eq!(
        flaws(&report),
        [(0, weak, vec![3, 4]), (1, weak, vec![0, 4]), (2, flat, vec![2, 3]), (2, weak, vec![3, 4])]
    );

    let formula = |channel: &[f64]| {
        let mut quiet = channel[320..360].to_vec();
        quiet.sort_by(f64::total_cmp);
        let shifted: Vec<f64> =
            channel[100..200].iter().map(|sample| sample - (quiet[19] + quiet[20]) / 2.0).collect();
        shifted.iter().map(|sample| sample / (shifted.iter().sum::<f64>() / 100.0) - 1.0).collect::<Vec<_>>()
    };
    assert_close(&chunks[1][..100], &formula(&signal[0]));
    assert!(chunks[1][100..200].iter().chain(&chunks[2][200..]).all(|sample| sample.is_nan()));
    assert_close(
        &after(&format!("{{ {step}, mask = false }}"), &signal).unwrap().1[1][100..200],
        &formula(&signal[1]),
    );
    assert_fails(
        after("{ step = 'normalize', offset = [-2, -1] }", &signal),
        "has no samples; the signal runs from 0 s to 0.4 s",
    );
}

#[test]
fn the_steps_of_each_chunk_are_those_of_the_library_in_order() {
    let signal = noise(2, 250);
    let steps = "{ step = 'bandpass', low = 20, high = 400, order = 2, zero_phase = true },
        { step = 'wavelet', wavelet = 'db2', levels = 2, threshold = 'universal', mode = 'hard', sigma = 0.05 },
        { step = 'lowpass', cutoff = 300, zero_phase = true }, { step = 'highpass', cutoff = 30 }";
    let denoiser = Denoiser::daubechies(2).unwrap().shrink(Threshold::Universal, Shrinkage::Hard);
    let denoiser = denoiser.levels(2).unwrap().sigma(0.05).unwrap();
    let mut causal = Bandpass::highpass(4, 30.0, 1000.0).unwrap();
    for (chunk, samples) in after(steps, &signal).unwrap().1.iter().zip([0..100, 100..200, 200..250]) {
        let mut expected: Vec<f64> = signal.iter().flat_map(|it| it[samples.clone()].to_vec()).collect();
        Bandpass::new(2, 20.0, 400.0, 1000.0).unwrap().apply_zero_phase(&mut expected, 2).unwrap();
        denoiser.apply(&mut expected, 2).unwrap();
        Bandpass::lowpass(4, 300.0, 1000.0).unwrap().apply_zero_phase(&mut expected, 2).unwrap();
        causal.apply(&mut expected, 2).unwrap();
        assert_eq!(*chunk, expected);
    }
}

#[test]
fn a_nan_costs_only_its_own_chunk_and_channel_which_the_report_names() {
    let mut signal = noise(2, 400);
    signal.iter_mut().for_each(|channel| channel[10..].iter_mut().for_each(|sample| *sample += 50.0));
    signal[1][199] = f64::NAN;
    let filter = "{ step = 'bandpass', low = 50, high = 200 }";
    for steps in [
        filter.to_owned(),
        filter.replace(" }", ", zero_phase = true }"),
        format!("{{ step = 'normalize', offset = [0, 0.01] }}, {{ step = 'wavelet' }}, {filter}"),
    ] {
        let (report, chunks) = after(&steps, &signal).unwrap();
        assert_eq!(flaws(&report), [(1, Flaw::NotFinite, vec![1, 2])]);
        let spoiled: Vec<bool> =
            chunks.concat().chunks(100).map(|it| it.iter().any(|it| it.is_nan())).collect();
        assert_eq!(spoiled, [false, false, false, true, false, false, false, false], "{steps}");
    }
}
