//! What can be wrong with a query, besides what DataFusion finds.

use datafusion::common::DataFusionError;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The request is wrong, whatever the data.
    #[error("{0}")]
    Usage(String),
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}
