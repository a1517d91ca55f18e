use std::cell::Cell;
use std::path::Path;

use chunkmill_spectral::Stft;
use serde::de::DeserializeOwned;

use crate::config::Section;
use crate::{BoxError, Config, Result};

/// What a kernel or backend is made from.
#[derive(Debug)]
pub struct Setup<'a> {
    pub(crate) config: &'a Config,
    pub(crate) params: Section<'a>,
    pub(crate) params_read: Cell<bool>,
}

impl Setup<'_> {
    /// A kernel's `[task.params]`, or a backend's `[storage]` without its `backend` key.
    ///
    /// An error names its line. Give `T` `#[serde(deny_unknown_fields)]`, and a misspelt key is reported with
    /// the nearest valid one. If this is never called, any key is an error.
    pub fn params<T: DeserializeOwned>(&self) -> Result<T> {
        self.params_read.set(true);
        self.params.parse()
    }

    /// The `stft` step, or an error that asks for one.
    pub fn stft(&self) -> Result<&Stft, BoxError> {
        Ok(self.config.preprocess.stft.as_ref().ok_or("it needs a [[preprocess]] with step = \"stft\"")?)
    }

    /// Samples per second. For a backend it is NaN if the source is yet to tell it.
    pub fn sample_rate(&self) -> f64 {
        self.config.sample_rate()
    }

    /// The name of the shot, if the config is [one of a glob's](Config::shots).
    pub fn shot(&self) -> Option<&Path> {
        self.config.shot()
    }

    /// The folder that the config's paths are relative to.
    pub fn folder(&self) -> &Path {
        self.config.folder()
    }
}
