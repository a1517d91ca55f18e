//! The manifest: the one file that says what a store holds.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use chunkmill_scan::Doubt;
use serde::{Deserialize, Serialize};

use super::StoreError;
use super::backend::MANIFEST;
use super::folder::Folder;
use super::stamp::Stamp;

/// Raise this for any change that would make an older release misread a store, and add a fixture.
const FORMAT_VERSION: u64 = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format_version: u64,
    #[serde(with = "ipc_schema")]
    pub schema: SchemaRef,
    /// The columns that the rows are sorted by, ascending with nulls last.
    pub index: Vec<String>,
    /// Where the store was when it was written, to recognise its sources after both have moved.
    pub written_at: String,
    pub parts: Vec<Part>,
    /// The kinds of value that the text files held, as the start of an append's guess. No reader needs it.
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    pub seen: serde_json::Value,
    /// The [query](Stamp::query) whose files those were.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen_by: Option<String>,
    /// The columns that are text only because of a few values, and so are not ordered unasked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<Doubt>,
    /// How the rows of each key were made one, if they were.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agg: Option<String>,
    /// Set if the folder is no table, but keeps the state of a query that runs in rounds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<serde_json::Value>,
}

/// Chunks that hold the rows of exactly these files, and so are rebuilt together.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Part {
    /// Empty if the rows came from anything other than files.
    pub files: Vec<Stamp>,
    pub chunks: Vec<Chunk>,
    /// Whether reading the files again would not give the chunks, so that they cannot be rebuilt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_sealed: bool,
}

impl Part {
    /// Whether its rows may come from files that it does not list, as those of a `SELECT` or an index do in format 1.
    pub fn is_of_unknown_files(&self) -> bool {
        self.files.is_empty() && !self.is_sealed
    }
}

/// One Parquet file of a store.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Chunk {
    #[doc(hidden)]
    pub name: String,
    #[doc(hidden)]
    pub rows: u64,
    #[doc(hidden)]
    pub bytes: u64,
    /// Of the footer, which holds the checksums of the rest.
    #[doc(hidden)]
    pub checksum: String,
    /// One range for each column of the index.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[doc(hidden)]
    pub keys: Vec<KeyRange>,
    /// Whether an append made it, so that nobody chose its size and it may be merged with its neighbours. In a state,
    /// whether it was made together with the one before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[doc(hidden)]
    pub is_loose: bool,
}

/// The values of one key column in one chunk, as text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyRange {
    pub first: Option<String>,
    pub last: Option<String>,
    pub min: Option<String>,
    pub max: Option<String>,
    pub nulls: u64,
}

impl Chunk {
    /// The file's name in the store's folder.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many rows it holds.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The file's size.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

/// Names sort in the order of their numbers, and a new chunk never takes the name of a different old one.
pub fn chunk_name(number: u64, checksum: &str) -> String {
    format!("chunk-{number:06}-{checksum}.parquet")
}

/// The number and checksum in the name of a chunk. No file with another name is ever read or removed.
pub fn parse_chunk_name(name: &str) -> Option<(u64, &str)> {
    let (number, checksum) = name.strip_prefix("chunk-")?.strip_suffix(".parquet")?.split_once('-')?;
    let is_checksum = checksum.len() == 16 && checksum.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_checksum.then_some((number.parse().ok()?, checksum))
}

impl Manifest {
    pub fn new(folder: &Folder, schema: SchemaRef, index: Vec<String>, parts: Vec<Part>) -> Self {
        let (written_at, seen) = (folder.absolute(), serde_json::Value::Null);
        let (format_version, seen_by, doubts, agg, state) = (FORMAT_VERSION, None, Vec::new(), None, None);
        Self { format_version, schema, index, written_at, parts, seen, seen_by, doubts, agg, state }
    }

    /// The same store with other parts, in today's format.
    #[must_use]
    pub fn with_parts(&self, folder: &Folder, parts: Vec<Part>) -> Self {
        let (seen, seen_by, agg) = (self.seen.clone(), self.seen_by.clone(), self.agg.clone());
        let new = Self::new(folder, self.schema.clone(), self.index.clone(), parts);
        Self { seen, seen_by, agg, doubts: self.doubts.clone(), ..new }
    }

    pub fn expect_store(&self, folder: &Folder) -> Result<(), StoreError> {
        self.state.as_ref().map_or(Ok(()), |_| Err(StoreError::IsState { store: folder.to_string() }))
    }

    pub fn read(folder: &Folder) -> Result<Option<Self>, StoreError> {
        folder.read(MANIFEST)?.map(|bytes| Self::parse(folder, &bytes)).transpose()
    }

    pub(crate) fn parse(folder: &Folder, bytes: &[u8]) -> Result<Self, StoreError> {
        #[derive(Deserialize)]
        struct Version {
            format_version: u64,
        }

        let damaged = |cause: String| StoreError::DamagedManifest { path: folder.describe(MANIFEST), cause };
        let Version { format_version: found } =
            serde_json::from_slice(bytes).map_err(|error| damaged(error.to_string()))?;
        if found > FORMAT_VERSION {
            return Err(StoreError::NewerFormat { store: folder.to_string(), found, newest: FORMAT_VERSION });
        }
        let manifest: Self = serde_json::from_slice(bytes).map_err(|error| damaged(error.to_string()))?;
        manifest.check().map_err(damaged)?;
        Ok(manifest)
    }

    fn check(&self) -> Result<(), String> {
        if let Some(key) = self.index.iter().find(|key| self.schema.index_of(key).is_err()) {
            return Err(format!("the index names an unknown column, {key}"));
        }
        let is_sound = |chunk: &&Chunk| {
            parse_chunk_name(&chunk.name).is_some_and(|(_, checksum)| checksum == chunk.checksum)
                && chunk.keys.len() == self.index.len()
        };
        match self.chunks().find(|chunk| !is_sound(chunk)) {
            Some(chunk) => Err(format!("the entry of {} is not valid", chunk.name)),
            None => Ok(()),
        }
    }

    pub fn chunks(&self) -> impl Iterator<Item = &Chunk> {
        self.parts.iter().flat_map(|part| &part.chunks)
    }
}

/// The schema in Arrow's IPC encoding, which unlike its printed form is promised never to change.
pub mod ipc_schema {
    use arrow::ipc::convert::try_schema_from_ipc_buffer;
    use arrow::ipc::writer::StreamWriter;
    use serde::{Deserializer, Serializer, de, ser};

    use super::{Arc, Deserialize, SchemaRef, Serialize};

    pub fn serialize<S: Serializer>(schema: &SchemaRef, serializer: S) -> Result<S::Ok, S::Error> {
        let stream = StreamWriter::try_new(Vec::new(), schema).map_err(ser::Error::custom)?;
        hex::encode(stream.get_ref()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SchemaRef, D::Error> {
        let bytes = hex::decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
        try_schema_from_ipc_buffer(&bytes).map(Arc::new).map_err(de::Error::custom)
    }
}
