//! An async runtime that may be started, waited on and dropped from any thread, async or not.

use std::sync::mpsc::channel;

use chunkmill_table::remote::STACK_BYTES;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::{Error, Result};

/// Enough to keep a network busy.
pub(crate) const FOR_NETWORK: usize = 2;

pub(crate) struct Threads {
    pub handle: Handle,
    runtime: Option<Runtime>,
}

impl Threads {
    pub fn start(name: &str, count: usize) -> Result<Self> {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(count).thread_name(name).thread_stack_size(STACK_BYTES).enable_all();
        let runtime = builder.build().map_err(Error::io("start threads"))?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }
}

/// Blocks until `work` has run on the threads behind `handle`.
pub(crate) fn wait<T: Send + 'static>(
    handle: &Handle,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let (sender, outcome) = channel();
    handle.spawn(async move { drop(sender.send(work.await)) });
    outcome.recv().map_err(|_| closed())?
}

pub(crate) fn closed() -> Error {
    Error::Job("the connection to the cluster was closed".into())
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
