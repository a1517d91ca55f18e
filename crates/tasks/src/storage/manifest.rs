//! `run.json`, which describes a results folder.

use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::files::{Format, Precision};
use crate::{Description, Error, Result};

pub(super) const FORMAT_VERSION: u64 = 1;
pub(super) const FILE_NAME: &str = "run.json";

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub format_version: u64,
    pub backend: Format,
    pub dtype: Precision,
    #[serde(flatten)]
    pub run: Description,
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(FILE_NAME);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(Error::io(&path))?,
        };
        let foreign = |error| Error::results(&path, format!("this does not describe a run: {error}"));
        let json: Value = serde_json::from_slice(&bytes).map_err(foreign)?;
        if let Some(version) = json["format_version"].as_u64().filter(|&version| version > FORMAT_VERSION) {
            return Err(Error::results(&path, format!("format version {version} needs a newer chunkmill")));
        }
        serde_json::from_value(json).map(Some).map_err(foreign)
    }

    /// What keeps this run from adding to the results that `earlier` stored for the tasks named `kept`.
    pub fn conflict(&self, earlier: &Self, kept: &[&str]) -> Option<String> {
        let own = [("backend", self.backend == earlier.backend), ("dtype", self.dtype == earlier.dtype)];
        let changed = own.iter().find(|(_, same)| !same);
        let changed = changed.map(|(setting, _)| format!("its results came from another {setting}"));
        changed.or_else(|| self.run.conflict(&earlier.run, kept))
    }
}
