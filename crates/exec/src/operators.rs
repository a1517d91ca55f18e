//! Where our operators take the place of DataFusion's.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_plan::ExecutionPlan;

use crate::group::GroupExec;
use crate::window::WholePartitionsExec;

/// Puts our operators in the place of DataFusion's, in a plan that is optimised and about to run.
pub fn take_over(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    plan.transform_up(|node| {
        let group = node.downcast_ref().and_then(GroupExec::replacing).map(|group| Arc::new(group) as _);
        let window = || node.downcast_ref().cloned().map(|window| Arc::new(WholePartitionsExec(window)) as _);
        Ok(group.or_else(window).map_or(Transformed::no(node), Transformed::yes))
    })
    .data()
}
