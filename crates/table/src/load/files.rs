//! A load of files, which remembers each so that an append can tell what is new.

use std::cell::OnceCell;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use chunkmill_source::Source;
use chunkmill_store::append::{self, Changes, PartChange};
use chunkmill_store::fingerprint::Known;
use chunkmill_store::manifest::{Manifest, Part};
use chunkmill_store::stamp::Stamp;
use chunkmill_store::{Chunk, Store, StoreError};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;

use super::fill::{FileSet, Filled, Filling};
use super::origin::Files;
use super::recognise::Recognition;
use super::rewrite::Rewriter;
use super::staging::Staging;
use super::{IfExists, LoadOptions};
use crate::Error;
use crate::query::Attempt;

pub(super) struct FileLoad<'a> {
    pub staging: &'a Staging<'a>,
    pub options: &'a LoadOptions,
    /// The store to append to.
    pub old: Option<&'a Store>,
    /// Kept from one attempt to the next, since finding them means reading files through.
    pub changes: OnceCell<Changes>,
}

/// The names of the files that an append read, and how many chunks were taken up from an earlier try.
#[derive(Default)]
pub(super) struct Report {
    pub added: Vec<String>,
    pub grown: Vec<String>,
    pub changed: Vec<String>,
    pub resumed: usize,
}

impl FileLoad<'_> {
    /// Stages the chunks, and returns the manifest that would commit them.
    pub fn stage(
        &self,
        attempt: &Attempt,
        files: &Files,
        stamps: Vec<Stamp>,
        schema: SchemaRef,
    ) -> Result<(Manifest, Report)> {
        let folder = self.staging.transaction.folder();
        let location = folder.absolute();
        if let Some(file) = stamps.iter().find(|file| Path::new(&file.path).starts_with(&location)) {
            return Err(Error::from(StoreError::SourceInStore { file: file.path.clone() }).into());
        }
        let (mut manifest, report) = match self.old {
            Some(old) => self.append(attempt, files, stamps, schema, old)?,
            None => self.load(attempt, files, stamps, schema)?,
        };
        let shape = attempt.sources.iter().find_map(Source::text).map(|text| &text.guess.shape);
        (manifest.seen, manifest.seen_by) = (serde_json::to_value(shape).unwrap_or_default(), None);
        Ok((manifest, report))
    }

    fn fill(
        &self,
        attempt: &Attempt,
        (files, stamps): (&Files, &[Stamp]),
        schema: &SchemaRef,
        sets: &[FileSet],
    ) -> Result<(Vec<Vec<Filled>>, usize)> {
        Filling { attempt, staging: self.staging, files, stamps, schema, chunks: self.options.chunks }
            .stage(sets)
    }

    fn load(
        &self,
        attempt: &Attempt,
        files: &Files,
        mut stamps: Vec<Stamp>,
        schema: SchemaRef,
    ) -> Result<(Manifest, Report)> {
        // A cluster's client would have to read alone all that the workers share.
        let is_surveyed = attempt.settings.remote.is_none() || self.options.if_exists == IfExists::Append;
        let inputs: Vec<_> = files.inputs.iter().filter(|_| is_surveyed).collect();
        let (watch, has_failed) = (attempt.watch, AtomicBool::new(false));
        let is_cancelled = || has_failed.load(Relaxed) || watch.check().is_err();
        let surveyor = files.surveyor(attempt, &is_cancelled);
        let sets = [FileSet::Whole((0..stamps.len()).collect())];
        let (filled, surveys) = std::thread::scope(|scope| {
            let survey = || surveyor.survey_all(&inputs, &Known::default());
            // Beside the scan, the survey finds the files in the system's cache, and a large one costs no time.
            let beside = files.has_small_decoders(attempt).then(|| scope.spawn(survey));
            let filled = self.fill(attempt, (files, &stamps), &schema, &sets);
            has_failed.store(filled.is_err(), Relaxed);
            let joined =
                beside.map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            (filled, joined.unwrap_or_else(survey))
        });
        let (filled, resumed) = filled?;
        watch.check()?;
        for (stamp, survey) in stamps.iter_mut().zip(surveys.map_err(Error::from)?) {
            stamp.note_content(&survey);
        }
        let parts = filled.into_iter().flatten().map(|filled| filled.into_part(&stamps)).collect();
        let manifest = Manifest::new(self.staging.transaction.folder(), schema, Vec::new(), parts);
        Ok((manifest, Report { resumed, ..Report::default() }))
    }

    fn append(
        &self,
        attempt: &Attempt,
        files: &Files,
        stamps: Vec<Stamp>,
        schema: SchemaRef,
        old: &Store,
    ) -> Result<(Manifest, Report)> {
        let changes = match self.changes.get() {
            Some(changes) => changes,
            None => {
                let changes = compare(attempt, files, stamps, old, self.options)?;
                self.changes.get_or_init(|| changes)
            }
        };
        let mut rewriter = Rewriter::new(attempt, self.staging, old)?;
        let mut read = [&changes.added, &changes.grown, &changes.replaced].into_iter().flatten();
        if let Some(&first) = read.next() {
            let others = if read.next().is_some() { " or another new file" } else { "" };
            rewriter.extend(&schema, &format!(" for {}{others}", files.inputs[first].name()))?;
        }

        let (mut sets, mut resumed_inputs) = (Vec::new(), Vec::new());
        for change in &changes.parts {
            sets.push(match change {
                PartChange::Rebuilt(positions) => FileSet::Whole(positions.clone()),
                PartChange::Kept(_, tails) => {
                    resumed_inputs
                        .extend(tails.iter().map(|&(at, from)| (at, files.inputs[at].clone().resumed(from))));
                    FileSet::Tails(tails.iter().map(|&(position, _)| position).collect())
                }
            });
        }
        sets.push(FileSet::Whole(changes.added.clone()));
        let (filled, resumed) =
            self.fill(attempt, (&files.replacing(resumed_inputs), &changes.stamps), &schema, &sets)?;

        let mut parts = Vec::new();
        for (change, mut filled) in changes.parts.iter().map(Some).chain([None]).zip(filled) {
            let is_loose = self.options.chunks.is_none() && !matches!(change, Some(PartChange::Rebuilt(_)));
            for Filled { chunks, .. } in &mut filled {
                *chunks = rewriter.fit_new(chunks)?.into_iter().map(|it| Chunk { is_loose, ..it }).collect();
            }
            match change {
                Some(PartChange::Kept(part, _)) => {
                    let chunks = rewriter.fit_old(&part.chunks)?.into_iter();
                    let chunks = chunks.chain(filled.into_iter().flat_map(|it| it.chunks)).collect();
                    parts.push(Part { files: part.files.clone(), chunks, ..*part });
                }
                _ => parts.extend(filled.into_iter().map(|filled| filled.into_part(&changes.stamps))),
            }
        }
        let names =
            |positions: &[usize]| positions.iter().map(|&at| files.inputs[at].name().to_owned()).collect();
        let report = Report {
            added: names(&changes.added),
            grown: names(&changes.grown),
            changed: names(&changes.replaced),
            resumed,
        };
        Ok((rewriter.finish(parts)?, report))
    }
}

