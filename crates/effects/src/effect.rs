//! What is done for a row: a request, a command or a closure.

use std::fmt;
use std::time::Duration;

use crate::error::Result;
use crate::key::Key;
use crate::outcome::Attempt;
use crate::pace::Pace;
use crate::{Command, Failure, Http, Outcome, Value};

/// The call to make for each row: an [`Http`] request, a [`Command`], or [a closure](Self::from_fn).
pub struct Effect(Kind);

enum Kind {
    Http(Http),
    Command(Command),
    Closure(Closure),
}

impl Effect {
    /// Calls `call` for each attempt at each row. `name` is what a journal knows it by, so change the name
    /// when earlier results no longer count.
    pub fn from_fn(
        name: impl Into<String>,
        call: impl Fn(&Row<'_>) -> Result<String, Failure> + Send + Sync + 'static,
    ) -> Self {
        Self(Kind::Closure(Closure { name: name.into(), call: Box::new(call) }))
    }

    /// Checks the templates against the input's columns.
    pub(crate) fn bind(self, columns: &[String], limits: Limits) -> Result<Box<dyn Action>> {
        Ok(match self.0 {
            Kind::Http(http) => Box::new(http.bind(columns, limits)?),
            Kind::Command(command) => Box::new(command.bind(columns, limits)?),
            Kind::Closure(closure) => Box::new(closure),
        })
    }
}

impl From<Http> for Effect {
    fn from(http: Http) -> Self {
        Self(Kind::Http(http))
    }
}

impl From<Command> for Effect {
    fn from(command: Command) -> Self {
        Self(Kind::Command(command))
    }
}

/// A row, as a closure sees it.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub(crate) columns: &'a [String],
    pub(crate) values: &'a [Value],
    pub(crate) key: Key,
    pub(crate) timeout: Option<Duration>,
}

impl<'a> Row<'a> {
    /// The values, in the order of the columns.
    pub fn values(&self) -> &'a [Value] {
        self.values
    }

    /// The text in `column`, or `None` for a null or an unknown name.
    pub fn get(&self, column: &str) -> Option<&'a str> {
        self.values[self.columns.iter().position(|name| name == column)?].text()
    }

    /// What `{@key}` stands for: an id that is the same in every attempt and every run.
    pub fn key(&self) -> String {
        self.key.to_string()
    }

    /// The time allowed for one attempt. A closure cannot be interrupted, so it must keep to this itself.
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) jobs: usize,
    pub(crate) timeout: Option<Duration>,
    pub(crate) max_reply_bytes: usize,
}

/// What tells one effect from another.
pub(crate) struct Identity {
    pub(crate) key: Key,
    /// For people. It is stored, so it leaves out whatever may hold a password.
    pub(crate) description: String,
    /// The columns that the call depends on, or `None` for all of them.
    pub(crate) columns: Option<Vec<usize>>,
    pub(crate) uses_row_key: bool,
}

/// An effect whose templates are checked.
pub(crate) trait Action: Send + Sync {
    fn identity(&self) -> Identity;

    /// Fills in the templates, or says why this row cannot be called.
    fn prepare<'a>(&'a self, row: Row<'a>) -> Result<Box<dyn Call + 'a>, String>;

    /// Whether an earlier run's success is still one under this run's settings.
    fn accepts(&self, _earlier: &Outcome) -> bool {
        true
    }

    /// Interrupts attempts that cannot watch [`Pace::is_aborted`] themselves.
    fn abort(&self) {}

    /// Whether an attempt that ends after an abort can be trusted. A reply that was cut off can look whole.
    fn finishes_despite_abort(&self) -> bool {
        false
    }
}

/// One row's call. It displays as a dry run shows it.
pub(crate) trait Call: fmt::Display {
    fn attempt(&self, pace: &Pace) -> Attempt;
}

type RowFn = dyn Fn(&Row<'_>) -> Result<String, Failure> + Send + Sync;

struct Closure {
    name: String,
    call: Box<RowFn>,
}

impl Action for Closure {
    fn identity(&self) -> Identity {
        let key = Key::of([b"closure", self.name.as_bytes()]);
        Identity { key, description: self.name.clone(), columns: None, uses_row_key: true }
    }

    fn prepare<'a>(&'a self, row: Row<'a>) -> Result<Box<dyn Call + 'a>, String> {
        Ok(Box::new(ClosureCall { closure: self, row }))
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
    fn attempt(&self, _: &Pace) -> Attempt {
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
