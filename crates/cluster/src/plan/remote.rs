//! The leaf of a client's plan that stands for work done by the cluster.

use std::fmt;
use std::sync::Arc;

use chunkmill_table::remote::Reporter;
use chunkmill_table::store::WriteChunksExec;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PhysicalExpr, PlanProperties, displayable,
};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::scans;
use crate::client::connection::Client;
use crate::client::job::{Job, Progress};
use crate::client::spool::Spool;
use crate::wire::protocol::Plan;

/// How the step above takes the rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Delivery {
    /// As one stream, in any order.
    Gathered,
    ByPartition,
}

#[derive(Clone)]
pub(super) struct RemoteExec {
    plan: Plan,
    delivery: Delivery,
    client: Arc<Client>,
    reporter: Reporter,
    properties: Arc<PlanProperties>,
    /// All partitions come from one job, which a recursive query reads again in each round.
    outcome: Arc<OnceCell<Result<Vec<Spool>, Arc<DataFusionError>>>>,
}

impl RemoteExec {
    pub fn plan(plan: Plan, delivery: Delivery, client: Arc<Client>, reporter: Reporter) -> Result<Plan> {
        let plan = scans::cut(plan, client.slots(), false)?;
        let mut properties = plan.properties().clone();
        if delivery == Delivery::Gathered {
            let (columns, one) =
                (EquivalenceProperties::new(plan.schema()), Partitioning::UnknownPartitioning(1));
            properties =
                PlanProperties::new(columns, one, properties.emission_type, properties.boundedness).into();
        }
        Ok(Arc::new(Self { plan, delivery, client, reporter, properties, outcome: Arc::default() }))
    }

    fn job(&self, plan: Plan, context: &Arc<TaskContext>) -> Job {
        let progress = Some(Progress::new(self.reporter.clone(), scans::text_bytes(&plan)));
        Job { plan, context: context.clone(), progress }
    }

    async fn rows(self, partition: usize, context: Arc<TaskContext>) -> Result<Vec<Spool>> {
        let run =
            || async { self.client.start(self.job(self.plan.clone(), &context)).await.map_err(Arc::new) };
        let all = self.outcome.get_or_init(run).await.as_ref()?;
        Ok(if self.delivery == Delivery::Gathered { all.clone() } else { vec![all[partition].clone()] })
    }
}

fn is_list_of_writers(plan: &Plan) -> bool {
    plan.is::<UnionExec>() && plan.children().iter().all(|child| child.is::<WriteChunksExec>())
}

impl fmt::Debug for RemoteExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for RemoteExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "RemoteExec: on the workers\n{}", displayable(&*self.plan).indent(false))
    }
}

impl ExecutionPlan for RemoteExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let this = self.clone();
        let is_gathered = self.delivery == Delivery::Gathered;
        let rows = match scans::of_pipeline(&self.plan).filter(|_| is_gathered) {
            // Chunks are reported wave by wave, so that a load that is killed can go on from them.
            None if is_gathered && is_list_of_writers(&self.plan) => {
                let writers: Vec<Plan> = self.plan.children().into_iter().cloned().collect();
                let wave =
                    move |writers: Vec<Vec<_>>| Ok(this.job(UnionExec::try_new(writers.concat())?, &context));
                self.client.waves(writers.into_iter(), wave)
            }
            Some(scan) => {
                let files: Vec<_> = scans::files(scan).cloned().collect();
                let bare = scans::reading(self.plan.clone(), &[])?;
                let wave = move |files: Vec<_>| Ok(this.job(scans::reading(bare.clone(), &files)?, &context));
                self.client.waves(files.into_iter(), wave)
            }
            None => stream::once(this.rows(partition, context)).map_ok(Spool::read_all).try_flatten().boxed(),
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}
