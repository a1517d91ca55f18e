//! Works out what an append has to read: new files, the new records of those that grew, and the parts to rebuild.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use chunkmill_scan::{Input, Resume};

use super::fingerprint::{Fingerprint, Growth, Known, Surveyor};
use super::folder::Folder;
use super::manifest::{Manifest, Part};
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
    /// One for each file of the source.
    pub stamps: Vec<Stamp>,
    /// One for each part of the store.
    pub parts: Vec<PartChange>,
    pub added: Vec<usize>,
    pub grown: Vec<usize>,
    pub replaced: Vec<usize>,
    /// Files that were loaded under another path, each with that path.
    pub renamed: Vec<(usize, String)>,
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

/// Pairs the files that were loaded with those that are listed now.
struct Matching<'a> {
    loaded: Vec<&'a Stamp>,
    listed: Vec<Stamp>,
    /// The listed files at each path. A symbolic link gives a second.
    at_path: HashMap<String, Vec<usize>>,
    /// The listed files that start with each loaded content.
    starting_with: HashMap<Fingerprint, Vec<(usize, Growth)>>,
    /// For each loaded file, the listed one that it has become.
    successors: Vec<Option<(usize, Growth)>>,
    /// For each listed file, whether its rows are accounted for.
    is_taken: Vec<bool>,
}

impl<'a> Matching<'a> {
    fn new(parts: &'a [Part], listed: Vec<Stamp>) -> Self {
        let loaded: Vec<_> = parts.iter().flat_map(|part| &part.files).collect();
        let mut at_path = HashMap::<_, Vec<_>>::new();
        for (position, file) in listed.iter().enumerate() {
            at_path.entry(file.path.clone()).or_default().push(position);
        }
        let (successors, is_taken) = (vec![None; loaded.len()], vec![false; listed.len()]);
        Self { loaded, listed, at_path, starting_with: HashMap::new(), successors, is_taken }
    }

    fn pair(&mut self, old: usize, (position, growth): (usize, Growth)) {
        self.successors[old] = Some((position, growth));
        self.is_taken[position] = true;
    }

    /// The listed files that are not yet taken at the path of a loaded one.
    fn free_at(&self, old: &Stamp) -> impl Iterator<Item = usize> {
        self.at_path
            .get(&old.path)
            .into_iter()
            .flatten()
            .copied()
            .filter(|&position| !self.is_taken[position])
    }

    fn pair_untouched(&mut self) {
        for index in 0..self.loaded.len() {
            let old = self.loaded[index];
            let found = self.free_at(old).find(|&position| old.is_untouched(&self.listed[position]));
            if let Some(position) = found {
                let file = &mut self.listed[position];
                (file.content, file.is_bare) = (old.content.clone(), old.is_bare);
                self.pair(index, (position, Growth::None));
            }
        }
    }

    /// Reads the files that are not yet known, and the local ones whose stamps are of format 1.
    fn survey(&mut self, inputs: &[Input], surveyor: &Surveyor) -> Result<()> {
        let mut is_wanted: Vec<_> = self.is_taken.iter().map(|is_taken| !is_taken).collect();
        for (old, successor) in self.loaded.iter().zip(&self.successors) {
            if let &Some((position, _)) = successor {
                is_wanted[position] = old.inode != self.listed[position].inode;
            }
        }
        let wanted: Vec<_> = (0..inputs.len()).filter(|&position| is_wanted[position]).collect();
        if wanted.is_empty() {
            return Ok(());
        }
        let known = self.loaded.iter().filter_map(|old| old.content.clone()).collect();
        let surveys =
            surveyor.survey_all(&wanted.iter().map(|&at| &inputs[at]).collect::<Vec<_>>(), &known)?;
        for (position, survey) in wanted.into_iter().zip(surveys) {
            self.listed[position].note_content(&survey);
            for (content, growth) in survey.prefixes {
                self.starting_with.entry(content).or_default().push((position, growth));
            }
        }
        Ok(())
    }

    fn pair_by_content(&mut self, surveyor: &Surveyor) -> Result<()> {
        let mut open: Vec<_> = (0..self.loaded.len()).filter(|&old| self.successors[old].is_none()).collect();
        // A short content may be the start of a longer one, which is then the better match.
        let length = |old: &Stamp| old.content.as_ref().map(|content| content.bytes);
        open.sort_by_key(|&old| Reverse(length(self.loaded[old])));
        let loaded = self.loaded.clone();
        for equally_long in open.chunk_by(|&a, &b| length(loaded[a]) == length(loaded[b])) {
            for &old in equally_long {
                if let Some(found) = self.at_its_path(loaded[old]) {
                    self.pair(old, found);
                }
            }
            for &old in equally_long {
                if self.successors[old].is_none()
                    && let Some(found) = self.at_another_path(loaded[old])
                    && self.is_gone(loaded[old], surveyor)?
                {
                    self.pair(old, found);
                }
            }
        }
        Ok(())
    }

    fn candidates(&self, old: &Stamp) -> &[(usize, Growth)] {
        old.content.as_ref().and_then(|content| self.starting_with.get(content)).map_or(&[], Vec::as_slice)
    }

    fn at_its_path(&self, old: &Stamp) -> Option<(usize, Growth)> {
        let candidates = self.candidates(old);
        let mut found = self
            .free_at(old)
            .filter_map(|position| candidates.binary_search_by_key(&position, |it| it.0).ok());
        found.next().map(|index| candidates[index]).filter(|_| !old.is_superseded)
    }

