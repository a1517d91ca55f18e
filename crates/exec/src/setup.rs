//! DataFusion's settings and runtime for a budget.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::object_store::ObjectStoreRegistry;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, TaskContext};
use datafusion::prelude::SessionConfig;

use crate::budget::Budget;
use crate::pool::Memory;
use crate::scratch::Scratch;
use crate::watch::Watch;

pub fn config(budget: Budget, scratch: &Scratch) -> Result<SessionConfig> {
    let mut config = SessionConfig::new()
        .with_target_partitions(budget.threads)
        .with_batch_size(budget.batch_rows(0))
        .with_extension(Arc::new(scratch.clone()));
    let options = config.options_mut();
    // The binder's columns may all be null, and carry no metadata, whatever the operator below them knows.
    options.execution.skip_physical_aggregate_schema_check = true;
    // When two threads spill into one exchange at once, its reader waits for ever at the end of the first open file,
    // although the next rows are in the second. Ending each file after one batch prevents that deadlock.
    options.set("datafusion.execution.max_spill_file_size_bytes", "1")?;

    let optimizer = &mut options.optimizer;
    // This rule can lose a computed column. Our scans prune nested fields without it.
    optimizer.enable_leaf_expression_pushdown = false;
    // Beside `min(a)`, this filter forgets `max(b + 1)`, and a scan would drop rows that it needs.
    optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    // A scan with one partition has it to keep rows in order.
    optimizer.enable_round_robin_repartition = false;
    // Choosing to interleave a union can fail an assertion, once the inputs that allowed it have been planned anew.
    optimizer.prefer_existing_union = true;
    Ok(config)
}

pub fn runtime(
    budget: Budget,
    memory: &Memory,
    scratch: &Scratch,
    storage: Arc<dyn ObjectStoreRegistry>,
) -> Result<Arc<RuntimeEnv>> {
    let disk = DiskManagerBuilder::default()
        .with_temp_file_factory(Arc::new(scratch.clone()))
        .with_max_spill_merge_fan_in(if budget.is_tight() { 16 } else { 64 });
    RuntimeEnvBuilder::new()
        .with_memory_pool(memory.pool(None))
        .with_disk_manager_builder(disk)
        .with_object_store_registry(storage)
        .with_metadata_cache_limit(budget.pool_bytes / 16)
        .build_arc()
}

/// The context for running one plan, with a pool of its own.
///
/// DataFusion aborts the tasks that it spawns but never joins them. They hold this context or its pool, so
/// [`Watch::joined`] waits for those to be dropped.
pub fn task_context(state: &SessionState, memory: &Memory, watch: &Watch) -> Arc<TaskContext> {
    let mut runtime = RuntimeEnv::clone(state.runtime_env());
    runtime.memory_pool = memory.pool(Some(watch.tasks().token()));
    Arc::new(TaskContext::from(state).with_runtime(Arc::new(runtime)))
}
