use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, RwLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use chunkmill_flow::Pool;
use chunkmill_tasks::{
    BoxError, ChunkMeta, Completion, Executor, Job, Layout, Mode, Monitor, Output, Registry, Result, Rows,
    Source, Storage, Task, TaskInfo,
};

use crate::lab::{Lab, SOURCE, STATS, assert_fails, incomplete, noise, pool};

const OWN: &str = "[[task]]\nkernel = 'own'\n";

fn own(dispatch: impl Fn(&Job) -> Result<(), BoxError> + Clone + Send + Sync + 'static) -> Registry {
    Registry::new()
        .kernel("own", move |_| Ok(Task::with_dispatch(Layout::new(Rows::Channels), dispatch.clone())))
}

/// A kernel that waits for as long as the test holds the lock for writing.
fn gated() -> (Arc<RwLock<()>>, Registry) {
    let gate = Arc::new(RwLock::new(()));
    let inner = gate.clone();
    (gate, own(move |_| inner.read().map(drop).map_err(|_| "the test failed".into())))
}

fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "timed out");
        thread::sleep(Duration::from_millis(2));
    }
}

/// One channel, whose chunks a closure makes.
struct Instrument<F>([String; 1], F);

fn instrument(read: impl FnMut(usize) -> Vec<f64> + Send + 'static) -> Box<dyn Source> {
    Box::new(Instrument(["probe".into()], read))
}

impl<F: FnMut(usize) -> Vec<f64> + Send + 'static> Source for Instrument<F> {
    fn name(&self) -> &str {
        "instrument"
    }

    fn channels(&self) -> &[String] {
        &self.0
    }

    fn read(&mut self, samples: usize) -> Result<Vec<f64>> {
        Ok(self.1(samples))
    }
}

#[test]
fn a_full_queue_holds_back_an_endless_source_and_a_stop_drains_it() {
    let (lab, monitor, (gate, registry)) = (Lab::new(&noise(1, 1)), Monitor::new(), gated());
    let reads = Arc::new(AtomicUsize::new(0));
    let counter = reads.clone();
    let source = instrument(move |samples| vec![counter.fetch_add(1, Ordering::SeqCst) as f64; samples]);
    let analysis = lab.analysis(&format!("{SOURCE}queue = 3\n{OWN}"), &registry);
    let report = thread::scope(|scope| {
        let closed = gate.write().unwrap();
        let run = scope.spawn(|| analysis.run(source, &pool(), &monitor));
        // Three are queued, one waits for room, and one waits to be handed over.
        wait_until(|| reads.load(Ordering::SeqCst) == 5 && monitor.progress().chunks == 4);
        thread::sleep(Duration::from_millis(100));
        assert_eq!((reads.load(Ordering::SeqCst), monitor.progress().queued), (5, 3));
        monitor.stop();
        drop(closed);
        run.join().unwrap().unwrap()
    });
    assert_eq!((report.chunks, report.succeeded, report.interrupted), (4, 4, true));
    assert_eq!(lab.json("results/report.json")["complete"], false);
}

#[test]
fn a_stop_does_not_wait_for_a_silent_source() {
    let (lab, monitor) = (Lab::new(&noise(1, 1)), Monitor::new());
    let (chunks, received) = mpsc::channel();
    chunks.send(vec![1.0; 100]).unwrap();
    let config = format!("{SOURCE}{STATS}");
    let analysis = lab.analysis(&config, &Registry::new());
    let source = instrument(move |_| received.recv().unwrap_or_default());
    thread::scope(|scope| {
        let run = scope.spawn(|| analysis.run(source, &pool(), &monitor));
        wait_until(|| monitor.progress().chunks == 1);
        monitor.stop();
        assert_eq!(run.join().unwrap().unwrap().succeeded, 1);
    });
    // The blocked reader does not keep the folder locked.
    lab.save(&[vec![1.0; 200]]);
    assert_fails(lab.resume(&config), "another set of channels");
}

#[test]
fn overload_drops_whole_chunks_and_records_which() {
    let (lab, monitor, (gate, registry)) = (Lab::new(&noise(1, 1000)), Monitor::new(), gated());
    let analysis = lab.analysis(&format!("{SOURCE}queue = 2\non_overload = 'drop'\n{OWN}{STATS}"), &registry);
    let report = thread::scope(|scope| {
        let closed = gate.write().unwrap();
        let run = scope.spawn(|| analysis.run(lab.source(), &pool(), &monitor));
        wait_until(|| monitor.progress().dropped == 8);
        drop(closed);
        run.join().unwrap().unwrap()
    });
    assert_eq!((report.chunks, report.succeeded, report.is_complete()), (10, 4, false));
    assert_eq!(lab.json("results/report.json")["dropped"], serde_json::json!([{"start": 2, "end": 10}]));
}

