//! The operator that sorts, with or without a limit.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::{DynamicFilterPhysicalExpr, lit};
use datafusion::physical_expr::{LexOrdering, PhysicalExpr};
use datafusion::physical_plan::limit::LimitStream;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
    apply_expression_roots,
};
use futures::{StreamExt, TryStreamExt, stream};

use crate::Operator;
use crate::batches::{Batches, Extension, regular};
use crate::best::{Counting, Wanted, best};
use crate::sort::Sorter;
use crate::workspace::{Workspace, side_by_side};

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Clone, Debug)]
pub(crate) struct OrderExec {
    pub input: Plan,
    pub order: LexOrdering,
    pub fetch: Option<usize>,
    /// Whether all partitions become one, or each is sorted alone.
    gathers: bool,
    /// Tells the scans which values of the first key can still be among the first rows.
    pub filter: Option<Arc<DynamicFilterPhysicalExpr>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl OrderExec {
    /// Stands for a sort, or for the merge of the partitions of one.
    pub fn replacing(node: &Plan) -> Option<Self> {
        let (properties, metrics) = (node.properties().clone(), ExecutionPlanMetricsSet::new());
        if let Some(merge) = node.downcast_ref::<SortPreservingMergeExec>() {
            let sort = merge.input().downcast_ref::<Self>().filter(|sort| sort.order == *merge.expr())?;
            let fetch = sort.fetch.into_iter().chain(merge.fetch()).min();
            // A limit for each partition is none for all of them.
            return (fetch == merge.fetch()).then(|| Self {
                fetch,
                gathers: true,
                properties,
                ..sort.clone()
            });
        }
        let sort = node.downcast_ref::<SortExec>()?;
        let (input, order, gathers) =
            (sort.input().clone(), sort.expr().clone(), !sort.preserve_partitioning());
        Some(Self { input, order, fetch: sort.fetch(), gathers, filter: None, properties, metrics })
    }

    pub fn stock(&self) -> Plan {
        let is_split = self.input.output_partitioning().partition_count() > 1;
        let sort = SortExec::new(self.order.clone(), self.input.clone()).with_preserve_partitioning(is_split);
        let sort = Arc::new(sort.with_fetch(self.fetch));
        match self.gathers && is_split {
            true => Arc::new(SortPreservingMergeExec::new(self.order.clone(), sort).with_fetch(self.fetch)),
            false => sort,
        }
    }

    /// The rows of one input partition, with their keys, and without most of those that the limit leaves out.
    fn rows(
        &self,
        partition: usize,
        extension: &Arc<Extension>,
        keys: &[(usize, SortOptions)],
        space: &Workspace,
    ) -> Result<Batches> {
        let (input, keyed) = (self.input.execute(partition, space.context.clone())?, extension.clone());
        let rows = regular(input).map(move |batch| keyed.apply(&batch?)).boxed();
        let Some(limit) = self.fetch.map(|rows| rows.max(1)) else { return Ok(rows) };
        let (order, filter) = (keys.to_vec(), self.filter.clone());
        let wanted = Wanted { keys: Vec::new(), order, limit, counting: Counting::Rows, filter };
        best(rows, extension.schema().clone(), wanted, space)
    }
}

impl DisplayAs for OrderExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "OrderExec: by=[{}]", self.order)?;
        self.fetch.map_or(Ok(()), |rows| write!(f, ", first={rows}"))?;
        f.write_str(if self.gathers { "" } else { ", each partition alone" })
    }
}

impl ExecutionPlan for OrderExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.order.iter().map(|key| key.expr.clone()), visit)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        let mut new = Self { input: children.swap_remove(0), ..Self::clone(&self) };
        if new.input.output_partitioning().partition_count()
            != self.input.output_partitioning().partition_count()
        {
            new.properties = new.stock().properties().clone();
        }
        Ok(Arc::new(new))
    }

    /// The next round of a recursion has other rows, and so another cut-off.
    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        self.filter.iter().try_for_each(|filter| filter.update(lit(true)))?;
        Ok(self)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let space = Workspace::new(Operator::Sort, context, &self.metrics, partition);
        let mut extension = Extension::new(self.schema());
        let keys = self.order.iter().map(|key| Ok((extension.column(&key.expr)?, key.options)));
        let (keys, extension) = (keys.collect::<Result<Vec<_>>>()?, Arc::new(extension));
        let all = self.input.output_partitioning().partition_count();
        let (partitions, each) =
            (if self.gathers { 0..all } else { partition..partition + 1 }, (space.threads() / all).max(1));
        let sorters = partitions.map(|partition| {
            let mut rows = self.rows(partition, &extension, &keys, &space)?;
            let mut sorter = Sorter::new(extension.schema().clone(), keys.clone(), each, &space);
            Ok(async move {
                while let Some(batch) = rows.try_next().await? {
                    sorter.add(&batch).await?;
                }
                Ok(sorter)
            })
        });
        let (sorters, schema) = (sorters.collect::<Result<Vec<_>>>()?, self.schema());
        let threads = if self.gathers { space.threads() } else { each };
        let sorted = stream::once(async move {
            let mut sorters = side_by_side(sorters).await?;
            sorters.remove(0).finish(sorters, schema, threads).await
        });
        let sorted = Box::pin(RecordBatchStreamAdapter::new(self.schema(), sorted.try_flatten()));
        let uncounted = BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), partition);
        Ok(space.output(self.schema(), LimitStream::new(sorted, 0, self.fetch, uncounted)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
