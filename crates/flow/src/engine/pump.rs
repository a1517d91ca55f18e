//! The coroutine that moves a lane's batches into a queue.

use std::future::pending;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::channel::mpsc;
use futures::{SinkExt, StreamExt};

use super::reorder::Entrance;
use super::{Batch, End, Feed, Gate, Label, Lane};
use crate::error::catch;
use crate::sync::yield_now;
use crate::{Error, Result, Stopped};

/// How long a lane keeps a pool thread before it lets others have a turn.
const TIME_SLICE: Duration = Duration::from_millis(2);

/// Where a lane's batches go.
pub(super) trait Outlet<T>: Send + Sized {
    fn accept(&mut self, batch: Batch<T>) -> impl Future<Output = Result<(), Stopped>> + Send;

    /// The lane has ended without a failure.
    fn close(self) {}
}

pub(super) struct Channel<T> {
    sender: mpsc::Sender<Batch<T>>,
    /// Whether the receiver counts batches, and so needs the blank ones.
    is_counted: bool,
}

impl<T: Send> Channel<T> {
    pub(super) fn open<'a>(capacity: usize, is_counted: bool) -> (Self, Lane<'a, T>)
    where
        T: 'a,
    {
        // It panics on a capacity near `usize::MAX`, which a caller may pass to mean "no limit".
        let (sender, receiver) = mpsc::channel(capacity.min(1 << 24));
        (Self { sender, is_counted }, receiver.boxed())
    }

    /// Without this, a lane that keeps nothing would read on after a `take` has had enough.
    fn check_open(&self) -> Result<(), Stopped> {
        if self.sender.is_closed() { Err(Stopped) } else { Ok(()) }
    }
}

impl<T> Clone for Channel<T> {
    fn clone(&self) -> Self {
        Self { sender: self.sender.clone(), is_counted: self.is_counted }
    }
}

impl<T: Send> Outlet<T> for Channel<T> {
    async fn accept(&mut self, batch: Batch<T>) -> Result<(), Stopped> {
        if batch.is_blank() && !self.is_counted {
            return self.check_open();
        }
        self.sender.send(batch).await.map_err(|_| Stopped)
    }
}

impl<T: Send> Outlet<T> for Entrance<T> {
    async fn accept(&mut self, batch: Batch<T>) -> Result<(), Stopped> {
        if !(batch.items.is_empty() && matches!(batch.end, End::Partial)) {
            self.send(batch).await;
        }
        Ok(())
    }

    fn close(self) {
        self.leave();
    }
}

impl<T: Send> Outlet<T> for Feed<T> {
    async fn accept(&mut self, batch: Batch<T>) -> Result<(), Stopped> {
        self.send(batch).await
    }
}

/// One of the flows that an ordered flow merges.
pub(super) struct Branch<T> {
    pub(super) feed: Feed<T>,
    /// The numbers that its sources have in the merged flow.
    pub(super) sources: Range<usize>,
    /// A branch that is itself a merge has its gates further up.
    pub(super) gate: Option<Arc<Gate>>,
}

impl<T: Send> Outlet<T> for Branch<T> {
    async fn accept(&mut self, mut batch: Batch<T>) -> Result<(), Stopped> {
        batch.label.source += self.sources.start;
        self.feed.send(batch).await?;
        if let Some(gate) = &self.gate {
            gate.pass().await;
        }
        Ok(())
    }

    fn close(self) {
        self.sources.for_each(|source| self.feed.end_source(source));
    }
}

/// Takes batches whose items are the batches for each partition.
pub(super) struct Partitions<T>(pub(super) Vec<Channel<T>>);

impl<T: Send> Outlet<Batch<T>> for Partitions<T> {
    async fn accept(&mut self, routed: Batch<Batch<T>>) -> Result<(), Stopped> {
        let Batch { items: mut buckets, label, end, .. } = routed;
        buckets.iter_mut().for_each(|bucket| bucket.label = Label { position: 0, ..label });
        if let End::Failed(error) = end {
            match buckets.first_mut() {
                Some(first) => first.end = End::Failed(error),
                None => buckets.push(Batch::failed(error)),
            }
        }
        if buckets.iter().all(Batch::is_blank) {
            return self.0.iter().try_for_each(Channel::check_open);
        }
        for (partition, bucket) in self.0.iter_mut().zip(buckets) {
            partition.accept(bucket).await?;
        }
        Ok(())
    }
}

pub(super) async fn pump<T: Send>(lane: Lane<'_, T>, mut outlet: impl Outlet<T>) {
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
