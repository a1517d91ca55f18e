//! One job, from its plan to all of its rows on this machine.
//!
//! No row is handed on before the last has come. So a job whose results are lost with their worker can be run
//! again, and a slow reader keeps no files on the workers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::{
    CancelJobParams, CleanJobDataParams, ExecuteQueryParams, PartitionLocation, execute_query_params,
    execute_query_result,
};
use chunkmill_flow::BoxError;
use chunkmill_table::remote::Reporter;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::connection::{Client, WORKER_TIMEOUT};
use super::spool::{Spool, SpoolBudget};
use crate::error::Error;
use crate::wire::codec::Codec;
use crate::wire::fault::job_error;
use crate::wire::protocol::{LIVENESS_TIMEOUT, Plan, job_settings};

const ATTEMPTS: usize = 4;
const FETCHES_AT_ONCE: usize = 4;
/// The pause between polls is a small fraction of the time so far, within these bounds.
const PAUSE: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(200));
const PAUSE_DIVISOR: u32 = 64;

pub struct Job {
    pub plan: Plan,
    pub context: Arc<TaskContext>,
    pub progress: Option<Progress>,
}

impl Job {
    fn report(&mut self, fraction: f64) {
        if let Some(Progress { reporter, bytes, reported }) = &mut self.progress {
            let reached = ((*bytes as f64 * fraction) as u64).max(*reported);
            reporter.advance(reached - std::mem::replace(reported, reached));
        }
    }
}

/// The bytes that a job adds to a query's progress.
pub struct Progress {
    reporter: Reporter,
    bytes: u64,
    reported: u64,
}

impl Progress {
    pub fn new(reporter: Reporter, bytes: u64) -> Self {
        Self { reporter, bytes, reported: 0 }
    }
}

enum Failure {
    /// Through no fault of the job's.
    Retryable(Error),
    Final(DataFusionError),
}

impl<E: Into<DataFusionError>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Final(error.into())
    }
}

impl Client {
    /// Starts a job, which gives the rows of each partition of its plan. Dropping the future cancels it.
    pub fn start(self: &Arc<Self>, mut job: Job) -> impl Future<Output = Result<Vec<Spool>>> + use<> {
        let (client, (mut sender, outcome)) = (self.clone(), oneshot::channel());
        let run = async move {
            for attempt in 1.. {
                if sender.is_closed() || client.closing.is_cancelled() {
                    return;
                }
                // This is never broken off, since a job cannot be cancelled without its id.
                let id = match client.submit(&job).await {
                    Ok(id) => id,
                    Err(error) => return drop(sender.send(Err(error))),
                };
                let outcome = tokio::select! {
                    outcome = client.complete(&id, &mut job) => outcome,
                    () = sender.closed() => Err(Error::Closed.into()),
                    () = client.closing.cancelled() => Err(Error::Closed.into()),
                };
                let outcome = match outcome {
                    Err(Failure::Retryable(_)) if attempt < ATTEMPTS => {
                        client.release(&id).await;
                        continue;
                    }
                    Err(Failure::Retryable(error)) => Err(error.into()),
                    Err(Failure::Final(error)) => Err(error),
                    Ok(rows) => Ok(rows),
                };
                _ = sender.send(outcome);
                return client.release(&id).await;
            }
        };
        self.jobs.spawn_on(run, &self.network);
        async { outcome.await.map_err(|_| Error::Closed)? }
    }

    async fn submit(&self, job: &Job) -> Result<String> {
        let mut request = tonic::Request::new(ExecuteQueryParams {
            query: Some(execute_query_params::Query::PhysicalPlan(Codec::default().encode(&job.plan)?)),
            settings: job_settings(job.context.session_config()),
            ..ExecuteQueryParams::default()
        });
        ballista_core::version::insert_version_header(request.metadata_mut());
        let answer = self.scheduler.clone().execute_query(request).await;
        match answer.map_err(|status| self.call_error(&status))?.into_inner().result {
            Some(execute_query_result::Result::Success(accepted)) => Ok(accepted.job_id),
            refusal => Err(internal_datafusion_err!("the scheduler cannot read the plan: {refusal:?}")),
        }
    }

    async fn complete(&self, id: &str, job: &mut Job) -> Result<Vec<Spool>, Failure> {
        let places = self.follow(id, job).await?;
        job.report(1.0);
        let heartbeat = async {
            loop {
                sleep(LIVENESS_TIMEOUT / 8).await;
                _ = self.status(id).await;
            }
        };
        tokio::select! {
            rows = self.fetch(places, job) => rows,
            never = heartbeat => never,
        }
    }

