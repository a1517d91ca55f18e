//! What one scan must give.

use chunkmill_scan::Selection;

#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// The columns and nested fields to parse and check.
    pub selection: Selection,
    pub twins: Vec<Twin>,
    /// Names that the query took for something else. Meeting one is a surprise.
    pub watched: Vec<String>,
    pub order: Order,
    /// Whether a `LIMIT` may end the scan.
    pub stops_early: bool,
    /// Whether columns that are not yet known are wanted too.
    pub is_whole: bool,
}

/// A column a second time, as its file spells it.
#[derive(Clone, Debug)]
pub struct Twin {
    pub name: String,
    pub column: String,
    pub selection: Selection,
}

/// The order in which a scan gives its rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Any,
    /// That of a text file, if there is only one.
    OfOneFile,
    /// That of its files, in one partition.
    OfAllFiles,
}
