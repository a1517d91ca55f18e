//! Steps that move items between workers.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::task::{Poll, ready};

use foldhash::quality::FixedState;
use futures::{StreamExt, stream};

use crate::engine::{Batch, End, Lane, Places, Plan, Settings, Stage};
use crate::{Borrows, Flow};

pub(super) fn hash_of(key: &(impl Hash + ?Sized)) -> u64 {
    FixedState::default().hash_one(key)
}

pub(crate) fn partition_of(key: &impl Hash, partitions: usize) -> usize {
    (hash_of(key) % partitions as u64) as usize
}

pub(super) fn partition<'a, T: Send + 'a>(
    stage: Stage<'a, T>,
    plan: &mut Plan<'a>,
    hash: impl Fn(&T) -> u64 + Send + Sync + 'a,
) -> Stage<'a, T> {
    let (hash, is_ordered, sources) = (Arc::new(hash), plan.ordered, stage.layout.gates.len().max(1));
    stage.route(plan, move |partitions| {
        // Each source is counted by itself, so that places do not depend on how the sources interleave.
        let (hash, mut counts) = (Arc::clone(&hash), vec![0; sources]);
        move |batch: Batch<T>| {
            let source = batch.label.source;
            batch.apply(|input, buckets| {
                let bucket = || Batch::new(Vec::with_capacity(input.len() / partitions));
                buckets.resize_with(partitions, || Batch {
                    places: is_ordered.then(Places::default),
                    ..bucket()
                });
                for item in input {
                    let bucket = &mut buckets[(hash(&item) % partitions as u64) as usize];
                    bucket.items.push(item);
                    if let Some(places) = &mut bucket.places {
                        places.items.push((source as i64, counts[source]));
                        counts[source] += 1;
                    }
                }
                Ok(())
            })
        }
    })
}

impl<'a, T: Send + 'a> Flow<T, Borrows<'a>> {
    /// Sends items with equal keys to the same worker, for the steps up to the next one that moves items.
    /// See [`reduce`](Self::reduce) for an example.
    pub fn partition<K: Hash>(self, key: impl Fn(&T) -> K + Send + Sync + 'a) -> Self {
        self.partition_by_hash(move |item| hash_of(&key(item)))
    }

    /// Like [`partition`](Self::partition), for a key that is a part of the item, and is not copied.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// let visits = Flow::new([(String::from("ada"), 3), (String::from("ada"), 4)]);
    /// let longest = visits.partition_ref(|visit| &visit.0).reduce(|| 0, |sum, visit| *sum += visit.1);
    /// assert_eq!(longest.take_sorted(1, |a, b| b.cmp(a))?, [7]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn partition_ref<K: Hash + ?Sized>(self, key: impl Fn(&T) -> &K + Send + Sync + 'a) -> Self {
        self.partition_by_hash(move |item| hash_of(key(item)))
    }

    /// Sends each item to worker number `hash(item) % workers`.
    pub fn partition_by_hash(self, hash: impl Fn(&T) -> u64 + Send + Sync + 'a) -> Self {
        self.then(|stage, plan| Ok(partition(stage, plan, hash)))
    }

    /// Deals the items out again to whichever worker is free: after a step that leaves some with far more than
    /// others, or to go back to batches after [`concurrency`](Self::concurrency).
    pub fn shuffle(self) -> Self {
        self.then(|stage, plan| {
            let mut stage = stage.requeue(plan);
            stage.layout.width = None;
            Ok(stage)
        })
    }

    /// Interleaves the items of this flow and others as they come. Where their settings differ, the first wins.
    /// A window by event time goes by the time of each of them.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// assert_eq!(Flow::new(0..3).merge([Flow::new(10..12).map(|n| n * 2)]).sum()?, 45);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn merge(self, others: impl IntoIterator<Item = Self>) -> Self {
        Self::merge_all([self].into_iter().chain(others).collect())
    }

    pub(super) fn merge_all(mut flows: Vec<Self>) -> Self {
        let settings = flows.iter_mut().map(|flow| std::mem::take(&mut flow.settings)).reduce(Settings::or);
        Self::from_plan(settings.unwrap_or_default(), |plan| {
            let stages = flows.into_iter().map(|flow| flow.build(plan)).collect::<Result<_, _>>()?;
            Ok(Stage::merge(stages, plan))
        })
    }

    /// Pairs each item with its index. This makes the flow [`ordered`](Self::ordered).
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// let odd = Flow::new(1..=5).filter(|n| n % 2 == 1).enumerate();
    /// assert_eq!(odd.collect::<Vec<_>>()?, [(0, 1), (1, 3), (2, 5)]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn enumerate(self) -> Flow<(usize, T), Borrows<'a>> {
        let mut indices = 0..;
        let number = move |batch: Batch<T>| {
            batch.apply(|input, output| {
                output.extend(input.zip(&mut indices).map(|(item, index)| (index, item)));
                Ok(())
            })
        };
        self.ordered().then(|stage, plan| Ok(stage.serially(plan, |lane| lane.map(number).boxed())))
    }

    /// Ends the flow after `n` items, which are the first `n` if it is [`ordered`](Self::ordered).
    /// Later steps see no others.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// assert_eq!(Flow::new(1..).filter(|n| n % 7 == 0).take(3).ordered().collect::<Vec<u32>>()?, [7, 14, 21]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn take(self, n: usize) -> Self {
        self.then(move |stage, plan| Ok(stage.serially(plan, |lane| first(lane, n))))
    }
}

fn first<'a, T: Send + 'a>(mut lane: Lane<'a, T>, mut wanted: usize) -> Lane<'a, T> {
    stream::poll_fn(move |cx| {
        if wanted == 0 {
            return Poll::Ready(None);
        }
        Poll::Ready(ready!(lane.poll_next_unpin(cx)).map(|mut batch| {
            batch.items.truncate(wanted);
            wanted -= batch.items.len();
            if wanted == 0 {
                // A failure after the last wanted item is one that a sequential run would never have met.
                batch.end = End::Complete;
            }
            batch
        }))
    })
    .boxed()
}
