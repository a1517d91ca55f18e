//! Queries that are built on other queries, or on rows that are not in files.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use chunkmill_scan::same_name;
use chunkmill_sql::walk::walk;
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{Statement, TableAlias, TableFactor, VisitorMut};

use super::Query;
use crate::{Error, Result};

type Extend = dyn Fn(LogicalPlan) -> datafusion::common::Result<LogicalPlan> + Send + Sync;

/// What a query has besides its text.
#[derive(Clone, Default)]
pub(super) struct Additions {
    /// Tables that are not opened from a path, by the name that the query calls them.
    pub providers: Vec<(String, Arc<dyn TableProvider>)>,
    /// Builds on the plan before its needs are traced, so it too reads only the columns that it uses.
    pub last_step: Option<Arc<Extend>>,
    /// The columns that the last step names.
    pub names: Vec<String>,
}

impl fmt::Debug for Additions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Additions").field("providers", &self.providers).finish_non_exhaustive()
    }
}

impl Query {
    /// Lets `name` stand for `provider`.
    pub(crate) fn providing(mut self, name: String, provider: Arc<dyn TableProvider>) -> Self {
        self.additions.providers.push((name, provider));
        self
    }

    /// Extends the plan of each attempt with `step`, which uses the columns `names`.
    pub(crate) fn then(
        mut self,
        names: Vec<String>,
        step: impl Fn(LogicalPlan) -> datafusion::common::Result<LogicalPlan> + Send + Sync + 'static,
    ) -> Self {
        self.additions.last_step = Some(Arc::new(step));
        self.additions.names = names;
        self
    }

    /// Replaces each of the names with its query, which must have no last step.
    pub(crate) fn using(mut self, tables: &[(&str, &Self)]) -> Result<Self> {
        if self.is_explain() {
            return Err(Error::Usage("a table is the result of a SELECT, not of an EXPLAIN".into()));
        }
        _ = walk(&mut self.statement, &mut Inliner(tables));
        self.additions.providers.extend(tables.iter().flat_map(|(_, it)| it.additions.providers.clone()));
        Ok(self)
    }
}

struct Inliner<'a>(&'a [(&'a str, &'a Query)]);

impl VisitorMut for Inliner<'_> {
    type Break = ();

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, alias, args: None, sample, .. } = table
            && let [name] = name.0.as_slice()
            && let Some(name) = name.as_ident().filter(|name| name.quote_style != Some('\''))
            && let Some((_, query)) = self.0.iter().find(|(known, _)| same_name(known, &name.value))
            && let Statement::Query(subquery) = &query.statement
        {
            let own_name = TableAlias { explicit: true, name: name.clone(), columns: Vec::new(), at: None };
            let (alias, sample) = (alias.take().or(Some(own_name)), sample.take());
            *table = TableFactor::Derived { lateral: false, subquery: subquery.clone(), alias, sample };
        }
        ControlFlow::Continue(())
    }
}
