//! From a source to the files of its table: into archives, and past what only lies beside the data.

use std::collections::HashSet;
use std::path::Path;

use glob::{MatchOptions, Pattern};

use crate::list::extension;
use crate::unpack::{is_named_container, parts};
use crate::{Error, Format, Input, ReadOptions, Result};

/// The files of a table.
#[derive(Debug)]
#[non_exhaustive]
pub struct Found {
    /// In the order of their names.
    pub inputs: Vec<Input>,
    /// Whether they are whatever a folder or an archive holds, and so may include files of another table.
    pub is_swept: bool,
}

/// The files of the table that `source` names, given a way to [`list`](crate::list) the files of a source.
///
/// A zip archive stands for its members, and `data.zip/*.csv` for some of them. A workbook stands for one sheet.
/// Documentation beside the data is passed over, unless lines are read.
pub fn find(source: &str, options: &ReadOptions, list: impl Fn(&str) -> Result<Vec<Input>>) -> Result<Found> {
    let (mut listed, pattern) = match (list(source), split_at_archive(source)) {
        (Err(Error::NoMatch { .. }), Some((archive, pattern))) => (list(archive)?, Some(pattern)),
        (listed, _) => (listed?, None),
    };
    let last_step = file_name(source);
    let is_one_file = matches!(&listed[..], [only] if file_name(only.name()) == last_step);
    if !is_one_file {
        refuse_table_logs(&listed)?;
        // Excel keeps such a file beside a workbook while it is open.
        listed.retain(|input| !file_name(input.name()).starts_with("~$"));
    }
    let is_alone = listed.len() == 1;
    let mut inputs = Vec::new();
    for input in listed {
        // Opening each of many files here would cost more than it finds.
        if is_alone || is_named_container(input.name()) || options.format == Some(Format::Excel) {
            expand(input, pattern, options, &mut inputs)?;
        } else if pattern.is_none() {
            inputs.push(input);
        }
    }
    let ending = last_step.rfind('.').map(|dot| &last_step[dot..]);
    let is_named = |input: &Input| {
        let name = file_name(input.name());
        input.size().is_none() || name == last_step || ending.is_some_and(|ending| name.ends_with(ending))
    };
    let is_swept = !inputs.iter().all(is_named);
    if is_swept && options.format != Some(Format::Lines) && !inputs.iter().all(is_documentation) {
        inputs.retain(|input| !is_documentation(input));
    }
    if inputs.is_empty() {
        return Err(Error::NoMatch { pattern: source.to_owned() });
    }
    Ok(Found { inputs, is_swept })
}

/// Adds a file, or its sheet, or those of its members that `pattern` names.
fn expand(input: Input, pattern: Option<&str>, options: &ReadOptions, inputs: &mut Vec<Input>) -> Result<()> {
    let prefix = format!("{}/", input.name());
    for part in parts(input, options)? {
        match (part.name().strip_prefix(&prefix), pattern) {
            (None, None) => inputs.push(part),
            (None, Some(_)) => {}
            (Some(path), Some(pattern)) if !is_match(pattern, path) => {}
            (Some(_), _) if is_named_container(part.name()) => inputs.extend(parts(part, options)?),
            (Some(_), _) => inputs.push(part),
        }
    }
    Ok(())
}

fn split_at_archive(source: &str) -> Option<(&str, &str)> {
    let end = source.to_ascii_lowercase().rfind(".zip/")? + ".zip".len();
    Some((&source[..end], source[end..].trim_matches('/')))
}

/// Whether `pattern` names the member at `path`, or a folder that it is in.
fn is_match(pattern: &str, path: &str) -> bool {
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let mut named = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
    let glob = Pattern::new(pattern).ok();
    pattern.is_empty()
        || named.any(|name| name == pattern || glob.as_ref().is_some_and(|it| it.matches_with(name, options)))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_documentation(input: &Input) -> bool {
    const EXTENSIONS: [&str; 19] = [
        "md", "rst", "cff", "pdf", "html", "htm", "doc", "docx", "png", "jpg", "jpeg", "gif", "svg", "crc",
        "md5", "sha1", "sha256", "sha512", "tbi",
    ];
    let name = file_name(input.name()).to_ascii_lowercase();
    let stem = name.strip_suffix(".txt").unwrap_or(&name);
    stem.starts_with("readme") && !stem.contains('.')
        || ["license", "licence", "copying", "md5sums", "sha256sums", "thumbs.db", "desktop.ini"]
            .contains(&stem)
        || name.contains('.') && EXTENSIONS.contains(&extension(&name).as_str())
}

/// The kind of table whose folder holds an entry of this name. Such a folder keeps files that no longer count.
pub fn table_with_log(entry: &str) -> Option<&'static str> {
    match entry {
        "_delta_log" => Some("a Delta table"),
        ".hoodie" => Some("a Hudi table"),
        _ if entry.ends_with(".metadata.json") => Some("an Iceberg table"),
        _ => None,
    }
}

/// Looks in the folders above local Parquet files, since a pattern may start below a table's log.
fn refuse_table_logs(inputs: &[Input]) -> Result<()> {
    let files =
        inputs.iter().filter(|input| extension(input.name()) == "parquet").filter_map(Input::local_path);
    let mut seen = HashSet::new();
    for folder in files.flat_map(|file| file.ancestors().skip(1)).filter(|&folder| seen.insert(folder)) {
        let iceberg =
            folder.ends_with("data").then(|| folder.with_file_name("metadata").read_dir().ok()).flatten();
        let iceberg = iceberg.into_iter().flatten().flatten().map(|entry| entry.path());
        let others =
            ["_delta_log", ".hoodie"].map(|name| folder.join(name)).into_iter().filter(|log| log.is_dir());
        let kind = |log: &Path| table_with_log(log.file_name()?.to_str()?);
        if let Some((table, log)) = others.chain(iceberg).find_map(|log| Some((kind(&log)?, log))) {
            return Err(Error::TableLog { log: log.display().to_string(), table });
        }
    }
    Ok(())
}
