//! Rows that the caller makes as a query asks for them, such as the results of its function.
//!
//! Their columns are a guess like any other, which a later batch may widen. Each batch is kept on disk, so that the next
//! attempt, and a second scan, need not ask for it again.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use chunkmill_exec::{SpoolWriter, Watch};
use chunkmill_output::type_name;
use chunkmill_scan::lattice::{self, Mixed};
use chunkmill_source::conform;
use chunkmill_sql::Needs;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions, new_null_array};
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use datafusion::catalog::{Session as Planner, TableProvider};
use datafusion::common::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use parking_lot::Mutex;

use crate::{Error, ErrorKind, Result, Session};

/// How long the rows are read on for a column that the query names, before that counts as its mistake.
const SEARCH: Duration = Duration::from_secs(2);
/// Rows that keep a reader waiting this long are no longer held back.
const PATIENCE: Duration = Duration::from_secs(1);
/// What a producer that has not ended is taken to give.
const LIKELY_ROWS: u64 = 1_000_000;

/// Batches, each with columns of its own. Taking one may block until its session's work is cancelled.
pub type Produced = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Makes rows for a query.
pub trait Producer: Send + Sync {
    /// Starts from the first row, as a part of the work of `session`.
    fn start(&self, session: &Session) -> Result<Produced>;
}

/// A later batch does not fit the columns that the query was planned with.
#[derive(Debug, thiserror::Error)]
#[error("{0} after earlier rows were handed on; give the types beforehand")]
pub(super) struct Widened(String);

struct Log {
    /// `None` after the end.
    rows: Option<Produced>,
    /// What ended them, if not their end.
    failure: Option<Arc<DataFusionError>>,
    /// One for each schema that the rows have had, with the number of its batches.
    spools: Vec<(SpoolWriter, usize)>,
    schema: SchemaRef,
    count: u64,
    waited: Duration,
    folder: PathBuf,
    watch: Watch,
}

/// One run of a producer. Dropping it stops that, and waits for it.
pub(super) struct Production(Arc<Mutex<Log>>, Watch);

fn united(old: &Fields, new: &Fields) -> Result<Fields> {
    let new: Fields = new.iter().map(|field| lattice::canonical(field)).collect();
    lattice::unite(&[old, &new], &mut |Mixed { path, fields, candidates, .. }| {
        let has_text = fields.iter().any(|field| field.data_type().is_string());
        let (column, [one, other]) = (path.join("."), [0, 1].map(|at| type_name(fields[at])));
        let wider = if has_text { candidates.last() } else { candidates.first() };
        let clash = || {
            Error::query(ErrorKind::Type, format!("{column} is {one} in some rows, and {other} in others"))
        };
        wider.cloned().ok_or_else(clash)
    })
}

fn fitted(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let names: Vec<_> = batch.schema_ref().fields().iter().map(|field| field.name().as_str()).collect();
    let columns =
        schema.fields().iter().zip(lattice::positions(schema.fields(), &names)).map(|(field, own)| {
            let Some(own) = own else { return Ok(new_null_array(field.data_type(), batch.num_rows())) };
            conform(batch.column(own), field)
                .map_err(|misfit| Error::query(ErrorKind::Value, misfit.to_string()))
        });
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_>>()?, &rows)?)
}

impl Log {
    /// Takes the next batch from the producer.
    fn pull(&mut self) -> Result<Option<RecordBatch>> {
        if let Some(failure) = &self.failure {
            return Err(DataFusionError::Shared(failure.clone()).into());
        }
        let (start, batch) = (Instant::now(), self.rows.as_mut().and_then(Iterator::next));
        self.waited += start.elapsed();
        if self.waited > PATIENCE {
            self.watch.note_pause();
        }
        match batch.map(|batch| self.keep(&batch?)).transpose() {
            Ok(Some(batch)) => return Ok(Some(batch)),
            ended => (self.rows, self.failure) = (None, ended.err().map(|error| Arc::new(error.into()))),
        }
        self.failure.clone().map_or(Ok(None), |failure| Err(DataFusionError::Shared(failure).into()))
    }

    fn keep(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let fields = united(self.schema.fields(), batch.schema_ref().fields())?;
        if fields != *self.schema.fields() || self.spools.is_empty() {
            self.schema = Arc::new(Schema::new(fields));
            self.spools.push((SpoolWriter::in_folder(self.folder.clone(), self.schema.clone())?, 0));
        }
        let (batch, last) = (fitted(batch, &self.schema)?, self.spools.len() - 1);
        self.spools[last].0.write(&batch)?;
        self.spools[last].1 += 1;
        self.count += batch.num_rows() as u64;
        Ok(batch)
    }

