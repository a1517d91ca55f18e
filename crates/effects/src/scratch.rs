//! What a run must remember about every row. It lives in temporary SQLite databases, which move to disk
//! as they grow, so that memory does not.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use rusqlite::{Connection, OptionalExtension, params};

use crate::error::Result;
use crate::journal::read_outcome;
use crate::key::Key;
use crate::pace::lock;
use crate::{Error, Outcome};

fn open(table: &str) -> Result<Connection> {
    let connection = Connection::open("").map_err(failed)?;
    // One transaction that is never committed: pages reach the disk only when the cache is full.
    let setup = format!("PRAGMA journal_mode = OFF; PRAGMA cache_size = -16384; BEGIN; CREATE TABLE {table}");
    connection.execute_batch(&setup).map_err(failed)?;
    Ok(connection)
}

fn failed(cause: rusqlite::Error) -> Error {
    Error::Scratch(cause.into())
}

/// Tells identical rows apart by counting them.
pub(crate) struct Occurrences(Connection);

impl Occurrences {
    pub(crate) fn new() -> Result<Self> {
        open("seen (key BLOB PRIMARY KEY, count INTEGER) WITHOUT ROWID").map(Self)
    }

    pub(crate) fn next(&self, content: Key) -> Result<Key> {
        let count = || {
            if self.0.prepare_cached("INSERT OR IGNORE INTO seen VALUES (?, 1)")?.execute([content.0])? == 1 {
                return Ok(1);
            }
            let mut update =
                self.0.prepare_cached("UPDATE seen SET count = count + 1 WHERE key = ? RETURNING count")?;
            update.query_row([content.0], |row| row.get(0))
        };
        count().map(|nth| content.occurrence(nth)).map_err(failed)
    }
}

/// Makes one call for each distinct request.
pub(crate) struct Cache {
    finished: Mutex<Connection>,
    /// A lock for each request that some job is working on.
    busy: Mutex<HashMap<Key, Arc<Mutex<()>>>>,
}

impl Cache {
    pub(crate) fn new() -> Result<Self> {
        let finished = open("replies (key BLOB PRIMARY KEY, status, output, error, attempts)")?;
        Ok(Self { finished: finished.into(), busy: Mutex::default() })
    }

    /// The outcome of `request`, from `call` if no other row has had it. `None` is not remembered.
    pub(crate) fn get_or_call(
        &self,
        request: Key,
        call: impl FnOnce() -> Result<Option<Outcome>>,
    ) -> Result<Option<Outcome>> {
        let turn = Arc::clone(lock(&self.busy).entry(request).or_default());
        let _turn = lock(&turn);
        let outcome = self.find(request).and_then(|found| match found {
            Some(outcome) => Ok(Some(outcome)),
            None => call()?.map(|outcome| self.store(request, &outcome).map(|()| outcome)).transpose(),
        });
        lock(&self.busy).remove(&request);
        outcome
    }

    fn find(&self, request: Key) -> Result<Option<Outcome>> {
        lock(&self.finished)
            .prepare_cached("SELECT status, output, error, attempts FROM replies WHERE key = ?")
            .and_then(|mut query| query.query_row([request.0], read_outcome).optional())
            .map_err(failed)
    }

    fn store(&self, request: Key, Outcome { status, output, error, attempts }: &Outcome) -> Result<()> {
        lock(&self.finished)
            .prepare_cached("INSERT INTO replies VALUES (?, ?, ?, ?, ?)")
            .and_then(|mut insert| insert.execute(params![request.0, status, output, error, attempts]))
            .map(drop)
            .map_err(failed)
    }
}
