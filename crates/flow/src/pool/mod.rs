//! A fixed set of threads behind a bounded priority queue.

mod coroutine;
mod queue;
mod task;

use std::fmt;
use std::io::Write;
use std::sync::Arc;
use std::thread::{self, JoinHandle, ThreadId};

use futures::channel::oneshot;
use futures::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};

pub(crate) use self::coroutine::{AbortSignal, Coroutine};
pub use self::queue::Counters;
use self::queue::{Handler, Job, Queue, State, Ticket};
pub use self::task::{Task, as_completed};
use crate::error::{catch, nonzero};
use crate::sync::{cores, spawn};
use crate::{BoxError, Error, Result};

/// A fixed number of named threads that run tasks and [flows](crate::Flow::pool).
///
/// Clones share the threads. Dropping the last clone runs what is queued and then ends them.
///
/// ```
/// # use chunkmill_flow::Pool;
/// let pool = Pool::builder().name("fetch").threads(4).queue(16).build()?;
/// let answer = pool.submit(|| 6 * 7)?;
/// assert_eq!(answer.wait()?, 42);
/// pool.shutdown()?;
/// # Ok::<(), chunkmill_flow::Error>(())
/// ```
#[derive(Clone)]
pub struct Pool {
    threads: Arc<Threads>,
    priority: i64,
}

/// Why [`Pool::try_submit`] refused a task, with the task.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum TrySubmitError<F> {
    /// The queue has no room.
    #[error("the pool's queue is full")]
    Full(F),
    /// The pool takes no more work.
    #[error("{}", Error::ShutDown)]
    ShutDown(F),
}

impl<F> fmt::Debug for TrySubmitError<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The settings of a [`Pool`].
#[must_use]
pub struct PoolBuilder {
    name: String,
    threads: usize,
    queue: usize,
    handler: Option<Handler>,
}

impl PoolBuilder {
    /// Names the threads `name-0`, `name-1` and so on. The default is `flow`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// The number of threads, by default one for each core.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// How many tasks may wait for a thread, by default 1,024.
    pub fn queue(mut self, tasks: usize) -> Self {
        self.queue = tasks;
        self
    }

    /// Receives the errors and panics that no [`Task`] handle will see.
    /// Without a handler, [`Pool::shutdown`] returns the first of them.
    pub fn on_error(mut self, handler: impl Fn(Error) + Send + Sync + 'static) -> Self {
        self.handler = Some(Box::new(handler));
        self
    }

    /// Starts the threads. Zero threads, or a queue of zero, is an error.
    pub fn build(self) -> Result<Pool> {
        let count = nonzero("a pool's number of threads", self.threads)?;
        let mut threads = Threads::new(Queue::new(nonzero("a pool's queue", self.queue)?, self.handler));
        for index in 0..count {
            let queue = Arc::clone(&threads.queue);
            let handle = spawn(format!("{}-{index}", self.name), move || queue.serve())?;
            threads.ids.push(handle.thread().id());
            threads.handles.lock().push(handle);
        }
        Ok(Pool { threads: Arc::new(threads), priority: 0 })
    }

    /// Builds a [serial](Pool::serial) pool with this error handler.
    pub fn build_serial(self) -> Pool {
        Pool { threads: Arc::new(Threads::new(Queue::new(1, self.handler))), priority: 0 }
    }
}

impl Pool {
    /// A pool of `threads` threads with the default settings.
    pub fn new(threads: usize) -> Result<Self> {
        Self::builder().threads(threads).build()
    }

    /// Starts from the default settings.
    pub fn builder() -> PoolBuilder {
        PoolBuilder { name: "flow".into(), threads: cores(), queue: 1024, handler: None }
    }

    /// A pool without threads, for debugging: a task runs inside `submit`, and a flow's steps on its consumer's thread.
    pub fn serial() -> Self {
        Self::builder().build_serial()
    }

    /// How many tasks can run at once: 1 for a serial pool.
    pub fn threads(&self) -> usize {
        self.threads.ids.len().max(1)
    }

    pub(crate) fn is_serial(&self) -> bool {
        self.threads.ids.is_empty()
    }

    pub(crate) fn includes_current_thread(&self) -> bool {
        self.threads.include_current()
    }

    /// Starts one of a flow's workers.
    pub(crate) fn spawn(&self, abort: &Arc<AbortSignal>, future: BoxFuture<'static, ()>) -> Arc<Coroutine> {
        Coroutine::start(&self.threads.queue, self.priority, abort, future)
    }

    /// The same pool, with a priority for the tasks and flows that are given to the returned clone.
    /// Higher goes first, equals go in order, and the default is 0. Running work is not interrupted.
    #[must_use]
    pub fn with_priority(&self, priority: i64) -> Self {
        Self { threads: Arc::clone(&self.threads), priority }
    }

