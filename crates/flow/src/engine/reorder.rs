//! The bounded queue that puts the batches of a stage's lanes back in input order.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures::{StreamExt, stream};
use parking_lot::Mutex;

use super::{Batch, End, Lane};

pub(super) struct Reorder<T> {
    state: Mutex<State<T>>,
    capacity: usize,
}

struct State<T> {
    waiting: BTreeMap<u64, VecDeque<Batch<T>>>,
    held: usize,
    /// The position whose turn it is.
    due: u64,
    open_lanes: usize,
    blocked_lanes: BTreeMap<u64, Waker>,
    reader: Option<Waker>,
}

impl<T: Send + 'static> Reorder<T> {
    pub(super) fn open(lanes: usize, capacity: usize) -> (Arc<Self>, Lane<T>) {
        let state = State {
            waiting: BTreeMap::new(),
            held: 0,
            due: 0,
            open_lanes: lanes,
            blocked_lanes: BTreeMap::new(),
            reader: None,
        };
        let reorder = Arc::new(Self { state: Mutex::new(state), capacity });
        let reader = Arc::clone(&reorder);
        (reorder, stream::poll_fn(move |cx| reader.poll_batch(cx)).boxed())
    }

    pub(super) async fn send(&self, batch: Batch<T>) {
        let (position, is_failed) = (batch.position, batch.is_failed());
        let mut state = poll_fn(|cx| {
            let mut state = self.state.lock();
            // The batch that is due must get in even when the queue is full of later ones.
            let is_awaited =
                position == state.due && state.waiting.get(&position).is_none_or(|due| due.len() < 2);
            if state.held < self.capacity || is_awaited || is_failed {
                state.blocked_lanes.remove(&position);
                return Poll::Ready(state);
            }
            state.blocked_lanes.insert(position, cx.waker().clone());
            Poll::Pending
        })
        .await;
        // A failure that belongs to no position has position 0, and is due at once.
        let position = position.max(state.due);
        state.waiting.entry(position).or_default().push_back(batch);
        state.held += 1;
        let reader = if position == state.due { state.reader.take() } else { None };
        drop(state);
        reader.into_iter().for_each(Waker::wake);
    }

    pub(super) fn close_lane(&self) {
        let mut state = self.state.lock();
        state.open_lanes -= 1;
        let reader = state.reader.take();
        drop(state);
        reader.into_iter().for_each(Waker::wake);
    }

    fn poll_batch(&self, cx: &Context<'_>) -> Poll<Option<Batch<T>>> {
        let mut state = self.state.lock();
        let due = state.due;
        let Some(batch) = state.waiting.get_mut(&due).and_then(VecDeque::pop_front) else {
            state.reader = Some(cx.waker().clone());
            return if state.open_lanes == 0 { Poll::Ready(None) } else { Poll::Pending };
        };
        state.held -= 1;
        if let End::Complete = batch.end {
            let strays = state.waiting.remove(&due).unwrap_or_default();
            state.due += 1;
            if !strays.is_empty() {
                state.waiting.entry(due + 1).or_default().extend(strays);
            }
        }
        // The earliest blocked lane is the one that is due, if that one is blocked at all.
        let lane = state.blocked_lanes.pop_first();
        drop(state);
        lane.into_iter().for_each(|(_, lane)| lane.wake());
        Poll::Ready(Some(batch))
    }
}
