//! Pairs the rows of this run with those in the journal, one to one.
//!
//! A row claims the entry with its own content. Failing that it claims the earliest unclaimed one with its
//! request, which is what it leaves behind when a column that no template uses changes. An entry is claimed
//! once, so `n` rows with one request have `n` calls between them, however they change.

use rusqlite::{Connection, OptionalExtension, params};

use crate::error::Result;
use crate::journal::{CallId, Entry};
use crate::key::Key;
use crate::scratch::{self, failed};

pub(crate) struct Matcher {
    entries: Connection,
    unclaimed: usize,
    /// Most runs claim every entry by its content, and never need the index.
    has_request_index: bool,
}

pub(crate) enum Lookup {
    Claimed(Option<CallId>),
    /// The row has no entry, or another row has taken it. `unused_key` is one that no call has had.
    Missing {
        unused_key: Key,
    },
}

impl Matcher {
    pub(crate) fn new() -> Result<Self> {
        // `taker` is the unused key of the row that claimed the entry by its request. Should the entry's own row
        // come after all, it is called with that key: the server has seen its own, and would drop the call.
        let entries = scratch::open(
            "entries (row_key BLOB PRIMARY KEY, request_key, position, success, claimed, taker) WITHOUT ROWID",
        )?;
        Ok(Self { entries, unclaimed: 0, has_request_index: false })
    }

    pub(crate) fn insert(&mut self, Entry { keys, position, success }: &Entry) -> Result<()> {
        let insert = "INSERT INTO entries VALUES (?, ?, ?, ?, 0, NULL)";
        self.unclaimed += self.execute(insert, params![keys.row.0, keys.request.0, position, success])?;
        Ok(())
    }

    pub(crate) fn has_unclaimed(&self) -> bool {
        self.unclaimed > 0
    }

    /// The entry's success, without claiming it.
    pub(crate) fn success(&self, row: Key) -> Result<Option<CallId>> {
        self.find("SELECT success FROM entries WHERE row_key = ?", row, |found| found.get(0))
    }

    /// Keeps an entry for its own row.
    pub(crate) fn reserve(&mut self, row: Key) -> Result<()> {
        let update = "UPDATE entries SET claimed = 1 WHERE row_key = ? AND claimed = 0";
        self.unclaimed -= self.execute(update, [row.0])?;
        Ok(())
    }

    pub(crate) fn claim_same_row(&mut self, row: Key) -> Result<Lookup> {
        let query = "SELECT success, taker FROM entries WHERE row_key = ?";
        Ok(match self.find(query, row, |found| Ok((found.get(0)?, found.get(1)?)))? {
            None => Lookup::Missing { unused_key: row },
            Some((_, Some(taker))) => Lookup::Missing { unused_key: Key(taker) },
            Some((success, None)) => {
                self.reserve(row)?;
                Lookup::Claimed(success)
            }
        })
    }

    pub(crate) fn has_request(&mut self, request: Key) -> Result<bool> {
        Ok(self.first_unclaimed(request)?.is_some())
    }

    /// The row key and the success of the entry that was claimed.
    pub(crate) fn claim_same_request(
        &mut self,
        request: Key,
        unused_key: Key,
    ) -> Result<Option<(Key, Option<CallId>)>> {
        let found = self.first_unclaimed(request)?;
        if let Some((row, _)) = found {
            let update = "UPDATE entries SET claimed = 1, taker = ? WHERE row_key = ?";
            self.unclaimed -= self.execute(update, [unused_key.0, row.0])?;
        }
        Ok(found)
    }

    fn first_unclaimed(&mut self, request: Key) -> Result<Option<(Key, Option<CallId>)>> {
        if !std::mem::replace(&mut self.has_request_index, true) {
            self.execute("CREATE INDEX unclaimed ON entries (request_key, position) WHERE claimed = 0", [])?;
        }
        let query = "SELECT row_key, success FROM entries INDEXED BY unclaimed
                     WHERE request_key = ? AND claimed = 0 ORDER BY position LIMIT 1";
        self.find(query, request, |found| Ok((Key(found.get(0)?), found.get(1)?)))
    }

    fn find<T>(
        &self,
        query: &str,
        key: Key,
        read: impl FnOnce(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        let mut query = self.entries.prepare_cached(query).map_err(failed)?;
        query.query_row([key.0], read).optional().map_err(failed)
    }

    fn execute(&self, statement: &str, values: impl rusqlite::Params) -> Result<usize> {
        self.entries
            .prepare_cached(statement)
            .and_then(|mut statement| statement.execute(values))
            .map_err(failed)
    }
}
