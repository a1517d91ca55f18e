//! The statements whose rows go to a file, a temporary table or a variable.

use std::path::PathBuf;
use std::sync::Arc;

use chunkmill_sql::{Cause, Step};
use datafusion::arrow::compute::concat_batches;
use parking_lot::Mutex;

use super::copy::{Target, path_of};
use super::{Query, temporary};
use crate::{Error, ErrorKind, Result, Running, Session};

/// A `COPY`, `INSERT`, `DELETE`, `CREATE TABLE` or `SET VARIABLE`. It takes effect once, however often it or a clone is run.
#[derive(Clone, Debug)]
#[must_use = "an action does nothing until it is run"]
pub struct Action {
    query: Query,
    step: Step,
    is_done: Arc<Mutex<bool>>,
}

impl Action {
    pub(super) fn new(query: Query, step: Step) -> Self {
        Self { query, step, is_done: Arc::default() }
    }

    /// Runs it on the caller's thread.
    pub fn run(&self) -> Result<()> {
        self.run_in(&self.query.session)
    }

    /// Runs it on a thread of its own, with a handle to follow and cancel it.
    pub fn start(&self) -> Running<()> {
        let action = self.clone();
        self.query.session.start(move |session| action.run_in(session))
    }

    /// Runs it as a part of the work that `session` follows.
    pub(super) fn run_in(&self, session: &Session) -> Result<()> {
        let mut is_done = self.is_done.lock();
        if *is_done {
            return Ok(());
        }
        let query = Query { session: session.clone(), ..self.query.clone() };
        match &self.step {
            Step::Show => {}
            Step::Copy(copy) => Target::of(copy, &session.0)?.write(&query)?,
            Step::Insert(store, placing) => query.insert_into(&path_of(store, &session.0)?, placing)?,
            Step::Delete(store) => query.delete_from(&path_of(store, &session.0)?)?,
            Step::Table(slot) => _ = slot.set(temporary::keep(&query)?),
            Step::Variable(slot) => {
                let (mut batches, mut rows) = (Vec::new(), 0);
                for batch in query.batches() {
                    batches.push(batch?);
                    rows += batches[batches.len() - 1].num_rows();
                    if rows > 1 {
                        break;
                    }
                }
                if rows != 1 {
                    return Err(Error::query(
                        ErrorKind::Value,
                        "a variable holds one value; list(...) makes one of many",
                    ));
                }
                _ = slot.set(concat_batches(batches[0].schema_ref(), &batches)?);
            }
        }
        *is_done = true;
        Ok(())
    }

    /// Plans it, short of the paths that are `unwritten` as yet. Gives the one that it will write.
    pub(super) fn check(&self, unwritten: &[PathBuf]) -> Result<Option<PathBuf>> {
        self.query.planned_schema(unwritten)?;
        let settings = &self.query.session.0;
        let path = match &self.step {
            Step::Copy(copy) => Target::of(copy, settings).map(|target| target.path),
            Step::Insert(store, _) | Step::Delete(store) => path_of(store, settings),
            _ => return Ok(None),
        };
        match path {
            Ok(path) => Ok(Some(path)),
            // It may be anywhere.
            Err(Error::Sql(error)) if matches!(error.cause(), Cause::Pending) => Ok(Some("/".into())),
            Err(error) => Err(error),
        }
    }
}
