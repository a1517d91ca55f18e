//! Running one task: a partition of one stage of a plan, whose rows Ballista writes to shuffle files.

use std::collections::HashMap;
use std::error::Error as StdError;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;

use ballista_core::config::BallistaConfig;
use ballista_core::error::BallistaError;
use ballista_core::execution_plans::{RangeShuffleReaderExec, ShuffleReaderExec, SortShuffleWriterExec};
use ballista_core::serde::protobuf::task_status::Status;
use ballista_core::serde::protobuf::{
    FailedTask, ShuffleWritePartition, SuccessfulTask, TaskDefinition, TaskStatus,
};
use ballista_core::serde::scheduler::PartitionId;
use ballista_executor::execution_engine::{DefaultExecutionEngine, ExecutionEngine};
use chunkmill_exec::Watch;
use chunkmill_python::{Host, Pool};
use chunkmill_table::remote::Engine;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{Partitioning, replace_children_if_necessary};
use datafusion::prelude::SessionConfig;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::output::TaskOutputExec;
use crate::options::Options;
use crate::wire::codec::Codec;
use crate::wire::fault::Fault;
use crate::wire::peers::Peers;
use crate::wire::pinned_join::unpinned;
use crate::wire::protocol::{Plan, task_config};

/// A join reads its sides one after the other, so few of a task's inputs are under way together.
const FETCHED_AT_ONCE: usize = 2;

pub struct Runner {
    pub address: SocketAddr,
    pub folder: String,
    pub peers: Arc<Peers>,
    engine: Engine,
    config: SessionConfig,
    /// What one input of a task may have on its way from other workers.
    fetch_bytes: usize,
    shuffles: DefaultExecutionEngine,
    threads: Handle,
    /// Set if it may run Python.
    interpreters: Option<Arc<Pool>>,
    options: Options,
}

impl Runner {
    pub fn new(
        address: SocketAddr,
        engine: Engine,
        folder: &Path,
        peers: Arc<Peers>,
        threads: &Handle,
        options: &Options,
    ) -> Result<Self> {
        let config = engine.state().config().clone().with_option_extension(BallistaConfig::default());
        let mut config = config.with_target_partitions(1).with_extension(Arc::new(options.loaders.clone()));
        let fetch_bytes = (engine.task_bytes() / 8).min(48 << 20);
        config.options_mut().set("ballista.shuffle.reader.max_bytes_in_flight", &fetch_bytes.to_string())?;
        // If a worker does not answer twice, its rows are made again.
        config.options_mut().set("ballista.client.io_retries_times", "1")?;
        config.options_mut().set("ballista.client.io_retry_wait_time_ms", "250")?;
        Ok(Self {
            address,
            folder: folder.to_string_lossy().into_owned(),
            interpreters: options.python.as_ref().map(|python| Arc::new(Pool::new(python, engine.threads()))),
            engine,
            config,
            fetch_bytes,
            shuffles: DefaultExecutionEngine::with_client_pool(peers.clone()),
            peers,
            threads: threads.clone(),
            options: options.clone(),
        })
    }

    pub fn threads(&self) -> usize {
        self.engine.threads()
    }

    pub fn note(&self, note: &str) {
        (self.options.on_note)(note);
    }

