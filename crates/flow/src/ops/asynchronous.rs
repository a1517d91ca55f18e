//! Flows to and from streams, and the bounded map for async functions.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::{FutureExt, Stream, StreamExt, stream};

use crate::engine::{Batch, End, Layout, Settings, Stage, Width, blame};
use crate::error::nonzero;
use crate::{Borrows, Error, Flow, Result};

impl<'a, T: Send + 'a> Flow<T, Borrows<'a>> {
    /// A flow of the items of a stream. It is polled as the futures of [`map_async`](Self::map_async) are.
    pub fn from_stream(items: impl Stream<Item = T> + Send + 'a) -> Self {
        let lane = items.map(|item| Batch::new(vec![item])).boxed();
        Self::from_plan(Settings::default(), |plan| {
            Ok(plan.asynchronously(|plan| Stage::spread(vec![lane], Layout::default(), plan)))
        })
    }

    /// Transforms each item with an async function, `calls` at a time.
    ///
    /// The futures are polled on a thread of their own, so they go on while the consumer is busy. That thread is
    /// inside the consumer's Tokio runtime, if it has one. When the flow stops, those in progress are dropped.
    ///
    /// In async code, consume the flow with [`into_stream`](Flow::into_stream). The other ways block their
    /// thread, and fail after three seconds if that leaves the runtime with none.
    ///
    /// ```
    /// # use chunkmill_flow::Flow;
    /// # use futures::TryStreamExt;
    /// # futures::executor::block_on(async {
    /// let doubled = Flow::new(1..=3).map_async(100, |n| async move { n * 2 }).ordered();
    /// assert_eq!(doubled.into_stream().try_collect::<Vec<_>>().await?, [2, 4, 6]);
    /// # Ok::<(), chunkmill_flow::Error>(())
    /// # }).unwrap();
    /// ```
    pub fn map_async<F>(
        self,
        calls: usize,
        f: impl Fn(T) -> F + Send + Sync + 'a,
    ) -> Flow<F::Output, Borrows<'a>>
    where
        F: Future<Output: Send + 'a> + Send + 'a,
    {
        let f = Arc::new(f);
        self.then(move |stage, plan| {
            let width = Width { lanes: nonzero("map_async's calls", calls)?, max_batch: 1 };
            let stage = stage.requeue(plan);
            let after = stage.layout.width;
            let calls = stage.with_width(width, plan).map_lanes(plan, |lane, _, _| {
                let f = Arc::clone(&f);
                lane.then(move |batch| call(Arc::clone(&f), batch)).boxed()
            });
            // Those lanes need no threads.
            plan.remove_threads(width.lanes);
            let mut done = plan.asynchronously(|plan| calls.requeue(plan));
            done.layout.width = after;
            Ok(done)
        })
    }
}

impl<T: Send + 'static> Flow<T> {
    /// Runs the flow as a stream, on any runtime. It behaves as [`Items`](crate::Items) does: in particular, an error
    /// or a drop blocks the thread until the closures running on the pool have returned.
    pub fn into_stream(self) -> impl Stream<Item = Result<T>> + Send + Unpin {
        let mut items = self.into_iter();
        stream::poll_fn(move |cx| items.poll_item(cx))
    }
}

async fn call<T, F: Future>(f: Arc<impl Fn(T) -> F>, batch: Batch<T>) -> Batch<F::Output> {
    let Batch { items: inputs, label, origin, places, mut end } = batch;
    let mut items = Vec::with_capacity(inputs.len());
    for input in inputs {
        match AssertUnwindSafe(async { f(input).await }).catch_unwind().await {
            Ok(output) => items.push(output),
            Err(payload) => {
                end = End::Failed(blame(Error::panicked(payload), origin, items.len() + 1));
                break;
            }
        }
    }
    Batch { items, label, origin, places, end }
}
