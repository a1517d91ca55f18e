//! The bounded queue at the head of a stage: items go in one by one, and come out in batches of what is there.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};

use super::{Batch, BatchSizer, End, Label, Lane, Width};
use crate::sync::block_on;
use crate::{Error, Stopped};

/// How long a lane lets a burst gather. One that came back for every few items would take the ring's cache lines
/// from the source each time, which makes that several times slower.
const NAP: Duration = Duration::from_micros(50);

pub(crate) struct Inlet<T> {
    state: Mutex<State<T>>,
    /// Without one, there is room for two batches for each lane, whatever size they are at the moment.
    fixed_capacity: Option<usize>,
    /// Whether an item's place in the queue is its index in the source.
    numbered: bool,
    /// Tells a source in a burst to take the lock: a lane wants waking, or no more items are wanted.
    pub(super) wants_call: Signal,
}

/// It is read for every item, so it shares no cache line with the lock.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Signal(pub(super) AtomicBool);

pub(super) struct State<T> {
    pub(super) items: VecDeque<T>,
    /// Which source the queued items are from, with their counts, if they came in batches.
    runs: VecDeque<(Label, usize)>,
    /// Once a [`SourceFeed`](super::SourceFeed) has made one, all further items go here.
    pub(super) ring: Option<rtrb::Consumer<T>>,
    /// The source may add to the ring without waking anybody, so one lane must stay awake.
    pub(super) is_bursting: bool,
    has_napping_lane: bool,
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
pub(crate) struct Feed<T>(pub(super) Arc<Inlet<T>>);

impl<T: Send> Inlet<T> {
    pub(crate) fn open(fixed_capacity: Option<usize>, numbered: bool) -> (Feed<T>, Arc<Self>) {
        let state = State {
            items: VecDeque::new(),
            runs: VecDeque::new(),
            ring: None,
            is_bursting: false,
            has_napping_lane: false,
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
        let inlet = Arc::new(Self {
            state: Mutex::new(state),
            fixed_capacity,
            numbered,
            wants_call: Signal::default(),
        });
        (Feed(Arc::clone(&inlet)), inlet)
    }

    /// Lanes that share the items, each taking a batch when it is ready for one.
    pub(crate) fn deal<'a>(self: &Arc<Self>, Width { lanes, max_batch }: Width) -> Vec<Lane<'a, T>>
    where
        T: 'a,
    {
        let lane = |id| {
            let mut receiver =
                Receiver { inlet: Arc::clone(self), id, sizer: BatchSizer::new(max_batch), reserved: 0 };
            stream::poll_fn(move |cx| receiver.poll_batch(cx)).boxed()
        };
        (0..lanes).map(lane).collect()
    }
}

impl<T> Inlet<T> {
    /// Takes the lock. During a burst, it first lets a batch gather, or else ends the burst so that lanes may sleep.
    fn follow_burst(&self, size: usize) -> MutexGuard<'_, State<T>> {
        let mut state = lock(&self.state);
        let mut wanted = size.div_ceil(4);
        while state.is_bursting && !state.has_napping_lane && state.len() < wanted && state.feeds > 0 {
            // The source has no fence between adding an item and reading the signal, so one item can cross it.
            // A whole nap after the signal, that item is there to see.
            let is_last_look = wanted == 1;
            self.wants_call.0.fetch_or(is_last_look, Ordering::SeqCst);
            state.has_napping_lane = true;
            drop(state);
            std::thread::sleep(NAP);
            state = lock(&self.state);
            state.has_napping_lane = false;
            state.is_bursting &= !(is_last_look && self.wants_call.0.load(Ordering::Relaxed));
            wanted = 1;
        }
        state
    }

    pub(crate) fn halt(&self) {
        let mut state = lock(&self.state);
        state.halted = true;
        state.refuses_items = true;
        self.wants_call.0.store(true, Ordering::Relaxed);
        wake_feeds(state);
    }
}

/// Poisoning is ignored: a panic is reported as an error, and the run must still be able to clean up.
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
pub(super) fn wake_one_lane<T>(mut state: MutexGuard<'_, State<T>>) {
    if let Some((_, lane)) = state.idle_lanes.pop() {
        drop(state);
        lane.wake();
    }
}

impl<T> Feed<T> {
    /// Blocks while the queue is full, so it is not for pool threads.
    #[inline]
    pub(crate) fn push(&self, item: T) -> Result<(), Stopped> {
        let mut state = self.lock_with_room()?;
        state.items.push_back(item);
        wake_one_lane(state);
        Ok(())
    }

    #[inline]
    pub(super) fn lock_with_room(&self) -> Result<MutexGuard<'_, State<T>>, Stopped> {
        let state = self.lock();
        if state.refuses_items || state.room() == 0 {
            drop(state);
            return self.wait_for_room();
        }
        Ok(state)
    }

