//! What a running operator works with: its part of the memory, a place to spill, threads and counters.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, Gauge, MetricBuilder, RecordOutput, SpillMetrics, Time,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::SessionConfig;
use futures::future::try_join_all;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};

use crate::batches::MOST_ROWS;
use crate::scratch::Scratch;
use crate::spool::BlockWriter;
use crate::turns::{take_turns, taking_turns};
use crate::{Error, Operator};

/// An operator may take this much although the pool is full, or it would spill for ever.
pub(crate) const LEAST_BYTES: usize = 2 << 20;

/// Marks a session whose operators are refused all memory that they could do without.
struct SpillAlways;

/// For tests: even a few rows then take every way through the disk, in batches of five.
pub fn spill_always(config: SessionConfig) -> SessionConfig {
    config.with_batch_size(5).with_extension(Arc::new(SpillAlways))
}

#[derive(Clone)]
pub(crate) struct Workspace {
    pub context: Arc<TaskContext>,
    operator: Operator,
    baseline: BaselineMetrics,
    spills: SpillMetrics,
    peak: Gauge,
}

impl Workspace {
    pub fn new(
        operator: Operator,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
        partition: usize,
    ) -> Self {
        Self {
            context,
            operator,
            baseline: BaselineMetrics::new(metrics, partition),
            spills: SpillMetrics::new(metrics, partition),
            peak: MetricBuilder::new(metrics).gauge("peak_mem_used", partition),
        }
    }

    pub fn batch_rows(&self) -> usize {
        self.context.session_config().batch_size().min(MOST_ROWS)
    }

    pub fn threads(&self) -> usize {
        self.context.session_config().target_partitions()
    }

    pub fn clock(&self) -> Time {
        self.baseline.elapsed_compute().clone()
    }

    /// Memory for rows that can go to disk.
    pub fn holding(&self) -> Holding {
        self.register(true)
    }

    /// Memory for what cannot. It may overdraw the limit.
    pub fn fixed_holding(&self) -> Holding {
        self.register(false)
    }

    fn register(&self, can_spill: bool) -> Holding {
        let consumer = MemoryConsumer::new(self.operator.consumer()).with_can_spill(can_spill);
        let reservation = consumer.register(self.context.memory_pool());
        let is_starved = can_spill && self.context.session_config().get_extension::<SpillAlways>().is_some();
        Holding { reservation, is_starved, operator: self.operator, peak: self.peak.clone() }
    }

    pub fn block_writer(&self, schema: &SchemaRef) -> BlockWriter {
        BlockWriter::new(Scratch::of(&self.context), schema.clone(), Some(self.spills.clone()))
    }

    pub fn output(
        &self,
        schema: SchemaRef,
        batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
    ) -> SendableRecordBatchStream {
        let baseline = self.baseline.clone();
        let counted = batches.map_ok(move |batch| batch.record_output(&baseline));
        Box::pin(RecordBatchStreamAdapter::new(schema, taking_turns(Box::pin(counted))))
    }
}

/// Reserved memory. A refusal is the budget's way of asking its holder to spill.
pub(crate) struct Holding {
    reservation: MemoryReservation,
    is_starved: bool,
    operator: Operator,
    peak: Gauge,
}

impl Holding {
    pub fn bytes(&self) -> usize {
        self.reservation.size()
    }

    #[must_use]
    pub fn try_grow(&self, bytes: usize) -> bool {
        if self.is_starved {
            return false;
        } else if self.reservation.try_grow(bytes).is_err() {
            if self.bytes() + bytes > LEAST_BYTES {
                return false;
            }
            self.reservation.grow(bytes);
        }
        self.peak.set_max(self.bytes());
        true
    }

    #[must_use]
    pub fn try_resize(&self, bytes: usize) -> bool {
        self.reservation.shrink(self.bytes().saturating_sub(bytes));
        bytes == self.bytes() || self.try_grow(bytes - self.bytes())
    }

    /// Fails by the name of the operator.
    pub fn require(&self, bytes: usize) -> Result<()> {
        if self.try_resize(bytes) { Ok(()) } else { Err(Error::OutOfMemory(self.operator).into()) }
    }

    /// Takes as much of `bytes` as can be had, and says how much.
    pub fn resize_up_to(&self, mut bytes: usize) -> usize {
        while !self.try_resize(bytes) {
            bytes -= bytes.div_ceil(4);
        }
        bytes
    }

    pub fn shrink(&self, bytes: usize) {
        self.reservation.shrink(bytes);
    }

    pub fn free(&self) {
        self.reservation.free();
    }
}

pub(crate) async fn spawned<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let ended = SpawnedTask::spawn(work).join_unwind().await;
    ended.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
}

/// Runs each on a task of its own, unless there is only one.
pub(crate) async fn side_by_side<T: Send + 'static>(
    all: Vec<impl Future<Output = Result<T>> + Send + 'static>,
) -> Result<Vec<T>> {
    if all.len() == 1 { try_join_all(all).await } else { try_join_all(all.into_iter().map(spawned)).await }
}

/// Does `work` on so many jobs at once, and gives the results in order.
pub(crate) fn pipelined<J: Send + 'static, T: Send + 'static>(
    jobs: impl Stream<Item = Result<J>> + Send + 'static,
    at_once: usize,
    clock: Time,
    work: impl Fn(J) -> Result<T> + Send + Sync + 'static,
) -> BoxStream<'static, Result<T>> {
    let work = Arc::new(move |job| {
        let _timer = clock.timer();
        work(job)
    });
    let started = jobs.map_ok(move |job| {
        let work = work.clone();
        async move {
            if at_once > 1 {
                return spawned(async move { work(job) }).await;
            }
            take_turns().await;
            work(job)
        }
    });
    started.try_buffered(at_once).boxed()
}
