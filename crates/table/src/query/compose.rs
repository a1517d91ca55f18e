//! Queries that are built on other queries, or on rows that are not in files.

use std::fmt;
use std::sync::Arc;

use chunkmill_sql::Output;
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::LogicalPlan;

use super::{Action, Producer, Query};

type Extend = dyn Fn(LogicalPlan) -> datafusion::common::Result<LogicalPlan> + Send + Sync;

/// What a query has besides its text.
#[derive(Clone, Default)]
pub(super) struct Additions {
    /// Tables that are not opened from a path, by the name that the query calls them.
    pub providers: Vec<(String, Arc<dyn TableProvider>)>,
    /// Tables whose rows each run asks the caller for.
    pub producers: Vec<(String, Arc<dyn Producer>)>,
    pub keeps_order: bool,
    /// To be run first, unless they have been.
    pub before: Vec<Action>,
    pub output: Output,
    /// Builds on the finished plan.
    pub last_step: Option<Arc<Extend>>,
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

    /// Lets `name` stand for what `producer` gives.
    pub(crate) fn producing(mut self, name: String, producer: Arc<dyn Producer>) -> Self {
        self.additions.producers.push((name, producer));
        self
    }

    /// Keeps the order of the rows from file to file too.
    #[doc(hidden)]
    pub fn in_order(mut self) -> Self {
        self.additions.keeps_order = true;
        self
    }

    pub(super) fn after(mut self, actions: Vec<Action>) -> Self {
        self.additions.before.extend(actions);
        self
    }

    /// Has the binder make `output` of the rows, so that only the columns which that uses are read.
    pub(crate) fn giving(mut self, output: Output) -> Self {
        self.additions.output = output;
        self
    }

    /// Extends the plan of each attempt with `step`.
    pub(crate) fn then(
        mut self,
        step: impl Fn(LogicalPlan) -> datafusion::common::Result<LogicalPlan> + Send + Sync + 'static,
    ) -> Self {
        self.additions.last_step = Some(Arc::new(step));
        self
    }
}
