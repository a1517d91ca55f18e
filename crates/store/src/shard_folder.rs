//! A folder of shards, put together out of sight beside its place and then renamed.

use std::path::{Path, PathBuf};
use std::{fs, io};

use chunkmill_output::OutputError;
use chunkmill_output::publish::StagedFolder;

use super::StoreError;
use super::transaction::Transaction;

pub struct ShardFolder {
    /// Where the files wait for their names. It lies within `staged`, and so is dropped first.
    pub transaction: Transaction,
    staged: StagedFolder,
    shown: String,
    overwrite: bool,
}

pub fn shard_name(number: usize, extension: &str) -> String {
    format!("part-{number:05}.{extension}")
}

/// Whether all that is in `folder` looks like our own output.
fn holds_only_shards(folder: &Path) -> io::Result<bool> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().display().to_string();
        let number = name.strip_prefix("part-").and_then(|rest| rest.split_once('.'));
        let is_ours = match entry.file_type()? {
            kind if kind.is_dir() => name.contains('=') && holds_only_shards(&entry.path())?,
            kind => kind.is_file() && number.is_some_and(|(digits, _)| digits.parse::<u64>().is_ok()),
        };
        if !is_ours {
            return Ok(false);
        }
    }
    Ok(true)
}

impl ShardFolder {
    pub fn begin(path: &Path, overwrite: bool) -> Result<Self, StoreError> {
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
        let folder = Self { transaction, staged, shown, overwrite };
        folder.replaces_shards().map(|_| folder)
    }

    /// Whether there are shards to replace. Anything else that is in the way is an error.
    fn replaces_shards(&self) -> Result<bool, StoreError> {
        let (target, failed) = (self.staged.target(), || StoreError::io(&self.shown));
        if !target.exists() || fs::read_dir(target).map_err(failed())?.next().is_none() {
            return Ok(false);
        }
        match holds_only_shards(target).map_err(failed())? {
            true if self.overwrite => Ok(true),
            true => Err(StoreError::ShardsExist { folder: self.shown.clone() }),
            false => Err(StoreError::NotShards { folder: self.shown.clone() }),
        }
    }

    /// Gives each staged file its path within the folder, and the folder its name.
    pub fn commit(self, files: impl IntoIterator<Item = (String, PathBuf)>) -> Result<(), StoreError> {
        for (staged, path) in files {
            let to = self.staged.path().join(&path);
            let made = to.parent().map_or(Ok(()), fs::create_dir_all);
            made.and_then(|()| fs::rename(self.staged.scratch().join(staged), to))
                .map_err(StoreError::io(Path::new(&self.shown).join(path).display()))?;
        }
        let published = if self.replaces_shards()? { self.staged.replace() } else { self.staged.commit() };
        published.map_err(StoreError::io(&self.shown))
    }
}
