//! Tying a parsed query to its sources: which files it names, how it spells their columns, and what it needs of them.

mod mentions;
mod needs;
mod options;
pub(crate) mod spelling;
mod tables;

use chunkmill_scan::ReadOptions;
pub(crate) use mentions::Mentions;
pub(crate) use needs::{Needs, Use};
pub(crate) use tables::{hide_from_stars, name_tables};

/// A source as a query asks for it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Request {
    /// What the query calls it from now on.
    pub table: String,
    pub paths: Vec<String>,
    pub options: ReadOptions,
    /// Whether `key=value` folders are columns.
    pub reads_folders: bool,
    /// Whether `*` includes `filename`.
    pub shows_filename: bool,
}
