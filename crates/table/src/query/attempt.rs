//! One try at a query, with the columns as they are guessed at the time.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use chunkmill_exec::Watch;
use chunkmill_source::Source;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, exec_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::TryStreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::remote::Reporter;
use crate::session::Settings;

/// How long the caller waits for rows before it looks up.
const TICK: Duration = Duration::from_millis(50);
const BATCHES_AHEAD: usize = 2;

/// How far an attempt got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Planning,
    Running,
    /// Something was done that cannot be undone.
    Committed,
}

pub(crate) struct Attempt<'a> {
    pub settings: &'a Settings,
    pub state: &'a SessionState,
    pub sources: &'a [Source],
    /// The query, not yet optimised.
    pub plan: LogicalPlan,
    pub watch: &'a Watch,
    pub(super) stage: &'a Cell<Stage>,
}

impl Attempt<'_> {
    /// Optimises the query, or a plan built on it.
    pub fn physical(&self, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        self.settings.runtime.block_on(self.state.create_physical_plan(plan))
    }

    /// Starts a plan. Every plan is run through here.
    pub fn execute(&self, plan: Arc<dyn ExecutionPlan>) -> Rows {
        self.stage.set(self.stage.get().max(Stage::Running));
        let (schema, context) = (plan.schema(), self.state.task_ctx());
        let ((sender, messages), room) = (channel(), Arc::new(Semaphore::new(BATCHES_AHEAD)));
        let (remote, reporter) = (self.settings.remote.clone(), Reporter(self.watch.clone()));
        let _entered = self.settings.runtime.enter();
        let task = SpawnedTask::spawn(async move {
            let run = async {
                let plan = match remote {
                    Some(remote) => chunkmill_exec::take_over(remote.distribute(
                        crate::remote::for_workers(plan)?,
                        &context,
                        reporter,
                    )?)?,
                    None => chunkmill_exec::take_over(plan)?,
                };
                let mut stream = execute_stream(plan, context)?;
                while let Some(batch) = stream.try_next().await? {
                    if batch.num_rows() > 0
                        && let Ok(place) = room.clone().acquire_owned().await
                    {
                        _ = sender.send(Ok(Some((batch, place))));
                    }
                }
                Ok(None)
            };
            _ = sender.send(run.await);
        });
        Rows { schema, messages, watch: self.watch.clone(), _task: task }
    }

    /// Rules out another attempt, once rows have gone where they cannot be taken back.
    pub fn commit(&self) {
        self.stage.set(Stage::Committed);
    }
}

/// A running plan. Dropping it stops the plan.
pub(crate) struct Rows {
    pub schema: SchemaRef,
    messages: Receiver<Result<Option<(RecordBatch, OwnedSemaphorePermit)>>>,
    watch: Watch,
    _task: SpawnedTask<()>,
}

pub(crate) enum Event {
    Rows(RecordBatch),
    /// No rows came for a moment.
    Pause,
    End,
}

impl Rows {
    pub fn next_event(&mut self) -> Result<Event> {
        self.watch.check()?;
        match self.messages.recv_timeout(TICK) {
            Ok(message) => Ok(message?.map_or(Event::End, |(batch, _)| Event::Rows(batch))),
            Err(RecvTimeoutError::Timeout) => Ok(Event::Pause),
            Err(RecvTimeoutError::Disconnected) => exec_err!("the query stopped on an internal error"),
        }
    }
}
