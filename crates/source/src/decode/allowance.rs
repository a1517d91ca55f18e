//! The memory and the disk that a scan's decoders share.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use chunkmill_exec::Scratch;
use chunkmill_scan::Shortage;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};

/// The budget's slack has room for this much on each thread, which is the window of `xz` and of `zstd -19`.
const UNCOUNTED_BYTES: usize = 8 << 20;

/// Sorts and merges hold dozens of batches, so one takes no more than this fraction of a thread's share.
const BATCH_FRACTION: usize = 96;
/// A batch of this size still fits in the processor's caches.
const LARGEST_BATCH_BYTES: usize = 4 << 20;

#[derive(Debug)]
pub struct Allowance {
    pub scratch: Scratch,
    limit: usize,
    /// How many threads may decode at once.
    sharers: usize,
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
    pub fn new(limit: usize, sharers: usize, pool: &Arc<dyn MemoryPool>, scratch: &Scratch) -> Arc<Self> {
        let reservation = MemoryConsumer::new("decoders").register(pool);
        Arc::new(Self { scratch: scratch.clone(), limit, sharers, held: AtomicUsize::new(0), reservation })
    }

    /// How many of `threads` can each hold `bytes`.
    pub fn threads(&self, threads: usize, bytes: u64) -> usize {
        if bytes <= UNCOUNTED_BYTES as u64 {
            threads
        } else {
            ((self.limit as u64 / bytes) as usize).clamp(1, threads)
        }
    }

    /// What one thread's decoders should keep within.
    pub fn share(&self) -> usize {
        self.limit / self.sharers
    }

    /// The size that a batch should have.
    pub fn batch_bytes(&self) -> usize {
        (self.share() / BATCH_FRACTION).min(LARGEST_BATCH_BYTES)
    }

    /// Memory for a decoder that a thread has only one of.
    pub fn hold(self: &Arc<Self>, what: &'static str, bytes: u64) -> io::Result<Held> {
        self.count(what, if bytes <= UNCOUNTED_BYTES as u64 { 0 } else { bytes })
    }

    /// Memory that counts however little it is.
    pub fn count(self: &Arc<Self>, what: &'static str, bytes: u64) -> io::Result<Held> {
        let counted = usize::try_from(bytes).unwrap_or(usize::MAX);
        let more = |held: usize| held.checked_add(counted).filter(|&all| all <= self.limit);
        let shortage = |held: usize| Shortage { what, bytes: bytes.saturating_add(held as u64) };
        self.held.fetch_update(Relaxed, Relaxed, more).map_err(shortage)?;
        self.reservation.grow(counted);
        Ok(Held { allowance: self.clone(), bytes: counted })
    }
}

impl Held {
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.allowance.reservation.shrink(self.bytes);
        self.allowance.held.fetch_sub(self.bytes, Relaxed);
    }
}
