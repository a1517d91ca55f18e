//! Pairs the files that were read before with those that are there now, whatever has been done to their names.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use chunkmill_scan::{self as scan, Input};

use super::Result;
use super::fingerprint::{Fingerprint, Growth, Known, Rest, Survey, Surveyor};
use super::rotation::{Rotation, rotated_in};
use super::stamp::Stamp;

/// Some tools that compress a file keep its time only to the second.
const TIME_SLACK_NS: i64 = 2_000_000_000;

pub(crate) struct Matching<'a> {
    surveyor: &'a Surveyor<'a>,
    pub loaded: Vec<&'a Stamp>,
    /// The source's files, and after them those that a rotation has taken out of it.
    pub inputs: Vec<Input>,
    /// One for each of those.
    pub listed: Vec<Stamp>,
    own_files: usize,
    /// The listed files at each path. A symbolic link gives a second.
    at_path: HashMap<String, Vec<usize>>,
    /// The listed files that start with each loaded content.
    starting_with: HashMap<Fingerprint, Vec<(usize, Growth)>>,
    /// For each loaded file, the listed one that it has become.
    pub successors: Vec<Option<(usize, Growth)>>,
    /// For each listed file, whether its rows are accounted for.
    is_taken: Vec<bool>,
    /// The listed files of which something is not yet whole.
    pub waiting: Vec<(usize, Rest)>,
}

impl<'a> Matching<'a> {
    pub fn new(
        loaded: Vec<&'a Stamp>,
        (inputs, stamps): (&[Input], Vec<Stamp>),
        surveyor: &'a Surveyor<'a>,
    ) -> Result<Self> {
        let mut matching = Self {
            surveyor,
            successors: vec![None; loaded.len()],
            loaded,
            inputs: Vec::new(),
            listed: Vec::new(),
            own_files: inputs.len(),
            at_path: HashMap::new(),
            starting_with: HashMap::new(),
            is_taken: Vec::new(),
            waiting: Vec::new(),
        };
        matching.add(inputs.to_vec(), stamps)?;
        if surveyor.looks_beside {
            let beside = matching.rotated_out()?;
            let stamps = Stamp::of_all(&beside).unwrap_or_default();
            matching.add(beside, stamps)?;
        }
        matching.check_listing()?;
        Ok(matching)
    }

    fn add(&mut self, inputs: Vec<Input>, stamps: Vec<Stamp>) -> Result<()> {
        let first = self.listed.len();
        for (input, file) in inputs.into_iter().zip(stamps) {
            self.at_path.entry(file.path.clone()).or_default().push(self.listed.len());
            self.inputs.push(input);
            self.listed.push(file);
            self.is_taken.push(false);
        }
        if self.listed.len() == first {
            return Ok(());
        }
        self.pair_untouched();
        self.pair_grown(first)?;
        self.survey(first)?;
        self.pair_by_content()
    }

    pub fn pair(&mut self, old: usize, (position, growth): (usize, Growth)) {
        self.successors[old] = Some((position, growth));
        self.is_taken[position] = true;
        self.listed[position].query.clone_from(&self.loaded[old].query);
    }

    fn unpaired(&self) -> Vec<usize> {
        (0..self.loaded.len()).filter(|&old| self.successors[old].is_none()).collect()
    }

    /// The listed files that are not yet taken at the path of a loaded one.
    pub fn free_at(&self, old: &Stamp) -> impl Iterator<Item = usize> {
        let all = self.at_path.get(&old.path).into_iter().flatten().copied();
        all.filter(|&position| !self.is_taken[position])
    }

    pub fn has_path(&self, path: &str) -> bool {
        self.at_path.contains_key(path)
    }

    fn pair_untouched(&mut self) {
        for index in self.unpaired() {
            let old = self.loaded[index];
            let found = self.free_at(old).find(|&position| old.is_untouched(&self.listed[position]));
            // What was left of it may be wanted now, by a run that does not wait.
            if let Some(position) = found.filter(|_| self.surveyor.is_live || !old.has_rest) {
                let file = &mut self.listed[position];
                *file = Stamp { inode: file.inode, is_gone: false, ..old.clone() };
                self.waiting.extend(old.has_rest.then_some((position, Rest::Record)));
                self.pair(index, (position, Growth::None));
            }
        }
    }

