use std::io;
use std::path::{Path, PathBuf};

use arrow::error::ArrowError;
use parquet::errors::ParquetError;

use super::Format;

/// Why output could not be written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OutputError {
    /// The reader of a pipe went away, as `head` does. Commands end quietly on this.
    #[error("the output was closed by its reader")]
    ClosedPipe,
    /// The destination refused the bytes.
    #[error("cannot write {}: {cause}", path.as_deref().unwrap_or(Path::new("the output")).display())]
    Io {
        /// The destination, if it has a name.
        path: Option<PathBuf>,
        /// What the system said.
        cause: io::Error,
    },
    /// No format has this name.
    #[error("unknown format '{0}'; choose one of {names}", names = Format::NAMES.join(", "))]
    UnknownFormat(String),
    /// The file's extension names no format.
    #[error("cannot tell the format of {} from its name", .0.display())]
    UnknownExtension(PathBuf),
    /// Parquet inside gzip or zstd, which nothing reads.
    #[error("{}: Parquet is compressed inside already; end the name with .parquet", .0.display())]
    WrappedParquet(PathBuf),
    /// An option does not suit the format.
    #[error("{0}")]
    InvalidOption(String),
    /// Parquet or compressed bytes were bound for a terminal.
    #[error("binary output is not written to a terminal")]
    BinaryToTerminal,
    /// The `lines` format was given this many columns.
    #[error("the lines format writes one column, but the result has {0}")]
    LinesNeedOneColumn(usize),
    /// A file or a folder of shards was bound for an `s3://` address.
    #[error("cannot write {}: only a store can go to object storage", .0.display())]
    ObjectStorage(PathBuf),
    /// A side output, such as a file of rejects, names a file or store that the query reads.
    #[error("{} would be written over the input {input}", output.display())]
    LandsOnInput {
        /// As it was given.
        output: PathBuf,
        /// The input's name.
        input: String,
    },
    /// A value or type that the format cannot hold.
    #[error("cannot encode the output: {0}")]
    Encode(String),
    /// The writer was used again after it had returned an error.
    #[error("the output is incomplete because an earlier write failed")]
    Abandoned,
}

impl OutputError {
    /// Whether the reader of a pipe went away.
    pub fn is_closed_pipe(&self) -> bool {
        matches!(self, Self::ClosedPipe)
    }

    /// Whether the request itself was wrong, whatever the data.
    pub fn is_usage(&self) -> bool {
        matches!(
            self,
            Self::UnknownFormat(_)
                | Self::UnknownExtension(_)
                | Self::WrappedParquet(_)
                | Self::InvalidOption(_)
                | Self::LandsOnInput { .. }
                | Self::BinaryToTerminal
                | Self::LinesNeedOneColumn(_)
        )
    }

    pub(crate) fn at(self, destination: &Path) -> Self {
        match self {
            Self::Io { path: None, cause } => Self::Io { path: Some(destination.to_owned()), cause },
            other => other,
        }
    }
}

impl From<io::Error> for OutputError {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::Io { path: None, cause },
        }
    }
}

impl From<ArrowError> for OutputError {
    fn from(error: ArrowError) -> Self {
        Self::Encode(error.to_string())
    }
}

impl From<ParquetError> for OutputError {
    fn from(error: ParquetError) -> Self {
        match error {
            ParquetError::External(cause) => match cause.downcast::<io::Error>() {
                Ok(cause) => Self::from(*cause),
                Err(other) => Self::Encode(other.to_string()),
            },
            other => Self::Encode(other.to_string()),
        }
    }
}
