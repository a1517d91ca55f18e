//! The bounded queue at the head of a stage: items go in one by one, and come out in batches of what is there.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};

use super::{Batch, BatchSizer, End, Lane};
use crate::sync::block_on;
use crate::{Error, Stopped};

/// A lane that comes back for every few items takes the lock's cache line from the feed each time, which
/// makes the feed several times slower.
const BACKOFF: Duration = Duration::from_micros(50);

pub(crate) struct Inlet<T> {
    state: Mutex<State<T>>,
    /// Without one, there is room for two batches for each lane, whatever size they are at the moment.
    fixed_capacity: Option<usize>,
    /// Whether an item's place in the queue is its index in the source.
    numbered: bool,
}

struct State<T> {
    items: VecDeque<T>,
    capacity: usize,
    feeds: usize,
    /// Follows the items that are queued.
    failure: Option<Error>,
    refuses_items: bool,
    /// A lane has failed or the run is over, so no more work may start.
    halted: bool,
    batches_taken: u64,
    items_taken: u64,
    idle_lanes: Vec<(usize, Waker)>,
    blocked_feeds: Vec<Waker>,
}

/// The sending side. The inlet ends when the last clone is dropped.
pub(crate) struct Feed<T>(Arc<Inlet<T>>);

impl<T: Send + 'static> Inlet<T> {
    pub(crate) fn open(fixed_capacity: Option<usize>, numbered: bool) -> (Feed<T>, Arc<Self>) {
        let state = State {
            items: VecDeque::new(),
            capacity: fixed_capacity.unwrap_or(0),
            feeds: 1,
            failure: None,
            refuses_items: false,
            halted: false,
            batches_taken: 0,
            items_taken: 0,
            idle_lanes: Vec::new(),
            blocked_feeds: Vec::new(),
        };
        let inlet = Arc::new(Self { state: Mutex::new(state), fixed_capacity, numbered });
        (Feed(Arc::clone(&inlet)), inlet)
    }

    /// Lanes that share the items, each taking a batch when it is ready for one.
    pub(crate) fn deal(self: &Arc<Self>, lanes: usize, max_batch: usize) -> Vec<Lane<T>> {
        let lane = |id| {
            let mut receiver =
                Receiver { inlet: Arc::clone(self), id, sizer: BatchSizer::new(max_batch), reserved: 0 };
            stream::poll_fn(move |cx| receiver.poll_batch(cx)).boxed()
        };
        (0..lanes).map(lane).collect()
    }
}

impl<T> Inlet<T> {
    pub(crate) fn halt(&self) {
        let mut state = lock(&self.state);
        state.halted = true;
        state.refuses_items = true;
        wake_feeds(state);
    }
}

/// This lock is taken for every item, and [`BACKOFF`] is tuned to how the standard one spins. Poisoning is
/// ignored: a panic is reported as an error, and the run must still be able to clean up.
#[inline]
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn wake_feeds<T>(mut state: MutexGuard<'_, State<T>>) {
    let feeds = std::mem::take(&mut state.blocked_feeds);
    drop(state);
    feeds.into_iter().for_each(Waker::wake);
}

#[inline]
fn wake_one_lane<T>(mut state: MutexGuard<'_, State<T>>) {
    if let Some((_, lane)) = state.idle_lanes.pop() {
        drop(state);
        lane.wake();
    }
}

impl<T> Feed<T> {
    /// Blocks while the queue is full, so it is not for pool threads.
    #[inline]
    pub(crate) fn push(&self, item: T) -> Result<(), Stopped> {
        let mut state = lock(&self.0.state);
        if state.refuses_items || state.items.len() >= state.capacity {
            drop(state);
            state = self.wait_for_room()?;
        }
        state.items.push_back(item);
        wake_one_lane(state);
        Ok(())
    }