    /// Waits for the job to end, and says where its rows are.
    async fn follow(&self, id: &str, job: &mut Job) -> Result<Vec<PartitionLocation>, Failure> {
        let start = Instant::now();
        let (mut last_known, mut last_had_workers) = (start, start);
        loop {
            let (cluster, status) = self.status(id).await?;
            match status {
                Some(Status::Successful(done)) => return Ok(done.partition_location),
                Some(Status::Failed(_)) if cluster.is_abandoned => {
                    return Err(Failure::Retryable(Error::JobLost));
                }
                Some(Status::Failed(failed)) => return Err(job_error(&failed.error).into()),
                Some(Status::Queued(_) | Status::Running(_)) => last_known = Instant::now(),
                None if last_known.elapsed() < LIVENESS_TIMEOUT => {}
                None => return Err(Failure::Retryable(Error::JobLost)),
            }
            if cluster.workers > 0 {
                last_had_workers = Instant::now();
            } else if last_had_workers.elapsed() > WORKER_TIMEOUT {
                return Err(self.no_workers().into());
            }
            job.report(cluster.read);
            sleep((start.elapsed() / PAUSE_DIVISOR).clamp(PAUSE.0, PAUSE.1)).await;
        }
    }

    async fn fetch(&self, mut places: Vec<PartitionLocation>, job: &Job) -> Result<Vec<Spool>, Failure> {
        // A partition that was made again after a worker was lost is listed twice. Tasks are numbered in order.
        places.sort_by_key(|place| place.file_id);
        let partition =
            |place: &PartitionLocation| place.partition_id.as_ref().map(|id| id.partition_id as usize);
        let mut latest: BTreeMap<_, _> = places.into_iter().map(|place| (partition(&place), place)).collect();
        let budget = SpoolBudget::new(&job.context, job.plan.schema());
        let partitions = 0..job.plan.properties().partitioning.partition_count();
        let fetches: Vec<_> =
            partitions.map(|it| self.fetch_one(latest.remove(&Some(it)), &budget)).collect();
        if !latest.is_empty() {
            return Err(internal_datafusion_err!("the cluster gave more partitions than the plan has").into());
        }
        stream::iter(fetches).buffered(FETCHES_AT_ONCE).try_collect().await
    }

    async fn fetch_one(
        &self,
        place: Option<PartitionLocation>,
        budget: &SpoolBudget,
    ) -> Result<Spool, Failure> {
        let Some((
            layout,
            PartitionLocation { executor_meta: Some(worker), partition_id: Some(id), file_id, .. },
        )) = place.map(|place| (place.layout(), place))
        else {
            return Err(internal_datafusion_err!("the cluster gave no place for a partition").into());
        };
        let lost = |cause: BoxError| {
            Failure::Retryable(Error::Fetch { worker: format!("{}:{}", worker.host, worker.port), cause })
        };
        let fetch = async {
            let connection = self.peers.worker(&worker.host, worker.port as u16).await;
            let (mut connection, as_flight) = (connection.map_err(|cause| lost(cause.into()))?, false);
            let rows = connection.fetch_partition(&worker.id, &id.into(), file_id, layout, as_flight).await;
            let (mut rows, mut spool) = (rows.map_err(|cause| lost(cause.into()))?, budget.spool());
            while let Some(batch) = rows.try_next().await.map_err(|cause| lost(cause.into()))? {
                spool.push(batch)?;
            }
            Ok(spool.finish()?)
        };
        tokio::select! {
            spool = fetch => spool,
            () = self.peers.until_lost(|id| (id == worker.id).then_some(())) => Err(lost("it is lost".into())),
        }
    }

    /// Ends the job if it still runs, and has its files removed. Failing that, the scheduler does so by itself.
    async fn release(&self, id: &str) {
        let (job_id, mut scheduler, start) = (id.to_owned(), self.scheduler.clone(), Instant::now());
        while let Ok((_, status)) = self.status(id).await {
            match status {
                // A job that is still being planned would not hear of it.
                None | Some(Status::Queued(_)) if start.elapsed() < LIVENESS_TIMEOUT => sleep(PAUSE.0).await,
                Some(Status::Running(_)) => {
                    return drop(scheduler.cancel_job(CancelJobParams { job_id }).await);
                }
                _ => {
                    let all = CleanJobDataParams { job_id, remove_stage_ids: Vec::new() };
                    return drop(scheduler.clean_job_data(all).await);
                }
            }
        }
    }
}
