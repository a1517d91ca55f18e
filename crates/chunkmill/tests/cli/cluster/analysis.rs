//! `run` on a cluster, when a worker is lost.

use std::fs;
use std::io::Write;
use std::sync::Arc;

use chunkmill::table::arrow::array::{ArrayRef, Float64Array, RecordBatch};
use chunkmill::table::arrow::ipc::writer::StreamWriter;
use nix::sys::signal::Signal;

use super::rig::Site;
use crate::running::{Running, wait_until};

const CONFIG: &str = "source = { path = '-', sample_rate = 1000, chunk_size = 100 }
    preprocess = [{ step = 'highpass', cutoff = 50 }, { step = 'command', command = ['cat'] }, { step = 'stft', nfft = 8 }]
    task = [{ kernel = 'coherence' }, { kernel = 'skw' }, { kernel = 'command', params.command = ['cat'] }]";

#[test]
fn a_live_run_loses_no_chunk_with_a_worker() {
    let batch = |chunk: u32| {
        let tone = |step: f64| (100 * chunk..100 * (chunk + 1)).map(move |at| (f64::from(at) * step).sin());
        let column = |step| Arc::new(Float64Array::from_iter_values(tone(step))) as ArrayRef;
        RecordBatch::try_from_iter([("a", column(0.7)), ("b", column(1.9))]).unwrap()
    };
    let mut site = Site::new();
    site.variables.push(("PATH", std::env::var("PATH").unwrap()));
    site.folder.write("a.toml", CONFIG);
    let (scheduler, [lost, _kept]) = site.cluster();
    for (name, flags) in [("here", &[][..]), ("there", &["--cluster", &scheduler.address])] {
        let storage = format!("storage.path={name}");
        let mut run =
            Running::start(&mut site.command(&[&["run", "a.toml", "--set", &storage], flags].concat()));
        let mut stream = StreamWriter::try_new(run.stdin(), &batch(0).schema()).unwrap();
        for chunk in 0..12 {
            stream.write(&batch(chunk)).unwrap();
            stream.get_mut().flush().unwrap();
            if (name, chunk) == ("there", 5) {
                wait_until(|| site.folder.path("there/coherence/000001.npy").exists());
                lost.process.signal(Signal::SIGKILL);
            }
        }
        stream.finish().unwrap();
        run.wait().ends(0, &["12 chunks, 36 results"]);
    }
    for file in ["coherence", "skw", "command"]
        .iter()
        .flat_map(|task| (0..12).map(move |it| format!("{task}/{it:06}.npy")))
    {
        let [here, there] =
            ["here", "there"].map(|name| fs::read(site.folder.path(name).join(&file)).unwrap());
        assert!(here == there, "{file}");
    }
}