#[test]
fn failures_name_their_task_and_chunk_and_spare_the_rest() {
    let lab = Lab::new(&noise(2, 500));
    let registry = own(|job| match job.chunk.meta().index {
        1 => Err("no good".into()),
        2 => panic!("worse"),
        3 => job.store(&Output::new(1, vec![0.0; 3])?),
        _ => job.store(&Output::new(1, vec![0.0; 2])?),
    });
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let monitor = Monitor::new().on_failure(move |failure| log.lock().unwrap().push(failure.to_string()));
    let analysis = lab.analysis(&format!("{SOURCE}{OWN}{STATS}"), &registry);
    let report = incomplete(analysis.run(lab.source(), &Pool::serial(), &monitor));
    assert_eq!((report.succeeded, report.failed), (7, 3));
    let expected = [
        "task `own`, chunk 1: no good",
        "task `own`, chunk 2: panicked: worse",
        "task `own`, chunk 3: the result has shape (3, 1), but its layout has (2, 1)",
    ];
    assert_eq!(*seen.lock().unwrap(), expected);
    assert_eq!(lab.json("results/report.json")["failures"][0]["message"], "no good");
    assert!(lab.path("results/own/000004.npy").exists() && !lab.path("results/own/000003.npy").exists());
}

#[test]
fn work_that_an_executor_loses_is_a_failure() {
    struct Forgetful;
    impl Executor for Forgetful {
        fn submit(&self, _: Box<dyn FnOnce() + Send>) -> Completion {
            Box::pin(async { Ok(()) })
        }

        fn concurrency(&self) -> usize {
            1
        }
    }
    let lab = Lab::new(&noise(1, 900));
    let analysis = lab.analysis(&format!("{SOURCE}{STATS}"), &Registry::new());
    assert_eq!(incomplete(analysis.run(lab.source(), &Forgetful, &Monitor::new())).failed, 9);
}

#[test]
fn a_source_that_panics_is_an_error() {
    let lab = Lab::new(&noise(1, 1));
    let analysis = lab.analysis(&format!("{SOURCE}{STATS}"), &Registry::new());
    assert_fails(analysis.run(instrument(|_| panic!("unplugged")), &pool(), &Monitor::new()), "unplugged");
}

#[test]
fn own_kernels_and_backends_get_their_params_and_the_metadata() {
    #[derive(serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Params {
        gain: f64,
    }
    struct Memory(mpsc::Sender<(f64, f64)>);
    impl Storage for Memory {
        fn store(&self, _: &TaskInfo, chunk: &ChunkMeta, output: &Output) -> Result<(), BoxError> {
            if chunk.short {
                Err("full".into())
            } else {
                Ok(self.0.send((chunk.start_time, output.values()[0]))?)
            }
        }
    }
    let (results, stored) = mpsc::channel();
    let registry =
        Registry::new().backend("memory", move |_| Ok(Memory(results.clone()))).kernel("own", |setup| {
            let Params { gain } = setup.params()?;
            Ok(Task::with_dispatch(Layout::new(Rows::Free), move |job| {
                job.store(&Output::new(1, vec![gain * job.chunk.channel(0)[0]])?)
            }))
        });
    let lab = Lab::new(&[(0..250).map(f64::from).collect()]);
    let config = format!("{SOURCE}start_time = -0.1\n{OWN}params.gain = 2\n[storage]\nbackend = 'memory'");
    let report = incomplete(lab.run_with(&config, &registry, Mode::Fresh));
    assert_eq!(report.failures[0].to_string(), "task `own`, chunk 2: not stored: full");
    let mut stored: Vec<_> = stored.try_iter().collect();
    stored.sort_by(|a, b| a.0.total_cmp(&b.0));
    assert_eq!(stored, [(-0.1, 0.0), (0.0, 200.0)]);

    let misspelt = lab.run_with(&config.replace("gain", "gian"), &registry, Mode::Fresh);
    assert_fails(misspelt, ":8:8: unknown key `gian`; did you mean `gain`?");
}
