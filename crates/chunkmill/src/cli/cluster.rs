//! `--cluster`, and what the commands of a cluster share.

use std::path::Path;

use chunkmill::cluster::{self, Cluster, Options, Worker};
use chunkmill::table::{Session, SessionBuilder};

use super::Failure;
use super::args::{ReadArgs, ResourceArgs};
use super::progress::say;
use super::session::with_session;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Resources")]
pub struct ClusterArgs {
    /// Work on the cluster whose scheduler is at HOST:PORT, or with local:N on N processes started for the purpose
    #[arg(long, value_name = "ADDRESS")]
    pub cluster: Option<String>,
}

impl ClusterArgs {
    /// Runs `work` in a session that is on the cluster, if there is one.
    pub fn with_session<T>(
        &self,
        builder: SessionBuilder,
        resources: &ResourceArgs,
        read: &ReadArgs,
        work: impl FnOnce(&Session) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.attach(builder, resources, None, |builder| with_session(builder, read, work))
    }

    /// Gives `work` a builder that is attached to the cluster, if there is one. The workers of `local:N` may run `python`.
    pub fn attach<T>(
        &self,
        builder: SessionBuilder,
        resources: &ResourceArgs,
        python: Option<&Path>,
        work: impl FnOnce(SessionBuilder) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let Some(address) = &self.cluster else { return work(builder) };
        // A wrong limit is found here once, and not by each worker of `local:N`.
        resources.builder().build()?;
        let cluster = Cluster::connect(
            address,
            &resources.for_cluster(python.into_iter().fold(options(), Options::allow_python)),
        )?;
        work(cluster.attach(builder))
    }
}

/// The settings of every process of a cluster, with all that a worker can be asked to do.
pub fn options() -> Options {
    Options::new().loader(super::run_cluster::CHUNKS).loader(super::run_cluster::PARCELS).on_note(say)
}

/// If `local:N` started this process, works until its client ends, and exits.
pub fn serve_if_spawned() {
    Worker::serve_if_spawned(&options());
}

impl From<cluster::Error> for Failure {
    fn from(error: cluster::Error) -> Self {
        chunkmill::table::Error::from(error).into()
    }
}

/// The failure that `error` means, with what to do about it on the command line.
pub fn failure(error: &cluster::Error) -> Failure {
    use cluster::Error::{NoWorkers, NotDistributable, TmpDir, Unreachable, WorkerOnLoopback};
    let message = match error {
        WorkerOnLoopback { .. } => {
            format!("{error}; pass --bind with this machine's address, or --bind 0.0.0.0")
        }
        Unreachable { .. } => format!("{error}; is `chunkmill scheduler` running there?"),
        NoWorkers { address } => format!("{error}; start one with `chunkmill worker --cluster {address}`"),
        TmpDir { .. } => format!("{error}; make room there, or give the worker another --tmp-dir"),
        NotDistributable => format!("{error}; run it without --cluster"),
        _ => error.to_string(),
    };
    if error.is_usage() { Failure::Usage(message) } else { Failure::Failed(message) }
}
