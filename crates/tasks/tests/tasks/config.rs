use chunkmill_tasks::{Config, Mode, Registry};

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
        (valid.replace("'stft'", "'resample'"), ":6:8: unknown value `resample` (one of: "),
        (valid.replace("sample_rate = 1000\n", ""), ":1:1: missing key `sample_rate`"),
        (valid.replace("1000", "{ attribute = 'fs' }"), ":3:15: unknown attribute `fs`"),
        (valid.replace("path", "time_range = [2, 1]\npath"), ":2:14: the end must be after the start"),
        (
            valid.replace("path", "time_range = [2, 3]\npath"),
            "no samples in the time_range, but runs from 0 s to 0.1 s",
        ),
        (valid.replace("path", "grid = [3, 2]\npath"), ":2:8: a grid of 3 by 2 does not fit"),
        (valid.replace("path", "reconnect = 5\npath"), ":2:13: reconnect applies only with `listen`"),
        (valid.replace("20", "20\nwindow = 'kaiser'"), ":8:10: the kaiser window needs `beta`"),
        (valid.replace("20", "100"), "coherence: a chunk holds one segment"),
        (format!("{valid}pairs = [0, 1]"), ":10:10: a pair is two channels"),
        (format!("{valid}pairs = 'vertical'"), ":10:9: vertical neighbours need `grid"),
        (format!("{valid}pairs = [[0, 1]]\nref_channels = 0"), "outside ref_channels"),
        (format!("{valid}ref_channels = {{ rows = 0 }}"), "a rectangle needs `grid"),
        (format!("{valid}input = 'spectra'"), ":10:9: input applies only to the `command` kernel"),
        (format!("{SOURCE}{STATS}pairs = 'neighbours'"), "`stats` is not a kernel of pairs"),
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

#[test]
fn pairs_are_listed_or_found_on_a_grid() {
    // 0 1 2
    // 3 4 5
    for (keys, expected) in [
        ("pairs = [[4, 0], [0, '4'], [2, 2]]", &[[4, 0], [0, 4], [2, 2]][..]),
        ("pairs = 'horizontal'", &[[0, 1], [1, 2], [3, 4], [4, 5]]),
        ("pairs = 'vertical'", &[[0, 3], [1, 4], [2, 5]]),
        ("pairs = 'neighbours'\nref_channels = { columns = '1-2' }", &[[1, 2], [1, 4], [2, 5], [4, 5]]),
        (
            "ref_channels = { rows = 1, columns = '0-1' }\ncmp_channels = [{ columns = 2 }]",
            &[[3, 2], [3, 5], [4, 2], [4, 5]],
        ),
    ] {
        let lab = Lab::new(&noise(6, 100));
        lab.run(&format!("{SOURCE}grid = [2, 3]\n{STFT}[[task]]\nkernel = 'cross_phase'\n{keys}")).unwrap();
        assert_eq!(lab.load::<i64>("results/cross_phase/pairs.npy").1, expected.concat(), "{keys}");
    }
}

#[test]
fn overrides_take_the_place_of_the_config_and_are_recorded() {
    let lab = Lab::new(&noise(3, 300));
    let text =
        format!("{SOURCE}{STFT}[[task]]\nname = 'coh'\nkernel = 'coherence'").replace("shot.npy", "gone.npy");
    std::fs::write(lab.path("a.toml"), text).unwrap();
    let run = |settings: &[&str]| {
        let config =
            Config::load_with(lab.path("a.toml"), ["source.path=shot.npy"].iter().chain(settings).copied())?;
        crate::lab::run(config, &Registry::new(), Mode::Fresh)
    };
    for (setting, expected) in [
        ("source.pth=x", "source.pth=x: unknown key `pth`; did you mean `path`?"),
        ("task.coh.pairs=[[0, 7]]", "task.coh.pairs=[[0, 7]]: unknown channel 7"),
        ("task.phase.name=x", "there is no `phase`"),
        ("shot.npy", "write KEY=VALUE"),
    ] {
        assert_fails(run(&[setting]), expected);
    }
    run(&["storage.path=1234", "preprocess.stft.nfft=10", "task.0.pairs=[[0, 2]]", "source.num_chunks=2"])
        .unwrap();
    assert_eq!(lab.load::<f64>("1234/coh/000001.npy").0, [1, 6]);
    assert!(!lab.path("1234/coh/000002.npy").exists());
    assert_eq!(lab.json("1234/run.json")["config"]["source"]["path"], "shot.npy");
}