    /// Queues a task, blocking while the queue is full. Fails only once the pool is shut down.
    ///
    /// One of the pool's own threads does not wait for room, which might never come: it runs the task itself.
    pub fn submit<T: Send + 'static>(&self, task: impl FnOnce() -> T + Send + 'static) -> Result<Task<T>> {
        Ok(self.start(self.wait_for_room()?, task))
    }

    /// Queues a task if there is room, and otherwise gives it back.
    pub fn try_submit<T, F>(&self, task: F) -> Result<Task<T>, TrySubmitError<F>>
    where
        T: Send + 'static,
        F: FnOnce() -> T + Send + 'static,
    {
        let queue = &self.threads.queue;
        let state = queue.state();
        if state.closed {
            Err(TrySubmitError::ShutDown(task))
        } else if queue.is_full(&state) {
            Err(TrySubmitError::Full(task))
        } else {
            Ok(self.start(state, task))
        }
    }

    /// Like [`submit`](Self::submit), without a handle: an error or panic goes to [`PoolBuilder::on_error`].
    pub fn execute<E: Into<BoxError>>(
        &self,
        task: impl FnOnce() -> Result<(), E> + Send + 'static,
    ) -> Result<()> {
        self.enqueue(self.wait_for_room()?, move |queue| {
            let outcome = catch(|| task().map_err(Error::failed));
            queue.count_finished(outcome.is_err());
            outcome.unwrap_or_else(|error| queue.report(error));
        });
        Ok(())
    }

    /// A snapshot of the counters.
    pub fn counters(&self) -> Counters {
        self.threads.queue.state().counters
    }

    /// Blocks until no task is queued or running. A task must not call this on its own pool.
    pub fn wait_idle(&self) {
        self.threads.queue.wait_until_settled();
    }

    /// Refuses new work, runs the queued tasks and ends the threads. Unfinished flows fail with [`Error::ShutDown`].
    ///
    /// Returns the first error that went to neither a handle nor a handler.
    pub fn shutdown(&self) -> Result<()> {
        self.threads.shutdown()
    }

    /// Like [`shutdown`](Self::shutdown), but cancels the queued tasks. Running ones are awaited.
    pub fn shutdown_now(&self) -> Result<()> {
        let queue = &self.threads.queue;
        queue.close();
        for ticket in queue.queued_tasks() {
            queue.cancel(ticket);
        }
        self.shutdown()
    }

    fn wait_for_room(&self) -> Result<MutexGuard<'_, State>> {
        let queue = &self.threads.queue;
        let state = if self.threads.include_current() { queue.state() } else { queue.wait_for_room() };
        if state.closed { Err(Error::ShutDown) } else { Ok(state) }
    }

    fn start<T: Send + 'static>(
        &self,
        state: MutexGuard<'_, State>,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Task<T> {
        let (sender, outcome) = oneshot::channel();
        let ticket = self.enqueue(state, move |queue| {
            let outcome = catch(|| Ok(task()));
            queue.count_finished(outcome.is_err());
            if let Err(Err(error)) = sender.send(outcome) {
                queue.report(error);
            }
        });
        Task { outcome, queue: Arc::clone(&self.threads.queue), ticket }
    }

    fn enqueue(
        &self,
        state: MutexGuard<'_, State>,
        task: impl FnOnce(&Queue) + Send + 'static,
    ) -> Option<Ticket> {
        let (queue, job) = (&self.threads.queue, Job::Task(Box::new(task)));
        if self.is_serial() || queue.is_full(&state) {
            queue.run_now(state, job);
            return None;
        }
        Some(queue.push(state, self.priority, job))
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("threads", &self.threads()).field("counters", &self.counters()).finish()
    }
}

struct Threads {
    queue: Arc<Queue>,
    ids: Vec<ThreadId>,
    handles: Mutex<Vec<JoinHandle<()>>>,
}

impl Threads {
    fn new(queue: Queue) -> Self {
        Self { queue: Arc::new(queue), ids: Vec::new(), handles: Mutex::default() }
    }

    fn include_current(&self) -> bool {
        self.ids.contains(&thread::current().id())
    }

    fn shutdown(&self) -> Result<()> {
        self.queue.close();
        // A thread cannot wait for itself; the pool's threads then end on their own once the queue is drained.
        if !self.include_current() {
            for handle in self.handles.lock().drain(..) {
                handle.join().map_err(Error::panicked)?;
            }
        }
        self.queue.state().unclaimed.take().map_or(Ok(()), Err)
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        if let Err(error) = self.shutdown() {
            // There is no caller left to return it to.
            let _ = writeln!(std::io::stderr(), "a task failed in a pool that has no error handler: {error}");
        }
    }
}
