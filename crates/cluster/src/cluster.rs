//! What a program holds to use a cluster.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chunkmill_table::SessionBuilder;

use crate::client::connection::{Client, WORKER_TIMEOUT};
use crate::error::Result;
use crate::local::LocalCluster;
use crate::options::Options;
use crate::plan::Distributor;
use crate::runtime::{NETWORK_THREADS, Runtime};
use crate::wire::protocol::{DEFAULT_PORT, resolve};

const MIN_PAUSE: Duration = Duration::from_millis(2);

/// A connection to a cluster. Dropping it cancels its jobs, and stops the workers of `local:N`.
pub struct Cluster {
    pub(crate) client: Arc<Client>,
    pub(crate) options: Options,
    runtime: Runtime,
    _local: Option<LocalCluster>,
}

impl Cluster {
    /// Connects to the scheduler at `HOST:PORT`, and waits up to ten seconds for it to have a worker.
    ///
    /// `local:N` starts a scheduler in this process, and this program again for each of N workers: see
    /// [`Worker::serve_if_spawned`](crate::Worker::serve_if_spawned). They share a token made for the purpose.
    pub fn connect(address: &str, options: &Options) -> Result<Self> {
        let runtime = Runtime::start("chunkmill-client", NETWORK_THREADS)?;
        let mut local =
            address.strip_prefix("local:").map(|count| LocalCluster::start(count, options)).transpose()?;
        let (scheduler, credentials) = match &local {
            Some(local) => (local.scheduler.address(), local.credentials.clone()),
            None => (resolve(address, DEFAULT_PORT)?, options.credentials()?),
        };
        let client = Arc::new(Client::new(address, scheduler, credentials, &runtime.handle)?);
        let start = Instant::now();
        loop {
            let asking = client.clone();
            let workers = runtime.wait(async move { asking.status("").await })??.0.workers;
            let is_ready = match &mut local {
                Some(local) => local.is_ready(workers, start.elapsed())?,
                None if workers == 0 && start.elapsed() > WORKER_TIMEOUT => return Err(client.no_workers()),
                None => workers > 0,
            };
            if is_ready {
                return Ok(Self { client, options: options.clone(), runtime, _local: local });
            }
            std::thread::sleep(MIN_PAUSE.max(start.elapsed() / 16));
        }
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

impl Drop for Cluster {
    fn drop(&mut self) {
        let client = self.client.clone();
        _ = self.runtime.wait(async move { client.close().await });
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cluster").field(&self.client).finish()
    }
}
