//! When the next round starts.

use std::io::ErrorKind::{NotFound, StaleNetworkFileHandle};
use std::time::{Duration, Instant};

use chunkmill_exec::Watch;
use chunkmill_scan as scan;

use super::Feed;
use crate::wait::block_on_for;
use crate::{Error, ErrorKind, Result};

const INTERVAL: Duration = Duration::from_millis(200);
/// Each listing of a bucket is paid for.
const BUCKET_INTERVAL: Duration = Duration::from_secs(2);
/// A pipe costs nothing to look at, and its writer may be waiting.
const PIPE_INTERVAL: Duration = Duration::from_millis(20);
const MOST_TRIES: u32 = 12;

fn pause(watch: &Watch, time: Duration) -> Result<()> {
    _ = block_on_for(time, watch.cancelled());
    Ok(watch.check()?)
}

/// Whether a file was renamed, cut or deleted between its listing and its reading.
fn is_race(error: &Error) -> bool {
    matches!(error, Error::Read(scan::Error::Io { cause, .. }) if matches!(cause.kind(), NotFound | StaleNetworkFileHandle))
}

impl Feed {
    /// Runs a round, and again if a rotation comes between. `None` if it must wait for the first rows.
    pub fn round<T>(
        &mut self,
        watch: &Watch,
        mut round: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        for tries in 1.. {
            (*self.found.get_mut(), *self.settled.get_mut()) = Default::default();
            match round(self) {
                Err(error) if is_race(&error) && tries < MOST_TRIES => pause(watch, PIPE_INTERVAL * tries)?,
                Err(error) if self.follows && self.lacks_rows(&error) => break,
                outcome => return outcome.map(Some),
            }
        }
        watch.note("waiting for the first rows".to_owned());
        Ok(None)
    }

    pub fn pause(watch: &Watch, interval: Option<Duration>) -> Result<()> {
        pause(watch, interval.unwrap_or(INTERVAL))
    }

    /// A query cannot be planned before its source has shown a column.
    fn lacks_rows(&self, error: &Error) -> bool {
        let has_rows = self.roles.is_some() || self.found.lock().values().all(|found| found.has_rows);
        let is_unplanned = matches!(error, Error::Sql(_)) && error.kind() != ErrorKind::Unsupported
            || matches!(error, Error::Store(chunkmill_store::StoreError::NoColumns));
        !has_rows && is_unplanned && !self.has_ended()
    }

    /// Whether it follows a pipe, and has read all of it.
    pub fn has_ended(&self) -> bool {
        self.pipe.lock().as_ref().is_some_and(|pipe| pipe.has_ended)
    }

    /// Waits until a source has changed. Says whether one ever will.
    pub fn wait(&self, watch: &Watch, interval: Option<Duration>) -> Result<bool> {
        let (found, pipe, mut spent) = (self.found.lock(), self.pipe.lock(), Duration::ZERO);
        let is_remote = found.values().flat_map(|found| &found.paths).any(|path| path.contains("://"));
        let usual = if is_remote {
            BUCKET_INTERVAL
        } else if pipe.is_some() {
            PIPE_INTERVAL
        } else {
            INTERVAL
        };
        while pipe.as_ref().is_none_or(|pipe| !pipe.has_ended) {
            // Looking takes at most half the time.
            pause(watch, interval.unwrap_or(usual).max(spent))?;
            let start = Instant::now();
            let has_changed = |found: &super::Found| {
                !found.paths.is_empty()
                    && chunkmill_source::glance(&found.paths).ok().as_ref() != Some(&found.mark.glance)
            };
            if pipe.as_ref().is_some_and(|pipe| pipe.has_news()) || found.values().any(has_changed) {
                return Ok(true);
            }
            spent = start.elapsed();
        }
        Ok(false)
    }
}
