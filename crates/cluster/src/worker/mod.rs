//! A worker: it asks the scheduler for tasks (`poll`), runs them (`task`), and serves the rows that they wrote.

mod folder;
mod output;
mod poll;
mod task;

use std::fmt;
use std::io::{self, Write};
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_executor::flight_service::BallistaFlightService;
use chunkmill_table::remote::Engine;
use folder::WorkFolder;
use parking_lot::Mutex;
use task::Runner;
use tokio_util::sync::CancellationToken;
use tower::Service;

use crate::error::{Error, Result};
use crate::options::Options;
use crate::runtime::{NETWORK_THREADS, Runtime};
use crate::wire::peers::Peers;
use crate::wire::protocol::{DEFAULT_PORT, MESSAGE_BYTES, resolve};
use crate::wire::server::Port;
use crate::wire::spawn::SpawnConfig;
use crate::wire::token::Token;

/// Runs a cluster's tasks until it is stopped or dropped.
///
/// It waits for a scheduler that is not there yet, and outlives one that is restarted.
pub struct Worker {
    address: SocketAddr,
    runner: Arc<Runner>,
    stop: CancellationToken,
    outcome: Mutex<Receiver<Result<()>>>,
    _runtimes: [Runtime; 2],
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
        let Some(SpawnConfig { scheduler, workers, threads, memory_limit, tmp_dir, python }) =
            SpawnConfig::from_env()
        else {
            return;
        };
        let options = Options {
            token: Token::from_env(),
            bind: None,
            threads,
            memory_limit,
            tmp_dir,
            python,
            ..options.clone()
        };
        let outcome = Self::start_among(workers, &scheduler, &options).and_then(|worker| {
            let stop = worker.stop.clone();
            // The client holds the other end, so this ends however the client does.
            std::thread::spawn(move || {
                _ = io::copy(&mut io::stdin(), &mut io::sink());
                stop.cancel();
            });
            worker.wait()
        });
        if let Err(error) = &outcome {
            _ = writeln!(io::stderr(), "a worker of local:{workers} ends: {error}");
        }
        std::process::exit(outcome.is_err().into());
    }

    fn start_among(workers: usize, scheduler: &str, options: &Options) -> Result<Self> {
        let (scheduler, credentials) = (resolve(scheduler, DEFAULT_PORT)?, options.credentials()?);
        let port = Port::open(options.bind.as_deref(), 0, &credentials)?;
        let address = advertised_address(port.address, scheduler)?;
        let engine = Engine::new(options.threads, options.memory_limit, options.tmp_dir.clone(), workers)?;
        let folder = WorkFolder::create(&options.tmp_dir).map_err(|cause| Error::TmpDir {
            worker: address.to_string(),
            folder: options.tmp_dir.clone(),
            cause: cause.to_string(),
        })?;
        let network = Runtime::start("chunkmill-worker", NETWORK_THREADS)?;
        let tasks = Runtime::start("chunkmill-task", engine.threads())?;
        let peers = Arc::new(Peers::new(credentials, network.handle.clone()));
        let client = peers.scheduler(scheduler)?;
        let runner = Arc::new(Runner::new(address, engine, &folder.path(), peers, &tasks.handle, options)?);

        let _entered = network.handle.enter();
        let rows = FlightServiceServer::new(BallistaFlightService::new(runner.folder.clone()));
        let rows = rows.max_encoding_message_size(MESSAGE_BYTES);
        port.serve(move |request| rows.clone().call(request))?;
        let (stop, (sender, outcome)) = (CancellationToken::new(), channel());
        let work = poll::work(runner.clone(), scheduler, client, stop.clone());
        tokio::spawn(async move { drop(sender.send(work.await)) });
        Ok(Self {
            address,
            runner,
            stop,
            outcome: outcome.into(),
            _runtimes: [tasks, network],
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
        self.stop.cancel();
    }

    /// Blocks until the worker has been stopped, or finds that the scheduler has another token or version.
    pub fn wait(&self) -> Result<()> {
        self.outcome.lock().recv().unwrap_or(Ok(()))
    }
}

fn advertised_address(bound: SocketAddr, scheduler: SocketAddr) -> Result<SocketAddr> {
    if bound.ip().is_loopback() && !scheduler.ip().is_loopback() {
        return Err(Error::WorkerOnLoopback { scheduler });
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
