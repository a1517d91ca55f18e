//! `chunkmill run`, `send` and `plot`, and the example that runs the same configs.

#[path = "../../examples/receive_loop.rs"]
#[allow(dead_code, reason = "its main only passes arguments to run")]
mod receive_loop;

use std::f64::consts::{FRAC_PI_2, PI};
use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chunkmill::table::arrow::array::{ArrayRef, Float64Array, RecordBatch};
use chunkmill::table::arrow::ipc::writer::StreamWriter;
use chunkmill::tasks::StoredTask;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::{Folder, Ran, lines};
use crate::running::{Running, finish, wait_until};

const PHASE: &str = "preprocess = [{ step = 'stft', nfft = 8 }]
task = [{ name = 'phase', kernel = 'cross_phase', ref_channels = 0, cmp_channels = 1 }]";
const LISTEN: &str = "listen = '127.0.0.1:0'";

/// A tone at 25 Hz, sampled at 100 Hz. Channel 1 lags a quarter turn.
fn sample(channel: usize, index: usize) -> i8 {
    [1, 0, -1, 0][(index + 4 - channel) % 4]
}

fn npy(samples: usize) -> Vec<u8> {
    let header = format!("{{'descr': '|i1', 'fortran_order': False, 'shape': (2, {samples})}}");
    let values = (0..2).flat_map(|channel| (0..samples).map(move |index| sample(channel, index) as u8));
    b"\x93NUMPY\x01\x00\x76\x00"
        .iter()
        .copied()
        .chain(format!("{header:117}\n").bytes())
        .chain(values)
        .collect()
}

fn csv(samples: usize) -> String {
    "label,left,right\n".to_owned()
        + &lines(samples, |index| format!("x,{},{}", sample(0, index), sample(1, index)))
}

/// An Arrow IPC stream without its end marker, and that marker.
fn ipc(samples: usize) -> (Vec<u8>, Vec<u8>) {
    let channel = |channel| {
        let values = (0..samples).map(|index| f64::from(sample(channel, index)));
        (channel.to_string(), Arc::new(Float64Array::from_iter_values(values)) as ArrayRef)
    };
    let batch = RecordBatch::try_from_iter([channel(0), channel(1)]).unwrap();
    let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    writer.write(&batch).unwrap();
    let length = writer.get_ref().len();
    let mut bytes = writer.into_inner().unwrap();
    let marker = bytes.split_off(length);
    (bytes, marker)
}

/// A folder with `lab/analysis.toml`, and beside it a signal of two chunks and a half.
fn lab(source: &str, rest: &str) -> Folder {
    let config = format!("source = {{ {source}, sample_rate = 100, chunk_size = 20 }}\n{rest}\n");
    Folder::with([
        ("lab/analysis.toml", config.into()),
        ("lab/shot.npy", npy(50)),
        ("lab/shot.csv", csv(50).into()),
    ])
}

const RUN: [&str; 2] = ["run", "lab/analysis.toml"];

fn listen(folder: &Folder) -> (Running, String) {
    let mut run = Running::start(&mut folder.command(&RUN));
    let address = run.stderr_line().strip_prefix("listening on ").unwrap().to_owned();
    (run, address)
}

#[track_caller]
fn assert_phase(folder: &Folder, chunks: &[u64]) {
    let stored = StoredTask::open(folder.path("lab/results/phase")).unwrap();
    assert_eq!(stored.chunks(), chunks);
    for &chunk in chunks {
        assert!((stored.row(chunk, 0).unwrap()[2] + FRAC_PI_2).abs() < 1e-9);
    }
}

fn report(folder: &Folder) -> Value {
    serde_json::from_str(&folder.read("lab/results/report.json")).unwrap()
}

#[test]
fn a_file_beside_the_config_gives_results_that_only_resume_may_add_to() {
    let folder = lab("path = 'shot.npy'", PHASE);
    assert_eq!(folder.run(&RUN).ends(0, &["3 chunks, 3 results", "real time"]).stdout, "");
    assert_eq!(
        folder.names("lab/results/phase")[1..],
        ["000000.npy", "000001.npy", "000002.npy", "axis.npy", "pairs.npy"]
    );
    folder.run(&RUN).ends(1, &["--resume"]);
    std::fs::remove_file(folder.path("lab/results/phase/000001.npy")).unwrap();
    folder.run(&[RUN[0], RUN[1], "--resume", "--threads", "1"]).ends(0, &["1 result, 2 stored already"]);
    assert_phase(&folder, &[0, 1, 2]);
}

