//! Putting our operators in the place of DataFusion's, and back.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;

use crate::exchange::ExchangeExec;
use crate::group::GroupExec;
use crate::join::JoinExec;
use crate::order_by::OrderExec;
use crate::top::{TopExec, with_top_rows};
use crate::window::WindowExec;

type Plan = Arc<dyn ExecutionPlan>;

fn planned(operator: impl ExecutionPlan) -> Plan {
    Arc::new(operator)
}

pub(crate) fn with_own_joins(plan: Plan) -> Result<Plan> {
    swap(plan, |node| Ok(JoinExec::replacing(node)?.map(planned)))
}

/// Swaps ours in, also in a plan that has come from another process.
pub fn with_own_operators(plan: Plan) -> Result<Plan> {
    let plan = swap(plan, |node| {
        let join = JoinExec::replacing(node)?.map(planned);
        Ok(join
            .or_else(|| node.downcast_ref().and_then(ExchangeExec::replacing).map(planned))
            .or_else(|| OrderExec::replacing(node).map(planned))
            .or_else(|| node.downcast_ref().and_then(GroupExec::replacing).map(planned))
            .or_else(|| node.downcast_ref().map(WindowExec::replacing).map(planned)))
    })?;
    swap(swap(plan, with_top_rows)?, without_gathering)
}

/// DataFusion's filter gathers thousands of rows into a batch, however large they are. Our operators gather by bytes.
fn without_gathering(node: &Plan) -> Result<Option<Plan>> {
    node.downcast_ref::<FilterExec>().map(|filter| filter.with_batch_size(1).map(planned)).transpose()
}

/// Swaps DataFusion's back in, since only those can be cut into a cluster's tasks and encoded.
pub fn with_stock_operators(plan: Plan) -> Result<Plan> {
    swap(plan, |node| {
        let join = node.downcast_ref().map(JoinExec::stock).transpose()?;
        Ok(join
            .or_else(|| node.downcast_ref().map(ExchangeExec::stock).cloned().map(planned))
            .or_else(|| node.downcast_ref().map(OrderExec::stock))
            .or_else(|| node.downcast_ref().map(GroupExec::stock).cloned().map(planned))
            .or_else(|| node.downcast_ref().map(WindowExec::stock).cloned().map(planned))
            .or_else(|| node.is::<TopExec>().then(|| node.children()[0].clone())))
    })
}

fn swap(plan: Plan, replacement: impl Fn(&Plan) -> Result<Option<Plan>>) -> Result<Plan> {
    plan.transform_up(|node| Ok(replacement(&node)?.map_or(Transformed::no(node), Transformed::yes))).data()
}
