//! Plans whose meaning DataFusion's optimiser would change without a word.

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, WindowFunctionDefinition};
use datafusion::optimizer::AnalyzerRule;

/// Aggregates whose answer depends on the order of their rows, with the names that users know.
const TAKE_ORDER: &[(&str, &str)] =
    &[("first_value", "first"), ("last_value", "last"), ("array_agg", "list"), ("string_agg", "string_agg")];

#[derive(Debug)]
pub(super) struct Dropped;

impl AnalyzerRule for Dropped {
    fn name(&self) -> &str {
        "refuse_dropped_meaning"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::Distinct(Distinct::On(first)) = node
                && first.sort_expr.iter().flatten().all(|by| first.on_expr.contains(&by.expr))
                && is_sorted(&first.input)
            {
                return plan_err!(
                    "DISTINCT ON does not see the ORDER BY of a subquery; move it to the outer query"
                );
            }
            node.apply_expressions(|expr| expr.apply(|part| check(part, node)))
        })?;
        Ok(plan)
    }
}

fn check(expr: &Expr, node: &LogicalPlan) -> Result<TreeNodeRecursion> {
    match expr {
        // It would be drawn once for each bound.
        Expr::Between(range) if range.expr.is_volatile() => {
            return plan_err!("BETWEEN cannot test a random value; compute that in a subquery");
        }
        Expr::AggregateFunction(call) if call.params.order_by.is_empty() => {
            if let Some((_, name)) = TAKE_ORDER.iter().find(|(known, _)| *known == call.func.name())
                && node.inputs().into_iter().any(is_sorted)
            {
                return plan_err!(
                    "an aggregate does not see the ORDER BY of a subquery; write {name}(... ORDER BY ...) instead"
                );
            }
        }
        Expr::WindowFunction(call)
            if matches!(call.fun, WindowFunctionDefinition::WindowUDF(_))
                && call.params.order_by.is_empty()
                && !call.params.partition_by.is_empty()
                && node.inputs().into_iter().any(is_sorted) =>
        {
            return plan_err!(
                "PARTITION BY does not keep the ORDER BY of a subquery; add an ORDER BY to the window"
            );
        }
        _ => {}
    }
    Ok(TreeNodeRecursion::Continue)
}

fn is_sorted(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Filter(_) => {
            plan.inputs().into_iter().any(is_sorted)
        }
        other => matches!(other, LogicalPlan::Sort(_)),
    }
}
