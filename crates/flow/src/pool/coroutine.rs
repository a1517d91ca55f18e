//! A flow's worker: a future that borrows a pool thread while it has work and gives it back when it must wait.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::sync::{Arc, Weak};
use std::task::{Context, Wake, Waker};

use futures::future::BoxFuture;
use futures::task::AtomicWaker;
use parking_lot::Mutex;

use super::queue::{Job, Queue, Resumable};
use crate::error::catch;

/// Tells a flow's consumer that the pool will not run one of its workers again.
#[derive(Default)]
pub(crate) struct AbortSignal {
    raised: AtomicBool,
    consumer: AtomicWaker,
}

impl AbortSignal {
    pub(crate) fn is_raised(&self, cx: &Context<'_>) -> bool {
        self.consumer.register(cx.waker());
        self.raised.load(Ordering::Acquire)
    }
}

const WOKEN: u8 = 1;
const RUNNING: u8 = 2;
const STOPPED: u8 = 4;

pub(crate) struct Coroutine {
    future: Mutex<Option<BoxFuture<'static, ()>>>,
    /// Queued exactly when this is `WOKEN` alone, so that two threads never contend for the future.
    flags: AtomicU8,
    queue: Weak<Queue>,
    priority: i64,
    abort: Arc<AbortSignal>,
}

impl Coroutine {
    pub(super) fn start(
        queue: &Arc<Queue>,
        priority: i64,
        abort: &Arc<AbortSignal>,
        future: BoxFuture<'static, ()>,
    ) -> Arc<Self> {
        let coroutine = Arc::new(Self {
            future: Mutex::new(Some(future)),
            flags: AtomicU8::new(0),
            queue: Arc::downgrade(queue),
            priority,
            abort: Arc::clone(abort),
        });
        coroutine.wake_by_ref();
        coroutine
    }

    /// Prevents any further turn.
    pub(crate) fn stop(&self) {
        self.flags.fetch_or(STOPPED, Ordering::AcqRel);
    }

    /// Waits for the current turn, if there is one, and takes the future.
    pub(crate) fn join(&self) -> Option<BoxFuture<'static, ()>> {
        self.future.lock().take()
    }
}

impl Resumable for Coroutine {
    fn priority(&self) -> i64 {
        self.priority
    }

    fn resume(self: Arc<Self>) -> bool {
        if self.flags.fetch_xor(WOKEN | RUNNING, Ordering::AcqRel) & STOPPED != 0 {
            return false;
        }
        let waker = Waker::from(Arc::clone(&self));
        let mut slot = self.future.lock();
        let Some(future) = slot.as_mut() else { return false };
        match catch(|| Ok(future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending())) {
            Ok(true) => self.flags.fetch_and(!RUNNING, Ordering::AcqRel) == RUNNING | WOKEN,
            Ok(false) => false,
            // Workers catch their closures' panics, so this is a last resort against a hang.
            Err(_) => {
                self.abandon();
                false
            }
        }
    }

    fn abandon(&self) {
        self.abort.raised.store(true, Ordering::Release);
        self.abort.consumer.wake();
    }
}

impl Wake for Coroutine {
    fn wake(self: Arc<Self>) {
        if self.flags.fetch_or(WOKEN, Ordering::AcqRel) != 0 {
            return;
        }
        let Some(queue) = self.queue.upgrade() else { return self.abandon() };
        let state = queue.state();
        if state.closed {
            drop(state);
            self.abandon();
        } else {
            queue.push(state, self.priority, Job::Coroutine(self));
        }
    }
}
