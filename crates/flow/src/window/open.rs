//! The open windows of one partition.
//!
//! Each pane has a place that does not depend on the partitions: the watermark at which it fires, and then the
//! index of an item. Those that close come first, by their first items; then those that an item fires.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;

use super::pane::{Pane, Trigger, saturate};
use super::spec::{Shape, first_start};
use super::timeline::Event;
use crate::Result;
use crate::engine::{Batch, Place, Places};
use crate::ops::KeyBudget;

/// Later than any watermark, for the windows that only a count or the input's end closes.
const NEVER: i128 = i128::MAX;
/// Puts a pane after those that close at its watermark.
const AFTER_CLOSING: u64 = 1 << 63;

type Update<'a, S, T, R> = Box<dyn Fn(&mut S, &T) -> R + Send + Sync + 'a>;
type Fire<'a, K, S, U> = Box<dyn Fn(&mut S, Pane<K>, Place, &mut Vec<(Place, U)>) + Send + Sync + 'a>;

/// What all partitions share.
pub(super) struct Rules<'a, K, T, S, U> {
    pub(super) shape: Shape,
    pub(super) lateness: i128,
    pub(super) every: Option<u64>,
    pub(super) budget: KeyBudget,
    pub(super) init: Box<dyn Fn() -> S + Send + Sync + 'a>,
    pub(super) fold: Update<'a, S, T, ()>,
    pub(super) before: Option<Update<'a, S, T, bool>>,
    pub(super) after: Option<Update<'a, S, T, bool>>,
    pub(super) fire: Fire<'a, K, S, U>,
}

struct Open<S> {
    start: i128,
    /// The indices of its first and last items.
    first: u64,
    last: u64,
    items: u64,
    state: S,
}

pub(super) struct OpenWindows<'a, K, T, S, U> {
    rules: Arc<Rules<'a, K, T, S, U>>,
    /// By end and then key, so that the next to close are always first.
    windows: BTreeMap<i128, HashMap<K, Open<S>>>,
    /// The end of each key's open session.
    session_ends: HashMap<K, i128>,
    /// Sessions' items by time and index, until no earlier one can come. Sessions then never need merging.
    held: BTreeMap<(i64, u64), (K, T)>,
    watermark: i128,
    /// The place of what is being done, should that fail.
    now: Place,
}

impl<'a, K: Hash + Eq + Clone, T, S, U> OpenWindows<'a, K, T, S, U> {
    pub(super) fn new(rules: Arc<Rules<'a, K, T, S, U>>) -> Self {
        Self {
            rules,
            windows: BTreeMap::new(),
            session_ends: HashMap::default(),
            held: BTreeMap::new(),
            watermark: i128::MIN,
            now: Places::default().failure,
        }
    }

    pub(super) fn handle_all(&mut self, events: Batch<Event<K, T>>) -> Batch<U> {
        let panes = events.apply(|events, out| {
            events.try_for_each(|event| self.handle(event, out))?;
            self.now = Places::default().failure;
            Ok(())
        });
        let mut panes = panes.into_placed();
        panes.places.iter_mut().for_each(|places| places.failure = self.now);
        panes
    }

    fn handle(&mut self, event: Event<K, T>, out: &mut Vec<(Place, U)>) -> Result<()> {
        match event {
            Event::Item { key, time, index, newest, item } => {
                let watermark = i128::from(newest) - self.rules.lateness;
                if let Shape::Session { .. } = self.rules.shape {
                    self.held.insert((time, index), (key, item));
                    return self.advance(watermark, Trigger::Done, out);
                }
                self.advance(watermark, Trigger::Done, out)?;
                self.add(key, time, index, item, out)
            }
            Event::Progress { newest } => {
                self.advance(i128::from(newest) - self.rules.lateness, Trigger::Done, out)
            }
            Event::End => self.advance(NEVER, Trigger::Done, out),
            Event::Silence => self.advance(NEVER, Trigger::Idle, out),
            Event::Timer => {
                let open = self
                    .windows
                    .iter_mut()
                    .flat_map(|(&end, windows)| windows.iter_mut().map(move |open| (end, open)));
                let mut open: Vec<_> = open.collect();
                open.sort_unstable_by_key(|(end, (_, open))| (open.first, *end));
                for (end, (key, open)) in open {
                    self.now = (saturate(self.watermark), AFTER_CLOSING | open.first);
                    self.rules.fire(key.clone(), end, open, Trigger::Timer, self.now, out);
                }
                Ok(())
            }
        }
    }

