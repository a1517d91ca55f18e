//! A load, from locking the store to its commit.

use std::cell::OnceCell;
use std::path::Path;
use std::sync::Arc;

use chunkmill_source::Source;
use chunkmill_source::store::check_sizes;
use chunkmill_store::append::{self, Changes};
use chunkmill_store::folder::Folder;
use chunkmill_store::manifest::{Manifest, Part, Stamp};
use chunkmill_store::staged::Staged;
use chunkmill_store::transaction::Transaction;
use chunkmill_store::{Store, StoreError, schema};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::Result;

use super::drafts::Drafts;
use super::fill::Filling;
use super::origin::{Files, Origin};
use super::sort::{self, Ties};
use super::staging::Staging;
use super::write_exec::Job;
use super::{IfExists, LoadOptions};
use crate::query::Attempt;
use crate::{Error, Query, Session, is_query};

const NOT_FROM_FILES: &str = "the source is not a set of files, so there is no telling which rows are new";

/// What a load did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loaded {
    /// The store as it now is.
    pub store: Store,
    /// The files that an append added to an existing store.
    pub added: Vec<String>,
    /// The files that had changed since they were loaded, and that an append read again.
    pub changed: Vec<String>,
    /// Whether there was a store to append to.
    pub is_append: bool,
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
        load(&self.source(source)?, is_query(source), output.as_ref(), options)
    }
}

pub(crate) fn load(
    query: &Query,
    is_select: bool,
    output: &Path,
    options: &LoadOptions,
) -> crate::Result<Loaded> {
    options.check()?;
    let settings = &query.session.0;
    let transaction = Transaction::begin(Path::new(&settings.locate(&output.to_string_lossy())))?;
    let staging = Staging::new(&transaction, settings.budget.threads);
    let folder = staging.transaction.folder();
    let old = match (Manifest::read(folder), options.if_exists) {
        (Ok(Some(_)), IfExists::Refuse) => {
            return Err(StoreError::Exists { store: folder.to_string() }.into());
        }
        (Ok(_) | Err(StoreError::DamagedManifest { .. }), IfExists::Overwrite) => None,
        (old, _) => old?,
    };
    let load = Load { staging: &staging, options, old, stamps: OnceCell::new() };
    if options.if_exists == IfExists::Append {
        if !options.index.is_empty() || load.old.as_ref().is_some_and(|old| !old.index.is_empty()) {
            return Err(load.cannot_append("it is indexed, and new rows would belong between the old ones"));
        }
        if is_select {
            return Err(
                load.cannot_append("the source is a SELECT, so there is no telling which rows are new")
            );
        }
    }
    let prepare = |sources: &mut [Source]| load.prepare(sources);
    let mut loaded = query.attempt_after(Some(&prepare), |attempt| load.stage(attempt))?;
    loaded.store.manifest =
        Arc::new(staging.transaction.commit(Arc::unwrap_or_clone(loaded.store.manifest))?);
    Ok(loaded)
}

struct Load<'a> {
    staging: &'a Staging<'a>,
    options: &'a LoadOptions,
    /// The store to append to.
    old: Option<Manifest>,
    /// The source's files before any was read, if it is made of files.
    stamps: OnceCell<Option<Vec<Stamp>>>,
}

