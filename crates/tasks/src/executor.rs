use std::pin::Pin;

use chunkmill_flow::Pool;

use crate::BoxError;

/// Resolves when submitted work has run, or to the reason that it will not.
pub type Completion = Pin<Box<dyn Future<Output = Result<(), BoxError>> + Send>>;

/// Something that runs jobs, such as a [`Pool`].
pub trait Executor {
    /// Starts or queues `work`. Dropping the future must not cancel it: the receive loop fires and forgets.
    /// Work that is dropped without being run counts as a failed job.
    fn submit(&self, work: Box<dyn FnOnce() + Send>) -> Completion;

    /// How many jobs run at once, from which the default length of the queue follows.
    fn concurrency(&self) -> usize;
}

impl Executor for Pool {
    fn submit(&self, work: Box<dyn FnOnce() + Send>) -> Completion {
        let task = Pool::submit(self, work);
        Box::pin(async { Ok(task?.await?) })
    }

    fn concurrency(&self) -> usize {
        self.threads()
    }
}
