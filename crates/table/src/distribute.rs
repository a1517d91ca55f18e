//! Where a session hands its plans to other processes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use chunkmill_exec::Watch;
use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;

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
