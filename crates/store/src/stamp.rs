//! What a store remembers of each file that it was loaded from.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use chunkmill_scan::{self as scan, Input, ReadOptions};
use serde::{Deserialize, Serialize};

use super::fingerprint::{Checkpoint, Fingerprint, Rest, Survey};
use crate::s3;

/// A source file as it was when it was last read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub path: String,
    pub bytes: u64,
    /// For an object, a hash of its version.
    pub modified_ns: i64,
    /// The inode of a local file and the time of its last change, which unlike the size and `modified_ns` no other
    /// file has. Format 1 lacks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inode: Option<(u64, i64)>,
    /// Format 1 lacks it, and so does a cluster's load that was no append.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Fingerprint>,
    /// Whether it is known to have had no rows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_bare: bool,
    /// Whether another file has since been seen at its path.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_superseded: bool,
    /// Whether it was missing when the source was last listed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_gone: bool,
    /// Whether `content` leaves out a last record that was not whole.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_rest: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Box<Checkpoint>>,
    /// A hash of the query that its rows went through, unless they were loaded as they are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
}

/// The real paths of folders, since many files share one.
#[derive(Default)]
struct Folders(HashMap<PathBuf, Option<PathBuf>>);

impl Folders {
    fn resolve(&mut self, path: &Path) -> Option<PathBuf> {
        // A file that has gone since it was listed is an error only if it has to be read.
        let absolute = std::path::absolute(path).ok()?;
        let resolved = match absolute.parent().zip(absolute.file_name()) {
            Some((folder, name)) if !path.is_symlink() => {
                let real = self.0.entry(folder.to_owned()).or_insert_with(|| folder.canonicalize().ok());
                real.as_ref().map(|folder| folder.join(name))
            }
            _ => path.canonicalize().ok(),
        };
        Some(resolved.unwrap_or(absolute))
    }
}

impl Stamp {
    /// The stamp of a file that a later run can find again, which a saved pipe is not. It has no content yet.
    pub fn of(input: &Input) -> Option<Self> {
        Self::within(input, &mut Folders::default())
    }

    pub fn of_all(inputs: &[Input]) -> Option<Vec<Self>> {
        let mut folders = Folders::default();
        inputs.iter().map(|input| Self::within(input, &mut folders)).collect()
    }

    fn within(input: &Input, folders: &mut Folders) -> Option<Self> {
        if let Some((whole, _)) = input.part() {
            let archive = Self::within(whole, folders)?;
            let path = format!("{}{}", archive.path, input.name().strip_prefix(whole.name())?);
            return Some(Self { path, bytes: input.size()?, ..archive });
        }
        let (path, modified_ns, inode) = match (input.version(), input.file_version()) {
            (Some(version), _) => {
                (input.name().to_owned(), twox_hash::XxHash3_64::oneshot(version.as_bytes()) as i64, None)
            }
            (None, file) => {
                let (file, path) = (file?, folders.resolve(input.local_path()?)?);
                (path.display().to_string(), file.modified_ns, Some((file.inode, file.changed_ns)))
            }
        };
        Some(Self { path, bytes: input.size()?, modified_ns, inode, ..Self::default() })
    }

    /// Notes the query that the rows go through, and which of its followed sources has the file.
    pub fn set_query(&mut self, query: Option<&str>, source: usize) {
        self.query = match source {
            0 => query.map(str::to_owned),
            _ => Some(format!("{}@{source}", query.unwrap_or_default())),
        };
    }

    pub fn query_and_source(&self) -> (Option<&str>, usize) {
        let text = self.query.as_deref().unwrap_or_default();
        let (query, source) = text.split_once('@').unwrap_or((text, "0"));
        (Some(query).filter(|query| !query.is_empty()), source.parse().unwrap_or(0))
    }

    pub fn note_content(&mut self, survey: &Survey) {
        (self.content, self.is_bare) = (Some(survey.whole.clone()), !survey.has_rows);
        (self.checkpoint, self.has_rest) =
            (survey.checkpoint.clone().map(Box::new), survey.rest != Rest::None);
    }

    /// Whether `file` is this one and untouched, as far as this stamp can tell without reading it.
    pub fn is_untouched(&self, file: &Self) -> bool {
        (&self.path, self.bytes, self.modified_ns) == (&file.path, file.bytes, file.modified_ns)
            && (self.inode == file.inode || self.inode.is_none())
            && !self.is_superseded
    }

    /// The `key=value` folders of the path, which are part of the file's rows.
    pub fn partition(&self) -> impl Iterator<Item = &str> {
        self.path.rsplit('/').skip(1).filter(|folder| folder.contains('='))
    }

    /// What is at the path now.
    pub fn reopen(&self, options: &ReadOptions) -> scan::Result<Option<Input>> {
        let list = |source: &str| {
            s3::Location::of(source).map_or_else(|| scan::list(source), |at| s3::list(source, at))
        };
        match scan::find(&self.path, options, list) {
            Err(scan::Error::NoMatch { .. } | scan::Error::InvalidOption(_)) => Ok(None),
            found => Ok(found?.inputs.into_iter().find(|input| input.name() == self.path)),
        }
    }
}
