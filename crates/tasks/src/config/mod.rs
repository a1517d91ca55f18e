//! The TOML file that describes an analysis.

pub(crate) mod channels;
mod document;
mod overrides;
mod preprocess;
mod source;
mod timing;

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ipnet::IpNet;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use self::channels::{PairSelector, Selector};
pub(crate) use self::document::{Document, Section, to_json};
pub(crate) use self::preprocess::{NormalizeStep, Preprocess, Stage, Step};
use self::source::SourceSettings;
pub use self::source::{FileOptions, Location, TimeColumn};
pub(crate) use self::source::{HDF5_MAGIC, Overload};
use self::timing::Timing;
use crate::{Error, Result};

const MAX_BYTES: u64 = 16 << 20;

/// What the `command` kernel gives its program.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Input {
    #[default]
    Samples,
    Spectra,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[task]] table")]
pub(crate) struct TaskSettings {
    name: Option<Spanned<String>>,
    pub kernel: Spanned<String>,
    pub ref_channels: Option<Spanned<Selector>>,
    pub cmp_channels: Option<Spanned<Selector>>,
    pub pairs: Option<Spanned<PairSelector>>,
    pub input: Option<Spanned<Input>>,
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
    pub(crate) timing: Timing,
    location: Location,
    /// Its name, if this is one of a glob's.
    shot: Option<PathBuf>,
    allowed_senders: Vec<IpNet>,
}

/// A config as it travels to another machine.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Recipe {
    document: Document,
    /// The file, and its name.
    shot: Option<(PathBuf, PathBuf)>,
    timing: Option<Timing>,
}

impl Recipe {
    /// The config again.
    pub fn config(self) -> Result<Config> {
        let config =
            self.shot.into_iter().fold(Config::of(self.document)?, |config, it| config.of_shot(it.0, it.1));
        self.timing.into_iter().try_fold(config, Config::timed)
    }
}

impl Config {
    /// Reads a config file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(path, [""; 0])
    }

    /// Reads a config file as if it had these settings, such as `source.path=shot.h5` or `task.coh.pairs=[[0, 1]]`.
    pub fn load_with(
        path: impl AsRef<Path>,
        overrides: impl IntoIterator<Item: Into<String>>,
    ) -> Result<Self> {
        let path = path.as_ref();
        let file = std::fs::File::open(path).map_err(Error::io(path))?;
        let text = io::read_to_string(file.take(MAX_BYTES + 1)).map_err(Error::io(path))?;
        Self::of(Document {
            path: path.into(),
            text,
            overrides: overrides.into_iter().map(Into::into).collect(),
        })
    }

    /// Parses `text` as if it were in the file `path`, which need not exist.
    pub fn parse(text: impl Into<String>, path: impl Into<PathBuf>) -> Result<Self> {
        Self::of(Document { path: path.into(), text: text.into(), overrides: Vec::new() })
    }

    fn of(document: Document) -> Result<Self> {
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
        let location = source.location(root.take("source"), document.folder())?;
        let allowed_senders = source.allowed_senders(&document)?;
        if tasks.is_empty() {
            return Err(root.take("task").error("there is no [[task]]"));
        }
        check_task_names(&document, &tasks)?;
        let (preprocess, timing) = (Preprocess::default(), Timing { sample_rate: f64::NAN, origin: 0.0 });
        Self { document, source, preprocess, tasks, timing, location, shot: None, allowed_senders }
            .provisional()
    }

    /// A config for each file of a glob of shots, in the order of their names. Any other config gives itself.
    pub fn shots(&self) -> Result<Vec<Self>> {
        let Location::Shots(pattern) = &self.location else { return Ok(vec![self.clone()]) };
        let fail = |message: &dyn ToString| {
            Error::stream(self.folder().join(pattern).display(), message.to_string())
        };
        let whole = Path::new(&glob::Pattern::escape(&self.folder().to_string_lossy())).join(pattern);
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let found = glob::glob_with(&whole.to_string_lossy(), options).map_err(|error| fail(&error))?;
        let files: Vec<PathBuf> = found.collect::<Result<_, _>>().map_err(|error| fail(&error))?;
        let is_pattern =
            |part: &std::path::Component| part.as_os_str().to_string_lossy().contains(['*', '?', '[']);
        let base = self
            .folder()
            .join(Path::new(pattern).components().take_while(|it| !is_pattern(it)).collect::<PathBuf>());
        let is_step = |part: &std::path::Component| *part != std::path::Component::CurDir;
        let fixed = base.components().filter(is_step).count();
        if files.is_empty() {
            return Err(fail(&"no file matches"));
        }
        let mut names = HashSet::new();
        let shot = |file: PathBuf| {
            let name = file.components().filter(is_step).skip(fixed).collect::<PathBuf>().with_extension("");
            if !names.insert(name.clone()) {
                return Err(fail(&format!("two shots would both be named {}", name.display())));
            }
            Ok(self.clone().of_shot(file, name))
        };
        files.into_iter().map(shot).collect()
    }

    fn of_shot(self, file: PathBuf, name: PathBuf) -> Self {
        Self { location: Location::File(file), shot: Some(name), ..self }
    }

    /// For one of [`shots`](Self::shots): the part of its path that the glob matched, without the extension.
    pub fn shot(&self) -> Option<&Path> {
        self.shot.as_deref()
    }

    /// This config, for a process in another folder.
    #[doc(hidden)]
    pub fn recipe(&self) -> Result<Recipe> {
        let absolute = |path: &Path| std::path::absolute(path).map_err(Error::io(path));
        let file = self.location.file().map(absolute).transpose()?;
        Ok(Recipe {
            document: Document { path: absolute(self.path())?, ..self.document.clone() },
            shot: file.zip(self.shot.clone()),
            timing: Some(self.timing).filter(|timing| !timing.sample_rate.is_nan()),
        })
    }

    /// How to find the channels in the source.
    #[doc(hidden)]
    pub fn file_options(&self) -> FileOptions {
        self.source.file_options()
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

    /// Samples per second. It is NaN if the source is yet to tell it.
    pub fn sample_rate(&self) -> f64 {
        self.timing.sample_rate
    }

    /// Whether an array in a file is laid out `[samples, channels]`.
    pub fn transpose(&self) -> bool {
        self.source.transpose
    }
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
