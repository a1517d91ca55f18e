//! Starting and stopping the threads and coroutines of one run.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::task::{Context, Poll};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;

use super::{Feed, Inlet};
use crate::error::nonzero;
use crate::pool::{AbortSignal, Coroutine};
use crate::sync::{cores, spawn};
use crate::{Pool, Result};

const DEFAULT_MAX_BATCH: usize = 16_384;

/// How long a stopping run waits for the caller's iterator, which may be blocked for good.
const ITERATOR_GRACE: Duration = Duration::from_millis(200);

/// The settings that apply to a whole flow, wherever in the chain they are given.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub(crate) pool: Option<Pool>,
    pub(crate) workers: Option<usize>,
    pub(crate) batch_size: Option<usize>,
    pub(crate) read_ahead: Option<usize>,
    pub(crate) max_keys: Option<usize>,
    pub(crate) ordered: bool,
}

impl Settings {
    /// For flows that become one: ours win.
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            pool: self.pool.or(other.pool),
            workers: self.workers.or(other.workers),
            batch_size: self.batch_size.or(other.batch_size),
            read_ahead: self.read_ahead.or(other.read_ahead),
            max_keys: self.max_keys.or(other.max_keys),
            ordered: self.ordered || other.ordered,
        }
    }
}

type ThreadBody = Box<dyn FnOnce(&InIterator) + Send>;

/// Set by a thread while it is inside the caller's iterator, where a stopping run may leave it behind.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct InIterator(AtomicBool);

impl InIterator {
    #[inline]
    pub(crate) fn during<T>(&self, next: impl FnOnce() -> T) -> T {
        self.0.store(true, Ordering::Relaxed);
        let item = next();
        self.0.store(false, Ordering::Relaxed);
        item
    }
}

/// Everything that a run needs, collected and checked before any of it starts.
pub(crate) struct Plan {
    pub(crate) workers: usize,
    pub(crate) max_batch: usize,
    pub(crate) read_ahead: Option<usize>,
    pub(crate) max_keys: Option<usize>,
    pub(crate) ordered: bool,
    /// Threads promised by `concurrency`, on top of `workers`.
    pub(crate) extra_threads: usize,
    pool: Option<Pool>,
    coroutines: Vec<BoxFuture<'static, ()>>,
    local: Vec<BoxFuture<'static, ()>>,
    threads: Vec<(String, ThreadBody)>,
    halts: Vec<Box<dyn FnOnce() + Send>>,
}

impl Plan {
    pub(crate) fn new(settings: Settings) -> Result<Self> {
        let workers = settings.workers.or(settings.pool.as_ref().map(Pool::threads)).unwrap_or_else(cores);
        Ok(Self {
            workers: nonzero("workers", workers)?,
            max_batch: nonzero("batch_size", settings.batch_size.unwrap_or(DEFAULT_MAX_BATCH))?,
            read_ahead: settings.read_ahead.map(|batches| nonzero("read_ahead", batches)).transpose()?,
            max_keys: settings.max_keys,
            ordered: settings.ordered,
            extra_threads: 0,
            pool: settings.pool,
            coroutines: Vec::new(),
            local: Vec::new(),
            threads: Vec::new(),
            halts: Vec::new(),
        })
    }

    pub(crate) fn inlet<T: Send + 'static>(
        &mut self,
        capacity: Option<usize>,
        numbered: bool,
    ) -> (Feed<T>, Arc<Inlet<T>>) {
        let (feed, inlet) = Inlet::open(capacity, numbered);
        let halted = Arc::clone(&inlet);
        self.on_stop(move || halted.halt());
        (feed, inlet)
    }

    /// Registers what makes one of the plan's threads return.
    pub(crate) fn on_stop(&mut self, halt: impl FnOnce() + Send + 'static) {
        self.halts.push(Box::new(halt));
    }

    /// Adds work for the pool, which must not block on another part of the flow.
    pub(crate) fn coroutine(&mut self, work: impl Future<Output = ()> + Send + 'static) {
        self.coroutines.push(Box::pin(work));
    }

    /// Has the consumer, not the pool, poll the coroutines that `build` adds, so that they run in its async runtime.
    #[cfg(feature = "async")]
    pub(crate) fn on_consumer<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let pooled = self.coroutines.len();
        let built = build(self);
        self.local.extend(self.coroutines.drain(pooled..));
        built
    }

    /// Adds work that may block.
    pub(crate) fn thread(&mut self, name: String, work: impl FnOnce(&InIterator) + Send + 'static) {
        self.threads.push((name, Box::new(work)));
    }

    pub(crate) fn start(self) -> Result<Run> {
        let mut run = Run::default();
        run.halts = self.halts;
        run.local.extend(self.local);
        let threads = self.coroutines.len().min(self.workers.saturating_add(self.extra_threads));
        run.pool = match self.pool {
            None if threads > 0 => Some(Pool::new(threads)?),
            pool => pool,
        };
        for (name, work) in self.threads {
            let in_iterator = Arc::new(InIterator::default());
            let (running, finished) = mpsc::channel();
            let flag = Arc::clone(&in_iterator);
            let handle = spawn(name, move || {
                let _running = running;
                work(&flag);
            })?;
            run.threads.push(OwnThread { handle, finished, in_iterator });
        }
        for future in self.coroutines {
            match &run.pool {
                Some(pool) if !pool.is_serial() => run.pooled.push(pool.spawn(&run.abort, future)),
                _ => run.local.push(future),
            }
        }
        Ok(run)
    }
}

struct OwnThread {
    handle: JoinHandle<()>,
    /// Disconnects when the thread is done.
    finished: mpsc::Receiver<()>,
    in_iterator: Arc<InIterator>,
}

impl OwnThread {
    fn join(self, deadline: Instant) {
        let mut timeout = deadline.saturating_duration_since(Instant::now());
        while self.finished.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout) {
            if self.in_iterator.0.load(Ordering::Relaxed) {
                return;
            }
            timeout = ITERATOR_GRACE;
        }
        // Its body catches the caller's panics and sends them down the flow.
        let _ = self.handle.join();
    }
}

/// A running flow. Dropping it stops the flow and waits for the work in progress.
#[derive(Default)]
pub(crate) struct Run {
    halts: Vec<Box<dyn FnOnce() + Send>>,
    pooled: Vec<Arc<Coroutine>>,
    /// Polled by the consumer: async steps, and every coroutine if the pool is serial.
    local: FuturesUnordered<BoxFuture<'static, ()>>,
    threads: Vec<OwnThread>,
    abort: Arc<AbortSignal>,
    pool: Option<Pool>,
}

impl Run {
    /// Gives the local coroutines a turn on this thread.
    pub(crate) fn drive(&mut self, cx: &mut Context<'_>) {
        while let Poll::Ready(Some(())) = self.local.poll_next_unpin(cx) {}
    }

    pub(crate) fn has_lost_its_pool(&self, cx: &Context<'_>) -> bool {
        self.abort.is_raised(cx)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        // All are stopped before any is dropped, so that none mistakes another's going for the end of its input.
        self.pooled.iter().for_each(|coroutine| coroutine.stop());
        self.halts.drain(..).for_each(|halt| halt());
        self.pooled.iter().for_each(|coroutine| coroutine.join());
        self.local.clear();
        let deadline = Instant::now() + ITERATOR_GRACE;
        self.threads.drain(..).for_each(|thread| thread.join(deadline));
    }
}
