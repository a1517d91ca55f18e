//! A query, and the one loop that plans it, runs it and starts it again.
//!
//! - `run` is that loop: it gives each `attempt` a plan for the current guess, from the sources in a `catalog`.
//! - `recover` decides what a failed attempt has taught, if anything.
//! - `deliver` hands rows to a `sink`, holding them back while that cannot take them back.
//! - Rows that are `produced` by the caller are kept as they come, so that no attempt asks for one twice.
//! - A caller that runs several plans on the same sources goes through `phases`.
//! - A `script` also has each `action`: a `copy` to files, or the making of a `temporary` table or a variable.

mod action;
mod analyze;
mod attempt;
mod batches;
mod catalog;
mod compose;
mod copy;
mod deliver;
mod doubts;
mod options;
mod phases;
mod produced;
mod recover;
mod run;
mod script;
mod sink;
mod temporary;

use std::path::{Path, PathBuf};

pub use action::Action;
pub(crate) use attempt::{Attempt, Event, Rows};
pub use batches::Batches;
pub(crate) use catalog::{Kept, Opener};
use chunkmill_sql::{Cause, Statement};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
pub(crate) use deliver::deliver;
pub(crate) use phases::Phases;
pub use produced::{Produced, Producer};
use run::Run;
pub(crate) use run::Settling;
pub use script::{Script, Step, is_query};
pub use sink::{FileSink, Sink};
pub(crate) use temporary::TemporaryTable;

use crate::Session;
use crate::stack::on_deep_stack;
use crate::{Error, Result, Running};
use chunkmill_output::{OutputOptions, Written};
use chunkmill_source::Description;

/// A query that has been parsed. Each way of running it reads its sources afresh.
#[derive(Clone, Debug)]
#[must_use = "a query does nothing until it is run"]
pub struct Query {
    pub(crate) session: Session,
    statement: Statement,
    additions: compose::Additions,
}

impl Query {
    pub(crate) fn new(session: Session, statement: Statement) -> Self {
        Self { session, statement, additions: Default::default() }
    }

    /// Whether this is an `EXPLAIN`, whose rows are a kind of plan and its text.
    pub fn is_explain(&self) -> bool {
        self.statement.is_explain()
    }

    /// Whether this is an `EXPLAIN ANALYZE` with no `VERBOSE`.
    #[doc(hidden)]
    pub fn is_analyze(&self) -> bool {
        self.statement.is_analyze()
    }

    /// Whether it selects nothing but a call of `error`, and so either fails or has nothing to show.
    pub fn is_check(&self) -> bool {
        self.statement.is_check()
    }

    /// Plans the query without running it, to find its mistakes early. Its files are listed and sampled.
    ///
    /// Planning stops at a pipe, which can be read only once, and at a `PIVOT` or a variable that needs rows to be read.
    pub fn check(&self) -> Result<()> {
        self.guess_schema().map(drop)
    }

    /// The columns as a sample of the files shows them, if [`check`](Self::check) gets that far.
    pub fn guess_schema(&self) -> Result<Option<SchemaRef>> {
        self.planned_schema(&self.additions.before.iter().try_fold(Vec::new(), |mut unwritten, action| {
            action.check(&unwritten).map(|path| unwritten.extend(path)).map(|()| unwritten)
        })?)
    }

    /// Planning stops at the files and folders that are `unwritten` as yet too.
    fn planned_schema(&self, unwritten: &[PathBuf]) -> Result<Option<SchemaRef>> {
        let watch = &self.session.handle().watch;
        on_deep_stack(|| {
            let mut run = Run::new(self, watch)?;
            run.opened.unwritten = Some(unwritten.to_vec());
            match run.settled_plan(watch) {
                Ok(plan) => Ok(Some(plan.schema().inner().clone())),
                Err(Error::Sql(error)) if matches!(error.cause(), Cause::Pending) => Ok(None),
                Err(error) => Err(error),
            }
        })
    }

    fn run_actions(&self) -> Result<()> {
        self.additions.before.iter().try_for_each(|action| action.run_in(&self.session))
    }

    /// A plan whose scans go on after this call, for a caller that cannot start it again.
    pub(crate) fn detached(&self) -> Result<(SessionState, LogicalPlan)> {
        self.run_actions()?;
        let watch = &self.session.handle().watch;
        on_deep_stack(|| {
            let mut run = Run::new(self, watch)?;
            let plan = run.settled_plan(watch)?;
            Ok((run.state, plan))
        })
    }

    /// The result as Arrow batches, for a loop or an async task. Dropping it stops the query.
    pub fn batches(&self) -> Batches {
        Batches::start(self, |query, sink| query.write_to(sink))
    }

    /// Runs `work`, such as a [`save`](Self::save), on a thread of its own, with a handle to follow and cancel it.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use chunkmill_table::output::{Format, OutputOptions};
    /// use chunkmill_table::{ErrorKind, Session};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("total.csv");
    /// let query = Session::new()?.sql("SELECT sum(n % 7) FROM range(1000000000000000) AS numbers(n)")?;
    /// let saving = query.start(|query| query.save(path, &OutputOptions::new(Format::Csv)));
    /// if !saving.handle().wait_timeout(Duration::from_millis(100)) {
    ///     saving.handle().cancel();
    /// }
    /// assert_eq!(saving.wait().unwrap_err().kind(), ErrorKind::Cancelled);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn start<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Running<T> {
        let query = on_deep_stack(|| self.clone());
        self.session.start(move |session| work(&Self { session: session.clone(), ..query }))
    }

    /// Writes the result to a file, which appears whole or not at all. `-` is standard output.
    pub fn save(&self, path: impl AsRef<Path>, options: &OutputOptions) -> Result<Written> {
        let mut sink = FileSink::new(path.as_ref(), self.session.fit(options.clone()));
        self.write_to(&mut sink)?;
        sink.finish()
    }

    /// Hands the result to `sink`, on the caller's thread.
    pub fn write_to(&self, sink: &mut dyn Sink) -> Result<()> {
        self.attempt(|attempt| deliver(attempt, sink))
    }

    /// Calls `work` with a plan for the guessed columns, and again whenever its failure improves the guess.
    pub(crate) fn attempt<T>(
        &self,
        work: impl FnMut(&Attempt) -> datafusion::common::Result<T>,
    ) -> Result<T, Error> {
        self.in_phases(None, |phases| phases.run(None, work))
    }

    /// Calls `work` with the query's sources, which it may plan and run several times. An `opener` is asked for each.
    pub(crate) fn in_phases<T>(
        &self,
        opener: Option<&dyn Opener>,
        work: impl FnOnce(&mut Phases) -> Result<T>,
    ) -> Result<T> {
        self.run_actions()?;
        let handle = self.session.handle();
        let outcome = on_deep_stack(|| {
            let mut run = Run::new(self, &handle.watch)?;
            run.opener = opener.map(|opener| opener as _);
            work(&mut Phases { run, handle: &handle })
        });
        handle.watch.count_cut_notes();
        // Whatever else a cancelled query meets on its way out is only an effect of that.
        outcome.map_err(|error| handle.watch.check().map_or_else(Error::from, |()| error))
    }

    /// What decides its meaning, besides its files and how they are read.
    pub(crate) fn identity(&self) -> String {
        self.statement.identity()
    }

    pub(crate) fn in_session(&self, session: Session) -> Self {
        Self { session, ..self.clone() }
    }

    pub(crate) fn describe(&self) -> Result<Description> {
        self.attempt(|attempt| Ok(Description::new(attempt.sources, attempt.plan.schema().as_arrow())))
    }
}
