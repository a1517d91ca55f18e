//! Results as files: a folder for each task, and in it a file for each chunk.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use chunkmill_output::publish;
use serde::{Deserialize, Serialize};

use super::files::{Format, Precision, remove, stored_chunks, write_json, write_whole};
use super::manifest::{self, FORMAT_VERSION, Manifest};
use super::signal::Digests;
use super::{npy, parquet};
use crate::{
    BoxError, ChunkMeta, Description, Earlier, Error, Mode, Output, Report, Result, Storage, TaskInfo,
};

const REPORT: &str = "report.json";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FolderSettings {
    path: Option<PathBuf>,
    #[serde(default)]
    dtype: Precision,
}

pub(crate) struct Folder {
    path: PathBuf,
    format: Format,
    precision: Precision,
    digests: Digests,
    /// Set when the run begins.
    claim: OnceLock<File>,
}

impl Folder {
    pub fn new(format: Format, settings: FolderSettings, base: &Path, shot: Option<&Path>) -> Self {
        let mut path = base.join(settings.path.unwrap_or_else(|| "results".into()));
        path.extend(shot);
        Self { digests: Digests::of(&path), path, format, precision: settings.dtype, claim: OnceLock::new() }
    }

    /// The tasks of `run` that have stored something.
    fn tasks_with_results<'a>(&self, run: &'a Description) -> Result<Vec<&'a str>> {
        let mut names = Vec::new();
        for task in &run.tasks {
            if !stored_chunks(&self.path.join(&task.name))?.is_empty() {
                names.push(task.name());
            }
        }
        Ok(names)
    }

    /// Keeps a second run out of the folder for as long as this one lives.
    fn claim(&self) -> Result<()> {
        let path = self.path.join(".lock");
        let file = publish::create_folders(&self.path)
            .and_then(|()| File::create(&path))
            .map_err(Error::io(&self.path))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                return Err(Error::results(&self.path, "another run is writing here"));
            }
            // Some network file systems have no locks, which is no reason to refuse them.
            Ok(()) | Err(TryLockError::Error(_)) => _ = self.claim.set(file),
        }
        Ok(())
    }

    /// Readies the folder of a task that has no results to keep.
    fn reset(&self, task: &TaskInfo) -> Result<()> {
        let folder = self.path.join(&task.name);
        publish::create_folders(&folder).map_err(Error::io(&folder))?;
        npy::DESCRIBING_FILES.iter().try_for_each(|name| remove(&folder.join(name)))?;
        if self.format == Format::Npy { npy::describe(&folder, task) } else { Ok(()) }
    }

    /// Holds the length of a short chunk's result, which a longer replay of the stream must replace.
    fn short_marker(&self, task: &TaskInfo, chunk: &ChunkMeta) -> PathBuf {
        self.path.join(&task.name).join(format!(".{:06}.samples", chunk.index))
    }
}

impl Storage for Folder {
    fn check_unused(&self) -> Result<(), BoxError> {
        match Manifest::read(&self.path)? {
            Some(earlier) if !self.tasks_with_results(&earlier.run)?.is_empty() => {
                Err(Error::ResultsExist(self.path.clone()).into())
            }
            _ => Ok(()),
        }
    }

    fn begin(&self, run: &Description, mode: Mode) -> Result<(), BoxError> {
        self.claim()?;
        if mode == Mode::Fresh {
            self.check_unused()?;
        }
        let manifest = Manifest {
            format_version: FORMAT_VERSION,
            backend: self.format,
            dtype: self.precision,
            run: run.clone(),
        };
        let earlier = Manifest::read(&self.path)?;
        let kept = earlier
            .as_ref()
            .map(|earlier| self.tasks_with_results(&earlier.run))
            .transpose()?
            .unwrap_or_default();
        if let Some(conflict) =
            earlier.as_ref().filter(|_| !kept.is_empty()).and_then(|e| manifest.conflict(e, &kept))
        {
            return Err(Error::results(&self.path, format!("cannot resume: {conflict}")).into());
        }
        if let Some(name) = self.tasks_with_results(run)?.into_iter().find(|name| !kept.contains(name)) {
            let message = "it holds numbered files that no run.json describes; move them, or store elsewhere";
            return Err(Error::results(&self.path.join(name), message).into());
        }

        remove(&self.path.join(REPORT))?;
        publish::sweep(&self.path);
        self.digests.begin(!kept.is_empty())?;
        for task in &run.tasks {
            if !kept.contains(&task.name()) {
                self.reset(task)?;
            }
            publish::sweep(&self.path.join(&task.name));
        }
        Ok(write_json(&self.path.join(manifest::FILE_NAME), &manifest)?)
    }

    fn earlier(&self) -> Result<Option<Earlier>, BoxError> {
        let Some(Manifest { run, .. }) = Manifest::read(&self.path)? else { return Ok(None) };
        let mut chunks = BTreeSet::new();
        for task in &run.tasks {
            chunks.extend(stored_chunks(&self.path.join(&task.name))?);
        }
        if chunks.is_empty() {
            return Ok(None);
        }
        chunks.extend(self.digests.chunks()?);
        Ok(Some(Earlier { run, chunks: chunks.into_iter().collect() }))
    }

    fn check_signal(&self, chunk: &ChunkMeta, samples: &[f64]) -> Result<(), BoxError> {
        Ok(self.digests.check(chunk, samples).map(drop)?)
    }

    fn record_signal(&self, chunk: &ChunkMeta, samples: &[f64]) -> Result<(), BoxError> {
        if !self.digests.check(chunk, samples)? {
            self.digests.add(chunk, samples)?;
        }
        Ok(())
    }

    fn folder(&self) -> Option<&Path> {
        Some(&self.path)
    }

    fn contains(&self, task: &TaskInfo, chunk: &ChunkMeta) -> bool {
        let stored_length = fs::read_to_string(self.short_marker(task, chunk)).ok();
        stored_length == chunk.short.then(|| chunk.samples.to_string())
            && self.format.result_path(&self.path.join(&task.name), chunk.index).is_file()
    }

    fn store(&self, task: &TaskInfo, chunk: &ChunkMeta, output: &Output) -> Result<(), BoxError> {
        let folder = self.path.join(&task.name);
        let path = self.format.result_path(&folder, chunk.index);
        let marker = self.short_marker(task, chunk);
        if chunk.short && !marker.exists() && path.exists() {
            return Err("the source ends within a chunk whose whole result is stored".into());
        }
        if chunk.short {
            // Empty until the result is in place, so that a crash between the two matches no length.
            write_whole(&marker, |_| Ok(()))?;
        }
        match self.format {
            Format::Npy => npy::store(&folder, &path, output, self.precision)?,
            Format::Parquet => parquet::store(&path, task, chunk, output, self.precision)?,
        }
        Ok(if chunk.short {
            write_whole(&marker, |out| write!(out, "{}", chunk.samples))
        } else {
            remove(&marker)
        }?)
    }

    fn finish(&self, report: &Report) -> Result<(), BoxError> {
        #[derive(Serialize)]
        struct Stored<'a> {
            format_version: u64,
            complete: bool,
            #[serde(flatten)]
            report: &'a Report,
        }
        let stored = Stored { format_version: FORMAT_VERSION, complete: report.is_complete(), report };
        Ok(write_json(&self.path.join(REPORT), &stored)?)
    }
}
