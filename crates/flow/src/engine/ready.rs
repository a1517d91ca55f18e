//! A source that never waits, so that lanes can take their batches straight from it.

use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Instant;

use futures::{StreamExt, stream};

use super::{Batch, End, Lane, Pace};
use crate::error::catch;
use crate::sync::lock;

pub(super) struct Ready<I>(Mutex<State<I>>);

struct State<I> {
    /// `None` once it has ended.
    items: Option<I>,
    /// A lane has failed, so no more work may start.
    halted: bool,
    batches_taken: u64,
    items_taken: u64,
}

impl<I: Iterator<Item: Send> + Send + 'static> Ready<I> {
    pub(super) fn deal(items: I, lanes: usize, max_batch: usize) -> Vec<Lane<I::Item>> {
        let state = State { items: Some(items), halted: false, batches_taken: 0, items_taken: 0 };
        let ready = Arc::new(Self(Mutex::new(state)));
        let lane = |_| {
            let mut taker = Taker { ready: Arc::clone(&ready), pace: Pace::new(max_batch) };
            stream::poll_fn(move |_| taker.poll_batch()).boxed()
        };
        (0..lanes).map(lane).collect()
    }
}

struct Taker<I> {
    ready: Arc<Ready<I>>,
    pace: Pace,
}

impl<I: Iterator> Taker<I> {
    fn poll_batch(&mut self) -> Poll<Option<Batch<I::Item>>> {
        let size = self.pace.next_size();
        let state = &mut *lock(&self.ready.0);
        if state.halted {
            return Poll::Pending;
        }
        let Some(mut source) = state.items.take() else { return Poll::Ready(None) };
        let (started, mut items) = (Instant::now(), Vec::with_capacity(size));
        let rest = catch(|| {
            items.extend(source.by_ref().take(size));
            Ok((items.len() == size).then_some(source))
        });
        let end = match rest {
            Ok(rest) => {
                state.items = rest;
                End::Complete
            }
            Err(error) => {
                state.halted = true;
                End::Failed(error)
            }
        };
        self.pace.record(started, items.len());
        let (position, origin) = (state.batches_taken, Some(state.items_taken));
        state.batches_taken += 1;
        state.items_taken += items.len() as u64;
        Poll::Ready(Some(Batch { items, position, origin, end }))
    }
}

impl<I> Drop for Taker<I> {
    /// A lane that goes before the end has failed, and its siblings must start nothing new.
    fn drop(&mut self) {
        let mut state = lock(&self.ready.0);
        state.halted |= state.items.is_some();
    }
}
