//! One try at a query, with the columns as they are guessed at the time.

use std::cell::Cell;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use chunkmill_exec::{
    Launch, Spool, SpoolWriter, Watch, task_context, with_own_operators, with_stock_operators,
};
use chunkmill_source::Source;
use chunkmill_source::store::StoreTable;
use chunkmill_store::folder::Folder;
use chunkmill_store::{Chunk, Store};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::display::{PlanType, StringifiedPlan, ToStringifiedPlan};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, internal_err};
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::logical_expr::{Explain, LogicalPlan};
use datafusion::physical_plan::explain::ExplainExec;
use datafusion::physical_plan::{ExecutionPlan, displayable, execute_stream};
use futures::TryStreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::distribute::Reporter;
use crate::session::Settings;
use crate::wait::{block_on, block_on_for};

/// How long the caller waits for rows before it looks up.
const TICK: Duration = Duration::from_millis(50);
const BATCHES_AHEAD: usize = 2;
/// How long to wait for tasks that may be blocked on a pipe or a cluster, or once the caller has cancelled.
const PATIENCE: Duration = Duration::from_secs(1);

/// The life of one attempt's tasks. Dropping it cancels and joins them.
///
/// Otherwise the next attempt would find their memory still taken, and a failed load could clear its folder while they
/// write to it.
pub(super) struct Scope<'a> {
    pub watch: Watch,
    query: &'a Watch,
    may_block: bool,
}

impl<'a> Scope<'a> {
    pub fn new(query: &'a Watch) -> Self {
        Self { watch: query.nested(), query, may_block: false }
    }

    /// Notes whether the attempt's tasks may be blocked on a pipe or a cluster.
    pub fn allow_for(&mut self, settings: &Settings, sources: &[Source]) {
        let mut inputs = sources.iter().filter_map(Source::text).flat_map(|text| text.files.inputs.iter());
        self.may_block = settings.remote.is_some() || inputs.any(|input| input.size().is_none());
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        self.watch.cancel();
        if !self.may_block {
            block_on(async {
                tokio::select! {
                    () = self.watch.joined() => {}
                    () = self.query.cancelled() => {}
                }
            });
        }
        _ = block_on_for(PATIENCE, self.watch.joined());
    }
}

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
    pub plan: LogicalPlan,
    pub watch: &'a Watch,
    pub(super) stage: &'a Cell<Stage>,
}

impl Attempt<'_> {
    /// A store that is read beside the query.
    pub fn store_table(&self, store: &Store) -> StoreTable {
        StoreTable::new(store.clone(), 0, &self.settings.scan_context(self.state, self.watch, None))
    }

    /// Some chunks in `folder`, committed or not, as a table with these columns.
    pub fn chunk_table(&self, folder: &Folder, schema: SchemaRef, chunks: &[Chunk]) -> StoreTable {
        self.store_table(&Store::of_chunks(folder, schema, chunks))
    }

    /// All the query's rows, on disk.
    pub fn spool(&self) -> Result<Spool> {
        let rows = self.execute(self.physical(&self.plan)?);
        let mut writer = SpoolWriter::in_folder(self.settings.scratch.0.clone(), rows.schema.clone())?;
        rows.for_each(|batch| writer.write(&batch))?;
        writer.finish()
    }

    /// Chooses the operators for the query, or for a plan built on it.
    pub fn physical(&self, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        // DataFusion would print the plan after each of its rules, only to show the last.
        if let LogicalPlan::Explain(Explain { plan, schema, verbose: false, .. }) = plan {
            let physical = displayable(&*self.physical(plan)?).indent(false).to_string();
            let physical = StringifiedPlan::new(PlanType::FinalPhysicalPlan, physical);
            let plans = vec![plan.to_stringified(PlanType::FinalLogicalPlan), physical];
            return Ok(Arc::new(ExplainExec::new(schema.inner().clone(), plans, false)));
        }
        self.settings.runtime.block_on(self.state.query_planner().create_physical_plan(plan, self.state))
    }

    /// Starts a plan. Every plan is run through here.
    pub fn execute(&self, plan: Arc<dyn ExecutionPlan>) -> Rows {
        self.stage.set(self.stage.get().max(Stage::Running));
        let (schema, context) = (plan.schema(), task_context(self.state, &self.settings.memory, self.watch));
        let ((sender, messages), room) = (channel(), Arc::new(Semaphore::new(BATCHES_AHEAD)));
        let launch = launcher(self.settings, self.watch);
        let pool = context.memory_pool().clone();
        let launched = Arc::new(OnceLock::new());
        let running = launched.clone();
        let _entered = self.settings.runtime.enter();
        let task = SpawnedTask::spawn(self.watch.tasks().track_future(async move {
            let run = async {
                let plan = launch(plan, &context)?;
                let mut stream = execute_stream(running.get_or_init(|| plan).clone(), context)?;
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
        }));
        Rows { schema, pool, launched, messages, watch: self.watch.clone(), _task: task }
    }

    /// Rules out another attempt, once rows have gone where they cannot be taken back.
    pub fn commit(&self) {
        self.stage.set(Stage::Committed);
    }
}

/// Makes plans ready to run, on the session's cluster if it has one.
pub(super) fn launcher(settings: &Settings, watch: &Watch) -> Launch {
    let (remote, watch) = (settings.remote.clone(), watch.clone());
    Arc::new(move |plan, context| match &remote {
        Some(remote) => with_own_operators(remote.distribute(
            with_stock_operators(plan)?,
            context,
            Reporter(watch.clone()),
        )?),
        None => Ok(plan),
    })
}

/// A running plan. Dropping it stops the plan.
pub(crate) struct Rows {
    pub schema: SchemaRef,
    /// That of its operators, for whoever holds its rows.
    pub pool: Arc<dyn MemoryPool>,
    /// The operators as they run, once they do.
    pub launched: Arc<OnceLock<Arc<dyn ExecutionPlan>>>,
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
    pub fn for_each(mut self, mut visit: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        loop {
            match self.next_event()? {
                Event::Rows(batch) => visit(batch)?,
                Event::Pause => {}
                Event::End => return Ok(()),
            }
        }
    }

    pub fn next_event(&mut self) -> Result<Event> {
        self.watch.check()?;
        match self.messages.recv_timeout(TICK) {
            Ok(message) => Ok(message?.map_or(Event::End, |(batch, _)| Event::Rows(batch))),
            Err(RecvTimeoutError::Timeout) => Ok(Event::Pause),
            Err(RecvTimeoutError::Disconnected) => internal_err!("the query stopped on an internal error"),
        }
    }
}
