//! A journal's calls, for people to look at.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use super::{APPLICATION_ID, FORMAT_VERSION, literal_path, open_error};
use crate::error::{Error, Result};
use crate::key::Key;
use crate::outcome::Outcome;

/// Whether the file starts as a journal does.
pub fn is_journal(path: &Path) -> bool {
    let mut head = [0; 72];
    File::open(path).and_then(|mut file| file.read_exact(&mut head)).is_ok()
        && head.starts_with(b"SQLite format 3\0")
        && head.ends_with(&APPLICATION_ID.to_be_bytes())
}

/// Visits the latest call of each row or page, in the order in which they finished, with the row's `{@key}`.
/// A journal that a run is using is refused.
pub fn read_journal<E: From<Error>>(
    path: &Path,
    mut visit: impl FnMut(String, Outcome) -> Result<(), E>,
) -> Result<(), E> {
    let failed = |cause| open_error(path, cause);
    // What a killed run left in its `-wal` file is taken in, which needs writing.
    let connection =
        Connection::open_with_flags(literal_path(path), OpenFlags::SQLITE_OPEN_READ_WRITE).map_err(failed)?;
    connection.busy_timeout(Duration::ZERO).map_err(failed)?;
    let version = connection.query_row("PRAGMA user_version", [], |row| row.get(0)).map_err(failed)?;
    if version > FORMAT_VERSION {
        return Err(Error::JournalTooNew { path: path.into(), version }.into());
    }
    let details = match connection.table_exists(None, "details").map_err(failed)? {
        true => "details",
        false => "(SELECT NULL AS call, NULL AS json)",
    };
    let query = format!(
        "SELECT row_key, status, output, error, attempts, json FROM calls LEFT JOIN {details} ON call = id
         WHERE id IN (SELECT max(id) FROM calls LEFT JOIN {details} ON call = id
                      WHERE attempts > 0 GROUP BY row_key, json ->> 'page')
         ORDER BY id"
    );
    let read = |row: &rusqlite::Row<'_>| {
        let (status, output, error, attempts) = (row.get(1)?, row.get(2)?, row.get(3)?, row.get(4)?);
        Ok((
            Key(row.get(0)?),
            Outcome { status, output, error, attempts, ..Outcome::from_details(row.get(5)?) },
        ))
    };
    let mut query = connection.prepare(&query).map_err(failed)?;
    let mut calls = query.query_map([], read).map_err(failed)?;
    calls.try_for_each(|call| {
        let (key, outcome) = call.map_err(failed)?;
        visit(key.to_string(), outcome)
    })
}
