//! The functions and the memory limit of a process that runs parts of plans made elsewhere.

use std::path::PathBuf;
use std::sync::Arc;

use chunkmill_exec::{Budget, Memory, Scratch, Watch};
use chunkmill_source::Allowance;
use chunkmill_source::read::{Reading, TextScan};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::physical_plan::FileScanConfigBuilder;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use tokio_util::sync::CancellationToken;

use super::scan::file_scan;
use crate::engine;

/// Runs a task on each of its threads, within one memory limit.
pub struct Engine {
    budget: Budget,
    scratch: Scratch,
    state: SessionState,
}

impl Engine {
    /// What is not given is an equal share among `sharers` of what the machine has.
    pub fn new(
        threads: Option<usize>,
        memory_limit: Option<u64>,
        tmp_dir: PathBuf,
        sharers: usize,
    ) -> crate::Result<Self> {
        let mut budget = Budget::new(threads, memory_limit)?;
        if threads.is_none() {
            budget.threads = budget.threads.div_ceil(sharers);
        }
        if memory_limit.is_none() {
            budget.pool_bytes /= sharers;
        }
        let scratch = Scratch(tmp_dir);
        Ok(Self {
            state: engine::with_functions(engine::state(budget, &Memory::new(budget.pool_bytes), &scratch)?),
            budget,
            scratch,
        })
    }

    /// How many tasks may run at once.
    pub fn threads(&self) -> usize {
        self.budget.threads
    }

    /// Has every function that a plan may name.
    pub fn state(&self) -> &SessionState {
        &self.state
    }

    /// One task's share of the memory.
    pub fn task_bytes(&self) -> usize {
        self.budget.pool_bytes / self.budget.threads
    }

    /// A memory pool of that share, and a place to spill.
    pub fn task_runtime(&self) -> Result<Arc<RuntimeEnv>> {
        let mut share = self.budget;
        (share.pool_bytes, share.threads) = (self.task_bytes(), 1);
        engine::runtime(share, &Memory::new(share.pool_bytes), &self.scratch)
    }

    /// Gives a plan that has just arrived what could not travel with it.
    pub fn adopt(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        context: &TaskContext,
        on_note: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let watch = Watch::new(Some(Arc::new(on_note)), CancellationToken::new());
        let adopt = |node: Arc<dyn ExecutionPlan>| {
            let Some(scan) = file_scan(&*node) else { return Ok(Transformed::no(node)) };
            let Some(text) = scan.file_source.downcast_ref::<TextScan>() else {
                return Ok(Transformed::no(node));
            };
            let source = Arc::new(self.fit(text.clone().watched(watch.clone(), None), context));
            let scan = FileScanConfigBuilder::from(scan.clone()).with_source(source).build();
            Ok(Transformed::yes(DataSourceExec::from_data_source(scan) as _))
        };
        let plan = chunkmill_exec::with_own_operators(plan.transform_up(adopt).data()?)?;
        chunkmill_exec::with_runtime_filters(plan, context.session_config().options())
    }

    fn fit(&self, mut scan: TextScan, context: &TaskContext) -> TextScan {
        let Reading { threads, inflate_bytes, options, .. } = Arc::make_mut(&mut scan.reading);
        if *threads > 1 {
            *threads = self.budget.threads;
        }
        *inflate_bytes = self.budget.inflate_bytes().min(*inflate_bytes);
        let share = self.budget.decoder_bytes() / self.budget.threads;
        Arc::make_mut(options).decoder_bytes = options.decoder_bytes.min(share);
        scan.within(Allowance::new(share, 1, context.memory_pool(), &self.scratch))
    }
}
