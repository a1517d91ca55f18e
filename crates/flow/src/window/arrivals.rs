//! Puts the items of a window's sources in one order that does not depend on when they arrive.
//!
//! The next item is the earliest of those at the head of each source, so time moves on only as far as the slowest
//! source has come. It follows that an item is late only by the times of its own source.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::StreamExt;
use futures::stream::BoxStream;

use super::Clock;
use crate::engine::{Batch, Gate, Lane};

pub(super) enum Arrival<I> {
    Item(i64, I),
    /// Every source has been silent for the idle timeout.
    Silence,
}

struct Source<I> {
    held: VecDeque<(i64, I)>,
    gate: Option<Arc<Gate>>,
    has_ended: bool,
    /// For how many milliseconds it has been waited for. Time spent on a slow consumer does not count.
    silent_for: i128,
}

pub(super) struct Arrivals<'a, I> {
    /// `None` once it has ended.
    lane: Option<Lane<'a, (i64, I)>>,
    sources: Vec<Source<I>>,
    /// How many items of one source may wait for the others.
    max_lead: usize,
    idle_timeout: Option<i128>,
    clock: Clock,
    ticks: BoxStream<'static, ()>,
    waiting_since: Option<i128>,
    is_silent: bool,
}

impl<'a, I> Arrivals<'a, I> {
    /// Without `gates`, all items count as one source.
    pub(super) fn new(
        lane: Lane<'a, (i64, I)>,
        gates: Vec<Arc<Gate>>,
        max_lead: usize,
        idle_timeout: Option<i128>,
        clock: Clock,
        ticks: BoxStream<'static, ()>,
    ) -> Self {
        let gates = if gates.is_empty() { vec![None] } else { gates.into_iter().map(Some).collect() };
        let source = |gate| Source { held: VecDeque::new(), gate, has_ended: false, silent_for: 0 };
        let sources = gates.into_iter().map(source).collect();
        Self {
            lane: Some(lane),
            sources,
            max_lead,
            idle_timeout,
            clock,
            ticks,
            waiting_since: None,
            is_silent: true,
        }
    }

    /// A tick of the clock gives a batch too, so that the step after it looks at the time while no items come.
    pub(super) fn poll_batch(&mut self, cx: &mut Context<'_>) -> Poll<Option<Batch<Arrival<I>>>> {
        let Some(lane) = &mut self.lane else { return Poll::Ready(None) };
        let (polled, now) = (lane.poll_next_unpin(cx), self.clock.millis());
        let waited = self.waiting_since.take().map_or(0, |since| now - since);
        for source in &mut self.sources {
            source.silent_for +=
                if source.gate.as_ref().is_some_and(|gate| gate.is_closed()) { 0 } else { waited };
        }
        let mut arrivals = Batch::new(Vec::new());
        match polled {
            Poll::Ready(Some(batch)) => {
                self.hold(batch.label.source, batch.items, batch.label.ends_source);
                arrivals.end = batch.end;
            }
            Poll::Ready(None) => {
                self.lane = None;
                self.sources.iter_mut().for_each(|source| source.has_ended = true);
            }
            Poll::Pending => {
                self.waiting_since = Some(now);
                if self.ticks.poll_next_unpin(cx) != Poll::Ready(Some(())) {
                    return Poll::Pending;
                }
            }
        }
        self.release(&mut arrivals.items);
        if !arrivals.items.is_empty() {
            self.waiting_since = None;
        }
        Poll::Ready(Some(arrivals))
    }

    fn hold(&mut self, index: usize, items: Vec<(i64, I)>, ends_source: bool) {
        if !items.is_empty() && std::mem::take(&mut self.is_silent) {
            // Sources that paused together may well come back together.
            self.sources.iter_mut().for_each(|source| source.silent_for = 0);
        }
        let is_one_of_many = self.sources.len() > 1;
        let source = &mut self.sources[if is_one_of_many { index } else { 0 }];
        source.has_ended |= ends_source && is_one_of_many;
        if !items.is_empty() {
            source.silent_for = 0;
            source.held.extend(items);
        }
    }

    fn release(&mut self, out: &mut Vec<Arrival<I>>) {
        let timeout = self.idle_timeout.unwrap_or(i128::MAX);
        let is_awaited = |source: &Source<I>| !source.has_ended && source.silent_for < timeout;
        let is_missing = |source: &Source<I>| source.held.is_empty() && is_awaited(source);
        if let [only] = &mut self.sources[..] {
            out.extend(only.held.drain(..).map(|(time, item)| Arrival::Item(time, item)));
        } else if !self.sources.iter().any(is_missing) {
            let head = |index, source: &Source<I>| Some(Reverse((source.held.front()?.0, index)));
            let mut heads: BinaryHeap<_> =
                self.sources.iter().enumerate().filter_map(|(index, source)| head(index, source)).collect();
            while let Some(Reverse((_, index))) = heads.pop() {
                let source = &mut self.sources[index];
                out.extend(source.held.pop_front().map(|(time, item)| Arrival::Item(time, item)));
                if is_missing(source) {
                    break;
                }
                heads.extend(head(index, source));
            }
        }
        for source in &self.sources {
            source.gate.iter().for_each(|gate| gate.set_closed(source.held.len() >= self.max_lead));
        }
        let has_timed_out = self.sources.iter().any(|source| !source.has_ended);
        if has_timed_out
            && !self.sources.iter().any(is_awaited)
            && !std::mem::replace(&mut self.is_silent, true)
        {
            out.push(Arrival::Silence);
        }
    }
}