#[test]
fn a_table_a_query_and_standard_input_give_the_same() {
    let folder = lab("path = 'shot.csv'", &PHASE.replace("cmp_channels = 1", "cmp_channels = 'right'"));
    folder.run(&RUN).ends(0, &["not channels: label"]);
    assert_phase(&folder, &[0, 1, 2]);

    let folder = lab(r#"path = "SELECT \"left\", 2 * \"right\" FROM 'shot.csv' LIMIT 43""#, PHASE);
    folder.run(&RUN).ends(0, &["the last 3 samples"]);
    assert_phase(&folder, &[0, 1]);

    let (folder, (stream, end)) = (lab("path = '-'", PHASE), ipc(50));
    folder.run_with_stdin(&RUN, [stream, end].concat()).ok();
    assert_phase(&folder, &[0, 1, 2]);
}

#[test]
fn files_are_one_signal_in_the_order_of_their_names_and_a_late_float_fits() {
    let config = "source = { path = 'parts/*.csv', sample_rate = 1, chunk_size = 100000 }
        task = [{ kernel = 'stats' }]
        storage = { backend = 'parquet' }";
    let part = |from: usize| "v\n".to_owned() + &lines(100_000, |index| (from + index).to_string());
    let last = "v\n".to_owned() + &lines(50_000, |_| "1000000".into()) + "0.5\n";
    let folder = Folder::with([
        ("a.toml", config.into()),
        ("parts/a.csv", part(0)),
        ("parts/b.csv", part(100_000)),
        ("parts/c.csv", last),
    ]);
    folder.run(&["run", "a.toml"]).ok();
    assert_eq!(
        folder.sql("SELECT chunk, min, max FROM 'results/stats' ORDER BY chunk"),
        "chunk,min,max\n0,0.0,99999.0\n1,100000.0,199999.0\n2,0.5,1000000.0\n"
    );
}

#[test]
fn send_replays_a_file_or_a_table_and_can_keep_to_real_time() {
    for file in ["lab/shot.npy", "lab/shot.csv"] {
        let folder = lab(LISTEN, PHASE);
        let ((run, address), started) = (listen(&folder), Instant::now());
        folder.run(&["send", file, "--to", &address, "--realtime"]).ends(0, &["2 channels of 50 samples"]);
        assert!(started.elapsed() >= Duration::from_millis(500));
        run.wait().ok();
        assert_phase(&folder, &[0, 1, 2]);
    }
}

#[test]
fn a_cut_connection_is_an_error_that_keeps_what_was_stored() {
    let folder = lab(LISTEN, PHASE);
    let (run, address) = listen(&folder);
    TcpStream::connect(address).unwrap().write_all(&ipc(50).0).unwrap();
    run.wait().ends(1, &["cut", "50 samples had arrived"]);
    assert_phase(&folder, &[0, 1]);
    assert_eq!(report(&folder)["complete"], json!(false));
}

const TOKEN: &str = "CHUNKMILL_TOKEN";
const SECRET: &str = "5f0c1d7e9a2b4c68";
const LISTEN_EVERYWHERE: &str = "listen = '0.0.0.0:0'";

/// The run, and the loopback address of its port.
fn listen_with_token(folder: &Folder, token: &str) -> (Running, String) {
    let mut run = Running::start(folder.command(&RUN).env(TOKEN, token));
    let address = format!("127.0.0.1:{}", run.stderr_line().rsplit_once(':').unwrap().1);
    (run, address)
}

fn send_with_token(folder: &Folder, address: &str, token: &str) -> Ran {
    finish(folder.command(&["send", "lab/shot.npy", "--to", address]).env(TOKEN, token))
}

#[test]
fn a_port_beyond_loopback_needs_a_token_or_a_list() {
    let folder = lab(LISTEN_EVERYWHERE, PHASE);
    for token in ["", "too short"] {
        let mut run = Running::start(folder.command(&RUN).env(TOKEN, token));
        let complaint = run.stderr_line();
        assert!(complaint.contains("`allow`") && complaint.contains(TOKEN), "{complaint}");
        run.wait().ends(2, &[]);
    }
    assert!(!folder.path("lab/results").exists());
}

#[test]
fn a_port_with_a_token_waits_for_the_sender_that_has_it() {
    let folder = lab(LISTEN_EVERYWHERE, PHASE);
    let (run, address) = listen_with_token(&folder, SECRET);
    let _silent = TcpStream::connect(&address).unwrap();
    let mut unfinished = TcpStream::connect(&address).unwrap();
    unfinished.write_all(b"?half an answer").unwrap();
    send_with_token(&folder, &address, "").ends(1, &["refuses this sender: it has no CHUNKMILL_TOKEN"]);
    send_with_token(&folder, &address, "wrong").ends(1, &["it has another CHUNKMILL_TOKEN"]);
    send_with_token(&folder, &address, SECRET).ends(0, &["50 samples"]);
    run.wait().ends(0, &["refused a sender at 127.0.0.1: it has no", "it has another"]);
    assert_phase(&folder, &[0, 1, 2]);
}

#[test]
fn a_list_of_senders_takes_the_place_of_a_token() {
    let folder = lab(&format!("{LISTEN_EVERYWHERE}, allow = ['192.0.2.7', '2001:db8::/32']"), PHASE);
    let (_run, address) = listen_with_token(&folder, SECRET);
    for token in ["", SECRET] {
        send_with_token(&folder, &address, token).ends(1, &["its address is not in `allow`"]);
    }

    for (source, token) in
        [(format!("{LISTEN_EVERYWHERE}, allow = ['127.0.0.0/8']"), ""), (LISTEN.into(), SECRET)]
    {
        let folder = lab(&source, PHASE);
        let (run, address) = listen_with_token(&folder, token);
        let (stream, end) = ipc(50);
        TcpStream::connect(address).unwrap().write_all(&[stream, end].concat()).unwrap();
        run.wait().ok();
        assert_phase(&folder, &[0, 1, 2]);
    }
}

#[test]
fn a_list_of_senders_is_checked_with_the_config() {
    for (source, complaint) in [
        ("listen = '127.0.0.1:0', allow = ['lab-pc']", ":1:45: `lab-pc` is not an address"),
        ("listen = '127.0.0.1:0', allow = []", "allow lists no sender"),
        ("path = 'shot.npy', allow = ['10.0.0.7']", "allow applies only with `listen`"),
    ] {
        lab(source, PHASE).run(&RUN).ends(2, &[complaint]);
    }
}

/// Loopback cannot lose a machine, so this reads the kernel's timer, whose kind 2 is the keepalive.
#[cfg(target_os = "linux")]
#[test]
fn a_silent_sender_is_probed() {
    let folder = lab(LISTEN, PHASE);
    let (_run, address) = listen(&folder);
    let mut sender = TcpStream::connect(address).unwrap();
    sender.write_all(&ipc(50).0).unwrap();
    wait_until(|| folder.path("lab/results/phase/000001.npy").exists());
    let [theirs, ours] =
        [sender.peer_addr(), sender.local_addr()].map(|end| format!(":{:04X}", end.unwrap().port()));
    wait_until(|| {
        std::fs::read_to_string("/proc/net/tcp").unwrap().lines().any(|line| {
            let fields: Vec<_> = line.split_whitespace().collect();
            fields[1].ends_with(&theirs) && fields[2].ends_with(&ours) && fields[5].starts_with("02:")
        })
    });
}

#[test]
fn ctrl_c_ends_the_wait_for_a_sender_and_drains_a_stream() {
    let folder = lab(LISTEN, PHASE);
    let (run, _) = listen(&folder);
    run.signal(Signal::SIGINT);
    run.wait().ends(130, &[]);

    let (run, address) = listen(&folder);
    let mut sender = TcpStream::connect(address).unwrap();
    sender.write_all(&ipc(50).0).unwrap();
    wait_until(|| folder.path("lab/results/phase/000001.npy").exists());
    run.signal(Signal::SIGINT);
    run.wait().ends(130, &["2 chunks", "--resume"]);
    assert_phase(&folder, &[0, 1]);
    assert_eq!(report(&folder)["interrupted"], json!(true));
}

#[test]
fn a_failing_kernel_is_named_with_its_chunk_and_the_others_go_on() {
    let tasks =
        PHASE.replace("1 }]", "1 }, { name = 'bad', kernel = 'command', params.command = ['false'] }]");
    let folder = lab("path = 'shot.npy'", &tasks);
    folder.run(&RUN).ends(1, &["task `bad`, chunk 0", "task `bad`, chunk 2", "3 results, 3 failed"]);
    assert_phase(&folder, &[0, 1, 2]);
}

#[test]
fn dropped_chunks_are_named() {
    let waits = "task = [{ kernel = 'command', params.command = ['sh', '-c', 'until [ -e go ]; do sleep 0.05; done; exec cat'] }]";
    let folder = lab("path = '-', on_overload = 'drop', queue = 1", waits);
    let mut run = Running::start(&mut folder.command(&RUN));
    // The second batch is more than a pipe holds, so its write ends only after the first has been cut into chunks.
    let ((first, end), (second, _)) = (ipc(100), ipc(20_000));
    let mut stdin = run.stdin();
    stdin.write_all(&[&first, &second[ipc_schema_length(&second)..], &end].concat()).unwrap();
    folder.write("lab/go", "");
    run.wait().ends(0, &["the queue was full", "chunks: 1-"]);
    assert_eq!(report(&folder)["dropped"][0]["start"], json!(1));
}

fn ipc_schema_length(stream: &[u8]) -> usize {
    8 + u32::from_le_bytes(stream[4..8].try_into().unwrap()) as usize
}

#[test]
fn a_mistake_in_the_config_is_a_usage_error_with_its_place() {
    let folder = lab("path = 'shot.csv'", &PHASE.replace("cmp_channels = 1", "cmp_channels = 'rihgt'"));
    folder.run(&RUN).ends(2, &["analysis.toml:3:", "did you mean `right`"]);
    assert!(!folder.path("lab/results").exists());
    lab("path = 'gone.csv'", PHASE).run(&RUN).ends(1, &["lab/gone.csv"]);
}

#[test]
fn parquet_results_answer_queries() {
    let folder = lab("path = 'shot.npy'", &format!("{PHASE}\nstorage = {{ backend = 'parquet' }}"));
    folder.run(&RUN).ok();
    let query = format!(
        "SELECT time, round(value / {PI}, 6) AS turn FROM 'lab/results/phase'
         WHERE ref_channel = 0 AND cmp_channel = 1 AND frequency = 25 ORDER BY time"
    );
    assert_eq!(folder.sql(&query), "time,turn\n0.0,-0.5\n0.2,-0.5\n0.4,-0.5\n");
}

#[test]
fn a_plot_shows_values_and_gaps_and_keeps_names_as_text() {
    let tasks = "preprocess = [{ step = 'stft', nfft = 8 }]
        task = [{ kernel = 'coherence' }, { kernel = 'cross_phase' }, { kernel = 'stats' }]";
    let folder = lab("path = 'shot.csv'", tasks);
    folder.write("lab/shot.csv", csv(60).replace("left", "<b>&"));
    folder.run(&RUN).ok();
    let plot =
        |task: &str, flags: &[&str]| folder.run(&[&["plot", &format!("lab/results/{task}")], flags].concat());
    let count = |svg: &str, colour: &str| svg.matches(&format!("fill=\"#{colour}\"")).count();

    plot("coherence", &["--pair", "right,0", "-o", "whole.svg"]).ok();
    let whole = folder.read("whole.svg");
    assert!(whole.contains("channels &lt;b&gt;&amp; and right") && whole.contains("frequency (Hz)"));
    std::fs::remove_file(folder.path("lab/results/coherence/000001.npy")).unwrap();
    let with_gap = plot("coherence", &["--pair", "0,1"]).ok();
    // The tone and its two neighbours are fully coherent.
    assert!(count(&whole, "FDE725") - count(&with_gap, "FDE725") >= 3);
    assert!(count(&with_gap, "BEBEBE") >= count(&whole, "BEBEBE") + 3);

    plot("coherence", &[]).ends(2, &["0,0 0,1 1,1"]);
    plot("coherence", &["--pair", "0,7"]).ends(2, &["no pair 0,7"]);
    plot("coherence", &["--pair", "0,1", "-o", "a.png"]).ends(2, &[".svg"]);
    plot("cross_phase", &["--pair", "1,0"]).ends(2, &["--pair 0,1"]);
    plot("stats", &[]).ends(2, &["no pairs"]);
    plot("", &[]).ends(1, &["coherence, cross_phase, stats"]);
}

#[test]
fn the_measures_of_segments_have_plots_and_columns() {
    let tasks = "preprocess = [{ step = 'stft', nfft = 8 }]
        task = [{ kernel = 'power_spectrum' }, { kernel = 'spectrogram' }, { kernel = 'bicoherence' }, { kernel = 'skw' }]
        storage = { backend = 'parquet' }";
    let folder = lab("path = 'shot.csv'", tasks);
    folder.run(&RUN).ends(0, &["the last chunk, 2, has 1 segment where the others have 4"]);
    let plot =
        |task: &str, flags: &[&str]| folder.run(&[&["plot", &format!("lab/results/{task}")], flags].concat());
    for (task, flags, labels) in [
        ("power_spectrum", ["--channel", "right"], ["channel right", "time (s)"]),
        ("spectrogram", ["--channel", "0"], ["channel left", "time (s)"]),
        ("bicoherence", ["--pair", "0,1"], ["f1 (Hz)", "f2 (Hz)"]),
        ("skw", ["--pair", "0,1"], ["wavenumber (rad)", "frequency (Hz)"]),
    ] {
        let svg = plot(task, &flags).ok();
        assert!(labels.iter().all(|label| svg.contains(label)), "{task}");
    }
    let cells =
        |chunks| plot("spectrogram", &["--channel", "0", "--chunks", chunks]).ok().matches("<rect").count();
    assert_eq!(cells("0-1") - cells("1"), 4 * 5);
    plot("spectrogram", &[]).ends(2, &["choose a --channel: left right"]);
    plot("skw", &["--channel", "0"]).ends(2, &["choose a --pair"]);

    let peak = "SELECT round(wavenumber / pi(), 6) AS k, frequency FROM 'lab/results/skw'
                WHERE ref_channel = 0 AND cmp_channel = 1 ORDER BY value DESC LIMIT 1";
    assert_eq!(folder.sql(peak), "k,frequency\n0.5,25.0\n");
}

#[test]
fn a_time_column_and_a_nan_are_named() {
    let folder = lab("path = 'shot.csv'", PHASE);
    let row = |index| format!("{},{},{}", index as f64 / 100.0, sample(0, index), sample(1, index));
    folder.write(
        "lab/shot.csv",
        format!("time,left,right\n{}0.4,NaN,0\n{}", lines(40, row), lines(9, |it| row(it + 41))),
    );
    folder
        .run(&RUN)
        .ends(0, &["`time` counts the time", "NaN or infinite samples in chunk 2 of channel left"]);
    let stored = StoredTask::open(folder.path("lab/results/phase")).unwrap();
    assert!((stored.row(1, 0).unwrap()[2] + FRAC_PI_2).abs() < 1e-9);
}

#[test]
fn each_shot_of_a_glob_runs_though_one_is_broken() {
    let folder = lab("path = 'unused.npy'", PHASE);
    [("1", npy(50)), ("2", b"broken".into()), ("3", npy(20))]
        .iter()
        .for_each(|(it, bytes)| folder.write(&format!("lab/all/{it}.npy"), bytes));
    folder.run(&[RUN[0], RUN[1], "--set", "source.path=all/*.npy"]).ends(1, &["1 of 3 shots failed: 2"]);
    let chunks =
        |shot| StoredTask::open(folder.path(&format!("lab/results/{shot}/phase"))).unwrap().chunks().len();
    assert_eq!([1, 3].map(chunks), [3, 1]);
    folder
        .run(&[RUN[0], RUN[1], "--set", "source.chunk_size=big"])
        .ends(2, &["--set source.chunk_size=big: "]);
}

#[test]
fn the_example_runs_a_config_with_kernels_and_a_backend_of_its_own() {
    let rest =
        "task = [{ kernel = 'crossings', params.level = 0.5 }, { kernel = 'clipping', params.level = 9 }]
        storage = { backend = 'log', path = 'results.log' }";
    let folder = lab("path = 'shot.csv'", rest);
    folder.write("lab/shot.csv", csv(39) + "x,0,-9\n");
    assert_eq!(receive_loop::run(&folder.path("lab/analysis.toml")).unwrap().succeeded, 4);
    let log = folder.read("lab/results.log");
    let mut logged: Vec<_> = log.lines().collect();
    logged.sort_unstable();
    assert_eq!(
        logged,
        [
            "clipping at 0.2 s: [0.0, 1.0]",
            "crossings at 0 s: [20.0, 25.0]",
            "crossings at 0.2 s: [20.0, 25.0]"
        ]
    );
}
