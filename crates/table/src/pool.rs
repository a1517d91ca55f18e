//! The memory pool: fair shares, with an overdraft for those who have nothing left to spill.

use std::fmt;

use datafusion::common::Result;
use datafusion::execution::memory_pool::{
    FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};

/// Operators that can spill fill a fair pool between them. Without an overdraft, a merge that has to start in order
/// to free that memory, or a sort that asks for its first batch, would then fail.
#[derive(Debug)]
pub(crate) struct Pool {
    fair: FairSpillPool,
    overdrawn_bytes: usize,
}

impl Pool {
    pub fn new(bytes: usize) -> Self {
        Self { fair: FairSpillPool::new(bytes), overdrawn_bytes: bytes.saturating_add(bytes / 4) }
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        self.fair.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.fair.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.fair.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.fair.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.fair.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        self.fair.try_grow(reservation, bytes).or_else(|refusal| {
            let has_no_way_out = !reservation.consumer().can_spill() || reservation.size() == 0;
            if !has_no_way_out || self.reserved().saturating_add(bytes) > self.overdrawn_bytes {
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
