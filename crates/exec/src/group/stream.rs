//! One partition of a grouping: take in rows, make room when told to, and emit the groups.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, UInt32Array};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode, AggregateOutputMode};
use futures::{StreamExt, TryStreamExt, stream};

use super::groups::{Grouping, Groups};
use super::huge;
use crate::batches::{Batches, MOST_ROWS, Piece, batch_of, copy_rows, regular};
use crate::partitioner::{MOST_BUCKETS, MOST_LEVELS, Partitioner, bucket_count};
use crate::spool::Spool;
use crate::weights::Weights;
use crate::workspace::{Holding, LEAST_BYTES, Workspace};

/// A partial stage passes rows through ungrouped once it has this many groups, if they are most of its rows.
const TRIAL_GROUPS: usize = 80_000;
/// A state that holds values is one row on its way, and may take this fraction of the memory.
const STATE_FRACTION: usize = 32;

pub(super) fn start(
    plan: &AggregateExec,
    partition: usize,
    space: Workspace,
) -> Result<SendableRecordBatchStream> {
    let grouping = Arc::new(Grouping::of(plan)?);
    let most_held = match space.context.memory_pool().memory_limit() {
        MemoryLimit::Finite(limit) if grouping.holds_values() => (limit / STATE_FRACTION).max(LEAST_BYTES),
        _ => usize::MAX,
    };
    let grouper = Grouper {
        input: Some(plan.input().execute(partition, space.context.clone())?.boxed()),
        takes_rows: plan.mode().input_mode() == AggregateInputMode::Raw,
        is_final: plan.mode().output_mode() == AggregateOutputMode::Final,
        groups: Groups::new(grouping.clone())?,
        grouping,
        most_held,
        rows_grouped: 0,
        passes_through: false,
        bucket: None,
        partitioner: None,
        waiting: Vec::new(),
        output: None,
        schema: plan.schema(),
        memory: space.holding(),
        space: space.clone(),
    };
    let batches = stream::try_unfold(grouper, |mut own| async { Ok(own.next().await?.map(|it| (it, own))) });
    Ok(space.output(plan.schema(), batches))
}

/// States on disk, none of whose groups is anywhere else.
#[derive(Clone)]
struct Bucket {
    /// How often they have been partitioned.
    level: u64,
    states: Spool,
}

struct Grouper {
    /// The plan's input, and after it each bucket in turn.
    input: Option<Batches>,
    takes_rows: bool,
    /// A partial stage may emit a group several times, so it never spills.
    is_final: bool,
    grouping: Arc<Grouping>,
    groups: Groups,
    /// How large groups may grow that will have to leave as states.
    most_held: usize,
    rows_grouped: usize,
    passes_through: bool,
    bucket: Option<Bucket>,
    partitioner: Option<Partitioner>,
    waiting: Vec<Bucket>,
    output: Option<Batches>,
    schema: SchemaRef,
    memory: Holding,
    space: Workspace,
}

