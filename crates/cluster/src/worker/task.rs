//! Running one task: a partition of one stage of a plan, whose rows Ballista writes to shuffle files.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use ballista_core::config::BallistaConfig;
use ballista_core::error::BallistaError;
use ballista_core::serde::protobuf::task_status::Status;
use ballista_core::serde::protobuf::{ShuffleWritePartition, SuccessfulTask, TaskDefinition, TaskStatus};
use ballista_executor::execution_engine::{DefaultExecutionEngine, ExecutionEngine};
use chunkmill_table::remote::{Engine, pack_error};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DataFusionError, Result, exec_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning, replace_children_if_necessary};
use datafusion::prelude::SessionConfig;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::outlet::Outlet;
use crate::Options;
use crate::client::BATCH_ROWS;
use crate::peers::Peers;
use crate::plan::Codec;

pub(super) struct Runner {
    pub address: SocketAddr,
    pub folder: String,
    engine: Engine,
    config: SessionConfig,
    shuffles: DefaultExecutionEngine,
    threads: Handle,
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
        let in_flight = (engine.task_bytes() / 8).min(48 << 20).to_string();
        config.options_mut().set("ballista.shuffle.reader.max_bytes_in_flight", &in_flight)?;
        // If a worker does not answer twice, its rows are made again.
        config.options_mut().set("ballista.client.io_retries_times", "1")?;
        config.options_mut().set("ballista.client.io_retry_wait_time_ms", "250")?;
        Ok(Self {
            address,
            folder: folder.to_string_lossy().into_owned(),
            engine,
            config,
            shuffles: DefaultExecutionEngine::with_client_pool(peers),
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

    /// Starts a task, which ends early if the sender of `stop` is dropped.
    pub fn start(
        self: &Arc<Self>,
        task: TaskDefinition,
        executor_id: String,
        stop: watch::Receiver<()>,
    ) -> BoxFuture<'static, TaskStatus> {
        let TaskDefinition { task_id, stage_id, stage_attempt_num, launch_time, .. } = task;
        let job_id = task.job_id.clone();
        let about =
            TaskStatus { task_id, job_id, stage_id, stage_attempt_num, launch_time, ..TaskStatus::default() };
        let report = move |outcome: Result<Result<_>, tokio::task::JoinError>| {
            let status = match outcome.map_err(BallistaError::from).and_then(|written| Ok(written?)) {
                Ok(partitions) => Status::Successful(SuccessfulTask {
                    executor_id,
                    partitions,
                    ..SuccessfulTask::default()
                }),
                Err(error) => Status::Failed(error.into()),
            };
            TaskStatus { status: Some(status), ..about }
        };
        self.threads.spawn(self.clone().run(task, stop)).map(report).boxed()
    }

    async fn run(
        self: Arc<Self>,
        task: TaskDefinition,
        stop: watch::Receiver<()>,
    ) -> Result<Vec<ShuffleWritePartition>> {
        let name = self.address.to_string();
        let wanted =
            task.props.iter().find(|it| it.key == BATCH_ROWS).and_then(|it| it.value.as_ref()?.parse().ok());
        let rows = wanted.unwrap_or(usize::MAX).clamp(1, self.config.batch_size());
        let context = TaskContext::from(self.engine.state())
            .with_session_config(self.config.clone().with_batch_size(rows));
        let context = Arc::new(context.with_runtime(self.engine.task_runtime()?));
        let writer = self.prepare(&task.plan, &context).map_err(|error| for_the_client(error, &name))?;
        let outlet = Outlet::above(writer.children()[0].clone(), stop, name.clone());
        let writer = replace_children_if_necessary(writer, vec![outlet])?;
        let (job, stage, id) = (task.job_id.into(), task.stage_id as usize, task.task_id as usize);
        let outputs = task.global_output_partition_ids.iter().map(|&id| id as usize).collect();
        let stage = self.shuffles.create_query_stage_exec(
            job,
            stage,
            id,
            outputs,
            writer,
            &self.folder,
            &self.config,
        )?;
        stage.execute_query_stage(id, context).await
    }

    fn prepare(&self, plan: &[u8], context: &TaskContext) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = Codec::default().decode(plan, context)?;
        let is_exchange = |node: &Arc<dyn ExecutionPlan>| {
            let exchange = node.downcast_ref::<RepartitionExec>();
            Ok(exchange.is_some_and(|it| matches!(it.partitioning(), Partitioning::Hash(..))))
        };
        // A task sees only its own rows, so it would group or join them as if they were all.
        if plan.children().len() != 1 || plan.exists(is_exchange)? {
            return exec_err!("this query cannot be cut into tasks; run it without --cluster");
        }
        let on_note = self.options.on_note.clone();
        self.engine.adopt(plan, context, move |note| on_note(&format!("note: {note}")))
    }
}

/// Ballista keeps only an error's text. Its own errors stay as they are, since it recovers from some.
pub(super) fn for_the_client(error: DataFusionError, worker: &str) -> DataFusionError {
    match error.find_root() {
        DataFusionError::External(cause) if cause.is::<BallistaError>() => error,
        _ => DataFusionError::Execution(pack_error(error, worker)),
    }
}