/// Refuses files that the store may hold without knowing it, or that it holds as another query made them.
pub(super) fn check_known<'a>(
    store: &Store,
    query: Option<&str>,
    mut known: impl Iterator<Item = (&'a str, &'a Stamp)>,
    may_repeat: bool,
) -> crate::Result<()> {
    let store_name = store.folder.to_string();
    if !may_repeat && store.manifest.parts.iter().any(Part::is_of_unknown_files) {
        let reason =
            "it has no record of the files that it was loaded from, so it cannot tell which are new".into();
        return Err(StoreError::CannotAppend { store: store_name, reason }.into());
    }
    match known.find(|(_, stamp)| stamp.query_and_source().0 != query) {
        Some((file, _)) => Err(StoreError::OtherQuery { store: store_name, file: file.to_owned() }.into()),
        None => Ok(()),
    }
}

fn compare(
    attempt: &Attempt,
    files: &Files,
    stamps: Vec<Stamp>,
    old: &Store,
    options: &LoadOptions,
) -> Result<Changes> {
    let watch = attempt.watch;
    let is_cancelled = || watch.check().is_err();
    let surveyor = &files.surveyor(attempt, &is_cancelled);
    let mut parts = append::relocated_parts(&old.manifest, &old.folder.absolute(), &stamps);
    Recognition { attempt, store: old, files, stamps: &stamps, surveyor }.fill_in(&mut parts)?;
    let changes = append::compare(&old.folder, &parts, (&files.inputs, stamps), surveyor, options.if_changed);
    watch.check()?;
    let changes = changes.map_err(Error::from)?;
    check_known(
        old,
        None,
        changes.known.iter().map(|&at| (files.inputs[at].name(), &changes.stamps[at])),
        false,
    )?;
    for (position, was) in &changes.renamed {
        watch
            .note(format!("{} holds what {was} did, so it counts as loaded", files.inputs[*position].name()));
    }
    Ok(changes)
}
