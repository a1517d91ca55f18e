//! The binder: from sqlparser's tree to a typed plan, in one pass with scopes.
//!
//! It alone decides what a name, a star, a grouping or a subquery means. Types and functions are those of
//! `chunkmill-functions`.

mod asof;
mod call;
mod compare;
mod expr;
mod from;
mod group;
mod join;
mod level;
mod literal;
mod names;
mod output;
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
mod window;
mod with;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use chunkmill_functions::ColumnId;
use datafusion::sql::sqlparser::ast;
use level::Level;
pub use output::Output;
use with::Reusable;

use crate::parse::{View, Views};
use crate::plan::{Context, Plan};
use crate::{Options, Origin, Result, SourceId, Sources, Statement};

/// A statement whose meaning is settled.
pub(crate) struct Bound {
    pub plan: Plan,
    pub columns: Vec<Column>,
    pub context: Context,
    pub uses: Uses,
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
    /// The enclosing queries, the innermost last.
    levels: Vec<Level<'a>>,
    /// The `WITH` queries in sight, the latest last.
    with: Vec<(&'a str, Reusable)>,
    views: Option<&'a Views>,
    bound_views: HashMap<*const View, Reusable>,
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
            levels: Vec::new(),
            with: Vec::new(),
            views: None,
            bound_views: HashMap::new(),
            conditions: Vec::new(),
            resolved: Vec::new(),
            arrows: Vec::new(),
            nesting: 0,
            depth: 0,
            tables: 0,
        }
    }
}

pub(crate) fn bind<'a>(
    statement: &'a Statement,
    sources: &'a mut dyn Sources,
    options: &Options,
) -> Result<Bound> {
    let mut binder = Binder::new(sources, options.now);
    let rows = binder.statement(statement, None)?;
    let Relation { plan, mut columns, .. } = binder.output(rows, &options.output)?;
    scope::make_names_unique(&mut columns);
    Ok(Bound { plan, columns, context: binder.context, uses: binder.uses })
}

fn same_name(first: &str, second: &str) -> bool {
    first.chars().flat_map(char::to_lowercase).eq(second.chars().flat_map(char::to_lowercase))
}
