//! One file on several threads, with its rows in their order.

use chunkmill_exec::cause;
use chunkmill_scan::{self as scan, split_ranges};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};

use super::ScanFailure;
use super::piece::OpenFile;

/// Small, since all the rows of a split wait in memory for their turn.
const SPLIT_BYTES: u64 = 1 << 20;

pub(super) fn read(file: OpenFile) -> impl Stream<Item = Result<RecordBatch>> {
    let (ahead, reader) = (file.threads() + 1, file.clone());
    let splits = stream::iter(split_ranges(file.size(), SPLIT_BYTES)).map(move |range| {
        let (file, start) = (reader.clone(), range.start);
        let split = async move { file.read(range)?.into_stream().try_collect().await };
        let task = SpawnedTask::spawn(reader.watch().tasks().track_future(split));
        async move {
            let batches: Result<Vec<RecordBatch>> =
                task.join().await.unwrap_or_else(|error| Err(DataFusionError::ExecutionJoin(error.into())));
            (start, batches)
        }
    });
    let runs = stream::unfold(Some(splits.buffered(ahead)), move |splits| {
        let file = file.clone();
        async move {
            let mut splits = splits?;
            let (start, batches) = splits.next().await?;
            let run: Result<BoxStream<_>> = match batches {
                Ok(batches) => return Some((Ok(stream::iter(batches).map(Ok).boxed()), Some(splits))),
                // The splits before this one ended where it starts, so one thread can go on from there.
                Err(error) if is_unsplittable(&error) => {
                    file.read(start..u64::MAX).map(|rest| rest.into_stream().boxed())
                }
                Err(error) => Err(error),
            };
            Some((run, None))
        }
    });
    runs.try_flatten()
}

fn is_unsplittable(error: &DataFusionError) -> bool {
    matches!(cause(error), Some(ScanFailure { error: scan::Error::Unsplittable { .. }, .. }))
}
