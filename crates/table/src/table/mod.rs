//! Tables in Rust: typed rows, reductions, look-ups and joins, with no async.

pub(crate) mod broadcast;
mod reduce;
mod rows;

use std::ops::{Bound, RangeBounds};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use chunkmill_source::Content;
use chunkmill_sql::Output;
use chunkmill_store::{Store, StoreError};
use datafusion::catalog::TableProvider;
use datafusion::dataframe::DataFrame;
use datafusion::execution::SessionStateBuilder;
use serde::Serialize;
use serde_json::Value;

use crate::load::LoadOptions;
use crate::query::Producer;
use crate::{Error, Query, Result, Running, Session};

/// Rows in files, in a store or in memory, or the result of a query over other tables.
///
/// A table is a description: nothing is read until its rows are asked for, and each use reads afresh. Every use
/// runs on the session's threads and within its memory limit.
///
/// ```
/// use chunkmill_table::store::LoadOptions;
/// use chunkmill_table::{Session, Table};
///
/// #[derive(serde::Deserialize)]
/// struct Tree {
///     height: i64,
/// }
///
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// std::fs::write("trees.csv", "tree,height\nash,3\nbirch,5\nash,4\n")?;
/// let session = Session::new()?;
/// let trees = Table::read(&session, "trees.csv")?.save("bin", &LoadOptions::new().index(["tree"]))?;
/// let tallest_ash = trees.at("tree", "ash")?.reduce(|tree: Tree| tree.height, i64::max)?;
/// assert_eq!(tallest_ash, Some(4));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a table does nothing until its rows are asked for"]
pub struct Table {
    query: Query,
}

/// Which rows a join keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Join {
    /// Each pair of rows that match.
    Inner,
    /// Those, and the left rows that have no match.
    Left,
    /// Those, and the right rows that have no match.
    Right,
    /// Those, and the rows of either side that have no match.
    Full,
    /// The left rows that have a match, once each.
    Semi,
    /// The left rows that have no match.
    Anti,
}

impl Table {
    /// A file, glob, folder or store, standard input (`-`), or a `SELECT`.
    pub fn read(session: &Session, source: &str) -> Result<Self> {
        Self::of(&session.source(source)?)
    }

    /// The store at `path`. Only its manifest is read.
    pub fn open(session: &Session, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_string_lossy();
        Store::open(session.0.locate(&path))?;
        Self::read(session, &path)
    }

    /// The result of a query in which each of the names stands for its table. It may name paths too.
    pub fn sql(session: &Session, sql: &str, tables: &[(&str, &Self)]) -> Result<Self> {
        let mut script = crate::Script::new(session);
        tables.iter().for_each(|(name, table)| script.define(name, &table.query));
        Self::of(&script.query("", sql)?)
    }

    /// The result of a query.
    pub fn of(query: &Query) -> Result<Self> {
        if query.is_explain() {
            return Err(crate::Error::Usage("a table is the result of a SELECT, not of an EXPLAIN".into()));
        }
        Ok(Self { query: query.clone() })
    }

    fn provided(session: &Session, provider: Arc<dyn TableProvider>) -> Result<Self> {
        Self::named(session, |query, name| query.providing(name, provider))
    }

    /// The rows that `producer` gives, afresh for each use.
    #[doc(hidden)]
    pub fn produced(session: &Session, producer: Arc<dyn Producer>) -> Result<Self> {
        Self::named(session, |query, name| query.producing(name, producer))
    }

