//! The side of a join that the caller wants held in memory.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, project_schema};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::memory::MemoryStream;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};

use super::Table;
use crate::query::{Event, TemporaryTable};
use crate::{Error, Operator};

/// The join's hash table needs room beside the rows.
const POOL_SHARE: usize = 3;

impl Table {
    /// Reads the table into memory now. In any [join](Self::join), all threads then share that one copy, and the
    /// other side streams past it, whichever of the two seems smaller.
    pub fn broadcast(&self) -> crate::Result<Self> {
        let held = self.query.attempt(|attempt| {
            let mut rows = attempt.execute(attempt.physical(&attempt.plan)?);
            let (mut batches, mut bytes) = (Vec::new(), 0);
            while bytes <= attempt.settings.budget.pool_bytes / POOL_SHARE {
                match rows.next_event()? {
                    Event::Rows(batch) => {
                        bytes += batch.get_array_memory_size();
                        batches.push(batch);
                    }
                    Event::Pause => {}
                    Event::End => return Ok(Broadcast::new(rows.schema.clone(), batches)),
                }
            }
            Err(Error::OutOfMemory { operator: Operator::Broadcast }.into())
        })?;
        Self::provided(&self.query.session, Arc::new(held))
    }
}

/// Rows in memory that claim to be next to nothing, so that all threads share one copy in a join.
#[derive(Debug)]
struct Broadcast {
    batches: Vec<RecordBatch>,
    properties: Arc<PlanProperties>,
}

impl Broadcast {
    fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self { batches, properties: Arc::new(properties) }
    }
}

/// The rows of `plan` as a step that can be sent to a worker, if it is a broadcast table or a small
/// temporary one.
pub fn portable_rows(plan: &dyn ExecutionPlan) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    let temporary = plan.downcast_ref().map(TemporaryTable::portable_rows).transpose()?.flatten();
    let Some(batches) = temporary.or_else(|| plan.downcast_ref().map(|it: &Broadcast| it.batches.clone()))
    else {
        return Ok(None);
    };
    Ok(Some(MemorySourceConfig::try_new_exec(&[batches], plan.schema(), None)?))
}

#[async_trait]
impl TableProvider for Broadcast {
    fn schema(&self) -> SchemaRef {
        ExecutionPlan::schema(self)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn statistics(&self) -> Option<Statistics> {
        let rows = Precision::Exact(self.batches.iter().map(RecordBatch::num_rows).sum());
        Some(Statistics::new_unknown(&ExecutionPlan::schema(self)).with_num_rows(rows))
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let project =
            |batch: &RecordBatch| projection.map_or(Ok(batch.clone()), |columns| batch.project(columns));
        let batches = self.batches.iter().map(project).collect::<Result<_, _>>()?;
        Ok(Arc::new(Self::new(project_schema(&ExecutionPlan::schema(self), projection)?, batches)))
    }
}

impl DisplayAs for Broadcast {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Broadcast: rows={}", self.batches.iter().map(RecordBatch::num_rows).sum::<usize>())
    }
}

impl ExecutionPlan for Broadcast {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        Ok(Box::pin(MemoryStream::try_new(self.batches.clone(), ExecutionPlan::schema(self), None)?))
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let unknown = Statistics::new_unknown(&ExecutionPlan::schema(self));
        Ok(Arc::new(unknown.with_num_rows(Precision::Inexact(1)).with_total_byte_size(Precision::Inexact(1))))
    }
}
