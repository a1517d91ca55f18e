//! Letting other tasks have a thread that is busy computing.
//!
//! Tokio keeps a task that has been woken for the thread that woke it, where an idle thread cannot take it. Its own ways
//! to yield come seldom, and hide the yielding task likewise. A task that wakes itself goes where any thread can take it.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures::{Stream, StreamExt, stream};

const TURN: Duration = Duration::from_micros(300);

thread_local! {
    static TURN_START: Cell<Instant> = Cell::new(Instant::now());
}

/// Yields if the thread's turn is over, unless it `has_yielded` since it last got anything done.
fn poll_turn(context: &Context, has_yielded: &mut bool) -> Poll<()> {
    if *has_yielded || TURN_START.get().elapsed() < TURN {
        return Poll::Ready(());
    }
    *has_yielded = true;
    TURN_START.set(Instant::now());
    context.waker().wake_by_ref();
    Poll::Pending
}

/// For each step of a loop that never waits. This is also where a query can be stopped.
pub async fn take_turns() {
    let mut has_yielded = false;
    poll_fn(|context| poll_turn(context, &mut has_yielded)).await;
}

/// Takes turns between the items.
pub fn taking_turns<S: Stream + Unpin>(mut items: S) -> impl Stream<Item = S::Item> {
    let mut has_yielded = false;
    stream::poll_fn(move |context| {
        std::task::ready!(poll_turn(context, &mut has_yielded));
        let next = items.poll_next_unpin(context);
        has_yielded &= next.is_pending();
        next
    })
}
