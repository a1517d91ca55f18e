//! The sending side for an inlet's only source, which skips the lock while items pour in.
//!
//! Lanes can read the ring at any time, so a source that blocks in the middle of a burst holds nothing back.

use std::sync::atomic::{Ordering, compiler_fence};

use super::Feed;
use super::inlet::wake_one_lane;
use crate::{Error, Stopped};

/// An inlet has this much room only once batches have grown, which shows that items are cheap.
const MIN_BURST: usize = 512;
const MAX_BURST: usize = 65_536;
const MAX_RING_BYTES: usize = 1 << 20;

pub(crate) struct SourceFeed<T> {
    feed: Feed<T>,
    ring: Option<rtrb::Producer<T>>,
    /// How many more items have room in both the ring and the inlet.
    credit: usize,
}

impl<T> SourceFeed<T> {
    pub(crate) fn new(feed: Feed<T>) -> Self {
        Self { feed, ring: None, credit: 0 }
    }

    /// Blocks while the inlet is full.
    #[inline]
    pub(crate) fn push(&mut self, item: T) -> Result<(), Stopped> {
        if self.credit == 0 {
            return self.push_locked(item);
        }
        push_to(&mut self.ring, item);
        self.credit -= 1;
        compiler_fence(Ordering::SeqCst);
        if self.feed.0.wants_call.0.load(Ordering::Relaxed) { self.end_burst() } else { Ok(()) }
    }

    #[cold]
    fn end_burst(&mut self) -> Result<(), Stopped> {
        self.credit = 0;
        wake_one_lane(self.feed.lock());
        if self.feed.is_stopped() { Err(Stopped) } else { Ok(()) }
    }

    #[inline(never)]
    fn push_locked(&mut self, item: T) -> Result<(), Stopped> {
        let mut state = self.feed.lock_with_room()?;
        let slots = (MAX_RING_BYTES / size_of::<T>().max(1)).min(MAX_BURST);
        if self.ring.is_some() {
            push_to(&mut self.ring, item);
        } else {
            state.items.push_back(item);
            if state.room().min(slots) >= MIN_BURST {
                let (producer, consumer) = rtrb::RingBuffer::new(slots);
                (self.ring, state.ring) = (Some(producer), Some(consumer));
            }
        }
        let room = state.room();
        state.is_bursting = self.ring.is_some() && room >= MIN_BURST;
        self.credit = if state.is_bursting { room } else { 0 };
        self.feed.0.wants_call.0.store(false, Ordering::Relaxed);
        wake_one_lane(state);
        Ok(())
    }

    pub(crate) fn fail(&self, error: Error) {
        self.feed.fail(error);
    }
}

#[inline]
fn push_to<T>(ring: &mut Option<rtrb::Producer<T>>, item: T) {
    let is_pushed = ring.as_mut().is_some_and(|ring| ring.push(item).is_ok());
    assert!(is_pushed, "the inlet's room is room in the ring");
}
