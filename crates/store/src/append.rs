//! Works out what an append has to read: new files, the new records of those that grew, and the parts to rebuild.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use chunkmill_scan::{Input, Resume};

use super::fingerprint::{Growth, Rest, Surveyor};
use super::folder::Folder;
use super::manifest::{Manifest, Part};
use super::matching::Matching;
use super::rotation::Rotation;
use super::stamp::Stamp;
use super::{Result, StoreError};

/// What an append does with a file that has a loaded one's name, and does not start with its content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IfChanged {
    /// It fails, since the file may be a correction or a new delivery.
    #[default]
    Refuse,
    /// The file's rows take the place of those that it had.
    Replace,
    /// The file's rows are added, and those that it had stay.
    Add,
}

/// How the files of a source, known by their positions, differ from those that a store was loaded from.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// The source's files, and after them those that a rotation has taken out of it.
    pub inputs: Vec<Input>,
    /// One for each of those.
    pub stamps: Vec<Stamp>,
    /// One for each part of the store.
    pub parts: Vec<PartChange>,
    pub added: Vec<usize>,
    pub grown: Vec<usize>,
    pub replaced: Vec<usize>,
    /// Files that were loaded under another path, each with that path.
    pub renamed: Vec<(usize, String)>,
    /// The files that were loaded, in whole or in part.
    pub known: Vec<usize>,
    /// The files of which something is not yet whole.
    pub waiting: Vec<(usize, Rest)>,
}

#[derive(Clone, Debug)]
pub enum PartChange {
    /// The part keeps its chunks, and gains the records of these files from where each is resumed.
    Kept(Part, Vec<(usize, Resume)>),
    /// The part is made anew from these files.
    Rebuilt(Vec<usize>),
}

/// The parts of the store at `location`. The files that have moved or been copied along with it have their new paths.
pub fn relocated_parts(manifest: &Manifest, location: &str, listed: &[Stamp]) -> Vec<Part> {
    let mut parts = manifest.parts.clone();
    if manifest.written_at != location {
        let listed: HashSet<_> = listed.iter().map(|file| Path::new(&file.path)).collect();
        for old in parts.iter_mut().flat_map(|part| &mut part.files) {
            if let Some(moved) = moved_with_store(&old.path, &manifest.written_at, location)
                && !listed.contains(Path::new(&old.path))
                && listed.contains(moved.as_path())
            {
                old.path = moved.display().to_string();
            }
        }
    }
    parts
}

/// Where `file` would be if it had kept its place relative to a store that has moved.
fn moved_with_store(file: &str, from: &str, to: &str) -> Option<PathBuf> {
    let mut folders = Path::new(from).ancestors().zip(Path::new(to).ancestors());
    folders.find_map(|(from, to)| Some(to.join(Path::new(file).strip_prefix(from).ok()?)))
}

