//! The first few rows of each key, as `QUALIFY row_number() ... <= 3` and `DISTINCT ON` ask for them.
//!
//! Most of the other rows are dropped before they are sent between threads and sorted. The window and its filter stay in
//! the plan, so the answer does not depend on which.

use std::fmt;
use std::sync::Arc;

use chunkmill_functions::{Evaluation, Rank};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Operator as Comparison;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr, split_conjunction};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, apply_expression_roots,
    replace_children_if_necessary,
};
use futures::StreamExt;

use crate::Operator;
use crate::batches::{Extension, batch_of, regular};
use crate::best::{Counting, Wanted, best};
use crate::exchange::ExchangeExec;
use crate::order_by::OrderExec;
use crate::window::WindowExec;
use crate::workspace::Workspace;

type Plan = Arc<dyn ExecutionPlan>;
type Expr = Arc<dyn PhysicalExpr>;

#[derive(Clone, Debug)]
pub(crate) struct TopExec {
    input: Plan,
    keys: Vec<Expr>,
    order: Vec<PhysicalSortExpr>,
    limit: usize,
    counting: Counting,
    metrics: ExecutionPlanMetricsSet,
}

/// If `node` is a filter that keeps only the first ranks of a window, the same with a [`TopExec`] below its sort.
pub(crate) fn with_top_rows(node: &Plan) -> Result<Option<Plan>> {
    let Some(filter) = node.downcast_ref::<FilterExec>() else { return Ok(None) };
    for (column, limit) in split_conjunction(filter.predicate()).into_iter().filter_map(upper_bound) {
        if let Some(input) = limited(filter.input(), column, limit)? {
            return replace_children_if_necessary(node.clone(), vec![input]).map(Some);
        }
    }
    Ok(None)
}

/// The column that `term` keeps at or under a positive constant, and that.
fn upper_bound(term: &Expr) -> Option<(usize, usize)> {
    let term = term.downcast_ref::<BinaryExpr>()?;
    let (column, comparison, constant) = match term.left().downcast_ref::<Column>() {
        Some(column) => (column, *term.op(), term.right()),
        None => (term.right().downcast_ref()?, term.op().swap()?, term.left()),
    };
    let &ScalarValue::Int64(Some(constant)) = constant.downcast_ref::<Literal>()?.value() else {
        return None;
    };
    let most = match comparison {
        Comparison::Eq | Comparison::LtEq => constant,
        Comparison::Lt => constant.checked_sub(1)?,
        _ => return None,
    };
    Some((column.index(), usize::try_from(most).ok().filter(|&most| most > 0)?))
}

fn limited(node: &Plan, column: usize, limit: usize) -> Result<Option<Plan>> {
    let input = if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        let Some(below) = projection.expr()[column].expr.downcast_ref::<Column>() else { return Ok(None) };
        limited(projection.input(), below.index(), limit)?
    } else if let Some(window) = node.downcast_ref::<WindowExec>() {
        below_sort(window, column, limit)?
    } else {
        None
    };
    input.map(|input| replace_children_if_necessary(node.clone(), vec![input])).transpose()
}

fn below_sort(window: &WindowExec, column: usize, limit: usize) -> Result<Option<Plan>> {
    let (sorted, calls) = (window.stock().input(), window.stock().window_expr());
    let counting = |evaluation| match evaluation {
        Evaluation::Rank(Rank::RowNumber) => Some(Counting::Rows),
        Evaluation::Rank(Rank::Sparse) => Some(Counting::RowsAndTies),
        Evaluation::Rank(Rank::Dense) => Some(Counting::Values),
        _ => None,
    };
    // Any other call would miss the rows that are dropped.
    let countings: Option<Vec<_>> = window.evaluations()?.into_iter().map(counting).collect();
    let call = column.checked_sub(sorted.schema().fields().len());
    let sort = sorted.downcast_ref::<OrderExec>().filter(|sort| sort.fetch.is_none());
    let (Some(countings), Some(call), Some(sort)) = (countings, call, sort) else { return Ok(None) };
    let (keys, order) = (calls[call].partition_by().to_vec(), calls[call].order_by().to_vec());
    // The sort would compute another value.
    let is_volatile =
        |key: &Expr| datafusion::common::tree_node::TreeNode::exists(key, |it| Ok(it.is_volatile_node()));
    for key in keys.iter().chain(order.iter().map(|key| &key.expr)) {
        if is_volatile(key)? {
            return Ok(None);
        }
    }
    let top = |input: &Plan| -> Plan {
        let (input, counting, metrics) = (input.clone(), countings[call], ExecutionPlanMetricsSet::new());
        Arc::new(TopExec { input, keys, order, limit, counting, metrics })
    };
    let rows = match sort.input.downcast_ref::<ExchangeExec>() {
        Some(exchange) => {
            replace_children_if_necessary(sort.input.clone(), vec![top(exchange.stock().input())])?
        }
        None => top(&sort.input),
    };
    replace_children_if_necessary(sorted.clone(), vec![rows]).map(Some)
}

impl DisplayAs for TopExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let keys: Vec<_> = self.keys.iter().map(ToString::to_string).collect();
        write!(f, "TopExec: first={}, of each=[{}]", self.limit, keys.join(", "))
    }
}

impl ExecutionPlan for TopExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    /// The rows that it keeps stay in their order.
    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.keys.iter().chain(self.order.iter().map(|key| &key.expr)).cloned(), visit)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { input: children.swap_remove(0), ..Self::clone(&self) }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let input = regular(self.input.execute(partition, context.clone())?);
        let space = Workspace::new(Operator::Window, context, &self.metrics, partition);
        let mut extension = Extension::new(self.schema());
        let keys = self.keys.iter().map(|key| extension.column(key)).collect::<Result<_>>()?;
        let order = self.order.iter().map(|key| Ok((extension.column(&key.expr)?, key.options)));
        let order = order.collect::<Result<_>>()?;
        let wanted = Wanted { keys, order, limit: self.limit, counting: self.counting, filter: None };
        let (schema, extended) = (self.schema(), extension.schema().clone());
        let kept = best(input.map(move |batch| extension.apply(&batch?)).boxed(), extended, wanted, &space)?;
        let plain = kept.map(move |batch| {
            let (_, mut columns, rows) = batch?.into_parts();
            columns.truncate(schema.fields().len());
            batch_of(&schema, columns, rows)
        });
        Ok(space.output(self.schema(), plain))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
