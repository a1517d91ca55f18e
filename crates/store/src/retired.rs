//! The chunks that a commit has dropped, kept out of sight while a query may still read them.
//!
//! A reader holds the manifest that it opened. Before a commit, the writer gives that manifest a second name in here.
//! A chunk that only such manifests list is moved in here too, and goes when the last of them is no longer held.

use std::collections::HashSet;

use chunkmill_scan::Input;

use super::backend::{MANIFEST, random_name};
use super::folder::Folder;
use super::manifest::{Chunk, Manifest, parse_chunk_name};
use super::{Result, s3};

pub const RETIRED: &str = "_chunkmill_retired";
/// Keeps the chunks out of a recursive glob for Parquet files.
const SUFFIX: &str = ".retired";

/// What a chunk is called within the store's folder once it is retired.
pub fn name_of(chunk: &str) -> String {
    format!("{RETIRED}/{chunk}{SUFFIX}")
}

/// Where a reader looks for a chunk that has left its place.
pub fn input_of(chunk: &Input) -> Input {
    let (folder, name) = chunk.name().rsplit_once('/').unwrap_or(("", chunk.name()));
    let (name, size) = (name_of(name), chunk.size().unwrap_or(0));
    match chunk.local_path() {
        Some(path) => Input::file(chunk.name(), path.with_file_name(name), size),
        None => s3::input(format!("{folder}/{name}"), size, None),
    }
}

/// The chunks in the store's folder that `manifest` does not list.
fn unlisted(folder: &Folder, manifest: &Manifest) -> Result<Vec<String>> {
    let listed: HashSet<_> = manifest.chunks().map(Chunk::name).collect();
    let mut names = folder.list("")?;
    names.retain(|name| parse_chunk_name(name).is_some() && !listed.contains(name.as_str()));
    Ok(names)
}

/// Keeps the manifest that `next` is about to replace.
pub fn keep_manifest(folder: &Folder, next: &Manifest) -> Result<()> {
    // In a bucket a manifest is held for a fixed time, so one that lists more chunks can stand for the earlier ones.
    if folder.is_bucket() && unlisted(folder, next)?.is_empty() {
        return Ok(());
    }
    folder.link(MANIFEST, &format!("{RETIRED}/{}.json", random_name()))
}

/// Removes the chunks that no reader can want, and retires the others that the `current` manifest does not list.
pub fn collect_garbage(folder: &Folder, current: &Manifest) -> Result<()> {
    let (names, mut wanted) = (folder.list(RETIRED)?, HashSet::new());
    for name in names.iter().filter(|name| name.ends_with(".json")).map(|name| format!("{RETIRED}/{name}")) {
        let bytes = if folder.is_held(&name)? { folder.read(&name)? } else { None };
        match bytes.and_then(|bytes| Manifest::parse(folder, &bytes).ok()) {
            Some(held) => wanted.extend(held.chunks().map(|chunk| chunk.name.clone())),
            None => folder.remove(&name)?,
        }
    }
    let (retiring, unwanted): (Vec<_>, Vec<_>) =
        unlisted(folder, current)?.into_iter().partition(|name| wanted.contains(name));
    let moves = retiring.into_iter().map(|name| (name.clone(), name_of(&name)));
    folder.rename(&moves.collect::<Vec<_>>())?;
    let expired =
        names.iter().filter(|name| name.strip_suffix(SUFFIX).is_some_and(|it| !wanted.contains(it)));
    for name in unwanted.into_iter().chain(expired.map(|name| format!("{RETIRED}/{name}"))) {
        folder.remove(&name)?;
    }
    folder.remove_if_empty(RETIRED);
    Ok(())
}
