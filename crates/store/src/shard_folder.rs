//! A folder of shards, put together out of sight beside its place and then renamed.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::StoreError;
use super::transaction::Transaction;

/// Where the finished tree waits for its rename, and where the one that it replaces waits to be removed.
const NEW: &str = "new";
const OLD: &str = "old";

pub struct ShardFolder {
    pub transaction: Transaction,
    /// Hidden from globs. Its name is fixed, so that the next run clears what a killed one left.
    workshop: PathBuf,
    target: PathBuf,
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
            let reason = "it cannot make a folder appear at once; write a store there with `chunkmill load`";
            return Err(StoreError::Invalid(format!("shards cannot go to object storage, since {reason}")));
        }
        let target =
            path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(StoreError::io(&shown))?;
        let name = target.file_name().unwrap_or_default().display();
        let workshop = target.with_file_name(format!(".{name}.chunkmill-partial"));
        let transaction = Transaction::begin(&workshop).map_err(|error| match error {
            StoreError::Locked { .. } => StoreError::Locked { store: shown.clone() },
            other => other,
        })?;
        let folder = Self { transaction, workshop, target, shown, overwrite };
        folder.clear_workshop().map_err(StoreError::io(&folder.shown))?;
        folder.replaces_shards().map(|_| folder)
    }

    /// Whether there are shards to replace. Anything else that is in the way is an error.
    fn replaces_shards(&self) -> Result<bool, StoreError> {
        let (folder, failed) = (&self.shown, || StoreError::io(&self.shown));
        if !self.target.exists() || fs::read_dir(&self.target).map_err(failed())?.next().is_none() {
            return Ok(false);
        }
        Err(StoreError::Invalid(match holds_only_shards(&self.target).map_err(failed())? {
            true if self.overwrite => return Ok(true),
            true => format!("{folder} already holds shards; pass --overwrite to replace them"),
            false => format!(
                "{folder} holds other files than shards, so it will not be written to; choose another --output"
            ),
        }))
    }

    fn clear_workshop(&self) -> io::Result<()> {
        let [new, old] = [NEW, OLD].map(|name| self.workshop.join(name));
        if old.exists() && !self.target.exists() {
            fs::rename(&old, &self.target)?;
        }
        [new, old].into_iter().filter(|tree| tree.exists()).try_for_each(fs::remove_dir_all)
    }

    /// Gives each staged file its path within the folder, and the folder its name.
    pub fn commit(self, files: impl IntoIterator<Item = (String, PathBuf)>) -> Result<(), StoreError> {
        let (new, replaces) = (self.workshop.join(NEW), self.replaces_shards()?);
        fs::create_dir(&new).map_err(StoreError::io(&self.shown))?;
        for (staged, path) in files {
            let to = new.join(&path);
            let made = to.parent().map_or(Ok(()), fs::create_dir_all);
            made.and_then(|()| fs::rename(self.workshop.join(staged), to))
                .map_err(StoreError::io(Path::new(&self.shown).join(path).display()))?;
        }
        // If we are killed between these two, the next run puts the old folder back.
        let made_room = if replaces { fs::rename(&self.target, self.workshop.join(OLD)) } else { Ok(()) };
        made_room.and_then(|()| fs::rename(new, &self.target)).map_err(StoreError::io(&self.shown))
    }
}

impl Drop for ShardFolder {
    fn drop(&mut self) {
        // What cannot be removed now is out of sight, and the next run tries again.
        _ = self.clear_workshop();
        self.transaction.disown_folder();
    }
}