    #[inline]
    pub(super) fn lock(&self) -> MutexGuard<'_, State<T>> {
        lock(&self.0.state)
    }

    #[cold]
    fn wait_for_room(&self) -> Result<MutexGuard<'_, State<T>>, Stopped> {
        block_on(poll_fn(|cx| self.poll_room(cx)))
    }

    /// Waits for any room and then adds the whole batch.
    pub(crate) async fn send(&self, batch: Batch<T>) -> Result<(), Stopped> {
        let (label, count) = (batch.label, batch.items.len());
        if count > 0 {
            let mut state = poll_fn(|cx| self.poll_room(cx)).await?;
            state.items.extend(batch.items);
            match state.runs.back_mut() {
                Some((last, total)) if last.source == label.source && !last.ends_source => *total += count,
                _ => state.runs.push_back((Label { ends_source: false, ..label }, count)),
            }
            wake_one_lane(state);
        }
        if label.ends_source {
            self.end_source(label.source);
        }
        if let End::Failed(error) = batch.end {
            self.fail(error);
        }
        Ok(())
    }

    pub(super) fn end_source(&self, source: usize) {
        let mut state = self.lock();
        if !state.refuses_items {
            state.runs.push_back((Label { position: 0, source, ends_source: true }, 0));
            wake_one_lane(state);
        }
    }

    fn poll_room(&self, cx: &Context<'_>) -> Poll<Result<MutexGuard<'_, State<T>>, Stopped>> {
        let mut state = lock(&self.0.state);
        if state.refuses_items {
            Poll::Ready(Err(Stopped))
        } else if state.room() > 0 {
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
        let size = self.sizer.next_size();
        let mut state = self.inlet.follow_burst(size);
        if state.halted {
            return Poll::Pending;
        }
        if self.inlet.fixed_capacity.is_none() {
            state.capacity = state.capacity - self.reserved + 2 * size;
            self.reserved = 2 * size;
        }
        state.idle_lanes.retain(|(id, _)| *id != self.id);
        // A lane that naps will take what is there, and wake the next.
        let taken =
            if state.has_napping_lane { Poll::Pending } else { state.take(size, self.inlet.numbered) };
        match &taken {
            Poll::Ready(batch) => {
                self.sizer.record(Instant::now(), batch.as_ref().map_or(0, |batch| batch.items.len()))
            }
            Poll::Pending => state.idle_lanes.push((self.id, cx.waker().clone())),
        }
        // A feed wakes one lane, however much it adds; that lane passes on what it leaves.
        let has_news = state.has_items() || state.is_bursting || state.feeds == 0 || state.failure.is_some();
        let next_lane = if has_news && taken.is_ready() { state.idle_lanes.pop() } else { None };
        // Waking feeds only at half capacity lets them fill many slots for each wake-up.
        if state.len() <= state.room() {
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
    fn len(&self) -> usize {
        self.items.len() + self.ring.as_ref().map_or(0, rtrb::Consumer::slots)
    }

    pub(super) fn room(&self) -> usize {
        let slots = self.ring.as_ref().map_or(usize::MAX, |ring| ring.buffer().capacity());
        self.capacity.min(slots).saturating_sub(self.len())
    }

    fn has_items(&self) -> bool {
        self.len() > 0 || !self.runs.is_empty()
    }

    /// Up to `count` of the earliest items.
    fn remove(&mut self, count: usize) -> Vec<T> {
        match self.ring.as_mut().filter(|_| self.items.is_empty()).map(|ring| ring.read_chunk(count)) {
            Some(Ok(chunk)) => {
                // A range has a length that `collect` can trust, which spares it a check for each item.
                let mut chunk = chunk.into_iter();
                (0..count).map(|_| chunk.next().expect("a chunk has the items that were asked for")).collect()
            }
            _ => self.items.drain(..count.min(self.items.len())).collect(),
        }
    }

    fn take(&mut self, size: usize, numbered: bool) -> Poll<Option<Batch<T>>> {
        // The ring may grow at any moment, so it is counted once.
        let (label, available) = self.runs.front().copied().unwrap_or((Label::default(), self.len()));
        let count = size.min(available);
        let mut batch = if count > 0 || !self.runs.is_empty() {
            match self.runs.front_mut() {
                Some((_, left)) if *left > count => *left -= count,
                _ => drop(self.runs.pop_front()),
            }
            Batch::new(self.remove(count))
        } else if let Some(error) = self.failure.take() {
            self.halted = true;
            Batch::failed(error)
        } else if self.feeds == 0 {
            return Poll::Ready(None);
        } else {
            return Poll::Pending;
        };
        batch.label = Label { position: self.batches_taken, ..label };
        batch.origin = numbered.then_some(self.items_taken);
        self.batches_taken += 1;
        self.items_taken += batch.items.len() as u64;
        Poll::Ready(Some(batch))
    }
}

impl<T> Drop for Receiver<T> {
    /// A lane that goes before the end has failed, and its siblings must start nothing new.
    fn drop(&mut self) {
        let state = lock(&self.inlet.state);
        let ended = state.feeds == 0 && !state.has_items() && state.failure.is_none();
        drop(state);
        if !ended {
            self.inlet.halt();
        }
    }
}
