//! What earlier runs have learnt of a source, so that its new files are read in the light of the old.

use std::collections::BTreeSet;

use chunkmill_scan::{LogFormat, Shape};
use chunkmill_store::manifest::ipc_schema;
use datafusion::arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};

/// States keep it, so a field may be added but not changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Seen {
    /// The kinds of value in text files.
    pub shape: Shape,
    /// The names for text files that have no header.
    pub(crate) header: Vec<String>,
    pub(crate) log: Option<LogFormat>,
    /// The columns of Parquet or Arrow files.
    pub(crate) columns: Option<Columns>,
    /// The values of each `key=value` folder.
    pub(crate) folders: Vec<(String, BTreeSet<String>)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Columns(#[serde(with = "ipc_schema")] pub SchemaRef);

impl Seen {
    pub fn of_shape(shape: Shape) -> Self {
        Self { shape, ..Self::default() }
    }
}
