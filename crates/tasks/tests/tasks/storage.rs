use std::fs;
use std::path::{Path, PathBuf};

use chunkmill_tasks::{Courier, Error, Mode, Monitor, Parcel, Registry, Report, SplitAnalysis, StoredTask};

use crate::lab::{Lab, SOURCE, STATS, STFT, assert_close, assert_fails, noise, pool, visible_files};

fn config() -> String {
    format!("{SOURCE}{STFT}[[task]]\nname = 'coh'\nkernel = 'coherence'\n{STATS}")
}

fn split(lab: &Lab, text: &str) -> chunkmill_tasks::Result<SplitAnalysis> {
    SplitAnalysis::new(lab.config(text)?, &Registry::new(), Mode::Fresh)
}

#[test]
fn both_backends_and_precisions_hold_the_same_numbers() {
    let lab = Lab::new(&noise(3, 300));
    lab.run(&config()).unwrap();
    let expected = &lab.values("results/coh/000002.npy")[4 * 11..5 * 11];
    for (backend, dtype) in
        [("npy", "float64"), ("npy", "float32"), ("parquet", "float64"), ("parquet", "float32")]
    {
        let storage =
            format!("[storage]\nbackend = '{backend}'\ndtype = '{dtype}'\npath = '{backend}/{dtype}'");
        lab.run(&(config() + &storage)).unwrap();
        let stored = StoredTask::open(lab.path(&format!("{backend}/{dtype}/coh"))).unwrap();
        assert_eq!((stored.chunks(), stored.task().pairs()[4]), (&[0, 1, 2][..], (1, 2)));
        let round = |&value: &f64| if dtype == "float32" { f64::from(value as f32) } else { value };
        assert_eq!(stored.row(2, 4).unwrap(), expected.iter().map(round).collect::<Vec<_>>());
        assert!(stored.row(2, 6).is_err());
    }
}

#[test]
fn the_null_backend_writes_nothing() {
    let lab = Lab::new(&noise(3, 300));
    assert_eq!(lab.run(&(config() + "[storage]\nbackend = 'null'\npath = 'results'")).unwrap().succeeded, 6);
    assert!(!lab.path("results").exists());
}

#[test]
fn resuming_calculates_only_what_is_missing() {
    let lab = Lab::new(&noise(3, 450));
    lab.run(&config()).unwrap();
    let whole = visible_files(&lab.path("results/coh"));
    fs::remove_file(lab.path("results/coh/000002.npy")).unwrap();
    fs::write(lab.path("results/coh/.chunkmill-abc.partial"), "half").unwrap();

    assert!(matches!(lab.run(&config()), Err(Error::ResultsExist(folder)) if folder == lab.path("results")));
    let report = lab.resume(&config()).unwrap();
    assert_eq!((report.chunks, report.succeeded, report.resumed), (5, 1, 9));
    assert!(visible_files(&lab.path("results/coh")) == whole);
    assert!(!lab.path("results/coh/.chunkmill-abc.partial").exists());

    let report = lab.resume(&(config() + "[[task]]\nkernel = 'cross_power'")).unwrap();
    assert_eq!((report.succeeded, report.resumed), (5, 10));
}

#[test]
fn resuming_replaces_a_short_chunk_that_has_grown_but_never_a_whole_one() {
    let lab = Lab::new(&noise(1, 150));
    let count = || lab.values("results/stats/000001.npy")[0];
    lab.run(&config()).unwrap();
    for (samples, expected) in [(170, 70.0), (300, 100.0)] {
        lab.save(&noise(1, samples));
        lab.resume(&config()).unwrap();
        assert_eq!(count(), expected);
    }
    lab.save(&noise(1, 150));
    assert_fails(lab.resume(&config()), "whole result is stored");
    assert_eq!(count(), 100.0);
}

#[test]
fn results_of_another_analysis_are_never_mixed_in() {
    let lab = Lab::new(&noise(3, 300));
    lab.run(&config()).unwrap();
    let before = (visible_files(&lab.path("results/coh")), lab.json("results/run.json"));
    for (changed, expected) in [
        (config().replace("nfft = 20", "nfft = 16"), "another [[preprocess]]"),
        (config().replace("size = 100", "size = 50"), "another chunk_size"),
        (config().replace("'coherence'", "'cross_power'"), "the task `coh` has changed"),
        (config().replace(STATS, ""), "the task `stats`, which the config lacks"),
        (config() + "[storage]\ndtype = 'float32'", "another dtype"),
    ] {
        assert_fails(lab.resume(&changed), expected);
    }
    lab.save(&noise(4, 300)[1..]);
    assert_fails(lab.resume(&config()), "another signal");
    assert!(before == (visible_files(&lab.path("results/coh")), lab.json("results/run.json")));

    fs::remove_file(lab.path("results/run.json")).unwrap();
    assert_fails(lab.run(&config()), "numbered files that no run.json describes");
}

#[test]
fn a_change_anywhere_in_the_signal_is_refused_before_anything_is_written() {
    let mut signal = noise(2, 450);
    let lab = Lab::new(&signal);
    lab.run(&config()).unwrap();
    fs::remove_file(lab.path("results/coh/000001.npy")).unwrap();
    let before = (visible_files(&lab.path("results/coh")), lab.json("results/report.json"));
    for (sample, chunk) in [(449, 4), (250, 2)] {
        signal[1][sample] += 1e-9;
        lab.save(&signal);
        assert_fails(lab.resume(&config()), &format!("another signal (chunk {chunk} differs)"));
        let leader = SplitAnalysis::new(lab.config(&config()).unwrap(), &Registry::new(), Mode::Resume);
        assert_fails(leader.unwrap().begin(), "another signal");
        assert!(before == (visible_files(&lab.path("results/coh")), lab.json("results/report.json")));
    }
}

