//! From a path, folder or pattern to files.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use walkdir::WalkDir;

use crate::{Compression, Error, Input, Result};

/// What a query holds for each file, besides its name and its path.
const FILE_BYTES: usize = 300;

/// The files that `source` names, sorted by name.
///
/// An existing path is taken as it is. Otherwise `*`, `?`, `[a-z]` and `**` make a pattern. Folders
/// are read recursively, passing over names that start with `.` or `_`. Finding nothing is an error.
pub fn list(source: &str) -> Result<Vec<Input>> {
    list_within(source, usize::MAX)
}

/// The same, unless a query would need more than `bytes` of memory to keep track of so many files.
pub fn list_within(source: &str, bytes: usize) -> Result<Vec<Input>> {
    let files = crate::version::snapshot(source, || {
        let paths = list_paths(source)?;
        match paths.iter().map(|path| FILE_BYTES + 2 * path.as_os_str().len()).sum::<usize>() {
            needed if needed <= bytes => Ok(paths),
            needed => Err(Error::Memory {
                file: source.to_owned(),
                what: "listing its files",
                bytes: needed as u64,
            }),
        }
    })?;
    Ok(files.into_iter().map(|(path, version)| Input::listed(path, version)).collect())
}

/// The paths of the files that [`list`] gives. Named pipes are not opened.
pub fn list_paths(source: &str) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for path in matching(source)? {
        if path.is_dir() { walk(&path, &mut paths)? } else { paths.push(path) }
    }
    paths.sort();
    paths.dedup();
    if paths.is_empty() {
        return Err(Error::NoMatch { pattern: source.to_owned() });
    }
    Ok(paths)
}

fn matching(source: &str) -> Result<Vec<PathBuf>> {
    let path = match (source.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => PathBuf::from(source),
    };
    if path.exists() {
        return Ok(vec![path]);
    }
    // Folders that exist are not patterns, whatever brackets their names hold.
    let fixed = path.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new(""));
    let rest = path.strip_prefix(fixed).unwrap_or(&path);
    let pattern = Path::new(&Pattern::escape(&fixed.to_string_lossy())).join(rest);
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let found = glob::glob_with(&pattern.to_string_lossy(), options).map_err(|error| {
        Error::InvalidOption(format!("'{source}' is neither a file nor a pattern: {}", error.msg))
    })?;
    // Markers such as `_SUCCESS` are not data, unless the pattern asks for them.
    let names_its_ending = rest.extension().is_some_and(|ending| ending != "*");
    let asks_for_markers = names_its_ending || rest.iter().any(is_hidden);
    let mut paths = Vec::new();
    for path in found {
        let path = path.map_err(|error| {
            let name = error.path().to_string_lossy().into_owned();
            Error::io(&name, error.into())
        })?;
        if asks_for_markers || !path.file_name().is_some_and(is_hidden) {
            paths.push(path);
        }
    }
    Ok(paths)
}

fn walk(folder: &Path, paths: &mut Vec<PathBuf>) -> Result<()> {
    let entries = WalkDir::new(folder).follow_links(true).into_iter();
    for entry in entries.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.file_name())) {
        let entry = entry.map_err(|error| {
            let name = error.path().unwrap_or(folder).to_string_lossy().into_owned();
            Error::io(&name, error.into())
        })?;
        if entry.file_type().is_file() {
            paths.push(entry.into_path());
        }
    }
    Ok(())
}

/// Whether a folder is read without the entry of this name. As in Spark, `_key=value` is no marker.
pub fn is_hidden(name: impl AsRef<OsStr>) -> bool {
    match name.as_ref().as_encoded_bytes() {
        [b'_', rest @ ..] => !rest.contains(&b'='),
        name => name.starts_with(b"."),
    }
}

/// The last extension of a file's name that does not speak of compression, in lower case.
pub fn extension(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or(path);
    let mut extensions = name.split_once('.').into_iter().flat_map(|(_, extensions)| extensions.rsplit('.'));
    extensions.find(|it| !Compression::is_extension(it)).unwrap_or_default().to_ascii_lowercase()
}
