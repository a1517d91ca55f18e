//! Flows that read and write files.
//!
//! [`lines`], [`delimited`] and [`json`] read a file, a folder or a glob on every core, and lend each
//! [`Record`] to a closure. Only what the closure returns goes on, so nothing is allocated for the rest.
//!
//! ```
//! use chunkmill::files;
//! # let folder = tempfile::tempdir()?;
//! # std::fs::write(folder.path().join("app.log"), "ok\nERROR disk\nok\nERROR fan\n")?;
//! # let logs = folder.path().join("*.log");
//!
//! let errors = files::lines(logs).filter_map(|line| line.text().strip_prefix("ERROR ").map(String::from));
//! assert_eq!(errors.ordered().collect::<Vec<_>>()?, ["disk", "fan"]);
//! # Ok::<(), chunkmill::flow::BoxError>(())
//! ```
//!
//! [`glob`] and [`open`] are for loaders of your own, and [`JsonLinesSink`] writes a flow's items.

mod blocks;
mod record;
mod records;
mod sink;
mod splits;

use std::io::BufReader;
use std::path::{Path, PathBuf};

pub use self::record::Record;
pub use self::records::Records;
pub use self::sink::JsonLinesSink;
use crate::scan::{self, Format, Input, ReadOptions};

/// The lines of the files that `source` names, blank ones too, without their LF or CRLF.
///
/// A source is what [`glob`] takes. Files may be compressed, or in a zip archive.
pub fn lines(source: impl AsRef<Path>) -> Records {
    Records::new(source.as_ref(), Format::Lines)
}

/// The rows of CSV, TSV and similar files. Each file's delimiter and header are sniffed, unless
/// [`Records::options`] gives them, and every row must have as many fields as the first.
pub fn delimited(source: impl AsRef<Path>) -> Records {
    Records::new(source.as_ref(), Format::Delimited)
}

/// The objects of JSON Lines files, or of files that hold one array of objects.
/// [`Records::deserialize`] and [`Record::json`] give them a type.
pub fn json(source: impl AsRef<Path>) -> Records {
    Records::new(source.as_ref(), Format::Json)
}

/// The files that a path, a folder or a pattern names, sorted. Finding none is an error.
///
/// Patterns have `*`, `?`, `[a-z]` and `**`, and an existing path wins over a pattern. Folders are read
/// recursively, passing over names that start with `.` or `_`.
pub fn glob(source: impl AsRef<Path>) -> scan::Result<Vec<PathBuf>> {
    scan::list_paths(&source.as_ref().to_string_lossy())
}

/// Opens a text file, decompressing it whatever the file is called.
///
/// A byte order mark is removed, and UTF-16 that has one becomes UTF-8. An archive that is cut short
/// is an error when the reader gets there.
pub fn open(path: impl AsRef<Path>) -> scan::Result<BufReader<scan::Stream>> {
    let text = scan::open(&Input::path(path.as_ref())?, &ReadOptions::default())?;
    Ok(BufReader::with_capacity(64 << 10, text))
}
