//! A query, and the one loop that plans it, runs it and starts it again.
//!
//! - `run` is that loop: it opens the sources, and gives each `attempt` a plan for the current guess.
//! - `recover` decides what a failed attempt has taught, if anything.
//! - `deliver` hands rows to a `sink`, holding them back while that cannot take them back.

mod attempt;
mod batches;
mod compose;
mod deliver;
mod doubts;
mod recover;
mod run;
mod sink;

use std::path::Path;

pub(crate) use attempt::{Attempt, Event, Rows};
pub use batches::Batches;
use datafusion::sql::sqlparser::ast::Statement;
use run::Run;
pub use sink::{FileSink, Sink};

use crate::Session;
use crate::session::on_deep_stack;
use crate::{Error, Result};
use chunkmill_exec::Watch;
use chunkmill_output::{OutputOptions, Written};
use chunkmill_source::{Description, Source};

/// A query that has been parsed. Each way of running it reads its sources afresh.
#[derive(Clone, Debug)]
#[must_use = "a query does nothing until it is run"]
pub struct Query {
    pub(crate) session: Session,
    statement: Statement,
    additions: compose::Additions,
    watch: Watch,
}

impl Query {
    pub(crate) fn new(session: Session, statement: Statement) -> Self {
        Self { watch: session.0.watch.clone(), session, statement, additions: Default::default() }
    }

    /// Whether this is an `EXPLAIN`, whose rows are a kind of plan and its text.
    pub fn is_explain(&self) -> bool {
        matches!(self.statement, Statement::Explain { .. })
    }

    /// The result as Arrow batches, for a loop or an async task. Dropping it stops the query.
    pub fn batches(&self) -> Batches {
        let (watch, stop) = self.watch.nested();
        Batches::start(Self { watch, ..on_deep_stack(|| self.clone()) }, stop)
    }

    /// Writes the result to a file, which appears whole or not at all. `-` is standard output.
    pub fn save(&self, path: impl AsRef<Path>, options: &OutputOptions) -> Result<Written> {
        let mut sink = FileSink::new(path.as_ref(), self.session.fit(options.clone()));
        self.write_to(&mut sink)?;
        sink.finish()
    }

    /// Hands the result to `sink`, on the caller's thread.
    pub fn write_to(&self, sink: &mut dyn Sink) -> Result<()> {
        self.attempt(|attempt| deliver::deliver(attempt, sink))
    }

    /// Calls `work` with a plan for the guessed columns, and again whenever its failure improves the guess.
    pub(crate) fn attempt<T>(
        &self,
        work: impl FnMut(&Attempt) -> datafusion::common::Result<T>,
    ) -> Result<T, Error> {
        self.attempt_after(|_| (), work)
    }

    /// Like [`attempt`](Self::attempt), once `prepare` has had the chance to improve the first guess.
    pub(crate) fn attempt_after<T>(
        &self,
        prepare: impl FnOnce(&mut [Source]),
        work: impl FnMut(&Attempt) -> datafusion::common::Result<T>,
    ) -> Result<T, Error> {
        on_deep_stack(|| {
            let mut run = Run::new(self)?;
            prepare(&mut run.sources);
            run.until_settled(work)
        })
    }

    pub(crate) fn describe(&self) -> Result<Description> {
        self.attempt(|attempt| Ok(Description::new(attempt.sources, attempt.plan.schema().as_arrow())))
    }
}
