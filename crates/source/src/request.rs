//! What a query says of a source.

use chunkmill_scan::ReadOptions;

/// A source as a query asks for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// Its first path, as the query wrote it.
    pub table: String,
    pub paths: Vec<String>,
    pub options: ReadOptions,
    /// Whether `key=value` folders are columns.
    pub reads_folders: bool,
    /// Whether `*` includes `filename`.
    pub shows_filename: bool,
}
