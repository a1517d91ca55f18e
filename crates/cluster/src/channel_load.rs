//! Channel load on a cluster: loaders run on the workers, and what they send arrives in one iterator.

use std::fmt;
use std::iter::FusedIterator;
use std::marker::PhantomData;
use std::sync::Arc;

use chunkmill_table::remote::Engine;
use datafusion::arrow::array::{Array, AsArray, LargeBinaryArray, RecordBatch};
use datafusion::common::Result as PlanResult;
use datafusion::datasource::memory::MemorySourceConfig;
use futures::executor::{BlockingStream, block_on_stream};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, future};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::client::job::Job;
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::wire::loader::{Call, ITEMS, LoadExec, Loader};

impl Cluster {
    /// Runs `loader` on each input, on the workers, and returns an iterator of everything that it sends, in the
    /// order of the inputs.
    ///
    /// Nothing starts until the first `next`. Inputs go out in waves: at first one for each of the cluster's
    /// threads, and more while the items are wanted. An input is loaded to its end before its items come. At most
    /// three waves wait here, in temporary files once they are large. Dropping the iterator stops the loaders and
    /// starts no others. An error is the last item.
    pub fn channel_load<P: Serialize, I: Serialize, T: DeserializeOwned>(
        &self,
        loader: Loader<P, I, T>,
        parameters: &P,
        inputs: impl IntoIterator<Item = I, IntoIter: Send + 'static>,
    ) -> ChannelLoad<T> {
        let inputs = inputs.into_iter().map(|input| serde_json::to_vec(&input));
        let batches = self.load(loader.name, serde_json::to_string(parameters), inputs);
        let batches = batches.unwrap_or_else(|error| stream::once(future::err(error.into())).boxed());
        let current = LargeBinaryArray::new_null(0);
        ChannelLoad { batches: Some(block_on_stream(batches)), current, position: 0, item: PhantomData }
    }

    fn load(
        &self,
        loader: &str,
        parameters: serde_json::Result<String>,
        inputs: impl Iterator<Item = serde_json::Result<Vec<u8>>> + Send + 'static,
    ) -> Result<BoxStream<'static, PlanResult<RecordBatch>>> {
        let call = Call { loader: loader.to_owned(), parameters: parameters.map_err(Error::Encode)? };
        let engine = Engine::new(Some(1), self.options.memory_limit, self.options.tmp_dir.clone(), 1)?;
        let context = engine.state().task_ctx();
        Ok(self.client.waves(inputs, move |tasks| {
            let partition = |inputs: Vec<serde_json::Result<Vec<u8>>>| {
                let inputs = inputs.into_iter().collect::<Result<Vec<_>, _>>().map_err(Error::Encode)?;
                let inputs = Arc::new(LargeBinaryArray::from_iter_values(inputs));
                Ok(vec![RecordBatch::try_new(ITEMS.clone(), vec![inputs])?])
            };
            let partitions = tasks.into_iter().map(partition).collect::<PlanResult<Vec<_>>>()?;
            let inputs = MemorySourceConfig::try_new_exec(&partitions, ITEMS.clone(), None)?;
            Ok(Job { plan: LoadExec::above(inputs, call.clone()), context: context.clone(), progress: None })
        }))
    }
}

/// The iterator that [`Cluster::channel_load`] returns.
#[must_use = "nothing is loaded until the iterator is consumed"]
pub struct ChannelLoad<T> {
    batches: Option<BlockingStream<BoxStream<'static, PlanResult<RecordBatch>>>>,
    current: LargeBinaryArray,
    position: usize,
    item: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> ChannelLoad<T> {
    fn next_item(&mut self) -> Result<Option<T>> {
        let Some(batches) = &mut self.batches else { return Ok(None) };
        while self.position == self.current.len() {
            let Some(batch) = batches.next().transpose()? else { return Ok(None) };
            (self.current, self.position) = (batch.column(0).as_binary().clone(), 0);
        }
        self.position += 1;
        let item = serde_json::from_slice(self.current.value(self.position - 1));
        item.map(Some).map_err(Error::Decode)
    }
}

impl<T: DeserializeOwned> Iterator for ChannelLoad<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let item = self.next_item().transpose();
        if !matches!(item, Some(Ok(_))) {
            self.batches = None;
        }
        item
    }
}

impl<T: DeserializeOwned> FusedIterator for ChannelLoad<T> {}

impl<T> fmt::Debug for ChannelLoad<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChannelLoad").finish_non_exhaustive()
    }
}
