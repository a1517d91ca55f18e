//! A plan that is run once, however many parts of a query read it. Its rows stay in memory, or spill.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, Statistics, project_schema};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use datafusion::physical_plan::statistics::StatisticsContext;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs, displayable,
    execute_stream,
};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use crate::compact::compact;
use crate::spool::{Spool, SpoolWriter};

/// Makes an optimised plan ready to run, here or on a cluster.
pub type Launch =
    Arc<dyn Fn(Arc<dyn ExecutionPlan>, &Arc<TaskContext>) -> Result<Arc<dyn ExecutionPlan>> + Send + Sync>;

pub struct SharedTable {
    plan: LogicalPlan,
    launch: Launch,
    most_bytes: usize,
    is_dealt: bool,
    once: OnceCell<Arc<Once>>,
}

/// What the scans of one table have in common.
struct Once {
    plan: Arc<dyn ExecutionPlan>,
    launch: Launch,
    most_bytes: usize,
    statistics: Arc<Statistics>,
    partitions: usize,
    rows: OnceCell<Result<Rows, Arc<DataFusionError>>>,
}

struct Rows {
    /// For each partition, its first batches and those that follow.
    partitions: Vec<(Vec<RecordBatch>, Option<Spool>)>,
    _reservation: MemoryReservation,
}

impl SharedTable {
    /// Holds at most `most_bytes` in memory, since it cannot give them back to an operator that needs them.
    /// The rows keep their order, unless they are dealt among the threads.
    pub fn new(plan: LogicalPlan, launch: Launch, most_bytes: usize, is_dealt: bool) -> Self {
        Self { plan, launch, most_bytes, is_dealt, once: OnceCell::new() }
    }
}

impl fmt::Debug for SharedTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedTable").finish_non_exhaustive()
    }
}

#[async_trait]
impl TableProvider for SharedTable {
    fn schema(&self) -> SchemaRef {
        self.plan.schema().inner().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut is_first = false;
        let once = self.once.get_or_try_init(|| async {
            is_first = true;
            let plan = session.query_planner().create_physical_plan(&self.plan, session).await?;
            let statistics = StatisticsContext::new().compute(&*plan, &StatisticsArgs::new())?;
            let (launch, most_bytes) = (self.launch.clone(), self.most_bytes);
            let partitions = if self.is_dealt { session.config().target_partitions() } else { 1 };
            Result::<_>::Ok(Arc::new(Once {
                plan,
                launch,
                most_bytes,
                statistics,
                partitions,
                rows: OnceCell::new(),
            }))
        });
        let (once, all) = (once.await?.clone(), self.schema());
        let properties = PlanProperties::new(
            EquivalenceProperties::new(project_schema(&all, projection)?),
            Partitioning::UnknownPartitioning(once.partitions),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        let columns = projection.cloned().unwrap_or_else(|| (0..all.fields().len()).collect());
        Ok(Arc::new(SharedExec { once, columns, is_first, properties: Arc::new(properties) }))
    }
}

impl Once {
    async fn run(&self, context: &Arc<TaskContext>) -> Result<Rows> {
        let reservation = MemoryConsumer::new("Shared").register(context.memory_pool());
        let mut batches = execute_stream((self.launch)(self.plan.clone(), context)?, context.clone())?;
        let mut partitions: Vec<_> = (0..self.partitions).map(|_| (Vec::new(), None)).collect();
        let mut turn = 0;
        while let Some(batch) = batches.try_next().await? {
            let (held, spill) = &mut partitions[turn];
            turn = (turn + 1) % self.partitions;
            let batch = compact(&batch)?;
            let bytes = get_record_batch_memory_size(&batch);
            if spill.is_none()
                && reservation.size() + bytes <= self.most_bytes
                && reservation.try_grow(bytes).is_ok()
            {
                held.push(batch);
                continue;
            }
            let writer = match spill {
                Some(writer) => writer,
                None => spill.insert(SpoolWriter::new(context, self.plan.schema())?),
            };
            writer.write(&batch)?;
        }
        let finished = partitions
            .into_iter()
            .map(|(held, spill)| Ok((held, spill.map(SpoolWriter::finish).transpose()?)));
        Ok(Rows { partitions: finished.collect::<Result<_>>()?, _reservation: reservation })
    }

    async fn read(
        self: Arc<Self>,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<stream::BoxStream<'static, Result<RecordBatch>>> {
        let rows = self.rows.get_or_init(|| async { self.run(&context).await.map_err(Arc::new) }).await;
        let rows = rows.as_ref().map_err(|error| DataFusionError::Shared(error.clone()))?;
        let (held, spilled) = &rows.partitions[partition];
        let spilled = spilled.as_ref().map(Spool::read);
        Ok(stream::iter(held.clone()).map(Ok).chain(stream::iter(spilled).try_flatten()).boxed())
    }
}

struct SharedExec {
    once: Arc<Once>,
    columns: Vec<usize>,
    /// Whether this is the scan that shows the plan in `EXPLAIN`.
    is_first: bool,
    properties: Arc<PlanProperties>,
}

impl fmt::Debug for SharedExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedExec").field("columns", &self.columns).finish_non_exhaustive()
    }
}

impl DisplayAs for SharedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.is_first {
            return f.write_str("SharedExec: the same rows again");
        }
        f.write_str("SharedExec: runs once")?;
        displayable(&*self.once.plan)
            .indent(false)
            .to_string()
            .lines()
            .try_for_each(|line| write!(f, "\n| {line}"))
    }
}

impl ExecutionPlan for SharedExec {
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

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let columns = self.columns.clone();
        let batches = stream::once(self.once.clone().read(partition, context)).try_flatten();
        let batches = batches.map(move |batch| Ok(batch?.project(&columns)?));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let Statistics { num_rows, total_byte_size, .. } = &*self.once.statistics;
        let unknown = Statistics::new_unknown(&self.schema());
        Ok(Arc::new(
            unknown.with_num_rows(num_rows.to_inexact()).with_total_byte_size(total_byte_size.to_inexact()),
        ))
    }
}
