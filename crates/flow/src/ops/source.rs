//! Flows from iterators and channels.

use crate::Flow;
use crate::engine::{Settings, Stage};
use crate::error::catch;

impl<T: Send + 'static> Flow<T> {
    /// A flow of the items of an iterator or a channel's receiver. It may block, and need not end.
    ///
    /// The iterator runs on a thread of its own. If it is blocked when the flow stops, that thread is left
    /// behind, and ends when `next` returns.
    pub fn new<I>(items: I) -> Self
    where
        I: IntoIterator<Item = T, IntoIter: Send + 'static>,
    {
        Self::from_iters([items])
    }

    /// Like [`new`](Self::new), for an iterator that never waits, such as a range or a collection.
    ///
    /// Workers take whole batches straight from it, which is many times faster when an item is nanoseconds of
    /// work. An iterator that does wait would hold back the batch so far, and block the pool.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// assert_eq!(Flow::from_ready(0..1_000_000).filter(|n| n % 2 == 0).count()?, 500_000);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// ```
    pub fn from_ready<I>(items: I) -> Self
    where
        I: IntoIterator<Item = T, IntoIter: Send + 'static>,
    {
        let items = items.into_iter();
        Self::from_plan(Settings::default(), |plan| Ok(Stage::ready(items, plan)))
    }

    /// A flow of the items of several iterators or receivers, all read at once, each on its own thread.
    /// To read many inputs a few at a time, use `channel_load`.
    pub fn from_iters<I>(sources: impl IntoIterator<Item = I>) -> Self
    where
        I: IntoIterator<Item = T, IntoIter: Send + 'static>,
    {
        let sources: Vec<_> = sources.into_iter().map(I::into_iter).collect();
        Self::from_plan(Settings::default(), move |plan| {
            let (feed, inlet) = plan.inlet(None, sources.len() == 1);
            for (index, mut source) in sources.into_iter().enumerate() {
                let feed = feed.clone();
                plan.thread(format!("flow-source-{index}"), move |in_iterator| {
                    let outcome = catch(|| {
                        while let Some(item) = in_iterator.during(|| source.next())
                            && feed.push(item).is_ok()
                        {}
                        drop(source);
                        Ok(())
                    });
                    outcome.unwrap_or_else(|error| feed.fail(error));
                });
            }
            Ok(Stage::Queued(inlet))
        })
    }
}