    #[cold]
    fn wait_for_room(&self) -> Result<MutexGuard<'_, State<T>>, Stopped> {
        block_on(poll_fn(|cx| self.poll_room(cx)))
    }

    /// Waits for any room and then adds the whole batch.
    pub(crate) async fn send(&self, batch: Batch<T>) -> Result<(), Stopped> {
        if !batch.items.is_empty() {
            let mut state = poll_fn(|cx| self.poll_room(cx)).await?;
            state.items.extend(batch.items);
            wake_one_lane(state);
        }
        if let End::Failed(error) = batch.end {
            self.fail(error);
        }
        Ok(())
    }

    fn poll_room(&self, cx: &Context<'_>) -> Poll<Result<MutexGuard<'_, State<T>>, Stopped>> {
        let mut state = lock(&self.0.state);
        if state.refuses_items {
            Poll::Ready(Err(Stopped))
        } else if state.items.len() < state.capacity {
            Poll::Ready(Ok(state))
        } else {
            state.blocked_feeds.push(cx.waker().clone());
            Poll::Pending
        }
    }

    pub(crate) fn is_stopped(&self) -> bool {
        lock(&self.0.state).refuses_items
    }

    /// Ends the queue with an error, and stops its other feeds. Only the first error is kept.
    pub(crate) fn fail(&self, error: Error) {
        let mut state = lock(&self.0.state);
        if !std::mem::replace(&mut state.refuses_items, true) {
            state.failure = Some(error);
        }
        wake_feeds(state);
        wake_one_lane(lock(&self.0.state));
    }
}

impl<T> Clone for Feed<T> {
    fn clone(&self) -> Self {
        lock(&self.0.state).feeds += 1;
        Self(Arc::clone(&self.0))
    }
}

impl<T> Drop for Feed<T> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.feeds -= 1;
        if state.feeds == 0 {
            wake_one_lane(state);
        }
    }
}

struct Receiver<T> {
    inlet: Arc<Inlet<T>>,
    id: usize,
    sizer: BatchSizer,
    /// This lane's share of the capacity.
    reserved: usize,
}

impl<T> Receiver<T> {
    fn poll_batch(&mut self, cx: &Context<'_>) -> Poll<Option<Batch<T>>> {
        if self.inlet.fixed_capacity.is_none() && self.sizer.has_caught_up() {
            std::thread::sleep(BACKOFF);
        }
        let size = self.sizer.next_size();
        let mut state = lock(&self.inlet.state);
        if state.halted {
            return Poll::Pending;
        }
        if self.inlet.fixed_capacity.is_none() {
            state.capacity = state.capacity - self.reserved + 2 * size;
            self.reserved = 2 * size;
        }
        state.idle_lanes.retain(|(id, _)| *id != self.id);
        let taken = state.take(size, self.inlet.numbered);
        match &taken {
            Poll::Ready(batch) => {
                self.sizer.record(Instant::now(), batch.as_ref().map_or(0, |batch| batch.items.len()))
            }
            Poll::Pending => state.idle_lanes.push((self.id, cx.waker().clone())),
        }
        // A feed wakes one lane, however much it adds; that lane passes on what it leaves.
        let has_news = !state.items.is_empty() || state.feeds == 0 || state.failure.is_some();
        let next_lane = if has_news && taken.is_ready() { state.idle_lanes.pop() } else { None };
        // Waking feeds only at half capacity lets them fill many slots for each wake-up.
        if state.items.len() <= state.capacity / 2 {
            wake_feeds(state);
        } else {
            drop(state);
        }
        if let Some((_, lane)) = next_lane {
            lane.wake();
        }
        taken
    }
}

impl<T> State<T> {
    fn take(&mut self, size: usize, numbered: bool) -> Poll<Option<Batch<T>>> {
        let count = size.min(self.items.len());
        let mut batch = if count > 0 {
            Batch::new(self.items.drain(..count).collect())
        } else if let Some(error) = self.failure.take() {
            self.halted = true;
            Batch::failed(error)
        } else if self.feeds == 0 {
            return Poll::Ready(None);
        } else {
            return Poll::Pending;
        };
        batch.position = self.batches_taken;
        batch.origin = numbered.then_some(self.items_taken);
        self.batches_taken += 1;
        self.items_taken += count as u64;
        Poll::Ready(Some(batch))
    }
}

impl<T> Drop for Receiver<T> {
    /// A lane that goes before the end has failed, and its siblings must start nothing new.
    fn drop(&mut self) {
        let state = lock(&self.inlet.state);
        let ended = state.feeds == 0 && state.items.is_empty() && state.failure.is_none();
        drop(state);
        if !ended {
            self.inlet.halt();
        }
    }
}
