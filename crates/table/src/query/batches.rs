//! The result of a query as an iterator, or a stream, of Arrow batches.

use std::task::{Context, Poll, ready};
use std::time::Duration;

use chunkmill_exec::Watch;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use futures::Stream;
use tokio::sync::mpsc::{Receiver, Sender, channel};

use super::{Query, Sink};
use crate::wait::{block_on, block_on_for};
use crate::{Error, QueryHandle, Result, Running};

/// The batches of a query, which all have one schema. A result with no rows is one empty batch, and an error is the
/// last item.
///
/// It is an [`Iterator`] that blocks; [`into_stream`](Self::into_stream) gives the same to async code. Rows are held
/// back as they are for a [`Sink`] that cannot restart.
#[derive(Debug)]
#[must_use = "the query stops when this is dropped"]
pub struct Batches {
    /// Closed when the query ends, in whatever way.
    items: Receiver<RecordBatch>,
    running: Running<()>,
}

struct Forward {
    items: Sender<RecordBatch>,
    watch: Watch,
    /// The schema, until there has been a batch.
    unannounced: Option<SchemaRef>,
    has_rows: bool,
}

impl Sink for Forward {
    fn begin(&mut self, schema: SchemaRef) -> Result<()> {
        self.unannounced = Some(schema).filter(|_| !self.has_rows);
        Ok(())
    }

    fn write(&mut self, batch: RecordBatch) -> Result<()> {
        (self.unannounced, self.has_rows) = (None, true);
        // A cancelled query must end, and free its memory, even if nobody takes the batch.
        block_on(async {
            tokio::select! {
                sent = self.items.send(batch) => sent.map_err(|_| Error::Interrupted),
                () = self.watch.cancelled() => Err(Error::Interrupted),
            }
        })
    }
}

impl Batches {
    /// The batches that `write` gives its sink.
    pub(crate) fn start(
        query: &Query,
        write: impl FnOnce(&Query, &mut dyn Sink) -> Result<()> + Send + 'static,
    ) -> Self {
        let (sender, items) = channel(1);
        let running = query.start(|query| {
            let mut sink = Forward {
                items: sender,
                watch: query.session.handle().watch,
                unannounced: None,
                has_rows: false,
            };
            write(query, &mut sink)?;
            sink.unannounced.take().map_or(Ok(()), |schema| sink.write(RecordBatch::new_empty(schema)))
        });
        Self { items, running }
    }

    /// The query's schema, progress and notes, and the way to cancel it from another thread.
    pub fn handle(&self) -> &QueryHandle {
        self.running.handle()
    }

    /// Like [`next`](Iterator::next), but gives `Pending` if nothing has come within `timeout`.
    pub fn next_timeout(&mut self, timeout: Duration) -> Poll<Option<Result<RecordBatch>>> {
        block_on_for(timeout, std::future::poll_fn(|context| self.poll_next(context)))
    }

    /// The same batches, for any async runtime.
    pub fn into_stream(mut self) -> impl Stream<Item = Result<RecordBatch>> + Send + Unpin {
        futures::stream::poll_fn(move |context| self.poll_next(context))
    }

    fn poll_next(&mut self, context: &mut Context) -> Poll<Option<Result<RecordBatch>>> {
        Poll::Ready(match ready!(self.items.poll_recv(context)) {
            Some(batch) => Some(Ok(batch)),
            None => self.running.join().and_then(Result::err).map(Err),
        })
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        block_on(std::future::poll_fn(|context| self.poll_next(context)))
    }
}
