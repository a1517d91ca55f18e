//! One partition of a grouping: take in rows, make room when told to, and emit the groups.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, UInt32Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode, AggregateOutputMode};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::TryStreamExt;

use super::exchange;
use super::groups::{Grouping, Groups};
use super::spill::{Partitioner, SpilledPartition};
use crate::compact::compact;

/// A partial stage passes rows through ungrouped once it has this many groups, if they are most of its rows.
const TRIAL_GROUPS: usize = 80_000;
/// Groups may take this much although the pool is full, as a join can leave it, or they would spill for ever.
const LEAST_BYTES: usize = 2 << 20;

pub(super) fn start(
    plan: &AggregateExec,
    partition: usize,
    context: &Arc<TaskContext>,
    metrics: &ExecutionPlanMetricsSet,
) -> Result<SendableRecordBatchStream> {
    let grouping = Arc::new(Grouping::of(plan)?);
    let consumer = MemoryConsumer::new(format!("Aggregate[{partition}]")).with_can_spill(true);
    let grouper = Grouper {
        input: Some(exchange::start_input(plan, partition, context)?),
        takes_rows: plan.mode().input_mode() == AggregateInputMode::Raw,
        is_final: plan.mode().output_mode() == AggregateOutputMode::Final,
        key_columns: grouping.key_schema.fields().len(),
        groups: Groups::new(grouping)?,
        rows_grouped: 0,
        passes_through: false,
        level: 0,
        partitioner: None,
        waiting: Vec::new(),
        output: None,
        schema: plan.schema(),
        batch_rows: context.session_config().batch_size(),
        reservation: consumer.register(context.memory_pool()),
        runtime: context.runtime_env(),
        baseline: BaselineMetrics::new(metrics, partition),
        spills: SpillMetrics::new(metrics, partition),
    };
    let batches = futures::stream::try_unfold(grouper, |mut grouper| async {
        let batch = grouper.next().await?.inspect(|batch| grouper.baseline.record_output(batch.num_rows()));
        Ok(batch.map(|batch| (batch, grouper)))
    });
    Ok(Box::pin(RecordBatchStreamAdapter::new(plan.schema(), batches)))
}

struct Grouper {
    /// The plan's input, and after it each spilled partition in turn.
    input: Option<SendableRecordBatchStream>,
    takes_rows: bool,
    /// A partial stage may emit a group several times, so it never spills.
    is_final: bool,
    key_columns: usize,
    groups: Groups,
    rows_grouped: usize,
    passes_through: bool,
    level: u32,
    partitioner: Option<Partitioner>,
    waiting: Vec<SpilledPartition>,
    /// Groups that are being emitted, and how many have been.
    output: Option<(RecordBatch, usize)>,
    schema: SchemaRef,
    batch_rows: usize,
    reservation: MemoryReservation,
    runtime: Arc<RuntimeEnv>,
    baseline: BaselineMetrics,
    spills: SpillMetrics,
}

impl Grouper {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(batch) = self.next_output()? {
                return Ok(Some(batch));
            }
            let Some(input) = &mut self.input else {
                let Some(spilled) = self.waiting.pop() else { return Ok(None) };
                (self.level, self.takes_rows) = (spilled.level, false);
                self.input = Some(spilled.states.read()?);
                // Reading a file never waits, so this is where the query can be stopped.
                tokio::task::yield_now().await;
                continue;
            };
            let batch = input.try_next().await?;
            let clock = self.baseline.elapsed_compute().clone();
            let _timer = clock.timer();
            match batch {
                Some(rows) if rows.num_rows() == 0 => {}
                Some(rows) if self.passes_through => {
                    return Ok(Some(RecordBatch::try_new(
                        self.schema.clone(),
                        self.groups.lone_states(&rows)?,
                    )?));
                }
                Some(batch) => self.add(&batch)?,
                None => self.end_input()?,
            }
        }
    }

    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        if self.takes_rows {
            self.groups.add_rows(batch)?
        } else {
            self.groups.add_states(batch)?
        }
        self.rows_grouped += batch.num_rows();
        let bytes = self.groups.bytes();
        let is_full = self.reservation.try_resize(bytes).is_err() && bytes > LEAST_BYTES;
        if self.is_final {
            return if is_full { self.spill() } else { Ok(()) };
        }
        let is_futile =
            self.groups.len() * 5 > self.rows_grouped * 4 && (is_full || self.groups.len() > TRIAL_GROUPS);
        self.passes_through = is_futile && self.takes_rows;
        if is_full || self.passes_through { self.emit() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<()> {
        if self.groups.len() > 0 {
            let states = self.groups.take(false)?;
            let partitioner = match &mut self.partitioner {
                Some(partitioner) => partitioner,
                None => self.partitioner.insert(Partitioner::new(
                    self.level,
                    &states,
                    self.runtime.clone(),
                    self.spills.clone(),
                )?),
            };
            partitioner.add(states, self.key_columns, self.batch_rows)?;
        }
        self.reservation.free();
        Ok(())
    }

    fn end_input(&mut self) -> Result<()> {
        self.input = None;
        if self.partitioner.is_none() {
            return self.emit();
        }
        self.spill()?;
        self.waiting
            .extend(self.partitioner.take().map(Partitioner::finish).transpose()?.into_iter().flatten());
        Ok(())
    }

    fn emit(&mut self) -> Result<()> {
        if self.groups.len() > 0 {
            self.output =
                Some((RecordBatch::try_new(self.schema.clone(), self.groups.take(self.is_final)?)?, 0));
        }
        self.rows_grouped = 0;
        Ok(())
    }

    /// Copies, since a slice would keep all the groups alive, and be counted as all of them by the next operator.
    fn next_output(&mut self) -> Result<Option<RecordBatch>> {
        let Some((all, done)) = self.output.take() else { return Ok(None) };
        let end = all.num_rows().min(done + exchange::batch_rows(&all, self.batch_rows));
        let batch = match done == 0 && end == all.num_rows() {
            true => all.clone(),
            false => {
                compact(&take_record_batch(&all, &UInt32Array::from_iter_values(done as u32..end as u32))?)?
            }
        };
        if end < all.num_rows() {
            self.output = Some((all, end));
        } else {
            self.reservation.free();
        }
        Ok(Some(batch))
    }
}
