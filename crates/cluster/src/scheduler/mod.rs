//! Ballista's scheduler behind our port, and a `monitor` that is quick to notice who has gone.

mod monitor;

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use ballista_core::ConfigProducer;
use ballista_core::config::{BallistaConfig, TaskSchedulingPolicy};
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_scheduler::SessionBuilder;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use chunkmill_table::remote::Engine;
use datafusion::common::Result as PlanResult;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::object_store::ObjectStoreRegistry;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::object_store::ObjectStore;
use datafusion::object_store::memory::InMemory;
use monitor::{Monitor, REMEMBERED, Server};
use tower::Service;
use url::Url;

use crate::error::{Error, Result};
use crate::options::Options;
use crate::runtime::{NETWORK_THREADS, Runtime};
use crate::wire::codec::Codec;
use crate::wire::protocol::{DEFAULT_PORT, LIVENESS_TIMEOUT, MESSAGE_BYTES};
use crate::wire::server::Port;
use crate::wire::status::requested_job;

/// Deals the tasks of jobs out to workers, until it is dropped. It reads no data, and keeps nothing on disk.
pub struct Scheduler {
    address: SocketAddr,
    _runtime: Runtime,
}

impl Scheduler {
    /// Starts to listen, on threads of its own.
    pub fn start(options: &Options) -> Result<Self> {
        let port = Port::open(options.bind.as_deref(), DEFAULT_PORT, &options.credentials()?)?;
        let (address, options) = (port.address, options.clone());
        let runtime = Runtime::start("chunkmill-scheduler", NETWORK_THREADS)?;
        runtime.wait(async move {
            let server = create(&options).await?;
            let monitor = Monitor::start(server.clone(), options).await?;
            let calls = SchedulerGrpcServer::new(server).max_decoding_message_size(MESSAGE_BYTES);
            port.serve(move |request| {
                let (monitor, mut calls) = (monitor.clone(), calls.clone());
                let job = requested_job(request.headers());
                async move {
                    let mut response = calls.call(request).await?;
                    monitor.add_headers(job, response.headers_mut()).await;
                    Ok(response)
                }
            })
        })??;
        Ok(Self { address, _runtime: runtime })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl fmt::Debug for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scheduler").field(&self.address).finish()
    }
}

async fn create(options: &Options) -> Result<Server> {
    let state = Engine::new(None, None, options.tmp_dir.clone(), 1)?.state().clone();
    let mut config = state.config().clone().with_option_extension(BallistaConfig::default());
    // One partition to a task, so that each has a thread and a share of memory to itself.
    config.options_mut().set("ballista.scheduler.max_partitions_per_task", "1")?;
    config.options_mut().set("ballista.scheduler.share_file_statistics_cache", "false")?;
    // The client has cut the files, and a stage's partitions must stay as the next stage expects them.
    config.options_mut().optimizer.repartition_file_scans = false;
    // Ballista plans each stage again, and with more it would put an exchange inside one that has fewer.
    config.options_mut().execution.target_partitions = 1;
    let runtime = RuntimeEnvBuilder::new().with_object_store_registry(Arc::new(NoStorage)).build_arc()?;
    let configs: ConfigProducer = Arc::new(move || config.clone());
    let sessions: SessionBuilder = Arc::new(move |config| {
        let builder = SessionStateBuilder::new_from_existing(state.clone());
        Ok(builder.with_config(config).with_runtime_env(runtime.clone()).build())
    });
    let settings = SchedulerConfig {
        scheduling_policy: TaskSchedulingPolicy::PullStaged,
        executor_timeout_seconds: LIVENESS_TIMEOUT.as_secs(),
        expire_dead_executor_interval_seconds: 1,
        // Never by the clock: a job's files go when its client has fetched them, or has gone.
        finished_job_data_clean_up_interval_seconds: 0,
        finished_job_state_clean_up_interval_seconds: REMEMBERED.as_secs(),
        override_physical_codec: Some(Arc::new(Codec::for_scheduler())),
        override_create_grpc_client_endpoint: Some(Arc::new(|_| Err("workers are never called".into()))),
        ..SchedulerConfig::default()
    };
    let cluster = BallistaCluster::new_memory(settings.scheduler_id.clone(), sessions, configs);
    let created = create_scheduler(cluster, Arc::new(settings)).await;
    created.map_err(Error::setup("start the scheduler"))
}

/// Decoding a Parquet scan asks for its storage, for which a scheduler should need no credentials.
#[derive(Debug)]
struct NoStorage;

impl ObjectStoreRegistry for NoStorage {
    fn register_store(&self, _: &Url, _: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        None
    }

    fn get_store(&self, _: &Url) -> PlanResult<Arc<dyn ObjectStore>> {
        Ok(Arc::new(InMemory::new()))
    }
}
