//! The plan node that stages its input as files, wherever it runs.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, LazyLock};

use chunkmill_store::chunk_writer::ChunkWriter;
use chunkmill_store::folder::Folder;
use chunkmill_store::keys::KeyChanges;
use chunkmill_store::layout::CHUNK_BYTES;
use chunkmill_store::shard_writer::ShardWriter;
use chunkmill_store::staged::{Purpose, Staged};
use chunkmill_store::{StoreError, schema};
use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray, UInt64Array};
use datafusion::arrow::compute::{CastOptions, cast_with_options, filter_record_batch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use futures::{TryStreamExt, stream};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

/// The column that holds a row's place in the input.
pub(super) const ROW_NUMBER: &str = "__row_number";
/// The writers' share of the memory pool, and the least and most that one of them takes.
const POOL_SHARE: usize = 8;
const BUFFER_BYTES: (usize, usize) = (1 << 20, 32 << 20);
/// Every reader of a draft parses its whole footer.
const DRAFT_BYTES: u64 = 256 << 20;
/// Each holds a thread and a descriptor, and a job may have thousands of small files.
const SYNCS_AT_ONCE: usize = 4;

static REPORT: LazyLock<SchemaRef> =
    LazyLock::new(|| Arc::new(Schema::new(vec![Field::new("staged", DataType::Utf8, false)])));

/// Where one file ends and the next begins.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Ends {
    /// With the first batch that takes it to this size, or its footer to that of the buffer. Never, for `u64::MAX`.
    AfterBytes(u64),
    /// There is one file for each of these counts, even for a count of 0.
    AfterRows(VecDeque<u64>),
}

/// What to make of the rows of a plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Job {
    purpose: Purpose,
    ends: Ends,
    /// Add the column [`ROW_NUMBER`], counting up from here.
    pub number_rows_from: Option<u64>,
    /// Of consecutive rows that are equal in the columns at these positions, keep the first.
    pub unique_by: Vec<usize>,
}

impl Job {
    pub fn new(purpose: Purpose, ends: Ends) -> Self {
        Self { purpose, ends, number_rows_from: None, unique_by: Vec::new() }
    }

    /// The rows arrive sorted by the columns at the positions of `index`.
    pub fn one_chunk(index: &[usize]) -> Self {
        Self::new(Purpose::Chunk { index: index.to_vec() }, Ends::AfterBytes(u64::MAX))
    }

    pub fn chunks() -> Self {
        Self::sorted_chunks(&[])
    }

    pub fn sorted_chunks(index: &[usize]) -> Self {
        Self::new(Purpose::Chunk { index: index.to_vec() }, Ends::AfterBytes(CHUNK_BYTES))
    }

    pub fn drafts() -> Self {
        Self::new(Purpose::Draft, Ends::AfterBytes(DRAFT_BYTES))
    }
}

/// All that a [`WriteChunksExec`] needs besides its input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteChunks {
    pub(super) folder: Folder,
    /// Tells this node's reports from those of others in the same plan.
    pub(super) position: usize,
    pub(super) job: Job,
    /// On a cluster the scheduler limits the tasks, and a late file is cleared by the next writer.
    #[serde(skip)]
    pub(super) local: Option<Arc<LocalWriters>>,
}

/// What the writers of one transaction share within a process.
#[derive(Debug)]
pub(super) struct LocalWriters {
    /// One for each thread.
    permits: Semaphore,
    /// A writer holds this while it touches the staging folder.
    is_open: RwLock<bool>,
}

impl LocalWriters {
    pub fn new(threads: usize) -> Self {
        Self { permits: Semaphore::new(threads), is_open: RwLock::new(true) }
    }

    /// Waits for the writes under way and refuses any more, so that no file appears after the folder is cleared. The
    /// writers themselves are not waited for, since one may be blocked on a pipe.
    pub fn close(&self) {
        *self.is_open.write() = false;
    }
}

/// Does `work` unless the transaction has ended.
fn while_open<T>(local: Option<&LocalWriters>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    match local.map(|local| local.is_open.read()) {
        Some(is_open) if !*is_open => Err(crate::Error::Interrupted.into()),
        _guard => work(),
    }
}

/// Writes each partition of its input to files in a store's staging folder, and reports them in a row of JSON.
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

