//! One job, from its plan to all of its rows on this machine.
//!
//! No row is handed on before the last has come. So a job whose results are lost with their worker can be run
//! again, and a slow reader keeps no files on the workers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::{
    CancelJobParams, CleanJobDataParams, ExecuteQueryParams, KeyValuePair, PartitionLocation,
    execute_query_params, execute_query_result,
};
use chunkmill_table::remote::{Reporter, unpack_error};
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::spool::{Room, Spool};
use super::{Client, PATIENCE};
use crate::plan::{Codec, Plan};
use crate::scheduler::SILENCE;
use crate::{Error, threads};

const PARTITIONS: &str = "datafusion.execution.target_partitions";
/// The client lowers this for wide rows.
pub(crate) const BATCH_ROWS: &str = "datafusion.execution.batch_size";
const RUNS: usize = 4;
const FETCHES_AT_ONCE: usize = 4;
/// The pause between questions is a small share of the time so far, within these bounds.
const PAUSE: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(200));
const PAUSE_SHARE: u32 = 64;

pub(crate) struct Job {
    pub plan: Plan,
    pub context: Arc<TaskContext>,
    pub share: Option<Share>,
}

/// The bytes that a job adds to a query's progress.
pub(crate) struct Share {
    reporter: Reporter,
    bytes: u64,
    reported: u64,
}

impl Share {
    pub fn new(reporter: Reporter, bytes: u64) -> Self {
        Self { reporter, bytes, reported: 0 }
    }

    fn reach(&mut self, part: f64) {
        let reached = ((self.bytes as f64 * part) as u64).max(self.reported);
        self.reporter.advance(reached - std::mem::replace(&mut self.reported, reached));
    }
}

