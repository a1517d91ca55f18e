//! Taking in the build side on all threads. If it does not fit, both sides go to buckets on disk.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use datafusion::common::Result;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::TryStreamExt;
use parking_lot::Mutex;

use super::buckets::{Bucket, Queue, partition, table_bytes};
use super::spec::{BUILD, PROBE, Spec};
use super::table::{Table, row_bytes};
use crate::batches::{Batches, Piece, regular};
use crate::held::MOST_BATCHES;
use crate::lanes::Lanes;
use crate::partitioner::{MOST_BUCKETS, Partitioner, bucket_count};
use crate::workspace::{Holding, Workspace, side_by_side};

#[derive(Clone)]
pub(super) enum Built {
    Table(Arc<Table>),
    Buckets(Queue),
}

/// What the threads of one build have in common.
struct Common {
    spec: Arc<Spec>,
    space: Workspace,
    batches: AtomicUsize,
    is_full: AtomicBool,
}

/// One thread's rows.
struct Intake {
    common: Arc<Common>,
    memory: Arc<Holding>,
    rows: Vec<(Piece, Lanes)>,
    partitioner: Option<Partitioner>,
}

impl Intake {
    fn bytes(&self, piece: &Piece, keys: &Lanes) -> usize {
        piece.bytes + keys.bytes + keys.rows * row_bytes(&self.common.spec)
    }

    async fn take_in(mut self, mut input: Batches) -> Result<Self> {
        let common = self.common.clone();
        while let Some(batch) = input.try_next().await? {
            let clock = common.space.clock();
            let _timer = clock.timer();
            let piece = Piece::owned(&batch)?;
            if !common.is_full.load(Relaxed) {
                let keys = Lanes::evaluate(&common.spec.keys[BUILD], &piece.batch)?;
                if common.batches.fetch_add(1, Relaxed) < MOST_BATCHES
                    && self.memory.try_grow(self.bytes(&piece, &keys))
                {
                    self.rows.push((piece, keys));
                    continue;
                }
                common.is_full.store(true, Relaxed);
            }
            let mut partitioner = self.spill()?;
            partitioner.add(piece)?;
            self.partitioner = Some(partitioner);
        }
        Ok(self)
    }

    fn spill(&mut self) -> Result<Partitioner> {
        let Common { spec, space, .. } = &*self.common;
        let new =
            || Partitioner::new(spec.inputs[BUILD].clone(), spec.keys[BUILD].clone(), 0, MOST_BUCKETS, space);
        let mut partitioner = self.partitioner.take().unwrap_or_else(new);
        for (piece, keys) in std::mem::take(&mut self.rows) {
            self.memory.shrink(self.bytes(&piece, &keys));
            partitioner.add(piece)?;
        }
        Ok(partitioner)
    }
}

pub(super) async fn build(
    spec: Arc<Spec>,
    inputs: [Arc<dyn ExecutionPlan>; 2],
    space: Workspace,
) -> Result<Built> {
    let count = |side: usize| inputs[side].output_partitioning().partition_count();
    let streams = |side: usize| -> Result<Vec<_>> {
        (0..count(side)).map(|at| inputs[side].execute(at, space.context.clone()).map(regular)).collect()
    };
    let (batches, is_full, memory) = (AtomicUsize::new(0), AtomicBool::new(false), Arc::new(space.holding()));
    let common = Arc::new(Common { spec: spec.clone(), space: space.clone(), batches, is_full });
    let intakes = streams(BUILD)?.into_iter().map(|input| {
        Intake { common: common.clone(), memory: memory.clone(), rows: Vec::new(), partitioner: None }
            .take_in(input)
    });
    let intakes = side_by_side(intakes.collect()).await?;
    if !common.is_full.load(Relaxed) {
        let rows = intakes.into_iter().flat_map(|intake| intake.rows).collect();
        let table = Table::new(&spec, rows, memory, [space.threads(), count(PROBE)], &space).await?;
        return Ok(Built::Table(Arc::new(table)));
    }
    let built = intakes.into_iter().map(|mut intake| async move { intake.spill()?.finish() });
    let built = side_by_side(built.collect()).await?;
    // Now that its size is known, the larger side need not be cut as finely.
    let whole = built.iter().flatten().map(|blocks| table_bytes(&spec, blocks)).sum();
    let buckets = bucket_count(whole, space.holding().resize_up_to(whole) / count(PROBE));
    let coarser = |own: Vec<Vec<_>>| own.chunks(MOST_BUCKETS / buckets).map(<[_]>::concat).collect();
    let built = built.into_iter().map(coarser).collect();
    // No partition waits for another to be read: this drives them all, and whichever is read takes the next bucket.
    let probed = streams(PROBE)?
        .into_iter()
        .map(|input| partition(spec.clone(), PROBE, input, 0, buckets, space.clone()));
    let probed = side_by_side(probed.collect()).await?;
    Ok(Built::Buckets(Arc::new(Mutex::new(Bucket::all(1, [built, probed])))))
}