    /// Starts a task, which ends early when `stop` is cancelled.
    pub fn start(
        self: &Arc<Self>,
        task: TaskDefinition,
        executor_id: String,
        stop: CancellationToken,
    ) -> BoxFuture<'static, TaskStatus> {
        let TaskDefinition { task_id, stage_id, stage_attempt_num, launch_time, .. } = task;
        let job_id = task.job_id.clone();
        let about =
            TaskStatus { task_id, job_id, stage_id, stage_attempt_num, launch_time, ..TaskStatus::default() };
        let running = self.threads.spawn(self.clone().run(task, stop));
        let report = async move {
            let status = match running.await.unwrap_or_else(|panic| Err(BallistaError::from(panic).into())) {
                Ok(partitions) => Status::Successful(SuccessfulTask {
                    executor_id,
                    partitions,
                    ..SuccessfulTask::default()
                }),
                Err(failure) => Status::Failed(failure),
            };
            TaskStatus { status: Some(status), ..about }
        };
        report.boxed()
    }

    async fn run(
        self: Arc<Self>,
        task: TaskDefinition,
        stop: CancellationToken,
    ) -> Result<Vec<ShuffleWritePartition>, FailedTask> {
        let calls = stop.child_token();
        let _ends_calls = calls.clone().drop_guard();
        let (writer, context) = self.prepare(&task, calls).map_err(|error| self.failure(error))?;
        // A task sees only its own rows, so it would group or join them as if they were all.
        if writer.children().len() != 1 || has_exchange(&writer) {
            return Err(Fault::NotDistributable.into());
        }
        // Ballista bounds its fetches, but does not count them. The operators spill to leave them room.
        let fetches = MemoryConsumer::new("fetched rows").register(context.memory_pool());
        fetches.grow(self.fetch_bytes * fetched_inputs(&writer).min(FETCHED_AT_ONCE));
        let output = TaskOutputExec::new(writer.children()[0].clone(), stop.clone());
        let mut write = pin!(self.write(task, &writer, output.clone(), context));
        let mut inputs = HashMap::new();
        list_inputs(&writer, &mut inputs);
        let lost_input = self.peers.until_lost(|worker| {
            let PartitionId { stage_id, partition_id, .. } = inputs.get(worker)?;
            Some(BallistaError::FetchFailed(worker.to_owned(), *stage_id, *partition_id, "it is lost".into()))
        });
        let written = tokio::select! {
            written = &mut write => written,
            lost = lost_input => {
                stop.cancel();
                _ = write.await;
                return Err(lost.into());
            }
        };
        written.map_err(|error| match output.take_error() {
            Some(error) => self.failure(error),
            None => self.write_failure(error, &writer),
        })
    }

    fn prepare(&self, task: &TaskDefinition, stop: CancellationToken) -> Result<(Plan, Arc<TaskContext>)> {
        let context = TaskContext::from(self.engine.state())
            .with_session_config(task_config(&self.config, &task.props))
            .with_runtime(self.engine.task_runtime()?);
        let (memory, watch) = (context.memory_pool().clone(), Watch::new(None, stop));
        let host = self.interpreters.clone().map(|pool| Host { pool, memory, threads: 1, watch });
        let plan = unpinned(Codec::for_worker(host).decode(&task.plan, &context)?)?;
        let on_note = self.options.on_note.clone();
        let plan = self.engine.adopt(plan, &context, move |note| on_note(&format!("note: {note}")))?;
        Ok((plan, Arc::new(context)))
    }

    async fn write(
        &self,
        task: TaskDefinition,
        writer: &Plan,
        output: TaskOutputExec,
        context: Arc<TaskContext>,
    ) -> Result<Vec<ShuffleWritePartition>> {
        let writer = replace_children_if_necessary(writer.clone(), vec![Arc::new(output)])?;
        let (job, stage, id) = (task.job_id.into(), task.stage_id as usize, task.task_id as usize);
        let outputs = task.global_output_partition_ids.iter().map(|&id| id as usize).collect();
        let (folder, config) = (&self.folder, &self.config);
        let stage = self.shuffles.create_query_stage_exec(job, stage, id, outputs, writer, folder, config)?;
        stage.execute_query_stage(id, context).await
    }

    /// Ballista's own errors stay as they are, since it recovers from some.
    fn failure(&self, error: DataFusionError) -> FailedTask {
        match error.find_root() {
            DataFusionError::External(cause) if cause.is::<BallistaError>() => {
                BallistaError::from(error).into()
            }
            _ => Fault::of_query(error, &self.address.to_string()).into(),
        }
    }

    /// For an error of Ballista's `writer`, which names no file.
    fn write_failure(&self, error: DataFusionError, writer: &Plan) -> FailedTask {
        let cause = match (io_cause(&error), error.find_root()) {
            (Some(cause), _) => cause.to_string(),
            // It keeps only the debug text of an error in a spill or an index. Computing a key could also fail so.
            (None, DataFusionError::Execution(_)) if has_plain_keys(writer) => "a write failed".to_owned(),
            _ => return self.failure(error),
        };
        Fault::TmpDir { worker: self.address.to_string(), folder: self.options.tmp_dir.clone(), cause }.into()
    }
}

fn has_exchange(plan: &Plan) -> bool {
    let is_exchange = |node: &Plan| {
        let exchange = node.downcast_ref::<RepartitionExec>();
        Ok(exchange.is_some_and(|it| matches!(it.partitioning(), Partitioning::Hash(..))))
    };
    chunkmill_exec::with_stock_operators(plan.clone())
        .and_then(|stock| stock.exists(is_exchange))
        .unwrap_or(true)
}

fn has_plain_keys(writer: &Plan) -> bool {
    let partitioning = writer.downcast_ref().map(SortShuffleWriterExec::shuffle_output_partitioning);
    matches!(partitioning, Some(Partitioning::Hash(keys, _)) if keys.iter().all(|key| key.is::<Column>()))
}

/// For each worker that `plan` reads from, one of the partitions that it holds.
fn fetched_inputs(plan: &Plan) -> usize {
    let is_fetched = plan.is::<ShuffleReaderExec>() || plan.is::<RangeShuffleReaderExec>();
    usize::from(is_fetched) + plan.children().into_iter().map(fetched_inputs).sum::<usize>()
}

fn list_inputs(plan: &Plan, inputs: &mut HashMap<String, PartitionId>) {
    let ranged = plan.downcast_ref::<RangeShuffleReaderExec>().map(|reader| &reader.partition);
    let partitions = plan.downcast_ref::<ShuffleReaderExec>().map(|reader| &reader.partition).or(ranged);
    for place in partitions.into_iter().flatten().flatten() {
        inputs.insert(place.executor_meta.id.clone(), place.partition_id.clone());
    }
    for child in plan.children() {
        list_inputs(child, inputs);
    }
}

fn io_cause<'a>(error: &'a (dyn StdError + 'static)) -> Option<&'a io::Error> {
    // Ballista's errors do not give their sources.
    match error.downcast_ref() {
        Some(BallistaError::IoError(cause)) => Some(cause),
        Some(BallistaError::ArrowError(cause)) => io_cause(&**cause),
        Some(BallistaError::DataFusionError(cause)) => io_cause(&**cause),
        _ => error.downcast_ref().or_else(|| io_cause(error.source()?)),
    }
}
