use std::sync::Arc;

use super::chunking::{Chunks, Piece};
use super::relay::Relay;
use crate::plan::Plan;
use crate::scripts::Scripts;
use crate::steps::Programs;
use crate::{ChunkMeta, Config, Description, Earlier, Error, Mode, Monitor, Result, Storage, Task};

/// A config, fitted to its source, with the tasks and the storage that it names. All jobs share it.
pub(super) struct Pipeline {
    pub config: Config,
    pub plan: Plan,
    pub tasks: Vec<Task>,
    pub programs: Programs,
    pub scripts: Scripts,
    /// Before the storage, whose lock covers the relay's files.
    pub relay: Option<Relay>,
    pub storage: Box<dyn Storage>,
    pub mode: Mode,
}

impl Pipeline {
    /// The tasks that have no result for a chunk.
    pub fn pending(&self, meta: &ChunkMeta) -> Vec<usize> {
        let is_stored = |task| self.mode == Mode::Resume && self.storage.contains(task, meta);
        (0..self.plan.tasks.len()).filter(|&task| !is_stored(&self.plan.tasks[task])).collect()
    }

    pub fn earlier(&self) -> Result<Option<Earlier>> {
        if self.mode == Mode::Resume { self.storage.earlier().map_err(Error::storage) } else { Ok(None) }
    }
}

/// Reads what is needed to describe the run. `pipeline` is asked for only between reads, which may block.
///
/// A signal that can be read twice is first compared with all that an `earlier` run saw, so that a changed one is
/// refused before anything is written.
pub(super) fn survey(
    chunks: &mut Chunks,
    earlier: Option<&Earlier>,
    pipeline: &dyn Fn() -> Result<Arc<Pipeline>>,
    monitor: &Monitor,
) -> Result<Description> {
    let offsets = chunks.offsets(earlier.map(|earlier| &earlier.run.stream.offsets[..]))?;
    let (first_chunk, shared) = (chunks.first()?, pipeline()?);
    let mut run = shared.plan.describe(&shared.config, &shared.scripts, first_chunk, offsets)?;
    let Some(earlier) = earlier else { return Ok(run) };
    run.follow(&earlier.run);
    if run.conflict(&earlier.run, &[]).is_none() && chunks.seek(0) {
        for &index in earlier.chunks.iter().take_while(|_| !monitor.is_stopped()) {
            chunks.seek(index);
            if let Piece::Chunk(meta, values) = chunks.next()? {
                shared.storage.check_signal(&meta, &values).map_err(Error::storage)?;
            }
        }
        chunks.seek(0);
    }
    Ok(run)
}
