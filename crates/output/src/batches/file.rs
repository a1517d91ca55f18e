use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{OutputError, Result};
use crate::publish::StagedFile;

/// A file that appears whole or not at all, and survives a power cut once it has.
///
/// Bytes go to a hidden neighbour, which [`commit`](Self::commit) renames. Dropping it instead leaves
/// whatever had the name before. Pipes and devices cannot be replaced, so they are written directly.
#[derive(Debug)]
pub struct OutputFile {
    path: PathBuf,
    file: Arc<File>,
    staged: Option<StagedFile>,
}

impl OutputFile {
    /// Starts writing to `path`, following a symbolic link. `-` is standard output.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path.to_str().is_some_and(|path| path.starts_with("s3://")) {
            return Err(OutputError::ObjectStorage(path.to_owned()));
        }
        let opened = if names_stdout(path) {
            // Without its line buffer, which would split every write in two.
            io::stdout().as_fd().try_clone_to_owned().map(|stdout| (Arc::new(stdout.into()), None))
        } else if Self::is_stream(path) {
            File::options().append(true).open(path).map(|file| (Arc::new(file), None))
        } else {
            stage(path).map(|staged| (staged.file().clone(), Some(staged)))
        };
        let (file, staged) = opened.map_err(|cause| OutputError::from(cause).at(path))?;
        Ok(Self { path: path.to_owned(), file, staged })
    }

    /// Whether `path` is a pipe, a device or an open descriptor, where written bytes cannot be taken back.
    pub fn is_stream(path: impl AsRef<Path>) -> bool {
        let path = path.as_ref();
        // A descriptor's name can lead to a regular file, which the shell opened and we must not replace.
        names_stdout(path)
            || ["/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|name| path.starts_with(name))
            || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
    }

    /// Waits for the disk, and gives the file its name.
    pub fn commit(self) -> Result<()> {
        self.staged
            .map_or(Ok(()), StagedFile::commit)
            .map_err(|cause| OutputError::from(cause).at(&self.path))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn is_terminal(&self) -> bool {
        self.file.is_terminal()
    }

    /// Another way to write to it, for another thread.
    pub(crate) fn handle(&self) -> Arc<File> {
        self.file.clone()
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

fn names_stdout(path: &Path) -> bool {
    path == Path::new("-") || path == Path::new("/dev/stdout")
}

fn stage(path: &Path) -> io::Result<StagedFile> {
    match fs::metadata(path) {
        Ok(found) if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        // A rename would get round the protection.
        Ok(found) if found.permissions().readonly() => Err(io::ErrorKind::PermissionDenied.into()),
        Ok(found) => {
            let staged = StagedFile::create(&fs::canonicalize(path)?)?;
            staged.file().set_permissions(found.permissions()).map(|()| staged)
        }
        Err(_) => StagedFile::create(path),
    }
}
