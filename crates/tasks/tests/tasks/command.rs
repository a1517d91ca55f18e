//! `cat` is a kernel: it answers each chunk with the chunk itself.

use std::fs;
use std::sync::Arc;

use arrow_array::{Float64Array, RecordBatch};
use arrow_schema::{DataType, Field, Schema};
use chunkmill_spectral::{Stft, Welch};
use chunkmill_tasks::Report;

use crate::lab::{Lab, SOURCE, STATS, STFT, assert_fails, incomplete, noise};

fn config(script: &str, more: &str) -> String {
    format!("{SOURCE}[[task]]\nkernel = 'command'\nparams.command = ['sh', '-c', '{script}']\n{more}")
}

fn messages(report: &Report) -> String {
    report.failures.iter().map(|failure| format!("{failure}\n")).collect()
}

#[test]
fn one_program_serves_every_chunk_and_ends_with_the_run() {
    let signal = noise(3, 40_000);
    let lab = Lab::new(&signal);
    let script = "echo started >> log; tee requests; echo ended >> log";
    // A chunk is larger than a pipe, so the program writes before it has read it all.
    let config =
        config(script, "params.gain = 7\nref_channels = [2, 0]").replace("size = 100", "size = 10000");
    assert_eq!(lab.run(&config).unwrap().succeeded, 4);
    assert_eq!(fs::read_to_string(lab.path("log")).unwrap(), "started\nended\n");

    let expected = (30_000..40_000).flat_map(|sample| [signal[2][sample], signal[0][sample]]).collect();
    assert!(lab.load::<f64>("results/command/000003.npy") == (vec![10_000, 2], expected));
    assert_eq!(lab.load::<String>("results/command/axis.npy").1, ["2", "0"]);

    let requests = fs::File::open(lab.path("requests")).unwrap();
    let metadata =
        arrow_ipc::reader::StreamReader::try_new(requests, None).unwrap().schema().metadata.clone();
    assert_eq!(metadata["sample_rate"], "1000");
    assert_eq!(metadata["start_time"], (metadata["chunk"].parse::<u32>().unwrap() * 10).to_string());
    assert!(metadata["params"].contains("\"gain\":7"));
}

#[test]
fn a_program_that_dies_fails_one_chunk_and_is_started_again() {
    let lab = Lab::new(&noise(1, 400));
    let report = incomplete(lab.run(&config("test -e died && exec cat; touch died; exit 3", "")));
    assert_eq!((report.succeeded, report.failed), (3, 1));
    assert!(messages(&report).contains("`sh` gave no result (exit status: 3)"), "{}", messages(&report));
}

#[test]
fn stray_output_and_silence_are_explained() {
    for (script, more, expected) in [
        ("echo hello; cat > /dev/null", "", "expected an Arrow IPC stream, found \"hell\""),
        ("sleep 600; true", "params.timeout = 0.05", "did not reply in 50ms; flush its output"),
    ] {
        let report = incomplete(Lab::new(&noise(1, 100)).run(&config(script, more)));
        assert!(messages(&report).contains(expected), "{}", messages(&report));
    }
}

#[test]
fn a_missing_program_is_found_before_data_moves() {
    let lab = Lab::new(&noise(1, 100));
    assert_fails(
        lab.run(&config("", "").replace("'sh'", "'./absent'")),
        ":6:10: command: cannot start `./absent`",
    );
    assert!(!lab.path("results").exists());
}

#[test]
fn a_program_may_get_spectra() {
    let signal = noise(2, 100);
    let lab = Lab::new(&signal);
    lab.run(&config("exec cat", &format!("input = 'spectra'\nref_channels = 1\n{STFT}"))).unwrap();
    let spectra =
        Welch::new(Stft::new(20, 1000.0).unwrap(), 2, &[]).unwrap().spectra(signal.concat()).unwrap();
    let expected: Vec<f64> = spectra.channel(1).unwrap().iter().flat_map(|it| [it.re, it.im]).collect();
    assert_eq!(lab.load("results/command/000000.npy"), (vec![9 * 11 * 2, 1], expected));
}

#[test]
fn a_reply_may_have_any_shape() {
    let run = |shape: &str, count: u8, backend: &str| {
        let lab = Lab::new(&noise(1, 100));
        let schema = Schema::new_with_metadata(
            vec![Field::new("v", DataType::Float64, false)],
            [("shape".into(), shape.into())].into(),
        );
        let values = Arc::new(Float64Array::from_iter_values((0..count).map(f64::from)));
        let mut reply =
            arrow_ipc::writer::StreamWriter::try_new(fs::File::create(lab.path("reply")).unwrap(), &schema)
                .unwrap();
        reply
            .write(&RecordBatch::try_new(schema.into(), vec![values]).unwrap())
            .and_then(|()| reply.finish())
            .unwrap();
        lab.run(&config("cat reply; cat > /dev/null", &format!("[storage]\nbackend = \"{backend}\"")))
            .map(|_| lab)
    };
    for (shape, count) in [(&[2_u64, 1, 3, 2][..], 12), (&[5], 5), (&[], 1), (&[3, 0], 0)] {
        let stored = run(&format!("{shape:?}"), count, "npy").unwrap().load("results/command/000000.npy");
        assert_eq!(stored, (shape.to_vec(), (0..count).map(f64::from).collect()));
        run(&format!("{shape:?}"), count, "parquet").unwrap();
    }
    assert_fails(run("[2, 2]", 5, "npy"), "5 values do not make an array of shape [2, 2]");
}

#[test]
fn a_program_as_a_step_replaces_the_samples_and_its_failure_costs_one_chunk() {
    let (plain, lab) = (Lab::new(&noise(2, 300)), Lab::new(&noise(2, 300)));
    plain.run(&format!("{SOURCE}{STATS}")).unwrap();
    let step =
        "[[preprocess]]\nstep = 'command'\ncommand = ['sh', '-c', 'test -e died && exec cat; touch died']\n";
    let report = incomplete(lab.run(&format!("{SOURCE}{step}{STATS}")));
    assert!(messages(&report).starts_with("task `stats`, chunk 0: the `command` step: `sh` gave no result"));
    assert_eq!(report.succeeded, 2);
    assert_eq!(lab.resume(&format!("{SOURCE}{step}{STATS}")).unwrap().succeeded, 1);
    assert!(
        crate::lab::visible_files(&lab.path("results/stats"))
            == crate::lab::visible_files(&plain.path("results/stats"))
    );
}

#[test]
fn results_of_an_edited_script_are_never_mixed_in() {
    let step =
        format!("{SOURCE}[[preprocess]]\nstep = 'command'\ncommand = ['sh', 'main.sh', 'log']\n{STATS}");
    for text in [config("sh main.sh log", ""), step] {
        let lab = Lab::new(&noise(1, 200));
        let scripts = [("main.sh", ". ./helper.sh; date +%N >> $1"), ("helper.sh", "cat")];
        scripts.iter().for_each(|(name, script)| fs::write(lab.path(name), script).unwrap());
        lab.run(&text).unwrap();
        for (name, script) in scripts {
            assert_eq!(lab.resume(&text).unwrap().resumed, 2);
            fs::write(lab.path(name), format!("{script} # edited")).unwrap();
            assert_fails(lab.resume(&text), &format!("cannot resume: {name} has changed"));
            fs::write(lab.path(name), script).unwrap();
        }
    }
}
