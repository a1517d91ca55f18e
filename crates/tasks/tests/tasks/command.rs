//! `cat` is a kernel: it answers each chunk with the chunk itself.

use std::fs;

use chunkmill_tasks::Report;

use crate::lab::{Lab, SOURCE, assert_fails, incomplete, noise};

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
