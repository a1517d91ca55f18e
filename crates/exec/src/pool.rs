//! The memory pool: fair shares, with an overdraft for those who have nothing left to spill.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{
    FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};

/// Operators that can spill fill a fair pool between them. Without an overdraft, a merge that has to start in order
/// to free that memory, or a sort that asks for its first batch, would then fail.
///
/// Each sort's merge has a share of its own. A merge in memory counts again the rows that its sort has paid for, so it
/// must not be refused. A merge of spill files takes all that it is given, so it must not starve the other sorts.
#[derive(Debug)]
pub struct Pool {
    fair: FairSpillPool,
    bytes: usize,
    merges: AtomicUsize,
}

impl Pool {
    pub fn new(bytes: usize) -> Self {
        Self { fair: FairSpillPool::new(bytes), bytes, merges: AtomicUsize::new(0) }
    }
}

fn is_merge(consumer: &MemoryConsumer) -> bool {
    consumer.name().starts_with("ExternalSorterMerge")
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        self.fair.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.merges.fetch_add(is_merge(consumer).into(), Relaxed);
        self.fair.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.merges.fetch_sub(is_merge(consumer).into(), Relaxed);
        self.fair.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.fair.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.fair.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let consumer = reservation.consumer();
        if consumer.name().starts_with("ExternalSorter") {
            let share = self.bytes / self.merges.load(Relaxed).max(1);
            // A sort gathers no more than its merge can count again, with the keys encoded.
            let share = if is_merge(consumer) { share } else { share / 4 * 3 };
            let is_within = reservation.size().saturating_add(bytes) <= share;
            if is_within && is_merge(consumer) {
                self.fair.grow(reservation, bytes);
                return Ok(());
            } else if !is_within && reservation.size() > 0 {
                return resources_err!("{} has used its share of memory", consumer.name());
            }
        }
        self.fair.try_grow(reservation, bytes).or_else(|refusal| {
            let has_no_way_out = !consumer.can_spill() || reservation.size() == 0;
            if !has_no_way_out
                || self.reserved().saturating_add(bytes) > self.bytes.saturating_add(self.bytes / 4)
            {
                return Err(refusal);
            }
            self.fair.grow(reservation, bytes);
            Ok(())
        })
    }

    fn reserved(&self) -> usize {
        self.fair.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.fair.memory_limit()
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fair.fmt(f)
    }
}
