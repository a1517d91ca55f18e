//! The files that `bench/run/record_references.py` had h5py, NumPy, SciPy and PyArrow write.

use std::fs;
use std::path::{Path, PathBuf};

use chunkmill_tasks::{Mode, Registry, Result, Source, open_file};
use serde_json::json;

use crate::lab::{Lab, STATS, assert_fails, noise, run};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/signals").join(name)
}

fn config(path: &Path, keys: &str) -> String {
    format!("[source]\npath = '{}'\nchunk_size = 100\n{keys}\n{STATS}", path.display())
}

fn open(path: &Path, keys: &str) -> Result<Box<dyn Source>> {
    let config = chunkmill_tasks::Config::parse(config(path, keys), "a.toml")?;
    open_file(config.location().file().unwrap(), &config.file_options())
}

fn ramp(channel: u16, sample: u16) -> f64 {
    f64::from(1000 * channel + sample) - 100.0
}

#[track_caller]
fn assert_ramps(path: &Path, keys: &str, names: [&str; 3], scale: f64) {
    let mut source = open(path, keys).unwrap();
    assert_eq!(source.channels(), names, "{keys}");
    for _ in 0..2 {
        source.skip(7).unwrap();
        for range in [7..107, 107..207, 207..250, 250..250] {
            let expected =
                (0..3).flat_map(|channel| range.clone().map(move |sample| ramp(channel, sample) * scale));
            assert_eq!(source.read(100).unwrap(), expected.collect::<Vec<_>>(), "{} {keys}", path.display());
        }
        if !source.rewind() {
            break;
        }
    }
}

const NUMBERED: [&str; 3] = ["0", "1", "2"];

#[test]
fn every_layout_of_hdf5_gives_the_same_channels() {
    for file in ["earliest.h5", "latest.h5"].map(fixture) {
        for keys in ["'plain'", "'/gzip'", "'lzf'", "'image'", "'frames'\ntranspose = true"] {
            assert_ramps(&file, &format!("dataset = {keys}"), NUMBERED, 1.0);
        }
        for datasets in ["'each'", "'each/*'", "'e*/ch*'", "['each/ch1', 'each/ch2', 'each/ch10']"] {
            assert_ramps(&file, &format!("dataset = {datasets}"), ["ch1", "ch2", "ch10"], 1.0);
        }
        assert_eq!(open(&file, "dataset = 'each'").unwrap().time_columns(), ["each/time"]);
        assert_fails(open(&file, ""), "set `dataset` to the array that holds the signal: each/ch1 [250], ");
        assert_fails(open(&file, "dataset = 'plane'"), "it has no dataset `plane`, but has each/ch1, ");
        assert_fails(open(&file, "dataset = ['plain', 'frames']"), "differ in length");
    }
}

#[test]
fn what_cannot_be_read_is_named_and_keeps_nothing_else_from_being_read() {
    let file = fixture("odd.h5");
    assert_ramps(&file, "dataset = 'linked'", NUMBERED, 1.0);
    assert_eq!(open(&file, "dataset = 'mixed'").unwrap().ignored_columns(), ["mixed/b"]);
    assert_fails(open(&file, "dataset = 'virtual'"), "unsupported layout");
    assert_fails(open(&file, "dataset = 'dangling/*'"), "it links to gone.h5, which is missing");
}

