//! Joins that are right when each partition runs in another process, and that the scheduler leaves as they are.
//!
//! Ballista would swap the sides of a join and change its partitions, whatever order or number of them the steps
//! above rely on. It does not see a join that is [`Pinned`].

use std::fmt;
use std::sync::Arc;

use chunkmill_table::remote::portable_rows;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::Distribution;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, InputDistributionRequirements,
    Partitioning, PhysicalExpr, PlanProperties, replace_children_if_necessary,
};

use super::Plan;

/// Pins every join of `plan`. One that cannot be broadcast is shuffled into `partitions`.
pub(super) fn pin(plan: Plan, partitions: usize) -> Result<Plan> {
    let pin = |node: Plan| {
        if let Some(rows) = portable_rows(&*node)? {
            return Ok(Transformed::yes(rows));
        }
        let is_join =
            node.is::<HashJoinExec>() || node.is::<NestedLoopJoinExec>() || node.is::<CrossJoinExec>();
        Ok(if is_join {
            Transformed::yes(Arc::new(Pinned(fit(node, partitions)?)) as _)
        } else {
            Transformed::no(node)
        })
    };
    plan.transform_up(pin).data()
}

/// Whether the join gives rows for its held side, which takes knowing what every row of the other side matched.
fn needs_all_matches(join: &Plan) -> bool {
    use JoinType::{Inner, Right, RightAnti, RightMark, RightSemi};
    let kind = match (join.downcast_ref::<HashJoinExec>(), join.downcast_ref::<NestedLoopJoinExec>()) {
        (Some(hashed), _) if *hashed.partition_mode() != PartitionMode::Partitioned => hashed.join_type(),
        (_, Some(looped)) => looped.join_type(),
        _ => return false,
    };
    !matches!(kind, Inner | Right | RightSemi | RightAnti | RightMark)
}

fn fit(join: Plan, partitions: usize) -> Result<Plan> {
    let [held, streamed] = join.children()[..] else { return Ok(join) };
    let (held, mut streamed, hashed) = (held.clone(), streamed.clone(), join.downcast_ref::<HashJoinExec>());
    let is_split = streamed.output_partitioning().partition_count() > 1;
    if !is_split || hashed.is_some_and(|it| *it.partition_mode() == PartitionMode::Partitioned) {
        return Ok(join);
    }
    // The rows of such a join have no order or partitioning that a later step could rely on.
    if needs_all_matches(&join) {
        if let Some(hashed) = hashed.filter(|it| !it.null_aware) {
            let shuffle =
                |side: Plan, keys| RepartitionExec::try_new(side, Partitioning::Hash(keys, partitions));
            let (held_keys, streamed_keys) = hashed.on().iter().cloned().unzip();
            let gathered = held.downcast_ref::<CoalescePartitionsExec>().filter(|it| it.fetch().is_none());
            let held = gathered.map_or(&held, |it| it.input()).clone();
            let sides: Vec<Plan> =
                vec![Arc::new(shuffle(held, held_keys)?), Arc::new(shuffle(streamed, streamed_keys)?)];
            return hashed
                .builder()
                .with_partition_mode(PartitionMode::Partitioned)
                .with_new_children(sides)?
                .build_exec();
        }
        streamed = Arc::new(CoalescePartitionsExec::new(streamed));
    }
    // This ends a stage, so the held side is made once and every task reads the same rows.
    let held =
        if held.is::<CoalescePartitionsExec>() { held } else { Arc::new(CoalescePartitionsExec::new(held)) };
    replace_children_if_necessary(join, vec![held, streamed])
}

#[derive(Debug)]
pub(super) struct Pinned(pub Plan);

impl DisplayAs for Pinned {
    fn fmt_as(&self, style: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt_as(style, f)
    }
}

impl ExecutionPlan for Pinned {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.0.children()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        if needs_all_matches(&self.0) {
            return InputDistributionRequirements::new(vec![Distribution::SinglePartition; 2]);
        }
        self.0.input_distribution_requirements()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        self.0.maintains_input_order()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; 2]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.0.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self(replace_children_if_necessary(self.0.clone(), children)?)))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.0.execute(partition, context)
    }
}
