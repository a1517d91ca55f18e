//! A load, from locking the store to its commit.

use std::cell::OnceCell;
use std::path::Path;
use std::sync::Arc;

use chunkmill_output::type_name;
use chunkmill_scan::{Shape, Type, ValueType};
use chunkmill_source::Source;
use chunkmill_store::manifest::{Manifest, Part};
use chunkmill_store::staged::Staged;
use chunkmill_store::stamp::Stamp;
use chunkmill_store::transaction::Transaction;
use chunkmill_store::{Store, StoreError, schema};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;

use super::drafts::Drafts;
use super::files::{FileLoad, Report};
use super::origin::Origin;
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
    /// The files that had grown, and whose new records an append added.
    pub grown: Vec<String>,
    /// The files that had changed in another way, and whose rows an append replaced.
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

impl Query {
    /// Loads the result into the store at `output`, as [`Session::load`] does that of a `SELECT`.
    pub fn load(&self, output: impl AsRef<Path>, options: &LoadOptions) -> crate::Result<Loaded> {
        load(self, true, output.as_ref(), options)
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
    let old = old.map(|manifest| Store::for_writer(folder.clone(), manifest));
    let load = Load(FileLoad { staging: &staging, options, old: old.as_ref(), changes: OnceCell::new() });
    if options.if_exists == IfExists::Append {
        if !options.index.is_empty() && old.is_none() {
            let reason =
                "new rows would belong between the old ones; load it with no index, or whole each time";
            return Err(Error::Usage(format!("an indexed store could never be appended to, since {reason}")));
        }
        if !options.index.is_empty() || old.as_ref().is_some_and(|old| !old.index().is_empty()) {
            return Err(load.cannot_append("it is indexed, and new rows would belong between the old ones"));
        }
        if is_select {
            return Err(
                load.cannot_append("the source is a SELECT, so there is no telling which rows are new")
            );
        }
    }
    let prepare = |sources: &mut [Source]| load.prepare(sources);
    let (manifest, report) = query.attempt_after(Some(&prepare), |attempt| load.stage(attempt))?;
    let Report { added, grown, changed, resumed } = report;
    Ok(Loaded {
        store: transaction.commit(manifest)?,
        added,
        grown,
        changed,
        is_append: old.is_some(),
        resumed,
    })
}

/// A load of any source, which hands over to the one of files where it can.
struct Load<'a>(FileLoad<'a>);

impl Load<'_> {
    fn cannot_append(&self, reason: impl Into<String>) -> Error {
        StoreError::CannotAppend {
            store: self.0.staging.transaction.folder().to_string(),
            reason: reason.into(),
        }
        .into()
    }

    /// New files are read in the light of the old ones, which may have shown that a column is text, or which of
    /// day and month comes first.
    fn prepare(&self, sources: &mut [Source]) {
        let Some(old) = self.0.old else { return };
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
    fn stage(&self, attempt: &Attempt) -> Result<(Manifest, Report)> {
        let FileLoad { staging, options: LoadOptions { chunks, index, agg, if_exists, .. }, .. } = self.0;
        let origin = Origin::of(attempt)?;
        let schema = schema::stored(attempt.plan.schema().as_arrow()).map_err(Error::from)?;
        if let Origin::Files(files) = &origin
            && index.is_empty()
            && let Some(stamps) = files.inputs.iter().map(Stamp::of).collect()
        {
            return self.0.stage(attempt, files, stamps, schema);
        }
        if *if_exists == IfExists::Append {
            return Err(self.cannot_append(NOT_FROM_FILES).into());
        }
        // Only a load of files takes up what an earlier one had finished.
        staging.transaction.keep_finished(|_| false).map_err(Error::from)?;

        let inherited = if let Origin::Store(store) = origin { store.index() } else { &[] };
        let keys = sort::key_positions(attempt, if index.is_empty() { inherited } else { index })?;
        let drafts = match (&origin, chunks) {
            _ if !index.is_empty() => {
                sort::sorted(attempt, staging, &keys, agg.map_or(Ties::AnyOrder, Ties::Folded))?
            }
            (Origin::Query, None) => {
                let jobs = vec![(attempt.physical(&attempt.plan)?, Job::chunks())];
                return Ok(self.in_one_part(schema, &keys, staging.run(attempt, jobs)?));
            }
            _ => Drafts::of(attempt, staging, origin.in_order(attempt, false)?)?,
        };
        let files = staging.run(attempt, drafts.chunk_jobs(attempt, *chunks, &keys)?)?;
        Ok(self.in_one_part(drafts.schema.clone(), &keys, files))
    }

    fn in_one_part(&self, schema: SchemaRef, keys: &[usize], files: Vec<Vec<Staged>>) -> (Manifest, Report) {
        let index = keys.iter().map(|&key| schema.field(key).name().clone()).collect();
        let chunks = files.into_iter().flatten().map(|file| file.chunk).collect();
        let parts = vec![Part { files: Vec::new(), chunks }];
        (Manifest::new(self.0.staging.transaction.folder(), schema, index, parts), Report::default())
    }
}
