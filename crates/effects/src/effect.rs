//! What is done for a row: a request, a command or a closure.

use crate::action::{Action, Limits};
use crate::closure::Closure;
use crate::command::Command;
use crate::error::Result;
use crate::http::Http;
use crate::outcome::Failure;
use crate::row::Row;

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
