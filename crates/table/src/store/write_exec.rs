//! The plan node that stages its input as Parquet files, wherever it runs.

use std::fmt;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray, UInt64Array};
use datafusion::arrow::compute::{CastOptions, cast_with_options, filter_record_batch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use futures::{TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::chunk_writer::{ChunkWriter, Purpose, Staged};
use super::folder::Folder;
use super::keys::KeyChanges;
use super::schema;

/// The column that holds a row's place in the input.
pub(super) const ROW_NUMBER: &str = "__row_number";
/// The writers' share of the memory pool, and the least and most that one of them takes.
const POOL_SHARE: usize = 8;
const BUFFER_BYTES: (usize, usize) = (1 << 20, 32 << 20);

static REPORT: LazyLock<SchemaRef> =
    LazyLock::new(|| Arc::new(Schema::new(vec![Field::new("staged", DataType::Utf8, false)])));

/// All that a [`WriteChunksExec`] needs besides its input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteChunks {
    pub(super) folder: Folder,
    pub(super) purpose: Purpose,
    /// Start another file when one has this many bytes.
    pub(super) file_bytes: Option<u64>,
    /// Add the column [`ROW_NUMBER`], counting up from here.
    pub(super) number_rows_from: Option<u64>,
    /// Of consecutive rows that are equal in the columns at these positions, keep the first.
    pub(super) unique_by: Vec<usize>,
}

/// Writes each partition of its input to files in a store's staging folder, and returns a row of JSON for each.
///
/// The files have random names and mean nothing until a manifest lists them, so running a partition twice,
/// or on another machine, cannot double any rows.
#[derive(Debug)]
pub struct WriteChunksExec {
    input: Arc<dyn ExecutionPlan>,
    settings: WriteChunks,
    properties: Arc<PlanProperties>,
}

impl WriteChunksExec {
    /// A node that writes `input`.
    pub fn new(input: Arc<dyn ExecutionPlan>, settings: WriteChunks) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(REPORT.clone()),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Self { input, settings, properties: Arc::new(properties) }
    }

    /// What to send along with the input, to make the same node elsewhere.
    pub fn settings(&self) -> &WriteChunks {
        &self.settings
    }
}

/// The files that the rows of a [`WriteChunksExec`] report.
pub(super) fn reported(batches: &[RecordBatch]) -> Result<Vec<Staged>> {
    let rows = batches.iter().flat_map(|batch| batch.column(0).as_string::<i32>()).flatten();
    rows.map(|row| serde_json::from_str(row).map_err(external)).collect()
}

fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// The schema of the files, given that of the input.
pub(super) fn file_schema(input: &Schema, numbered: bool) -> Result<SchemaRef> {
    let number = numbered.then(|| Arc::new(Field::new(ROW_NUMBER, DataType::UInt64, true)));
    Ok(schema::stored(&Schema::new(input.fields().iter().cloned().chain(number).collect::<Vec<_>>()))?)
}

/// The writing of one partition.
struct Writing {
    settings: WriteChunks,
    schema: SchemaRef,
    changes: Option<KeyChanges>,
    memory: MemoryReservation,
}

impl Writing {
    fn prepare(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        let columns = batch.columns().iter().zip(self.schema.fields());
        let columns = columns.map(|(column, field)| cast_with_options(column, field.data_type(), &strict));
        let mut columns: Vec<ArrayRef> = columns.collect::<Result<_, _>>()?;
        if let Some(next) = &mut self.settings.number_rows_from {
            let numbers = UInt64Array::from_iter_values(*next..*next + batch.num_rows() as u64);
            *next += numbers.len() as u64;
            columns.push(Arc::new(numbers));
        }
        let batch = RecordBatch::try_new(self.schema.clone(), columns)?;
        let Some(changes) = &mut self.changes else { return Ok(batch) };
        let is_first = changes.find(batch.project(&self.settings.unique_by)?.columns())?;
        Ok(filter_record_batch(&batch, &BooleanArray::from(is_first))?)
    }

    async fn run(mut self, mut input: SendableRecordBatchStream) -> Result<RecordBatch> {
        let (mut current, mut report) = (None, Vec::new());
        while let Some(batch) = input.try_next().await? {
            let batch = self.prepare(batch)?;
            if batch.num_rows() == 0 {
                continue;
            }
            let WriteChunks { folder, purpose, file_bytes, .. } = &self.settings;
            let mut writer = match current.take() {
                Some(writer) => writer,
                None => ChunkWriter::create(folder, &batch, purpose)?,
            };
            writer.write(&batch)?;
            if writer.buffered_bytes() > self.memory.size() {
                writer.end_row_group()?;
            }
            match file_bytes {
                Some(enough) if writer.written_bytes() >= *enough => report.push(finish(writer).await?),
                _ => current = Some(writer),
            }
        }
        drop(input);
        if let Some(writer) = current {
            report.push(finish(writer).await?);
        }
        Ok(RecordBatch::try_new(REPORT.clone(), vec![Arc::new(StringArray::from(report))])?)
    }
}

async fn finish(writer: ChunkWriter) -> Result<String> {
    let staged = SpawnedTask::spawn_blocking(writer.finish()?).join_unwind().await.map_err(external)??;
    serde_json::to_string(&staged).map_err(external)
}

impl DisplayAs for WriteChunksExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "WriteChunksExec: store={}, purpose={:?}", self.settings.folder, self.settings.purpose)
    }
}

impl ExecutionPlan for WriteChunksExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(children.swap_remove(0), self.settings.clone())))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        // Taken before the input starts, because a sort below would otherwise fill the pool first.
        let memory = MemoryConsumer::new("the chunk writer").register(context.memory_pool());
        let share = match context.memory_pool().memory_limit() {
            MemoryLimit::Finite(bytes) => bytes / POOL_SHARE / context.session_config().target_partitions(),
            _ => usize::MAX,
        };
        memory.try_grow(share.clamp(BUFFER_BYTES.0, BUFFER_BYTES.1))?;
        let settings = self.settings.clone();
        let writing = Writing {
            schema: file_schema(&self.input.schema(), settings.number_rows_from.is_some())?,
            changes: (!settings.unique_by.is_empty()).then(KeyChanges::default),
            settings,
            memory,
        };
        let report = stream::once(writing.run(self.input.execute(partition, context)?));
        Ok(Box::pin(RecordBatchStreamAdapter::new(REPORT.clone(), report)))
    }
}
