//! Sending rows to the thread that their keys belong to.
//!
//! DataFusion's exchange gathers thousands of rows whatever they weigh, and queues them without bound. Here batches are
//! sized in bytes, and a sender waits for its reader.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
    replace_children_if_necessary,
};
use futures::future::{ready, try_join_all};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Operator;
use crate::batches::{Batches, Piece};
use crate::partitioner::Dealer;
use crate::spool::{Block, BlockWriter};
use crate::weights::BATCH_BYTES;
use crate::workspace::{Workspace, spawned};

type Plan = Arc<dyn ExecutionPlan>;

/// What may wait for one reader, and what one sender gathers at most.
const QUEUE_BYTES: usize = 2 * BATCH_BYTES;
/// Not that of any spill, or the rows of one thread would crowd into a few buckets.
const SEED: u64 = 0xe8c4;

pub(crate) struct ExchangeExec {
    exchange: RepartitionExec,
    keys: Vec<Arc<dyn PhysicalExpr>>,
    /// The outputs that have not been asked for yet.
    outputs: Mutex<Vec<Option<Batches>>>,
    metrics: ExecutionPlanMetricsSet,
}

enum Parcel {
    Memory(RecordBatch, OwnedSemaphorePermit),
    Disk(Block),
}

#[derive(Clone)]
struct Queue {
    parcels: UnboundedSender<Parcel>,
    room: Arc<Semaphore>,
    /// Until then its reader may be waiting for another output to end, so no sender waits for it.
    is_read: Arc<AtomicBool>,
}

impl Queue {
    async fn send(&self, batch: RecordBatch, overflow: &mut BlockWriter) -> Result<()> {
        let (room, bytes) = (self.room.clone(), batch.get_array_memory_size().min(QUEUE_BYTES) as u32);
        let place = match self.is_read.load(Relaxed) {
            _ if self.parcels.is_closed() => return Ok(()),
            true => room.acquire_many_owned(bytes).await.ok(),
            false => room.try_acquire_many_owned(bytes).ok(),
        };
        _ = self.parcels.send(match place {
            Some(place) => Parcel::Memory(batch, place),
            None => Parcel::Disk(overflow.write(&batch)?),
        });
        Ok(())
    }
}

async fn deal(
    mut input: SendableRecordBatchStream,
    mut dealer: Dealer,
    queues: Vec<Queue>,
    space: Workspace,
) -> Result<()> {
    let (schema, clock, rows) = (input.schema(), space.clock(), space.batch_rows());
    let (mut overflow, mut has_ended) = (space.block_writer(&schema), false);
    while !has_ended {
        match input.try_next().await? {
            Some(batch) if batch.num_rows() == 0 => {}
            // A few rows that wait must not keep the text of many others.
            Some(batch) if batch.num_rows() < rows / 4 => dealer.add(Piece::owned(&batch)?)?,
            Some(batch) => (clock.timer(), dealer.add(Piece::borrowed(batch))?).1,
            None => has_ended = true,
        }
        if has_ended || dealer.bytes() >= QUEUE_BYTES || dealer.rows() >= queues.len() * rows / 2 {
            let (held, dealt) = dealer.take();
            for (positions, queue) in dealt.iter().zip(&queues) {
                for run in held.runs(positions, rows, BATCH_BYTES) {
                    let batch = (clock.timer(), held.gather(&schema, run)?).1;
                    queue.send(batch, &mut overflow).await?;
                }
            }
        }
    }
    Ok(())
}

impl ExchangeExec {
    /// `None` unless it goes by hash, in any order.
    pub fn replacing(exchange: &RepartitionExec) -> Option<Self> {
        let Partitioning::Hash(keys, _) = exchange.partitioning() else { return None };
        let (outputs, metrics) = Default::default();
        (!exchange.preserve_order()).then(|| Self {
            exchange: exchange.clone(),
            keys: keys.clone(),
            outputs,
            metrics,
        })
    }

    pub fn stock(&self) -> &RepartitionExec {
        &self.exchange
    }

    /// The inputs start when any output is first read, and stop when the last is dropped.
    fn start(&self, space: &Workspace) -> Vec<Option<Batches>> {
        let channels = (0..self.exchange.partitioning().partition_count()).map(|_| {
            let ((parcels, arrivals), room) = (unbounded_channel(), Arc::new(Semaphore::new(QUEUE_BYTES)));
            let is_read = Arc::new(AtomicBool::new(false));
            (Queue { parcels, room, is_read: is_read.clone() }, (arrivals, is_read))
        });
        let (queues, readers): (Vec<_>, Vec<_>) = channels.unzip();
        let input = self.exchange.input();
        let senders = (0..input.output_partitioning().partition_count()).map(|partition| {
            let dealer = Dealer::new(input.schema(), self.keys.clone(), queues.len(), SEED);
            let (input, queues, space) = (input.clone(), queues.clone(), space.clone());
            spawned(async move {
                deal(input.execute(partition, space.context.clone())?, dealer, queues, space).await
            })
        });
        let senders = try_join_all(senders).map_ok(drop).map_err(Arc::new).boxed().shared();
        let outputs = readers.into_iter().map(|(mut arrivals, is_read)| {
            let parcels = stream::poll_fn(move |context| {
                is_read.store(true, Relaxed);
                arrivals.poll_recv(context)
            });
            let batches = parcels.map(|parcel| match parcel {
                Parcel::Memory(batch, _place) => Ok(batch),
                Parcel::Disk(block) => block.read(),
            });
            let failure = senders.clone().into_stream().filter_map(|ended| ready(ended.err()));
            Some(stream::select(batches, failure.map(|error| Err(DataFusionError::Shared(error)))).boxed())
        });
        outputs.collect()
    }
}

impl fmt::Debug for ExchangeExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("ExchangeExec").field(&self.exchange).finish()
    }
}

impl DisplayAs for ExchangeExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "ExchangeExec: {}", self.exchange.partitioning())
    }
}

impl ExecutionPlan for ExchangeExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.exchange.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.exchange.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.exchange.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let node = replace_children_if_necessary(Arc::new(self.exchange.clone()), children)?;
        Ok(node.downcast_ref().and_then(Self::replacing).map_or(node, |exchange| Arc::new(exchange)))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let space = Workspace::new(Operator::Exchange, context, &self.metrics, partition);
        let mut outputs = self.outputs.lock();
        if outputs.get(partition).is_none_or(Option::is_none) {
            *outputs = self.start(&space);
        }
        Ok(space.output(self.schema(), stream::iter(outputs[partition].take()).flatten()))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
