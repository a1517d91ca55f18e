//! DataFusion's pushing of filters, kept to those that stand right above a scan.
//!
//! A Parquet scan skips row groups only once it has been handed its filter. But the same rule would write a filter out
//! through every projection below it, and double it at each that uses a column twice.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::union::UnionExec;

type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// DataFusion's physical rules, with that one in its place.
pub fn physical_rules() -> Vec<Rule> {
    let stock = FilterPushdown::new();
    let rules = PhysicalOptimizer::new().rules.into_iter();
    rules.map(|rule| if rule.name() == stock.name() { Arc::new(ScanFilters) } else { rule }).collect()
}

#[derive(Debug)]
struct ScanFilters;

fn is_scan(plan: &Arc<dyn ExecutionPlan>) -> bool {
    let children = plan.children();
    children.is_empty() || plan.is::<UnionExec>() && children.into_iter().all(is_scan)
}

impl PhysicalOptimizerRule for ScanFilters {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, config: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let pushed = plan.transform_up(|node| match node.downcast_ref::<FilterExec>() {
            Some(filter) if is_scan(filter.input()) => FilterPushdown::new().optimize(node, config).map(Transformed::yes),
            _ => Ok(Transformed::no(node)),
        });
        pushed.data()
    }

    fn name(&self) -> &str {
        "scan_filters"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