/// The files that the rows of a [`WriteChunksExec`] report, each with the position of its job.
pub(super) fn reported(batch: &RecordBatch) -> Result<Vec<(usize, Vec<Staged>)>> {
    let rows = batch.column(0).as_string::<i32>().iter().flatten();
    rows.map(|row| serde_json::from_str(row).map_err(external)).collect()
}

fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// The schema of the files, given that of the input.
pub(super) fn file_schema(input: &Schema, numbered: bool) -> Result<SchemaRef> {
    let number = numbered.then(|| Arc::new(Field::new(ROW_NUMBER, DataType::UInt64, true)));
    schema::stored(&Schema::new(input.fields().iter().cloned().chain(number).collect::<Vec<_>>()))
        .map_err(external)
}

/// The writers take views of text as they are, which saves a copy.
fn keeping_views(file: &Schema, input: &Schema) -> SchemaRef {
    let fields =
        file.fields().iter().enumerate().map(|(position, field)| match input.fields().get(position) {
            Some(given) if *given.data_type() == DataType::Utf8View => {
                Arc::new(field.as_ref().clone().with_data_type(DataType::Utf8View))
            }
            _ => field.clone(),
        });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// The writing of one partition.
struct Writing {
    folder: Folder,
    job: Job,
    schema: SchemaRef,
    changes: Option<KeyChanges>,
    /// What a file's writer is told to hold. Its footer, or one huge row, may take more.
    buffer_bytes: usize,
    memory: MemoryReservation,
    open: Option<OpenFile>,
    /// These wait for the disk on other threads.
    closing: VecDeque<SpawnedTask<Result<Staged>>>,
    closed: Vec<Staged>,
    local: Option<Arc<LocalWriters>>,
}

enum OpenFile {
    Chunk(Box<ChunkWriter>),
    Shard(Box<ShardWriter>),
}

impl Writing {
    fn new(settings: WriteChunks, input: &Schema, context: &TaskContext) -> Result<Self> {
        // Taken before the input starts, because a sort below would otherwise fill the pool first.
        let memory = MemoryConsumer::new("ChunkWriter").register(context.memory_pool());
        let share = match context.memory_pool().memory_limit() {
            MemoryLimit::Finite(bytes) => bytes / POOL_SHARE / context.session_config().target_partitions(),
            _ => usize::MAX,
        };
        let buffer_bytes = share.clamp(BUFFER_BYTES.0, BUFFER_BYTES.1);
        memory.try_grow(buffer_bytes)?;
        let WriteChunks { folder, job, local, .. } = settings;
        Ok(Self {
            schema: keeping_views(&*file_schema(input, job.number_rows_from.is_some())?, input),
            changes: (!job.unique_by.is_empty()).then(KeyChanges::default),
            folder,
            job,
            buffer_bytes,
            memory,
            open: None,
            closing: VecDeque::new(),
            closed: Vec::new(),
            local,
        })
    }

    fn prepare(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        let columns = batch.columns().iter().zip(self.schema.fields());
        let columns = columns.map(|(column, field)| match column.data_type() == field.data_type() {
            true => Ok(column.clone()),
            false => cast_with_options(column, field.data_type(), &strict),
        });
        let mut columns: Vec<ArrayRef> = columns.collect::<Result<_, _>>()?;
        if let Some(next) = &mut self.job.number_rows_from {
            let numbers = UInt64Array::from_iter_values(*next..*next + batch.num_rows() as u64);
            *next += numbers.len() as u64;
            columns.push(Arc::new(numbers));
        }
        let batch = RecordBatch::try_new(self.schema.clone(), columns)?;
        let Some(changes) = &mut self.changes else { return Ok(batch) };
        let is_first = changes.find(batch.project(&self.job.unique_by)?.columns())?;
        Ok(filter_record_batch(&batch, &BooleanArray::from(is_first))?)
    }

    /// Writes as much of `batch` as the current file takes, and returns the rest.
    fn write(&mut self, batch: &RecordBatch) -> Result<Option<RecordBatch>> {
        let mut file = match (self.open.take(), &self.job.purpose) {
            (Some(file), _) => file,
            (None, Purpose::Shard(options)) => {
                let options = options.clone().buffer_bytes(self.buffer_bytes);
                OpenFile::Shard(
                    ShardWriter::create(&self.folder, batch.schema(), &options).map_err(external)?.into(),
                )
            }
            (None, purpose) => {
                let writer =
                    ChunkWriter::create(&self.folder, batch.schema_ref(), purpose, self.buffer_bytes);
                OpenFile::Chunk(writer.map_err(external)?.into())
            }
        };
        let (mut rows, mut is_full) = (batch.num_rows(), false);
        if let Ends::AfterRows(counts) = &mut self.job.ends {
            let room =
                counts.front_mut().ok_or_else(|| internal_datafusion_err!("more rows than counted"))?;
            rows = rows.min(usize::try_from(*room).unwrap_or(usize::MAX));
            *room -= rows as u64;
            is_full = counts.pop_front_if(|room| *room == 0).is_some();
        }
        // Even a slice takes time for each column, and a wide batch has few rows.
        let rest = (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
        let batch = if rest.is_some() { &batch.slice(0, rows) } else { batch };
        let held = match &mut file {
            OpenFile::Shard(shard) => {
                shard.write(batch).map_err(external)?;
                shard.buffered_bytes()
            }
            OpenFile::Chunk(chunk) => {
                chunk.write(batch).map_err(external)?;
                if let Ends::AfterBytes(enough) = self.job.ends
                    && enough < u64::MAX
                {
                    is_full = chunk.written_bytes().map_err(external)? >= enough
                        || chunk.footer_bytes() >= self.buffer_bytes;
                }
                chunk.buffered_bytes()
            }
        };
        self.memory.try_resize(held.max(self.buffer_bytes))?;
        self.open = Some(file);
        if is_full {
            self.close()?;
        }
        Ok(rest)
    }

    fn close(&mut self) -> Result<()> {
        let sync: Box<dyn FnOnce() -> Result<Staged, StoreError> + Send> = match self.open.take() {
            Some(OpenFile::Chunk(chunk)) => Box::new(chunk.finish().map_err(external)?),
            Some(OpenFile::Shard(shard)) => Box::new(shard.finish().map_err(external)?),
            None => return Ok(()),
        };
        let local = self.local.clone();
        self.closing.push_back(SpawnedTask::spawn_blocking(move || {
            while_open(local.as_deref(), || sync().map_err(external))
        }));
        Ok(())
    }

    /// Waits until at most `most` files are still on their way to the disk.
    async fn settle(&mut self, most: usize) -> Result<()> {
        while self.closing.len() > most
            && let Some(file) = self.closing.pop_front()
        {
            self.closed.push(file.join_unwind().await.map_err(external)??);
        }
        Ok(())
    }

    async fn run(&mut self, mut input: SendableRecordBatchStream) -> Result<()> {
        let local = self.local.clone();
        while let Some(batch) = input.try_next().await? {
            let mut next = Some(self.prepare(batch)?);
            while let Some(batch) = next.take().filter(|batch| batch.num_rows() > 0) {
                next = while_open(local.as_deref(), || self.write(&batch))?;
                self.settle(SYNCS_AT_ONCE).await?;
                // Encoding never waits, so this is where a cancelled plan stops.
                tokio::task::yield_now().await;
            }
        }
        while_open(local.as_deref(), || {
            if matches!(&self.job.ends, Ends::AfterRows(counts) if counts.front() == Some(&0)) {
                self.write(&RecordBatch::new_empty(self.schema.clone()))?;
            }
            self.close()
        })?;
        self.memory.free();
        Ok(())
    }
}

impl DisplayAs for WriteChunksExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "WriteChunksExec: store={}, purpose={:?}", self.settings.folder, self.settings.job.purpose)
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
        let (input, settings) = (self.input.clone(), self.settings.clone());
        let report = async move {
            // The partitions of one plan may wait for each other, so none of them may wait for a permit.
            let permit = match &settings.local {
                Some(local) if input.output_partitioning().partition_count() == 1 => {
                    Some(local.permits.acquire().await.map_err(external)?)
                }
                _ => None,
            };
            let mut writing = Writing::new(settings.clone(), &input.schema(), &context)?;
            writing.run(input.execute(partition, context)?).await?;
            drop(permit);
            writing.settle(0).await?;
            let report = serde_json::to_string(&(settings.position, writing.closed)).map_err(external)?;
            Ok(RecordBatch::try_new(REPORT.clone(), vec![Arc::new(StringArray::from(vec![report]))])?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(REPORT.clone(), stream::once(report))))
    }
}
