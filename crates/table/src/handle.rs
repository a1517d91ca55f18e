//! Following and cancelling one query.

use std::fmt;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use chunkmill_exec::{Progress, Watch};
use datafusion::arrow::datatypes::SchemaRef;
use parking_lot::{Condvar, Mutex};

use crate::stack::STACK_BYTES;
use crate::{Error, ErrorKind, Result};

/// How long a drop waits for cancelled work. Only a call that is blocked, as on a pipe, takes longer.
const PATIENCE: Duration = Duration::from_secs(5);

/// Follows and cancels one run of a query, from any thread. Dropping it does nothing.
#[derive(Clone)]
pub struct QueryHandle {
    pub(crate) watch: Watch,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    schema: Mutex<Option<SchemaRef>>,
    is_finished: Mutex<bool>,
    finished: Condvar,
}

impl QueryHandle {
    pub(crate) fn new(watch: Watch) -> Self {
        Self { watch, state: Arc::default() }
    }

    pub(crate) fn set_schema(&self, schema: SchemaRef) {
        *self.state.schema.lock() = Some(schema);
    }

    /// The query's columns, once it is planned. They change if it starts again with wider types, which it never does
    /// after it has finished or given a batch.
    pub fn schema(&self) -> Option<SchemaRef> {
        self.state.schema.lock().clone()
    }

    /// How far the query has read.
    pub fn progress(&self) -> Progress {
        self.watch.progress()
    }

    /// What is no error but may be unexpected, such as a column kept as text by one odd value: the first ten.
    pub fn notes(&self) -> Vec<String> {
        self.watch.notes()
    }

    /// How many more notes there were.
    pub fn cut_notes(&self) -> usize {
        self.watch.cut_notes()
    }

    /// Ends the query with [`Error::Interrupted`], without waiting. The session and its other queries go on.
    pub fn cancel(&self) {
        self.watch.cancel();
    }

    /// Whether the query has ended, in whatever way.
    pub fn is_finished(&self) -> bool {
        *self.state.is_finished.lock()
    }

    /// Waits at most `timeout` for the query to end, and says whether it has.
    #[must_use]
    pub fn wait_timeout(&self, timeout: Duration) -> bool {
        let mut is_finished = self.state.is_finished.lock();
        self.state.finished.wait_while_for(&mut is_finished, |is_finished| !*is_finished, timeout);
        *is_finished
    }
}

impl fmt::Debug for QueryHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("QueryHandle");
        fields.field("progress", &self.progress()).field("is_finished", &self.is_finished()).finish()
    }
}

/// Marks the query as finished when it is dropped, so also after a panic.
struct Finish(QueryHandle);

impl Drop for Finish {
    fn drop(&mut self) {
        *self.0.state.is_finished.lock() = true;
        self.0.state.finished.notify_all();
    }
}

/// Work on a thread of its own, from [`Query::start`](crate::Query::start) or its like. Dropping it cancels the work.
#[derive(Debug)]
#[must_use = "the work is cancelled when this is dropped"]
pub struct Running<T> {
    handle: QueryHandle,
    thread: Option<std::io::Result<JoinHandle<Result<T>>>>,
}

impl<T: Send + 'static> Running<T> {
    pub(crate) fn spawn(handle: QueryHandle, work: impl FnOnce() -> Result<T> + Send + 'static) -> Self {
        let finish = Finish(handle.clone());
        let run = move || {
            let _finish = finish;
            work()
        };
        let thread = thread::Builder::new().name("chunkmill-run".into()).stack_size(STACK_BYTES).spawn(run);
        Self { handle, thread: Some(thread) }
    }

    /// The schema, progress and notes of the work, and the ways to cancel it or to wait with a timeout.
    pub fn handle(&self) -> &QueryHandle {
        &self.handle
    }

    /// Waits for the result. If the work panicked, so does this.
    pub fn wait(mut self) -> Result<T> {
        self.join().expect("only this and a drop take the thread")
    }

    /// The result, the first time.
    pub(crate) fn join(&mut self) -> Option<Result<T>> {
        Some(match self.thread.take()? {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(cause) => Err(Error::query(ErrorKind::Internal, format!("cannot start a thread: {cause}"))),
        })
    }
}

impl<T> Drop for Running<T> {
    fn drop(&mut self) {
        let Some(Ok(thread)) = self.thread.take() else { return };
        self.handle.cancel();
        // An async caller must not be blocked.
        if tokio::runtime::Handle::try_current().is_err() && self.handle.wait_timeout(PATIENCE) {
            _ = thread.join();
        }
    }
}
