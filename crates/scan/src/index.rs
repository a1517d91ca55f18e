//! Where the records of a block of text are.

use crate::brackets::Brackets;
use crate::error::Flaw;
use crate::masks::Positions;

/// Filled by a scanner, and reused from block to block.
#[derive(Debug, Default)]
pub(crate) struct Index {
    /// Delimited text: the end of each field, row by row. JSON: every `{}[]:,` and line break.
    pub marks: Positions,
    pub brackets: Brackets,
    /// A log: the fields of each line, from its `mark` on.
    pub fields: Vec<Span>,
    /// The sound records.
    pub records: Vec<Span>,
    /// The others.
    pub flaws: Vec<Flaw>,
    /// How many bytes those records cover. The rest begins a record that is not complete yet.
    pub consumed: usize,
    /// The physical lines that end within those bytes.
    pub lines: u64,
}

impl Index {
    pub fn clear(&mut self) {
        self.marks.truncate(0);
        self.brackets.clear();
        self.fields.clear();
        self.records.clear();
        self.flaws.clear();
        self.consumed = 0;
        self.lines = 0;
    }
}

/// A record or value within a block. An absent value is empty.
#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
    /// The first of [`Index::marks`] at or after `start`.
    pub mark: u32,
}

impl Span {
    #[inline(always)]
    pub fn new(start: usize, end: usize, mark: usize) -> Self {
        Self { start: start as u32, end: end as u32, mark: mark as u32 }
    }

    #[inline(always)]
    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}
