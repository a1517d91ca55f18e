//! `chunkmill worker`

use std::path::PathBuf;
use std::sync::Arc;

use chunkmill::cluster::{Options, Worker};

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
    /// Run the Python functions of any client that has the token, with this interpreter [default: the one beside this program, or python3]
    #[arg(long, value_name = "PYTHON", num_args = 0..=1)]
    allow_python: Option<Option<PathBuf>>,
    #[command(flatten)]
    resources: ResourceArgs,
}

pub fn run(args: Args) -> Result<(), Failure> {
    args.resources.tune_allocator();
    let options = args.resources.for_cluster(cluster::options().bind(args.bind));
    // A wheel puts this program beside the interpreter that has the package.
    let beside =
        || std::env::current_exe().ok().map(|own| own.with_file_name("python3")).filter(|it| it.exists());
    let python = args.allow_python.map(|given| given.or_else(beside).unwrap_or_else(|| "python3".into()));
    let options = python.into_iter().fold(options, Options::allow_python);
    let worker = Arc::new(Worker::start(&args.cluster, &options)?);
    let running = Arc::downgrade(&worker);
    interrupt::on_interrupt(move || running.upgrade().iter().for_each(|worker| worker.stop()));
    let threads = counted(worker.threads() as u64, "thread");
    say(&format!("worker listening on {} with {threads}", worker.address()));
    Ok(worker.wait()?)
}
