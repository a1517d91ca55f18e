//! A stage's lanes, and the three ways items leave them: gathered, dealt out again, or routed.

use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::vec;

use futures::channel::mpsc;
use futures::{SinkExt, StreamExt};

use super::ready::Ready;
use super::reorder::Reorder;
use super::{Batch, End, Feed, Inlet, Lane, Plan};
use crate::error::catch;
use crate::sync::yield_now;
use crate::{Error, Result, Stopped};

/// How long a lane keeps a pool thread before it lets others have a turn.
const TIME_SLICE: Duration = Duration::from_millis(2);

pub(crate) enum Stage<T> {
    /// No step has been added yet, so the number of lanes is still open.
    Queued(Arc<Inlet<T>>),
    Lanes {
        lanes: Vec<Lane<T>>,
        /// Whether the batches' positions give their input order.
        sequenced: bool,
        max_batch: usize,
    },
}

impl<T: Send + 'static> Stage<T> {
    pub(crate) fn unsequenced(lanes: Vec<Lane<T>>, plan: &Plan) -> Self {
        Self::Lanes { lanes, sequenced: false, max_batch: plan.max_batch }
    }

    pub(crate) fn dealt(inlet: &Arc<Inlet<T>>, lanes: usize, max_batch: usize) -> Self {
        Self::Lanes { lanes: inlet.deal(lanes, max_batch), sequenced: true, max_batch }
    }

    pub(crate) fn ready(items: impl Iterator<Item = T> + Send + 'static, plan: &Plan) -> Self {
        let lanes = Ready::deal(items, plan.workers, plan.max_batch);
        Self::Lanes { lanes, sequenced: true, max_batch: plan.max_batch }
    }

    /// Adds a step to each lane. `step` also gets the stage's largest batch size.
    pub(crate) fn map_lanes<U>(
        self,
        plan: &Plan,
        mut step: impl FnMut(Lane<T>, usize) -> Lane<U>,
    ) -> Stage<U> {
        match self {
            Self::Queued(inlet) => Self::dealt(&inlet, plan.workers, plan.max_batch).map_lanes(plan, step),
            Self::Lanes { lanes, sequenced, max_batch } => {
                let lanes = lanes.into_iter().map(|lane| step(lane, max_batch)).collect();
                Stage::Lanes { lanes, sequenced, max_batch }
            }
        }
    }

    pub(crate) fn into_lanes(self, plan: &Plan) -> Vec<Lane<T>> {
        match self {
            Self::Queued(inlet) => inlet.deal(plan.workers, plan.max_batch),
            Self::Lanes { lanes, .. } => lanes,
        }
    }

    /// The lanes to pump onward: one, in input order, if the flow is ordered.
    pub(crate) fn outputs(self, plan: &mut Plan) -> Vec<Lane<T>> {
        match self {
            Self::Lanes { sequenced: true, .. } | Self::Queued(_) if plan.ordered => vec![self.gather(plan)],
            _ => self.into_lanes(plan),
        }
    }

    /// Joins the lanes into one, which runs none of the caller's code when it is polled.
    pub(crate) fn gather(self, plan: &mut Plan) -> Lane<T> {
        let (lanes, sequenced) = match self {
            Self::Queued(inlet) => return inlet.deal(1, plan.max_batch).remove(0),
            Self::Lanes { lanes, sequenced, .. } => (lanes, sequenced),
        };
        let capacity = plan.read_ahead.unwrap_or(2 * lanes.len());
        if sequenced && plan.ordered {
            let (reorder, gathered) = Reorder::open(lanes.len(), capacity);
            lanes.into_iter().for_each(|lane| plan.coroutine(pump(lane, Arc::clone(&reorder))));
            gathered
        } else {
            let (sender, gathered) = channel(capacity);
            lanes.into_iter().for_each(|lane| plan.coroutine(pump(lane, sender.clone())));
            gathered.boxed()
        }
    }

    /// Deals the items of one lane out again, so that the steps after it run in parallel.
    pub(crate) fn spread(lane: Lane<T>, plan: &mut Plan) -> Self {
        Self::Queued(Self::requeue(vec![Self::unsequenced(vec![lane], plan)], plan))
    }

    /// Puts the items of several stages in one queue, to be dealt out to whichever lane is free.
    pub(crate) fn requeue(stages: Vec<Self>, plan: &mut Plan) -> Arc<Inlet<T>> {
        if let [Self::Queued(inlet)] = stages.as_slice() {
            return Arc::clone(inlet);
        }
        let (feed, inlet) = plan.inlet(None, false);
        for stage in stages {
            stage.outputs(plan).into_iter().for_each(|lane| plan.coroutine(pump(lane, feed.clone())));
        }
        inlet
    }

    /// Sends each item to a lane of the next stage, which has one for each worker.
    /// Each of `lanes` comes with the step that sorts a batch into one bucket for each of those.
    pub(crate) fn route<U, F>(lanes: impl IntoIterator<Item = (Lane<U>, F)>, plan: &mut Plan) -> Self
    where
        U: Send + 'static,
        F: FnMut(&mut vec::IntoIter<U>, &mut [Vec<T>]) -> Result<()> + Send + 'static,
    {
        let partitions = plan.workers;
        let (senders, receivers): (Vec<_>, Vec<_>) = (0..partitions).map(|_| channel(2)).unzip();
        for (lane, mut sort) in lanes {
            let buckets = lane.map(move |batch| {
                batch.apply(|input, buckets| {
                    buckets.resize_with(partitions, || Vec::with_capacity(input.len() / partitions));
                    sort(input, buckets)
                })
            });
            plan.coroutine(pump(buckets.boxed(), Partitions(senders.clone())));
        }
        Self::unsequenced(receivers.into_iter().map(StreamExt::boxed).collect(), plan)
    }
}