    /// Takes a long file for the one that had its inode, if it has only been renamed or has grown, and its ends are right.
    fn pair_grown(&mut self, first: usize) -> Result<()> {
        let free = (first..self.listed.len()).filter(|&at| self.surveyor.is_live && !self.is_taken[at]);
        let by_inode: HashMap<u64, usize> =
            free.filter_map(|at| Some((self.listed[at].inode?.0, at))).collect();
        for index in self.unpaired() {
            let old = self.loaded[index];
            let Some(&position) = old.inode.and_then(|(inode, _)| by_inode.get(&inode)) else { continue };
            let file = &self.listed[position];
            let has_only_grown =
                file.bytes > old.bytes || (file.bytes, file.modified_ns) == (old.bytes, old.modified_ns);
            if has_only_grown
                && !self.is_taken[position]
                && !old.is_superseded
                && file.partition().eq(old.partition())
                && let Some((content, checkpoint)) = old.content.as_ref().zip(old.checkpoint.as_ref())
                && let Some(survey) = self.surveyor.survey_on(&self.inputs[position], content, checkpoint)?
                && let Some(&(_, growth)) = survey.prefixes.first()
            {
                self.note(position, &survey);
                self.pair(index, (position, growth));
            }
        }
        Ok(())
    }

    fn note(&mut self, position: usize, survey: &Survey) {
        self.listed[position].note_content(survey);
        self.waiting.extend((survey.rest != Rest::None).then_some((position, survey.rest)));
        if survey.rest == Rest::File {
            self.is_taken[position] = true;
            self.at_path.remove(&self.listed[position].path);
        }
    }

    /// Reads the files that are not yet known, and the local ones whose stamps are of format 1.
    fn survey(&mut self, first: usize) -> Result<()> {
        let mut is_wanted: Vec<_> = self.is_taken.iter().map(|is_taken| !is_taken).collect();
        for (old, successor) in self.loaded.iter().zip(&self.successors) {
            if let &Some((position, _)) = successor {
                is_wanted[position] = old.inode.is_none() && self.listed[position].inode.is_some();
            }
        }
        let wanted: Vec<_> = (first..self.inputs.len()).filter(|&position| is_wanted[position]).collect();
        if wanted.is_empty() {
            return Ok(());
        }
        let known = self.loaded.iter().filter_map(|old| old.content.clone()).collect();
        let inputs: Vec<_> = wanted.iter().map(|&at| &self.inputs[at]).collect();
        for (position, survey) in wanted.into_iter().zip(self.surveyor.survey_all(&inputs, &known)?) {
            self.note(position, &survey);
            for (content, growth) in survey.prefixes {
                self.starting_with.entry(content).or_default().push((position, growth));
            }
        }
        Ok(())
    }

