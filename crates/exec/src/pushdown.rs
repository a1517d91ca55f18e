//! DataFusion's pushing of filters, kept from growing without bound.
//!
//! It writes a filter out through every projection on the way down, and so doubles it at each that uses a column twice.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;

type Plan = Arc<dyn ExecutionPlan>;
type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// How many times over a filter may be copied on its way to a scan.
const MOST_COPIES: usize = 64;

/// DataFusion's physical rules, with those that push filters confined.
pub fn physical_rules() -> Vec<Rule> {
    let confined = |rule: Rule| -> Rule {
        let applies: fn(&Plan) -> bool = match rule.name() {
            // The query's own filters are in their places. A Parquet scan skips row groups once it is handed its own.
            name if name == FilterPushdown::new().name() => {
                |plan| plan.is::<FilterExec>() && is_scan(plan.children()[0])
            }
            // Joins and sorts with a limit make filters as they run.
            name if name == FilterPushdown::new_post_optimization().name() => {
                |plan| copies(plan) <= MOST_COPIES
            }
            _ => return rule,
        };
        Arc::new(Confined { rule, applies })
    };
    PhysicalOptimizer::new().rules.into_iter().map(confined).collect()
}

fn is_scan(plan: &Plan) -> bool {
    let children = plan.children();
    children.is_empty() || plan.is::<UnionExec>() && children.into_iter().all(is_scan)
}

/// At most how many uses of a scan's columns one use of a column of `plan` becomes.
fn copies(plan: &Plan) -> usize {
    fn uses(expr: &Arc<dyn PhysicalExpr>) -> usize {
        usize::from(expr.is::<Column>()) + expr.children().into_iter().map(uses).sum::<usize>()
    }
    let columns = plan.downcast_ref::<ProjectionExec>().into_iter().flat_map(ProjectionExec::expr);
    let own = columns.map(|column| uses(&column.expr)).max().unwrap_or(1).max(1);
    own.saturating_mul(plan.children().into_iter().map(copies).max().unwrap_or(1))
}

/// A rule that sees only the largest parts of a plan to which it applies.
#[derive(Debug)]
struct Confined {
    rule: Rule,
    applies: fn(&Plan) -> bool,
}

impl PhysicalOptimizerRule for Confined {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let optimized = plan.transform_down(|part| match (self.applies)(&part) {
            true => Ok(Transformed::new(self.rule.optimize(part, config)?, true, TreeNodeRecursion::Jump)),
            false => Ok(Transformed::no(part)),
        });
        optimized.data()
    }

    fn name(&self) -> &str {
        self.rule.name()
    }

    fn schema_check(&self) -> bool {
        true
    }
}