#[test]
fn relayed_chunks_give_the_results_of_one_process_and_programs_stay_here() {
    let filter = "[[preprocess]]\nstep = 'lowpass'\ncutoff = 200\n";
    let text = config().replace(STFT, &format!("{filter}{STFT}"))
        + "[[task]]\nkernel = 'command'\nparams.command = ['cat']";
    let (whole, relayed) = (Lab::new(&noise(3, 450)), Lab::new(&noise(3, 450)));
    let expected = whole.run(&text).unwrap();
    // Each parcel is run twice, as after the loss of a worker.
    let courier: Courier = Box::new(|parcel| {
        let sent = serde_json::to_string(&parcel)?;
        serde_json::from_str::<Parcel>(&sent)?.run()?;
        Ok(parcel.run()?)
    });
    let analysis = relayed.analysis(&text, &Registry::new());
    assert_eq!(
        analysis.run_through(Some(courier), relayed.source(), &pool(), &Monitor::new()).unwrap(),
        expected
    );
    for task in ["results/coh", "results/stats", "results/command"] {
        assert!(visible_files(&relayed.path(task)) == visible_files(&whole.path(task)));
    }
    assert!(!relayed.path("results/.spool").exists());
}

#[test]
fn ranges_in_any_order_equal_one_run() {
    let (whole, dealt) = (Lab::new(&noise(3, 790)), Lab::new(&noise(3, 790)));
    let steps = "time_range = [0.05, 0.76]
        [[preprocess]]\nstep = 'normalize'\noffset = [0, 0.03]\nmask = false
        [[preprocess]]\nstep = 'highpass'\ncutoff = 50\nzero_phase = true\n";
    let config = || config().replace(STFT, &format!("{steps}{STFT}"));
    let expected = whole.run(&config()).unwrap();
    let leader = split(&dealt, &config()).unwrap();
    assert_eq!(leader.begin().unwrap(), 8);
    assert_fails(dealt.run(&config()), "another run is writing here");
    let mut report = Report::default();
    for range in [7..8, 0..3, 3..7] {
        report.merge(split(&dealt, &config()).unwrap().run(range, &pool(), &Monitor::new()).unwrap());
    }
    leader.run(0..3, &pool(), &Monitor::new()).unwrap();
    assert!(!dealt.path("results/report.json").exists());
    assert_eq!(leader.finish(report).unwrap(), expected);
    assert!(visible_files(&dealt.path("results/coh")) == visible_files(&whole.path("results/coh")));
    assert_eq!(dealt.json("results/run.json"), whole.json("results/run.json"));
}

#[test]
fn a_range_left_out_is_not_a_complete_run() {
    let lab = Lab::new(&noise(1, 300));
    let leader = split(&lab, &config()).unwrap();
    leader.begin().unwrap();
    let report = leader.run(0..2, &pool(), &Monitor::new()).unwrap();
    assert!(!leader.finish(report).unwrap().is_complete());
}

#[test]
fn what_cannot_be_split_is_refused_by_name() {
    let lab = Lab::new(&noise(1, 100));
    for (text, expected) in [
        (
            config().replace("path = 'shot.npy'", "listen = '127.0.0.1:0'"),
            ":2:10: this source cannot be split",
        ),
        (config().replace("shot.npy", "-"), "this source cannot be split"),
        (config().replace("shot.npy", "shot.csv"), "this source cannot be split"),
        (
            format!("{SOURCE}[[preprocess]]\nstep = 'bandpass'\nlow = 1\nhigh = 2\n{STATS}"),
            ":5:1: a causal filter",
        ),
        (
            format!("{SOURCE}[[task]]\nkernel = 'command'\nparams.command = ['./absent']"),
            "`command` cannot be",
        ),
    ] {
        assert_fails(split(&lab, &text), expected);
    }
}

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/results-v1")
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &target)
        } else {
            _ = fs::copy(entry.path(), target).unwrap()
        }
    }
}

#[test]
fn version_1_results_still_open_and_resume() {
    let lab = Lab::new(&noise(1, 1));
    copy_folder(&fixture(), &lab.path(""));
    for backend in ["npy", "parquet"] {
        let stored = StoredTask::open(lab.path(&format!("{backend}/phase"))).unwrap();
        assert_eq!((stored.chunks(), stored.task().pairs()), (&[0, 1][..], &[(0, 1)][..]));
        assert_eq!(
            (stored.run().start_time(1), stored.task().layout().axis.as_ref().unwrap().values[2]),
            (0.5, 8.0)
        );
        assert_close(&stored.row(1, 0).unwrap()[2..3], &[-std::f64::consts::FRAC_PI_2]);

        let report = lab.resume(&fs::read_to_string(lab.path(&format!("{backend}.toml"))).unwrap()).unwrap();
        assert_eq!((report.succeeded, report.resumed), (0, 4));
    }
}

#[test]
fn a_later_format_version_is_refused() {
    let lab = Lab::new(&noise(1, 100));
    lab.run(&config()).unwrap();
    fs::write(lab.path("results/run.json"), r#"{"format_version": 2}"#).unwrap();
    assert_fails(StoredTask::open(lab.path("results/coh")), "format version 2 needs a newer chunkmill");
    assert_fails(lab.resume(&config()), "format version 2");
}
