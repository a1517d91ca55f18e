use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{OutputError, Result};

/// A file that appears whole or not at all.
///
/// Bytes go to a hidden neighbour, which [`commit`](Self::commit) renames. Dropping it instead leaves
/// whatever had the name before. Pipes and devices cannot be replaced, so they are written directly.
#[derive(Debug)]
pub struct OutputFile {
    path: PathBuf,
    pub(crate) file: File,
    staged: Option<Staged>,
}

#[derive(Debug)]
struct Staged {
    partial: TempPath,
    target: PathBuf,
}

impl OutputFile {
    /// Starts writing to `path`, following a symbolic link. `-` is standard output.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let opened = if names_stdout(path) {
            stdout_file().map(|file| (file, None))
        } else if path.to_str().is_some_and(|path| path.starts_with("s3://")) {
            Err(io::Error::other("only a store can go to object storage; write one with `chunkmill load`"))
        } else if Self::is_stream(path) {
            File::options().append(true).open(path).map(|file| (file, None))
        } else {
            stage(path).map(|(file, staged)| (file, Some(staged)))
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

    /// Gives the file its name.
    pub fn commit(self) -> Result<()> {
        drop(self.file);
        let Some(Staged { partial, target }) = self.staged else { return Ok(()) };
        partial.persist(target).map_err(|failure| OutputError::from(failure.error).at(&self.path))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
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

/// Standard output without its line buffer, which would split every write in two.
fn stdout_file() -> io::Result<File> {
    #[cfg(unix)]
    let handle = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned();
    #[cfg(windows)]
    let handle = std::os::windows::io::AsHandle::as_handle(&io::stdout()).try_clone_to_owned();
    handle.map(File::from)
}

fn stage(path: &Path) -> io::Result<(File, Staged)> {
    let existing = fs::metadata(path).ok();
    let target = match &existing {
        Some(found) if found.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
        // A rename would get round the protection.
        Some(found) if found.permissions().readonly() => return Err(io::ErrorKind::PermissionDenied.into()),
        Some(_) => fs::canonicalize(path)?,
        None => std::path::absolute(path)?,
    };
    let folder = target.parent().unwrap_or(Path::new("."));
    // The leading dot keeps it out of globs and folder sources. Opening it ourselves gives it the usual
    // permissions rather than a temporary file's.
    let (file, partial) = tempfile::Builder::new()
        .prefix(".chunkmill-")
        .suffix(".partial")
        .make_in(folder, |name| File::create_new(name))?
        .into_parts();
    if let Some(found) = existing {
        file.set_permissions(found.permissions())?;
    }
    Ok((file, Staged { partial, target }))
}
