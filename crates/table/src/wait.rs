//! Waiting for a future on the caller's thread.
//!
//! Tokio's timers fire only when one of the runtime's threads is free, and a query may keep all of them busy or
//! blocked. The timeout here needs no other thread.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tokio::task::unconstrained;

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    match block_on_for(Duration::MAX, future) {
        Poll::Ready(value) => value,
        Poll::Pending => unreachable!("no clock runs that long"),
    }
}

pub(crate) fn block_on_for<T>(timeout: Duration, future: impl Future<Output = T>) -> Poll<T> {
    let (start, waker) = (Instant::now(), Waker::from(Arc::new(Unpark(thread::current()))));
    // Within an async task, tokio would otherwise make the future yield for ever.
    let mut future = pin!(unconstrained(future));
    loop {
        let outcome = future.as_mut().poll(&mut Context::from_waker(&waker));
        match timeout.checked_sub(start.elapsed()) {
            Some(left) if outcome.is_pending() => thread::park_timeout(left),
            _ => return outcome,
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
