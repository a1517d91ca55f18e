//! Makes joins right when each of their partitions runs in another process.

use std::sync::Arc;

use chunkmill_table::remote::portable_rows;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::statistics::StatisticsContext;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, Partitioning, StatisticsArgs, replace_children_if_necessary,
};

use crate::wire::pinned_join::{PinnedJoin, needs_all_matches};
use crate::wire::protocol::Plan;

/// Pins every join of `plan`. One that cannot be broadcast is shuffled into `partitions`.
pub(super) fn pin(plan: Plan, partitions: usize) -> Result<Plan> {
    let pin = |node: Plan| {
        if let Some(rows) = portable_rows(&*node)? {
            return Ok(Transformed::yes(rows));
        }
        Ok(if node.is::<HashJoinExec>() || node.is::<NestedLoopJoinExec>() {
            Transformed::yes(Arc::new(PinnedJoin(fit(node, partitions)?)) as _)
        } else {
            Transformed::no(node)
        })
    };
    plan.transform_up(pin).data()
}

/// Whether it is cheaper for every task to read all these rows than to shuffle both sides.
fn is_small(build: &Plan) -> Result<bool> {
    const MOST_BYTES: usize = 32 << 20;
    const MOST_ROWS: usize = 128 << 10;
    let size = StatisticsContext::new().compute(&**build, &StatisticsArgs::new())?;
    Ok(match (size.total_byte_size.get_value(), size.num_rows.get_value()) {
        (Some(&bytes), _) => bytes <= MOST_BYTES,
        (None, rows) => rows.is_some_and(|&rows| rows <= MOST_ROWS),
    })
}

fn fit(join: Plan, partitions: usize) -> Result<Plan> {
    let [build, probe] = join.children()[..] else { return Ok(join) };
    let (build, mut probe, hashed) = (build.clone(), probe.clone(), join.downcast_ref::<HashJoinExec>());
    if probe.output_partitioning().partition_count() == 1 {
        return Ok(join);
    }
    // The rows of a join have no order or partitioning that a later step could rely on.
    if let Some(hashed) = hashed
        && (needs_all_matches(&join) || !is_small(&build)?)
    {
        let shuffle = |side: Plan, keys| RepartitionExec::try_new(side, Partitioning::Hash(keys, partitions));
        let (build_keys, probe_keys) = hashed.on().iter().cloned().unzip();
        let gathered = build.downcast_ref::<CoalescePartitionsExec>().filter(|it| it.fetch().is_none());
        let build = gathered.map_or(&build, |it| it.input()).clone();
        let sides: Vec<Plan> =
            vec![Arc::new(shuffle(build, build_keys)?), Arc::new(shuffle(probe, probe_keys)?)];
        return hashed
            .builder()
            .with_partition_mode(PartitionMode::Partitioned)
            .with_new_children(sides)?
            .build_exec();
    }
    if needs_all_matches(&join) {
        probe = Arc::new(CoalescePartitionsExec::new(probe));
    }
    // This ends a stage, so the build side is made once and every task reads the same rows.
    let build = if build.is::<CoalescePartitionsExec>() {
        build
    } else {
        Arc::new(CoalescePartitionsExec::new(build))
    };
    replace_children_if_necessary(join, vec![build, probe])
}
