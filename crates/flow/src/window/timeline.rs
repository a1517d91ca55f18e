//! The one lane that sees every item in order, and so can say the same about lateness in every run.

use std::hash::Hash;
use std::vec;

use super::Clock;
use super::arrivals::Arrival;
use super::pane::saturate;
use super::spec::{Late, Shape, first_start};
use crate::Result;
use crate::engine::Batch;
use crate::ops::partition_of;

/// What a partition is told.
pub(super) enum Event<K, T> {
    Item {
        key: K,
        time: i64,
        /// How many items came before it.
        index: u64,
        newest: i64,
        item: T,
    },
    /// The greatest time so far, which closes the windows of keys that have gone quiet.
    Progress {
        newest: i64,
    },
    Timer,
    Silence,
    End,
}

pub(super) struct Timeline<'a, T> {
    pub(super) shape: Shape,
    pub(super) lateness: i128,
    pub(super) late: Late<T, crate::Borrows<'a>>,
    pub(super) clock: Clock,
    pub(super) by_clock: bool,
    pub(super) timer: Option<i128>,
    pub(super) last_look: i128,
    pub(super) newest: i64,
    pub(super) items: u64,
}

impl<T> Timeline<'_, T> {
    pub(super) fn route<K: Hash>(
        &mut self,
        input: &mut vec::IntoIter<Arrival<(K, T)>>,
        partitions: &mut [Batch<Event<K, T>>],
    ) -> Result<()> {
        let (now, before) = (self.clock.millis(), self.newest);
        if self.by_clock {
            self.newest = saturate(now);
        }
        if self.timer.is_some_and(|period| now / period > self.last_look / period) {
            self.tell_all(partitions, || Some(Event::Timer));
        }
        self.last_look = now;
        let routed = input.try_for_each(|arrival| {
            let Arrival::Item(time, (key, item)) = arrival else {
                self.tell_all(partitions, || Some(Event::Silence));
                return Ok(());
            };
            let time = if self.by_clock { self.newest } else { time };
            if self.is_late(time.into()) {
                return self.late.take(item, time, self.newest);
            }
            self.newest = self.newest.max(time);
            let events = &mut partitions[partition_of(&key, partitions.len())].items;
            events.push(Event::Item { key, time, index: self.items, newest: self.newest, item });
            self.items += 1;
            Ok(())
        });
        // Also before an error, so that the same windows close ahead of it however the keys are partitioned.
        if self.newest != before {
            self.tell_all(partitions, || None);
        }
        routed
    }

    fn tell_all<K>(&self, partitions: &mut [Batch<Event<K, T>>], news: impl Fn() -> Option<Event<K, T>>) {
        for events in partitions {
            events.items.push(Event::Progress { newest: self.newest });
            events.items.extend(news());
        }
    }

    fn is_late(&self, time: i128) -> bool {
        let watermark = i128::from(self.newest) - self.lateness;
        time < watermark
            && match self.shape {
                Shape::Global | Shape::Count(_) => false,
                Shape::Sliding { size, step } => first_start(time, size, step) + size <= watermark,
                Shape::Session { .. } => true,
            }
    }
}
