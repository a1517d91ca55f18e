//! A load, from locking the store to its commit.

use std::cell::OnceCell;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use chunkmill_output::type_name;
use chunkmill_scan::{Doubt, Shape, Type, ValueType};
use chunkmill_source::{Content, Seen, Source};
use chunkmill_store::fingerprint::{Known, Surveyor};
use chunkmill_store::manifest::{Manifest, Part};
use chunkmill_store::stamp::Stamp;
use chunkmill_store::transaction::Transaction;
use chunkmill_store::{Chunk, Store, StoreError, schema};
use datafusion::common::Result;
use twox_hash::XxHash3_64;

use super::append::{Append, sealed};
use super::drafts::Drafts;
use super::files::{FileLoad, Report, check_known};
use super::origin::Origin;
use super::sort::{self, Ties};
use super::staging::Staging;
use super::write_exec::Job;
use super::{Agg, IfExists, LoadOptions};
use crate::feed::Feed;
use crate::query::{Attempt, Phases};
use crate::{Error, Query, Session};

/// What a load did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loaded {
    /// The store as it now is.
    pub store: Store,
    /// The files that an append added to an existing store.
    pub added: Vec<String>,
    /// The files that had grown, and whose new records an append added.
    pub grown: Vec<String>,
    /// The files that had changed in another way, and whose rows an append replaced.
    pub changed: Vec<String>,
    /// Whether there was a store to append to.
    pub is_append: bool,
    /// Whether the store has other chunks than it had.
    pub is_changed: bool,
    /// How many chunks an earlier try had finished, and were not written again.
    pub resumed: usize,
}

impl Session {
    /// Loads a [source](Self::source) into the store at `output`, which changes in one step or not at all.
    pub fn load(
        &self,
        source: &str,
        output: impl AsRef<Path>,
        options: &LoadOptions,
    ) -> crate::Result<Loaded> {
        self.source(source)?.load(output, options)
    }
}

impl Query {
    /// Loads the result into the store at `output`, as [`Session::load`] does that of a `SELECT`.
    pub fn load(&self, output: impl AsRef<Path>, options: &LoadOptions) -> crate::Result<Loaded> {
        load(self, output.as_ref(), options, &mut Feed::new(&self.session, options.if_changed))
    }

    /// Appends to the store at `output` whenever the source has new whole records, and tells `on_round` each time.
    ///
    /// It looks at the source every `interval`, by default 0.2 s, and ends only with a pipe, an error or a cancellation.
    /// Between rounds, others may write to the store.
    pub fn follow_into(
        &self,
        output: impl AsRef<Path>,
        options: &LoadOptions,
        interval: Option<Duration>,
        mut on_round: impl FnMut(&Loaded),
    ) -> crate::Result<()> {
        let query = self.in_session(self.session.with_one_handle());
        let (options, watch) = (options.clone().if_exists(IfExists::Append), query.session.handle().watch);
        let (mut feed, mut has_run) = (Feed::new(&query.session, options.if_changed), false);
        (feed.is_live, feed.follows) = (true, true);
        loop {
            match feed.round(&watch, |feed| load(&query, output.as_ref(), &options, feed)) {
                Err(Error::Store(StoreError::Locked { .. })) if has_run => {
                    Feed::pause(&watch, interval)?;
                    continue;
                }
                loaded => loaded?.iter().for_each(&mut on_round),
            }
            has_run = true;
            if !feed.wait(&watch, interval)? {
                return Ok(());
            }
        }
    }
}

