//! Windows over sorted rows.
//!
//! The rows go on a `tape`, which spills. A page of it is computed once the tape reaches as far as the `calls` must see,
//! and is forgotten once none of their `frames` can come back to it. So a partition may be larger than memory.

mod calls;
mod frames;
mod tape;

use std::fmt;
use std::sync::Arc;

use chunkmill_functions::Evaluation;
use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties, replace_children_if_necessary,
};
use futures::{StreamExt, TryStreamExt, stream};

use self::calls::Call;
use self::frames::{Layout, Runs, Sight};
use self::tape::Tape;
use crate::Operator;
use crate::batches::{Batches, Extension, batch_of};
use crate::turns::take_turns;
use crate::workspace::{Holding, Workspace};

type Plan = Arc<dyn ExecutionPlan>;

/// All its calls have the same keys and order.
#[derive(Debug)]
pub(crate) struct WindowExec {
    window: WindowAggExec,
    metrics: ExecutionPlanMetricsSet,
}

impl WindowExec {
    pub fn replacing(window: &WindowAggExec) -> Self {
        Self { window: window.clone(), metrics: ExecutionPlanMetricsSet::new() }
    }

    pub fn stock(&self) -> &WindowAggExec {
        &self.window
    }

    pub fn evaluations(&self) -> Result<Vec<Evaluation>> {
        let input = self.window.input().schema();
        self.window.window_expr().iter().map(|call| Evaluation::of(&call.expressions(), &input)).collect()
    }
}

impl DisplayAs for WindowExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        fn listed(items: impl Iterator<Item = impl ToString>) -> String {
            items.map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
        }
        let calls = self.window.window_expr();
        let (keys, order) = (listed(calls[0].partition_by().iter()), listed(calls[0].order_by().iter()));
        write!(
            f,
            "WindowExec: calls=[{}], partition=[{keys}], order=[{order}]",
            listed(calls.iter().map(|it| it.name()))
        )
    }
}

impl ExecutionPlan for WindowExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.window.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.window.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.window.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let node = replace_children_if_necessary(Arc::new(self.window.clone()), children)?;
        Ok(node.downcast_ref().map(Self::replacing).map_or(node, |window| Arc::new(window)))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let input = self.window.input().execute(partition, context.clone())?;
        let space = Workspace::new(Operator::Window, context, &self.metrics, partition);
        let mut columns = Extension::new(input.schema());
        let calls = self
            .evaluations()?
            .into_iter()
            .map(|it| Ok((Call::new(it, &mut columns)?, space.fixed_holding())));
        let calls = calls.collect::<Result<Vec<_>>>()?;
        let sight = calls.iter().fold(Sight::default(), |all, (call, _)| all.and(call.sight()));

        let first = &self.window.window_expr()[0];
        let keys = first.partition_by().iter().map(|key| columns.column(key)).collect::<Result<Vec<_>>>()?;
        let order = first.order_by().iter().filter(|_| sight.peers).map(|key| columns.column(&key.expr));
        let peers = keys.iter().copied().map(Ok).chain(order).collect::<Result<_>>()?;
        let starts = ["partition", "peers"].map(|name| Arc::new(Field::new(name, DataType::Boolean, false)));
        let stored = Arc::new(Schema::new([&columns.schema().fields()[..], &starts].concat()));
        let windows = Windows {
            input: Some(input.boxed()),
            columns,
            partitions: Runs::new(keys),
            peers: sight.peers.then(|| Runs::new(peers)),
            tape: Tape::new(stored, &space),
            next: 0,
            calls,
            sight,
            schema: self.schema(),
            space: space.clone(),
        };
        let batches =
            stream::try_unfold(windows, |mut own| async { Ok(own.next().await?.map(|it| (it, own))) });
        Ok(space.output(self.schema(), batches))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

struct Windows {
    /// It is dropped at its end, which frees the sort's memory.
    input: Option<Batches>,
    /// Those of the tape, but for two more that tell where partitions and peers begin.
    columns: Extension,
    partitions: Runs,
    peers: Option<Runs>,
    tape: Tape,
    /// The first row that has no results yet.
    next: u64,
    calls: Vec<(Call, Holding)>,
    sight: Sight,
    schema: SchemaRef,
    space: Workspace,
}

impl Windows {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let clock = self.space.clock();
        // The pages of a partition that has ended never wait, so this is where the query can be stopped.
        take_turns().await;
        loop {
            if self.tape.page_end(self.next).is_some_and(|end| self.sees_past(end)) {
                let _timer = clock.timer();
                return self.compute().map(Some);
            }
            let Some(input) = &mut self.input else { return Ok(None) };
            match input.try_next().await? {
                Some(batch) if batch.num_rows() == 0 => {}
                Some(batch) => (clock.timer(), self.store(&batch)?).1,
                None => self.input = None,
            }
        }
    }

    fn store(&mut self, batch: &RecordBatch) -> Result<()> {
        let (batch, first) = (self.columns.apply(batch)?, self.tape.end());
        let partitions = self.partitions.note(&batch, first)?;
        let peers =
            self.peers.as_mut().map_or_else(|| Ok(partitions.clone()), |peers| peers.note(&batch, first))?;
        let starts = [partitions, peers].map(|starts| Arc::new(BooleanArray::new(starts, None)) as ArrayRef);
        self.tape.push(batch_of(self.tape.schema(), [batch.columns(), &starts].concat(), batch.num_rows())?)
    }

    fn sees_past(&mut self, end: u64) -> bool {
        let Sight { rows, end_of_peers, end_of_partition, .. } = self.sight;
        let sees_peers =
            !end_of_peers || self.peers.as_mut().is_some_and(|peers| peers.end_after(end).is_some());
        self.input.is_none()
            || self.partitions.end_after(end).is_some()
            || !end_of_partition && sees_peers && self.tape.end() >= end + rows
    }

    fn compute(&mut self) -> Result<RecordBatch> {
        let (page, starts) = (self.tape.page(self.next)?, self.columns.schema().fields().len());
        let partitions = self.partitions.of(&page, starts, &self.tape);
        let peers =
            self.peers.as_mut().map(|peers| peers.of(&page, starts + 1, &self.tape)).unwrap_or_default();
        let layout = Layout { page, partitions, peers };
        let mut columns = layout.page.batch.columns()[..self.columns.input().fields().len()].to_vec();
        for (call, memory) in &mut self.calls {
            columns.push(call.evaluate(&layout, &self.tape, memory)?);
        }
        self.next = layout.page.rows.end;
        // No call looks back into an earlier partition.
        let partition = layout.partitions.last().map_or(0, |rows| rows.start);
        let oldest = self.calls.iter().map(|(call, _)| call.oldest(self.next)).min().unwrap_or(self.next);
        self.tape.forget_before(oldest.max(partition));
        batch_of(&self.schema, columns, layout.page.batch.num_rows())
    }
}
