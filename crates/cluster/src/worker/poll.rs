//! Asking the scheduler for tasks, which is also the worker's heartbeat.
//!
//! Ballista's own loop cannot stop a task, idles 50 ms at a time, and loses the outcomes in a call that fails.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::BALLISTA_PROTOCOL_VERSION;
use ballista_core::serde::protobuf::{
    CleanJobDataParams, ExecutorRegistration, ExecutorStoppedParams, PollWorkParams, PollWorkResult,
    TaskStatus,
};
use ballista_core::serde::scheduler::{ExecutorOperatingSystemSpecification, ExecutorSpecification};
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::Status;

use super::task::Runner;
use crate::error::{Error, Result};
use crate::wire::peers::SchedulerClient;
use crate::wire::protocol::{LIVENESS_TIMEOUT, new_worker_id};

const HEARTBEAT: Duration = Duration::from_millis(500);
/// With a thread free, the worker asks at once after any news, and then less and less often.
const IDLE_PAUSE: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(40));
const RETRY_PAUSE: Duration = Duration::from_millis(500);
const STOP_TIMEOUT: Duration = Duration::from_secs(1);

/// Works until it is told to stop, or is refused.
pub async fn work(
    runner: Arc<Runner>,
    address: SocketAddr,
    mut scheduler: SchedulerClient,
    stop: CancellationToken,
) -> Result<()> {
    let mut has_warned = false;
    loop {
        let mut registration = Registration::new(runner.clone());
        let broken = stop.run_until_cancelled(registration.poll(&mut scheduler)).await;
        if registration.has_joined {
            has_warned = false;
            let leaving =
                ExecutorStoppedParams { executor_id: registration.me.id.clone(), reason: String::new() };
            _ = timeout(STOP_TIMEOUT, scheduler.executor_stopped(leaving)).await;
        }
        registration.end().await;
        match broken.map(|status| runner.peers.call_error(&address.to_string(), &status)) {
            None => return Ok(()),
            Some(refusal @ (Error::Refused { .. } | Error::WrongToken { .. })) => return Err(refusal),
            Some(error) if !has_warned => runner.note(&format!("{error}. Waiting for it.")),
            Some(_) => {}
        }
        has_warned = true;
        if stop.run_until_cancelled(sleep(RETRY_PAUSE)).await.is_none() {
            return Ok(());
        }
    }
}

/// The time between two breaks in the connection. A lost call may have held a task or an outcome, so each
/// registration has a new id, and the scheduler deals out again all that the last one had.
struct Registration {
    runner: Arc<Runner>,
    me: ExecutorRegistration,
    has_joined: bool,
    /// The jobs that have files here. Dropping a guard stops that job's tasks.
    jobs: HashMap<String, DropGuard>,
    running: FuturesUnordered<BoxFuture<'static, TaskStatus>>,
}

impl Registration {
    fn new(runner: Arc<Runner>) -> Self {
        let address = runner.address;
        let me = ExecutorRegistration {
            id: new_worker_id(address),
            // As a URL spells it, with brackets for IPv6.
            host: address.to_string().rsplit_once(':').map(|(host, _)| host.to_owned()),
            port: address.port().into(),
            grpc_port: 0,
            specification: Some(ExecutorSpecification::default().with_vcores(runner.threads() as u32).into()),
            os_info: Some(ExecutorOperatingSystemSpecification::default().into()),
            ballista_protocol_version: BALLISTA_PROTOCOL_VERSION,
        };
        Self { runner, me, has_joined: false, jobs: HashMap::new(), running: FuturesUnordered::new() }
    }

    /// Returns why the connection broke.
    async fn poll(&mut self, scheduler: &mut SchedulerClient) -> Status {
        let (mut finished, mut last_news, mut last_call) = (Vec::new(), Instant::now(), Instant::now());
        loop {
            if std::mem::replace(&mut last_call, Instant::now()).elapsed() >= LIVENESS_TIMEOUT - 2 * HEARTBEAT
            {
                return Status::deadline_exceeded("this worker was out of touch for too long");
            }
            let free = self.runner.threads().saturating_sub(self.running.len());
            let request = PollWorkParams {
                metadata: Some(self.me.clone()),
                num_free_vcores: free as u32,
                task_status: std::mem::take(&mut finished),
            };
            let response = match scheduler.poll_work(request).await {
                Ok(response) => response,
                Err(status) => return status,
            };
            self.runner.peers.update_lost(response.metadata());
            let PollWorkResult { tasks, jobs_to_clean } = response.into_inner();
            self.has_joined = true;
            if !tasks.is_empty() || !jobs_to_clean.is_empty() {
                last_news = Instant::now();
            }
            for task in tasks {
                let job = self.jobs.entry(task.job_id.clone());
                let stop = job.or_insert_with(|| CancellationToken::new().drop_guard()).token().child_token();
                self.running.push(self.runner.start(task, self.me.id.clone(), stop));
            }
            jobs_to_clean.into_iter().for_each(|job| self.clean(job));

            let is_busy = self.running.len() >= self.runner.threads();
            let idle_pause = (last_news.elapsed() / 8).clamp(IDLE_PAUSE.0, IDLE_PAUSE.1);
            tokio::select! {
                Some(status) = self.running.next() => {
                    last_news = Instant::now();
                    if !self.jobs.contains_key(&status.job_id) {
                        // It may have written again since its job's files were removed.
                        self.remove(&status.job_id, Vec::new());
                    }
                    finished.push(status);
                }
                () = sleep(if is_busy { HEARTBEAT } else { idle_pause }) => {}
            }
        }
    }

    fn clean(&mut self, CleanJobDataParams { job_id, remove_stage_ids }: CleanJobDataParams) {
        if self.jobs.contains_key(&job_id) {
            if remove_stage_ids.is_empty() {
                self.jobs.remove(&job_id);
            }
            self.remove(&job_id, remove_stage_ids);
        }
    }

    /// Starts to remove the files of some stages of a job, or with none given of all.
    fn remove(&self, job: &str, stages: Vec<u32>) {
        let job = Path::new(&self.runner.folder).join(job);
        let mut folders: Vec<_> = stages.iter().map(|stage| job.join(stage.to_string())).collect();
        folders.extend(stages.is_empty().then_some(job));
        tokio::task::spawn_blocking(|| folders.into_iter().for_each(|it| drop(std::fs::remove_dir_all(it))));
    }

    async fn end(mut self) {
        let jobs: HashSet<String> = self.jobs.drain().map(|(job, _)| job).collect();
        _ = timeout(STOP_TIMEOUT, self.running.by_ref().count()).await;
        jobs.iter().for_each(|job| self.remove(job, Vec::new()));
    }
}
