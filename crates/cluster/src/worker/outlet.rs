//! The last step of a task before its rows are written: where it is stopped, and where its rows and errors are
//! made fit to travel.

use std::fmt;
use std::sync::Arc;

use ballista_core::error::BallistaError;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties};
use futures::{TryStreamExt, stream};
use tokio::sync::watch;

use super::task::for_the_client;
use crate::plan::Plan;

#[derive(Debug)]
pub(super) struct Outlet {
    input: Plan,
    stop: watch::Receiver<()>,
    worker: String,
}

impl Outlet {
    pub fn above(input: Plan, stop: watch::Receiver<()>, worker: String) -> Plan {
        Arc::new(Self { input, stop, worker })
    }
}

/// Views are written with all the text that they point into, however little of it they show.
fn compact(batch: RecordBatch) -> Result<RecordBatch> {
    let compact = |column: &ArrayRef| -> ArrayRef {
        match (column.as_string_view_opt(), column.as_binary_view_opt()) {
            (Some(text), _) if text.get_buffer_memory_size() > 32 * text.len() => Arc::new(text.gc()),
            (_, Some(bytes)) => Arc::new(bytes.gc()),
            _ => column.clone(),
        }
    };
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        batch.schema(),
        batch.columns().iter().map(compact).collect(),
        &rows,
    )?)
}

impl DisplayAs for Outlet {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Outlet {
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
        Ok(Self::above(children.swap_remove(0), self.stop.clone(), self.worker.clone()))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let worker = self.worker.clone();
        let input = self.input.execute(partition, context).map_err(|error| for_the_client(error, &worker))?;
        let rows = stream::try_unfold((input, self.stop.clone()), |(mut input, mut stop)| async {
            let batch = tokio::select! {
                biased;
                _ = stop.changed() => return Err(BallistaError::Cancelled.into_datafusion()),
                batch = input.try_next() => batch?,
            };
            Ok(batch.map(compact).transpose()?.map(|batch| (batch, (input, stop))))
        });
        let rows = rows.map_err(move |error| for_the_client(error, &worker));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}
