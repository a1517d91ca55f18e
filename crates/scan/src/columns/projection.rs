//! The columns that a scan parses, and those that it looks out for.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use super::column::Column;

/// What a scan reads.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Projection {
    /// The columns, in the order of the batches.
    pub columns: Vec<Column>,
    /// The names of all the source's columns, read or not.
    pub known: Vec<String>,
    /// Whether every column is wanted, so that one that is not known is a surprise.
    pub is_whole: bool,
    /// Names that the source is taken to lack. A column that has one, in any letter case, is a surprise.
    pub watched: Vec<String>,
    /// A name for one more column, which holds each record as it is written.
    pub raw: Option<String>,
}

impl Projection {
    /// The schema of the batches.
    pub fn schema(&self) -> SchemaRef {
        let raw = self.raw.iter().map(|name| Field::new(name, DataType::Utf8View, true));
        Arc::new(Schema::new(self.columns.iter().map(Column::field).chain(raw).collect::<Vec<_>>()))
    }
}
