//! One record, borrowed from the reader's buffer.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;

use crate::scan::{Block, same_name};

/// A line, a row or a JSON object, lent to a closure. Its text is valid UTF-8.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub(super) block: &'a Block<'a>,
    pub(super) row: usize,
}

impl<'a> Record<'a> {
    /// The record as it is written, without its line break.
    #[inline]
    pub fn text(self) -> &'a str {
        self.block.record(self.row)
    }

    /// The field of a delimited record at `index`, counted from 0, without its quotes.
    /// It is borrowed unless it holds an escape.
    #[inline]
    pub fn field(self, index: usize) -> Option<Cow<'a, str>> {
        self.block.field(self.row, index)
    }

    /// The field under `name` in this file's header, in any letter case, so files may order their
    /// columns differently. Without a header the names are `c1`, `c2` and so on.
    pub fn column(self, name: &str) -> Option<Cow<'a, str>> {
        let names = self.names();
        let exact = names.iter().position(|known| known == name);
        self.field(exact.or_else(|| names.iter().position(|known| same_name(known, name)))?)
    }

    /// The column names of a delimited file, one for each field.
    pub fn names(self) -> &'a [String] {
        self.block.layout().names()
    }

    /// Parses the record as JSON. `T` may borrow from it; use `#[serde(borrow)] Cow<str>` for strings
    /// that can hold escapes.
    pub fn json<T: Deserialize<'a>>(self) -> serde_json::Result<T> {
        serde_json::from_str(self.text())
    }

    /// The path of the record's file.
    pub fn file(self) -> &'a str {
        self.block.layout().input().name()
    }
}

impl fmt::Debug for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record").field("file", &self.file()).field("text", &self.text()).finish()
    }
}
