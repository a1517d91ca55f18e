//! The one rule that puts our operators in the place of DataFusion's.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;

use crate::group::GroupExec;
use crate::sorted_groups::sort_groups;
use crate::window::PartitionWindowExec;

type Plan = Arc<dyn ExecutionPlan>;

/// Must be the last rule. DataFusion's own do not know our operators, and would take out the sorts that this adds.
#[derive(Debug)]
pub struct OwnOperators {
    /// The name of the aggregate that sees its groups one after the other.
    pub sorted_aggregate: &'static str,
}

impl PhysicalOptimizerRule for OwnOperators {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        with_own_operators(sort_groups(plan, self.sorted_aggregate)?)
    }

    fn name(&self) -> &str {
        "own_operators"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Swaps ours in, also in a plan that has come from another process.
pub fn with_own_operators(plan: Plan) -> Result<Plan> {
    swap(plan, |node| {
        let group = node.downcast_ref().and_then(GroupExec::replacing).map(|group| Arc::new(group) as Plan);
        group.or_else(|| Some(Arc::new(PartitionWindowExec(node.downcast_ref().cloned()?))))
    })
}

/// Swaps DataFusion's back in, since only those can be cut into a cluster's tasks and encoded.
pub fn with_stock_operators(plan: Plan) -> Result<Plan> {
    swap(plan, |node| {
        let group = node.downcast_ref::<GroupExec>().map(|group| Arc::new(group.stock().clone()) as Plan);
        group.or_else(|| Some(Arc::new(node.downcast_ref::<PartitionWindowExec>()?.0.clone())))
    })
}

fn swap(plan: Plan, replacement: impl Fn(&Plan) -> Option<Plan>) -> Result<Plan> {
    plan.transform_up(|node| Ok(replacement(&node).map_or(Transformed::no(node), Transformed::yes))).data()
}
