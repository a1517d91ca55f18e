//! Calls the user's function for a row.

use std::fmt;

use chunkmill_flow::pace::Pacer;

use crate::action::{Action, Call, Identity};
use crate::key::Key;
use crate::outcome::{Attempt, Failure};
use crate::row::Row;
use crate::slot::Rows;
use crate::value::Value;

type RowFn = dyn Fn(&Row<'_>) -> Result<String, Failure> + Send + Sync;

pub(crate) struct Closure {
    pub(crate) name: String,
    pub(crate) call: Box<RowFn>,
}

impl Action for Closure {
    fn identity(&self) -> Identity {
        let key = Key::of([b"closure", self.name.as_bytes()]);
        Identity { key, description: self.name.clone(), columns: None, uses_row_key: true, uses_page: None }
    }

    fn prepare<'a>(&'a self, rows: Rows<'a>) -> Result<Box<dyn Call + 'a>, String> {
        Ok(Box::new(ClosureCall { closure: self, row: *rows.first() }))
    }

    fn finishes_despite_abort(&self) -> bool {
        true
    }
}

struct ClosureCall<'a> {
    closure: &'a Closure,
    row: Row<'a>,
}

impl Call for ClosureCall<'_> {
    fn attempt(&self, _: &Pacer) -> Attempt {
        match (self.closure.call)(&self.row) {
            Ok(output) => Attempt { output: Some(output), ..Attempt::default() },
            Err(failure) => failure.into(),
        }
    }
}

impl fmt::Display for ClosureCall<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values: Vec<_> = self.row.values.iter().map(Value::json).collect();
        write!(formatter, "{}({})", self.closure.name, values.join(", "))
    }
}
