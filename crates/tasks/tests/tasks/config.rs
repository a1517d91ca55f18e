use crate::lab::{Lab, SOURCE, STATS, STFT, assert_fails, noise};

#[test]
fn a_mistake_names_its_place_and_the_nearest_valid_name() {
    let lab = Lab::new(&noise(4, 100));
    let task = "[[task]]\nkernel = 'coherence'\n";
    let valid = format!("{SOURCE}{STFT}{task}");
    let bandpass = "[[preprocess]]\nstep = 'bandpass'\nlow = 10\nhigh = 600\n";
    for (text, expected) in [
        (
            valid.replace("sample_rate", "samplerate"),
            ":3:1: unknown key `samplerate`; did you mean `sample_rate`?",
        ),
        (valid.replace("chunk_size = 100\n", ""), ":1:1: missing key `chunk_size`"),
        (valid.replace("chunk_size = 100", "chunk_size = 0"), ":4:14: "),
        (valid.replace("1000", "-1"), ":3:15: sample_rate must be above 0"),
        (valid.replace("path", "listen = 'x'\npath"), "either `path` or `listen`"),
        (valid.replace("'stft'", "'sftf'"), ":6:8: unknown value `sftf`; did you mean `stft`?"),
        (valid.replace("nfft", "colour"), ":7:1: unknown key `colour` (one of: "),
        (valid.replace("nfft", "nftt"), ":7:1: unknown key `nftt`; did you mean `nfft`?"),
        (valid.replace("20", "200"), ":7:8: nfft (200) is more than chunk_size (100)"),
        (valid.replace("20", "20\noverlap = 10"), ":8:11: overlap must be a fraction"),
        (valid.replace("20", "20\nwindow = 'han'"), ":8:10: unknown value `han`; did you mean `hann`?"),
        (
            valid.replace("coherence", "coherance"),
            ":9:10: unknown kernel `coherance`; did you mean `coherence`?",
        ),
        (valid.replace("'stft'", "'normalize'"), ":6:8: unknown value `normalize` (one of: "),
        (valid.replace("[[task]]", "[task]"), "write [[task]]"),
        (valid.replace("[[task]]", "[[tasks]]"), "unknown key `tasks`; did you mean `task`?"),
        (format!("{SOURCE}{task}"), ":6:10: coherence: it needs a [[preprocess]] with step = \"stft\""),
        (format!("{SOURCE}{bandpass}{STATS}"), ":8:8: high must be above low and below half the sample rate"),
        (format!("{SOURCE}{STFT}{bandpass}{STATS}"), ":8:1: no step can follow `stft`"),
        (
            format!("{valid}ref_channels = [0, 4]"),
            ":10:20: unknown channel 4; the source has channels 0 to 3",
        ),
        (format!("{valid}ref_channels = '2-9'"), ":10:16: unknown channel 9"),
        (format!("{valid}ref_channels = '2-1'"), "runs backwards"),
        (format!("{valid}ref_channels = []"), "names no channel"),
        (format!("{valid}ref_channels = [-1]"), "a channel's index from 0"),
        (format!("{valid}name = '../up'"), ":10:8: `../up` cannot name a task"),
        (format!("{valid}{task}name = 'Coherence'"), ":12:8: two tasks are named `Coherence`"),
        (format!("{valid}[task.params]\nnfft = 3"), ":11:1: unknown key `nfft`; none is expected here"),
        (
            format!("{valid}[storage]\nbackend = 'numpy'"),
            ":11:11: unknown backend `numpy`; did you mean `npy`?",
        ),
        (format!("{valid}[storage]\npth = 'x'"), ":11:1: unknown key `pth`; did you mean `path`?"),
        (format!("{valid}oops"), "analysis.toml:10:"),
    ] {
        assert_fails(lab.run(&text), expected);
        assert!(!lab.path("results").exists(), "{expected}");
    }
}

#[test]
fn a_config_saved_on_windows_is_read() {
    let lab = Lab::new(&noise(1, 100));
    assert_eq!(lab.run(&format!("\u{feff}{SOURCE}{STATS}").replace('\n', "\r\n")).unwrap().succeeded, 1);
}

#[test]
fn pairs_have_the_reference_outermost_and_occur_once() {
    let lab = Lab::new(&noise(4, 100));
    let tasks = "[[task]]\nkernel = 'coherence'\nref_channels = [2, '0-1', 2]\ncmp_channels = '1-3'\n\
                 [[task]]\nkernel = 'cross_power'\n\
                 [[task]]\nkernel = 'stats'\nref_channels = [3, 1]";
    lab.run(&format!("{SOURCE}{STFT}{tasks}")).unwrap();
    let pairs = [[2, 1], [2, 2], [2, 3], [0, 1], [0, 2], [0, 3], [1, 1], [1, 3]];
    assert_eq!(lab.load::<i64>("results/coherence/pairs.npy"), (vec![8, 2], pairs.concat()));
    assert_eq!(lab.load::<f64>("results/cross_power/000000.npy").0, [10, 11]);
    assert_eq!(lab.load::<i64>("results/stats/channels.npy").1, [3, 1]);
}

#[test]
fn a_result_too_large_for_any_machine_is_refused() {
    let lab = Lab::new(&vec![vec![0.0]; 20_000]);
    assert_fails(lab.run(&format!("{SOURCE}{STFT}[[task]]\nkernel = 'coherence'")), "200010000 pairs");
}