fn load(query: &Query, output: &Path, options: &LoadOptions, feed: &mut Feed) -> crate::Result<Loaded> {
    options.check()?;
    let settings = &query.session.0;
    let output = settings.locate(&output.to_string_lossy());
    let transaction = Transaction::begin(Path::new(&output))?;
    let (staging, folder) = (Staging::new(&transaction, settings.budget.threads), transaction.folder());
    let old = match Manifest::read(folder) {
        Err(StoreError::DamagedManifest { .. }) if options.if_exists == IfExists::Overwrite => None,
        old => old?,
    };
    old.iter().try_for_each(|manifest| manifest.expect_store(folder))?;
    if old.is_some() && options.if_exists == IfExists::Refuse {
        return Err(StoreError::Exists { store: folder.to_string() }.into());
    }
    let old =
        old.filter(|_| options.if_exists == IfExists::Append).map(|it| Store::for_writer(folder.clone(), it));
    if old.is_none() && options.agg.is_some() && options.index.is_empty() {
        return Err(StoreError::AggWithoutIndex.into());
    }
    let parts = old.iter().flat_map(|old| &old.manifest.parts);
    feed.stamps = parts.flat_map(|part| part.files.clone()).collect();
    (feed.folder, feed.outputs) = (Some(folder.clone()), vec![output.into()]);
    let load = Load { query, staging: &staging, options, old: old.as_ref(), feed };
    let (manifest, report, next) = query.in_phases(Some(load.feed), |phases| {
        let (manifest, report) = load.stage(phases)?;
        Ok((manifest, report, load.feed.next(phases.sources())))
    })?;
    let (Report { added, grown, changed, resumed }, store) = (report, transaction.commit(manifest)?);
    feed.advance(next)?;
    let is_changed =
        old.as_ref().is_none_or(|old| old.chunks().map(Chunk::name).ne(store.chunks().map(Chunk::name)));
    Ok(Loaded { store, added, grown, changed, is_append: old.is_some(), is_changed, resumed })
}

/// A load of any source, which hands over to the one of files where it can.
struct Load<'a> {
    query: &'a Query,
    staging: &'a Staging<'a>,
    options: &'a LoadOptions,
    /// The store to append to.
    old: Option<&'a Store>,
    feed: &'a Feed,
}

