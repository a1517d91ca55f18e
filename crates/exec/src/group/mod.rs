//! `GROUP BY` with our own hash table and spilling, and DataFusion's plans and accumulators.
//!
//! DataFusion's operator waits for memory at each row once its table outgrows the cache, and spills by sorting, which
//! can itself run out of memory. Here `keys` probes the slots of many rows at once, and the groups spill into buckets by
//! their hash, each of which is then grouped alone. The values of a group that is too `huge` for that are sorted.

mod columns;
mod direct;
mod distinct;
mod grid;
mod groups;
mod huge;
mod integers;
mod keys;
mod slots;
mod stream;
mod table;
mod texts;

use std::fmt;
use std::sync::Arc;

use chunkmill_functions::holds_values;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::{
    ChildrenPropertiesMode, DisplayAs, DisplayFormatType, ExecutionPlan, InputOrderMode, PhysicalExpr,
    PlanProperties, ReplaceChildrenOptions,
};

pub(crate) use self::keys::Keys;
use crate::Operator;
use crate::workspace::Workspace;

#[derive(Debug)]
pub(crate) struct GroupExec {
    aggregate: AggregateExec,
    metrics: ExecutionPlanMetricsSet,
}

impl GroupExec {
    /// `None` for an aggregate that DataFusion can stream or stop early, or that has one small state.
    pub fn replacing(aggregate: &AggregateExec) -> Option<Self> {
        let keys = aggregate.group_expr();
        let is_hashed = (keys.is_single() && !keys.is_empty()
            || keys.is_true_no_grouping() && aggregate.aggr_expr().iter().any(|call| holds_values(call)))
            && aggregate.limit_options().is_none()
            && *aggregate.input_order_mode() == InputOrderMode::Linear;
        is_hashed.then(|| Self { aggregate: aggregate.clone(), metrics: ExecutionPlanMetricsSet::new() })
    }

    pub fn stock(&self) -> &AggregateExec {
        &self.aggregate
    }
}

impl DisplayAs for GroupExec {
    fn fmt_as(&self, style: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let text = fmt::from_fn(|f| self.aggregate.fmt_as(style, f)).to_string();
        f.write_str(&text.replacen(self.aggregate.name(), self.name(), 1))
    }
}

impl ExecutionPlan for GroupExec {
    fn name(&self) -> &str {
        "GroupExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.aggregate.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.aggregate.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.aggregate.apply_expressions(visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
        let node = Arc::new(self.aggregate.clone()).replace_children(children, options)?;
        Ok(node.downcast_ref().and_then(Self::replacing).map_or(node, |group| Arc::new(group)))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let space = Workspace::new(Operator::Aggregate, context, &self.metrics, partition);
        stream::start(&self.aggregate, partition, space)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
