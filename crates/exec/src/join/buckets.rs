//! Joining the buckets of a join that has spilled.
//!
//! A bucket that does not fit is partitioned again. If that would not help, as with one hot key or with no keys, its
//! build rows make several tables in turn, and its probe rows are read once for each.

use std::pin::Pin;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use futures::stream::Peekable;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::pass::{Marks, Pass};
use super::spec::{Alone, BUILD, PROBE, Spec};
use super::table::{Table, row_bytes};
use crate::batches::{Batches, Piece, regular};
use crate::held::MOST_BATCHES;
use crate::lanes::Lanes;
use crate::partitioner::{MOST_LEVELS, Partitioner, bucket_count};
use crate::spool::{Block, Spool};
use crate::workspace::{Holding, Workspace};

/// The buckets that no thread has taken yet.
pub(super) type Queue = Arc<Mutex<Vec<Bucket>>>;

pub(super) struct Bucket {
    /// How often its rows have been partitioned.
    level: u64,
    sides: [Vec<Block>; 2],
    /// Whether it got most of the build rows that were partitioned last.
    is_hot: bool,
}

fn bytes(blocks: &[Block]) -> usize {
    blocks.iter().map(|block| block.bytes).sum()
}

/// About how much memory a table of these build rows takes.
pub(super) fn table_bytes(spec: &Spec, blocks: &[Block]) -> usize {
    let rows: usize = blocks.iter().map(|block| block.rows).sum();
    (bytes(blocks) + rows * (row_bytes(spec) + 8 * spec.keys[BUILD].len())) / 8 * 9
}

impl Bucket {
    /// From what the partitioners of each side wrote.
    pub fn all(level: u64, written: [Vec<Vec<Vec<Block>>>; 2]) -> Vec<Self> {
        let mut buckets = Vec::new();
        for (side, writers) in written.into_iter().enumerate() {
            for (bucket, blocks) in writers.into_iter().flat_map(|buckets| buckets.into_iter().enumerate()) {
                if bucket == buckets.len() {
                    buckets.push(Self { level, sides: Default::default(), is_hot: false });
                }
                buckets[bucket].sides[side].extend(blocks);
            }
        }
        let total: usize = buckets.iter().map(|bucket| bytes(&bucket.sides[BUILD])).sum();
        buckets
            .iter_mut()
            .for_each(|bucket| bucket.is_hot = bytes(&bucket.sides[BUILD]) > total - total / 16);
        buckets
    }
}

pub(super) async fn partition(
    spec: Arc<Spec>,
    side: usize,
    mut input: Batches,
    level: u64,
    buckets: usize,
    space: Workspace,
) -> Result<Vec<Vec<Block>>> {
    let mut partitioner =
        Partitioner::new(spec.inputs[side].clone(), spec.keys[side].clone(), level, buckets, &space);
    while let Some(batch) = input.try_next().await? {
        let clock = space.clock();
        let _timer = clock.timer();
        partitioner.add(if level == 0 { Piece::owned(&batch)? } else { Piece::borrowed(batch) })?;
    }
    partitioner.finish()
}

/// One thread's work on the buckets.
pub(super) struct Joiner {
    spec: Arc<Spec>,
    queue: Queue,
    space: Workspace,
    /// The build rows of the bucket at hand that no table has had, and its probe rows.
    bucket: Option<(Peekable<Batches>, Vec<Block>)>,
    pass: Option<Pass>,
}

impl Joiner {
    pub fn new(spec: Arc<Spec>, queue: Queue, space: Workspace) -> Self {
        Self { spec, queue, space, bucket: None, pass: None }
    }

    fn read(&self, side: usize, blocks: Vec<Block>) -> Result<Batches> {
        Ok(regular(Spool::of(self.spec.inputs[side].clone(), blocks).read()?))
    }

    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(pass) = &mut self.pass
                && let Some(batch) = pass.next().await?
            {
                return Ok(Some(batch));
            }
            let marks = self.pass.take().and_then(Pass::into_marks);
            let memory = self.space.holding();
            if marks.is_none() && !self.take_bucket(&memory).await? {
                return Ok(None);
            }
            self.start_pass(memory, marks.unwrap_or_default()).await?;
        }
    }

    /// Says whether one was left. It has `memory` for all its build rows, or none.
    async fn take_bucket(&mut self, memory: &Holding) -> Result<bool> {
        loop {
            let Some(Bucket { level, sides: [build, probe], is_hot }) = self.queue.lock().pop() else {
                return Ok(false);
            };
            let gives_alone = |side| matches!(self.spec.alone(side), Some(Alone::Unmatched | Alone::All));
            if build.is_empty() && !gives_alone(PROBE) || probe.is_empty() && !gives_alone(BUILD) {
                continue;
            }
            let needed = table_bytes(&self.spec, &build);
            if memory.try_resize(needed) || is_hot || level >= MOST_LEVELS {
                self.bucket = Some((self.read(BUILD, build)?.peekable(), probe));
                return Ok(true);
            }
            let buckets = bucket_count(needed, self.space.holding().resize_up_to(needed));
            let mut written = [Vec::new(), Vec::new()];
            for (side, blocks) in [build, probe].into_iter().enumerate() {
                let rows = self.read(side, blocks)?;
                written[side].push(
                    partition(self.spec.clone(), side, rows, level, buckets, self.space.clone()).await?,
                );
            }
            self.queue.lock().extend(Bucket::all(level + 1, written));
        }
    }

    async fn start_pass(&mut self, memory: Holding, marks: Marks) -> Result<()> {
        let Some((mut build, probe)) = self.bucket.take() else { return Ok(()) };
        let (mut rows, mut used) = (Vec::new(), 0);
        while let Some(batch) = build.try_next().await? {
            let (keys, piece) = (Lanes::evaluate(&self.spec.keys[BUILD], &batch)?, Piece::borrowed(batch));
            used += piece.bytes + keys.bytes + keys.rows * row_bytes(&self.spec);
            rows.push((piece, keys));
            if used > memory.bytes() && !memory.try_resize(used) || rows.len() == MOST_BATCHES {
                break;
            }
        }
        let is_last = Pin::new(&mut build).peek().await.is_none();
        let table = Arc::new(Table::new(&self.spec, rows, Arc::new(memory), [1, 1], &self.space).await?);
        let pass = Pass::new(self.spec.clone(), table, self.read(PROBE, probe.clone())?, self.space.clone());
        self.pass = Some(pass.after(marks, is_last));
        self.bucket = (!is_last).then_some((build, probe));
        Ok(())
    }
}
