//! The bounded queue that puts the batches of a stage's lanes back in input order.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures::{StreamExt, stream};
use parking_lot::{Mutex, MutexGuard};

use super::{Batch, End, LAST_POSITION, Lane};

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
    /// The lanes that have come neither to their end nor to [`LAST_POSITION`].
    lanes_with_input: usize,
    /// By position and lane.
    blocked_lanes: BTreeMap<(u64, usize), Waker>,
    reader: Option<Waker>,
}

/// One lane's way in.
pub(super) struct Entrance<T> {
    reorder: Arc<Reorder<T>>,
    lane: usize,
    has_input: bool,
}

impl<T: Send> Reorder<T> {
    pub(super) fn open<'a>(lanes: usize, capacity: usize) -> (Vec<Entrance<T>>, Lane<'a, T>)
    where
        T: 'a,
    {
        let state = State {
            waiting: BTreeMap::new(),
            held: 0,
            due: 0,
            open_lanes: lanes,
            lanes_with_input: lanes,
            blocked_lanes: BTreeMap::new(),
            reader: None,
        };
        let reorder = Arc::new(Self { state: Mutex::new(state), capacity });
        let entrance = |lane| Entrance { reorder: Arc::clone(&reorder), lane, has_input: true };
        ((0..lanes).map(entrance).collect(), stream::poll_fn(move |cx| reorder.poll_batch(cx)).boxed())
    }

    fn poll_batch(&self, cx: &Context<'_>) -> Poll<Option<Batch<T>>> {
        let mut state = self.state.lock();
        if state.lanes_with_input == 0 && state.waiting.range(..LAST_POSITION).next().is_none() {
            state.due = LAST_POSITION;
        }
        let due = state.due;
        let Some(batch) = state.waiting.get_mut(&due).and_then(VecDeque::pop_front) else {
            state.reader = Some(cx.waker().clone());
            return if state.open_lanes == 0 { Poll::Ready(None) } else { Poll::Pending };
        };
        state.held -= 1;
        if matches!(batch.end, End::Complete) && due != LAST_POSITION {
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

fn wake_reader<T>(mut state: MutexGuard<'_, State<T>>) {
    let reader = state.reader.take();
    drop(state);
    reader.into_iter().for_each(Waker::wake);
}

impl<T> Entrance<T> {
    pub(super) async fn send(&mut self, batch: Batch<T>) {
        let (position, is_failed) = (batch.label.position, batch.is_failed());
        if position == LAST_POSITION {
            self.end_input();
        }
        let (reorder, key) = (&*self.reorder, (position, self.lane));
        let mut state = poll_fn(|cx| {
            let mut state = reorder.state.lock();
            // The batch that is due must get in even when the queue is full of later ones.
            let is_awaited =
                position == state.due && state.waiting.get(&position).is_none_or(|due| due.len() < 2);
            if state.held < reorder.capacity || is_awaited || is_failed {
                state.blocked_lanes.remove(&key);
                return Poll::Ready(state);
            }
            state.blocked_lanes.insert(key, cx.waker().clone());
            Poll::Pending
        })
        .await;
        // A failure that belongs to no position has position 0, and is due at once.
        let position = position.max(state.due);
        state.waiting.entry(position).or_default().push_back(batch);
        state.held += 1;
        if position == state.due || position == LAST_POSITION {
            wake_reader(state);
        }
    }

    fn end_input(&mut self) {
        if std::mem::take(&mut self.has_input) {
            let mut state = self.reorder.state.lock();
            state.lanes_with_input -= 1;
            wake_reader(state);
        }
    }

    pub(super) fn leave(mut self) {
        self.end_input();
        let mut state = self.reorder.state.lock();
        state.open_lanes -= 1;
        wake_reader(state);
    }
}
