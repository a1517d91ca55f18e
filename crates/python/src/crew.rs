//! The processes that work for one function, within the memory limit.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chunkmill_table::external::Watch;
use chunkmill_table::{Error, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use parking_lot::{Condvar, Mutex};

use crate::function::{Cause, Failure, Function, Reply};
use crate::process::{Answer, Pool, Process};

/// A call of this length makes its own cost small, and leaves little running ahead or to wait for at the end.
const CALL_SECONDS: f64 = 0.04;
/// The first calls have one row, and none has more than this many times the rows of the last.
const GROWTH: usize = 4;
/// How long a call that is no longer wanted may go on, which is cheaper than starting another interpreter.
const GRACE: Duration = Duration::from_millis(150);
const PATIENCE: Duration = Duration::from_millis(25);
/// What an interpreter with pyarrow is taken to need until one has been measured.
const FIRST_BYTES: u64 = 80_000_000;
/// The pool is the part of the limit that is left after slack for what it does not count. A worker's memory is measured
/// and needs less slack, so only this share of it is reserved.
const RESERVED_PERCENT: u64 = 75;

/// Where a function's processes come from, and what they may take.
#[derive(Clone)]
pub struct Host {
    pub pool: Arc<Pool>,
    pub memory: Arc<dyn MemoryPool>,
    pub threads: usize,
    pub watch: Watch,
}

pub(crate) struct Crew {
    pub function: Arc<Function>,
    pub host: Host,
    state: Mutex<State>,
    has_changed: Condvar,
}

struct State {
    free: Vec<Hand>,
    hired: usize,
    /// The most memory that one has had.
    bytes: u64,
    portion: usize,
}

/// One process, with its memory.
pub(crate) struct Hand {
    process: Process,
    memory: MemoryReservation,
}

impl std::fmt::Debug for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Host").field("threads", &self.threads).finish_non_exhaustive()
    }
}

fn reserved(bytes: u64) -> usize {
    (bytes * RESERVED_PERCENT / 100) as usize
}

impl Crew {
    pub fn new(function: Arc<Function>, host: Host) -> Self {
        let state = State { free: Vec::new(), hired: 0, bytes: FIRST_BYTES, portion: 1 };
        Self { function, host, state: Mutex::new(state), has_changed: Condvar::new() }
    }

    /// How many calls may run at once.
    pub fn size(&self) -> usize {
        self.function.workers.unwrap_or(self.host.threads).max(1)
    }

    /// How many rows take about as long as a call should.
    pub fn portion(&self) -> usize {
        self.state.lock().portion
    }

    /// Waits for a free process, or starts one if there is room.
    pub fn hire(&self) -> Result<Hand> {
        let mut state = self.state.lock();
        loop {
            self.host.watch.check()?;
            if let Some(hand) = state.free.pop() {
                return Ok(hand);
            }
            let (pool, wanted) = (&self.host.memory, reserved(state.bytes));
            let has_room = !matches!(pool.memory_limit(), MemoryLimit::Finite(limit) if pool.reserved() + wanted > limit);
            if state.hired == 0 || state.hired < self.size() && has_room {
                let memory = MemoryConsumer::new("Python").register(pool);
                memory.grow(wanted);
                let process =
                    self.host.pool.take(&self.function).map_err(|cause| Error::Other(cause.into()))?;
                state.hired += 1;
                return Ok(Hand { process, memory });
            }
            self.has_changed.wait_for(&mut state, PATIENCE);
        }
    }

    /// Has `hand` work on `count` rows, of which the first is the function's row `first`.
    pub fn call(
        &self,
        mut hand: Hand,
        rows: &[u8],
        (first, count): (u64, usize),
        emit: &mut dyn FnMut(Reply),
    ) {
        let failed = |cause, row: Option<u64>, pickle| {
            let (first, rows) = row.map_or((first, count as u64), |row| (first + row, 1));
            Reply::Failed(
                Failure { function: self.function.name.clone(), cause, first, rows, location: None, pickle }
                    .into(),
            )
        };
        let (Hand { process, memory }, mut cancelled) = (&mut hand, None);
        let mut look = |bytes: u64| {
            if self.host.watch.check().is_err()
                && cancelled.get_or_insert_with(Instant::now).elapsed() > GRACE
            {
                return Err(io::Error::from(io::ErrorKind::ConnectionAborted));
            }
            memory
                .try_resize(reserved(bytes.max(FIRST_BYTES / 2)))
                .map_err(|_| io::ErrorKind::OutOfMemory.into())
        };
        let mut line = process.line(&mut look);
        let outcome = line.call(&self.function, rows).and_then(|()| {
            loop {
                match line.answer()? {
                    (Answer::Rows, rows) => emit(Reply::Rows(rows)),
                    (Answer::Failed { row, is_fatal }, pickle) => {
                        emit(failed(if is_fatal { Cause::Raised } else { Cause::Passed }, row, pickle));
                    }
                    (Answer::Done { seconds }, _) => break Ok(seconds),
                }
            }
        });
        let cause = match &outcome {
            Err(error) if error.kind() == io::ErrorKind::OutOfMemory => {
                let others = self.host.memory.reserved() - hand.memory.size();
                Some(Cause::Memory(hand.process.bytes + others as u64 * 100 / RESERVED_PERCENT))
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => None,
            Err(error) => Some(Cause::Died(hand.process.ending().unwrap_or_else(|| error.to_string()))),
            Ok(_) => None,
        };
        let mut state = self.state.lock();
        state.bytes = state.bytes.max(hand.process.bytes);
        match outcome {
            Ok(seconds) => {
                let fitting = (count as f64 * CALL_SECONDS / seconds.max(1e-9)) as usize;
                state.portion = fitting.clamp(1, state.portion.max(count.saturating_mul(GROWTH)));
                state.free.push(hand);
            }
            Err(_) => {
                drop(hand);
                state.hired -= 1;
            }
        }
        drop(state);
        self.has_changed.notify_one();
        cause.into_iter().for_each(|cause| emit(failed(cause, None, Vec::new())));
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.state.get_mut().free.drain(..).for_each(|hand| self.host.pool.give_back(hand.process));
    }
}
