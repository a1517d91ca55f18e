//! What can go wrong with running a plan.

use std::error::Error as StdError;

use datafusion::common::DataFusionError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A setting is wrong, whatever the data.
    #[error("{0}")]
    Usage(String),
    #[error("interrupted")]
    Interrupted,
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

/// The error of type `T` among the causes of `error`.
pub fn cause<T: StdError + 'static>(error: &DataFusionError) -> Option<&T> {
    let first: &(dyn StdError + 'static) = error;
    std::iter::successors(Some(first), |&error| error.source()).find_map(|error| error.downcast_ref())
}
