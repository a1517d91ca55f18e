//! How a command ends when it does not succeed.

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

use chunkmill::table::output::OutputError;
use chunkmill::{scan, table};

use super::{hints, progress};

#[derive(Debug)]
pub enum Failure {
    /// The work failed, or part of it did.
    Failed(String),
    /// The command line is wrong, whatever the data.
    Usage(String),
    Interrupted,
    /// The reader of our output has all that it wants.
    ClosedPipe,
}

impl Failure {
    pub fn failed(cause: impl Display) -> Self {
        Self::Failed(cause.to_string())
    }

    pub fn usage(cause: impl Display) -> Self {
        Self::Usage(cause.to_string())
    }

    pub fn report(self) -> ExitCode {
        if let Self::Failed(message) | Self::Usage(message) = &self {
            progress::say(&format!("error: {message}"));
        }
        ExitCode::from(match self {
            Self::ClosedPipe => 0,
            Self::Failed(_) => 1,
            Self::Usage(_) => 2,
            Self::Interrupted => super::interrupt::EXIT_CODE,
        })
    }
}

impl From<table::Error> for Failure {
    fn from(error: table::Error) -> Self {
        #[cfg(feature = "cluster")]
        if let Some(error) = error.downcast_ref() {
            return super::cluster::failure(error);
        }
        let message = hints::explain(&error);
        match error {
            table::Error::Interrupted => Self::Interrupted,
            table::Error::Read(error @ scan::Error::Sheet { .. }) => {
                Self::Failed(format!("{error}; choose one with --sheet"))
            }
            table::Error::Read(error @ scan::Error::Memory { .. }) => {
                Self::Failed(format!("{error}; raise --memory-limit"))
            }
            error if error.is_closed_pipe() => Self::ClosedPipe,
            error if error.is_usage() => Self::Usage(message),
            _ => Self::Failed(message),
        }
    }
}

impl From<OutputError> for Failure {
    fn from(error: OutputError) -> Self {
        table::Error::from(error).into()
    }
}

impl From<scan::Error> for Failure {
    fn from(error: scan::Error) -> Self {
        table::Error::from(error).into()
    }
}

/// For writing to standard output.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        OutputError::from(error).into()
    }
}
