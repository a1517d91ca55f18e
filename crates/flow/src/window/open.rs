//! The open windows of one partition.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;

use super::pane::{Pane, Trigger, saturate};
use super::spec::{Shape, first_start};
use super::timeline::Event;
use crate::Result;
use crate::ops::KeyBudget;

/// Later than any watermark, for the windows that only a count or the input's end closes.
const NEVER: i128 = i128::MAX;

pub(super) type Fold<S, T> = Box<dyn Fn(&mut S, &T) + Send + Sync>;
pub(super) type Fire<K, S, U> = Box<dyn Fn(&mut S, Pane<K>, &mut Vec<U>) + Send + Sync>;

/// What all partitions share.
pub(super) struct Rules<K, T, S, U> {
    pub(super) shape: Shape,
    pub(super) lateness: i128,
    pub(super) every: Option<u64>,
    pub(super) budget: KeyBudget,
    pub(super) init: Box<dyn Fn() -> S + Send + Sync>,
    pub(super) fold: Fold<S, T>,
    pub(super) fire: Fire<K, S, U>,
}

struct Open<S> {
    start: i128,
    items: u64,
    state: S,
}

pub(super) struct OpenWindows<K, T, S, U> {
    rules: Arc<Rules<K, T, S, U>>,
    /// By end and then key, so that the next to close are always first.
    windows: BTreeMap<i128, HashMap<K, Open<S>>>,
    /// The end of each key's open session.
    session_ends: HashMap<K, i128>,
    /// Sessions' items by time and arrival, until no earlier one can come. Sessions then never need merging.
    held: BTreeMap<(i64, u64), (K, T)>,
    arrivals: u64,
}

impl<K: Hash + Eq + Clone, T, S, U> OpenWindows<K, T, S, U> {
    pub(super) fn new(rules: Arc<Rules<K, T, S, U>>) -> Self {
        Self {
            rules,
            windows: BTreeMap::new(),
            session_ends: HashMap::default(),
            held: BTreeMap::new(),
            arrivals: 0,
        }
    }

    pub(super) fn handle(&mut self, event: Event<K, T>, out: &mut Vec<U>) -> Result<()> {
        match event {
            Event::Item { key, time, newest, item } => {
                self.advance(i128::from(newest) - self.rules.lateness, out)?;
                self.add(key, time, item, out)
            }
            Event::Progress { newest } => self.advance(i128::from(newest) - self.rules.lateness, out),
            Event::End => self.advance(NEVER, out),
            Event::Timer => {
                for (&end, windows) in &mut self.windows {
                    for (key, open) in windows {
                        self.rules.fire(key.clone(), end, open, Trigger::Timer, out);
                    }
                }
                Ok(())
            }
        }
    }

    fn add(&mut self, key: K, time: i64, item: T, out: &mut Vec<U>) -> Result<()> {
        match self.rules.shape {
            Shape::Global | Shape::Count(_) => self.fold(&key, 0, NEVER, &item, out)?,
            Shape::Sliding { size, step } => {
                let mut start = first_start(time.into(), size, step);
                while start <= time.into() {
                    self.fold(&key, start, start + size, &item, out)?;
                    start += step;
                }
            }
            Shape::Session { .. } => {
                self.arrivals += 1;
                self.held.insert((time, self.arrivals), (key, item));
            }
        }
        Ok(())
    }

    fn fold(&mut self, key: &K, start: i128, end: i128, item: &T, out: &mut Vec<U>) -> Result<()> {
        let rules = &*self.rules;
        let windows = self.windows.entry(end).or_default();
        let open = match windows.get_mut(key) {
            Some(open) => open,
            None => {
                rules.budget.claim()?;
                windows.entry(key.clone()).or_insert(Open { start, items: 0, state: (rules.init)() })
            }
        };
        (rules.fold)(&mut open.state, item);
        open.items += 1;
        if rules.every.is_some_and(|every| open.items.is_multiple_of(every)) {
            rules.fire(key.clone(), end, open, Trigger::Count, out);
        }
        if let Shape::Count(size) = rules.shape
            && open.items == size
        {
            rules.fire(key.clone(), end, open, Trigger::Done, out);
            *open = Open { start: open.start + i128::from(size), items: 0, state: (rules.init)() };
        }
        Ok(())
    }

    fn advance(&mut self, watermark: i128, out: &mut Vec<U>) -> Result<()> {
        while let Shape::Session { gap } = self.rules.shape
            && let Some(entry) = self.held.first_entry()
            && i128::from(entry.key().0) <= watermark
        {
            let ((time, _), (key, item)) = entry.remove_entry();
            let time = i128::from(time);
            self.close(time, out);
            self.extend_session(&key, time + gap);
            self.fold(&key, time, time + gap, &item, out)?;
        }
        self.close(watermark, out);
        Ok(())
    }

    fn extend_session(&mut self, key: &K, end: i128) {
        let Some(known_end) = self.session_ends.get_mut(key) else {
            self.session_ends.insert(key.clone(), end);
            return;
        };
        let old_end = std::mem::replace(known_end, end);
        let Some(windows) = self.windows.get_mut(&old_end) else { return };
        let session = windows.remove_entry(key);
        if windows.is_empty() {
            self.windows.remove(&old_end);
        }
        self.windows.entry(end).or_default().extend(session);
    }

    fn close(&mut self, watermark: i128, out: &mut Vec<U>) {
        while let Some(entry) = self.windows.first_entry()
            && *entry.key() <= watermark
        {
            let (end, windows) = entry.remove_entry();
            for (key, mut open) in windows {
                self.session_ends.remove(&key);
                self.rules.budget.release();
                self.rules.fire(key, end, &mut open, Trigger::Done, out);
            }
        }
    }
}

impl<K, T, S, U> Rules<K, T, S, U> {
    fn fire(&self, key: K, end: i128, open: &mut Open<S>, trigger: Trigger, out: &mut Vec<U>) {
        // A key's next count window is open, to keep its place, before it has an item.
        if open.items > 0 {
            let end = if end == NEVER { open.start + i128::from(open.items) } else { end };
            (self.fire)(
                &mut open.state,
                Pane { key, start: saturate(open.start), end: saturate(end), trigger },
                out,
            );
        }
    }
}
