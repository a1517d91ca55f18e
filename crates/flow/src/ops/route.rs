//! Steps that move items between workers.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::task::{Poll, ready};
use std::vec;

use foldhash::quality::FixedState;
use futures::{StreamExt, stream};

use crate::Flow;
use crate::engine::{End, Lane, Plan, Stage};

fn hash_of(key: &impl Hash) -> u64 {
    FixedState::default().hash_one(key)
}

pub(crate) fn partition_of(key: &impl Hash, partitions: usize) -> usize {
    (hash_of(key) % partitions as u64) as usize
}

pub(super) fn partition<T: Send + 'static>(
    stage: Stage<T>,
    plan: &mut Plan,
    choose: impl Fn(&T, usize) -> usize + Send + Sync + 'static,
) -> Stage<T> {
    let choose = Arc::new(choose);
    let sort = move |input: &mut vec::IntoIter<T>, buckets: &mut [Vec<T>]| {
        input.for_each(|item| buckets[choose(&item, buckets.len())].push(item));
        Ok(())
    };
    Stage::route(stage.outputs(plan).into_iter().map(|lane| (lane, sort.clone())), plan)
}

impl<T: Send + 'static> Flow<T> {
    /// Sends items with equal keys to the same worker, for the steps up to the next one that moves items.
    /// See [`reduce`](Self::reduce) for an example.
    pub fn partition<K: Hash>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> Self {
        self.partition_by_hash(move |item| hash_of(&key(item)))
    }

    /// Sends each item to worker number `hash(item) % workers`.
    pub fn partition_by_hash(self, hash: impl Fn(&T) -> u64 + Send + Sync + 'static) -> Self {
        self.then(|stage, plan| {
            Ok(partition(stage, plan, move |item, count| (hash(item) % count as u64) as usize))
        })
    }

    /// Deals the items out again to whichever worker is free: after a step that leaves some with far more than
    /// others, or to go back to batches after [`concurrency`](Self::concurrency).
    pub fn shuffle(self) -> Self {
        self.merge([])
    }

    /// Interleaves the items of this flow and others as they come. Where their settings differ, the first wins.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// assert_eq!(Flow::new(0..3).merge([Flow::new(10..12).map(|n| n * 2)]).sum()?, 45);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn merge(self, others: impl IntoIterator<Item = Self>) -> Self {
        let (mut settings, mut builds) = (self.settings, vec![self.build]);
        for other in others {
            settings = settings.or(other.settings);
            builds.push(other.build);
        }
        Self::from_plan(settings, |plan| {
            let stages = builds.into_iter().map(|build| build(plan)).collect::<Result<_, _>>()?;
            Ok(Stage::Queued(Stage::requeue(stages, plan)))
        })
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
        self.then(move |stage, plan| Ok(Stage::spread(first(stage.gather(plan), n), plan)))
    }
}

fn first<T: Send + 'static>(mut lane: Lane<T>, mut wanted: usize) -> Lane<T> {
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
