//! A join that the scheduler leaves as it is.
//!
//! Ballista would swap the sides of a join and change its partitions, whatever order or number of them the steps
//! above rely on. It does not see a join inside a [`PinnedJoin`].

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::Distribution;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements, PhysicalExpr, PlanProperties,
    replace_children_if_necessary,
};

use super::protocol::Plan;

/// Whether the join gives rows for its build side, which takes knowing what every row of the probe side matched.
pub fn needs_all_matches(join: &Plan) -> bool {
    use JoinType::{Inner, Right, RightAnti, RightMark, RightSemi};
    let kind = match (join.downcast_ref::<HashJoinExec>(), join.downcast_ref::<NestedLoopJoinExec>()) {
        (Some(hashed), _) if *hashed.partition_mode() != PartitionMode::Partitioned => hashed.join_type(),
        (_, Some(looped)) => looped.join_type(),
        _ => return false,
    };
    !matches!(kind, Inner | Right | RightSemi | RightAnti | RightMark)
}

#[derive(Debug)]
pub struct PinnedJoin(pub Plan);

/// For a worker, whose plan is past the scheduler.
pub fn unpinned(plan: Plan) -> Result<Plan> {
    let bare = |node: &Plan| node.downcast_ref::<PinnedJoin>().map(|pinned| pinned.0.clone());
    plan.transform_up(|node| Ok(bare(&node).map_or(Transformed::no(node), Transformed::yes))).data()
}

impl DisplayAs for PinnedJoin {
    fn fmt_as(&self, style: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt_as(style, f)
    }
}

impl ExecutionPlan for PinnedJoin {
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
