//! Tokio's timers and sockets work only inside its runtime, and only while a thread drives that.
//! The futures of other runtimes work on any thread.

use std::future::poll_fn;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use tokio::runtime::Handle;

use crate::sync::{block_until, spawn};
use crate::{Error, Result};

const PROBE_INTERVAL: Duration = Duration::from_millis(100);
/// A runtime that runs no task while this many intervals pass is taken for blocked.
const MAX_UNANSWERED_INTERVALS: u32 = 30;

/// The consumer's Tokio runtime, if it has one.
#[derive(Default)]
pub(super) struct Runtime(Option<Handle>);

impl Runtime {
    pub(super) fn current() -> Self {
        Self(Handle::try_current().ok())
    }

    pub(super) fn enter<'a>(&self, mut work: BoxFuture<'a, ()>) -> BoxFuture<'a, ()> {
        let Some(handle) = self.0.clone() else { return work };
        Box::pin(poll_fn(move |cx| {
            let _inside = handle.enter();
            work.as_mut().poll(cx)
        }))
    }

    pub(super) fn watch(&self) -> Option<Watch> {
        self.0.clone().map(Watch)
    }
}

/// Notices that the consumer blocks the only thread that could drive the runtime. Tokio cannot be asked.
pub(super) struct Watch(Handle);

impl Watch {
    pub(super) fn block_until<F: Future>(
        self,
        deadline: Option<Instant>,
        work: F,
    ) -> Result<Option<F::Output>> {
        let (mut work, mut probe, mut unanswered) = (pin!(work), None, 0);
        loop {
            let look = Instant::now() + PROBE_INTERVAL;
            let output = block_until(Some(deadline.map_or(look, |deadline| deadline.min(look))), &mut work);
            if output.is_some() || deadline.is_some_and(|deadline| deadline <= look) {
                return Ok(output);
            }
            if probe.as_ref().is_none_or(tokio::task::JoinHandle::is_finished) {
                (probe, unanswered) = (Some(self.probe()?), 0);
            }
            unanswered += 1;
            if unanswered > MAX_UNANSWERED_INTERVALS {
                return Err(Error::Invalid(
                    "the flow's consumer blocks the async runtime that its futures need; use into_stream"
                        .into(),
                ));
            }
        }
    }

    /// It comes from another thread, since a task that a worker spawns may wait for that very worker.
    fn probe(&self) -> Result<tokio::task::JoinHandle<()>> {
        let handle = self.0.clone();
        spawn("flow-probe".into(), move || handle.spawn(async {}))?.join().map_err(Error::panicked)
    }
}