impl Load<'_> {
    fn folder(&self) -> &Folder {
        self.staging.transaction.folder()
    }

    fn cannot_append(&self, reason: impl Into<String>) -> Error {
        StoreError::CannotAppend { store: self.folder().to_string(), reason: reason.into() }.into()
    }

    /// New files are read in the light of the old ones, which may have shown that a column is text, or which of
    /// day and month comes first.
    fn prepare(&self, sources: &mut [Source]) {
        let seen = self.old.as_ref().and_then(|old| serde_json::from_value(old.seen.clone()).ok());
        if let Some((text, seen)) = sources.iter_mut().find_map(Source::text_mut).zip(seen) {
            text.guess.shape.merge(seen);
        }
    }

    /// Stages the chunks, and returns the store that committing them would make.
    fn stage(&self, attempt: &Attempt) -> Result<Loaded> {
        let (origin, LoadOptions { chunks, index, agg, .. }) = (Origin::of(attempt)?, self.options);
        let schema = schema::stored(attempt.plan.schema().as_arrow()).map_err(Error::from)?;
        if let Origin::Files(files) = &origin
            && let Some(stamps) = self.stamps.get_or_init(|| files.inputs.iter().map(Stamp::of).collect())
            && index.is_empty()
        {
            return self.stage_files(attempt, files, stamps, schema);
        }
        if self.options.if_exists == IfExists::Append {
            return Err(self.cannot_append(NOT_FROM_FILES).into());
        }

        let inherited = if let Origin::Store(store) = origin { store.index() } else { &[] };
        let keys =
            sort::key_positions(attempt, "--index", if index.is_empty() { inherited } else { index })?;
        let drafts = match (&origin, chunks) {
            _ if !index.is_empty() => {
                sort::sorted(attempt, self.staging, &keys, agg.map_or(Ties::AnyOrder, Ties::Folded))?
            }
            (Origin::Query, None) => {
                let jobs = vec![(attempt.physical(&attempt.plan)?, Job::chunks())];
                return Ok(self.in_one_part(schema, &keys, self.staging.run(attempt, jobs)?));
            }
            _ => Drafts::of(attempt, self.staging, origin.in_order(attempt, false)?)?,
        };
        let files = self.staging.run(attempt, drafts.chunk_jobs(attempt, *chunks, &keys)?)?;
        Ok(self.in_one_part(drafts.schema.clone(), &keys, files))
    }

    fn in_one_part(&self, schema: SchemaRef, keys: &[usize], files: Vec<Vec<Staged>>) -> Loaded {
        let index = keys.iter().map(|&key| schema.field(key).name().clone()).collect();
        let chunks = files.into_iter().flatten().map(|file| file.chunk).collect();
        self.loaded(Manifest::new(self.folder(), schema, index, vec![Part { files: Vec::new(), chunks }]))
    }

    fn loaded(&self, manifest: Manifest) -> Loaded {
        let store = Store { folder: self.folder().clone(), manifest: Arc::new(manifest) };
        Loaded { store, added: Vec::new(), changed: Vec::new(), is_append: self.old.is_some(), resumed: 0 }
    }

    fn stage_files(
        &self,
        attempt: &Attempt,
        files: &Files,
        stamps: &[Stamp],
        schema: SchemaRef,
    ) -> Result<Loaded> {
        if let Some(file) =
            stamps.iter().find(|file| Path::new(&file.path).starts_with(self.folder().absolute()))
        {
            let message =
                format!("the source includes {}, which is in the store; choose another --output", file.path);
            return Err(Error::from(StoreError::Invalid(message)).into());
        }
        let (changes, store_schema) = match &self.old {
            Some(old) => self.compare(attempt, old, stamps, &schema)?,
            None => (Changes { added: (0..stamps.len()).collect(), ..Changes::default() }, schema.clone()),
        };
        let mut sets: Vec<_> = changes.parts.iter().map(|part| part.to_read.clone()).collect();
        sets.push(changes.added.clone());
        let filling = Filling {
            attempt,
            staging: self.staging,
            files,
            stamps,
            schema: &schema,
            chunks: self.options.chunks,
        };
        let (staged, resumed) = filling.stage(&sets)?;
        let kept = changes.parts.into_iter().map(|part| part.kept).chain([None]);
        let parts = kept.zip(staged).flat_map(|(kept, staged)| kept.into_iter().chain(staged)).collect();

        let mut manifest = Manifest::new(self.folder(), store_schema, Vec::new(), parts);
        let shape = attempt.sources.iter().find_map(Source::text).map(|text| &text.guess.shape);
        manifest.seen = serde_json::to_value(shape).unwrap_or_default();
        let names = |positions: &[usize]| -> Vec<_> {
            positions
                .iter()
                .filter(|_| self.old.is_some())
                .map(|&at| files.inputs[at].name().to_owned())
                .collect()
        };
        Ok(Loaded {
            added: names(&changes.added),
            changed: names(&changes.changed),
            resumed,
            ..self.loaded(manifest)
        })
    }

    /// What an append has to read, and the columns that the store will then have.
    fn compare(
        &self,
        attempt: &Attempt,
        old: &Manifest,
        stamps: &[Stamp],
        schema: &Schema,
    ) -> Result<(Changes, SchemaRef)> {
        let changes =
            append::compare(old, &self.folder().absolute(), stamps).map_err(|why| self.cannot_append(why))?;
        let kept: Vec<_> =
            changes.parts.iter().flat_map(|part| &part.kept).flat_map(|part| &part.chunks).collect();
        attempt.settings.runtime.block_on(check_sizes(self.folder(), attempt.state, &kept))?;
        for (position, was) in &changes.renamed {
            let now = &stamps[*position].path;
            attempt
                .watch
                .note(format!("{now} has the size and time of {was}, which is gone, so it counts as loaded"));
        }
        if changes.added.is_empty() && changes.changed.is_empty() {
            return Ok((changes, old.schema.clone()));
        }
        let fields = schema::extended(old.schema.fields(), schema.fields(), "")
            .map_err(|why| self.cannot_append(why))?;
        Ok((changes, Arc::new(Schema::new(fields))))
    }
}