fn channel<T>(capacity: usize) -> (mpsc::Sender<T>, mpsc::Receiver<T>) {
    // It panics on a capacity near `usize::MAX`, which a caller may pass to mean "no limit".
    mpsc::channel(capacity.min(1 << 24))
}

/// Where a lane's batches go.
trait Outlet<T>: Send + Sized + 'static {
    fn accept(&mut self, batch: Batch<T>) -> impl Future<Output = Result<(), Stopped>> + Send;

    /// The lane has ended without a failure.
    fn close(self) {}
}

impl<T: Send + 'static> Outlet<T> for mpsc::Sender<Batch<T>> {
    async fn accept(&mut self, batch: Batch<T>) -> Result<(), Stopped> {
        if batch.items.is_empty() && !batch.is_failed() {
            // Or a lane that keeps nothing would read on after a `take` has had enough.
            return if self.is_closed() { Err(Stopped) } else { Ok(()) };
        }
        self.send(batch).await.map_err(|_| Stopped)
    }
}

impl<T: Send + 'static> Outlet<T> for Arc<Reorder<T>> {
    async fn accept(&mut self, batch: Batch<T>) -> Result<(), Stopped> {
        if !(batch.items.is_empty() && matches!(batch.end, End::Partial)) {
            Reorder::send(self, batch).await;
        }
        Ok(())
    }

    fn close(self) {
        self.close_lane();
    }
}

impl<T: Send + 'static> Outlet<T> for Feed<T> {
    async fn accept(&mut self, batch: Batch<T>) -> Result<(), Stopped> {
        self.send(batch).await
    }
}

struct Partitions<T>(Vec<mpsc::Sender<Batch<T>>>);

impl<T: Send + 'static> Outlet<Vec<T>> for Partitions<T> {
    async fn accept(&mut self, buckets: Batch<Vec<T>>) -> Result<(), Stopped> {
        for (partition, bucket) in self.0.iter_mut().zip(buckets.items) {
            partition.accept(Batch::new(bucket)).await?;
        }
        match buckets.end {
            End::Failed(error) => self.0[0].accept(Batch::failed(error)).await,
            End::Partial | End::Complete => Ok(()),
        }
    }
}

async fn pump<T: Send + 'static>(lane: Lane<T>, mut outlet: impl Outlet<T>) {
    let mut lane = AssertUnwindSafe(lane).catch_unwind();
    let mut slice_start = Instant::now();
    let failure = loop {
        let batch = match lane.next().await {
            Some(Ok(batch)) if !batch.is_failed() => batch,
            last => {
                break last.map(|last| last.unwrap_or_else(|panic| Batch::failed(Error::panicked(panic))));
            }
        };
        if outlet.accept(batch).await.is_err() {
            return pending().await;
        }
        if slice_start.elapsed() > TIME_SLICE {
            yield_now().await;
            slice_start = Instant::now();
        }
    };
    // Dropping a failed lane halts its siblings now, not when the consumer reaches the error.
    let dropped = catch(|| {
        drop(lane);
        Ok(())
    });
    let Some(failure) = failure.or(dropped.err().map(Batch::failed)) else { return outlet.close() };
    let _ = outlet.accept(failure).await;
    // The outlet stays open, or the lanes after it would take their input for complete.
    pending().await
}
