//! The record of finished calls, in SQLite.
//!
//! Calls are only appended, with no index, so that a commit writes a page or two however long the run.
//! A resumed run builds the index that it needs in a temporary database. Pages, which are few for
//! their size, have one in the journal.

mod read;

use std::mem;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use chunkmill_flow::BoxError;
use parking_lot::{Mutex, MutexGuard};
use rusqlite::{Connection, ErrorCode, OptionalExtension, params};

pub use self::read::{is_journal, read_journal};
use crate::action::Identity;
use crate::error::{Error, Result};
use crate::key::{Key, Keys};
use crate::outcome::Outcome;

/// "CMJL"
const APPLICATION_ID: i32 = 0x434d_4a4c;
const FORMAT_VERSION: i32 = 1;
const MAX_UNWRITTEN_ROWS: usize = 1024;

const TABLES: &str = "
    CREATE TABLE effect (key BLOB NOT NULL, description TEXT NOT NULL);
    CREATE TABLE calls (
        id INTEGER PRIMARY KEY,
        row_key BLOB NOT NULL,
        request_key BLOB NOT NULL,
        ok INTEGER NOT NULL,
        status INTEGER,
        output TEXT,
        error TEXT,
        attempts INTEGER NOT NULL
    );";

/// What the journal knows of one row.
pub(crate) struct Entry {
    pub(crate) keys: Keys,
    /// Ascends in the order in which the rows were read.
    pub(crate) position: i64,
    /// The latest call that succeeded.
    pub(crate) success: Option<CallId>,
}

pub(crate) type CallId = i64;

/// A finished call, or a row's part of one.
pub(crate) struct Record<'a> {
    pub(crate) keys: Keys,
    /// What tells it from the row's other pages.
    pub(crate) page: Option<Key>,
    pub(crate) outcome: &'a Outcome,
}

pub(crate) struct Journal {
    path: PathBuf,
    connection: Mutex<Connection>,
    next_commit: Mutex<Commit>,
}

/// A row that is only announced has no outcome.
type Unwritten = (Keys, Option<Key>, Option<Outcome>);

/// What has gathered since the last commit.
#[derive(Default)]
struct Commit {
    calls: Vec<Unwritten>,
    has_writer: bool,
    result: Arc<OnceLock<Result<(), String>>>,
}

impl Journal {
    /// Opens or creates the journal, and locks it until dropped.
    pub(crate) fn open(path: &Path, identity: &Identity) -> Result<Self> {
        let failed = |cause| open_error(path, cause);
        // SQLite takes a file of one byte for an empty database, and would overwrite it.
        if path.metadata().is_ok_and(|found| found.len() == 1) {
            return Err(Error::NotAJournal(path.into()));
        }
        let connection = Connection::open(literal_path(path)).map_err(failed)?;
        if let Some(refusal) = claim(&connection, path, identity).map_err(failed)? {
            return Err(refusal);
        }
        // A commit survives the death of the process without waiting for the disk. These tables are optional
        // in the format: a journal without them knows of no such column, detail or page.
        let prepare = "PRAGMA journal_mode = WAL;
                       PRAGMA synchronous = NORMAL;
                       CREATE TABLE IF NOT EXISTS typed_columns (name_key BLOB PRIMARY KEY) WITHOUT ROWID;
                       CREATE TABLE IF NOT EXISTS details (call INTEGER PRIMARY KEY, json TEXT NOT NULL);
                       CREATE TABLE IF NOT EXISTS pages (key BLOB PRIMARY KEY, call INTEGER NOT NULL) WITHOUT ROWID;";
        connection.execute_batch(prepare).map_err(failed)?;
        Ok(Self { path: path.into(), connection: connection.into(), next_commit: Mutex::default() })
    }