#[test]
fn the_other_formats_give_them_too() {
    for (name, names, scale) in [
        ("stored.npz", NUMBERED, 1.0),
        ("packed.npz", ["a", "b", "c"], 1.0),
        ("int16.wav", NUMBERED, 1.0),
        ("int24.wav", NUMBERED, 256.0),
        ("float.wav", NUMBERED, 1.0 / 32768.0),
        ("table.arrow", ["a", "b", "c"], 1.0),
    ] {
        assert_ramps(&fixture(name), "", names, scale);
        let lab = Lab::new(&noise(1, 1));
        lab.run(&config(&fixture(name), "")).unwrap();
        assert_eq!(lab.json("results/run.json")["stream"]["sample_rate"], 1000.0, "{name}");
    }
    let raw = "sample_rate = 1\ndtype = 'int16'\nchannels = 3\nheader_bytes = 44";
    assert_ramps(&fixture("int16.wav"), raw, NUMBERED, 1.0);
    assert_fails(open(&fixture("int16.wav"), &raw.replace("44", "40")), "whole frames of 6");
    assert_fails(open(&fixture("int16.wav"), &raw.replace("int16", "int12")), "`int12` is not a dtype");
}

#[test]
fn a_file_that_is_cut_anywhere_is_an_error() {
    let lab = Lab::new(&noise(1, 1));
    for (name, keys) in
        [("latest.h5", "dataset = 'each'"), ("packed.npz", ""), ("int16.wav", ""), ("table.arrow", "")]
    {
        let bytes = fs::read(fixture(name)).unwrap();
        for length in (0..bytes.len()).step_by(bytes.len() / 23) {
            fs::write(lab.path(name), &bytes[..length]).unwrap();
            if let Ok(samples) = open(&lab.path(name), keys).and_then(|mut source| source.read(300)) {
                assert_eq!(
                    samples,
                    open(&fixture(name), keys).unwrap().read(300).unwrap(),
                    "{name} of {length}"
                );
            }
        }
    }
}

#[test]
fn attributes_give_the_timing_and_go_with_the_results() {
    let run = |keys: &str| {
        let lab = Lab::new(&noise(1, 1));
        let report =
            lab.run(&config(&fixture("earliest.h5"), &format!("dataset = 'each/ch*'\n{keys}"))).unwrap();
        (
            lab.json("results/run.json")["stream"].clone(),
            report.chunks,
            lab.values("results/stats/000000.npy"),
        )
    };
    let (stream, chunks, _) = run("");
    assert_eq!((&stream["sample_rate"], &stream["start_time"], chunks), (&json!(1000.0), &json!(-0.05), 3));
    let metadata = &stream["metadata"];
    assert_eq!(
        [&metadata["shot"], &metadata["device"], &metadata["unit"]],
        [&json!(7), &json!("probe"), &json!("V")]
    );
    assert_eq!(metadata["channels"]["ch10"], json!({"gain": 10}));

    let (stream, chunks, first) =
        run("sample_rate = { attribute = 'kHz', scale = 2000 }\ntime_range = [-0.02, 0.04]\nscale = 2");
    assert_eq!((&stream["sample_rate"], chunks), (&json!(2000.0), 2));
    assert!((stream["start_time"].as_f64().unwrap() + 0.02).abs() < 1e-15);
    assert_eq!(first[3..5], [2.0 * ramp(0, 60), 2.0 * ramp(0, 159)]);
    assert_eq!(run("num_chunks = 1").1, 1);
}

#[test]
fn each_shot_of_a_glob_has_its_own_results() {
    let lab = Lab::new(&noise(1, 1));
    for (folder, name) in [("7", "int16.wav"), ("8", "int24.wav")] {
        fs::create_dir_all(lab.path("shots").join(folder)).unwrap();
        fs::copy(fixture(name), lab.path(&format!("shots/{folder}/mic.wav"))).unwrap();
    }
    for shot in lab.config(&config(Path::new("./shots/*/mic.wav"), "")).unwrap().shots().unwrap() {
        run(shot.recipe().unwrap().config().unwrap(), &Registry::new(), Mode::Fresh).unwrap();
    }
    assert_eq!(
        ["7", "8"].map(|it| lab.values(&format!("results/{it}/mic/stats/000000.npy"))[3]),
        [-100.0, -25600.0]
    );
    assert_fails(lab.config(&config(Path::new("*.h5"), "")).unwrap().shots(), "no file matches");
}
