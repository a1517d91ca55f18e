//! A run of whole records, borrowed from a reader.

use std::borrow::Cow;
use std::sync::Arc;

use crate::cursor::Split;
use crate::delimited::field;
use crate::index::Index;
use crate::{Layout, Place, ReadOptions, Result};

/// Records whose field counts, quotes, brackets and UTF-8 have been checked.
pub struct Block<'a> {
    pub(crate) text: &'a str,
    pub(crate) index: &'a Index,
    pub(crate) split: &'a Split,
    pub(crate) options: &'a Arc<ReadOptions>,
    pub(crate) is_idle: bool,
}

impl<'a> Block<'a> {
    /// The number of records.
    #[inline]
    pub fn len(&self) -> usize {
        self.index.records.len()
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.index.records.is_empty()
    }

    /// Whether the block ends early because a pipe has paused.
    pub fn is_idle(&self) -> bool {
        self.is_idle
    }

    /// The file that the records come from.
    #[inline]
    pub fn layout(&self) -> &'a Layout {
        &self.split.layout
    }

    /// A record as it is written, without its line break. Panics unless `row < self.len()`.
    #[inline]
    pub fn record(&self, row: usize) -> &'a str {
        &self.text[self.index.records[row].range()]
    }

    /// A field of a delimited record without its quotes and escapes, if there is such a column.
    /// Panics unless `row < self.len()`.
    #[inline]
    pub fn field(&self, row: usize, column: usize) -> Option<Cow<'a, str>> {
        let dialect = self.layout().dialect().filter(|dialect| column < dialect.columns)?;
        let span = field::locate_or_empty(self.index.marks.as_slice(), self.index.records[row], column);
        let written = &self.text[span.range()];
        if dialect.is_verbatim(written) {
            return Some(Cow::Borrowed(written));
        }
        let mut scratch = String::new();
        Some(dialect.unescaped(written, &mut scratch).map_or(Cow::Owned(scratch), Cow::Borrowed))
    }

    /// Where a record starts. In a later split this reads the file up to there, so it is for errors.
    pub fn place(&self, row: usize) -> Result<Place> {
        let before = self.split.lines_before(self.options)?;
        Ok(self.layout().place(before + self.lines_until(self.index.records[row].start as usize)))
    }

    /// The line on which each record starts.
    pub fn lines(&self) -> Result<Vec<u64>> {
        let (mut line, mut counted) = (self.split.lines_before(self.options)? + self.split.lines + 1, 0);
        let starts = self.index.records.iter().map(|record| record.start as usize).map(|start| {
            line += self
                .split
                .syntax
                .count_lines(&self.text.as_bytes()[std::mem::replace(&mut counted, start)..start]);
            line
        });
        Ok(starts.collect())
    }

    /// The lines of the split that end before `position`.
    pub(crate) fn lines_until(&self, position: usize) -> u64 {
        self.split.lines + self.split.syntax.count_lines(&self.text.as_bytes()[..position])
    }
}