impl Load<'_> {
    /// New files are read in the light of the old ones, which may have shown that a column is text, or which of
    /// day and month comes first.
    fn prepare(&self, sources: &mut [Source]) {
        let Some(old) = self.old.filter(|old| old.manifest.seen_by.is_none()) else { return };
        let seen = serde_json::from_value::<Shape>(old.manifest.seen.clone()).ok();
        if let Some((text, seen)) = sources.iter_mut().find_map(Source::text_mut).zip(seen) {
            // Text that its values do not explain was asked for by an earlier load.
            let (stored, columns) = (old.schema(), seen.columns(&text.options));
            let asked = columns.iter().filter(|column| {
                let is_text = stored.field_with_name(column.name()).is_ok_and(|it| type_name(it) == "text");
                is_text && !column.is_forced() && !matches!(column.kind(), Type::Text | Type::Null)
            });
            Arc::make_mut(&mut text.options)
                .types
                .extend(asked.map(|it| (it.name().to_owned(), ValueType::Text)));
            text.guess.shape.merge(seen);
        }
    }

    /// Stages the chunks, and returns the manifest that would commit them.
    fn stage(&self, phases: &mut Phases) -> crate::Result<(Manifest, Report)> {
        let plan = phases.plan(None)?;
        let origin = Origin::of_plan(&plan, phases.sources())?;
        let stamps = if let Origin::Files(files) = &origin { Stamp::of_all(&files.inputs) } else { None };
        let query = matches!(origin, Origin::Query).then(|| self.digest(phases));
        let is_query = query.is_some();
        let (manifest, report) = self.stage_rows(phases, stamps, query)?;
        let doubts = self.doubts(&manifest, phases.sources().first(), is_query);
        Ok((Manifest { doubts, ..manifest }, report))
    }

    fn stage_rows(
        &self,
        phases: &mut Phases,
        stamps: Option<Vec<Stamp>>,
        query: Option<String>,
    ) -> crate::Result<(Manifest, Report)> {
        let Self { staging, options, old, feed, .. } = *self;
        let append = old.map(|old| Append::new(staging, old, options)).transpose()?;
        let is_indexed = !options.index.is_empty() || old.is_some_and(|old| !old.index().is_empty());
        // Only that way can recognise the files of a store of format 1.
        let waits = feed.is_live && old.is_none_or(|old| old.format_version() > 1);
        if let Some(stamps) = stamps.filter(|_| !is_indexed && !waits) {
            self.prepare(phases.sources_mut());
            let load = FileLoad { staging, options, old, changes: OnceCell::new() };
            return phases.run(None, |attempt| {
                let schema = schema::stored(attempt.plan.schema().as_arrow()).map_err(Error::from)?;
                match Origin::of(attempt)? {
                    Origin::Files(files) => load.stage(attempt, &files, stamps.clone(), schema),
                    _ => datafusion::common::internal_err!("a load of files became one of a query"),
                }
            });
        }
        // Only a load of files takes up what an earlier one had finished.
        staging.transaction.keep_finished(|_| false)?;
        if old.is_none() && !feed.is_live {
            let manifest = phases.run(None, |attempt| self.stage_first(attempt, query.as_deref()))?;
            return Ok((with_seen(manifest, phases.sources().first(), query), Report::default()));
        }
        self.stage_new_rows(phases, append, query)
    }

    /// Those of the files or the store that the rows come from as they are, and those that the store had.
    fn doubts(&self, manifest: &Manifest, source: Option<&Source>, is_query: bool) -> Vec<Doubt> {
        let earlier = self.old.map_or(&[][..], |old| &old.manifest.doubts);
        let texts = manifest.schema.fields().iter().filter(|field| field.data_type().is_string());
        // An index is in the order of the text.
        let names = texts.map(|field| field.name()).filter(|name| !manifest.index.contains(name));
        let doubt = |name: &String| {
            let own = source.filter(|_| !is_query).and_then(|it| it.doubt(std::slice::from_ref(name)));
            let earlier = earlier.iter().find(|doubt| doubt.column == *name).cloned();
            own.or(earlier.filter(|_| !source.is_some_and(|it| it.is_typed(name))))
        };
        names.filter_map(doubt).collect()
    }

    /// A hash of the query without its paths, which may name another file each night.
    fn digest(&self, phases: &Phases) -> String {
        let paths = phases.requests().iter().map(|request| format!("'{}'", request.table));
        let text = paths.fold(self.query.identity(), |text, path| text.replace(&path, "''"));
        format!("{:016x}", XxHash3_64::oneshot(text.as_bytes()))
    }

    fn stage_new_rows(
        &self,
        phases: &mut Phases,
        append: Option<Append>,
        query: Option<String>,
    ) -> crate::Result<(Manifest, Report)> {
        let Self { old, feed, .. } = *self;
        let earlier = old.filter(|old| old.manifest.seen_by == query);
        let earlier = earlier.and_then(|old| serde_json::from_value(old.manifest.seen.clone()).ok());
        feed.query.lock().clone_from(&query);
        let outline = feed.settle(phases, earlier.map(Seen::of_shape), true);
        let (has_files, has_rows) = (feed.any(|it| it.stamps.is_some()), feed.any(|it| it.has_rows));
        let mut report = Report::default();
        for found in feed.found.lock().values() {
            let may_repeat = found.stamps.is_none()
                || append.as_ref().and_then(|it| it.agg).is_some_and(|it| it != Agg::Sum);
            let known = found.known.iter().map(|(name, stamp)| (name.as_str(), stamp));
            old.map_or(Ok(()), |old| check_known(old, query.as_deref(), known, may_repeat))?;
            report.added.extend_from_slice(&found.added);
            report.grown.extend_from_slice(&found.grown);
        }
        // Only now, since files that another query has loaded give this one no columns.
        let outline = outline?;
        // A query on nothing but new files may be of any kind. On the new rows among old ones, it would mean something else.
        if feed.follows || has_rows && feed.any(|found| !found.known.is_empty()) {
            outline.obstacle.map_or(Ok(()), Err)?;
            if !outline.cuts.is_empty() {
                let reason =
                    "its rows are an aggregate, which the new rows of the same files would change".to_owned();
                return Err(StoreError::CannotAppend {
                    store: self.staging.transaction.folder().to_string(),
                    reason,
                }
                .into());
            }
        }
        if query.is_none() {
            self.prepare(phases.sources_mut());
        }
        let mut manifest = match append.zip(old) {
            None => phases.run(None, |attempt| self.stage_first(attempt, None))?,
            Some((_, old)) if !has_rows && !outline.followed.is_empty() => old
                .manifest
                .with_parts(&old.folder, sealed(&old.manifest.parts, old.chunks().cloned().collect())),
            Some((append, _)) => phases.run(None, |attempt| append.stage(attempt, has_files))?,
        };
        if let Some(last) = manifest.parts.last_mut().filter(|_| has_files) {
            last.files = feed.next(phases.sources()).1;
        }
        let followed = outline.followed.first().map(|&position| &phases.sources()[position]);
        Ok((with_seen(manifest, followed, query), report))
    }

    fn stage_first(&self, attempt: &Attempt, query: Option<&str>) -> Result<Manifest> {
        let (staging, LoadOptions { chunks, index, agg, .. }) = (self.staging, self.options);
        let origin = Origin::of(attempt)?;
        let inherited =
            if let Origin::Store(store) = origin { Some(store).filter(|_| index.is_empty()) } else { None };
        let keys = sort::key_positions(attempt, inherited.map_or(index, Store::index))?;
        let drafts = match (&origin, chunks) {
            _ if !index.is_empty() => {
                Some(sort::sorted(attempt, staging, &keys, agg.map_or(Ties::AnyOrder, Ties::Folded))?)
            }
            (Origin::Query, None) => None,
            _ => Some(Drafts::of(attempt, staging, origin.in_order(attempt, false)?)?),
        };
        let (schema, jobs) = match &drafts {
            Some(drafts) => (drafts.schema.clone(), drafts.chunk_jobs(attempt, *chunks, &keys)?),
            None => {
                let schema = schema::stored(attempt.plan.schema().as_arrow()).map_err(Error::from)?;
                (schema, vec![(attempt.physical(&attempt.plan)?, Job::chunks())])
            }
        };
        let chunks = staging.chunks(attempt, jobs)?.concat();
        let parts = sealed(&self.files_read(attempt, query)?, chunks);
        let index = keys.iter().map(|&key| schema.field(key).name().clone()).collect();
        let agg =
            agg.map(|agg| agg.name().to_owned()).or(inherited.and_then(|store| store.manifest.agg.clone()));
        Ok(Manifest { agg, ..Manifest::new(staging.transaction.folder(), schema, index, parts) })
    }

    /// The files that the rows come from, directly or through a store, for a later append to know.
    fn files_read(&self, attempt: &Attempt, query: Option<&str>) -> crate::Result<Vec<Part>> {
        let (mut parts, watch) = (Vec::new(), attempt.watch);
        // A cluster's client would have to read alone all that the workers share.
        let is_surveyed = attempt.settings.remote.is_none() || self.options.if_exists == IfExists::Append;
        for source in attempt.sources.iter().filter(|_| !self.feed.is_live) {
            if let Content::Store(store) = &source.content {
                parts.extend_from_slice(&store.manifest.parts);
            }
            let Some(mut files) = Stamp::of_all(source.inputs()) else { continue };
            let (text, is_cancelled) = (source.text().map(|text| &*text.options), &|| watch.check().is_err());
            let threads =
                if attempt.settings.budget.is_tight() { 1 } else { attempt.settings.budget.threads };
            let surveyor = Surveyor { text, is_live: false, looks_beside: false, threads, is_cancelled };
            let inputs: Vec<_> = source.inputs().iter().filter(|_| is_surveyed).collect();
            files
                .iter_mut()
                .zip(surveyor.survey_all(&inputs, &Known::default())?)
                .for_each(|(file, it)| file.note_content(&it));
            parts.push(Part { files, chunks: Vec::new(), is_sealed: true });
        }
        parts
            .iter_mut()
            .flat_map(|part| &mut part.files)
            .filter(|_| query.is_some())
            .for_each(|it| it.set_query(query, 0));
        Ok(parts)
    }
}

fn with_seen(manifest: Manifest, source: Option<&Source>, query: Option<String>) -> Manifest {
    match source.and_then(Source::text).and_then(|text| serde_json::to_value(&text.guess.shape).ok()) {
        Some(seen) => Manifest { seen, seen_by: query, ..manifest },
        None => manifest,
    }
}