impl Grouper {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let clock = self.space.clock();
        loop {
            if let Some(output) = &mut self.output {
                if let Some(batch) = output.try_next().await? {
                    return Ok(Some(batch));
                }
                self.output = None;
                self.memory.free();
            }
            let Some(input) = &mut self.input else {
                let Some(bucket) = self.waiting.pop() else { return Ok(None) };
                (self.input, self.takes_rows) = (Some(regular(bucket.states.read()?)), false);
                self.rows_grouped = 0;
                (self.bucket, self.memory) = (Some(bucket), self.space.holding());
                continue;
            };
            let batch = input.try_next().await?;
            let timer = clock.timer();
            match batch {
                Some(rows) if rows.num_rows() == 0 => {}
                Some(rows) if self.passes_through => {
                    return batch_of(&self.schema, self.groups.lone_states(&rows)?, rows.num_rows())
                        .map(Some);
                }
                Some(batch) if self.add(&batch)? => {
                    drop(timer);
                    self.make_room().await?;
                }
                Some(_) => {}
                None => self.end_input()?,
            }
        }
    }

    /// Says whether the groups must leave memory.
    fn add(&mut self, batch: &RecordBatch) -> Result<bool> {
        if self.takes_rows {
            self.groups.add_rows(batch)?
        } else {
            self.groups.add_states(batch)?
        }
        self.rows_grouped += batch.num_rows();
        let bytes = self.groups.bytes();
        let is_full = !self.memory.try_resize(bytes);
        let is_futile =
            self.groups.len() * 5 > self.rows_grouped * 4 && (is_full || self.groups.len() > TRIAL_GROUPS);
        self.passes_through = is_futile && self.takes_rows && !self.is_final;
        let will_leave = !self.is_final || self.partitioner.is_some();
        Ok(is_full || self.passes_through || will_leave && bytes > self.most_held)
    }

    async fn make_room(&mut self) -> Result<()> {
        if !self.is_final {
            return self.emit();
        }
        if let Some(bucket) =
            self.bucket.as_ref().filter(|_| self.partitioner.is_none() && self.grouping.holds_values())
        {
            self.groups = Groups::new(self.grouping.clone())?;
            self.memory.free();
            self.output =
                huge::in_order(&self.grouping, &bucket.states, self.schema.clone(), &self.space).await?;
            self.input = self.output.is_none().then(|| bucket.states.read().map(regular)).transpose()?;
            if self.output.is_some() {
                return Ok(());
            }
        }
        if self.level() >= MOST_LEVELS {
            // No more partitioning will help, so these groups are held or refused.
            self.memory = self.space.fixed_holding();
            return self.memory.require(self.groups.bytes());
        }
        let clock = self.space.clock();
        (clock.timer(), self.spill()).1
    }

    fn level(&self) -> u64 {
        self.bucket.as_ref().map_or(0, |bucket| bucket.level)
    }

    fn spill(&mut self) -> Result<()> {
        let (level, states) = (self.level(), self.grouping.state_schema.clone());
        // States that hold values differ too much in size for their number to say anything.
        let bucket = self.bucket.as_ref().filter(|_| !self.grouping.holds_values());
        let count =
            bucket.map_or(MOST_BUCKETS, |it| bucket_count(it.states.rows() as usize, self.rows_grouped));
        let new = || Partitioner::new(states.clone(), self.grouping.state_keys(), level, count, &self.space);
        let partitioner = self.partitioner.get_or_insert_with(new);
        if let count @ 1.. = self.groups.len() {
            let all = batch_of(&states, self.groups.take(false)?, count)?;
            for rows in Weights::of(&all).runs(count, MOST_ROWS) {
                partitioner.add(Piece::borrowed(all.slice(rows.start, rows.len())))?;
            }
            partitioner.flush()?;
        }
        self.memory.free();
        Ok(())
    }

    fn end_input(&mut self) -> Result<()> {
        self.input = None;
        if self.partitioner.is_some() {
            self.spill()?;
        }
        let Some(partitioner) = self.partitioner.take() else {
            if self.is_final && self.grouping.key_schema.fields().is_empty() && self.groups.len() == 0 {
                let row = batch_of(&self.schema, self.grouping.on_no_rows()?, 1);
                self.output = Some(stream::iter([row]).boxed());
            }
            return self.emit();
        };
        let (level, schema) = (self.level() + 1, &self.grouping.state_schema);
        let buckets = partitioner.finish()?.into_iter().filter(|blocks| !blocks.is_empty());
        self.waiting
            .extend(buckets.map(|blocks| Bucket { level, states: Spool::of(schema.clone(), blocks) }));
        Ok(())
    }

    fn emit(&mut self) -> Result<()> {
        if let count @ 1.. = self.groups.len() {
            let all = batch_of(&self.schema, self.groups.take(self.is_final)?, count)?;
            // Copies, since a slice would keep all the groups alive, and be counted as all of them by the next operator.
            let runs = Weights::of(&all).runs(count, self.space.batch_rows());
            let part = move |rows: Range<usize>| match rows.len() == count {
                true => Ok(all.clone()),
                false => copy_rows(&all, &UInt32Array::from_iter_values(rows.start as u32..rows.end as u32)),
            };
            self.output = Some(stream::iter(runs).map(part).boxed());
        }
        self.rows_grouped = 0;
        Ok(())
    }
}