    /// The table that `define` gives a name of its own.
    fn named(session: &Session, define: impl FnOnce(Query, String) -> Query) -> Result<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(1);
        let name = format!("rows in memory #{}", COUNT.fetch_add(1, Relaxed));
        Ok(Self { query: define(session.sql(&format!("SELECT * FROM {}", quoted(&name)))?, name) })
    }

    /// Writes the rows to the store at `path`, as [`Session::load`] does, and opens it.
    pub fn save(&self, path: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        self.query.load(&path, options)?;
        Self::open(&self.query.session, path)
    }

    /// Runs `work`, such as a [`reduce`](Self::reduce) or a [`save`](Self::save), on a thread of its own, with a handle
    /// to follow and cancel it.
    pub fn start<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Running<T> {
        self.query.start(move |query| work(&Self { query: query.clone() }))
    }

    /// The table as a query, for its Arrow batches or to write it to a file.
    pub fn query(&self) -> &Query {
        &self.query
    }

    /// The table as a `DataFrame` of DataFusion, which is async.
    ///
    /// A `DataFrame` cannot start again, so a value in a text file that does not fit its column's guessed type is
    /// an error. [Save](Self::save) such a table first.
    pub fn data_frame(&self) -> Result<DataFrame> {
        let (state, plan) = self.query.detached()?;
        Ok(DataFrame::new(
            SessionStateBuilder::new_from_existing(state).with_default_features().build(),
            plan,
        ))
    }

    /// The rows whose `column` equals `value`, or is null if that is `None`. A date is given as its text.
    ///
    /// On the first columns of a store's index, this reads only the chunks and row groups that can match.
    pub fn at(&self, column: &str, value: impl Serialize) -> Result<Self> {
        self.filter(&match literal(value)? {
            Some(value) => format!("{} = {value}", quoted(column)),
            None => format!("{} IS NULL", quoted(column)),
        })
    }

    /// The rows whose `column` lies in `range`. It skips chunks as [`at`](Self::at) does.
    pub fn within<T: Serialize>(&self, column: &str, range: impl RangeBounds<T>) -> Result<Self> {
        let test = |bound: Bound<&T>, side: char| -> Result<String> {
            let (or_equal, value) = match bound {
                Bound::Included(value) => ("=", value),
                Bound::Excluded(value) => ("", value),
                Bound::Unbounded => return Ok("true".to_owned()),
            };
            let value = literal(value)?.ok_or_else(|| Error::Usage("a range cannot end at null".into()))?;
            Ok(format!("{} {side}{or_equal} {value}", quoted(column)))
        };
        self.filter(&format!("{} AND {}", test(range.start_bound(), '>')?, test(range.end_bound(), '<')?))
    }

    fn filter(&self, condition: &str) -> Result<Self> {
        Self::sql(&self.query.session, &format!("SELECT * FROM this WHERE {condition}"), &[("this", self)])
    }

    /// Joins this table, on the left, to `right` where the columns `on` are equal. Those appear once.
    ///
    /// The smaller side is held in memory if it fits, and otherwise both spill. To choose the side yourself,
    /// [`broadcast`](Self::broadcast) it.
    pub fn join(&self, right: &Self, on: &[&str], join: Join) -> Result<Self> {
        if on.is_empty() {
            return Err(Error::Usage("a join needs a column to match rows on".into()));
        }
        let kind = match join {
            Join::Inner => "INNER",
            Join::Left => "LEFT",
            Join::Right => "RIGHT",
            Join::Full => "FULL",
            Join::Semi => "SEMI",
            Join::Anti => "ANTI",
        };
        let on = on.iter().map(|column| quoted(column)).collect::<Vec<_>>().join(", ");
        let sql = format!("SELECT * FROM this {kind} JOIN that USING ({on})");
        Self::sql(&self.query.session, &sql, &[("this", self), ("that", right)])
    }

    /// What `chunkmill stats` shows: a row for each of the columns `select`, or for every column if it is empty, in
    /// each group of `by`. Four more columns at the end describe a histogram.
    pub fn profile(&self, by: &[impl AsRef<str>], select: &[impl AsRef<str>]) -> Query {
        let by = by.iter().map(|name| name.as_ref().to_owned()).collect();
        let select = select.iter().map(|name| name.as_ref().to_owned()).collect();
        self.query.clone().giving(Output::Profile { by, select })
    }

    /// Reads every byte of the stores behind this table, and returns a fault for each missing or damaged chunk.
    pub fn verify(&self) -> Result<Vec<StoreError>> {
        self.query.attempt(|attempt| {
            let mut faults = Vec::new();
            for source in attempt.sources {
                if let Content::Store(store) = &source.content {
                    faults.extend(
                        attempt
                            .settings
                            .runtime
                            .block_on(attempt.store_table(store).verify(attempt.state))?,
                    );
                }
            }
            Ok(faults)
        })
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A key as SQL, or `None` for null.
fn literal(key: impl Serialize) -> Result<Option<String>> {
    match serde_json::to_value(key) {
        Ok(Value::Null) => Ok(None),
        Ok(Value::String(text)) => Ok(Some(format!("'{}'", text.replace('\'', "''")))),
        Ok(plain @ (Value::Bool(_) | Value::Number(_))) => Ok(Some(plain.to_string())),
        _ => Err(Error::Usage("a key is a number, a boolean or text".into())),
    }
}
