//! The rows of each input in turn, as one partition, and numbered if that is asked for.
//!
//! DataFusion keeps an order only where an operator says that it needs one, and its union has none. This says so for
//! `UNION ALL`, for `OVER ()`, and for a sorted subquery.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Int64Array, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ColumnStatistics, Result, Statistics, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{
    EquivalenceProperties, OrderingRequirements, PhysicalExpr, PhysicalSortExpr,
};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::statistics::ChildStats;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, Partitioning, PlanProperties, StatisticsArgs,
};
use futures::{StreamExt, TryStreamExt, stream};

#[derive(Clone, Debug)]
pub struct SequenceExec {
    inputs: Vec<Arc<dyn ExecutionPlan>>,
    /// How each input was sorted when it was planned.
    orders: Vec<Option<OrderingRequirements>>,
    is_numbered: bool,
    properties: Arc<PlanProperties>,
}

impl SequenceExec {
    /// `number` names a last column that counts the rows from 1.
    pub fn new(inputs: Vec<Arc<dyn ExecutionPlan>>, number: Option<&str>) -> Result<Self> {
        let Some(first) = inputs.first() else { return internal_err!("a sequence of nothing") };
        let own = first.schema();
        let own = own.fields().iter().map(|field| Field::new(field.name(), field.data_type().clone(), true));
        let fields: Vec<_> = own.chain(number.map(|name| Field::new(name, DataType::Int64, false))).collect();
        let by_number = number.map(|name| {
            [PhysicalSortExpr::new_default(Arc::new(Column::new(name, fields.len() - 1))).nulls_last()]
        });
        let properties = PlanProperties::new(
            EquivalenceProperties::new_with_orderings(Arc::new(Schema::new(fields)), by_number),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let sorted =
            |input: &Arc<dyn ExecutionPlan>| input.output_ordering().cloned().map(OrderingRequirements::from);
        let orders = inputs.iter().map(sorted).collect();
        Ok(Self { inputs, orders, is_numbered: number.is_some(), properties: Arc::new(properties) })
    }
}

impl DisplayAs for SequenceExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "SequenceExec: numbered={}", self.is_numbered)
    }
}

impl ExecutionPlan for SequenceExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.inputs.iter().collect()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![Distribution::SinglePartition; self.inputs.len()])
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        self.orders.clone()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        inputs: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self {
            inputs,
            orders: self.orders.clone(),
            properties: self.properties.clone(),
            ..*self
        }))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (schema, is_numbered, mut rows) = (self.schema(), self.is_numbered, 0);
        // Each input starts only when the one before it has ended.
        let batches = stream::iter(self.inputs.clone())
            .map(move |input| input.execute(0, context.clone()))
            .try_flatten();
        let batches = batches.map(move |batch: Result<RecordBatch>| {
            let (_, mut columns, count) = batch?.into_parts();
            if is_numbered {
                columns.push(Arc::new(Int64Array::from_iter_values(rows + 1..rows + 1 + count as i64)));
                rows += count as i64;
            }
            let options = RecordBatchOptions::new().with_row_count(Some(count));
            Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn child_stats_requests(&self, _: Option<usize>) -> Vec<ChildStats> {
        self.inputs.iter().map(|_| ChildStats::At(None)).collect()
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let total = |size: fn(&Statistics) -> Precision<usize>| {
            inputs.iter().map(|it| size(it)).reduce(|all, one| one.add(&all))
        };
        Ok(Arc::new(Statistics {
            num_rows: total(|input| input.num_rows.to_inexact()).unwrap_or_default(),
            total_byte_size: total(|input| input.total_byte_size.to_inexact()).unwrap_or_default(),
            column_statistics: vec![ColumnStatistics::new_unknown(); self.schema().fields().len()],
        }))
    }
}
