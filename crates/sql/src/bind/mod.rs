//! The binder: from sqlparser's tree to a typed plan, in one pass with scopes.
//!
//! It alone decides what a name, a star, a grouping or a subquery means. Types and functions are those of
//! `chunkmill-functions`.

mod asof;
mod call;
mod columns;
mod compare;
mod expr;
mod forms;
mod from;
mod group;
mod join;
mod level;
mod literal;
mod macros;
mod names;
mod output;
mod path;
mod pivot;
mod query;
mod sample;
mod scope;
mod select;
mod set;
mod source;
mod span;
mod star;
mod subquery;
mod table_function;
mod types;
mod unpivot;
mod window;
mod with;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use chunkmill_functions::{ColumnId, TimeZone};
use datafusion::arrow::array::RecordBatch;
use datafusion::sql::sqlparser::ast;
use level::Level;
pub use output::Output;
use with::Reusable;

use crate::error::error;
use crate::parse::Objects;
use crate::plan::{Context, Plan};
use crate::{Options, Origin, Result, SourceId, Sources, Statement};

/// A statement whose meaning is settled.
pub(crate) struct Bound {
    pub plan: Plan,
    pub columns: Vec<Column>,
    pub context: Context,
    pub uses: Uses,
    /// Whether this is not yet the statement, but a query whose answer it needs.
    pub is_question: bool,
}

/// A column of a result.
#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub name: String,
    pub id: ColumnId,
}

/// What the binder took for granted about the sources, which their scans must check.
#[derive(Debug, Default)]
pub(crate) struct Uses {
    /// Names that were found elsewhere, and that the source may have beyond its sample.
    pub watched: BTreeMap<SourceId, BTreeSet<String>>,
    /// The sources under a `*`, each with the columns that some star leaves out.
    pub starred: BTreeMap<SourceId, BTreeSet<String>>,
    /// Columns whose type decided a constant, and which the plan may no longer use.
    pub checked: BTreeSet<Origin>,
    /// Columns that the query itself treats as text.
    pub textual: BTreeSet<Origin>,
    /// Whether the query calls a function of the caller's.
    pub is_external: bool,
}

/// The rows of a query.
#[derive(Clone, Debug, Default)]
struct Relation {
    plan: Plan,
    columns: Vec<Column>,
    /// Columns such as `filename` that a bare `*` left out.
    hidden: Vec<Column>,
    /// The sources whose unseen columns it would have too.
    open: Vec<SourceId>,
}

impl Relation {
    fn new(plan: Plan, columns: Vec<Column>) -> Self {
        Self { plan, columns, ..Self::default() }
    }

    fn ids(&self) -> Vec<ColumnId> {
        self.columns.iter().map(|column| column.id).collect()
    }
}

struct Binder<'a> {
    sources: &'a mut dyn Sources,
    context: Context,
    uses: Uses,
    now: i64,
    /// What the query calls each source.
    labels: HashMap<SourceId, String>,
    /// The enclosing queries, the innermost last.
    levels: Vec<Level<'a>>,
    /// The `WITH` queries in sight, the latest last.
    with: Vec<(&'a str, Reusable)>,
    /// The statement, view or macro whose text is being bound.
    current: Option<&'a Statement>,
    objects: Option<&'a Objects>,
    bound_views: HashMap<*const Statement, Reusable>,
    /// The values of the pivots that are still to come, as far as they are known.
    answers: std::slice::Iter<'a, RecordBatch>,
    /// The query for those of the first pivot that has no answer.
    question: Option<Relation>,
    /// How often a variable or a parameter has stood for its value.
    variables_used: usize,
    /// Those of the macro whose body is being bound. They come before any column.
    arguments: Vec<macros::Argument<'a>>,
    macro_calls: usize,
    /// The `WHERE` clauses around the table being bound.
    conditions: Vec<&'a ast::Expr>,
    /// Each column that a name has stood for so far, with its level.
    resolved: Vec<(usize, Option<Origin>)>,
    /// The uses of `->` that have turned out to begin a lambda.
    arrows: Vec<&'a ast::Expr>,
    nesting: usize,
    depth: usize,
    tables: usize,
}

impl<'a> Binder<'a> {
    fn new(sources: &'a mut dyn Sources, now: i64) -> Self {
        Self {
            sources,
            context: Context::default(),
            uses: Uses::default(),
            now,
            labels: HashMap::new(),
            levels: Vec::new(),
            with: Vec::new(),
            current: None,
            objects: None,
            bound_views: HashMap::new(),
            answers: [].iter(),
            question: None,
            variables_used: 0,
            arguments: Vec::new(),
            macro_calls: 0,
            conditions: Vec::new(),
            resolved: Vec::new(),
            arrows: Vec::new(),
            nesting: 0,
            depth: 0,
            tables: 0,
        }
    }

    fn zone(&self) -> TimeZone {
        self.objects.map(|objects| objects.zone.clone()).unwrap_or_default()
    }
}

pub(crate) fn bind<'a>(
    statement: &'a Statement,
    sources: &'a mut dyn Sources,
    options: &'a Options,
) -> Result<Bound> {
    let mut binder = Binder { answers: options.answers.iter(), ..Binder::new(sources, options.now) };
    let rows = binder.statement(statement, None).and_then(|rows| binder.output(rows, &options.output));
    let is_question = binder.question.is_some();
    let Relation { plan, mut columns, .. } = binder.question.map_or(rows, Ok)?;
    scope::make_names_unique(&mut columns);
    Ok(Bound { plan, columns, context: binder.context, uses: binder.uses, is_question })
}

/// The path that `statement` selects, to be written to.
pub(crate) fn target(statement: &Statement, now: i64) -> Result<String> {
    let (mut none, form) = (source::NoSources, || error!(Type, "COPY writes to one path"));
    let value = statement.value().ok_or_else(form)?;
    let paths = Binder::new(&mut none, now)
        .inside(statement, None, |binder| binder.paths(value, path::Purpose::Writing))?;
    <[String; 1]>::try_from(paths).map(|[path]| path).map_err(|_| form())
}

fn same_name(first: &str, second: &str) -> bool {
    first.chars().flat_map(char::to_lowercase).eq(second.chars().flat_map(char::to_lowercase))
}