    fn pair_by_content(&mut self) -> Result<()> {
        let mut open = self.unpaired();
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
                    && self.has_left(loaded[old])?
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
            let rotation = Rotation::of(&file.path);
            let is_rotated = rotation.number.is_some() && rotation.live == Rotation::of(&old.path).live;
            !self.is_taken[position]
                && (file.path != old.path || is_rotated)
                && file.partition().eq(old.partition())
                && (growth == Growth::None || !old.is_superseded || is_rotated)
        };
        if old.is_bare { None } else { self.candidates(old).iter().copied().find(fits) }
    }

    /// While a loaded file is still there, another with its content is a second file, whose rows count too.
    fn has_left(&self, old: &Stamp) -> Result<bool> {
        if old.is_superseded || self.has_path(&old.path) {
            return Ok(true);
        }
        let Some(input) = old.reopen(&self.surveyor.text.cloned().unwrap_or_default())? else {
            return Ok(true);
        };
        if Stamp::of(&input).is_some_and(|file| old.is_untouched(&file)) {
            return Ok(false);
        }
        Ok(self.surveyor.survey(&input, &Known::from_iter(old.content.clone()))?.prefixes.is_empty())
    }

    /// The files that may be what a missing one was rotated to, and that the source does not name.
    fn rotated_out(&self) -> Result<Vec<Input>> {
        let mut since = HashMap::<&str, i64>::new();
        for old in self.unpaired().into_iter().map(|old| self.loaded[old]) {
            if !old.is_gone && old.inode.is_some() {
                let earliest = since.entry(Rotation::of(&old.path).live).or_insert(i64::MAX);
                *earliest = old.modified_ns.saturating_sub(TIME_SLACK_NS).min(*earliest);
            }
        }
        let folders: BTreeSet<_> = since.keys().filter_map(|live| Path::new(live).parent()).collect();
        let mut paths: Vec<_> = folders
            .into_iter()
            .flat_map(|folder| rotated_in(folder, |live| since.contains_key(live)))
            .collect();
        let listed: HashSet<_> = self.listed.iter().map(|file| &file.path).collect();
        paths.retain(|path| !listed.contains(path));
        paths.sort();
        let inputs = paths.iter().map(Input::path).collect::<scan::Result<Vec<_>>>()?;
        let is_recent = |input: &Input| {
            input.file_version().is_some_and(|it| it.modified_ns >= since[Rotation::of(input.name()).live])
        };
        Ok(inputs.into_iter().filter(is_recent).collect())
    }

    /// A file that is renamed while its folder is listed can be seen under both names.
    fn check_listing(&self) -> Result<()> {
        let mut seen = HashMap::new();
        for input in &self.inputs {
            let Some(inode) = input.file_version().map(|it| it.inode) else { continue };
            let Some(other) = seen.insert(inode, input) else { continue };
            for path in [input, other].into_iter().filter_map(Input::local_path) {
                if Input::path(path)?.file_version().is_none_or(|now| now.inode != inode) {
                    return Err(scan::Error::io(input.name(), scan::changed_while_read()).into());
                }
            }
        }
        Ok(())
    }

    /// The paths that are written to by logs that rotate.
    pub fn rotating(&self) -> HashSet<String> {
        let all = || self.loaded.iter().copied().chain(&self.listed).map(|file| file.path.as_str());
        let rotated: HashSet<_> =
            all().map(Rotation::of).filter(|it| it.number.is_some()).map(|it| it.live).collect();
        all().filter(|path| rotated.contains(path)).map(str::to_owned).collect()
    }

    /// Takes the copies, whole or under way, that a rotation makes of files that are still there. Returns each with
    /// its original's position.
    pub fn take_rotated_copies(&mut self) -> Result<Vec<(usize, usize)>> {
        let mut logs = HashMap::<&str, Vec<usize>>::new();
        for (position, file) in self.listed.iter().enumerate().filter(|(_, file)| !file.is_bare) {
            logs.entry(Rotation::of(&file.path).live).or_default().push(position);
        }
        let paired: HashSet<usize> =
            self.successors.iter().flatten().map(|&(position, _)| position).collect();
        let length = |position: usize| self.listed[position].content.as_ref().map(|content| content.bytes);
        let mut copies = Vec::new();
        for copy in (0..self.listed.len()).filter(|&at| !self.is_taken[at] && !self.listed[at].is_bare) {
            let (path, rotation) = (&self.listed[copy].path, Rotation::of(&self.listed[copy].path));
            let named = path.match_indices(['.', '-']).filter_map(|(end, _)| self.at_path.get(&path[..end]));
            // A log may get its next number as it is compressed.
            let renumbered = logs.get(rotation.live).filter(|_| rotation.is_compressed).into_iter().flatten();
            let renumbered = renumbered.filter(|&&at| !Rotation::of(&self.listed[at].path).is_compressed);
            for &original in named.flatten().chain(renumbered) {
                // The original may have grown between its listing and the copy's.
                if !self.listed[original].is_bare
                    && (length(copy) <= length(original) || paired.contains(&original))
                    && self.surveyor.agree([&self.inputs[copy], &self.inputs[original]])?
                {
                    copies.push((copy, original));
                    break;
                }
            }
        }
        copies.iter().for_each(|&(copy, _)| self.is_taken[copy] = true);
        Ok(copies)
    }

    /// The files whose rows are all new. One that is outside the source is such a file only if it was rotated after a
    /// known one, and so has been in the source meanwhile.
    pub fn added(&self) -> Vec<usize> {
        let known: Vec<&Stamp> = (self.successors.iter().flatten())
            .filter(|(position, _)| *position >= self.own_files)
            .map(|&(position, _)| &self.listed[position])
            .collect();
        let is_later = |file: &Stamp| {
            known.iter().any(|known| {
                file.modified_ns >= known.modified_ns
                    && Rotation::of(&file.path).is_newer_than(Rotation::of(&known.path))
            })
        };
        let free = (0..self.listed.len()).filter(|&position| !self.is_taken[position]);
        free.filter(|&position| position < self.own_files || is_later(&self.listed[position])).collect()
    }
}
