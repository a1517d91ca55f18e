//! Windows that need the whole of a partition, computed as each one ends. DataFusion would first collect them all.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::arrow::compute::{concat, concat_batches, partition};
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion::physical_plan::{
    ChildrenPropertiesMode, DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
    ReplaceChildrenOptions,
};
use futures::{TryStreamExt, stream};

use crate::compact::compact;
use crate::display::renamed;

#[derive(Debug)]
pub struct PartitionWindowExec(pub WindowAggExec);

impl DisplayAs for PartitionWindowExec {
    fn fmt_as(&self, style: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        renamed(self.name(), &self.0, style, f)
    }
}

impl ExecutionPlan for PartitionWindowExec {
    fn name(&self) -> &str {
        "PartitionWindowExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.0.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.0.apply_expressions(visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
        let node = Arc::new(self.0.clone()).replace_children(children, options)?;
        Ok(node.downcast_ref().cloned().map_or(node, |window| Arc::new(Self(window))))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let partitions = Partitions {
            input: Some(self.0.input().execute(partition, context.clone())?),
            keys: self.0.partition_by_sort_keys()?,
            window: self.0.clone(),
            held: Vec::new(),
            reservation: MemoryConsumer::new("Window").register(context.memory_pool()),
        };
        let batch_rows = context.session_config().batch_size();
        let results = stream::try_unfold(partitions, move |mut partitions| async move {
            let slices = partitions.next().await?.map(|all| {
                let starts = (0..all.num_rows()).step_by(batch_rows);
                stream::iter(
                    starts.map(move |start| Ok(all.slice(start, batch_rows.min(all.num_rows() - start)))),
                )
            });
            Result::<_>::Ok(slices.map(|slices| (slices, partitions)))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), results.try_flatten())))
    }
}

struct Partitions {
    window: WindowAggExec,
    keys: Vec<PhysicalSortExpr>,
    /// Sorted by the keys. It is dropped at its end, which frees the sort's memory.
    input: Option<SendableRecordBatchStream>,
    /// The rows of the partition that has not ended yet.
    held: Vec<RecordBatch>,
    reservation: MemoryReservation,
}

impl Partitions {
    /// The rows of the next partitions that end, with their results.
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        self.reservation.free();
        while let Some(input) = &mut self.input {
            let batch = match input.try_next().await? {
                Some(batch) if batch.num_rows() == 0 => continue,
                Some(batch) => compact(&batch)?,
                None => break,
            };
            // The batch's first row may begin a partition too, so it is compared with the row before.
            let before = self.held.last().unwrap_or(&batch);
            let before = before.slice(if self.held.is_empty() { 0 } else { before.num_rows() - 1 }, 1);
            if let [_, .., last] = self.starts(&[&before, &batch])?[..] {
                let (ended, begun) =
                    (batch.slice(0, last - 1), batch.slice(last - 1, batch.num_rows() + 1 - last));
                self.held.push(ended);
                let ended = std::mem::replace(&mut self.held, vec![begun]);
                return self.compute(ended).map(Some);
            }
            // Two batches count as in flight. Any more are paid for twice, since joining them copies them.
            if self.held.len() >= 2 {
                self.reservation.try_grow(2 * get_record_batch_memory_size(&batch))?;
            }
            self.held.push(batch);
        }
        self.input = None;
        let ended = std::mem::take(&mut self.held);
        (!ended.is_empty()).then(|| self.compute(ended)).transpose()
    }

    /// The first row of each partition in `batches`, counted through them.
    fn starts(&self, batches: &[&RecordBatch]) -> Result<Vec<usize>> {
        if self.keys.is_empty() {
            return Ok(vec![0]);
        }
        let keys = self.keys.iter().map(|key| {
            joined(batches.iter().map(|batch| key.expr.evaluate(batch)?.into_array(batch.num_rows())))
        });
        Ok(partition(&keys.collect::<Result<Vec<_>>>()?)?.ranges().iter().map(|range| range.start).collect())
    }

    fn compute(&self, batches: Vec<RecordBatch>) -> Result<RecordBatch> {
        let rows = concat_batches(&self.window.input().schema(), &batches)?;
        drop(batches);
        let edges = [self.starts(&[&rows])?, vec![rows.num_rows()]].concat();
        let mut columns = rows.columns().to_vec();
        for call in self.window.window_expr() {
            columns.push(joined(
                edges.windows(2).map(|edge| call.evaluate(&rows.slice(edge[0], edge[1] - edge[0]))),
            )?);
        }
        Ok(RecordBatch::try_new(self.window.schema(), columns)?)
    }
}

fn joined(parts: impl Iterator<Item = Result<ArrayRef>>) -> Result<ArrayRef> {
    let parts = parts.collect::<Result<Vec<_>>>()?;
    Ok(concat(&parts.iter().map(|part| part as &dyn Array).collect::<Vec<_>>())?)
}
