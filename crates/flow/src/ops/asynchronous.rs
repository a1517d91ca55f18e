//! Flows to and from streams, and the bounded map for async functions.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::{FutureExt, Stream, StreamExt, stream};

use crate::engine::{Batch, End, Settings, Stage, blame};
use crate::error::nonzero;
use crate::{Error, Flow, Result};

impl<T: Send + 'static> Flow<T> {
    /// A flow of the items of a stream. The flow's consumer polls the stream, so it runs in the consumer's runtime.
    pub fn from_stream(items: impl Stream<Item = T> + Send + 'static) -> Self {
        let lane = items.map(|item| Batch::new(vec![item])).boxed();
        Self::from_plan(Settings::default(), |plan| Ok(plan.on_consumer(|plan| Stage::spread(lane, plan))))
    }

    /// Runs the flow as a stream, on any runtime. It behaves as [`Items`](crate::Items) does: in particular, an error
    /// or a drop blocks the thread until the closures running on the pool have returned.
    pub fn into_stream(self) -> impl Stream<Item = Result<T>> + Send + Unpin {
        let mut items = self.into_iter();
        stream::poll_fn(move |cx| items.poll_item(cx))
    }

    /// Transforms each item with an async function, `calls` at a time.
    ///
    /// The flow's consumer polls the futures, so use [`into_stream`](Self::into_stream) if they need a runtime.
    /// When the flow stops, those in progress are dropped.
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
    pub fn map_async<F>(self, calls: usize, f: impl Fn(T) -> F + Send + Sync + 'static) -> Flow<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let f = Arc::new(f);
        self.then(move |stage, plan| {
            let inlet = Stage::requeue(vec![stage], plan);
            let stage =
                Stage::dealt(&inlet, nonzero("map_async's calls", calls)?, 1).map_lanes(plan, |lane, _| {
                    let f = Arc::clone(&f);
                    lane.then(move |batch| call(Arc::clone(&f), batch)).boxed()
                });
            Ok(Stage::Queued(plan.on_consumer(|plan| Stage::requeue(vec![stage], plan))))
        })
    }
}

async fn call<T, F: Future>(f: Arc<impl Fn(T) -> F>, batch: Batch<T>) -> Batch<F::Output> {
    let Batch { items: inputs, position, origin, mut end } = batch;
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
    Batch { items, position, origin, end }
}