    fn batch(&mut self, mut position: usize) -> Result<Option<RecordBatch>> {
        for (spool, count) in &self.spools {
            match spool.read(position) {
                Some(batch) => return Ok(Some(batch?)),
                None => position -= count,
            }
        }
        self.pull()
    }
}

impl Production {
    /// Waits for the first rows that have columns.
    pub fn start(producer: &dyn Producer, session: &Session, query: &Watch) -> Result<Self> {
        let watch = query.nested();
        let log = Log {
            rows: Some(producer.start(&session.within(watch.clone()))?),
            failure: None,
            spools: Vec::new(),
            schema: Arc::new(Schema::empty()),
            count: 0,
            waited: Duration::ZERO,
            folder: session.0.scratch.0.clone(),
            watch: watch.clone(),
        };
        let production = Self(Arc::new(Mutex::new(log)), watch);
        let mut log = production.0.lock();
        while log.schema.fields().is_empty() && log.pull()?.is_some() {}
        if log.schema.fields().is_empty() {
            log.schema = Arc::new(Schema::new(vec![Field::new("value", DataType::Null, true)]));
        }
        drop(log);
        Ok(production)
    }

    /// Takes more rows for a while. Says whether they have widened the columns.
    pub fn read_on(&self) -> Result<bool> {
        let (mut log, start) = (self.0.lock(), Instant::now());
        let before = log.schema.clone();
        while log.schema == before && start.elapsed() < SEARCH && log.pull()?.is_some() {}
        Ok(log.schema != before)
    }

    pub fn table(&self) -> ProducedTable {
        let log = self.0.lock();
        let likely_rows = if log.rows.is_some() { log.count.max(LIKELY_ROWS) } else { log.count };
        ProducedTable { log: self.0.clone(), schema: log.schema.clone(), likely_rows, used: None }
    }
}

impl Drop for Production {
    fn drop(&mut self) {
        self.1.cancel();
        let mut log = self.0.lock();
        (log.rows, log.failure) = (None, Some(Arc::new(Error::Interrupted.into())));
    }
}

/// The rows, with the columns that were known when the query was planned.
#[derive(Clone)]
pub(super) struct ProducedTable {
    log: Arc<Mutex<Log>>,
    schema: SchemaRef,
    likely_rows: u64,
    /// The names in lower case of the columns that matter, unless all do.
    used: Option<Vec<String>>,
}

impl ProducedTable {
    pub fn likely_rows(&self) -> f64 {
        self.likely_rows as f64
    }

    pub fn for_scan(&self, needs: &Needs) -> Self {
        let names = needs.typed.iter().map(|path| &path[0]).chain(&needs.watched);
        Self {
            used: (!needs.is_whole).then(|| names.map(|name| name.to_lowercase()).collect()),
            ..self.clone()
        }
    }

    fn batch(&self, position: usize) -> Result<Option<RecordBatch>> {
        let Some(batch) = self.log.lock().batch(position)? else { return Ok(None) };
        let (mut kept, known) = (Vec::new(), self.schema.fields());
        let wider = united(known, batch.schema_ref().fields())?;
        for (position, field) in wider.iter().enumerate() {
            let (name, before) = (field.name(), known.get(position));
            let change = match before {
                _ if self.used.as_ref().is_some_and(|used| !used.contains(&name.to_lowercase())) => continue,
                Some(before) if before == field => {
                    kept.extend((position < batch.num_columns()).then_some(position));
                    continue;
                }
                Some(before) => {
                    format!("{name} has changed from {} to {}", type_name(before), type_name(field))
                }
                None => format!("the column {name} has appeared"),
            };
            return Err(Error::Other(Box::new(Widened(change))));
        }
        fitted(&batch.project(&kept)?, &self.schema).map(Some)
    }
}

impl fmt::Debug for ProducedTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProducedTable").finish_non_exhaustive()
    }
}

impl PartitionStream for ProducedTable {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches =
            futures::stream::try_unfold((Arc::new(self.clone()), 0), |(table, position)| async move {
                let own = table.clone();
                let batch = tokio::task::spawn_blocking(move || own.batch(position)).await;
                let batch = batch.map_err(|error| DataFusionError::ExecutionJoin(error.into()))??;
                Ok(batch.map(|batch| (batch, (table, position + 1))))
            });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}

#[async_trait]
impl TableProvider for ProducedTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Planner,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let partitions = vec![Arc::new(self.clone()) as _];
        Ok(Arc::new(StreamingTableExec::try_new(
            self.schema.clone(),
            partitions,
            projection,
            [],
            false,
            limit,
        )?))
    }
}
