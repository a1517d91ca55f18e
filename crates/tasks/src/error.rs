use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use crate::Report;

/// Any error of a kernel, a storage backend or an executor.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why an analysis could not start or did not finish.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The config is wrong.
    #[error("{}:{line}:{column}: {message}", path.display())]
    Config {
        /// The config file.
        path: PathBuf,
        /// The line, from 1.
        line: usize,
        /// The character in the line, from 1.
        column: usize,
        /// What is wrong there.
        message: String,
    },
    /// A setting that overrides the config is wrong.
    #[error("{setting}: {message}")]
    Override {
        /// As it was given.
        setting: String,
        /// What is wrong with it.
        message: String,
    },
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// Samples could not be read or sent.
    #[error("{name}: {message}")]
    Stream {
        /// The file or address.
        name: String,
        /// What went wrong.
        message: String,
    },
    /// A port beyond loopback would admit anyone.
    #[error(
        "other machines could reach {address}; list its senders in `allow`, or set CHUNKMILL_TOKEN \
         to the same random text of 16 characters or more here and for the sender"
    )]
    OpenPort {
        /// The port.
        address: SocketAddr,
    },
    /// A receiver did not admit this sender.
    #[error("{address} refuses this sender: {reason}")]
    Refused {
        /// The receiver.
        address: String,
        /// As the receiver gave it.
        reason: String,
    },
    /// Stored results are in the way, or are not what was asked for.
    #[error("{}: {message}", path.display())]
    Results {
        /// The folder or file.
        path: PathBuf,
        /// What is wrong with it.
        message: String,
    },
    /// The folder holds results, and the run is not one that [resumes](crate::Mode::Resume).
    #[error("{}: it holds results already", .0.display())]
    ResultsExist(PathBuf),
    /// The storage backend could not begin or finish the run.
    #[error("{0}")]
    Storage(BoxError),
    /// The run drained, but a task failed or the source broke. What was stored is kept.
    #[error("{}", .0.problem())]
    Incomplete(Box<Report>),
}

/// This crate's result.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error for a [`Source`](crate::Source) to return.
    pub fn stream(name: impl ToString, message: impl ToString) -> Self {
        Self::Stream { name: name.to_string(), message: message.to_string() }
    }

    /// The report, as an error if a task failed or the source broke.
    pub(crate) fn check(report: Report) -> Result<Report> {
        if report.has_errors() { Err(Self::Incomplete(Box::new(report))) } else { Ok(report) }
    }

    /// Whether the config is at fault.
    pub fn is_in_config(&self) -> bool {
        matches!(self, Self::Config { .. } | Self::Override { .. })
    }

    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }

    /// The built-in backends return this very type, which stays itself so that callers can match it.
    pub(crate) fn storage(error: BoxError) -> Self {
        error.downcast().map_or_else(Self::Storage, |own| *own)
    }

    pub(crate) fn results(path: &Path, message: impl ToString) -> Self {
        Self::Results { path: path.to_owned(), message: message.to_string() }
    }
}

/// Says that `name` is not a known `what`, and which known one is nearest if any is close.
pub(crate) fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 12;
    let known: Vec<&str> = known.into_iter().collect();
    if known.is_empty() {
        return format!("unknown {what} `{name}`; none is expected here");
    }
    let nearest = chunkmill_output::nearest(name, known.iter().copied());
    let is_listed = known.len() <= LISTED && (known.len() > 1 || nearest.is_none());
    let suggested = nearest.map(|nearest| format!("; did you mean `{nearest}`?")).unwrap_or_default();
    let listed = if is_listed { format!(" (one of: {})", known.join(", ")) } else { String::new() };
    format!("unknown {what} `{name}`{suggested}{listed}")
}

/// Runs `work`, turning a panic into its message.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        format!("panicked: {}", text.unwrap_or("no message"))
    })
}
