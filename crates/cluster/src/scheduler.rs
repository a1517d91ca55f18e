//! Ballista's scheduler, behind our token and quick to notice who has gone.

use std::collections::HashMap;
use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ballista_core::config::{BallistaConfig, TaskSchedulingPolicy};
use ballista_core::serde::protobuf::job_status::Status as JobStatus;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_core::{ConfigProducer, JobId};
use ballista_scheduler::SessionBuilder;
use ballista_scheduler::cluster::{BallistaCluster, ClusterStateEvent};
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use ballista_scheduler::scheduler_server::SchedulerServer;
use ballista_scheduler::state::execution_stage::ExecutionStage;
use chunkmill_table::remote::Engine;
use datafusion::common::Result as PlanResult;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::object_store::ObjectStoreRegistry;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::object_store::ObjectStore;
use datafusion::object_store::memory::InMemory;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use futures::StreamExt;
use tonic::body::Body;
use tonic::codegen::http::Request;
use tower::Service;
use url::Url;

use crate::access::MESSAGE_BYTES;
use crate::census::{self, Census};
use crate::plan::Codec;
use crate::threads::{self, Threads};
use crate::{Error, Options, Result, lock};

pub(crate) const DEFAULT_PORT: u16 = 50050;
/// A worker or a client that is silent for this long is taken to be dead.
pub(crate) const SILENCE: Duration = Duration::from_secs(8);
/// How long a job's outcome is remembered. Its client asks several times a second.
const REMEMBERED_SECONDS: u64 = 30;

type Server = SchedulerServer<LogicalPlanNode, PhysicalPlanNode>;

/// Deals the tasks of jobs out to workers, until it is dropped. It reads no data, and keeps nothing on disk.
pub struct Scheduler {
    address: SocketAddr,
    _threads: Threads,
}

impl Scheduler {
    /// Starts to listen, on threads of its own.
    pub fn start(options: &Options) -> Result<Self> {
        let bind = options.bind.as_deref().unwrap_or("127.0.0.1");
        let (listener, address) = options.token.listen(bind, DEFAULT_PORT)?;
        let threads = Threads::start("chunkmill-scheduler", threads::FOR_NETWORK)?;
        let options = options.clone();
        threads::wait(&threads.handle, async move {
            let office = Arc::new(Office { server: create(&options).await?, last_asked: Mutex::default() });
            tokio::spawn(office.clone().give_up_unwanted_jobs());
            tokio::spawn(tell_of_workers(office.server.clone(), options.clone()));
            let calls =
                SchedulerGrpcServer::new(office.server.clone()).max_decoding_message_size(MESSAGE_BYTES);
            options.token.serve(listener, move |request: Request<Body>| {
                let (office, mut calls) = (office.clone(), calls.clone());
                let job = request.headers().get(census::HEADER).and_then(|job| job.to_str().ok());
                let job = job.map(|job| JobId::from(job.to_owned()));
                async move {
                    let mut response = calls.call(request).await?;
                    if let Some(job) = job
                        && let Ok(census) = serde_json::to_string(&office.census(job).await)
                        && let Ok(census) = census.parse()
                    {
                        response.headers_mut().insert(census::HEADER, census);
                    }
                    Ok(response)
                }
            })
        })?;
        Ok(Self { address, _threads: threads })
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
    let runtime = RuntimeEnvBuilder::new().with_object_store_registry(Arc::new(NoStorage)).build_arc()?;
    let configs: ConfigProducer = Arc::new(move || config.clone());
    let sessions: SessionBuilder = Arc::new(move |config| {
        let builder = SessionStateBuilder::new_from_existing(state.clone());
        Ok(builder.with_config(config).with_runtime_env(runtime.clone()).build())
    });
    let settings = SchedulerConfig {
        scheduling_policy: TaskSchedulingPolicy::PullStaged,
        executor_timeout_seconds: SILENCE.as_secs(),
        expire_dead_executor_interval_seconds: 1,
        // Never by the clock: a job's files go when its client has fetched them, or has gone.
        finished_job_data_clean_up_interval_seconds: 0,
        finished_job_state_clean_up_interval_seconds: REMEMBERED_SECONDS,
        override_physical_codec: Some(Arc::new(Codec::for_scheduler())),
        override_create_grpc_client_endpoint: Some(Arc::new(|_| Err("workers are never called".into()))),
        ..SchedulerConfig::default()
    };
    let cluster = BallistaCluster::new_memory(settings.scheduler_id.clone(), sessions, configs);
    let created = create_scheduler(cluster, Arc::new(settings)).await;
    created.map_err(|cause| Error::Job(format!("cannot start the scheduler: {cause}")))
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

async fn tell_of_workers(server: Server, options: Options) {
    let Ok(mut events) = server.cluster_state_events().await else { return };
    while let Some(event) = events.next().await {
        let (id, news) = match event {
            ClusterStateEvent::RegisteredExecutor { executor_id } => (executor_id, "has joined"),
            ClusterStateEvent::RemovedExecutor { executor_id } => (executor_id, "has gone"),
        };
        (options.on_note)(&format!("worker {} {news}", crate::worker::name_of(&id)));
    }
}

struct Office {
    server: Server,
    last_asked: Mutex<HashMap<JobId, Instant>>,
}

impl Office {
    async fn census(&self, job: JobId) -> Census {
        let state = &self.server.state;
        let workers = state.executor_manager.get_executors_state().await.unwrap_or_default();
        let slots = workers.iter().map(|(worker, ..)| worker.specification.vcores as usize).sum();
        let (mut done, mut all) = (0, 0);
        if let Some(running) = state.task_manager.get_running_job_cache().get(&job) {
            for stage in running.execution_graph.read().await.stages().values() {
                let (inputs, finished, partitions) = match stage {
                    ExecutionStage::Resolved(it) => (&it.inputs, 0, it.partitions),
                    ExecutionStage::Running(it) => (&it.inputs, it.successful_tasks(), it.partitions),
                    ExecutionStage::Successful(it) => (&it.inputs, it.partitions, it.partitions),
                    ExecutionStage::UnResolved(_) | ExecutionStage::Failed(_) => continue,
                };
                if inputs.is_empty() {
                    (done, all) = (done + finished, all + partitions);
                }
            }
        }
        if !job.as_str().is_empty() {
            lock(&self.last_asked).insert(job, Instant::now());
        }
        Census { workers: workers.len(), slots, read: done as f64 / all.max(1) as f64 }
    }

    /// Stops the jobs of clients that were killed, and removes their files.
    async fn give_up_unwanted_jobs(self: Arc<Self>) {
        let mut seconds = tokio::time::interval(Duration::from_secs(1));
        loop {
            seconds.tick().await;
            let unwanted: Vec<_> =
                lock(&self.last_asked).extract_if(|_, at| at.elapsed() > SILENCE).collect();
            for (job, _) in unwanted {
                let status = self.server.state.task_manager.get_job_status(&job).await;
                match status.ok().flatten().and_then(|job| job.status) {
                    Some(JobStatus::Running(_)) => drop(self.server.cancel_job(job).await),
                    Some(JobStatus::Queued(_)) => drop(lock(&self.last_asked).insert(job, Instant::now())),
                    _ => self.server.state.executor_manager.clean_up_job_data(job),
                }
            }
        }
    }
}
