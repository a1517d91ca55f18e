//! The kinds of file in a results folder, and how they are written and found.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use chunkmill_output::publish::StagedFile;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    Npy,
    Parquet,
}

impl Format {
    pub fn result_path(self, task_folder: &Path, chunk: u64) -> PathBuf {
        task_folder.join(format!("{chunk:06}.{}", if self == Self::Npy { "npy" } else { "parquet" }))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Precision {
    #[default]
    Float64,
    Float32,
}

/// Writes a file that appears whole or not at all, even if the power fails.
pub(super) fn write_whole(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<()> {
    let attempt = || {
        let file = StagedFile::create(path)?;
        let mut out = BufWriter::new(&**file.file());
        write(&mut out)?;
        out.into_inner()?;
        file.commit()
    };
    attempt().map_err(Error::io(path))
}

pub(super) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_whole(path, |out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

pub(super) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::io(path)(error)),
        _ => Ok(()),
    }
}

pub(super) fn file_names(folder: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(Error::io(folder))?,
    };
    entries
        .map(|entry| Ok(entry.map_err(Error::io(folder))?.file_name().to_string_lossy().into_owned()))
        .collect()
}

/// The chunks that have a result in a task's folder, in order.
pub(super) fn stored_chunks(task_folder: &Path) -> Result<Vec<u64>> {
    let index = |name: &String| name.strip_suffix(".npy").or(name.strip_suffix(".parquet"))?.parse().ok();
    let mut chunks: Vec<u64> = file_names(task_folder)?.iter().filter_map(index).collect();
    chunks.sort_unstable();
    Ok(chunks)
}
