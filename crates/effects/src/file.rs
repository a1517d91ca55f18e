//! The files that replies are saved to, and that bodies are read from.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use chunkmill_output::publish::{StagedFile, create_folders};

use crate::error::{Result, invalid};
use crate::outcome::{Failure, too_large};
use crate::slot::Rows;
use crate::template::{Names, Place, Template};

/// A path whose values stay within the folder that it starts with.
pub(crate) struct PathTemplate(pub(crate) Template);

impl PathTemplate {
    pub(crate) fn parse(source: &str, names: Names<'_>) -> Result<Self> {
        if source.is_empty() || source.ends_with('/') {
            return invalid(format!("'{source}' names no file; write a path such as 'files/{{id}}.png'"));
        }
        Template::parse(source, names, Place::Argument).map(Self)
    }

    pub(crate) fn render(&self, rows: Rows<'_>) -> Result<PathBuf, String> {
        let path = self.0.render(rows, |_, slot, path| {
            let text = slot.text(rows.first()).filter(|text| !text.is_empty());
            let name = slot.name(rows.first().columns);
            let text = text.ok_or_else(|| format!("'{name}' is empty, and the file's name needs it"))?;
            if text.contains('\0') || (text.contains('/') && !slot.keeps_slashes()) {
                return Err(format!("'{name}' holds a slash or a NUL character, which a file's name cannot"));
            }
            path.push_str(&text);
            Ok(())
        })?;
        let within = &path[self.0.prefix().rfind('/').map_or(0, |slash| slash + 1)..];
        if within.split('/').any(|name| name == "..")
            || path.starts_with('/') != self.0.prefix().starts_with('/')
        {
            return Err("a value would put the file outside its folder".into());
        }
        // Spelled one way, so that two rows with one file can be told.
        Ok(Path::new(&path).components().collect())
    }
}

/// A reply on its way to a file, which appears only once it is finished.
pub(crate) struct Download<'a> {
    path: &'a Path,
    staged: StagedFile,
    limit: Option<usize>,
    bytes: usize,
}

impl<'a> Download<'a> {
    pub(crate) fn start(path: &'a Path, limit: Option<usize>) -> Result<Self, Failure> {
        let folder = path.parent().unwrap_or(Path::new(""));
        let staged = create_folders(folder).and_then(|()| StagedFile::create(path));
        Ok(Self { path, staged: staged.map_err(|cause| unsaved(path, cause))?, limit, bytes: 0 })
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.bytes += bytes.len();
        if let Some(limit) = self.limit.filter(|limit| self.bytes > *limit) {
            return Err(too_large(limit));
        }
        (&**self.staged.file()).write_all(bytes).map_err(|cause| unsaved(self.path, cause))
    }

    /// Returns the path, which is the row's output.
    pub(crate) fn finish(self) -> Result<String, Failure> {
        self.staged.commit().map_err(|cause| unsaved(self.path, cause))?;
        Ok(self.path.to_string_lossy().into_owned())
    }
}

fn unsaved(path: &Path, cause: io::Error) -> Failure {
    Failure::permanent(format!("cannot save the reply: {}: {cause}", path.display()))
}
