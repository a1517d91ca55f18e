//! Lets a window hold back a source that is far ahead of the others.

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use futures::task::AtomicWaker;

#[derive(Default)]
pub(crate) struct Gate {
    closed: AtomicBool,
    source: AtomicWaker,
}

impl Gate {
    pub(crate) fn set_closed(&self, closed: bool) {
        if self.closed.swap(closed, Ordering::AcqRel) && !closed {
            self.source.wake();
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }

    pub(super) async fn pass(&self) {
        poll_fn(|cx| {
            self.source.register(cx.waker());
            if self.is_closed() { Poll::Pending } else { Poll::Ready(()) }
        })
        .await
    }
}
