//! All that the binder knows of files: one trait.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::error::fail;
use crate::{Origin, Result, SourceId};

/// The tables that a query can name.
pub trait Sources {
    /// The table that `request` stands for. Equal requests give the same source.
    ///
    /// Given some columns, `conditions` returns the terms of each enclosing `WHERE` that use no others. They are a
    /// hint of which files are worth sampling.
    fn open(&mut self, request: &Request, conditions: &dyn Fn(&Schema) -> Vec<Vec<Expr>>) -> Result<Table>;

    /// A source for rows that an earlier statement has kept.
    fn adopt(&mut self, rows: Arc<dyn TableProvider>) -> Result<Table>;

    /// What is in doubt about a column that is text only by a guess.
    fn doubt(&self, column: &Origin) -> Option<Doubt>;

    /// One scan of a source. Each column of [`Needs::spelled`] is there a second time, under [`spelled_name`].
    fn scan(&mut self, source: SourceId, needs: &Needs) -> Result<Arc<dyn TableProvider>>;

    /// What can be learnt cheaply of a source, and of the columns or fields at these paths.
    fn statistics(&mut self, _source: SourceId, _paths: &[&[String]]) -> Statistics {
        Statistics::default()
    }

    /// The columns by which a source's rows are sorted, ascending with nulls last.
    fn sorted_by(&self, _source: SourceId) -> &[String] {
        &[]
    }

    /// Whether a source can be followed as it grows.
    fn growth(&self, _source: SourceId) -> Growth {
        Growth::Held
    }

    /// A source for all that earlier rounds have kept at a cut, with these columns.
    fn kept(&mut self, _cut: usize, _columns: Vec<FieldRef>) -> Result<SourceId> {
        fail!(Unsupported, "no state is kept here")
    }

    /// A table that runs `plan` once, and gives each of its scans those rows: in their order, or else dealt among the
    /// threads.
    fn share(&mut self, plan: LogicalPlan, is_dealt: bool) -> Result<Arc<dyn TableProvider>>;

    /// Fails if the query has been cancelled.
    fn check(&self) -> Result<()>;
}

/// How likely a table is to be the one that grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Growth {
    /// Rows that an earlier statement or the caller has made, of which nothing is known in a later run.
    Held,
    /// A store.
    Store,
    /// One file.
    File,
    /// A folder, a glob or a pipe.
    Files,
}

/// A source as a query names it.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// The table function, such as `read_csv`, in lower case. `None` for a bare path.
    pub function: Option<String>,
    /// Never empty.
    pub paths: Vec<String>,
    /// By their names in lower case.
    pub options: Vec<(String, Setting)>,
}

/// The value of an option of a table function.
#[derive(Clone, Debug, PartialEq)]
pub enum Setting {
    /// Text, a word, a number or a boolean, as it is written.
    Value(String),
    /// `[a, b]`.
    List(Vec<Setting>),
    /// `{name: value}`.
    Fields(Vec<(String, Setting)>),
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed = |items: Vec<String>| items.join(", ");
        match self {
            Self::Value(text) => write!(f, "'{text}'"),
            Self::List(items) => write!(f, "[{}]", listed(items.iter().map(Self::to_string).collect())),
            Self::Fields(fields) => {
                write!(
                    f,
                    "{{{}}}",
                    listed(fields.iter().map(|(name, value)| format!("{name}: {value}")).collect())
                )
            }
        }
    }
}

/// The columns of a source, as far as they are known.
#[derive(Clone, Debug)]
pub struct Table {
    /// What [`Sources::scan`] is later given.
    pub source: SourceId,
    /// The columns that `*` stands for.
    pub columns: Vec<FieldRef>,
    /// The columns that exist only when they are named, such as `filename`.
    pub hidden: Vec<FieldRef>,
    /// How many of the first `columns` are parsed from text, and so have a spelling and a guessed type.
    pub spelled: usize,
}

/// Estimates of a source. They decide how a query is run, and never what it gives.
#[derive(Clone, Debug, Default)]
pub struct Statistics {
    /// How many rows it has.
    pub rows: f64,
    /// The length of a row before it is compressed.
    pub row_bytes: f64,
    /// How much plain text takes as long to read as a scan of it. None for columns, which are not parsed.
    pub parsed_bytes: f64,
    /// How much memory may hold its rows for several scans. With none, each scan must read for itself.
    pub shared_bytes: f64,
    /// Whether it can be read only once.
    pub is_pipe: bool,
    /// Whether the caller wants it to be the side of a join that is held in memory.
    pub is_held: bool,
    /// One for each path that was asked for, or none at all.
    pub columns: Vec<ColumnStatistics>,
}

/// Estimates of one column, in any type that can be cast to its own.
#[derive(Clone, Debug, Default)]
pub struct ColumnStatistics {
    /// Its values in some runs of rows, which are the same rows for all columns.
    pub sample: Option<ArrayRef>,
    /// Some values, among which are the least and the greatest.
    pub bounds: Option<ArrayRef>,
    /// Whether it comes from the paths of the files, so that [`Statistics::rows`] allows for the filters on it.
    pub picks_files: bool,
}

/// Why comparing a column as text may not be what the query means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// It mostly looks like numbers, dates or times, which have another order than their text.
    Order,
    /// It holds dates that cannot be read, so it does not equal a date either.
    Dates,
}

/// How much the order of some rows matters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    /// Not at all.
    #[default]
    Any,
    /// It shows in the result, but changes no value.
    Preferred,
    /// Values depend on it: the scan must have one partition, in the order of its files.
    Required,
}

/// What one scan must give.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// The paths of the columns and nested fields to parse and check.
    pub typed: Vec<Vec<String>>,
    /// The paths of those that are wanted as the file spells them.
    pub spelled: Vec<Vec<String>>,
    /// Names that the query took for something else, because this source did not seem to have them.
    pub watched: Vec<String>,
    /// Whether columns that are not yet known are wanted too.
    pub is_whole: bool,
    /// Whether rows must keep their order.
    pub order: Order,
    /// Whether a `LIMIT` may end the scan.
    pub stops_early: bool,
}

/// What a scan calls the text of a column.
pub fn spelled_name(column: &str) -> String {
    format!("{column} (as spelled)")
}
