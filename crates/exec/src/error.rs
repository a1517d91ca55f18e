//! What can go wrong with running a plan.

use std::error::Error as StdError;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

use datafusion::common::DataFusionError;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the number of threads must be at least 1")]
    NoThreads,
    #[error("the memory limit must be at least {least_mb}MB")]
    LimitTooSmall { least_mb: u64 },
    #[error("{0} does not fit in memory")]
    OutOfMemory(Operator),
    #[error("cannot use {} for temporary files ({cause})", folder.display())]
    Scratch { folder: PathBuf, cause: Arc<io::Error> },
    #[error("cancelled")]
    Cancelled,
}

/// A step of a query that holds memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Operator {
    Join,
    Sort,
    Window,
    Aggregate,
    Recursion,
    /// The repartitioning of rows between threads.
    Exchange,
    Writer,
    /// A table that the caller wants held in memory.
    Broadcast,
    Other,
}

/// DataFusion tells a pool nothing of a consumer but its name. Ours, and its own, have these words in theirs.
const CONSUMERS: &[(&str, Operator)] = &[
    ("Join", Operator::Join),
    ("Sort", Operator::Sort),
    ("Window", Operator::Window),
    ("Recursive", Operator::Recursion),
    ("Aggregate", Operator::Aggregate),
    ("Repartition", Operator::Exchange),
    ("Writer", Operator::Writer),
];

impl Operator {
    pub(crate) fn of_consumer(name: &str) -> Self {
        CONSUMERS.iter().find(|(word, _)| name.contains(word)).map_or(Self::Other, |&(_, operator)| operator)
    }

    pub(crate) fn consumer(self) -> &'static str {
        CONSUMERS.iter().find(|(_, operator)| *operator == self).map_or("Query", |(word, _)| word)
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Join => "the join",
            Self::Sort => "the sort",
            Self::Window => "the window",
            Self::Aggregate => "the state of an aggregate",
            Self::Recursion => "the recursive query",
            Self::Exchange => "the exchange of rows between threads",
            Self::Writer => "the writer",
            Self::Broadcast => "the broadcast table",
            Self::Other => "the query",
        })
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

/// The error of type `T` among `error` and its causes.
pub fn cause<T: StdError + 'static>(error: &DataFusionError) -> Option<&T> {
    let first: &(dyn StdError + 'static) = error;
    // The `source` of an I/O error skips the error that it wraps.
    let causes = std::iter::successors(Some(first), |&error| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    });
    causes.into_iter().find_map(|error| error.downcast_ref())
}
