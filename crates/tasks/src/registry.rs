//! Kernels and storage backends, by the names that a config uses.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use chunkmill_spectral::Spectra;
use serde::Deserialize;

use crate::config::{Input, Section};
use crate::error::unknown;
use crate::kernels::{self, COMMAND, Command, Pairwise, Stats};
use crate::storage::{Folder, FolderSettings, Format, Null};
use crate::{BoxError, Config, Error, Result, Setup, Storage, Task};

type Factory<T> = Arc<dyn Fn(&Setup) -> Result<T, BoxError> + Send + Sync>;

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
#[derive(Clone)]
#[must_use]
pub struct Registry {
    kernels: BTreeMap<String, Factory<Task>>,
    backends: BTreeMap<String, Factory<Box<dyn Storage>>>,
}

impl Registry {
    /// The built-in kernels and backends.
    pub fn new() -> Self {
        Self { kernels: BTreeMap::new(), backends: BTreeMap::new() }
            .kernel("coherence", |setup| Pairwise::across_segments(setup, Spectra::coherence))
            .kernel("cross_power", |setup| Pairwise::by_frequency(setup, Spectra::cross_power))
            .kernel("cross_phase", |setup| Pairwise::by_frequency(setup, Spectra::cross_phase))
            .kernel("phase_locking", |setup| Pairwise::across_segments(setup, Spectra::phase_locking))
            .kernel("cross_correlation", |setup| Pairwise::by_lag(setup, Spectra::cross_correlation))
            .kernel("power_spectrum", kernels::power_spectrum)
            .kernel("spectrogram", kernels::spectrogram)
            .kernel("bicoherence", kernels::bicoherence)
            .kernel("skw", kernels::skw)
            .kernel("stats", |_| Ok(Stats))
            .kernel(COMMAND, Command::new)
            .backend("npy", |setup| {
                Ok(Folder::new(Format::Npy, setup.params()?, setup.folder(), setup.shot()))
            })
            .backend("parquet", |setup| {
                Ok(Folder::new(Format::Parquet, setup.params()?, setup.folder(), setup.shot()))
            })
            // It takes the others' keys, so that one word switches storage off.
            .backend("null", |setup| Ok(setup.params::<FolderSettings>().map(|_| Null)?))
    }

    /// Adds or replaces a kernel. `make` is called once for each task that names it, before data moves, and
    /// returns a [`Kernel`](crate::Kernel) or a [`Task`].
    pub fn kernel<T: Into<Task>>(
        mut self,
        name: &str,
        make: impl Fn(&Setup) -> Result<T, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.kernels.insert(name.to_owned(), Arc::new(move |setup| make(setup).map(Into::into)));
        self
    }

    /// Adds or replaces a storage backend.
    pub fn backend<S: Storage>(
        mut self,
        name: &str,
        make: impl Fn(&Setup) -> Result<S, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.backends.insert(name.to_owned(), Arc::new(move |setup| Ok(Box::new(make(setup)?))));
        self
    }

    /// Checks what can be checked of the tasks before their kernels are made.
    pub(crate) fn check_kernels(&self, config: &Config) -> Result<()> {
        for task in &config.tasks {
            let (kernel, known) = (task.kernel.get_ref(), self.kernels.keys().map(String::as_str));
            let (place, message) = match &task.input {
                _ if !self.kernels.contains_key(kernel) => {
                    (task.kernel.span(), unknown("kernel", kernel, known))
                }
                Some(input) if kernel != COMMAND => {
                    (input.span(), "input applies only to the `command` kernel".into())
                }
                Some(input) if *input.get_ref() == Input::Spectra && config.preprocess.stft.is_none() => {
                    (input.span(), "spectra need a [[preprocess]] with step = \"stft\"".into())
                }
                _ => continue,
            };
            return Err(config.document.error(place, message));
        }
        Ok(())
    }

    pub(crate) fn tasks(&self, config: &Config) -> Result<Vec<Task>> {
        let sections = config.document.root()?.take("task").elements();
        let make = |mut section: Section| {
            let (kernel, params) = (section.take("kernel"), section.take("params"));
            let task = build(&self.kernels, "kernel", &kernel.parse::<String>()?, &kernel, config, params)?;
            if task.layout.axes().any(|axis| !axis.values.iter().all(|value| value.is_finite())) {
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
        Ok(located) if located.is_in_config() => *located,
        Ok(error) => place.error(format!("{name}: {error}")),
        Err(error) => place.error(format!("{name}: {error}")),
    })?;
    if !setup.params_read.get() {
        setup.params::<NoParams>()?;
    }
    Ok(made)
}
