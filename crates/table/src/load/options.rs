//! What a load is asked to do.

use std::str::FromStr;

use chunkmill_store::{IfChanged, StoreError};

use crate::{Error, Result};

/// Each chunk is a file, and an entry that every query reads.
const MOST_CHUNKS: usize = 100_000;

/// How rows become a store.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct LoadOptions {
    pub(super) chunks: Option<usize>,
    pub(super) index: Vec<String>,
    pub(super) agg: Option<Agg>,
    pub(super) if_exists: IfExists,
    pub(super) if_changed: IfChanged,
}

/// What a load does with a store that is already there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IfExists {
    /// It fails.
    #[default]
    Refuse,
    /// It adds the files that are new, and the new records of those that have grown. Rows from no file are all added.
    /// An indexed store takes them in their places, and folds them as it did the others.
    Append,
    /// It replaces the store.
    Overwrite,
}

/// How the rows that share a key become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Agg {
    /// The total of each other column.
    Sum,
    /// The least value of each other column.
    Min,
    /// The greatest value of each other column.
    Max,
    /// The row that comes first in the input, whose files are sorted by name.
    First,
    /// The row that comes last.
    Last,
}

impl Agg {
    /// The names that [`FromStr`] accepts.
    pub const NAMES: &'static [&'static str] = &["sum", "min", "max", "first", "last"];

    pub(super) fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

impl FromStr for Agg {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let mut all = [Self::Sum, Self::Min, Self::Max, Self::First, Self::Last].into_iter();
        all.find(|agg| agg.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| StoreError::UnknownAgg { name: name.to_owned(), known: Self::NAMES }.into())
    }
}

impl LoadOptions {
    /// A new store with no index, in chunks that hold about 64 MB of text each.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes exactly this many chunks of about equal size, if there are that many rows. An append gives the new
    /// files their share of this number.
    pub fn chunks(self, chunks: usize) -> Self {
        Self { chunks: Some(chunks), ..self }
    }

    /// Sorts the rows by these columns, so that queries on them read only the chunks that can match.
    pub fn index(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { index: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Keeps one row for each key of the index.
    pub fn agg(self, agg: Agg) -> Self {
        Self { agg: Some(agg), ..self }
    }

    /// Says what to do with a store that is already there.
    pub fn if_exists(self, if_exists: IfExists) -> Self {
        Self { if_exists, ..self }
    }

    /// Says what an append does with a file that has changed in another way than by growing.
    pub fn if_changed(self, if_changed: IfChanged) -> Self {
        Self { if_changed, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.agg.is_some() && self.index.is_empty() && self.if_exists != IfExists::Append {
            return Err(StoreError::AggWithoutIndex.into());
        }
        check_chunks(self.chunks)
    }
}

pub(super) fn check_chunks(chunks: Option<usize>) -> Result<()> {
    match chunks {
        Some(chunks) if !(1..=MOST_CHUNKS).contains(&chunks) => {
            Err(StoreError::ChunkCount { most: MOST_CHUNKS }.into())
        }
        _ => Ok(()),
    }
}
