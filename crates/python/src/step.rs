//! A function as a step of a plan, for a cluster's workers.
//!
//! Its rows are the replies as they are, since only the results will tell their own columns.

use std::fmt;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, LargeBinaryArray, RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::{RecordBatchReceiverStreamBuilder, RecordBatchStreamAdapter};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::StreamExt;

use crate::calls;
use crate::crew::{Crew, Host};
use crate::function::{Function, Reply};

type Plan = Arc<dyn ExecutionPlan>;

pub(crate) static REPLIES: LazyLock<SchemaRef> = LazyLock::new(|| {
    let columns =
        [("piece", DataType::UInt64), ("is_failure", DataType::Boolean), ("reply", DataType::LargeBinary)];
    Arc::new(Schema::new(columns.map(|(name, data_type)| Field::new(name, data_type, false)).to_vec()))
});

/// Calls a function on the one partition of its input, which is the piece with this number.
#[derive(Clone)]
pub struct CallExec {
    input: Plan,
    pub function: Arc<Function>,
    pub piece: u64,
    /// Set on a worker that may run Python.
    host: Option<Host>,
    properties: Arc<PlanProperties>,
}

fn external(error: serde_json::Error) -> DataFusionError {
    DataFusionError::External(error.into())
}

/// The piece that a row of a [`CallExec`] belongs to.
pub(crate) fn piece(batch: &RecordBatch, row: usize) -> usize {
    batch.column(0).as_primitive::<UInt64Type>().value(row) as usize
}

/// What the first row of `batch` says.
pub(crate) fn reply(batch: &RecordBatch) -> Result<Reply> {
    let bytes = batch.column(2).as_binary::<i64>().value(0);
    Ok(match batch.column(1).as_boolean().value(0) {
        true => Reply::Failed(serde_json::from_slice(bytes).map_err(external)?),
        false => Reply::Rows(bytes.to_vec()),
    })
}

fn row(piece: u64, reply: Reply) -> Result<RecordBatch> {
    let (is_failure, bytes) = match reply {
        Reply::Rows(bytes) => (false, bytes),
        Reply::Failed(failure) => (true, serde_json::to_vec(&failure).map_err(external)?),
    };
    let columns: [ArrayRef; 3] = [
        Arc::new(UInt64Array::from(vec![piece])),
        Arc::new(BooleanArray::from(vec![is_failure])),
        Arc::new(LargeBinaryArray::from_vec(vec![&bytes])),
    ];
    Ok(RecordBatch::try_new(REPLIES.clone(), columns.into())?)
}

impl CallExec {
    pub fn above(input: Plan, function: Arc<Function>, piece: u64, host: Option<Host>) -> Plan {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(REPLIES.clone()),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Arc::new(Self { input, function, piece, host, properties: Arc::new(properties) })
    }
}

/// The error on a worker that was not told to run Python. As one of input and output, it gets the worker's name.
pub(crate) fn not_allowed() -> DataFusionError {
    DataFusionError::IoError(std::io::Error::other(
        "it runs Python functions only if it is started with --allow-python",
    ))
}

impl fmt::Debug for CallExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "CallExec: {}", self.function.name)
    }
}

impl DisplayAs for CallExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

impl ExecutionPlan for CallExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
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
        Ok(Arc::new(Self { input: children.swap_remove(0), ..(*self).clone() }))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        /// Stops the calls when their rows are no longer wanted.
        struct Cancel(Host);

        impl Drop for Cancel {
            fn drop(&mut self) {
                self.0.watch.cancel();
            }
        }

        let host = self.host.clone().ok_or_else(not_allowed)?;
        let (host, piece) = (Host { watch: host.watch.nested(), ..host }, self.piece);
        let (crew, cancel) = (Crew::new(self.function.clone(), host.clone()), Cancel(host));
        let (mut input, runtime) = (self.input.execute(0, context)?, tokio::runtime::Handle::current());
        let mut output = RecordBatchReceiverStreamBuilder::new(REPLIES.clone(), 2);
        let rows = output.tx();
        output.spawn_blocking(move || {
            let mut batches =
                std::iter::from_fn(|| Some(runtime.block_on(input.next())?.map_err(Into::into)));
            let mut emit = |reply| {
                rows.blocking_send(row(piece, reply)).map_err(|_| chunkmill_table::Error::Interrupted)
            };
            Ok(calls::run(&crew, &mut batches, &mut emit)?)
        });
        let replies = output.build().inspect(move |_| _ = &cancel);
        Ok(Box::pin(RecordBatchStreamAdapter::new(REPLIES.clone(), replies)))
    }
}
