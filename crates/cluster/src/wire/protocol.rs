//! The constants and names that clients, workers and the scheduler share.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ballista_core::serde::protobuf::KeyValuePair;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;

use crate::error::{Error, Result};

pub type Plan = Arc<dyn ExecutionPlan>;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Carries the caller's version, in the one header that all of Ballista's clients let us set.
pub const USER_AGENT_PREFIX: &str = "chunkmill/";
pub const DEFAULT_PORT: u16 = 50050;
/// A plan lists every piece of every file that it reads.
pub const MESSAGE_BYTES: usize = 1 << 30;
/// A worker or a client that is silent for this long is taken to be dead.
pub const LIVENESS_TIMEOUT: Duration = Duration::from_secs(8);

const BATCH_ROWS: &str = "datafusion.execution.batch_size";
const TIME_ZONE: &str = "datafusion.execution.time_zone";

/// The settings of a client that travel with its job.
pub fn job_settings(config: &SessionConfig) -> Vec<KeyValuePair> {
    let settings = [
        (BATCH_ROWS, Some(config.batch_size().to_string())),
        (TIME_ZONE, config.options().execution.time_zone.clone()),
    ];
    let settings = settings.into_iter().filter(|(_, value)| value.is_some());
    settings.map(|(key, value)| KeyValuePair { key: key.into(), value }).collect()
}

/// A worker's settings for one task of a job.
pub fn task_config(worker: &SessionConfig, job: &[KeyValuePair]) -> SessionConfig {
    let setting = |key| job.iter().find(|pair| pair.key == key).and_then(|pair| pair.value.clone());
    // The client lowers this for wide rows.
    let rows = setting(BATCH_ROWS).and_then(|rows| rows.parse().ok()).unwrap_or(usize::MAX);
    let mut config = worker.clone().with_batch_size(rows.clamp(1, worker.batch_size()));
    config.options_mut().execution.time_zone = setting(TIME_ZONE);
    config
}

/// An id that no earlier registration of this worker had.
pub fn new_worker_id(address: SocketAddr) -> String {
    format!("{address}/{}", SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros())
}

/// The address within a worker's id.
pub fn worker_name(id: &str) -> &str {
    id.split('/').next().unwrap_or(id)
}

/// The address that `HOST` or `HOST:PORT` stands for.
pub fn resolve(address: &str, default_port: u16) -> Result<SocketAddr> {
    let found = address.to_socket_addrs().or_else(|_| (address, default_port).to_socket_addrs());
    // `localhost` often has both kinds, and all must take the same.
    let first = found.ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    first.ok_or_else(|| Error::UnknownAddress { address: address.to_owned() })
}
