//! Channel load on a cluster, through the library.

#[path = "../../../examples/distributed_load.rs"]
#[allow(dead_code, reason = "its main only passes arguments to run")]
mod distributed_load;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use chunkmill::cluster::{Cluster, Loader, Options, Scheduler, Worker};
use chunkmill::flow::{BoxError, Sender};

use crate::harness::{Folder, gzip, lines};
use crate::running::wait_until;

/// Leaves a file for each input that it is given, and sends a thousand items.
const COUNT: Loader<PathBuf, u32, (u32, u32)> = Loader::new("count", |marks, input, out| {
    fs::write(marks.join(input.to_string()), "")?;
    (0..1000).try_for_each(|item| out.send((input, item))).map_err(BoxError::from)
});

const FAIL: Loader<(), u32, u32> = Loader::new("fail", |(), input, out| match input {
    7 => Err("no luck".into()),
    _ => Ok(out.send(input)?),
});

struct Rig {
    cluster: Cluster,
    workers: Vec<Worker>,
    _scheduler: Scheduler,
    folder: Folder,
}

fn rig(options: Options) -> Rig {
    let folder = Folder::new();
    fs::create_dir(folder.path("marks")).unwrap();
    let options = options.token("8c1f6a0e5b7d4392a6e0c3f1d5b79284").threads(1).tmp_dir(folder.root());
    let scheduler = Scheduler::start(&options.clone().bind("127.0.0.1:0")).unwrap();
    let address = scheduler.address().to_string();
    let workers = (0..2).map(|_| Worker::start(&address, &options).unwrap()).collect();
    Rig { cluster: Cluster::connect(&address, &options).unwrap(), workers, _scheduler: scheduler, folder }
}

#[test]
fn items_arrive_once_and_in_order_though_a_worker_leaves() {
    let mut rig = rig(Options::new().loader(COUNT));
    let mut items = rig.cluster.channel_load(COUNT, &rig.folder.path("marks"), 0..120).map(Result::unwrap);
    let mut all: Vec<_> = items.by_ref().take(10_000).collect();
    rig.workers.pop();
    all.extend(items);
    assert!(all.into_iter().eq((0..120).flat_map(|input| (0..1000).map(move |item| (input, item)))));
}

#[test]
fn take_leaves_most_inputs_unopened() {
    let rig = rig(Options::new().loader(COUNT));
    let items = rig.cluster.channel_load(COUNT, &rig.folder.path("marks"), 0..);
    assert_eq!(rig.folder.names("marks").len(), 0);
    assert_eq!(items.take(10_000).map(Result::unwrap).count(), 10_000);
    drop((rig.cluster, rig.workers));
    assert!((10..60).contains(&rig.folder.names("marks").len()));
}

#[test]
fn closing_the_cluster_stops_a_running_loader() {
    static IS_RUNNING: AtomicBool = AtomicBool::new(false);
    const ENDLESS: Loader<(), (), ()> = Loader::new("endless", |(), (), out: &Sender<()>| {
        IS_RUNNING.store(true, SeqCst);
        while out.send(()).is_ok() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        IS_RUNNING.store(false, SeqCst);
        Ok(())
    });
    let rig = rig(Options::new().loader(ENDLESS));
    let mut items = rig.cluster.channel_load(ENDLESS, &(), [()]);
    let reader = std::thread::spawn(move || items.next().unwrap().unwrap_err().to_string());
    wait_until(|| IS_RUNNING.load(SeqCst));
    drop(rig.cluster);
    wait_until(|| !IS_RUNNING.load(SeqCst));
    assert!(reader.join().unwrap().contains("closed"));
}

#[test]
fn an_error_is_the_last_item_and_names_the_worker_and_the_input() {
    let rig = rig(Options::new().loader(FAIL));
    let last = rig.cluster.channel_load(FAIL, &(), 0..100).last().unwrap().unwrap_err().to_string();
    assert!(last.starts_with("worker 127.0.0.1:") && last.ends_with("7: no luck"), "{last}");
    let unknown = rig.cluster.channel_load(COUNT, &PathBuf::new(), [1]).next().unwrap().unwrap_err();
    assert!(unknown.to_string().contains("no loader named 'count'"), "{unknown}");
}

#[test]
fn the_example_serves_as_its_own_workers() {
    let options = Options::new().worker_args(["--exact", std::thread::current().name().unwrap()]);
    // A worker gets no further than this call, and any other process is told how to use the example.
    assert!(distributed_load::run(&[], options.clone(), &mut Vec::new()).is_err());

    let folder = Folder::new();
    for file in 0..40 {
        let record = |row| format!(r#"{{"quality":0.{},"id":{}}}"#, row % 10, file * 3000 + row);
        folder.write(&format!("{file:02}.jsonl.gz"), gzip(lines(3000, record)));
    }
    folder.write("40.jsonl.gz", "never opened");
    let mut out = Vec::new();
    distributed_load::run(&["local:2", folder.path("*.gz").to_str().unwrap()], options, &mut out).unwrap();
    let records: BTreeSet<_> = str::from_utf8(&out).unwrap().lines().collect();
    assert_eq!(records.len(), 10_000);
    assert!(records.iter().all(|record| *record > r#"{"quality":0.6"#));
}