enum Failure {
    /// Through no fault of the job's.
    Lost(String),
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
        let (client, mut is_closing) = (self.clone(), self.is_closing.subscribe());
        let (mut sender, outcome) = oneshot::channel();
        self.network.spawn(async move {
            for run in 1.. {
                if sender.is_closed() || *is_closing.borrow() {
                    return;
                }
                // This is never broken off, since a job cannot be cancelled without its id.
                let id = match client.submit(&job).await {
                    Ok(id) => id,
                    Err(error) => return drop(sender.send(Err(error))),
                };
                let outcome = tokio::select! {
                    outcome = client.complete(&id, &mut job) => outcome,
                    () = sender.closed() => Err(threads::closed().into()),
                    _ = is_closing.changed() => Err(threads::closed().into()),
                };
                let outcome = match outcome {
                    Err(Failure::Lost(_)) if run < RUNS => {
                        client.release(&id).await;
                        continue;
                    }
                    Err(Failure::Lost(cause)) => Err(Error::Job(cause).into()),
                    Err(Failure::Final(error)) => Err(error),
                    Ok(rows) => Ok(rows),
                };
                _ = sender.send(outcome);
                return client.release(&id).await;
            }
        });
        async { outcome.await.map_err(|_| threads::closed())? }
    }

    async fn submit(&self, job: &Job) -> Result<String> {
        let config = job.context.session_config();
        let settings = [(PARTITIONS, config.target_partitions()), (BATCH_ROWS, config.batch_size())];
        let settings =
            settings.map(|(key, value)| KeyValuePair { key: key.into(), value: Some(value.to_string()) });
        let mut request = tonic::Request::new(ExecuteQueryParams {
            query: Some(execute_query_params::Query::PhysicalPlan(Codec::default().encode(&job.plan)?)),
            settings: settings.into(),
            ..ExecuteQueryParams::default()
        });
        ballista_core::version::insert_version_header(request.metadata_mut());
        let answer = self.line.clone().execute_query(request).await;
        match answer.map_err(|status| Error::of_call(&self.address, &status))?.into_inner().result {
            Some(execute_query_result::Result::Success(accepted)) => Ok(accepted.job_id),
            refusal => Err(Error::Job(format!("the scheduler cannot read the plan: {refusal:?}")).into()),
        }
    }

    async fn complete(&self, id: &str, job: &mut Job) -> Result<Vec<Spool>, Failure> {
        let places = self.follow(id, job).await?;
        job.share.iter_mut().for_each(|share| share.reach(1.0));
        let keep_asking = async {
            loop {
                sleep(SILENCE / 8).await;
                _ = self.ask(id).await;
            }
        };
        tokio::select! {
            rows = self.fetch(places, job) => rows,
            never = keep_asking => never,
        }
    }

    /// Waits for the job to end, and says where its rows are.
    async fn follow(&self, id: &str, job: &mut Job) -> Result<Vec<PartitionLocation>, Failure> {
        let start = Instant::now();
        let (mut last_known, mut last_staffed) = (start, start);
        loop {
            let (census, status) = self.ask(id).await?;
            match status {
                Some(Status::Successful(done)) => return Ok(done.partition_location),
                Some(Status::Failed(failed)) => return Err(failure(&failed.error)),
                Some(Status::Queued(_) | Status::Running(_)) => last_known = Instant::now(),
                None if last_known.elapsed() < SILENCE => {}
                None => return Err(Failure::Lost("the scheduler has lost the job".into())),
            }
            if census.workers > 0 {
                last_staffed = Instant::now();
            } else if last_staffed.elapsed() > PATIENCE {
                return Err(self.no_workers().into());
            }
            job.share.iter_mut().for_each(|share| share.reach(census.read));
            sleep((start.elapsed() / PAUSE_SHARE).clamp(PAUSE.0, PAUSE.1)).await;
        }
    }

    async fn fetch(&self, mut places: Vec<PartitionLocation>, job: &Job) -> Result<Vec<Spool>, Failure> {
        // A partition that was made again after a worker was lost is listed twice. Tasks are numbered in order.
        places.sort_by_key(|place| place.file_id);
        let partition =
            |place: &PartitionLocation| place.partition_id.as_ref().map(|id| id.partition_id as usize);
        let mut latest: BTreeMap<_, _> = places.into_iter().map(|place| (partition(&place), place)).collect();
        let room = Room::new(&job.context, job.plan.schema());
        let partitions = 0..job.plan.properties().partitioning.partition_count();
        let fetches: Vec<_> = partitions.map(|it| self.fetch_one(latest.remove(&Some(it)), &room)).collect();
        if !latest.is_empty() {
            return Err(internal_datafusion_err!("the cluster gave more partitions than the plan has").into());
        }
        stream::iter(fetches).buffered(FETCHES_AT_ONCE).try_collect().await
    }

    async fn fetch_one(&self, place: Option<PartitionLocation>, room: &Room) -> Result<Spool, Failure> {
        let Some((
            layout,
            PartitionLocation { executor_meta: Some(worker), partition_id: Some(id), file_id, .. },
        )) = place.map(|place| (place.layout(), place))
        else {
            return Err(internal_datafusion_err!("the cluster gave no place for a partition").into());
        };
        let lost = |cause: &dyn std::fmt::Display| {
            Failure::Lost(format!("cannot fetch rows from worker {}:{}: {cause}", worker.host, worker.port))
        };
        let mut line = self.peers.worker(&worker.host, worker.port as u16).await.map_err(|it| lost(&it))?;
        let as_flight = false;
        let rows = line.fetch_partition(&worker.id, &id.into(), file_id, layout, as_flight).await;
        let (mut rows, mut spool) = (rows.map_err(|cause| lost(&cause))?, room.spool());
        while let Some(batch) = rows.try_next().await.map_err(|cause| lost(&cause))? {
            spool.push(batch)?;
        }
        Ok(spool.finish()?)
    }

    /// Ends the job if it still runs, and has its files removed. Failing that, the scheduler does so by itself.
    async fn release(&self, id: &str) {
        let (job_id, mut line, start) = (id.to_owned(), self.line.clone(), Instant::now());
        while let Ok((_, status)) = self.ask(id).await {
            match status {
                // A job that is still being planned would not hear of it.
                None | Some(Status::Queued(_)) if start.elapsed() < SILENCE => sleep(PAUSE.0).await,
                Some(Status::Running(_)) => return drop(line.cancel_job(CancelJobParams { job_id }).await),
                _ => {
                    let all = CleanJobDataParams { job_id, remove_stage_ids: Vec::new() };
                    return drop(line.clean_job_data(all).await);
                }
            }
        }
    }
}

fn failure(message: &str) -> Failure {
    match unpack_error(message) {
        Some(error) => Failure::Final(error),
        // We were silent for too long, as a suspended process is.
        None if message == "Cancelled" => Failure::Lost("the scheduler has given up the job".into()),
        None => Error::Job(format!("the cluster failed: {}", message.trim())).into(),
    }
}
