//! What a query keeps from round to round. It lies in a folder as a store does, and is committed in the same way.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use chunkmill_output::publish::StagedFolder;
use chunkmill_scan::ReadOptions;
use chunkmill_sql::SourceId;
use chunkmill_store::folder::Folder;
use chunkmill_store::manifest::{Manifest, Part};
use chunkmill_store::stamp::Stamp;
use chunkmill_store::transaction::Transaction;
use chunkmill_store::{Chunk, StoreError};
use datafusion::arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::widening::Layout;
use crate::feed::{Mark, Roles};
use crate::{Error, Query, Result};

/// Raise this for any change that would make an older release misread a state, and add a fixture.
const FORMAT_VERSION: u64 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Record {
    version: u64,
    /// Tells this state's shards from any others.
    pub id: String,
    /// How many rounds have been committed.
    pub round: u64,
    query: String,
    /// The reader options that are not the defaults.
    options: Map<String, Value>,
    pub roles: Option<Roles>,
    pub marks: BTreeMap<SourceId, Mark>,
    /// One for each cut.
    pub layouts: Vec<Layout>,
    /// Whether a round has written to a folder of shards.
    pub has_shards: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Contents {
    pub record: Record,
    /// The hashes of the rows of the last answer that was printed.
    pub printed: Vec<Chunk>,
    /// For each cut, the oldest first.
    pub chunks: Vec<Vec<Chunk>>,
}

pub(super) struct State {
    pub transaction: Transaction,
    pub contents: Contents,
    /// Where the state is, if nobody wants to keep it. It is dropped after the transaction.
    pub temporary: Option<StagedFolder>,
}

fn chosen_options(options: &ReadOptions) -> Map<String, Value> {
    let [mut chosen, usual] = [options, &ReadOptions::default()].map(|it| match serde_json::to_value(it) {
        Ok(Value::Object(fields)) => fields,
        _ => Map::new(),
    });
    let changes_no_row = ["max_record_bytes", "decoder_bytes", "block_bytes", "kernel", "sample_all"];
    chosen.retain(|name, value| usual.get(name) != Some(value) && !changes_no_row.contains(&name.as_str()));
    chosen
}

impl Contents {
    /// With the stamps of the files that have been read.
    pub fn of(manifest: Manifest, folder: &Folder) -> Result<(Self, Vec<Stamp>)> {
        let store = folder.to_string();
        let record = manifest.state.ok_or_else(|| StoreError::NotAState { store: store.clone() })?;
        if let Some(found) = record["version"].as_u64().filter(|&found| found > FORMAT_VERSION) {
            return Err(StoreError::NewerFormat { store, found, newest: FORMAT_VERSION }.into());
        }
        let damaged =
            |cause: serde_json::Error| StoreError::DamagedManifest { path: store, cause: cause.to_string() };
        let (record, mut parts) =
            (serde_json::from_value(record).map_err(damaged)?, manifest.parts.into_iter());
        let Part { files, chunks: printed, .. } = parts.next().unwrap_or_default();
        Ok((Self { record, printed, chunks: parts.map(|part| part.chunks).collect() }, files))
    }

    pub fn manifest(&self, folder: &Folder, files: Vec<Stamp>) -> Manifest {
        let part = |files, chunks: &Vec<Chunk>| Part { files, chunks: chunks.clone(), is_sealed: true };
        let cuts = self.chunks.iter().map(|chunks| part(Vec::new(), chunks));
        let parts = [part(files, &self.printed)].into_iter().chain(cuts).collect();
        let state = serde_json::to_value(&self.record).ok();
        Manifest { state, ..Manifest::new(folder, Arc::new(Schema::empty()), Vec::new(), parts) }
    }
}

impl State {
    /// Locks the state at `path`, or a temporary one. Returns the stamps of the files that it has read too.
    pub fn open(query: &Query, path: Option<&Path>) -> Result<(Self, Vec<Stamp>)> {
        let (settings, id) = (&query.session.0, uuid::Uuid::new_v4().simple().to_string());
        let scratch = &settings.scratch;
        let temporary = path.is_none().then(|| StagedFolder::create(&scratch.0.join(format!("state-{id}"))));
        let temporary = temporary
            .transpose()
            .map_err(|cause| Error::TmpDir { folder: scratch.0.clone(), cause: cause.into() })?;
        let own = path.map(|path| settings.locate(&path.to_string_lossy()).into());
        let transaction =
            Transaction::begin(&own.or(temporary.as_ref().map(StagedFolder::scratch)).unwrap_or_default())?;
        let (folder, text, options) =
            (transaction.folder(), query.identity(), chosen_options(&settings.options));
        let (mut contents, stamps) = match Manifest::read(folder)? {
            Some(manifest) => Contents::of(manifest, folder)?,
            None => {
                let record = Record { version: FORMAT_VERSION, id, ..Record::default() };
                (Contents { record, printed: Vec::new(), chunks: Vec::new() }, Vec::new())
            }
        };
        let Record { query: known, options: known_options, .. } = &contents.record;
        if contents.record.round == 0 {
            // Only its id counts, as nothing has been read.
            (contents.record.query, contents.record.options) = (text, options);
        } else if *known != text || *known_options != options {
            let other = if *known == text {
                format!("other reading options, {}", Value::from(known_options.clone()))
            } else {
                format!("another query, {known}")
            };
            return Err(StoreError::OtherState { store: folder.to_string(), other }.into());
        }
        Ok((Self { transaction, contents, temporary }, stamps))
    }

    pub fn folder(&self) -> &Folder {
        self.transaction.folder()
    }

    pub fn commit(&mut self, contents: Contents, stamps: Vec<Stamp>) -> Result<()> {
        let store = self.transaction.commit(contents.manifest(self.folder(), stamps))?;
        let mut chunks = store.manifest.parts.iter().map(|part| part.chunks.clone());
        let printed = chunks.next().unwrap_or_default();
        self.contents = Contents { record: contents.record, printed, chunks: chunks.collect() };
        Ok(())
    }
}
