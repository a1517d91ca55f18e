//! What a query lends to its sources.

use std::path::PathBuf;
use std::sync::Arc;

use chunkmill_exec::{Budget, Scratch, Watch};
use datafusion::execution::SessionState;
use tokio::runtime::Handle;

use crate::decode::Allowance;
use crate::read::Rejects;

/// What the tables of one attempt share.
pub struct ScanContext<'a> {
    pub budget: Budget,
    pub scratch: &'a Scratch,
    pub runtime: &'a Handle,
    pub state: &'a SessionState,
    pub watch: &'a Watch,
    /// The files that are written beside the result, and so must not be read.
    pub side_outputs: &'a [PathBuf],
    /// Whether the query goes on past bad records.
    pub keeps_going: bool,
    /// Where the scans list those records.
    pub rejects: Option<&'a Arc<Rejects>>,
}

impl ScanContext<'_> {
    pub(crate) fn allowance(&self) -> Arc<Allowance> {
        let pool = &self.state.runtime_env().memory_pool;
        Allowance::new(self.budget.decoder_bytes(), self.budget.threads, pool, self.scratch)
    }
}
