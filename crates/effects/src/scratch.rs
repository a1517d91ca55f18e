//! What a run must remember about every row. It lives in temporary SQLite databases, which move to disk
//! as they grow, so that memory does not.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, params};

use crate::error::{Error, Result};
use crate::key::Key;
use crate::outcome::{FailureKind, Outcome};

pub(crate) fn open(table: &str) -> Result<Connection> {
    let connection = Connection::open("").map_err(failed)?;
    // One transaction that is never committed: pages reach the disk only when the cache is full.
    let setup = format!("PRAGMA journal_mode = OFF; PRAGMA cache_size = -16384; BEGIN; CREATE TABLE {table}");
    connection.execute_batch(&setup).map_err(failed)?;
    Ok(connection)
}

pub(crate) fn failed(cause: rusqlite::Error) -> Error {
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

/// Which request each saved file is for, so that no reply overwrites another.
pub(crate) struct SavedFiles(Mutex<Connection>);

impl SavedFiles {
    pub(crate) fn new() -> Result<Self> {
        open("files (path BLOB PRIMARY KEY, request) WITHOUT ROWID").map(|files| Self(files.into()))
    }

    /// Whether the file is this request's.
    pub(crate) fn claim(&self, path: &Path, request: Key) -> Result<bool> {
        let claim =
            "INSERT INTO files VALUES (?1, ?2) ON CONFLICT DO UPDATE SET path = path RETURNING request = ?2";
        let path = Key::of([path.as_os_str().as_encoded_bytes()]);
        let files = self.0.lock();
        files
            .prepare_cached(claim)
            .and_then(|mut claim| claim.query_row([path.0, request.0], |row| row.get(0)))
            .map_err(failed)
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
        let finished =
            open("replies (key BLOB PRIMARY KEY, status, output, error, kind, attempts, details)")?;
        Ok(Self { finished: finished.into(), busy: Mutex::default() })
    }

    /// The outcome of `request`, from `call` if no other row has had it. `None` is not remembered.
    pub(crate) fn get_or_call(
        &self,
        request: Key,
        call: impl FnOnce() -> Result<Option<Outcome>>,
    ) -> Result<Option<Outcome>> {
        let turn = Arc::clone(self.busy.lock().entry(request).or_default());
        let _turn = turn.lock();
        let outcome = self.find(request).and_then(|found| match found {
            Some(outcome) => Ok(Some(outcome)),
            None => call()?.map(|outcome| self.store(request, &outcome).map(|()| outcome)).transpose(),
        });
        self.busy.lock().remove(&request);
        outcome
    }

    fn find(&self, request: Key) -> Result<Option<Outcome>> {
        let read_outcome = |row: &rusqlite::Row<'_>| {
            Ok(Outcome {
                status: row.get(0)?,
                output: row.get(1)?,
                error: row.get(2)?,
                failure_kind: row.get::<_, Option<u8>>(3)?.map(|kind| FailureKind::ALL[usize::from(kind)]),
                attempts: row.get(4)?,
                ..Outcome::from_details(row.get(5)?)
            })
        };
        self.finished
            .lock()
            .prepare_cached(
                "SELECT status, output, error, kind, attempts, details FROM replies WHERE key = ?",
            )
            .and_then(|mut query| query.query_row([request.0], read_outcome).optional())
            .map_err(failed)
    }

    fn store(&self, request: Key, outcome: &Outcome) -> Result<()> {
        let Outcome { status, output, error, failure_kind, attempts, .. } = outcome;
        let kind = failure_kind.map(|kind| kind as u8);
        self.finished
            .lock()
            .prepare_cached("INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?, ?)")
            .and_then(|mut insert| {
                insert.execute(params![request.0, status, output, error, kind, attempts, outcome.details()])
            })
            .map(drop)
            .map_err(failed)
    }
}
