//! What a store remembers of each file that it was loaded from.

use chunkmill_scan::{self as scan, Input, ReadOptions};
use serde::{Deserialize, Serialize};

use super::fingerprint::{Fingerprint, Survey};
use crate::s3;

/// A source file as it was when it was last read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
}

impl Stamp {
    /// The stamp of a file that a later run can find again, which a saved pipe is not. It has no content yet.
    pub fn of(input: &Input) -> Option<Self> {
        if let Some((whole, _)) = input.part() {
            let archive = Self::of(whole)?;
            let path = format!("{}{}", archive.path, input.name().strip_prefix(whole.name())?);
            return Some(Self { path, bytes: input.size()?, ..archive });
        }
        let (path, modified_ns, inode) = match (input.version(), input.file_version()) {
            (Some(version), _) => {
                (input.name().to_owned(), twox_hash::XxHash3_64::oneshot(version.as_bytes()) as i64, None)
            }
            (None, file) => {
                let (file, path) = (file?, input.local_path()?);
                // A file that has gone since it was listed is an error only if it has to be read.
                let path = path.canonicalize().or_else(|_| std::path::absolute(path)).ok()?;
                (path.display().to_string(), file.modified_ns, Some((file.inode, file.changed_ns)))
            }
        };
        Some(Self {
            path,
            bytes: input.size()?,
            modified_ns,
            inode,
            content: None,
            is_bare: false,
            is_superseded: false,
        })
    }

    pub fn note_content(&mut self, survey: &Survey) {
        (self.content, self.is_bare) = (Some(survey.whole.clone()), !survey.has_rows);
    }

    /// Whether `file` is this one and untouched, as far as this stamp can tell without reading it.
    pub fn is_untouched(&self, file: &Self) -> bool {
        (&self.path, self.bytes, self.modified_ns) == (&file.path, file.bytes, file.modified_ns)
            && (self.inode == file.inode || self.inode.is_none())
            && !self.is_superseded
    }

    /// Whether the path is that of `other`, or one that rotating `other` would give, such as `app.log.1.gz`.
    pub fn is_named_after(&self, other: &Self) -> bool {
        self.path
            .strip_prefix(&other.path)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-']))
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
