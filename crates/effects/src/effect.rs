//! What is done for a row: a request, a command or a closure.

use crate::action::Action;
use crate::closure::Closure;
use crate::command::Command;
use crate::error::{Result, invalid};
use crate::http::Http;
use crate::outcome::Failure;
use crate::paging::Paging;
use crate::row::Row;
use crate::settings::Settings;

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
    pub(crate) fn bind(self, columns: &[String], settings: &Settings) -> Result<Box<dyn Action>> {
        let needs_http =
            !settings.reply_headers.is_empty() || settings.paging.as_ref().is_some_and(Paging::follows_urls);
        Ok(match self.0 {
            Kind::Command(_) | Kind::Closure(_) if needs_http => {
                return invalid("only a request has reply headers, and URLs of further pages");
            }
            Kind::Closure(_) if settings.batch.is_some() || settings.save.is_some() => {
                return invalid("a closure takes one row, and saves files itself");
            }
            Kind::Http(http) => Box::new(http.bind(columns, settings)?),
            Kind::Command(command) => Box::new(command.bind(columns, settings)?),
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
