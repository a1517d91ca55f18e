use std::path::{Path, PathBuf};

use super::files::{Format, stored_chunks};
use super::manifest::Manifest;
use super::{npy, parquet};
use crate::error::unknown;
use crate::{Description, Error, Result, Rows, TaskInfo};

/// One task's results, as the `npy` or `parquet` backend left them.
#[derive(Debug)]
pub struct StoredTask {
    folder: PathBuf,
    manifest: Manifest,
    task: usize,
    chunks: Vec<u64>,
}

impl StoredTask {
    /// Opens a task's folder, such as `results/coh`.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let absolute = std::path::absolute(folder).map_err(Error::io(folder))?;
        let names =
            |manifest: &Manifest| manifest.run.tasks.iter().map(|task| task.name.clone()).collect::<Vec<_>>();
        let Some(manifest) = absolute.parent().map(Manifest::read).transpose()?.flatten() else {
            let message = match Manifest::read(folder)? {
                Some(manifest) => {
                    format!("name the folder of one of its tasks: {}", names(&manifest).join(", "))
                }
                None => "this is not a task's results: the folder above has no run.json".to_owned(),
            };
            return Err(Error::results(folder, message));
        };
        let (name, names) = (absolute.file_name().unwrap_or_default().to_string_lossy(), names(&manifest));
        let task = names.iter().position(|known| *known == name);
        let task = task.ok_or_else(|| {
            Error::results(folder, unknown("task", &name, names.iter().map(String::as_str)))
        })?;
        Ok(Self { chunks: stored_chunks(folder)?, folder: folder.to_owned(), manifest, task })
    }

    /// The run that the task was part of.
    pub fn run(&self) -> &Description {
        &self.manifest.run
    }

    /// The task's channels and layout.
    pub fn task(&self) -> &TaskInfo {
        &self.manifest.run.tasks[self.task]
    }

    /// The chunks that have a result, in order.
    pub fn chunks(&self) -> &[u64] {
        &self.chunks
    }

    /// Reads one row of one chunk's result, without reading the others. With an outer axis it is a plane, in which the
    /// other axis varies fastest.
    pub fn row(&self, chunk: u64, row: usize) -> Result<Vec<f64>> {
        let axis = self.task().layout.axis.as_ref();
        let width =
            axis.ok_or_else(|| Error::results(&self.folder, "these results have no axis"))?.values.len();
        let task = self.task();
        let rows = if task.layout().rows == Rows::Pairs { task.pairs().len() } else { task.channels().len() };
        let path = self.manifest.backend.result_path(&self.folder, chunk);
        match self.manifest.backend {
            Format::Npy => npy::read_row(&path, row, rows, width),
            Format::Parquet => parquet::read_row(&path, row, rows, width),
        }
    }
}
