//! DataFusion, set up with our functions, our syntax and the budget.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;

use crate::budget::Budget;
use crate::flat_text::FlatText;
use crate::group::GroupExec;
use crate::pool::Pool;
use crate::spill::Scratch;
use crate::window::WholePartitionsExec;
use crate::{functions, s3, statistics, syntax};

/// How tables are joined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Joins {
    /// The smaller side is held in memory.
    Hashed,
    /// Both sides are sorted, which spills.
    Merged,
}

/// A planner with a memory pool of its own, since fair shares shrink with every query that uses one.
pub(crate) fn state(budget: Budget, scratch: &Scratch, joins: Joins) -> Result<SessionState> {
    let mut builder = SessionStateBuilder::new()
        .with_config(config(budget, joins)?)
        .with_runtime_env(runtime(budget, scratch)?)
        .with_physical_optimizer_rule(Arc::new(statistics::SortedGroups))
        .with_query_planner(Arc::new(FlatText))
        .with_default_features();
    builder.aggregate_functions().get_or_insert_default().extend(statistics::functions());
    let mut state = syntax::install(functions::install(builder)).build();
    // This is the moment that `now()` gives.
    state.mark_start_execution();
    Ok(state)
}

/// Puts our operators in the place of DataFusion's, in a plan that is optimised and about to run.
pub(crate) fn take_over(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    plan.transform_up(|node| {
        let group = node.downcast_ref().and_then(GroupExec::replacing).map(|group| Arc::new(group) as _);
        let window = || node.downcast_ref().cloned().map(|window| Arc::new(WholePartitionsExec(window)) as _);
        Ok(group.or_else(window).map_or(Transformed::no(node), Transformed::yes))
    })
    .data()
}

fn config(budget: Budget, joins: Joins) -> Result<SessionConfig> {
    // DataFusion plans no merge join for a single partition.
    let partitions = if joins == Joins::Merged { budget.threads.max(2) } else { budget.threads };
    let mut config =
        SessionConfig::new().with_target_partitions(partitions).with_batch_size(budget.batch_rows(0));
    let options = config.options_mut();
    options.sql_parser.enable_ident_normalization = false;
    options.sql_parser.collect_spans = true;
    if budget.is_tight() {
        options.execution.sort_spill_reservation_bytes = 2 << 20;
    }
    // An exchange that spills waits for ever on one open file while its rows are in another. So each batch ends its file.
    options.set("datafusion.execution.max_spill_file_size_bytes", "1")?;

    let optimizer = &mut options.optimizer;
    // This rule can lose a computed column. Our scans prune nested fields without it.
    optimizer.enable_leaf_expression_pushdown = false;
    // A scan with one partition has it to keep rows in order.
    optimizer.enable_round_robin_repartition = false;
    optimizer.prefer_hash_join = joins == Joins::Hashed;
    optimizer.hash_join_single_partition_threshold = budget.broadcast_bytes();
    Ok(config)
}

pub(crate) fn runtime(budget: Budget, scratch: &Scratch) -> Result<Arc<RuntimeEnv>> {
    let disk = DiskManagerBuilder::default()
        .with_temp_file_factory(Arc::new(scratch.clone()))
        .with_max_spill_merge_fan_in(if budget.is_tight() { 16 } else { 64 });
    RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(Pool::new(budget.pool_bytes)))
        .with_disk_manager_builder(disk)
        .with_object_store_registry(Arc::new(s3::Buckets::default()))
        .with_metadata_cache_limit(budget.pool_bytes / 16)
        .build_arc()
}
