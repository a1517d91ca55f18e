//! A source that never waits, so that lanes can take their batches straight from it.

use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use futures::{StreamExt, stream};
use parking_lot::Mutex;

use super::{Batch, BatchSizer, End, Label, Lane, Width};
use crate::error::catch;

pub(super) struct Ready<I>(Mutex<State<I>>);

struct State<I> {
    /// `None` once it has ended.
    items: Option<I>,
    /// A lane has failed, so no more work may start.
    halted: bool,
    batches_taken: u64,
    items_taken: u64,
}

impl<'a, I: Iterator<Item: Send> + Send + 'a> Ready<I> {
    pub(super) fn deal(items: I, Width { lanes, max_batch }: Width) -> Vec<Lane<'a, I::Item>> {
        let state = State { items: Some(items), halted: false, batches_taken: 0, items_taken: 0 };
        let ready = Arc::new(Self(Mutex::new(state)));
        let lane = |_| {
            let mut receiver = Receiver { ready: Arc::clone(&ready), sizer: BatchSizer::new(max_batch) };
            stream::poll_fn(move |_| receiver.poll_batch()).boxed()
        };
        (0..lanes).map(lane).collect()
    }
}

struct Receiver<I> {
    ready: Arc<Ready<I>>,
    sizer: BatchSizer,
}

impl<I: Iterator> Receiver<I> {
    fn poll_batch(&mut self) -> Poll<Option<Batch<I::Item>>> {
        let size = self.sizer.next_size();
        let state = &mut *self.ready.0.lock();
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
        self.sizer.record(started, items.len());
        let label = Label { position: state.batches_taken, ..Label::default() };
        let origin = Some(state.items_taken);
        state.batches_taken += 1;
        state.items_taken += items.len() as u64;
        Poll::Ready(Some(Batch { items, label, origin, places: None, end }))
    }
}

impl<I> Drop for Receiver<I> {
    /// A lane that goes before the end has failed, and its siblings must start nothing new.
    fn drop(&mut self) {
        let mut state = self.ready.0.lock();
        state.halted |= state.items.is_some();
    }
}
