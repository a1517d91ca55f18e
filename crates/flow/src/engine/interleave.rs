//! Puts the items of an ordered flow's partitions back in order.
//!
//! Every partition gets a batch, though it be empty, for each that is routed. So they go in *rounds*, and
//! within a round each partition's items ascend by their places.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::task::{Context, Poll};

use futures::{StreamExt, stream};

use super::{Batch, End, Label, Lane, Place};
use crate::Error;

struct Partition<'a, T> {
    /// `None` once it has ended.
    lane: Option<Lane<'a, T>>,
    items: VecDeque<(Place, Result<T, Error>)>,
    /// Whether no more of this round is to come.
    is_complete: bool,
}

pub(super) fn interleave<'a, T: Send + 'a>(lanes: Vec<Lane<'a, T>>) -> Lane<'a, T> {
    let partition = |lane| Partition { lane: Some(lane), items: VecDeque::new(), is_complete: false };
    let mut partitions: Vec<_> = lanes.into_iter().map(partition).collect();
    let mut label = Label::default();
    stream::poll_fn(move |cx| {
        let mut is_waiting = false;
        for partition in &mut partitions {
            match partition.poll_fill(cx, &mut label) {
                Poll::Ready(Err(error)) => return Poll::Ready(Some(Batch::failed(error))),
                polled => is_waiting |= polled.is_pending(),
            }
        }
        if is_waiting {
            return Poll::Pending;
        }
        if partitions.iter().all(|partition| partition.lane.is_none()) {
            return Poll::Ready(None);
        }
        let batch = merge(&mut partitions);
        if partitions.iter().all(|partition| partition.is_complete && partition.items.is_empty()) {
            partitions.iter_mut().for_each(|partition| partition.is_complete = partition.lane.is_none());
        }
        Poll::Ready(Some(Batch { label, ..batch }))
    })
    .boxed()
}

/// Takes the least item for as long as it is certain which that is.
fn merge<T>(partitions: &mut [Partition<'_, T>]) -> Batch<T> {
    let head = |index, partition: &Partition<'_, T>| Some(Reverse((partition.items.front()?.0, index)));
    let mut heads: BinaryHeap<_> =
        partitions.iter().enumerate().filter_map(|(index, partition)| head(index, partition)).collect();
    let mut batch = Batch::new(Vec::new());
    while let Some(Reverse((_, index))) = heads.pop()
        && let partition = &mut partitions[index]
        && let Some((_, item)) = partition.items.pop_front()
    {
        match item {
            Ok(item) => batch.items.push(item),
            Err(error) => return Batch { end: End::Failed(error), ..batch },
        }
        if partition.items.is_empty() && !partition.is_complete {
            break;
        }
        heads.extend(head(index, partition));
    }
    batch
}

impl<T> Partition<'_, T> {
    /// Waits for the partition's next item, or the end of its round. A failure that has no place is due at once.
    fn poll_fill(&mut self, cx: &mut Context<'_>, label: &mut Label) -> Poll<Result<(), Error>> {
        while let Some(lane) = &mut self.lane
            && self.items.is_empty()
            && !self.is_complete
        {
            let Some(batch) = std::task::ready!(lane.poll_next_unpin(cx)) else {
                (self.lane, self.is_complete) = (None, true);
                break;
            };
            *label = batch.label;
            self.is_complete = !matches!(batch.end, End::Partial);
            let (places, failure) = batch.places.map(|places| (places.items, places.failure)).unzip();
            self.items.extend(places.into_iter().flatten().zip(batch.items.into_iter().map(Ok)));
            match (batch.end, failure) {
                (End::Failed(error), Some(place)) => self.items.push_back((place, Err(error))),
                (End::Failed(error), None) => return Poll::Ready(Err(error)),
                (End::Partial | End::Complete, _) => {}
            }
        }
        Poll::Ready(Ok(()))
    }
}
