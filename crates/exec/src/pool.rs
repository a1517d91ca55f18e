//! The memory that operators reserve: one limit for a session, and a pool for each plan that it runs.

use std::fmt;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use parking_lot::Mutex;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::{Error, Operator};

/// However much the other plans hold, a plan may take this fraction of the limit, so that it can go on by spilling.
const LEAST_FRACTION: usize = 16;

/// The memory that the plans of a session share. Clones share it too.
#[derive(Clone, Debug)]
pub struct Memory {
    bytes: usize,
    totals: Arc<Mutex<Totals>>,
}

#[derive(Debug, Default)]
struct Totals {
    reserved: usize,
    /// How many pools have a consumer.
    pools: usize,
}

impl Memory {
    pub fn new(bytes: usize) -> Self {
        Self { bytes, totals: Arc::default() }
    }

    /// A pool for one plan. Every operator that reserves memory keeps the pool alive, and so `task` too.
    pub(crate) fn pool(&self, task: Option<TaskTrackerToken>) -> Arc<dyn MemoryPool> {
        Arc::new(Pool { memory: self.clone(), usage: Mutex::default(), _task: task })
    }

    /// The limit of a plan that holds `own` bytes: what the others leave, or else an equal part.
    ///
    /// The others spill down to their own parts when they next grow. One that waits for its reader does not, so the
    /// equal part is given only as far as the overdraft goes.
    fn limit(&self, own: usize) -> usize {
        let totals = self.totals.lock();
        let others = totals.reserved - own;
        let equal = (self.bytes / totals.pools.max(1)).min(with_overdraft(self.bytes).saturating_sub(others));
        self.bytes.saturating_sub(others).max(equal).max(self.bytes / LEAST_FRACTION)
    }
}

fn with_overdraft(limit: usize) -> usize {
    limit.saturating_add(limit / 4)
}

/// Operators that can spill get equal parts of what the others leave.
///
/// Between them they fill the pool. A sort that asks for its first batch, or a merge that must start before any
/// memory is freed, would then fail. So whoever has nothing to spill may overdraw the limit by a quarter.
#[derive(Debug)]
struct Pool {
    memory: Memory,
    usage: Mutex<Usage>,
    _task: Option<TaskTrackerToken>,
}

#[derive(Debug, Default)]
struct Usage {
    consumers: usize,
    spillers: usize,
    merges: usize,
    reserved: usize,
    unspillable: usize,
    in_joins: usize,
}

const SORT: &str = "ExternalSorter";
const MERGE: &str = "ExternalSorterMerge";
const NESTED_LOOP: &str = "NestedLoopJoin";

/// DataFusion tells a pool nothing of a consumer but its name, and whether it can spill.
fn operator_of(consumer: &MemoryConsumer) -> Operator {
    const NAMES: &[(&str, Operator)] = &[
        ("Join", Operator::Join),
        ("SMJ", Operator::Join),
        ("TopK", Operator::TopK),
        ("Sort", Operator::Sort),
        ("Window", Operator::Window),
        ("Recursive", Operator::Recursion),
        ("Aggregate", Operator::Aggregate),
        ("Repartition", Operator::Exchange),
        ("Writer", Operator::Writer),
    ];
    NAMES.iter().find(|(name, _)| consumer.name().contains(name)).map_or(Operator::Other, |&(_, it)| it)
}

fn is_merge(consumer: &MemoryConsumer) -> bool {
    consumer.name().starts_with(MERGE)
}

impl Usage {
    fn allows(&self, reservation: &MemoryReservation, bytes: usize, limit: usize) -> bool {
        let (consumer, held) = (reservation.consumer(), reservation.size());
        let (wanted, total) = (held.saturating_add(bytes), self.reserved.saturating_add(bytes));
        // A merge in memory counts again the rows that its sort has reserved, so a full pool must not refuse it. A
        // merge of spill files takes all that it is given, and would starve the other sorts. So each merge has a
        // part of its own, and a sort gathers no more than that part can hold with the keys encoded.
        if consumer.name().starts_with(SORT) {
            let part = limit / self.merges.max(1);
            match is_merge(consumer) {
                true if wanted <= part => return true,
                false if wanted <= part / 4 * 3 => {}
                _ if held > 0 => return false,
                _ => {}
            }
        }
        let fair_part = limit.saturating_sub(self.unspillable) / self.spillers.max(1);
        consumer.can_spill() && wanted <= fair_part
            || (!consumer.can_spill() || held == 0) && total <= with_overdraft(limit)
    }

    fn refusal(&self, consumer: &MemoryConsumer, limit: usize) -> DataFusionError {
        let operator = operator_of(consumer);
        // These spill on this variant alone, and would fail on any other error.
        if consumer.name().starts_with(NESTED_LOOP) || operator == Operator::Aggregate && consumer.can_spill()
        {
            return DataFusionError::ResourcesExhausted(consumer.name().to_owned());
        }
        // An operator that a join has starved fits once the join is done in another way.
        Error::OutOfMemory(if self.in_joins > limit / 2 { Operator::Join } else { operator }).into()
    }
}

impl Pool {
    fn change(&self, usage: &mut Usage, consumer: &MemoryConsumer, change: impl Fn(&mut usize)) {
        change(&mut self.memory.totals.lock().reserved);
        change(&mut usage.reserved);
        if !consumer.can_spill() {
            change(&mut usage.unspillable);
            if operator_of(consumer) == Operator::Join {
                change(&mut usage.in_joins);
            }
        }
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "chunkmill"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        let mut usage = self.usage.lock();
        self.memory.totals.lock().pools += usize::from(usage.consumers == 0);
        usage.consumers += 1;
        usage.spillers += usize::from(consumer.can_spill());
        usage.merges += usize::from(is_merge(consumer));
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        let mut usage = self.usage.lock();
        usage.consumers -= 1;
        usage.spillers -= usize::from(consumer.can_spill());
        usage.merges -= usize::from(is_merge(consumer));
        self.memory.totals.lock().pools -= usize::from(usage.consumers == 0);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.change(&mut self.usage.lock(), reservation.consumer(), |count| *count += bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.change(&mut self.usage.lock(), reservation.consumer(), |count| *count -= bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let mut usage = self.usage.lock();
        let limit = self.memory.limit(usage.reserved);
        if !usage.allows(reservation, bytes, limit) {
            return Err(usage.refusal(reservation.consumer(), limit));
        }
        self.change(&mut usage, reservation.consumer(), |count| *count += bytes);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.usage.lock().reserved
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.memory.limit(self.usage.lock().reserved))
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({} bytes)", self.name(), self.memory.bytes)
    }
}
