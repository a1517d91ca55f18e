//! Starting and stopping the threads and coroutines of one run.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::task::{Context, Poll};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;

#[cfg(feature = "async")]
use super::runtime::Runtime;
use super::{Feed, Inlet, Width};
use crate::error::nonzero;
use crate::pool::{AbortSignal, Coroutine};
use crate::sync::{block_until, cores, spawn};
use crate::{Error, Pool, Result};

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
pub(crate) struct Plan<'a> {
    /// That of the stages that are given none.
    pub(crate) width: Width,
    pub(crate) read_ahead: Option<usize>,
    pub(crate) max_keys: Option<usize>,
    pub(crate) ordered: bool,
    /// The most threads that a pool of the flow's own can use.
    pool_threads: usize,
    pool: Option<Pool>,
    coroutines: Vec<BoxFuture<'a, ()>>,
    /// Those that poll the caller's futures.
    asynchronous: Vec<BoxFuture<'a, ()>>,
    #[cfg(feature = "async")]
    runtime: Runtime,
    threads: Vec<(String, ThreadBody)>,
    halts: Vec<Box<dyn FnOnce() + Send + 'a>>,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(settings: Settings) -> Result<Self> {
        let workers = settings.workers.or(settings.pool.as_ref().map(Pool::threads)).unwrap_or_else(cores);
        Ok(Self {
            width: Width {
                lanes: nonzero("workers", workers)?,
                max_batch: nonzero("batch_size", settings.batch_size.unwrap_or(DEFAULT_MAX_BATCH))?,
            },
            read_ahead: settings.read_ahead.map(|batches| nonzero("read_ahead", batches)).transpose()?,
            max_keys: settings.max_keys,
            ordered: settings.ordered,
            pool_threads: workers,
            pool: settings.pool,
            coroutines: Vec::new(),
            asynchronous: Vec::new(),
            #[cfg(feature = "async")]
            runtime: Runtime::current(),
            threads: Vec::new(),
            halts: Vec::new(),
        })
    }

    /// Promises threads to lanes that may block.
    pub(crate) fn add_threads(&mut self, threads: usize) {
        self.pool_threads = self.pool_threads.saturating_add(threads);
    }

    #[cfg(feature = "async")]
    pub(crate) fn remove_threads(&mut self, threads: usize) {
        self.pool_threads -= threads;
    }

    pub(crate) fn inlet<T: Send + 'a>(
        &mut self,
        capacity: Option<usize>,
        numbered: bool,
    ) -> (Feed<T>, Arc<Inlet<T>>) {
        let (feed, inlet) = Inlet::open(capacity, numbered);
        self.halt_on_stop(&inlet);
        (feed, inlet)
    }

    pub(crate) fn halt_on_stop<T: Send + 'a>(&mut self, inlet: &Arc<Inlet<T>>) {
        let inlet = Arc::clone(inlet);
        self.on_stop(move || inlet.halt());
    }

    /// Registers what makes one of the plan's threads return.
    pub(crate) fn on_stop(&mut self, halt: impl FnOnce() + Send + 'a) {
        self.halts.push(Box::new(halt));
    }

    /// Adds work for the pool, which must not block on another part of the flow.
    pub(crate) fn coroutine(&mut self, work: impl Future<Output = ()> + Send + 'a) {
        self.coroutines.push(Box::pin(work));
    }

    /// Has the coroutines that `build` adds polled inside the consumer's async runtime, and on a thread of their
    /// own, where neither a busy consumer nor a slow step can hold them up.
    #[cfg(feature = "async")]
    pub(crate) fn asynchronously<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let pooled = self.coroutines.len();
        let built = build(self);
        self.asynchronous.extend(self.coroutines.drain(pooled..).map(|work| self.runtime.enter(work)));
        built
    }

    /// Adds work that may block. It borrows nothing, since it may be left behind.
    pub(crate) fn thread(&mut self, name: String, work: impl FnOnce(&InIterator) + Send + 'static) {
        self.threads.push((name, Box::new(work)));
    }

    /// The run must be dropped, not leaked, before `'a` ends.
    pub(crate) fn start(self) -> Result<Run<'a>> {
        let mut run = Run::default();
        run.halts = self.halts;
        let threads = self.coroutines.len().min(self.pool_threads);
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
        if !self.asynchronous.is_empty() {
            let pool = Pool::builder().name("flow-async").threads(1).build()?;
            self.asynchronous.into_iter().for_each(|work| run.spawn(&pool, work));
            run.async_pool = Some(pool);
            #[cfg(feature = "async")]
            {
                run.runtime = self.runtime;
            }
        }
        match run.pool.clone().filter(|pool| !pool.is_serial()) {
            Some(pool) => self.coroutines.into_iter().for_each(|work| run.spawn(&pool, work)),
            None => run.local.extend(self.coroutines),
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
pub(crate) struct Run<'a> {
    halts: Vec<Box<dyn FnOnce() + Send + 'a>>,
    pooled: Vec<Arc<Coroutine>>,
    /// Polled by the consumer, if the pool is serial.
    local: FuturesUnordered<BoxFuture<'a, ()>>,
    threads: Vec<OwnThread>,
    abort: Arc<AbortSignal>,
    pool: Option<Pool>,
    async_pool: Option<Pool>,
    #[cfg(feature = "async")]
    runtime: Runtime,
}

