//! An async runtime that may be started, waited on and dropped from any thread, async or not.

use std::sync::mpsc::channel;

use chunkmill_table::remote::STACK_BYTES;
use tokio::runtime::{Builder, Handle};

use crate::error::{Error, Result};

/// Enough to keep a network busy.
pub const NETWORK_THREADS: usize = 2;

pub struct Runtime {
    pub handle: Handle,
    inner: Option<tokio::runtime::Runtime>,
}

impl Runtime {
    pub fn start(name: &str, threads: usize) -> Result<Self> {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(threads).thread_name(name).thread_stack_size(STACK_BYTES).enable_all();
        let inner = builder.build().map_err(Error::io("start threads"))?;
        Ok(Self { handle: inner.handle().clone(), inner: Some(inner) })
    }

    /// Blocks until `work` has run. Tokio's own `block_on` would panic on a caller's async thread.
    pub fn wait<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Result<T> {
        let (sender, outcome) = channel();
        self.handle.spawn(async move { drop(sender.send(work.await)) });
        outcome.recv().map_err(|_| Error::Closed)
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        if let Some(inner) = self.inner.take() {
            inner.shutdown_background();
        }
    }
}