    /// A file that was renamed, and perhaps compressed, before or after it grew.
    fn at_another_path(&self, old: &Stamp) -> Option<(usize, Growth)> {
        let fits = |&(position, growth): &(usize, Growth)| {
            let file = &self.listed[position];
            !self.is_taken[position]
                && file.path != old.path
                && file.partition().eq(old.partition())
                && (growth == Growth::None || !old.is_superseded)
        };
        if old.is_bare { None } else { self.candidates(old).iter().copied().find(fits) }
    }

    /// While a loaded file is still there, another with its content is a second file, whose rows count too.
    fn is_gone(&self, old: &Stamp, surveyor: &Surveyor) -> Result<bool> {
        if old.is_superseded || self.at_path.contains_key(&old.path) {
            return Ok(true);
        }
        let Some(input) = old.reopen(&surveyor.text.cloned().unwrap_or_default())? else { return Ok(true) };
        if Stamp::of(&input).is_some_and(|file| old.is_untouched(&file)) {
            return Ok(false);
        }
        Ok(surveyor.survey(&input, &Known::from_iter(old.content.clone()))?.prefixes.is_empty())
    }

    /// Whether a file has no rows, and a name that rotating another listed file gives. A quiet day leaves such a log,
    /// which has no content to be known by, and in time takes the name of one that was deleted.
    fn is_rotated_blank(&self, position: usize) -> bool {
        let Stamp { path, is_bare, .. } = &self.listed[position];
        *is_bare && path.match_indices(['.', '-']).any(|(end, _)| self.at_path.contains_key(&path[..end]))
    }

    /// Takes the copies that a rotation has made of files that are still there. Returns each with its original's path.
    fn take_rotated_copies(&mut self) -> Vec<(usize, String)> {
        let mut copies = Vec::new();
        for (old, successor) in self.loaded.iter().zip(&self.successors).filter(|(old, _)| !old.is_bare) {
            let Some(original) = successor.map(|(position, _)| &self.listed[position]) else { continue };
            let length = |file: &Stamp| file.content.as_ref().map(|content| content.bytes);
            for &(position, _) in old.content.iter().filter_map(|it| self.starting_with.get(it)).flatten() {
                let file = &self.listed[position];
                if !self.is_taken[position]
                    && (file.is_named_after(original) || file.is_named_after(old))
                    && length(file) <= length(original)
                {
                    self.is_taken[position] = true;
                    copies.push((position, old.path.clone()));
                }
            }
        }
        copies
    }
}

/// Compares the files of a source with the `parts` of the store in `folder`.
pub fn compare(
    folder: &Folder,
    parts: &[Part],
    (inputs, stamps): (&[Input], Vec<Stamp>),
    surveyor: &Surveyor,
    if_changed: IfChanged,
) -> Result<Changes> {
    let mut matching = Matching::new(parts, stamps);
    matching.pair_untouched();
    matching.survey(inputs, surveyor)?;
    matching.pair_by_content(surveyor)?;
    let mut changes = Changes { renamed: matching.take_rotated_copies(), ..Changes::default() };

    let mut first = 0;
    for part in parts {
        let indices = first..first + part.files.len();
        first = indices.end;
        let mut replaced = Vec::new();
        for (index, old) in indices.clone().zip(&part.files) {
            let is_open = matching.successors[index].is_none() && !old.is_superseded && !old.is_bare;
            let Some(position) = matching.free_at(old).next().filter(|_| is_open) else { continue };
            if matching.is_rotated_blank(position) {
                continue;
            }
            match if_changed {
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
        let torn = successors.iter().flatten().find(|(_, growth)| matches!(growth, Growth::Torn(_)));
        let absent = files().find(|(old, successor)| successor.is_none() && !old.is_bare);
        let name = |position: usize| inputs[position].name().to_owned();
        let is_rebuilt = match (replaced.first(), torn, absent) {
            (Some(&file), _, Some((absent, _))) => {
                let reason = format!(
                    "{} has changed, and shares a chunk with {}, which is not among the source's files",
                    name(file),
                    absent.path
                );
                return Err(StoreError::CannotAppend { store: folder.to_string(), reason });
            }
            (None, Some(&(file, _)), Some((absent, _))) if if_changed != IfChanged::Add => {
                let (store, absent) = (folder.to_string(), absent.path.clone());
                return Err(StoreError::TornRecord { store, file: name(file), absent });
            }
            (replaced, torn, absent) => absent.is_none() && (replaced.is_some() || torn.is_some()),
        };

        let (mut kept, mut tails) = (Vec::new(), Vec::new());
        for (old, successor) in files() {
            let Some((position, growth)) = successor else {
                let is_superseded = old.is_superseded || matching.at_path.contains_key(&old.path);
                kept.push(Stamp { is_superseded, ..old.clone() });
                continue;
            };
            let file = &matching.listed[position];
            match growth {
                Growth::Records(resume) | Growth::Torn(resume) => tails.push((position, resume)),
                Growth::None if file.path != old.path => changes.renamed.push((position, old.path.clone())),
                Growth::None => {}
            }
            kept.push(file.clone());
        }
        changes.grown.extend(tails.iter().map(|&(position, _)| position));
        changes.replaced.extend(replaced);
        changes.parts.push(match is_rebuilt {
            true => PartChange::Rebuilt(successors.iter().flatten().map(|&(position, _)| position).collect()),
            false => PartChange::Kept(Part { files: kept, chunks: part.chunks.clone() }, tails),
        });
    }
    check_present(folder, &changes.parts)?;
    changes.added = (0..inputs.len()).filter(|&position| !matching.is_taken[position]).collect();
    Ok(Changes { stamps: matching.listed, ..changes })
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
