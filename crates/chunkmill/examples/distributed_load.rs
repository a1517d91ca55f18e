//! Prints the first 10,000 records with `quality > 0.5` from JSON Lines files, which the workers of a cluster read.
//!
//! `cargo run --release --example distributed_load -- local:3 'logs/*.jsonl.gz'`
//!
//! On several machines, start `chunkmill scheduler`, run this program with `--work-for SCHEDULER BIND` on each, and
//! pass the scheduler's address in place of `local:3`.

use std::io::{self, BufRead, BufWriter, Write};
use std::path::{self, PathBuf};

use chunkmill::cluster::{Cluster, Loader, Options, Worker};
use chunkmill::files;
use chunkmill::flow::{BoxError, Sender};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Record {
    quality: Option<f64>,
    #[serde(flatten)]
    rest: serde_json::Map<String, serde_json::Value>,
}

const GOOD_RECORDS: Loader<f64, PathBuf, Record> = Loader::new("good records", good_records);

/// Runs on the workers, so only the records that pass cross the network.
fn good_records(least: &f64, path: PathBuf, channel: &Sender<Record>) -> Result<(), BoxError> {
    for (number, line) in (1u64..).zip(files::open(path)?.lines()) {
        let line = line?;
        if line.trim().is_empty() {
            continue;
        }
        let record: Record =
            serde_json::from_str(&line).map_err(|error| format!("line {number}: {error}"))?;
        if record.quality.is_some_and(|quality| quality > *least) {
            channel.send(record)?;
        }
    }
    Ok(())
}

pub(crate) fn run(args: &[&str], options: Options, out: &mut impl Write) -> Result<(), BoxError> {
    let options = options.loader(GOOD_RECORDS);
    Worker::serve_if_spawned(&options);
    match *args {
        ["--work-for", scheduler, bind] => Ok(Worker::start(scheduler, &options.bind(bind))?.wait()?),
        [address, pattern] => {
            let paths = files::glob(path::absolute(pattern)?)?;
            let cluster = Cluster::connect(address, &options)?;
            // When `take` has had enough, no further wave of files goes out.
            for record in cluster.channel_load(GOOD_RECORDS, &0.5, paths).take(10_000) {
                writeln!(out, "{}", serde_json::to_string(&record?)?)?;
            }
            Ok(out.flush()?)
        }
        _ => {
            Err("usage: distributed_load CLUSTER GLOB, or distributed_load --work-for SCHEDULER BIND".into())
        }
    }
}

fn main() -> Result<(), String> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    run(&args, Options::new(), &mut BufWriter::new(io::stdout().lock())).map_err(|error| error.to_string())
}
