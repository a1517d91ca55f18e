//! A client of a cluster: it runs each `job` and keeps its rows in a `spool`, sends endless work out in `waves`,
//! and may start a `local` cluster of its own.

mod job;
mod local;
mod spool;
mod waves;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use chunkmill_table::SessionBuilder;
pub(crate) use job::{BATCH_ROWS, Job, Share};
use local::Local;
pub(crate) use local::Orders;
pub(crate) use spool::Spool;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::access::{self, Token};
use crate::census::Census;
use crate::peers::{Peers, SchedulerLine};
use crate::plan::Distributor;
use crate::threads::{self, Threads};
use crate::{Error, Options, Result, scheduler};

/// How long a client waits for a worker to join a cluster that has none.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long closing waits for the scheduler to hear of the jobs that are given up.
const FAREWELL: Duration = Duration::from_secs(2);
const MOMENT: Duration = Duration::from_millis(2);

/// A connection to a cluster. Dropping it cancels its jobs, and stops the workers of `local:N`.
pub struct Cluster {
    pub(crate) client: Arc<Client>,
    pub(crate) options: Options,
    _threads: Threads,
    _local: Option<Local>,
}

pub(crate) struct Client {
    /// As the user wrote it.
    address: String,
    line: SchedulerLine,
    peers: Peers,
    pub network: Handle,
    slots: AtomicUsize,
    /// Each job holds a receiver until the scheduler knows that it is over.
    is_closing: watch::Sender<bool>,
}

impl Cluster {
    /// Connects to the scheduler at `HOST:PORT`, and waits up to ten seconds for it to have a worker.
    ///
    /// `local:N` starts a scheduler in this process, and this program again for each of N workers: see
    /// [`Worker::serve_if_spawned`](crate::Worker::serve_if_spawned). They share a token made for the purpose.
    pub fn connect(address: &str, options: &Options) -> Result<Self> {
        let threads = Threads::start("chunkmill-client", threads::FOR_NETWORK)?;
        let mut local =
            address.strip_prefix("local:").map(|count| Local::start(count, options)).transpose()?;
        let (scheduler, token): (_, Token) = match &local {
            Some(local) => local.entrance(),
            None => (access::resolve(address, scheduler::DEFAULT_PORT)?, options.token.clone()),
        };
        let peers = Peers::new(token, threads.handle.clone());
        let client = Arc::new(Client {
            address: address.to_owned(),
            line: peers.scheduler(scheduler)?,
            peers,
            network: threads.handle.clone(),
            slots: AtomicUsize::new(1),
            is_closing: watch::Sender::new(false),
        });
        let start = Instant::now();
        loop {
            let asking = client.clone();
            let workers = threads::wait(&threads.handle, async move { asking.ask("").await })?.0.workers;
            let is_ready = match &mut local {
                Some(local) => local.is_ready(workers, start.elapsed())?,
                None if workers == 0 && start.elapsed() > PATIENCE => return Err(client.no_workers()),
                None => workers > 0,
            };
            if is_ready {
                break;
            }
            std::thread::sleep(MOMENT.max(start.elapsed() / 16));
        }
        Ok(Self { client, options: options.clone(), _threads: threads, _local: local })
    }

    /// Makes the queries of a session run on this cluster, for as long as that is open.
    pub fn attach(&self, session: SessionBuilder) -> SessionBuilder {
        session.remote(Arc::new(Distributor(self.client.clone())))
    }

    /// How many tasks the workers run at once, as last heard.
    pub fn threads(&self) -> usize {
        self.client.slots()
    }
}

impl Client {
    pub fn slots(&self) -> usize {
        self.slots.load(Relaxed)
    }

    async fn ask(&self, job: &str) -> Result<(Census, Option<job::Status>)> {
        let answer = Census::ask(&self.line, job).await.map_err(|it| Error::of_call(&self.address, &it))?;
        self.slots.store(answer.0.slots.max(1), Relaxed);
        Ok(answer)
    }

    fn no_workers(&self) -> Error {
        Error::NoWorkers { address: self.address.clone() }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.client.is_closing.send_replace(true);
        let start = Instant::now();
        while self.client.is_closing.receiver_count() > 0 && start.elapsed() < FAREWELL {
            std::thread::sleep(MOMENT / 4);
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cluster").field(&self.client).finish()
    }
}
