//! The settings of a source, and the steps that turn its borrowed records into a flow.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::Record;
use super::blocks::{BlockStates, ErrorHandler, Folder};
use super::splits::Splits;
use crate::flow::{Borrows, BoxError, Error, Flow};
use crate::scan::{Format, ReadOptions};

/// Small enough that the workers of an ordered flow seldom wait for each other.
const DEFAULT_SPLIT_BYTES: u64 = 2 << 20;

/// The records of some files. A step that borrows each [`Record`] turns them into a [`Flow`].
///
/// Nothing is listed or read until that flow is consumed. Its workers do the reading, a split of a file each,
/// and its later steps run on the same threads. An [`ordered`](Flow::ordered) flow goes by file name and line.
/// A broken record, or a closure's error or panic, stops the flow with the file and the line.
#[must_use = "records are read only through a step such as map"]
pub struct Records {
    source: PathBuf,
    options: ReadOptions,
    split_bytes: u64,
    on_error: Option<ErrorHandler>,
}

impl Records {
    pub(super) fn new(source: &Path, format: Format) -> Self {
        let mut options = ReadOptions::default();
        options.format = Some(format);
        Self { source: source.to_owned(), options, split_bytes: DEFAULT_SPLIT_BYTES, on_error: None }
    }

    /// Overrides the sniffer, as the command line's reader flags do. Options about types have no effect here.
    ///
    /// ```
    /// let rows = chunkmill::files::delimited("events/*.txt").options(|options| {
    ///     options.delimiter = Some(b'\t');
    ///     options.header = Some(false);
    /// });
    /// ```
    pub fn options(mut self, set: impl FnOnce(&mut ReadOptions)) -> Self {
        set(&mut self.options);
        self
    }

    /// About how much of a file a worker takes at once, by default 2 MiB. `u64::MAX` reads each file whole,
    /// which is how compressed files and JSON arrays are always read.
    pub fn split_size(mut self, bytes: u64) -> Self {
        self.split_bytes = bytes;
        self
    }

    /// Goes on past broken records and the closure's errors, and gives each to `handler` with its file and line.
    ///
    /// Each file is then read whole by one worker, which keeps count of its lines. A panic, a damaged archive,
    /// a record past the size limit and a broken JSON array still stop the flow.
    pub fn on_error(mut self, handler: impl Fn(Error) + Send + Sync + 'static) -> Self {
        self.on_error = Some(Box::new(handler));
        self
    }

    /// Makes an item of each record.
    pub fn map<'a, U: Send + 'a>(
        self,
        f: impl Fn(Record<'_>) -> U + Send + Sync + 'a,
    ) -> Flow<U, Borrows<'a>> {
        self.try_map(move |record| Ok(f(record)))
    }

    /// Makes an item of each record, or fails.
    pub fn try_map<'a, U: Send + 'a>(
        self,
        f: impl Fn(Record<'_>) -> Result<U, BoxError> + Send + Sync + 'a,
    ) -> Flow<U, Borrows<'a>> {
        self.emit(move |record, out| f(record).map(|item| out.push(item)))
    }

    /// Makes an item of some records.
    pub fn filter_map<'a, U: Send + 'a>(
        self,
        f: impl Fn(Record<'_>) -> Option<U> + Send + Sync + 'a,
    ) -> Flow<U, Borrows<'a>> {
        self.emit(move |record, out| {
            out.extend(f(record));
            Ok(())
        })
    }

    /// Parses each record as JSON.
    pub fn deserialize<'a, T: DeserializeOwned + Send + 'a>(self) -> Flow<T, Borrows<'a>> {
        self.try_map(|record| Ok(record.json()?))
    }

    /// Pushes any number of items for each record, or fails.
    pub fn emit<'a, U: Send + 'a>(
        self,
        f: impl Fn(Record<'_>, &mut Vec<U>) -> Result<(), BoxError> + Send + Sync + 'a,
    ) -> Flow<U, Borrows<'a>> {
        self.try_fold(Vec::new, move |items, record| f(record, items)).flat_map(|items| items)
    }

    /// Folds each run of neighbouring records into a fresh state, and emits the states for you to combine.
    /// A run is about 200 kB of text, and may be empty.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let sales = folder.path().join("sales.csv");
    /// # std::fs::write(&sales, "store,units\nnorth,2\nsouth,5\n")?;
    /// let subtotals = chunkmill::files::delimited(sales).try_fold(|| 0, |units, row| {
    ///     *units += row.column("units").ok_or("no units")?.parse::<u64>()?;
    ///     Ok(())
    /// });
    /// assert_eq!(subtotals.sum()?, 7);
    /// # Ok::<(), chunkmill::flow::BoxError>(())
    /// ```
    pub fn try_fold<'a, S: Send + 'a>(
        self,
        init: impl Fn() -> S + Send + Sync + 'a,
        fold: impl Fn(&mut S, Record<'_>) -> Result<(), BoxError> + Send + Sync + 'a,
    ) -> Flow<S, Borrows<'a>> {
        let Self { source, options, split_bytes, on_error } = self;
        let options = Arc::new(options);
        let split_bytes = if on_error.is_some() { u64::MAX } else { split_bytes };
        let splits = Splits::new(source, Arc::clone(&options), split_bytes);
        let folder = Arc::new(Folder { options, on_error, init, fold });
        // A state for each block, even one with nothing to emit, lets the flow stop in the middle of a file.
        Flow::new(splits).flat_map(move |split| BlockStates::new(split, Arc::clone(&folder))).stop_on_error()
    }
}

impl fmt::Debug for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Records");
        fields.field("source", &self.source).field("options", &self.options).finish_non_exhaustive()
    }
}
