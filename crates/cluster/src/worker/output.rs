//! The last step of a task before Ballista writes its rows to files.
//!
//! It is where the task is stopped. It also keeps the error of the steps below, so that any other error is known to
//! be the writer's own.

use std::fmt;
use std::future::ready;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use ballista_core::error::BallistaError;
use chunkmill_exec::compact;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, exec_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::wire::protocol::Plan;

#[derive(Clone, Debug)]
pub struct TaskOutputExec {
    input: Plan,
    stop: CancellationToken,
    first_error: Arc<Mutex<Option<DataFusionError>>>,
}

impl TaskOutputExec {
    pub fn new(input: Plan, stop: CancellationToken) -> Self {
        Self { input, stop, first_error: Arc::default() }
    }

    pub fn take_error(&self) -> Option<DataFusionError> {
        self.first_error.lock().take()
    }
}

impl DisplayAs for TaskOutputExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for TaskOutputExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { input: children.swap_remove(0), ..Arc::unwrap_or_clone(self) }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let Self { input, stop, first_error } = self.clone();
        let cancelled = || BallistaError::Cancelled.into_datafusion();
        let rows = stream::once(async move { input.execute(partition, context) }).try_flatten();
        // Views are written with all the text that they point into, however little of it they show.
        let rows = AssertUnwindSafe(rows.map(|batch| Ok(compact(&batch?)?))).catch_unwind();
        let rows =
            rows.map(|batch| batch.unwrap_or_else(|_| exec_err!("a worker panicked; its log says where")));
        // Rows that were cut short must not pass for all of them.
        let rows = rows.take_until(stop.clone().cancelled_owned());
        let end =
            stream::once(async move { stop.is_cancelled().then(|| Err(cancelled())) }).filter_map(ready);
        let rows = rows.chain(end).map_err(move |error| {
            first_error.lock().get_or_insert(error);
            cancelled()
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}
