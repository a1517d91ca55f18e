//! The `[source]` table.

use std::fs::File;
use std::io::Read;
use std::net::IpAddr;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ipnet::IpNet;
use serde::Deserialize;
use toml::Spanned;

use super::{Document, Section};
use crate::error::unknown;
use crate::metadata::first_number;
use crate::{Metadata, Result};

pub(crate) const HDF5_MAGIC: &[u8] = b"\x89HDF\r\n\x1a\n";
const ARRAY_EXTENSIONS: [&str; 10] = ["npy", "npz", "h5", "hdf5", "hdf", "nc", "mat", "wav", "raw", "pcm"];
const ARROW_EXTENSIONS: [&str; 3] = ["arrow", "arrows", "feather"];

/// Where samples come from.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location {
    /// A NumPy array file.
    Npy(PathBuf),
    /// An HDF5, `.npz`, WAV or Arrow file, or one of raw samples.
    File(PathBuf),
    /// A glob of such files, each of which has a [run of its own](super::Config::shots).
    Shots(String),
    /// A table source as the config spells it, relative to [`Config::folder`](super::Config::folder).
    Table(String),
    /// An Arrow IPC stream on standard input.
    Stdin,
    /// An Arrow IPC stream from the first sender that is admitted at this TCP address.
    Listen(String),
}

impl Location {
    /// Tells the kind of source from its `path`, which is relative to `folder`.
    pub fn of_path(path: &str, folder: &Path) -> Self {
        Self::of_path_with(path, folder, &FileOptions::default())
    }

    /// As [`of_path`](Self::of_path), where a `dataset` or a `dtype` says that a file of any name is not a table.
    #[doc(hidden)]
    pub fn of_path_with(path: &str, folder: &Path, options: &FileOptions) -> Self {
        let file = folder.join(path);
        let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
        let is = |extensions: &[&str]| extensions.iter().any(|known| extension == **known);
        let is_array = is(&ARRAY_EXTENSIONS) || options.dtype.is_some() || !options.dataset.is_empty();
        let is_hdf5 = || {
            let mut start = [0; HDF5_MAGIC.len()];
            File::open(&file).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == HDF5_MAGIC
        };
        match path {
            "-" => Self::Stdin,
            _ if is_array && path.contains(['*', '?', '[']) && !file.exists() => Self::Shots(path.to_owned()),
            _ if is(&["npy"]) => Self::Npy(file),
            _ if is_array || (file.is_file() && (is(&ARROW_EXTENSIONS) || is_hdf5())) => Self::File(file),
            _ => Self::Table(path.to_owned()),
        }
    }

    /// The one file of samples that this is.
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::Npy(path) | Self::File(path) => Some(path),
            _ => None,
        }
    }
}

/// How to find the channels in a source: the keys of `[source]` that have these names.
#[derive(Debug, Clone, Default)]
#[allow(missing_docs, reason = "the manual describes the keys")]
pub struct FileOptions {
    pub dataset: Vec<String>,
    pub transpose: bool,
    pub dtype: Option<String>,
    pub channels: Option<NonZeroUsize>,
    pub header_bytes: u64,
    pub time_column: TimeColumn,
}

/// Which column counts the time, and so is not a channel.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "NameOrFlag")]
pub enum TimeColumn {
    /// Any that is named so and rises.
    #[default]
    Find,
    /// The one of this name.
    Named(String),
    /// None.
    Absent,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "time_column is a column's name, or false")]
enum NameOrFlag {
    Name(String),
    Flag(bool),
}

impl From<NameOrFlag> for TimeColumn {
    fn from(given: NameOrFlag) -> Self {
        match given {
            NameOrFlag::Name(name) => Self::Named(name),
            NameOrFlag::Flag(true) => Self::Find,
            NameOrFlag::Flag(false) => Self::Absent,
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(untagged, expecting = "dataset is a path within the file, or a list of those")]
enum Datasets {
    One(String),
    Several(Vec<String>),
}

/// A number that the config gives, or says where to find.
#[derive(Debug, Clone, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "write a number, or { attribute = \"NAME\", scale = 1000 }"
)]
pub(crate) enum Quantity {
    Given(f64),
    Attribute { attribute: String, scale: Option<f64> },
}

