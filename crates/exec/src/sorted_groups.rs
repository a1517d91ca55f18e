//! Has `profile` see its groups one after the other.
//!
//! Its states are so large that a batch of them can outgrow any memory limit, on its way between threads or back
//! from a spill. Sorting the rows instead spills like any sort, and keeps the one live state in the cache.

use std::sync::Arc;

use chunkmill_functions::PROFILE;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, InputOrderMode, Partitioning};

/// Sorts the input of each grouping that computes nothing but `profile`.
pub(crate) fn sort_groups(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    plan.transform_down(|node| Ok(sorted(&node)?.map_or(Transformed::no(node), Transformed::yes))).data()
}

/// The stage that sees the rows, if `node` is the last stage of an aggregation.
fn first_stage(node: &Arc<dyn ExecutionPlan>) -> Option<&AggregateExec> {
    let last = node.downcast_ref::<AggregateExec>()?;
    let mut below = last.input();
    while below.is::<RepartitionExec>() || below.is::<CoalescePartitionsExec>() {
        below = below.children().pop()?;
    }
    match last.mode() {
        AggregateMode::Single | AggregateMode::SinglePartitioned => Some(last),
        AggregateMode::Final | AggregateMode::FinalPartitioned => {
            below.downcast_ref::<AggregateExec>().filter(|first| *first.mode() == AggregateMode::Partial)
        }
        _ => None,
    }
}

fn sorted(node: &Arc<dyn ExecutionPlan>) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    let applies = |first: &&AggregateExec| {
        let mut functions = first.aggr_expr().iter().map(|aggregate| aggregate.fun().name()).peekable();
        functions.peek().is_some()
            && functions.all(|name| name == PROFILE)
            && first.group_expr().is_single()
            && *first.input_order_mode() == InputOrderMode::Linear
    };
    let Some(first) = first_stage(node).filter(applies) else { return Ok(None) };
    let (rows, keys) = (first.input().clone(), first.group_expr().input_exprs());
    let Some(order) = LexOrdering::new(keys.iter().cloned().map(PhysicalSortExpr::new_default)) else {
        return Ok(None);
    };
    let (mode, rows): (_, Arc<dyn ExecutionPlan>) = match node.output_partitioning().partition_count() {
        1 => (AggregateMode::Single, Arc::new(CoalescePartitionsExec::new(rows))),
        count => {
            let exchange = RepartitionExec::try_new(rows, Partitioning::Hash(keys, count))?;
            (AggregateMode::SinglePartitioned, Arc::new(exchange))
        }
    };
    let rows = Arc::new(SortExec::new(order, rows).with_preserve_partitioning(true));
    let (totals, filters) = (first.aggr_expr().to_vec(), first.filter_expr().to_vec());
    let groups = first.group_expr().clone();
    Ok(Some(Arc::new(AggregateExec::try_new(mode, groups, totals, filters, rows, first.input_schema())?)))
}
