//! Where a value comes from.

/// A source's position among those of one query.
pub type SourceId = usize;

/// A column of a source, or a field nested in one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin {
    /// The source.
    pub source: SourceId,
    /// The column's name, and those of the fields on the way.
    pub path: Vec<String>,
}
