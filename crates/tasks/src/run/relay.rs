//! Hands chunks to other processes that see the same files.
//!
//! This process reads the source and takes each chunk through the steps, which need the chunks in order. The chunk
//! then waits in a file until a worker has stored its results, so it can be handed out again if that worker is lost.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::config::Recipe;
use crate::kernels::COMMAND;
use crate::npy::{self, NpyArray};
use crate::plan::{Outline, Plan};
use crate::{BoxError, Chunk, Config, Error, Layout, Metadata, Registry, Result, Rows, Storage, Task};

/// For each task of a [`Parcel`], why it failed if it did.
pub type Outcomes = Vec<Result<(), String>>;

/// Has some worker [run](Parcel::run) a parcel, and waits for it.
pub type Courier = Box<dyn Fn(Parcel) -> Result<Outcomes, BoxError> + Send + Sync>;

/// Some tasks' work on one chunk.
#[derive(Debug, Serialize, Deserialize)]
pub struct Parcel {
    config: Recipe,
    channels: Vec<String>,
    index: u64,
    samples: usize,
    file: PathBuf,
    tasks: Vec<usize>,
}

impl Parcel {
    /// Calculates and stores the results. It may be done twice.
    pub fn run(self) -> Result<Outcomes> {
        let config = self.config.config()?;
        let registry = Registry::new().kernel(COMMAND, |setup| {
            setup.params::<toml::Table>()?;
            Ok(Task::with_dispatch(Layout::new(Rows::Free), |_| Err("workers start no programs".into())))
        });
        let (tasks, storage) = (registry.tasks(&config)?, registry.storage(&config)?);
        let (name, total_samples) = (self.file.display().to_string(), Some(self.samples as u64));
        let outline = Outline { name, channels: self.channels, total_samples, metadata: Metadata::new() };
        let plan = Plan::new(&config, &tasks, outline)?;

        let (mut values, count) = (Vec::new(), plan.names.len() * self.samples);
        let read =
            File::open(&self.file).and_then(NpyArray::of).and_then(|mut it| it.read(0, count, &mut values));
        read.map_err(Error::io(&self.file))?;
        let chunk = plan.chunk(config.meta(self.index, self.samples), values);
        let chunk = chunk.map_err(|error| Error::stream(self.file.display(), error))?;
        Ok(self.tasks.iter().map(|&task| tasks[task].run(&chunk, &plan.tasks[task], &*storage)).collect())
    }
}

pub(super) struct Relay {
    courier: Courier,
    config: Recipe,
    spool: PathBuf,
    /// Set at the first chunk, when the results are known to be this run's.
    cleared: OnceLock<()>,
}

impl Relay {
    pub fn new(courier: Courier, config: &Config, storage: &dyn Storage) -> Result<Self> {
        let spool = match storage.folder() {
            Some(results) => results.join(".spool"),
            None => config.folder().join(format!(".chunkmill-spool-{}", std::process::id())),
        };
        let spool = std::path::absolute(&spool).map_err(Error::io(&spool))?;
        Ok(Self { courier, config: config.recipe()?, spool, cleared: OnceLock::new() })
    }

    pub fn run(&self, chunk: &Chunk, tasks: &[usize]) -> Result<Outcomes, BoxError> {
        self.cleared.get_or_init(|| _ = fs::remove_dir_all(&self.spool));
        let (index, samples) = (chunk.meta.index, chunk.meta.samples);
        let file = self.spool.join(format!("{index:06}.chunk"));
        self.write(&file, chunk).map_err(Error::io(&file))?;
        let (config, channels) = (self.config.clone(), chunk.names.to_vec());
        let outcomes = (self.courier)(Parcel {
            config,
            channels,
            index,
            samples,
            file: file.clone(),
            tasks: tasks.into(),
        });
        _ = fs::remove_file(file);
        outcomes
    }

    fn write(&self, file: &Path, chunk: &Chunk) -> std::io::Result<()> {
        fs::create_dir_all(&self.spool)?;
        let mut out = BufWriter::new(File::create(file)?);
        npy::write(
            &mut out,
            "<f8",
            &[chunk.names.len(), chunk.meta.samples],
            &chunk.samples,
            f64::to_le_bytes,
        )?;
        out.flush()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if self.cleared.get().is_some() {
            _ = fs::remove_dir_all(&self.spool);
        }
    }
}