    /// Visits each row of earlier runs. With `by_request` it visits each request that succeeded instead, as a
    /// row whose key is the request's.
    pub(crate) fn for_each_entry(
        &self,
        by_request: bool,
        mut visit: impl FnMut(Entry) -> Result<()>,
    ) -> Result<()> {
        let query = if by_request {
            "SELECT request_key, request_key, min(id), max(id) FROM calls WHERE ok GROUP BY request_key"
        } else {
            "SELECT row_key, min(request_key), min(id), max(id) FILTER (WHERE ok) FROM calls GROUP BY row_key"
        };
        let read = |row: &rusqlite::Row<'_>| {
            let keys = Keys { row: Key(row.get(0)?), request: Key(row.get(1)?) };
            Ok(Entry { keys, position: row.get(2)?, success: row.get(3)? })
        };
        let connection = self.connection.lock();
        let mut query = connection.prepare(query).map_err(|cause| self.failed(cause))?;
        let mut entries = query.query_map([], read).map_err(|cause| self.failed(cause))?;
        entries.try_for_each(|entry| visit(entry.map_err(|cause| self.failed(cause))?))
    }

    pub(crate) fn success(&self, call: CallId) -> Result<Outcome> {
        let read = |row: &rusqlite::Row<'_>| {
            Ok(Outcome {
                status: row.get(0)?,
                output: row.get(1)?,
                attempts: row.get(2)?,
                ..Outcome::from_details(row.get(3)?)
            })
        };
        self.connection
            .lock()
            .prepare_cached("SELECT status, output, attempts, json FROM calls LEFT JOIN details ON call = id WHERE id = ?")
            .and_then(|mut query| query.query_row([call], read))
            .map_err(|cause| self.failed(cause))
    }

    /// The call that fetched this page, if one succeeded.
    pub(crate) fn page(&self, key: Key) -> Result<Option<CallId>> {
        self.connection
            .lock()
            .prepare_cached("SELECT call FROM pages WHERE key = ?")
            .and_then(|mut query| query.query_row([key.0], |row| row.get(0)).optional())
            .map_err(|cause| self.failed(cause))
    }

    /// Whether some run has seen a number or a boolean in this column, as opposed to text that looks like one.
    pub(crate) fn was_typed(&self, column: &str) -> Result<bool> {
        let query = "SELECT count(*) FROM typed_columns WHERE name_key = ?";
        let found = self.connection.lock().query_row(query, [name_key(column)], |row| row.get(0));
        found.map_err(|cause| self.failed(cause))
    }

    pub(crate) fn set_typed(&self, column: &str) -> Result<()> {
        let insert = "INSERT OR IGNORE INTO typed_columns VALUES (?)";
        self.connection
            .lock()
            .execute(insert, [name_key(column)])
            .map(drop)
            .map_err(|cause| self.failed(cause))
    }

    /// Enters a new row as unfinished, with the next commit. Without that, a row that was in flight at a kill
    /// would look like a changed one, and take the reply of a later row with the same request.
    pub(crate) fn announce(&self, keys: Keys) -> Result<()> {
        let mut next = self.next_commit.lock();
        next.calls.push((keys, None, None));
        if next.calls.len() >= MAX_UNWRITTEN_ROWS { self.commit(next) } else { Ok(()) }
    }

    /// Returns once the calls are committed, all together.
    pub(crate) fn record<'a>(&self, calls: impl Iterator<Item = Record<'a>>) -> Result<()> {
        let calls: Vec<_> = calls.map(|call| (call.keys, call.page, Some(call.outcome.clone()))).collect();
        if calls.is_empty() {
            return Ok(());
        }
        let mut next = self.next_commit.lock();
        next.calls.extend(calls);
        self.commit(next)
    }

    /// Group commit: the first to arrive writes for all who join it while the last commit is being written.
    fn commit(&self, mut next: MutexGuard<'_, Commit>) -> Result<()> {
        let (is_writer, result) = (!mem::replace(&mut next.has_writer, true), Arc::clone(&next.result));
        drop(next);
        if is_writer {
            let mut connection = self.connection.lock();
            let commit = mem::take(&mut *self.next_commit.lock());
            let written = append(&mut connection, &commit.calls);
            drop(connection);
            result.get_or_init(|| written.map_err(|cause| cause.to_string()));
        }
        result.wait().clone().map_err(|cause| self.failed(cause))
    }

    fn failed(&self, cause: impl Into<BoxError>) -> Error {
        Error::Journal { path: self.path.clone(), cause: cause.into() }
    }
}

/// SQLite gives names such as `:memory:` and `file:…` other meanings.
fn literal_path(path: &Path) -> PathBuf {
    Path::new(".").join(path)
}

fn open_error(path: &Path, cause: rusqlite::Error) -> Error {
    match cause.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy) => Error::JournalInUse(path.into()),
        Some(ErrorCode::NotADatabase) => Error::NotAJournal(path.into()),
        _ => Error::Journal { path: path.into(), cause: cause.into() },
    }
}

/// In a file without a header, or with the wrong one, a column's name is data.
fn name_key(column: &str) -> [u8; 16] {
    Key::of([column.as_bytes()]).0
}

/// Takes the lock and starts an empty file. Returns why any other file is not ours, without changing it.
fn claim(connection: &Connection, path: &Path, identity: &Identity) -> rusqlite::Result<Option<Error>> {
    connection.busy_timeout(Duration::ZERO)?;
    connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")?;
    let number = |query| connection.query_row(query, [], |row| row.get::<_, i32>(0));
    let (application, version) = (number("PRAGMA application_id")?, number("PRAGMA user_version")?);
    if application == 0 && number("SELECT count(*) FROM sqlite_schema")? == 0 {
        connection.pragma_update(None, "application_id", APPLICATION_ID)?;
        connection.pragma_update(None, "user_version", FORMAT_VERSION)?;
        connection.execute_batch(TABLES)?;
        connection
            .execute("INSERT INTO effect VALUES (?, ?)", params![identity.key.0, identity.description])?;
    } else if application != APPLICATION_ID {
        return Ok(Some(Error::NotAJournal(path.into())));
    } else if version > FORMAT_VERSION {
        return Ok(Some(Error::JournalTooNew { path: path.into(), version }));
    }
    let read_effect = |row: &rusqlite::Row<'_>| Ok((Key(row.get(0)?), row.get(1)?));
    let (key, recorded) = connection.query_row("SELECT key, description FROM effect", [], read_effect)?;
    connection.execute_batch("COMMIT")?;
    Ok((key != identity.key).then(|| Error::JournalMismatch { path: path.into(), recorded }))
}

fn append(connection: &mut Connection, calls: &[Unwritten]) -> rusqlite::Result<()> {
    let transaction = connection.transaction()?;
    let mut insert = transaction.prepare_cached("INSERT INTO calls VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)")?;
    let unfinished = Outcome::default();
    for (keys, page, outcome) in calls {
        let Outcome { status, output, error, attempts, .. } = outcome.as_ref().unwrap_or(&unfinished);
        insert.execute(params![
            keys.row.0,
            keys.request.0,
            outcome.as_ref().is_some_and(Outcome::is_ok),
            status,
            output,
            error,
            attempts
        ])?;
        let (call, Some(outcome)) = (transaction.last_insert_rowid(), outcome) else { continue };
        if let Some(details) = outcome.details() {
            transaction
                .prepare_cached("INSERT INTO details VALUES (?, ?)")?
                .execute(params![call, details])?;
        }
        if let Some(page) = page.filter(|_| outcome.is_ok()) {
            transaction.prepare_cached("REPLACE INTO pages VALUES (?, ?)")?.execute(params![page.0, call])?;
        }
    }
    drop(insert);
    transaction.commit()
}
