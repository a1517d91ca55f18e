use std::path::PathBuf;

use chunkmill_flow::BoxError;

/// Why a run could not start or go on. A call that fails is an [`Outcome`](crate::Outcome), not an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A template names a column that the input lacks.
    #[error("the input has no column '{name}'; {hint}")]
    UnknownColumn {
        /// The name in the template.
        name: String,
        /// What to try instead.
        hint: String,
    },
    /// A setting or template that cannot work, whatever the rows.
    #[error("{0}")]
    Invalid(String),
    /// A command that [needs a placeholder](crate::Command::needs_placeholder) has none.
    #[error(
        "the command would be the same for every row; add the value where it belongs, as in {{{column}}}"
    )]
    NoPlaceholder {
        /// The input's first column.
        column: String,
    },
    /// Another run has the journal open.
    #[error("the journal {} is in use by another run", .0.display())]
    JournalInUse(PathBuf),
    /// The journal holds the results of some other call.
    #[error("the journal {} belongs to a different URL, body, command or way to batch, page or save ({recorded}); use a new file", path.display())]
    JournalMismatch {
        /// The journal.
        path: PathBuf,
        /// What it was started for, without the parts that may be secret.
        recorded: String,
    },
    /// The file exists and is something else.
    #[error("{} is not a chunkmill journal", .0.display())]
    NotAJournal(PathBuf),
    /// A later release wrote the journal.
    #[error("the journal {} has format version {version}, which needs a newer chunkmill", path.display())]
    JournalTooNew {
        /// The journal.
        path: PathBuf,
        /// Its format version.
        version: i32,
    },
    /// The journal could not be read or written.
    #[error("cannot use the journal {}: {cause}", path.display())]
    Journal {
        /// The journal.
        path: PathBuf,
        /// What SQLite said.
        cause: BoxError,
    },
    /// A temporary file failed, such as the one that remembers rows and cached replies.
    #[error("cannot use a temporary file: {0}")]
    Scratch(BoxError),
    /// The process that ends a run's programs, should the run be killed, could not be started.
    #[error("cannot start a watchdog for the programs: {0}")]
    Watchdog(std::io::Error),
    /// The rows' iterator failed.
    #[error(transparent)]
    Input(BoxError),
    /// A closure panicked, or threads could not be started.
    #[error(transparent)]
    Flow(#[from] chunkmill_flow::Error),
}

impl Error {
    /// Whether the request itself was wrong, so that no call was made.
    pub fn is_usage(&self) -> bool {
        matches!(
            self,
            Self::UnknownColumn { .. }
                | Self::NoPlaceholder { .. }
                | Self::Invalid(_)
                | Self::Flow(chunkmill_flow::Error::Invalid(_))
        )
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) fn invalid<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(message.into()))
}
