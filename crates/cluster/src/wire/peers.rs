//! Connections to the scheduler, and to the workers that hold shuffled rows.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use async_trait::async_trait;
use ballista_core::client::BallistaClient;
use ballista_core::client_pool::{BallistaClientPool, PooledClient};
use ballista_core::error::Result as BallistaResult;
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::utils::GrpcClientConfig;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{OnceCell, watch};
use tonic::metadata::MetadataMap;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};

use super::protocol::{MESSAGE_BYTES, USER_AGENT_PREFIX, VERSION};
use super::status::lost_workers;
use super::tls::Credentials;
use crate::error::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// A machine that is switched off closes no connection, so silence is probed.
const PROBE_AFTER: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// A stream that nobody reads yet must not use up the room of those that share its connection.
const STREAM_WINDOW_BYTES: u32 = 2 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;

pub type SchedulerClient = SchedulerGrpcClient<Channel>;
type Connections = HashMap<(String, u16), Arc<OnceCell<BallistaClient>>>;

pub struct Peers {
    credentials: Credentials,
    /// Connections live here, where no task keeps a thread from answering their probes.
    network: Handle,
    /// One to each worker, shared by all that read from it.
    connections: Mutex<Connections>,
    lost: watch::Sender<HashSet<String>>,
}

impl Peers {
    pub fn new(credentials: Credentials, network: Handle) -> Self {
        Self { credentials, network, connections: Mutex::default(), lost: watch::Sender::default() }
    }

    /// Connects at the first call, and again after a break.
    pub fn scheduler(&self, address: SocketAddr) -> Result<SchedulerClient> {
        let _entered = self.network.enter();
        let endpoint = Endpoint::from_shared(format!("https://{address}"))
            .and_then(|endpoint| configure(endpoint, &self.credentials))
            .map_err(Error::setup(format!("call {address}")))?;
        let client = SchedulerGrpcClient::new(endpoint.timeout(CALL_TIMEOUT).connect_lazy());
        Ok(client.max_decoding_message_size(MESSAGE_BYTES))
    }

    pub async fn worker(&self, host: &str, port: u16) -> BallistaResult<BallistaClient> {
        let connection = self.connections.lock().entry((host.to_owned(), port)).or_default().clone();
        connection.get_or_try_init(|| self.connect(host.to_owned(), port)).await.cloned()
    }

    async fn connect(&self, host: String, port: u16) -> BallistaResult<BallistaClient> {
        let credentials = self.credentials.clone();
        let hook = BallistaConfigGrpcEndpoint::new(Arc::new(move |it| Ok(configure(it, &credentials)?)));
        let connect = async move {
            let (use_tls, tries, pause) = (true, 1, 0);
            let (hook, all, each) = (Some(Arc::new(hook)), CONNECTION_WINDOW_BYTES, STREAM_WINDOW_BYTES);
            BallistaClient::try_new(&host, port, MESSAGE_BYTES, use_tls, hook, tries, pause, all, each).await
        };
        self.network.spawn(connect).await?
    }

    /// Takes note of the workers that the scheduler names as lost in the `headers` of a response.
    pub fn update_lost(&self, headers: &MetadataMap) {
        let now: HashSet<String> = lost_workers(headers).map(str::to_owned).collect();
        if *self.lost.borrow() != now {
            self.lost.send_replace(now);
        }
    }

    /// Waits until the scheduler has given up a worker for whose id `find` gives something.
    ///
    /// A frozen worker keeps its connections open, so a fetch from it would wait for one timeout after another.
    pub async fn until_lost<T>(&self, find: impl Fn(&str) -> Option<T>) -> T {
        let mut lost = self.lost.subscribe();
        loop {
            let found = lost.borrow_and_update().iter().find_map(|id| find(id));
            if let Some(found) = found {
                return found;
            }
            // The sender is part of `self`, so this cannot fail.
            _ = lost.changed().await;
        }
    }

    /// What it means that a call to the scheduler at `address` ended with `status`.
    pub fn call_error(&self, address: &str, status: &Status) -> Error {
        let address = address.to_owned();
        if status.code() == Code::FailedPrecondition {
            return Error::Refused { address, reason: status.message().to_owned() };
        }
        let root = std::iter::successors(std::error::Error::source(status), |cause| cause.source()).last();
        let tls = root.and_then(|root| root.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref());
        let cause = match tls {
            Some(rustls::Error::InvalidCertificate(_)) => {
                return Error::WrongToken { address, file: self.credentials.token_file.clone() };
            }
            Some(rustls::Error::InvalidMessage(_)) => {
                "another program listens there, or a chunkmill that does not encrypt".to_owned()
            }
            _ => root.map_or_else(|| status.message().to_owned(), ToString::to_string),
        };
        Error::Unreachable { address, cause }
    }
}

fn configure(endpoint: Endpoint, credentials: &Credentials) -> Result<Endpoint, tonic::transport::Error> {
    endpoint
        .tls_config(credentials.for_client())?
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(PROBE_AFTER)
        .keep_alive_timeout(PROBE_TIMEOUT)
        .user_agent(format!("{USER_AGENT_PREFIX}{VERSION}"))
}

#[async_trait]
impl BallistaClientPool for Peers {
    async fn acquire(
        &self,
        host: &str,
        port: u16,
        _: &GrpcClientConfig,
        _: Option<Arc<BallistaConfigGrpcEndpoint>>,
    ) -> BallistaResult<PooledClient> {
        Ok(PooledClient::new(self.worker(host, port).await?, Box::new(drop)))
    }

    async fn evict_idle(&self) {}
}

impl fmt::Debug for Peers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Peers").finish_non_exhaustive()
    }
}
