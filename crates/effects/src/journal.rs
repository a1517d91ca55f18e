//! The record of finished calls, in SQLite.
//!
//! Calls are only appended, with no index, so that a commit writes a page or two however long the run.
//! A resumed run builds the index that it needs in a temporary table.

use std::mem;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OptionalExtension, params};

use crate::effect::Identity;
use crate::error::Result;
use crate::key::Key;
use crate::pace::lock;
use crate::{Error, Outcome};

/// "CMJL"
const APPLICATION_ID: i32 = 0x434d_4a4c;
const FORMAT_VERSION: i32 = 1;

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

/// A row's two identities.
#[derive(Clone, Copy)]
pub(crate) struct Keys {
    /// All of its content, and which of the identical rows it is.
    pub(crate) row: Key,
    /// Only the fields that the call uses.
    pub(crate) request: Key,
}

pub(crate) struct Journal {
    path: PathBuf,
    connection: Mutex<Connection>,
    next_commit: Mutex<Commit>,
    by_request: bool,
    has_successes: bool,
}

/// The calls that finished while the last commit was being written.
#[derive(Default)]
struct Commit {
    calls: Vec<(Keys, Outcome)>,
    result: Arc<OnceLock<Result<(), String>>>,
}

impl Journal {
    /// Opens or creates the journal, and locks it until dropped. With `by_request`, any earlier call with
    /// the same request answers a row.
    pub(crate) fn open(path: &Path, identity: &Identity, by_request: bool) -> Result<Self> {
        let failed = |cause: rusqlite::Error| match cause.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => Error::JournalInUse(path.into()),
            Some(ErrorCode::NotADatabase) => Error::NotAJournal(path.into()),
            _ => Error::Journal { path: path.into(), cause: cause.into() },
        };
        // SQLite takes a file of one byte for an empty database, and would overwrite it.
        if path.metadata().is_ok_and(|found| found.len() == 1) {
            return Err(Error::NotAJournal(path.into()));
        }
        // SQLite gives names such as `:memory:` and `file:…` other meanings.
        let connection = Connection::open(Path::new(".").join(path)).map_err(failed)?;
        if let Some(refusal) = claim(&connection, path, identity).map_err(failed)? {
            return Err(refusal);
        }
        // A commit survives the death of the process without waiting for the disk.
        let column = if by_request { "request_key" } else { "row_key" };
        let prepare = format!(
            "PRAGMA journal_mode = WAL;
             PRAGMA synchronous = NORMAL;
             CREATE TEMP TABLE successes (key BLOB PRIMARY KEY, id INTEGER) WITHOUT ROWID;
             INSERT INTO successes SELECT {column}, max(id) FROM calls WHERE ok GROUP BY {column};"
        );
        connection.execute_batch(&prepare).map_err(failed)?;
        let has_successes = connection.changes() > 0;
        Ok(Self {
            path: path.into(),
            connection: connection.into(),
            next_commit: Mutex::default(),
            by_request,
            has_successes,
        })
    }

    /// The row's success in an earlier run.
    pub(crate) fn earlier_success(&self, keys: Keys) -> Result<Option<Outcome>> {
        if !self.has_successes {
            return Ok(None);
        }
        let key = if self.by_request { keys.request } else { keys.row };
        lock(&self.connection)
            .prepare_cached(
                "SELECT status, output, error, attempts FROM successes JOIN calls USING (id) WHERE key = ?",
            )
            .and_then(|mut query| query.query_row([key.0], read_outcome).optional())
            .map_err(|cause| Error::Journal { path: self.path.clone(), cause: cause.into() })
    }

    /// Returns once the call is committed. The first job of a group writes it for all of them.
    pub(crate) fn record(&self, keys: Keys, outcome: &Outcome) -> Result<()> {
        let call = (keys, outcome.clone());
        let mut next = lock(&self.next_commit);
        next.calls.push(call);
        let (is_first, result) = (next.calls.len() == 1, Arc::clone(&next.result));
        drop(next);
        if is_first {
            let mut connection = lock(&self.connection);
            let commit = mem::take(&mut *lock(&self.next_commit));
            let written = append(&mut connection, &commit.calls);
            drop(connection);
            result.get_or_init(|| written.map_err(|cause| cause.to_string()));
        }
        result.wait().clone().map_err(|cause| Error::Journal { path: self.path.clone(), cause: cause.into() })
    }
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

fn append(connection: &mut Connection, calls: &[(Keys, Outcome)]) -> rusqlite::Result<()> {
    let transaction = connection.transaction()?;
    let mut insert = transaction.prepare_cached("INSERT INTO calls VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)")?;
    for (keys, outcome) in calls {
        let Outcome { status, output, error, attempts } = outcome;
        insert.execute(params![
            keys.row.0,
            keys.request.0,
            outcome.is_ok(),
            status,
            output,
            error,
            attempts
        ])?;
    }
    drop(insert);
    transaction.commit()
}

pub(crate) fn read_outcome(row: &rusqlite::Row<'_>) -> rusqlite::Result<Outcome> {
    Ok(Outcome { status: row.get(0)?, output: row.get(1)?, error: row.get(2)?, attempts: row.get(3)? })
}
