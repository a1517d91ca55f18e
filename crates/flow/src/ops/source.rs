//! Flows from iterators and channels.

use crate::engine::{Settings, SourceFeed, Stage};
use crate::error::catch;
use crate::{Borrows, Flow};

impl<'a, T: Send + 'a> Flow<T, Borrows<'a>> {
    /// A flow of the items of an iterator or a channel's receiver. It may block, and need not end.
    ///
    /// The iterator runs on a thread of its own. If it is blocked when the flow stops, that thread is left
    /// behind, and ends when `next` returns. So it cannot borrow; that of [`from_ready`](Self::from_ready) can.
    pub fn new<I>(items: I) -> Self
    where
        I: IntoIterator<Item = T, IntoIter: Send + 'static>,
        T: 'static,
    {
        let mut source = items.into_iter();
        Self::from_plan(Settings::default(), move |plan| {
            let (feed, inlet) = plan.inlet(None, true);
            plan.thread("flow-source".into(), move |in_iterator| {
                let mut feed = SourceFeed::new(feed);
                let outcome = catch(|| {
                    while let Some(item) = in_iterator.during(|| source.next())
                        && feed.push(item).is_ok()
                    {}
                    drop(source);
                    Ok(())
                });
                outcome.unwrap_or_else(|error| feed.fail(error));
            });
            Ok(Stage::queued(inlet))
        })
    }

    /// Like [`new`](Self::new), for an iterator that never waits, such as a range or a collection.
    ///
    /// Workers take whole batches straight from it, which is faster still when an item is nanoseconds of
    /// work, and lets it borrow. An iterator that does wait would hold back the batch so far, and block the pool.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// assert_eq!(Flow::from_ready(0..1_000_000).filter(|n| n % 2 == 0).count()?, 500_000);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn from_ready<I>(items: I) -> Self
    where
        I: IntoIterator<Item = T, IntoIter: Send + 'a>,
    {
        let items = items.into_iter();
        Self::from_plan(Settings::default(), |_| Ok(Stage::ready(items)))
    }

    /// A flow of the items of several iterators or receivers, all read at once, each on its own thread.
    /// To read many inputs a few at a time, use `channel_load`.
    pub fn from_iters<I>(sources: impl IntoIterator<Item = I>) -> Self
    where
        I: IntoIterator<Item = T, IntoIter: Send + 'static>,
        T: 'static,
    {
        Self::merge_all(sources.into_iter().map(Self::new).collect())
    }
}
