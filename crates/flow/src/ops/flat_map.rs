//! The step that turns one item into any number, without holding them all.

use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Instant;
use std::{mem, vec};

use futures::{StreamExt, stream};

use crate::engine::{Batch, BatchSizer, End, FIRST_PLACE, Lane, Place, Places, blame};
use crate::error::catch;
use crate::{Borrows, Flow};

impl<'a, T: Send + 'a> Flow<T, Borrows<'a>> {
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
    pub fn flat_map<I>(self, f: impl Fn(T) -> I + Send + Sync + 'a) -> Flow<I::Item, Borrows<'a>>
    where
        I: IntoIterator<Item: Send + 'a, IntoIter: Send + 'a>,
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

    /// The place of the input that is being expanded.
    fn place(&self) -> Place {
        let places = self.batch.places.as_ref().zip(self.taken.checked_sub(1));
        places.map_or(FIRST_PLACE, |(places, index)| places.items[index])
    }

    /// Fills `output` up to `size`, and says whether the batch is used up.
    fn fill(&mut self, output: &mut Batch<I::Item>, size: usize, f: &impl Fn(T) -> I) -> bool {
        loop {
            if let Some(current) = &mut self.current {
                output.items.extend(current.take(size - output.items.len()));
                self.give_places(output);
                if output.items.len() == size {
                    return false;
                }
            }
            let Some(input) = self.inputs.next() else { return true };
            self.taken += 1;
            self.current = Some(f(input));
        }
    }

    #[inline]
    fn give_places(&self, output: &mut Batch<I::Item>) {
        if let Some(places) = &mut output.places {
            places.items.resize(output.items.len(), self.place());
        }
    }
}

pub(super) fn expand<'a, T, I>(
    mut lane: Lane<'a, T>,
    max_batch: usize,
    f: impl Fn(T) -> I + Send + 'a,
) -> Lane<'a, I::Item>
where
    T: Send + 'a,
    I: Iterator<Item: Send + 'a> + Send + 'a,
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
        let Batch { label, origin, places, .. } = &expansion.batch;
        let places = places.as_ref().map(|places| Places { items: Vec::new(), failure: places.failure });
        let (mut output, origin) = (Batch { label: *label, places, ..Batch::new(Vec::new()) }, *origin);
        let started = Instant::now();
        output.end = match catch(|| Ok(expansion.fill(&mut output, size, &f))) {
            Ok(true) => expansion.batch.end,
            Ok(false) => {
                unfinished = Some(expansion);
                End::Partial
            }
            Err(error) => {
                expansion.give_places(&mut output);
                output.places.iter_mut().for_each(|places| places.failure = expansion.place());
                End::Failed(blame(error, origin, expansion.taken))
            }
        };
        sizer.record(started, output.items.len());
        Poll::Ready(Some(output))
    })
    .boxed()
}
