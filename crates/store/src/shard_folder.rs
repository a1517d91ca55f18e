//! A folder of shards, put together out of sight beside its place and then renamed.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use chunkmill_output::OutputError;
use chunkmill_output::publish::{self, StagedFolder};

use super::StoreError;
use super::transaction::Transaction;

/// What the last writer has left for the next. Readers of the folder pass over it.
const RECEIPT: &str = "_chunkmill_receipt.json";

/// What becomes of the shards that a folder already holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IfShards {
    /// Nothing is written.
    #[default]
    Refuse,
    /// They stay beside the new ones.
    Append,
    /// Those of the partitions that get new rows go, and the others stay.
    ReplacePartitions,
    /// They all go.
    Replace,
}

pub struct ShardFolder {
    /// Where the files wait for their names. It lies within `staged`, and so is dropped first.
    pub transaction: Transaction,
    staged: StagedFolder,
    shown: String,
    if_shards: IfShards,
}

/// Adds the shards below `folder`, with their numbers. Says whether all that is there looks like our own output.
fn list(root: &Path, folder: &Path, shards: &mut Vec<(PathBuf, u64)>) -> io::Result<bool> {
    for entry in fs::read_dir(root.join(folder))? {
        let entry = entry?;
        let (name, kind) = (entry.file_name().display().to_string(), entry.file_type()?);
        let number = name.strip_prefix("part-").and_then(|rest| rest.split_once('.')?.0.parse().ok());
        match number {
            Some(number) if kind.is_file() => shards.push((folder.join(name), number)),
            _ if name == RECEIPT => {}
            _ if kind.is_dir() && name.contains('=') && list(root, &folder.join(&name), shards)? => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}

/// A shard's path without its values and its number, such as `month=/*.csv.gz`.
fn pattern(shard: &Path) -> String {
    let folders = shard.parent().into_iter().flatten().map(|folder| folder.to_string_lossy());
    let keys: String =
        folders.map(|folder| format!("{}=/", folder.split('=').next().unwrap_or_default())).collect();
    let name = shard.file_name().unwrap_or_default().to_string_lossy();
    format!("{keys}*.{}", name.split_once('.').map_or("", |(_, extension)| extension))
}

/// What the last commit to the folder at `path` was given to keep.
pub fn receipt(path: &Path) -> Option<Vec<u8>> {
    fs::read(path.join(RECEIPT)).ok()
}

impl ShardFolder {
    pub fn begin(path: &Path, if_shards: IfShards) -> Result<Self, StoreError> {
        let shown = path.display().to_string();
        if crate::s3::Location::of(&shown).is_some() {
            return Err(OutputError::ObjectStorage(path.to_owned()).into());
        }
        let staged = StagedFolder::create(path).map_err(|cause| match cause.kind() {
            io::ErrorKind::WouldBlock => StoreError::Locked { store: shown.clone() },
            _ => StoreError::io(&shown)(cause),
        })?;
        let mut transaction = Transaction::begin(&staged.scratch())?;
        transaction.show_as(shown.clone());
        let folder = Self { transaction, staged, shown, if_shards };
        folder.old_shards().map(|_| folder)
    }

    /// The shards that are there. Anything else that is in the way is an error.
    fn old_shards(&self) -> Result<Vec<(PathBuf, u64)>, StoreError> {
        let (target, mut shards) = (self.staged.target(), Vec::new());
        if target.exists()
            && !list(target, Path::new(""), &mut shards).map_err(StoreError::io(&self.shown))?
        {
            return Err(StoreError::NotShards { folder: self.shown.clone() });
        }
        if !shards.is_empty() && self.if_shards == IfShards::Refuse {
            return Err(StoreError::ShardsExist { folder: self.shown.clone() });
        }
        Ok(shards)
    }

    /// Puts each staged file in its partition, and gives the folder its name. The `receipt` appears with them.
    ///
    /// A result that `is_empty` is one file outside any partition, which is kept only while there is no other.
    pub fn commit(
        self,
        files: Vec<(String, PathBuf)>,
        (extension, is_empty): (&str, bool),
        has_no_rows: impl Fn(&Path) -> bool,
        receipt: Option<&[u8]>,
    ) -> Result<(), StoreError> {
        let mut old = self.old_shards()?;
        let replaces = self.if_shards == IfShards::Replace;
        // Numbers do not start again in each folder, since some file systems take `k=A` and `k=a` for one.
        let first = old.iter().filter(|_| !replaces).map(|(_, number)| number + 1).max().unwrap_or(0);
        let named = |((staged, folder), number): ((String, PathBuf), u64)| {
            (staged, folder.join(format!("part-{number:05}.{extension}")))
        };
        let mut new: Vec<_> = files.into_iter().zip(first..).map(named).collect();
        if replaces || matches!(&old[..], [(only, _)] if has_no_rows(&self.staged.target().join(only))) {
            old.clear();
        }
        new.retain(|_| !is_empty || old.is_empty());
        if let Some(((old, _), (_, new))) =
            old.first().zip(new.first()).filter(|((a, _), (_, b))| pattern(a) != pattern(b))
        {
            return Err(StoreError::OtherShards { folder: self.shown, old: pattern(old), new: pattern(new) });
        }
        if self.if_shards == IfShards::ReplacePartitions {
            let written: HashSet<_> = new.iter().map(|(_, path)| path.parent()).collect();
            old.retain(|(path, _)| !written.contains(&path.parent()));
        }
        let place = |path: &Path, put: &dyn Fn(&Path) -> io::Result<()>| {
            let to = self.staged.path().join(path);
            let made = to.parent().map_or(Ok(()), fs::create_dir_all);
            made.and_then(|()| put(&to)).map_err(StoreError::io(Path::new(&self.shown).join(path).display()))
        };
        for (path, _) in &old {
            place(path, &|to| fs::hard_link(self.staged.target().join(path), to))?;
        }
        for (staged, path) in &new {
            place(path, &|to| fs::rename(self.staged.scratch().join(staged), to))?;
        }
        if let Some(receipt) = receipt {
            place(Path::new(RECEIPT), &|to| {
                let mut file = fs::File::create(to)?;
                file.write_all(receipt).and_then(|()| publish::sync(&file))
            })?;
        }
        let is_free = fs::read_dir(self.staged.target()).map_or(true, |mut entries| entries.next().is_none());
        let published = if is_free { self.staged.commit() } else { self.staged.replace() };
        published.map_err(StoreError::io(&self.shown))
    }
}
