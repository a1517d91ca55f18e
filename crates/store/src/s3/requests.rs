//! Running requests from threads that block.

use std::io;
use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, channel};

use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;

use super::transport::{Refusal, access_refused};

/// Requests have threads of their own, since those of a query wait for them without yielding.
static THREADS: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().thread_name("chunkmill-s3").enable_all().build());

pub fn threads() -> io::Result<&'static Runtime> {
    THREADS.as_ref().map_err(|cause| io::Error::new(cause.kind(), cause.to_string()))
}

/// Keeps what the user can act on, of a message that may hold a whole response.
pub fn explain(error: object_store::Error) -> io::Error {
    use object_store::Error::{NotFound, PermissionDenied, Precondition, Unauthenticated};
    let first: &(dyn std::error::Error + 'static) = &error;
    let mut causes = std::iter::successors(Some(first), |&error| error.source());
    let refused = |refusal: &Refusal| io::Error::new(refusal.kind, refusal.message.clone());
    match (&error, causes.find_map(|cause| cause.downcast_ref())) {
        (_, Some(refusal)) => refused(refusal),
        (NotFound { .. }, _) => io::Error::new(io::ErrorKind::NotFound, "there is no such object"),
        (Precondition { .. }, _) => chunkmill_scan::changed_while_read(),
        (PermissionDenied { .. } | Unauthenticated { .. }, _) => refused(&access_refused(None)),
        _ => io::Error::other(error.to_string()),
    }
}

/// Requests under way. Dropping it abandons them.
pub struct Pending<T> {
    outcome: Receiver<T>,
    task: AbortHandle,
}

impl<T: Send + 'static> Pending<T> {
    pub fn start(requests: impl Future<Output = T> + Send + 'static) -> io::Result<Self> {
        let (sender, outcome) = channel();
        let task = threads()?.spawn(async move { drop(sender.send(requests.await)) }).abort_handle();
        Ok(Self { outcome, task })
    }

    pub fn wait(self) -> io::Result<T> {
        self.outcome.recv().map_err(|_| io::Error::other("the request stopped on an internal error"))
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Blocks until the requests are answered.
pub fn wait<T: Send + 'static>(
    requests: impl Future<Output = object_store::Result<T>> + Send + 'static,
) -> io::Result<T> {
    Pending::start(requests)?.wait()?.map_err(explain)
}
