//! The handle to a submitted task.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures::channel::oneshot;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::queue::{Queue, Ticket};
use crate::sync::{block_on, block_until};
use crate::{Error, Result};

/// The outcome, now or later, of [`Pool::submit`](crate::Pool::submit). Wait for it, or `.await` it on any runtime.
///
/// Dropping the handle lets the task run on; if it panics, the pool's error handler is told.
pub struct Task<T> {
    pub(super) outcome: oneshot::Receiver<Result<T>>,
    pub(super) queue: Arc<Queue>,
    /// `None` for a task that ran on the submitting thread.
    pub(super) ticket: Option<Ticket>,
}

impl<T> Task<T> {
    /// Blocks until the task has run. Its panic is [`Error::Panicked`].
    pub fn wait(self) -> Result<T> {
        block_on(self)
    }

    /// Like [`wait`](Self::wait), but gives the handle back as `Err` when the time is up. The task runs on.
    pub fn wait_timeout(mut self, timeout: Duration) -> Result<Result<T>, Self> {
        block_until(Instant::now().checked_add(timeout), &mut self).ok_or(self)
    }

    /// Takes the task out of the queue, so that its outcome is [`Error::Cancelled`].
    /// Returns `false`, and changes nothing, if it has already started.
    pub fn cancel(&self) -> bool {
        self.ticket.is_some_and(|ticket| self.queue.cancel(ticket))
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        self.outcome.poll_unpin(cx).map(|sent| sent.unwrap_or(Err(Error::Cancelled)))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.outcome.close();
        if let Ok(Some(Err(error))) = self.outcome.try_recv() {
            self.queue.report(error);
        }
    }
}

impl<T> fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").finish_non_exhaustive()
    }
}

/// Merges handles: yields each task's index in `tasks` and its outcome, in the order they finish.
///
/// ```
/// # use chunkmill_flow::{Pool, as_completed};
/// let pool = Pool::new(2)?;
/// let tasks = [pool.submit(|| 10)?, pool.submit(|| 11)?];
/// for (index, outcome) in as_completed(tasks) {
///     assert_eq!(outcome?, 10 + index);
/// }
/// # Ok::<(), chunkmill_flow::Error>(())
/// ```
pub fn as_completed<T>(tasks: impl IntoIterator<Item = Task<T>>) -> impl Iterator<Item = (usize, Result<T>)> {
    let mut pending: FuturesUnordered<_> = tasks
        .into_iter()
        .enumerate()
        .map(|(index, task)| task.map(move |outcome| (index, outcome)))
        .collect();
    std::iter::from_fn(move || block_on(pending.next()))
}
