//! Temporary tables. Their rows wait in a spool, and so take no memory between queries.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use chunkmill_exec::Spool;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, project_schema};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use futures::StreamExt;

use super::Query;

/// A table of up to this size travels to a cluster's workers with the plan.
const PORTABLE_BYTES: u64 = 1 << 20;

/// The rows of `query`, in their order.
pub(super) fn keep(query: &Query) -> crate::Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(TemporaryTable::new(query.attempt(|attempt| attempt.spool())?, None)?))
}

/// Some columns of a temporary table.
pub(crate) struct TemporaryTable {
    spool: Spool,
    columns: Vec<usize>,
    properties: Arc<PlanProperties>,
}

impl TemporaryTable {
    fn new(spool: Spool, projection: Option<&Vec<usize>>) -> Result<Self> {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(project_schema(spool.schema(), projection)?),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let columns = projection.cloned().unwrap_or_else(|| (0..spool.schema().fields().len()).collect());
        Ok(Self { spool, columns, properties: Arc::new(properties) })
    }

    /// The rows, if they are few enough to be sent to a worker.
    pub fn portable_rows(&self) -> Result<Option<Vec<RecordBatch>>> {
        let rows = || self.spool.batches()?.map(|batch| Ok(batch?.project(&self.columns)?)).collect();
        (self.spool.bytes() <= PORTABLE_BYTES && !self.columns.is_empty()).then(rows).transpose()
    }
}

impl fmt::Debug for TemporaryTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TemporaryTable: rows={}", self.spool.rows())
    }
}

impl DisplayAs for TemporaryTable {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

#[async_trait]
impl TableProvider for TemporaryTable {
    fn schema(&self) -> SchemaRef {
        self.spool.schema().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(self.spool.clone(), projection)?))
    }
}

impl ExecutionPlan for TemporaryTable {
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
        let columns = self.columns.clone();
        let batches = self.spool.read()?.map(move |batch| Ok(batch?.project(&columns)?));
        Ok(Box::pin(RecordBatchStreamAdapter::new(ExecutionPlan::schema(self), batches)))
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let bytes =
            self.spool.bytes() as usize / self.spool.schema().fields().len().max(1) * self.columns.len();
        let unknown = Statistics::new_unknown(&ExecutionPlan::schema(self));
        let rows = Precision::Inexact(self.spool.rows() as usize);
        Ok(Arc::new(unknown.with_num_rows(rows).with_total_byte_size(Precision::Inexact(bytes))))
    }
}
