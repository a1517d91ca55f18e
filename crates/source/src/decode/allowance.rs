//! The memory and the disk that a scan's decoders share.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use chunkmill_exec::Scratch;
use chunkmill_scan::Shortage;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};

/// The budget's slack has room for this much on each thread, which is the window of `xz` and of `zstd -19`.
const UNCOUNTED_BYTES: usize = 8 << 20;

#[derive(Debug)]
pub struct Allowance {
    pub scratch: Scratch,
    limit: usize,
    held: AtomicUsize,
    /// A decoder cannot spill, so it is never refused by the pool. It leaves less for those who can.
    reservation: MemoryReservation,
}

/// Memory that one decoder holds, until this is dropped.
#[derive(Debug)]
pub struct Held {
    allowance: Arc<Allowance>,
    bytes: usize,
}

impl Allowance {
    pub fn new(limit: usize, pool: &Arc<dyn MemoryPool>, scratch: &Scratch) -> Arc<Self> {
        let reservation = MemoryConsumer::new("decoders").register(pool);
        Arc::new(Self { scratch: scratch.clone(), limit, held: AtomicUsize::new(0), reservation })
    }

    /// How many of `threads` can each hold `bytes`.
    pub fn threads(&self, threads: usize, bytes: u64) -> usize {
        if bytes <= UNCOUNTED_BYTES as u64 {
            threads
        } else {
            ((self.limit as u64 / bytes) as usize).clamp(1, threads)
        }
    }

    pub fn hold(self: &Arc<Self>, what: &'static str, bytes: u64) -> io::Result<Held> {
        let counted = usize::try_from(bytes).unwrap_or(usize::MAX);
        let counted = if counted <= UNCOUNTED_BYTES { 0 } else { counted };
        let more = |held: usize| held.checked_add(counted).filter(|&all| all <= self.limit);
        self.held.fetch_update(Relaxed, Relaxed, more).map_err(|_| Shortage { what, bytes })?;
        self.reservation.grow(counted);
        Ok(Held { allowance: self.clone(), bytes: counted })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.allowance.reservation.shrink(self.bytes);
        self.allowance.held.fetch_sub(self.bytes, Relaxed);
    }
}
