//! What `chunkmill-cluster` needs to run this crate's plans elsewhere. Nothing here is promised to other callers.

mod engine;
mod fault;
mod scan;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub use chunkmill_source::ParquetScan;
use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
pub use engine::Engine;
pub use fault::{pack_error, unpack_error};
pub(crate) use scan::for_workers;
pub use scan::{TextParts, bytes_to_read};

pub use crate::table::broadcast::portable_rows;
use chunkmill_exec::Watch;

/// The stack of a thread that handles plans.
pub const STACK_BYTES: usize = crate::session::STACK_BYTES;

/// Other processes that run a session's plans.
pub trait Remote: Send + Sync {
    /// Adjusts the planner.
    fn configure(&self, options: &mut ConfigOptions);

    /// A plan with the same rows, which hands out as much of the work as it can.
    fn distribute(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        context: &Arc<TaskContext>,
        reporter: Reporter,
    ) -> Result<Arc<dyn ExecutionPlan>>;
}

/// Tells a session's user how a query is going.
#[derive(Clone, Debug)]
pub struct Reporter(pub(crate) Watch);

impl Reporter {
    /// Says something that is no error, once.
    pub fn note(&self, note: String) {
        self.0.note(note);
    }

    /// Adds to the bytes read.
    pub fn advance(&self, bytes: u64) {
        self.0.counter().fetch_add(bytes, Relaxed);
    }
}
