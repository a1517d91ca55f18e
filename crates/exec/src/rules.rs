//! The rules that make a physical plan ready to run: those of DataFusion's that we have checked, and ours.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::union::UnionExec;

use crate::operators::{with_own_joins, with_own_operators};
use crate::routing::with_runtime_filters;
use crate::sorted_groups::sort_groups;

type Plan = Arc<dyn ExecutionPlan>;
type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

pub fn physical_rules() -> Vec<Rule> {
    let own = |name, rewrite| Arc::new(Own { name, rewrite }) as Rule;
    let adapted = |rule: Rule| match rule.name() {
        // The logical plan has put the smaller side on the left.
        name if name == JoinSelection::new().name() => vec![own("own_joins", |plan, _| with_own_joins(plan))],
        name if name == FilterPushdown::new().name() => vec![own("filters_to_scans", filters_to_scans)],
        name if name == FilterPushdown::new_post_optimization().name() => Vec::new(),
        _ => vec![rule],
    };
    // DataFusion's rules do not know our other operators, and would take out the sorts that this adds.
    let last = own("own_operators", |plan, options| {
        let plan = with_own_operators(sort_groups(without_stale_limits(plan)?)?)?;
        if options.optimizer.enable_dynamic_filter_pushdown {
            with_runtime_filters(plan, options)
        } else {
            Ok(plan)
        }
    });
    PhysicalOptimizer::new().rules.into_iter().flat_map(adapted).chain([last]).collect()
}

/// A `DISTINCT` below a `LIMIT` is told that it may stop early. If its rows then turn out to be sorted, DataFusion takes
/// that for a top-N, and fails for want of a direction.
fn without_stale_limits(plan: Plan) -> Result<Plan> {
    let is_stale = |aggregate: &&AggregateExec| {
        aggregate.limit_options().is_some_and(|limit| limit.descending.is_none())
            && aggregate.aggr_expr().is_empty()
            && !aggregate.is_unordered_unfiltered_group_by_distinct()
    };
    let mended = plan.transform_up(|node| match node.downcast_ref::<AggregateExec>().filter(is_stale) {
        Some(aggregate) => Ok(Transformed::yes(Arc::new(aggregate.with_new_limit_options(None)) as Plan)),
        None => Ok(Transformed::no(node)),
    });
    mended.data()
}

/// The query's own filters are in their places, but a Parquet scan skips row groups only once it is handed its own.
///
/// On a whole plan, DataFusion's rule doubles a filter at each projection that uses a column twice.
fn filters_to_scans(plan: Plan, options: &ConfigOptions) -> Result<Plan> {
    fn is_scan(plan: &Plan) -> bool {
        let children = plan.children();
        children.is_empty() || plan.is::<UnionExec>() && children.into_iter().all(is_scan)
    }
    let pushed = plan.transform_down(|part| match part.is::<FilterExec>() && is_scan(part.children()[0]) {
        true => Ok(Transformed::new(
            FilterPushdown::new().optimize(part, options)?,
            true,
            TreeNodeRecursion::Jump,
        )),
        false => Ok(Transformed::no(part)),
    });
    pushed.data()
}

#[derive(Debug)]
struct Own {
    name: &'static str,
    rewrite: fn(Plan, &ConfigOptions) -> Result<Plan>,
}

impl PhysicalOptimizerRule for Own {
    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        (self.rewrite)(plan, options)
    }

    fn name(&self) -> &str {
        self.name
    }

    fn schema_check(&self) -> bool {
        true
    }
}
