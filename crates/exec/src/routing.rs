//! Sending the filters that joins and limits make as they run to the scans below them.
//!
//! DataFusion's rule for this finds a column by its name, which two sides of a join can share.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::expressions::{Column, DynamicFilterPhysicalExpr, lit};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::filter_pushdown::{
    ChildFilterPushdownResult, ChildPushdownResult, FilterPushdownPhase,
};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};

use crate::exchange::ExchangeExec;
use crate::group::GroupExec;
use crate::join::JoinExec;
use crate::order_by::OrderExec;

type Plan = Arc<dyn ExecutionPlan>;
type Expr = Arc<dyn PhysicalExpr>;

/// The filters live in this process, so the plan cannot be sent anywhere afterwards.
pub fn with_runtime_filters(plan: Plan, options: &ConfigOptions) -> Result<Plan> {
    let routed = plan.transform_up(|node| {
        if let Some(filters) = node.downcast_ref::<JoinExec>().map(JoinExec::runtime_filters).transpose()? {
            let [build, probe] = [0, 1].map(|side| node.children()[side].clone());
            let probe =
                filters.into_iter().try_fold(probe, |probe, it| send(probe, Arc::new(it), options))?;
            return replace_children_if_necessary(node, vec![build, probe]).map(Transformed::yes);
        }
        let Some(sort) = node.downcast_ref::<OrderExec>().filter(|sort| sort.fetch.is_some()) else {
            return Ok(Transformed::no(node));
        };
        let key = &sort.order.first().expr;
        if !cannot_fail(key) || key.data_type(&sort.schema())?.is_nested() {
            return Ok(Transformed::no(node));
        }
        let filter = Arc::new(DynamicFilterPhysicalExpr::new(vec![key.clone()], lit(true)));
        let mut sort = sort.clone();
        (sort.input, sort.filter) = (send(sort.input.clone(), filter.clone(), options)?, Some(filter));
        Ok(Transformed::yes(Arc::new(sort) as Plan))
    });
    routed.data()
}

/// A scan also sees the rows that a condition above it is there to keep from an expression.
fn cannot_fail(key: &Expr) -> bool {
    let normalised = key.downcast_ref::<ScalarFunctionExpr>().filter(|call| call.name() == "key");
    normalised.map_or(key, |call| &call.args()[0]).is::<Column>()
}

/// The column of one input of `node` that gives `column`, if dropping rows by it there is the same as afterwards.
fn origin(node: &Plan, input: usize, column: usize) -> Option<usize> {
    let plain = |expr: &Expr| expr.downcast_ref::<Column>().map(Column::index);
    if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        plain(&projection.expr()[column].expr)
    } else if let Some(filter) = node.downcast_ref::<FilterExec>() {
        Some(filter.projection().as_ref().map_or(column, |columns| columns[column]))
    } else if let Some(join) = node.downcast_ref::<JoinExec>() {
        join.origin(input, column)
    } else if let Some(group) = node.downcast_ref::<GroupExec>() {
        plain(&group.stock().group_expr().expr().get(column)?.0)
    } else {
        let passes = node.is::<ExchangeExec>()
            || node.is::<CoalescePartitionsExec>()
            || node.is::<CooperativeExec>()
            || node.is::<UnionExec>()
            || node.downcast_ref::<OrderExec>().is_some_and(|sort| sort.fetch.is_none());
        passes.then_some(column)
    }
}

fn send(node: Plan, filter: Expr, options: &ConfigOptions) -> Result<Plan> {
    if node.fetch().is_some() {
        return Ok(node);
    }
    if node.children().is_empty() {
        let parent_filters = vec![ChildFilterPushdownResult { filter, child_results: Vec::new() }];
        let offer = ChildPushdownResult { parent_filters, self_filters: Vec::new() };
        let taken = node.handle_child_pushdown_result(FilterPushdownPhase::Post, offer, options)?;
        return Ok(taken.updated_node.unwrap_or(node));
    }
    let columns = collect_columns(&filter);
    let children = node.children().into_iter().enumerate().map(|(input, child)| {
        if !columns.iter().all(|column| origin(&node, input, column.index()).is_some()) {
            return Ok(child.clone());
        }
        let schema = child.schema();
        let moved = filter.clone().transform_up(|part| {
            let below = part.downcast_ref::<Column>().and_then(|column| origin(&node, input, column.index()));
            Ok(match below {
                Some(below) => {
                    Transformed::yes(Arc::new(Column::new(schema.field(below).name(), below)) as Expr)
                }
                None => Transformed::no(part),
            })
        });
        send(child.clone(), moved.data()?, options)
    });
    let children = children.collect::<Result<_>>()?;
    replace_children_if_necessary(node, children)
}
