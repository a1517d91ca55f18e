//! A worker: it asks the scheduler for tasks (`poll`), runs them (`task`), and serves the rows that they wrote.

mod folder;
mod outlet;
mod poll;
mod task;

use std::fmt;
use std::net::{SocketAddr, UdpSocket};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};

use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_executor::flight_service::BallistaFlightService;
use chunkmill_table::remote::Engine;
use folder::WorkFolder;
pub(crate) use poll::name_of;
use task::Runner;
use tokio::sync::Notify;
use tower::Service;

use crate::access::{self, MESSAGE_BYTES};
use crate::client::Orders;
use crate::peers::Peers;
use crate::threads::{self, Threads};
use crate::{Error, Options, Result, lock, scheduler};

/// Runs a cluster's tasks until it is stopped or dropped.
///
/// It waits for a scheduler that is not there yet, and outlives one that is restarted.
pub struct Worker {
    address: SocketAddr,
    runner: Arc<Runner>,
    stop: Arc<Notify>,
    outcome: Mutex<Receiver<Result<()>>>,
    _threads: [Threads; 2],
    _folder: WorkFolder,
}

impl Worker {
    /// Starts to work, on threads of its own, for the scheduler at `HOST:PORT`.
    pub fn start(scheduler: &str, options: &Options) -> Result<Self> {
        Self::start_among(1, scheduler, options)
    }

    /// If `local:N` started this process, works until its client ends, and exits. Otherwise returns at once.
    ///
    /// A program that connects to `local:N` calls this first thing, with all its loaders in `options`.
    pub fn serve_if_spawned(options: &Options) {
        let Some(orders) = Orders::received() else { return };
        let serve = || {
            let worker = Self::start_among(orders.workers, &orders.scheduler, &orders.apply(options))?;
            let stop = worker.stop.clone();
            // The client holds the other end, so this ends however the client does.
            std::thread::spawn(move || {
                _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
                stop.notify_one();
            });
            worker.wait()
        };
        std::process::exit(serve().map_or_else(|error| orders.report(&error), |()| 0));
    }

    fn start_among(workers: usize, scheduler: &str, options: &Options) -> Result<Self> {
        let scheduler = access::resolve(scheduler, scheduler::DEFAULT_PORT)?;
        let (listener, bound) = options.token.listen(options.bind.as_deref().unwrap_or("127.0.0.1"), 0)?;
        let address = as_others_see_it(bound, scheduler)?;
        let engine = Engine::new(options.threads, options.memory_limit, options.tmp_dir.clone(), workers)?;
        let folder = WorkFolder::create(&options.tmp_dir)?;
        let network = Threads::start("chunkmill-worker", threads::FOR_NETWORK)?;
        let tasks = Threads::start("chunkmill-task", engine.threads())?;
        let peers = Arc::new(Peers::new(options.token.clone(), network.handle.clone()));
        let line = peers.scheduler(scheduler)?;
        let runner = Arc::new(Runner::new(address, engine, folder.path(), peers, &tasks.handle, options)?);

        let _entered = network.handle.enter();
        let rows = FlightServiceServer::new(BallistaFlightService::new(runner.folder.clone()));
        let rows = rows.max_encoding_message_size(MESSAGE_BYTES);
        options.token.clone().serve(listener, move |request| rows.clone().call(request))?;
        let (stop, (sender, outcome)) = (Arc::new(Notify::new()), channel());
        let work = poll::work(runner.clone(), scheduler, line, stop.clone());
        tokio::spawn(async move { drop(sender.send(work.await)) });
        Ok(Self {
            address,
            runner,
            stop,
            outcome: outcome.into(),
            _threads: [tasks, network],
            _folder: folder,
        })
    }

    /// Where clients and other workers fetch its rows. Messages call it by this.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// How many tasks it runs at once.
    pub fn threads(&self) -> usize {
        self.runner.threads()
    }

    /// Leaves the cluster, whose other workers take over its tasks. Does not block.
    pub fn stop(&self) {
        self.stop.notify_one();
    }

    /// Blocks until the worker has been stopped, or the scheduler refuses it.
    pub fn wait(&self) -> Result<()> {
        lock(&self.outcome).recv().unwrap_or(Ok(()))
    }
}

fn as_others_see_it(bound: SocketAddr, scheduler: SocketAddr) -> Result<SocketAddr> {
    if bound.ip().is_loopback() && !scheduler.ip().is_loopback() {
        return Err(Error::Usage(format!(
            "other machines must reach a worker of the cluster at {scheduler}; \
             pass --bind with this machine's address, or --bind 0.0.0.0"
        )));
    }
    if !bound.ip().is_unspecified() {
        return Ok(bound);
    }
    // This sends nothing. It asks the system which of our addresses leads to the scheduler.
    let route =
        UdpSocket::bind((bound.ip(), 0)).and_then(|it| it.connect(scheduler).and_then(|()| it.local_addr()));
    let route = route.map_err(Error::io(format!("find a route to {scheduler}")))?;
    Ok(SocketAddr::new(route.ip(), bound.port()))
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop();
        _ = self.wait();
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Worker").field(&self.address).finish()
    }
}
