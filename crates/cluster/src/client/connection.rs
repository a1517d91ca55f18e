//! A client's connection to the scheduler, which all its jobs share.

use std::fmt;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use ballista_core::serde::protobuf::job_status::Status as JobStatus;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::Status;

use crate::error::{Error, Result};
use crate::wire::peers::{Peers, SchedulerClient};
use crate::wire::status::{self, ClusterStatus};
use crate::wire::tls::Credentials;

/// How long a client waits for a worker to join a cluster that has none.
pub const WORKER_TIMEOUT: Duration = Duration::from_secs(10);
/// How long closing waits for the scheduler to hear of the jobs that are given up.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Client {
    /// As the user wrote it.
    address: String,
    pub(super) scheduler: SchedulerClient,
    pub(super) peers: Peers,
    pub(super) network: Handle,
    pub(super) closing: CancellationToken,
    /// Each job's task lives until the scheduler knows that the job is over.
    pub(super) jobs: TaskTracker,
    slots: AtomicUsize,
}

impl Client {
    pub fn new(
        address: &str,
        scheduler: SocketAddr,
        credentials: Credentials,
        network: &Handle,
    ) -> Result<Self> {
        let peers = Peers::new(credentials, network.clone());
        Ok(Self {
            address: address.to_owned(),
            scheduler: peers.scheduler(scheduler)?,
            peers,
            network: network.clone(),
            closing: CancellationToken::new(),
            jobs: TaskTracker::new(),
            slots: AtomicUsize::new(1),
        })
    }

    /// How many tasks the workers run at once, as last heard.
    pub fn slots(&self) -> usize {
        self.slots.load(Relaxed)
    }

    /// Asks about the cluster and about a job, which may be `""`.
    pub async fn status(&self, job: &str) -> Result<(ClusterStatus, Option<JobStatus>)> {
        let ask = async {
            let response = self.scheduler.clone().get_job_status(status::request(job)?).await?;
            Ok((ClusterStatus::of(response.metadata())?, response))
        };
        let (cluster, response) = ask.await.map_err(|status: Status| self.call_error(&status))?;
        self.slots.store(cluster.slots.max(1), Relaxed);
        self.peers.update_lost(response.metadata());
        Ok((cluster, response.into_inner().status.and_then(|job| job.status)))
    }

    /// Cancels all jobs, and waits a little for the scheduler to hear of that.
    pub async fn close(&self) {
        self.closing.cancel();
        self.jobs.close();
        _ = tokio::time::timeout(CLOSE_TIMEOUT, self.jobs.wait()).await;
    }

    pub fn no_workers(&self) -> Error {
        Error::NoWorkers { address: self.address.clone() }
    }

    pub(super) fn call_error(&self, status: &Status) -> Error {
        self.peers.call_error(&self.address, status)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}
