//! The one lane that sees every item in source order, and so can say the same about lateness in every run.

use std::hash::Hash;
use std::vec;

use super::Clock;
use super::pane::saturate;
use super::spec::{LateHandler, Shape, first_start};
use crate::ops::partition_of;
use crate::{Error, Result};

/// What a partition is told.
pub(super) enum Event<K, T> {
    Item {
        key: K,
        time: i64,
        newest: i64,
        item: T,
    },
    /// The greatest time so far, which closes the windows of keys that have gone quiet.
    Progress {
        newest: i64,
    },
    Timer,
    End,
}

pub(super) struct Timeline<T> {
    pub(super) shape: Shape,
    pub(super) lateness: i128,
    pub(super) on_late: Option<LateHandler<T>>,
    pub(super) clock: Clock,
    pub(super) by_clock: bool,
    pub(super) timer: Option<i128>,
    pub(super) last_look: i128,
    pub(super) newest: i64,
}

impl<T> Timeline<T> {
    pub(super) fn route<K: Hash>(
        &mut self,
        input: &mut vec::IntoIter<(K, Option<i64>, T)>,
        partitions: &mut [Vec<Event<K, T>>],
    ) -> Result<()> {
        let (now, before) = (self.clock.millis(), self.newest);
        if self.by_clock {
            self.newest = saturate(now);
        }
        if self.timer.is_some_and(|period| now / period > self.last_look / period) {
            for events in &mut *partitions {
                events.extend([Event::Progress { newest: self.newest }, Event::Timer]);
            }
        }
        self.last_look = now;
        for (key, time, item) in input {
            let time = time.unwrap_or(self.newest);
            if self.is_late(time.into()) {
                self.on_late.as_ref().ok_or(Error::Late { time, newest: self.newest })?(item);
                continue;
            }
            self.newest = self.newest.max(time);
            let events = &mut partitions[partition_of(&key, partitions.len())];
            events.push(Event::Item { key, time, newest: self.newest, item });
        }
        if self.newest != before {
            partitions.iter_mut().for_each(|events| events.push(Event::Progress { newest: self.newest }));
        }
        Ok(())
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
