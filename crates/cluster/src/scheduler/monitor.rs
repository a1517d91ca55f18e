//! Watches who is still there. It tells everyone which workers were lost, and stops the jobs of lost clients.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::JobId;
use ballista_core::serde::protobuf::job_status::Status as JobStatus;
use ballista_scheduler::cluster::ClusterStateEvent;
use ballista_scheduler::scheduler_server::SchedulerServer;
use ballista_scheduler::state::execution_stage::ExecutionStage;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use futures::StreamExt;
use parking_lot::Mutex;
use tonic::codegen::http::HeaderMap;

use crate::error::{Error, Result};
use crate::options::Options;
use crate::wire::protocol::{LIVENESS_TIMEOUT, worker_name};
use crate::wire::status::{ClusterStatus, LOST_HEADER, STATUS_HEADER};

/// How long a job's outcome and a worker's loss are remembered. Whoever cares asks at least once a second.
pub const REMEMBERED: Duration = Duration::from_secs(30);
/// As many as fit in a header. A fetch from any other ends by its timeouts.
const MOST_LOST_WORKERS: usize = 128;

pub type Server = SchedulerServer<LogicalPlanNode, PhysicalPlanNode>;

pub struct Monitor {
    server: Server,
    /// When each job's client last asked about it.
    heartbeats: Mutex<HashMap<JobId, Instant>>,
    abandoned_jobs: Mutex<HashMap<JobId, Instant>>,
    /// The latest comes first.
    lost_workers: Mutex<VecDeque<(String, Instant)>>,
}

impl Monitor {
    pub async fn start(server: Server, options: Options) -> Result<Arc<Self>> {
        let mut events = server.cluster_state_events().await.map_err(Error::setup("watch the workers"))?;
        let (heartbeats, abandoned_jobs, lost_workers) = Default::default();
        let monitor = Arc::new(Self { server, heartbeats, abandoned_jobs, lost_workers });
        let (listening, sweeping) = (monitor.clone(), monitor.clone());
        tokio::spawn(async move {
            while let Some(event) = events.next().await {
                (options.on_note)(&listening.record(event));
            }
        });
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                sweeping.sweep().await;
            }
        });
        Ok(monitor)
    }

    /// Adds to a response the lost workers, and the status if the request asked about a `job`.
    pub async fn add_headers(&self, job: Option<String>, headers: &mut HeaderMap) {
        let lost: String = self.lost_workers.lock().iter().flat_map(|(id, _)| [id, " "]).collect();
        if let Ok(lost) = lost.trim_end().parse() {
            headers.insert(LOST_HEADER, lost);
        }
        if let Some(job) = job
            && let Ok(status) = serde_json::to_string(&self.status(job.into()).await)
            && let Ok(status) = status.parse()
        {
            headers.insert(STATUS_HEADER, status);
        }
    }

    /// Returns a line for the log.
    fn record(&self, event: ClusterStateEvent) -> String {
        let mut lost = self.lost_workers.lock();
        match event {
            ClusterStateEvent::RegisteredExecutor { executor_id } => {
                lost.retain(|(id, _)| *id != executor_id);
                format!("worker {} has joined", worker_name(&executor_id))
            }
            ClusterStateEvent::RemovedExecutor { executor_id } => {
                lost.push_front((executor_id.clone(), Instant::now()));
                lost.truncate(MOST_LOST_WORKERS);
                format!("worker {} has gone", worker_name(&executor_id))
            }
        }
    }

    async fn status(&self, job: JobId) -> ClusterStatus {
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
        let is_abandoned = self.abandoned_jobs.lock().contains_key(&job);
        if !job.as_str().is_empty() {
            self.heartbeats.lock().insert(job, Instant::now());
        }
        ClusterStatus { workers: workers.len(), slots, read: done as f64 / all.max(1) as f64, is_abandoned }
    }

    /// Stops the jobs of clients that were killed, removes their files, and forgets old news.
    async fn sweep(&self) {
        self.lost_workers.lock().retain(|(_, at)| at.elapsed() < REMEMBERED);
        // Longer than Ballista remembers that they failed, so that no client takes that for an error of its query.
        self.abandoned_jobs.lock().retain(|_, at| at.elapsed() < 2 * REMEMBERED);
        let silent: Vec<_> =
            self.heartbeats.lock().extract_if(|_, at| at.elapsed() > LIVENESS_TIMEOUT).collect();
        for (job, _) in silent {
            let status = self.server.state.task_manager.get_job_status(&job).await;
            match status.ok().flatten().and_then(|job| job.status) {
                Some(JobStatus::Running(_)) => {
                    self.abandoned_jobs.lock().insert(job.clone(), Instant::now());
                    _ = self.server.cancel_job(job).await;
                }
                Some(JobStatus::Queued(_)) => _ = self.heartbeats.lock().insert(job, Instant::now()),
                _ => self.server.state.executor_manager.clean_up_job_data(job),
            }
        }
    }
}
