use std::sync::Arc;

use crate::{ChunkMeta, Config, Mode, Registry, Result, Storage, Task, TaskInfo};

/// A config with the tasks and the storage that it names, shared by all jobs.
pub(super) struct Pipeline {
    pub config: Config,
    pub tasks: Vec<Task>,
    pub storage: Box<dyn Storage>,
    pub mode: Mode,
}

impl Pipeline {
    pub fn new(config: Config, registry: &Registry, mode: Mode) -> Result<Arc<Self>> {
        let storage = registry.storage(&config)?;
        Ok(Arc::new(Self { tasks: registry.tasks(&config)?, storage, config, mode }))
    }

    pub fn is_stored(&self, task: &TaskInfo, meta: &ChunkMeta) -> bool {
        self.mode == Mode::Resume && self.storage.contains(task, meta)
    }
}
