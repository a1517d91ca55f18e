//! Connections to the scheduler, and to the workers that hold shuffled rows.

use std::collections::HashMap;
use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use ballista_core::client::BallistaClient;
use ballista_core::client_pool::{BallistaClientPool, PooledClient};
use ballista_core::error::Result as BallistaResult;
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::utils::GrpcClientConfig;
use tokio::runtime::Handle;
use tonic::transport::{Channel, Endpoint};

use crate::access::{MESSAGE_BYTES, Token};
use crate::{Error, Result, lock};

const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// A stream that nobody reads yet must not use up the room of those that share its connection.
const STREAM_WINDOW_BYTES: u32 = 2 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;

pub(crate) type SchedulerLine = SchedulerGrpcClient<Channel>;

/// One connection to each worker, shared by all that read from it.
pub(crate) struct Peers {
    token: Token,
    /// Connections live here, where no task keeps a thread from answering their probes.
    network: Handle,
    open: Mutex<HashMap<(String, u16), BallistaClient>>,
}

impl Peers {
    pub fn new(token: Token, network: Handle) -> Self {
        Self { token, network, open: Mutex::default() }
    }

    /// Connects at the first call, and again after a break.
    pub fn scheduler(&self, address: SocketAddr) -> Result<SchedulerLine> {
        let _entered = self.network.enter();
        let endpoint = Endpoint::from_shared(format!("http://{address}")).and_then(|it| self.token.dress(it));
        let endpoint = endpoint.map_err(|cause| Error::Usage(format!("cannot call {address}: {cause}")))?;
        let line = SchedulerGrpcClient::new(endpoint.timeout(CALL_TIMEOUT).connect_lazy());
        Ok(line.max_decoding_message_size(MESSAGE_BYTES))
    }

    pub async fn worker(&self, host: &str, port: u16) -> BallistaResult<BallistaClient> {
        let key = (host.to_owned(), port);
        if let Some(client) = lock(&self.open).get(&key) {
            return Ok(client.clone());
        }
        let (host, token) = (host.to_owned(), self.token.clone());
        let dress = BallistaConfigGrpcEndpoint::new(Arc::new(move |endpoint| Ok(token.dress(endpoint)?)));
        let connect = async move {
            let (use_tls, tries, pause) = (false, 1, 0);
            let (dress, all, each) = (Some(Arc::new(dress)), CONNECTION_WINDOW_BYTES, STREAM_WINDOW_BYTES);
            BallistaClient::try_new(&host, port, MESSAGE_BYTES, use_tls, dress, tries, pause, all, each).await
        };
        let client = self.network.spawn(connect).await??;
        Ok(lock(&self.open).entry(key).or_insert(client).clone())
    }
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