    fn add(&mut self, key: K, time: i64, index: u64, item: T, out: &mut Vec<(Place, U)>) -> Result<()> {
        let Shape::Sliding { size, step } = self.rules.shape else {
            let start = if let Shape::Count(_) = self.rules.shape { index.into() } else { 0 };
            return self.fold(&key, start..NEVER, index, &item, out);
        };
        let mut start = first_start(time.into(), size, step);
        while start <= time.into() {
            self.fold(&key, start..start + size, index, &item, out)?;
            start += step;
        }
        Ok(())
    }

    fn fold(
        &mut self,
        key: &K,
        std::ops::Range { start, end }: std::ops::Range<i128>,
        index: u64,
        item: &T,
        out: &mut Vec<(Place, U)>,
    ) -> Result<()> {
        self.now = (saturate(self.watermark), AFTER_CLOSING | index);
        let (rules, now) = (&*self.rules, self.now);
        let windows = self.windows.entry(end).or_default();
        let open = match windows.get_mut(key) {
            Some(open) => open,
            None => {
                rules.budget.claim()?;
                let open = Open { start, first: index, last: index, items: 0, state: (rules.init)() };
                windows.entry(key.clone()).or_insert(open)
            }
        };
        if open.items > 0 && rules.before.as_ref().is_some_and(|fires| fires(&mut open.state, item)) {
            rules.fire(key.clone(), end, open, Trigger::Custom, now, out);
        }
        (rules.fold)(&mut open.state, item);
        (open.last, open.items) = (index, open.items + 1);
        if rules.every.is_some_and(|every| open.items.is_multiple_of(every)) {
            rules.fire(key.clone(), end, open, Trigger::Count, now, out);
        }
        if rules.after.as_ref().is_some_and(|fires| fires(&mut open.state, item)) {
            rules.fire(key.clone(), end, open, Trigger::Custom, now, out);
        }
        if matches!(rules.shape, Shape::Count(size) if open.items == size)
            && let Some((key, mut full)) = windows.remove_entry(key)
        {
            rules.budget.release();
            rules.fire(key, end, &mut full, Trigger::Done, now, out);
        }
        Ok(())
    }

    fn advance(&mut self, watermark: i128, trigger: Trigger, out: &mut Vec<(Place, U)>) -> Result<()> {
        let before = self.watermark;
        while let Shape::Session { gap } = self.rules.shape
            && let Some(entry) = self.held.first_entry()
            && i128::from(entry.key().0) <= watermark
        {
            let ((time, index), (key, item)) = entry.remove_entry();
            let time = i128::from(time);
            self.close(time, trigger, out);
            self.extend_session(&key, time + gap);
            self.fold(&key, time..time + gap, index, &item, out)?;
        }
        self.close(watermark, trigger, out);
        if watermark == NEVER {
            self.watermark = before;
        }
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

    fn close(&mut self, watermark: i128, trigger: Trigger, out: &mut Vec<(Place, U)>) {
        self.watermark = watermark;
        while let Some(entry) = self.windows.first_entry()
            && *entry.key() <= watermark
        {
            let (end, windows) = entry.remove_entry();
            let mut windows: Vec<_> = windows.into_iter().collect();
            windows.sort_unstable_by_key(|(_, open)| open.first);
            for (key, mut open) in windows {
                self.session_ends.remove(&key);
                self.rules.budget.release();
                self.now = (saturate(end), open.first);
                self.rules.fire(key, end, &mut open, trigger, self.now, out);
            }
        }
    }
}

impl<K, T, S, U> Rules<'_, K, T, S, U> {
    fn fire(
        &self,
        key: K,
        end: i128,
        open: &mut Open<S>,
        trigger: Trigger,
        place: Place,
        out: &mut Vec<(Place, U)>,
    ) {
        let end = match self.shape {
            Shape::Global => open.items.into(),
            Shape::Count(_) => i128::from(open.last) + 1,
            Shape::Sliding { .. } | Shape::Session { .. } => end,
        };
        (self.fire)(
            &mut open.state,
            Pane { key, start: saturate(open.start), end: saturate(end), trigger },
            place,
            out,
        );
    }
}
