//! The result of a query as an iterator, or a stream, of Arrow batches.

use std::task::{Context, Poll};

use chunkmill_exec::Stop;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use futures::Stream;
use tokio::sync::mpsc::{Receiver, Sender, channel};

use super::{Query, Sink};
use crate::session::STACK_BYTES;
use crate::{Error, Result};

/// The batches of a query, which all have one schema. A result with no rows is one empty batch, and an error is the
/// last item.
///
/// It is an [`Iterator`] that blocks; [`into_stream`](Self::into_stream) gives the same to async code. Rows are held
/// back as they are for a [`Sink`] that cannot restart.
#[must_use = "the query stops when this is dropped"]
pub struct Batches {
    /// `None` marks the end, so that a lost thread is not taken for one.
    items: Option<Receiver<Result<Option<RecordBatch>>>>,
    _stop: Stop,
}

struct Forward {
    items: Sender<Result<Option<RecordBatch>>>,
    /// The schema, until there has been a batch.
    unannounced: Option<SchemaRef>,
}

impl Sink for Forward {
    fn begin(&mut self, schema: SchemaRef) -> Result<()> {
        self.unannounced = Some(schema);
        Ok(())
    }

    fn write(&mut self, batch: RecordBatch) -> Result<()> {
        self.unannounced = None;
        self.items.blocking_send(Ok(Some(batch))).map_err(|_| Error::Interrupted)
    }
}

impl Batches {
    pub(super) fn start(query: Query, stop: Stop) -> Self {
        let (sender, items) = channel(1);
        let run = move || {
            let mut sink = Forward { items: sender, unannounced: None };
            let outcome = query.write_to(&mut sink).and_then(|()| match sink.unannounced.take() {
                Some(schema) => sink.write(RecordBatch::new_empty(schema)),
                None => Ok(()),
            });
            _ = sink.items.blocking_send(outcome.map(|()| None));
        };
        // A thread that cannot start drops the sender, which the reader reports.
        _ = std::thread::Builder::new().name("chunkmill-batches".into()).stack_size(STACK_BYTES).spawn(run);
        Self { items: Some(items), _stop: stop }
    }

    /// The same batches, for any async runtime.
    pub fn into_stream(mut self) -> impl Stream<Item = Result<RecordBatch>> + Send + Unpin {
        futures::stream::poll_fn(move |context| self.poll_next(context))
    }

    fn poll_next(&mut self, context: &mut Context) -> Poll<Option<Result<RecordBatch>>> {
        let Some(items) = &mut self.items else { return Poll::Ready(None) };
        let lost = || Err(Error::Query("the query stopped on an internal error".into()));
        let item = std::task::ready!(items.poll_recv(context)).unwrap_or_else(lost).transpose();
        if !matches!(item, Some(Ok(_))) {
            self.items = None;
        }
        Poll::Ready(item)
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = std::future::poll_fn(|context| self.poll_next(context));
        futures::executor::block_on(tokio::task::unconstrained(next))
    }
}
