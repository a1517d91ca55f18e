//! Kernels and storage backends, by the names that a config uses.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::Path;

use chunkmill_spectral::Stft;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::config::Section;
use crate::error::unknown;
use crate::{BoxError, Config, Error, Result, Storage, Task, kernels, storage};

type Factory<T> = Box<dyn Fn(&Setup) -> Result<T, BoxError> + Send + Sync>;

/// The kernels and storage backends that a config may name.
///
/// ```
/// use chunkmill_tasks::{Layout, Output, Registry, Rows, Task};
///
/// let registry = Registry::new().kernel("first_sample", |_| {
///     Ok(Task::with_dispatch(Layout::new(Rows::Channels), |job| {
///         let firsts = job.task.channels().iter().map(|&channel| job.chunk.channel(channel)[0]);
///         job.store(&Output::named(["first"], firsts.collect())?)
///     }))
/// });
/// ```
#[must_use]
pub struct Registry {
    kernels: BTreeMap<String, Factory<Task>>,
    backends: BTreeMap<String, Factory<Box<dyn Storage>>>,
}

impl Registry {
    /// The built-in kernels and backends.
    pub fn new() -> Self {
        storage::register(kernels::register(Self { kernels: BTreeMap::new(), backends: BTreeMap::new() }))
    }

    /// Adds or replaces a kernel. `make` is called once for each task that names it, before data moves, and
    /// returns a [`Kernel`](crate::Kernel) or a [`Task`].
    pub fn kernel<T: Into<Task>>(
        mut self,
        name: &str,
        make: impl Fn(&Setup) -> Result<T, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.kernels.insert(name.to_owned(), Box::new(move |setup| make(setup).map(Into::into)));
        self
    }

    /// Adds or replaces a storage backend.
    pub fn backend<S: Storage>(
        mut self,
        name: &str,
        make: impl Fn(&Setup) -> Result<S, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.backends.insert(name.to_owned(), Box::new(move |setup| Ok(Box::new(make(setup)?))));
        self
    }

    pub(crate) fn tasks(&self, config: &Config) -> Result<Vec<Task>> {
        let sections = config.document.root()?.take("task").elements();
        let make = |mut section: Section| {
            let (kernel, params) = (section.take("kernel"), section.take("params"));
            let task = build(&self.kernels, "kernel", &kernel.parse::<String>()?, &kernel, config, params)?;
            if task.layout.axis.iter().any(|axis| !axis.values.iter().all(|value| value.is_finite())) {
                return Err(kernel.error("the kernel's axis has a value that is not finite"));
            }
            Ok(task)
        };
        sections.into_iter().map(make).collect()
    }

    pub(crate) fn storage(&self, config: &Config) -> Result<Box<dyn Storage>> {
        let mut section = config.document.root()?.take("storage");
        let (name, place) = match section.take_present("backend") {
            Some(backend) => (backend.parse()?, backend),
            None => ("npy".to_owned(), section.clone()),
        };
        build(&self.backends, "backend", &name, &place, config, section)
    }
}

impl Default for Registry {
    fn default() -> Self {
        Self::new()
    }
}

fn build<T>(
    factories: &BTreeMap<String, Factory<T>>,
    what: &str,
    name: &str,
    place: &Section,
    config: &Config,
    params: Section,
) -> Result<T> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct NoParams {}

    let known = factories.keys().map(String::as_str);
    let factory = factories.get(name).ok_or_else(|| place.error(unknown(what, name, known)))?;
    let setup = Setup { config, params, params_read: Cell::new(false) };
    let made = factory(&setup).map_err(|error| match error.downcast::<Error>() {
        Ok(located) if matches!(*located, Error::Config { .. }) => *located,
        Ok(error) => place.error(format!("{name}: {error}")),
        Err(error) => place.error(format!("{name}: {error}")),
    })?;
    if !setup.params_read.get() {
        setup.params::<NoParams>()?;
    }
    Ok(made)
}

/// What a kernel or backend is made from.
#[derive(Debug)]
pub struct Setup<'a> {
    config: &'a Config,
    params: Section<'a>,
    params_read: Cell<bool>,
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

    /// Samples per second.
    pub fn sample_rate(&self) -> f64 {
        self.config.sample_rate()
    }

    /// The folder that the config's paths are relative to.
    pub fn folder(&self) -> &Path {
        self.config.folder()
    }
}
