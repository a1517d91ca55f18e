//! Loaders, and the step of a plan that runs one on each row of its input.

use std::collections::HashMap;
use std::fmt::{self, Debug};
use std::sync::{Arc, LazyLock};

use chunkmill_flow::{BoxError, channel_load};
use datafusion::arrow::array::{AsArray, LargeBinaryBuilder, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::{RecordBatchReceiverStreamBuilder, RecordBatchStreamAdapter};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties};
use futures::TryStreamExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::Sender;

use super::protocol::Plan;

const BATCH_BYTES: usize = 1 << 20;
const BATCH_ITEMS: usize = 8192;

type Load<P, I, T> = fn(&P, I, &chunkmill_flow::Sender<T>) -> Result<(), BoxError>;

/// A function that workers know by name. Given the parameters `P` and one input `I`, it sends items `T`.
///
/// All three travel as JSON. A loader may be run again on the same input, if a worker is lost; its items arrive
/// once all the same.
pub struct Loader<P, I, T> {
    pub(crate) name: &'static str,
    load: Load<P, I, T>,
}

impl<P, I, T> Loader<P, I, T> {
    /// Names a function. Workers learn of it through [`Options::loader`](crate::Options::loader).
    pub const fn new(
        name: &'static str,
        load: fn(&P, I, &chunkmill_flow::Sender<T>) -> Result<(), BoxError>,
    ) -> Self {
        Self { name, load }
    }
}

impl<P, I, T> Clone for Loader<P, I, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P, I, T> Copy for Loader<P, I, T> {}

impl<P, I, T> fmt::Debug for Loader<P, I, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Loader").field(&self.name).finish()
    }
}

/// One column of JSON, for inputs and for items.
pub static ITEMS: LazyLock<SchemaRef> =
    LazyLock::new(|| Arc::new(Schema::new(vec![Field::new("json", DataType::LargeBinary, false)])));

/// What travels once for each task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub loader: String,
    pub parameters: String,
}

type Rows = Sender<Result<RecordBatch>>;
type Run = Arc<dyn Fn(&str, &RecordBatch, &Rows) -> Result<(), BoxError> + Send + Sync>;

/// The loaders that a worker knows, with their types behind JSON.
#[derive(Clone, Default)]
pub struct Loaders(HashMap<&'static str, Run>);

impl Loaders {
    pub fn add<P, I, T>(&mut self, Loader { name, load }: Loader<P, I, T>)
    where
        P: DeserializeOwned + Send + Sync + 'static,
        I: DeserializeOwned + Debug + Send + 'static,
        T: Serialize + Send + 'static,
    {
        let run = move |parameters: &str, inputs: &RecordBatch, rows: &Rows| {
            let parameters: P = serde_json::from_str(parameters)?;
            let inputs =
                inputs.column(0).as_binary::<i64>().iter().flatten().map(serde_json::from_slice::<I>);
            let (inputs, listening) = (inputs.collect::<Result<Vec<I>, _>>()?, rows.clone());
            // A loader that sends nothing would not learn from its channel that the task is over.
            let inputs = inputs.into_iter().take_while(move |_| !listening.is_closed());
            let items = channel_load(inputs, move |input, channel| load(&parameters, input, channel));
            send(items.loaders(1), rows)
        };
        self.0.insert(name, Arc::new(run));
    }
}

fn send<T: Serialize>(
    items: impl Iterator<Item = chunkmill_flow::Result<T>>,
    rows: &Rows,
) -> Result<(), BoxError> {
    let (mut items, mut column) = (items.peekable(), LargeBinaryBuilder::new());
    while let Some(item) = items.next().filter(|_| !rows.is_closed()) {
        column.append_value(serde_json::to_vec(&item?)?);
        let is_full =
            column.values_slice().len() >= BATCH_BYTES || column.offsets_slice().len() > BATCH_ITEMS;
        if is_full || items.peek().is_none() {
            rows.blocking_send(Ok(RecordBatch::try_new(ITEMS.clone(), vec![Arc::new(column.finish())])?))?;
        }
    }
    Ok(())
}

/// Its rows have the form and the partitions of its input's.
#[derive(Debug)]
pub struct LoadExec {
    input: Plan,
    pub call: Call,
}

impl LoadExec {
    pub fn above(input: Plan, call: Call) -> Plan {
        Arc::new(Self { input, call })
    }
}

impl DisplayAs for LoadExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "LoadExec: {}", self.call.loader)
    }
}

impl ExecutionPlan for LoadExec {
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
        Ok(Self::above(children.swap_remove(0), self.call.clone()))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        // As an error of input and output, it is reported with the worker's name.
        let failed = |cause: BoxError| DataFusionError::IoError(std::io::Error::other(cause.to_string()));
        let Call { loader, parameters } = self.call.clone();
        let loaders = context.session_config().get_extension::<Loaders>();
        let run = loaders.and_then(|all| all.0.get(loader.as_str()).cloned());
        let run =
            run.ok_or_else(|| failed(format!("there is no loader named '{loader}' in its program").into()))?;
        let parameters = Arc::new(parameters);
        let load = move |inputs: RecordBatch| {
            let mut items = RecordBatchReceiverStreamBuilder::new(ITEMS.clone(), 2);
            let (run, parameters, rows) = (run.clone(), parameters.clone(), items.tx());
            items.spawn_blocking(move || run(&parameters, &inputs, &rows).map_err(failed));
            items.build()
        };
        let items = self.input.execute(partition, context)?.map_ok(load).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(ITEMS.clone(), items)))
    }
}
