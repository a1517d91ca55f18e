//! The folder of a worker's shuffle files.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use chunkmill_output::publish::StagedFolder;
use uuid::Uuid;

/// It is staged and never published. So it goes with the worker, or with the next sweep if that was killed.
pub struct WorkFolder(StagedFolder);

impl WorkFolder {
    /// Also sweeps `parent`.
    pub fn create(parent: &Path) -> io::Result<Self> {
        let staged = StagedFolder::create(&parent.join(format!("worker-{}", Uuid::new_v4().simple())))?;
        // The parent is often the whole machine's.
        DirBuilder::new().mode(0o700).create(staged.scratch())?;
        Ok(Self(staged))
    }

    pub fn path(&self) -> PathBuf {
        self.0.scratch()
    }
}
