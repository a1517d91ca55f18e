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
    pub fn pool(&self, task: Option<TaskTrackerToken>) -> Arc<dyn MemoryPool> {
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

/// An operator that can spill gets two thirds of what the others leave.
///
/// So one that is alone has most of the memory, and there is always some for the next. When another grows, the first is
/// refused at its next request, and spills. What cannot spill does not wait for that, and may overdraw the limit by a
/// quarter.
#[derive(Debug)]
struct Pool {
    memory: Memory,
    usage: Mutex<Usage>,
    _task: Option<TaskTrackerToken>,
}

#[derive(Debug, Default)]
struct Usage {
    consumers: usize,
    reserved: usize,
}

impl Usage {
    fn allows(&self, reservation: &MemoryReservation, bytes: usize, limit: usize) -> bool {
        let (held, total) = (reservation.size(), self.reserved.saturating_add(bytes));
        let left = limit.saturating_sub(self.reserved.saturating_sub(held));
        match reservation.consumer().can_spill() {
            true => held.saturating_add(bytes) <= left / 3 * 2,
            false => total <= with_overdraft(limit),
        }
    }
}

fn refusal(consumer: &MemoryConsumer) -> DataFusionError {
    match Operator::of_consumer(consumer.name()) {
        // DataFusion's grouping spills on this variant alone, and would fail on any other error.
        Operator::Aggregate if consumer.can_spill() => {
            DataFusionError::ResourcesExhausted(consumer.name().to_owned())
        }
        operator => Error::OutOfMemory(operator).into(),
    }
}

impl Pool {
    fn change(&self, usage: &mut Usage, change: impl Fn(&mut usize)) {
        change(&mut self.memory.totals.lock().reserved);
        change(&mut usage.reserved);
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "chunkmill"
    }

    fn register(&self, _: &MemoryConsumer) {
        let mut usage = self.usage.lock();
        self.memory.totals.lock().pools += usize::from(usage.consumers == 0);
        usage.consumers += 1;
    }

    fn unregister(&self, _: &MemoryConsumer) {
        let mut usage = self.usage.lock();
        usage.consumers -= 1;
        self.memory.totals.lock().pools -= usize::from(usage.consumers == 0);
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.change(&mut self.usage.lock(), |count| *count += bytes);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.change(&mut self.usage.lock(), |count| *count -= bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let mut usage = self.usage.lock();
        let limit = self.memory.limit(usage.reserved);
        if !usage.allows(reservation, bytes, limit) {
            return Err(refusal(reservation.consumer()));
        }
        self.change(&mut usage, |count| *count += bytes);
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
