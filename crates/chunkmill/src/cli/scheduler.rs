//! `chunkmill scheduler`

use std::sync::mpsc::channel;

use chunkmill::cluster::Scheduler;

use super::progress::say;
use super::{Failure, cluster, interrupt};

/// Deal the tasks of a cluster's jobs out to its workers
///
/// It reads no data and keeps nothing on disk. Its workers and clients need the same token, which also encrypts
/// all traffic: that in CHUNKMILL_TOKEN, or else that in ~/.config/chunkmill/token, which is made if need be.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  chunkmill scheduler --bind 127.0.0.1:50050")]
pub struct Args {
    /// Listen here; port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50050")]
    bind: String,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let (sender, stopped) = channel();
    interrupt::on_interrupt(move || _ = sender.send(()));
    let scheduler = Scheduler::start(&cluster::options().bind(args.bind))?;
    say(&format!("scheduler listening on {}", scheduler.address()));
    _ = stopped.recv();
    Ok(())
}
