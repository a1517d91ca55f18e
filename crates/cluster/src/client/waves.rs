//! Work that may be stopped at any point, sent out as a series of jobs. Ballista runs a job to its end before it
//! gives a row, so the first jobs are small, and they grow while their rows are wanted.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};

use super::connection::Client;
use super::job::Job;
use super::spool::Spool;
use crate::error::Error;

/// After this many, the next wave starts before the last has ended, so that no worker waits for another.
const CAREFUL_WAVES: usize = 2;
/// Tasks stop growing when a wave takes this long, or a task gives this much.
const LONG_WAVE: Duration = Duration::from_secs(1);
const LARGE_TASK_BYTES: usize = 32 << 20;

impl Client {
    /// The rows of each wave's tasks, in order. `plan` makes a job of the next `units`, a task for each list.
    pub fn waves<U: Send + 'static>(
        self: &Arc<Self>,
        mut units: impl Iterator<Item = U> + Send + 'static,
        plan: impl Fn(Vec<Vec<U>>) -> Result<Job> + Send + 'static,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let (client, units_per_task) = (self.clone(), Arc::new(AtomicUsize::new(1)));
        let start_wave = move || {
            let (slots, size) = (client.slots(), units_per_task.load(Relaxed));
            let wave: Vec<U> = units.by_ref().take(slots * size).collect();
            let job = (!wave.is_empty()).then(|| plan(deal(wave, slots)))?.map(|job| client.start(job));
            let (began, units_per_task) = (Instant::now(), units_per_task.clone());
            // Spawned, so that the time taken is the workers' and not the reader's.
            let _entered = client.network.enter();
            let wave: SpawnedTask<Result<_>> = SpawnedTask::spawn(async move {
                let rows = job?.await?;
                if began.elapsed() < LONG_WAVE && rows.iter().all(|task| task.bytes < LARGE_TASK_BYTES) {
                    units_per_task.fetch_max(size * 2, Relaxed);
                }
                Ok(Spool::read_all(rows))
            });
            Some(async { wave.join().await.unwrap_or_else(|_| Err(Error::Closed.into())) })
        };
        let waves = stream::iter(std::iter::from_fn(start_wave).fuse());
        let runs = stream::unfold(Some((waves, 0)), |state| async {
            let (mut waves, done) = state?;
            if done == CAREFUL_WAVES {
                return Some((waves.buffered(2).boxed(), None));
            }
            let rows = waves.next().await?.await;
            Some((stream::once(future::ready(rows)).boxed(), Some((waves, done + 1))))
        });
        runs.flatten().try_flatten().boxed()
    }
}

/// Up to `tasks` runs of consecutive units, of about equal length.
fn deal<U>(units: Vec<U>, tasks: usize) -> Vec<Vec<U>> {
    let (count, tasks, mut units) = (units.len(), tasks.min(units.len()), units.into_iter());
    (0..tasks)
        .map(|task| units.by_ref().take((task + 1) * count / tasks - task * count / tasks).collect())
        .collect()
}