impl<'a> Run<'a> {
    #[allow(unsafe_code, reason = "a pool outlives the data that one flow borrows, as in a thread scope")]
    fn spawn(&mut self, pool: &Pool, work: BoxFuture<'a, ()>) {
        // SAFETY: only the lifetime changes. Dropping this run waits until `work` is not being polled, and drops
        // it. A run that borrows is always dropped within `'a`: it lives on the stack of `Flow::with_items`, which
        // only lends it out. `Items`, which a caller could leak, exists only for `'static`.
        let work = unsafe { std::mem::transmute::<BoxFuture<'a, ()>, BoxFuture<'static, ()>>(work) };
        self.pooled.push(pool.spawn(&self.abort, work));
    }

    /// Gives the local coroutines a turn on this thread, and says whether the pool will still run the others.
    pub(crate) fn drive(&mut self, cx: &mut Context<'_>) -> bool {
        while let Poll::Ready(Some(())) = self.local.poll_next_unpin(cx) {}
        !self.abort.is_raised(cx)
    }

    /// Blocks this thread until `poll` is ready, unless the flow needs this thread to get there.
    pub(crate) fn block_until<T>(
        &mut self,
        deadline: Option<Instant>,
        mut poll: impl FnMut(&mut Self, &mut Context<'_>) -> Poll<T>,
    ) -> Result<Option<T>> {
        if self.pool.as_ref().is_some_and(Pool::includes_current_thread) {
            return Err(Error::Invalid(
                "a flow cannot be consumed on a thread of its own pool; give it another pool, or none".into(),
            ));
        }
        #[cfg(feature = "async")]
        if let Some(watch) = self.runtime.watch() {
            return watch.block_until(deadline, poll_fn(|cx| poll(self, cx)));
        }
        Ok(block_until(deadline, poll_fn(|cx| poll(self, cx))))
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        // All are stopped before any is dropped, so that none mistakes another's going for the end of its input.
        self.pooled.iter().for_each(|coroutine| coroutine.stop());
        let halts = std::mem::take(&mut self.halts);
        // Should one of the caller's destructors panic, no coroutine may be left on a pool.
        let halted = catch_unwind(AssertUnwindSafe(|| halts.into_iter().for_each(|halt| halt())));
        drop(self.pooled.iter().map(|coroutine| coroutine.join()).collect::<Vec<_>>());
        self.local.clear();
        let deadline = Instant::now() + ITERATOR_GRACE;
        self.threads.drain(..).for_each(|thread| thread.join(deadline));
        halted.unwrap_or_else(|panic| resume_unwind(panic));
    }
}
