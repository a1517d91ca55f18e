//! `chunkmill worker`

use std::sync::Arc;

use chunkmill::cluster::Worker;

use super::args::ResourceArgs;
use super::progress::{counted, say};
use super::{Failure, cluster, interrupt};

/// Run a cluster's tasks on this machine
///
/// It runs one task on each thread, waits for a scheduler that is not there, and may join or leave at any time. It
/// must see the files at the paths where the client does. Rows that pass between tasks are kept in --tmp-dir.
/// It needs the scheduler's token, in CHUNKMILL_TOKEN or in ~/.config/chunkmill/token.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  chunkmill worker --cluster 127.0.0.1:50050 --threads 8 --memory-limit 16GB"
)]
pub struct Args {
    /// The scheduler's address
    #[arg(long, value_name = "HOST:PORT")]
    cluster: String,
    /// Serve rows to clients and other workers here
    #[arg(long, value_name = "HOST[:PORT]", default_value = "127.0.0.1")]
    bind: String,
    #[command(flatten)]
    resources: ResourceArgs,
}

pub fn run(args: Args) -> Result<(), Failure> {
    args.resources.tune_allocator();
    let options = args.resources.for_cluster(cluster::options().bind(args.bind));
    let worker = Arc::new(Worker::start(&args.cluster, &options)?);
    let running = Arc::downgrade(&worker);
    interrupt::on_interrupt(move || running.upgrade().iter().for_each(|worker| worker.stop()));
    let threads = counted(worker.threads() as u64, "thread");
    say(&format!("worker listening on {} with {threads}", worker.address()));
    Ok(worker.wait()?)
}
