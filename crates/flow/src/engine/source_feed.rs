//! The sending side for an inlet's only source, which skips the lock while items pour in.
//!
//! Lanes can read the ring at any time, so a source that blocks in the middle of a burst holds nothing back.

use std::sync::atomic::{Ordering, compiler_fence};

use super::Feed;
use super::inlet::wake_one_lane;
use crate::{Error, Stopped};

/// An inlet has this much room only once batches have grown, which shows that items are cheap.
const MIN_BURST: usize = 512;
const MAX_BURST: usize = 32_768;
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
        let Some(ring) = self.ring.as_mut().filter(|_| self.credit > 0) else {
            return self.push_locked(item);
        };
        if let Err(rtrb::PushError::Full(item)) = ring.push(item) {
            return self.push_locked(item);
        }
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
        let mut state = self.feed.push_locked(item)?;
        state.is_bursting = state.room() >= MIN_BURST;
        self.credit = if state.is_bursting { state.room() } else { 0 };
        if state.is_bursting {
            self.feed.0.wants_call.0.store(false, Ordering::Relaxed);
            if self.ring.is_none() {
                let slots = (MAX_RING_BYTES / size_of::<T>().max(1)).clamp(1, MAX_BURST);
                let (producer, consumer) = rtrb::RingBuffer::new(slots);
                (self.ring, state.ring) = (Some(producer), Some(consumer));
            }
        }
        wake_one_lane(state);
        Ok(())
    }

    pub(crate) fn fail(&self, error: Error) {
        self.feed.fail(error);
    }
}
