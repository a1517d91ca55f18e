//! The TOML file that describes an analysis.

pub(crate) mod channels;
mod document;
mod preprocess;

use std::collections::HashSet;
use std::io::{self, Read};
use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use ipnet::IpNet;
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use self::channels::Selector;
pub(crate) use self::document::{Document, Section};
pub(crate) use self::preprocess::{Preprocess, Step};
use crate::{Error, Result};

const MAX_BYTES: u64 = 16 << 20;

/// Where samples come from.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location {
    /// A NumPy array file.
    Npy(PathBuf),
    /// A table source as the config spells it, relative to [`Config::folder`].
    Table(String),
    /// An Arrow IPC stream on standard input.
    Stdin,
    /// An Arrow IPC stream from the first sender that is admitted at this TCP address.
    Listen(String),
}

impl Location {
    /// Tells the kind of source from its `path`, which is relative to `folder`.
    pub fn of_path(path: &str, folder: &Path) -> Self {
        match path {
            "-" => Self::Stdin,
            _ if path.to_ascii_lowercase().ends_with(".npy") => Self::Npy(folder.join(path)),
            _ => Self::Table(path.to_owned()),
        }
    }
}

/// What to do with a chunk that arrives when the queue is full.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Overload {
    #[default]
    Wait,
    Drop,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [source] table")]
pub(crate) struct SourceSettings {
    path: Option<String>,
    listen: Option<String>,
    allow: Option<Spanned<Vec<Spanned<String>>>>,
    pub sample_rate: f64,
    pub chunk_size: NonZeroUsize,
    #[serde(default)]
    pub start_time: f64,
    #[serde(default)]
    pub transpose: bool,
    pub queue: Option<NonZeroUsize>,
    #[serde(default)]
    pub on_overload: Overload,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[task]] table")]
pub(crate) struct TaskSettings {
    name: Option<Spanned<String>>,
    pub kernel: Spanned<String>,
    pub ref_channels: Option<Spanned<Selector>>,
    pub cmp_channels: Option<Spanned<Selector>>,
    #[serde(default)]
    pub params: toml::Table,
}

impl TaskSettings {
    pub fn name(&self) -> &Spanned<String> {
        self.name.as_ref().unwrap_or(&self.kernel)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    source: SourceSettings,
    #[serde(default, rename = "preprocess")]
    _preprocess: Vec<IgnoredAny>,
    task: Vec<TaskSettings>,
    #[serde(default, rename = "storage")]
    _storage: toml::Table,
}

/// A config whose keys and values are valid. [`Analysis::new`](crate::Analysis::new) goes on to check its
/// kernels and backend, and a run checks its channels as soon as the source has named them.
#[derive(Debug, Clone)]
pub struct Config {
    pub(crate) document: Document,
    pub(crate) source: SourceSettings,
    pub(crate) preprocess: Preprocess,
    pub(crate) tasks: Vec<TaskSettings>,
    location: Location,
    allowed_senders: Vec<IpNet>,
}

impl Config {
    /// Reads a config file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = std::fs::File::open(path).map_err(Error::io(path))?;
        let text = io::read_to_string(file.take(MAX_BYTES + 1)).map_err(Error::io(path))?;
        Self::parse(text, path)
    }

    /// Parses `text` as if it were in the file `path`, which need not exist.
    pub fn parse(text: impl Into<String>, path: impl Into<PathBuf>) -> Result<Self> {
        let document = Document { path: path.into(), text: text.into() };
        if document.text.len() as u64 > MAX_BYTES {
            return Err(document.error(0..0, "a config may be at most 16 MiB"));
        }
        let mut root = document.root()?;
        for key in ["task", "preprocess"] {
            let section = root.clone().take(key);
            if section.has_keys() {
                return Err(section.error(format!("write [[{key}]], with two pairs of brackets")));
            }
        }
        let Settings { source, task: tasks, .. } = root.parse()?;
        let location = check_source(&source, root.take("source"), document.folder())?;
        let allowed_senders = allowed_senders(&source, &document)?;
        let steps = root.take("preprocess").elements();
        let preprocess = Preprocess::parse(steps, source.sample_rate, source.chunk_size.get())?;
        if tasks.is_empty() {
            return Err(root.take("task").error("there is no [[task]]"));
        }
        check_task_names(&document, &tasks)?;
        Ok(Self { document, source, preprocess, tasks, location, allowed_senders })
    }

    /// The TOML that this was parsed from.
    pub fn text(&self) -> &str {
        &self.document.text
    }

    /// The file that this was parsed from.
    pub fn path(&self) -> &Path {
        &self.document.path
    }

    /// The folder that the config's paths are relative to. It is empty for the current one.
    pub fn folder(&self) -> &Path {
        self.document.folder()
    }

    /// Where the samples come from.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The networks that `allow` lists. It is empty if there is no such key.
    pub fn allowed_senders(&self) -> &[IpNet] {
        &self.allowed_senders
    }

    /// Samples per second.
    pub fn sample_rate(&self) -> f64 {
        self.source.sample_rate
    }

    /// Whether an `.npy` source is laid out `[samples, channels]`.
    pub fn transpose(&self) -> bool {
        self.source.transpose
    }
}

fn check_source(source: &SourceSettings, mut section: Section, folder: &Path) -> Result<Location> {
    if !(source.sample_rate.is_finite() && source.sample_rate > 0.0) {
        return Err(section.take("sample_rate").error("sample_rate must be above 0"));
    }
    if !source.start_time.is_finite() {
        return Err(section.take("start_time").error("start_time must be finite"));
    }
    let location = match (&source.path, &source.listen) {
        (Some(path), None) => Location::of_path(path, folder),
        (None, Some(address)) => Location::Listen(address.clone()),
        _ => return Err(section.error("[source] needs either `path` or `listen`, and not both")),
    };
    if source.transpose && !matches!(location, Location::Npy(_)) {
        return Err(section.take("transpose").error("transpose applies only to an .npy file"));
    }
    Ok(location)
}

fn allowed_senders(source: &SourceSettings, document: &Document) -> Result<Vec<IpNet>> {
    let Some(list) = &source.allow else { return Ok(Vec::new()) };
    if source.listen.is_none() {
        return Err(document.error(list.span(), "allow applies only with `listen`"));
    }
    if list.get_ref().is_empty() {
        return Err(document.error(list.span(), "allow lists no sender"));
    }
    let network = |entry: &Spanned<String>| {
        let text = entry.get_ref();
        text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).map_err(|_| {
            let message =
                format!("`{text}` is not an address such as 10.0.0.7, or a range such as 10.0.0.0/24");
            document.error(entry.span(), message)
        })
    };
    list.get_ref().iter().map(network).collect()
}

/// A task's name becomes a folder's, on file systems that may ignore case.
fn check_task_names(document: &Document, tasks: &[TaskSettings]) -> Result<()> {
    let mut seen = HashSet::new();
    for spanned in tasks.iter().map(TaskSettings::name) {
        let name = spanned.get_ref();
        let plain = name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-' | ' '));
        if !plain || !name.starts_with(char::is_alphanumeric) || name.len() > 200 {
            let rule = "up to 200 letters, digits, spaces, `_` and `-`, starting with a letter or digit";
            return Err(document.error(spanned.span(), format!("`{name}` cannot name a task: use {rule}")));
        }
        if !seen.insert(name.to_lowercase()) {
            let message = format!("two tasks are named `{name}`; give each its own `name`");
            return Err(document.error(spanned.span(), message));
        }
    }
    Ok(())
}
