//! What can go wrong with a cluster.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitStatus;

use chunkmill_flow::BoxError;
use datafusion::common::DataFusionError;

/// The result of working with a cluster.
pub type Result<T, E = Error> = std::result::Result<T, E>;

const SERVE_FIRST: &str = "a program that uses local:N must first call Worker::serve_if_spawned";

/// Why a cluster could not be started or reached, or why work on it failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant and fields")]
pub enum Error {
    #[error("cannot find the address '{address}'; write it as HOST:PORT")]
    UnknownAddress { address: String },
    #[error("local:N takes 1 to {most} workers, not '{given}'")]
    WorkerCount { given: String, most: usize },
    #[error(
        "other machines must reach a worker of the cluster at {scheduler}, so it cannot listen on loopback"
    )]
    WorkerOnLoopback { scheduler: SocketAddr },
    #[error(
        "other machines could reach {address}, and a token this short can be guessed; \
         set CHUNKMILL_TOKEN to random text of 16 characters or more, as `openssl rand -hex 16` gives"
    )]
    ShortToken { address: SocketAddr },
    #[error("there is no home folder to keep a token in; set CHUNKMILL_TOKEN")]
    NoHome,
    #[error("cannot use the token file {}: {cause}; or set CHUNKMILL_TOKEN", path.display())]
    TokenFile { path: PathBuf, cause: io::Error },
    /// `file` is where our own token came from.
    #[error("{address} has another token{}", token_advice(file))]
    WrongToken { address: String, file: Option<PathBuf> },

    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
    #[error("cannot {action}: {cause}")]
    Setup { action: String, cause: BoxError },
    #[error("{SERVE_FIRST}")]
    NotServing,
    #[error("a worker ended as soon as it was started ({status})")]
    WorkerExited { status: ExitStatus },
    #[error("{joined} of {wanted} workers started; {SERVE_FIRST}")]
    StartTimeout { joined: usize, wanted: usize },

    #[error("the scheduler at {address} does not answer ({cause})")]
    Unreachable { address: String, cause: String },
    #[error("the scheduler at {address} refuses us: {reason}")]
    Refused { address: String, reason: String },
    #[error("the cluster at {address} has no workers")]
    NoWorkers { address: String },
    #[error("the connection to the cluster was closed")]
    Closed,

    #[error("worker {worker} cannot use {} for temporary files ({cause})", folder.display())]
    TmpDir { worker: String, folder: PathBuf, cause: String },
    #[error("this query cannot be cut into tasks")]
    NotDistributable,
    #[error("cannot fetch rows from worker {worker}: {cause}")]
    Fetch { worker: String, cause: BoxError },
    #[error("the scheduler has lost the job, or given it up")]
    JobLost,
    /// Ballista gave up the job, and says why only in words.
    #[error("the cluster failed: {message}")]
    JobFailed { message: String },
    #[error("cannot send a loader's parameters or input: {0}")]
    Encode(serde_json::Error),
    #[error("an item is not of the type expected here: {0}")]
    Decode(serde_json::Error),
    /// The work itself failed, or a limit is wrong.
    #[error(transparent)]
    Table(Box<chunkmill_table::Error>),
}

fn token_advice(file: &Option<PathBuf>) -> String {
    match file {
        Some(file) => format!(
            " than {}, which is used because CHUNKMILL_TOKEN is not set; \
             give every machine the same file, or the same variable",
            file.display()
        ),
        None => ", so CHUNKMILL_TOKEN is wrong there or here".to_owned(),
    }
}

impl Error {
    /// Whether a setting is wrong, whatever the state of the cluster.
    pub fn is_usage(&self) -> bool {
        match self {
            Self::UnknownAddress { .. }
            | Self::WorkerCount { .. }
            | Self::WorkerOnLoopback { .. }
            | Self::ShortToken { .. }
            | Self::NoHome
            | Self::NotServing
            | Self::Encode(_) => true,
            Self::Table(error) => error.is_usage(),
            _ => false,
        }
    }

    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action: action.into(), cause }
    }

    pub(crate) fn setup<E: Into<BoxError>>(action: impl Into<String>) -> impl FnOnce(E) -> Self {
        move |cause| Self::Setup { action: action.into(), cause: cause.into() }
    }
}

/// A query's caller finds ours in [`chunkmill_table::Error::Other`].
impl From<Error> for chunkmill_table::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Table(error) => *error,
            ours => Self::Other(Box::new(ours)),
        }
    }
}

impl From<chunkmill_table::Error> for Error {
    fn from(error: chunkmill_table::Error) -> Self {
        let error = match error {
            chunkmill_table::Error::Other(other) => match other.downcast() {
                Ok(ours) => return *ours,
                Err(other) => chunkmill_table::Error::Other(other),
            },
            error => error,
        };
        Self::Table(Box::new(error))
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        chunkmill_table::Error::from(error).into()
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        chunkmill_table::Error::from(error).into()
    }
}
