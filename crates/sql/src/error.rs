//! Why a query cannot be planned, and where in its text.

use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

use chunkmill_functions::ErrorKind;
use chunkmill_output::nearest;
use datafusion::common::DataFusionError;
use datafusion::sql::sqlparser::tokenizer::{Location, Span};
use unicode_width::UnicodeWidthChar;

use crate::{Origin, SourceId};

/// The result of parsing or planning.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// How much of a long line is shown on each side of the caret.
const CONTEXT_CHARACTERS: usize = 60;

/// A query that is wrong, or that cannot be answered.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    /// Known where the error is made. It becomes `place` where the text is known.
    location: Option<Location>,
    place: Option<Place>,
    cause: Cause,
}

/// What an error is about, for a caller that can do something about it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Cause {
    /// The query alone.
    Query,
    /// No column or nested field has this name.
    UnknownName {
        /// As the query wrote it.
        name: String,
        /// A column that is spelled much the same.
        nearest: Option<String>,
        /// Where it may yet turn up, since only a sample of each has been seen.
        sources: Vec<SourceId>,
    },
    /// The types of these columns, which may be no more than guesses.
    Columns(Vec<Origin>),
    /// This column is text that looks like numbers, dates or times, and the query depends on its order.
    DoubtfulOrder(Origin),
    /// The parameter of this name has no value.
    MissingParameter(String),
    /// A table function has no option of this name.
    UnknownOption(String),
    /// A script cannot hold the statement that begins with this word, which is in capitals.
    Statement(String),
    /// It needs the outcome of a statement that has not run yet.
    Pending,
    /// What [`Sources`](crate::Sources) or DataFusion failed with.
    Other(Arc<dyn StdError + Send + Sync>),
}

/// A position in the text of a script.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// What the script is called, such as its file's path.
    pub script: Option<String>,
    /// The view whose definition this is in.
    pub view: Option<String>,
    /// From 1.
    pub line: usize,
    /// In characters, from 1.
    pub column: usize,
    excerpt: String,
    indent: usize,
}

/// The text of a script.
#[derive(Debug)]
pub(crate) struct Text {
    pub name: Option<String>,
    pub sql: String,
}

impl Error {
    /// An error of the query alone. The binder adds the place.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Details { kind, message, location: None, place: None, cause: Cause::Query }))
    }

    /// Carries another crate's error through the binder.
    pub fn other(cause: impl StdError + Send + Sync + 'static) -> Self {
        Self::new(ErrorKind::Unsupported, cause.to_string()).because(Cause::Other(Arc::new(cause)))
    }

    /// For a name that is not among those `known`, though it may yet turn up in `sources`.
    pub fn unknown_column(name: String, known: Vec<String>, mut sources: Vec<SourceId>) -> Self {
        sources.sort_unstable();
        sources.dedup();
        let nearest = nearest(&name, known.iter().map(String::as_str)).map(str::to_owned);
        let advice = nearest.as_ref().map(|nearest| format!("; did you mean {nearest}?")).unwrap_or_default();
        let message = format!("there is no column {name}{advice}");
        Self::new(ErrorKind::Name, message).because(Cause::UnknownName { name, nearest, sources })
    }

    /// Which rule the query breaks.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What is wrong, without the place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Where it is wrong.
    pub fn place(&self) -> Option<&Place> {
        self.0.place.as_ref()
    }

    /// What the error is about.
    pub fn cause(&self) -> &Cause {
        &self.0.cause
    }

    /// Adds a line that explains it.
    #[must_use]
    pub fn explained(mut self, reason: impl fmt::Display) -> Self {
        self.0.message = format!("{}\n{reason}", self.0.message);
        self
    }

    /// Says what the error is about.
    #[must_use]
    pub fn because(mut self, cause: Cause) -> Self {
        self.0.cause = cause;
        self
    }

    /// Says where the error is, unless a closer part of the query has.
    pub(crate) fn at(mut self, span: impl FnOnce() -> Span) -> Self {
        if self.0.location.is_none() {
            self.0.location = Some(span().start).filter(|start| start.line > 0);
        }
        self
    }

    /// Looks the position up in the text that it belongs to.
    pub(crate) fn within(mut self, text: &Text, view: Option<&str>) -> Self {
        let Some(Location { line, column }) = self.0.location.filter(|_| self.0.place.is_none()) else {
            return self;
        };
        let (line, column) = (line as usize, column as usize);
        let characters = text.sql.lines().nth(line - 1).unwrap_or_default().chars();
        let skipped = column.saturating_sub(1 + CONTEXT_CHARACTERS);
        let shown = characters.skip(skipped).take(2 * CONTEXT_CHARACTERS);
        let excerpt: String = shown.map(|it| if it.is_control() { ' ' } else { it }).collect();
        let before = excerpt.chars().take(column.saturating_sub(1 + skipped));
        let indent = before.filter_map(UnicodeWidthChar::width).sum();
        let (script, view) = (text.name.clone(), view.map(str::to_owned));
        self.0.place = Some(Place { script, view, line, column, excerpt, indent });
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        self.0.place.iter().try_for_each(|place| write!(f, "\n{place}"))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at line {}, column {}", self.line, self.column)?;
        self.script.iter().try_for_each(|script| write!(f, " of {script}"))?;
        self.view.iter().try_for_each(|view| write!(f, ", in the view {view}"))?;
        write!(f, ":\n    {}\n    {}^", self.excerpt, " ".repeat(self.indent))
    }
}

impl StdError for Error {}

impl From<chunkmill_functions::Error> for Error {
    fn from(error: chunkmill_functions::Error) -> Self {
        Self::new(error.kind, error.message)
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        Self::other(error)
    }
}

/// Returns an error of a kind, with a formatted message.
macro_rules! fail {
    ($kind:ident, $($message:tt)*) => {
        return Err($crate::error::error!($kind, $($message)*))
    };
}

/// An error of a kind, with a formatted message.
macro_rules! error {
    ($kind:ident, $($message:tt)*) => {
        $crate::Error::new(chunkmill_functions::ErrorKind::$kind, format!($($message)*))
    };
}

pub(crate) use {error, fail};

/// Refuses the first of these clauses that is present.
pub(crate) fn refuse<const N: usize>(clauses: [(bool, &str); N]) -> Result<()> {
    match clauses.into_iter().find(|(is_present, _)| *is_present) {
        Some((_, clause)) => fail!(Unsupported, "{clause} is not supported"),
        None => Ok(()),
    }
}