/// Compares the files of a source with the `parts` of the store in `folder`.
pub fn compare(
    folder: &Folder,
    parts: &[Part],
    files: (&[Input], Vec<Stamp>),
    surveyor: &Surveyor,
    if_changed: IfChanged,
) -> Result<Changes> {
    let mut matching = Matching::new(parts.iter().flat_map(|part| &part.files).collect(), files, surveyor)?;
    let copies = matching.take_rotated_copies()?.into_iter();
    let renamed = copies.map(|(copy, original)| (copy, matching.listed[original].path.clone())).collect();
    let (mut changes, rotating) = (Changes { renamed, ..Changes::default() }, matching.rotating());
    let inputs = matching.inputs.clone();

    let mut first = 0;
    for part in parts {
        let indices = first..first + part.files.len();
        first = indices.end;
        let mut replaced = Vec::new();
        for (index, old) in indices.clone().zip(&part.files) {
            let is_open = matching.successors[index].is_none() && !old.is_superseded && !old.is_bare;
            let Some(position) = matching.free_at(old).next().filter(|_| is_open) else { continue };
            // The names of a log pass from file to file, and the oldest is deleted.
            let Rotation { live, number, .. } = Rotation::of(&old.path);
            match if_changed {
                _ if number.is_some() && rotating.contains(live) => {}
                IfChanged::Refuse if rotating.contains(live) => {}
                IfChanged::Refuse => {
                    let file = inputs[position].name().to_owned();
                    return Err(StoreError::Changed { store: folder.to_string(), file });
                }
                IfChanged::Replace => {
                    matching.pair(index, (position, Growth::None));
                    replaced.push(position);
                }
                IfChanged::Add => {}
            }
        }
        let successors = &matching.successors[indices];
        let files = || part.files.iter().zip(successors.iter().copied());
        let mut with_rows = files().filter(|(old, _)| !old.is_bare).filter_map(|(_, successor)| successor);
        let torn = with_rows.find(|(_, growth)| matches!(growth, Growth::Torn(_)));
        let absent = files().find(|(old, successor)| successor.is_none() && !old.is_bare);
        let name = |position: usize| inputs[position].name().to_owned();
        let is_rebuilt = match (replaced.first(), torn, absent) {
            (Some(&file), ..) if part.is_sealed => return Err(StoreError::Sealed { file: name(file) }),
            (None, Some((file, _)), _) if part.is_sealed && if_changed != IfChanged::Add => {
                return Err(StoreError::Sealed { file: name(file) });
            }
            _ if part.is_sealed => false,
            (Some(&file), _, Some((absent, _))) => {
                let reason = format!(
                    "{} has changed, and shares a chunk with {}, which is not among the source's files",
                    name(file),
                    absent.path
                );
                return Err(StoreError::CannotAppend { store: folder.to_string(), reason });
            }
            (None, Some((file, _)), Some((absent, _))) if if_changed != IfChanged::Add => {
                let (store, absent) = (folder.to_string(), absent.path.clone());
                return Err(StoreError::TornRecord { store, file: name(file), absent });
            }
            (replaced, torn, absent) => absent.is_none() && (replaced.is_some() || torn.is_some()),
        };

        let (mut kept, mut tails) = (Vec::new(), Vec::new());
        for (old, successor) in files() {
            let Some((position, growth)) = successor else {
                let is_superseded = old.is_superseded || matching.has_path(&old.path);
                let gone = Stamp { is_superseded, is_gone: true, checkpoint: None, ..old.clone() };
                kept.extend((!old.is_bare || !part.is_sealed).then_some(gone));
                continue;
            };
            let file = &matching.listed[position];
            match growth {
                Growth::Records(resume) | Growth::Torn(resume) => tails.push((position, resume)),
                Growth::None if file.path != old.path => changes.renamed.push((position, old.path.clone())),
                Growth::None => {}
            }
            kept.push(file.clone());
            changes.known.extend((!old.is_bare).then_some(position));
        }
        changes.grown.extend(tails.iter().map(|&(position, _)| position));
        changes.replaced.extend(replaced);
        changes.parts.push(match is_rebuilt {
            true => PartChange::Rebuilt(successors.iter().flatten().map(|&(position, _)| position).collect()),
            false => PartChange::Kept(Part { files: kept, chunks: part.chunks.clone(), ..*part }, tails),
        });
    }
    check_present(folder, &changes.parts)?;
    Ok(Changes {
        added: matching.added(),
        inputs,
        stamps: matching.listed,
        waiting: matching.waiting,
        ..changes
    })
}

/// One listing answers for all the chunks that stay, however many there are.
fn check_present(folder: &Folder, parts: &[PartChange]) -> Result<()> {
    let present: HashSet<_> = folder.list("")?.into_iter().collect();
    for change in parts {
        if let PartChange::Kept(part, _) = change
            && let Some(chunk) = part.chunks.iter().find(|chunk| !present.contains(&chunk.name))
        {
            return Err(StoreError::MissingChunk { path: folder.describe(&chunk.name) });
        }
    }
    Ok(())
}
