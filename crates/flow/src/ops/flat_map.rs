//! The step that turns one item into any number, without holding them all.

use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Instant;
use std::{mem, vec};

use futures::{StreamExt, stream};

use crate::Flow;
use crate::engine::{Batch, BatchSizer, End, Lane, blame};
use crate::error::catch;

impl<T: Send + 'static> Flow<T> {
    /// Replaces each item with the items of an iterator: the parallel `for`. The iterator is read only as fast
    /// as its items are wanted, so it need not end. It runs on the pool; one that waits on a channel belongs in
    /// [`channel_load`](crate::channel_load).
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// let words = Flow::new(["to be", "or not"]).flat_map(|line| line.split(' ')).ordered();
    /// assert_eq!(words.collect::<Vec<_>>()?, ["to", "be", "or", "not"]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn flat_map<I>(self, f: impl Fn(T) -> I + Send + Sync + 'static) -> Flow<I::Item>
    where
        I: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static>,
    {
        let f = Arc::new(f);
        self.map_lanes(move |lane, max_batch| {
            let f = Arc::clone(&f);
            expand(lane, max_batch, move |item| f(item).into_iter())
        })
    }
}

/// An input batch that is partly expanded.
struct Expansion<T, I> {
    inputs: vec::IntoIter<T>,
    taken: usize,
    current: Option<I>,
    /// The batch without its items.
    batch: Batch<T>,
}

impl<T, I: Iterator> Expansion<T, I> {
    fn new(mut batch: Batch<T>) -> Self {
        Self { inputs: mem::take(&mut batch.items).into_iter(), taken: 0, current: None, batch }
    }

    /// Fills `output` up to `size`, and says whether the batch is used up.
    fn fill(&mut self, output: &mut Vec<I::Item>, size: usize, f: &impl Fn(T) -> I) -> bool {
        loop {
            if let Some(current) = &mut self.current {
                output.extend(current.take(size - output.len()));
                if output.len() == size {
                    return false;
                }
            }
            let Some(input) = self.inputs.next() else { return true };
            self.taken += 1;
            self.current = Some(f(input));
        }
    }
}

pub(super) fn expand<T, I>(
    mut lane: Lane<T>,
    max_batch: usize,
    f: impl Fn(T) -> I + Send + 'static,
) -> Lane<I::Item>
where
    T: Send + 'static,
    I: Iterator<Item: Send + 'static> + Send + 'static,
{
    let (mut sizer, mut unfinished) = (BatchSizer::new(max_batch), None);
    stream::poll_fn(move |cx| {
        let size = sizer.next_size();
        let mut expansion = match unfinished.take() {
            Some(expansion) => expansion,
            None => match ready!(lane.poll_next_unpin(cx)) {
                Some(batch) => Expansion::new(batch),
                None => return Poll::Ready(None),
            },
        };
        let (position, mut items) = (expansion.batch.position, Vec::new());
        let started = Instant::now();
        let end = match catch(|| Ok(expansion.fill(&mut items, size, &f))) {
            Ok(true) => expansion.batch.end,
            Ok(false) => {
                unfinished = Some(expansion);
                End::Partial
            }
            Err(error) => End::Failed(blame(error, expansion.batch.origin, expansion.taken)),
        };
        sizer.record(started, items.len());
        Poll::Ready(Some(Batch { items, position, origin: None, end }))
    })
    .boxed()
}