impl Quantity {
    pub fn value(&self, metadata: &Metadata) -> Result<f64, String> {
        let (attribute, scale) = match self {
            Self::Given(value) => return Ok(*value),
            Self::Attribute { attribute, scale } => (attribute, scale.unwrap_or(1.0)),
        };
        let value = metadata.get(attribute);
        let value =
            value.ok_or_else(|| unknown("attribute", attribute, metadata.keys().map(String::as_str)))?;
        first_number(value)
            .map(|it| it * scale)
            .ok_or_else(|| format!("the attribute `{attribute}` is not a number"))
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Seconds(pub Duration);

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        let duration =
            if seconds == f64::INFINITY { Ok(Duration::MAX) } else { Duration::try_from_secs_f64(seconds) };
        duration.map(Self).map_err(|_| "write a number of seconds, from 0")
    }
}

/// A stretch of time in seconds, which holds its start and not its end.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize, Deserialize)]
#[serde(try_from = "[f64; 2]")]
pub(crate) struct Interval(pub f64, pub f64);

impl TryFrom<[f64; 2]> for Interval {
    type Error = &'static str;

    fn try_from([start, end]: [f64; 2]) -> Result<Self, Self::Error> {
        if start < end { Ok(Self(start, end)) } else { Err("the end must be after the start") }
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
    pub reconnect: Option<Seconds>,
    pub idle_timeout: Option<Seconds>,
    pub sample_rate: Option<Quantity>,
    pub start_time: Option<Quantity>,
    pub chunk_size: NonZeroUsize,
    pub num_chunks: Option<NonZeroU64>,
    pub time_range: Option<Interval>,
    pub scale: Option<f64>,
    pub grid: Option<[NonZeroUsize; 2]>,
    dataset: Option<Datasets>,
    #[serde(default)]
    pub transpose: bool,
    dtype: Option<String>,
    channels: Option<NonZeroUsize>,
    header_bytes: Option<u64>,
    #[serde(default)]
    time_column: TimeColumn,
    pub queue: Option<NonZeroUsize>,
    #[serde(default)]
    pub on_overload: Overload,
}

impl SourceSettings {
    pub fn file_options(&self) -> FileOptions {
        FileOptions {
            dataset: match self.dataset.clone() {
                Some(Datasets::One(path)) => vec![path],
                Some(Datasets::Several(paths)) => paths,
                None => Vec::new(),
            },
            transpose: self.transpose,
            dtype: self.dtype.clone(),
            channels: self.channels,
            header_bytes: self.header_bytes.unwrap_or(0),
            time_column: self.time_column.clone(),
        }
    }

    /// Checks that the keys fit each other.
    pub fn location(&self, mut section: Section, folder: &Path) -> Result<Location> {
        let location = match (&self.path, &self.listen) {
            (Some(path), None) => Location::of_path_with(path, folder, &self.file_options()),
            (None, Some(address)) => Location::Listen(address.clone()),
            _ => return Err(section.error("[source] needs either `path` or `listen`, and not both")),
        };
        let is_file = matches!(location, Location::Npy(_) | Location::File(_) | Location::Shots(_));
        let (listens, is_raw) = (self.listen.is_some(), self.dtype.is_some());
        let misplaced = [
            ("transpose", self.transpose && !is_file, "to an array in a file"),
            ("dataset", self.dataset.is_some() && !is_file, "to an HDF5 or .npz file"),
            ("dtype", is_raw && !is_file, "to a file of raw samples"),
            ("channels", self.channels.is_some() && !is_raw, "with `dtype`"),
            ("header_bytes", self.header_bytes.is_some() && !is_raw, "with `dtype`"),
            ("allow", self.allow.is_some() && !listens, "with `listen`"),
            ("reconnect", self.reconnect.is_some() && !listens, "with `listen`"),
            ("idle_timeout", self.idle_timeout.is_some() && !listens, "with `listen`"),
        ];
        if let Some((key, _, place)) = misplaced.into_iter().find(|it| it.1) {
            return Err(section.take(key).error(format!("{key} applies only {place}")));
        }
        if self.scale.is_some_and(|scale| !scale.is_normal()) {
            return Err(section.take("scale").error("scale must be finite, and not 0"));
        }
        if self.sample_rate.is_none() && (is_raw || matches!(location, Location::Npy(_) | Location::Table(_)))
        {
            return Err(section.error("missing key `sample_rate`"));
        }
        Ok(location)
    }

    pub fn allowed_senders(&self, document: &Document) -> Result<Vec<IpNet>> {
        let Some(list) = &self.allow else { return Ok(Vec::new()) };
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
}
