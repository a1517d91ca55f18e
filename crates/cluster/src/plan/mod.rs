//! From the plan for one machine to the plan for a cluster.
//!
//! The client keeps the top of a plan, where all rows come together anyway. Each part below that becomes a
//! `remote` leaf, once its `scans` are cut into tasks and its `joins` are safe to run in parts.

mod codec;
mod joins;
mod remote;
mod scans;

use std::sync::Arc;

use chunkmill_table::remote::{Remote, Reporter};
pub(crate) use codec::Codec;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::window::{StandardWindowExpr, WindowExpr};
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::work_table::WorkTableExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, replace_children_if_necessary};
use remote::{Reading, RemoteExec};

use crate::client::Client;

pub(crate) type Plan = Arc<dyn ExecutionPlan>;

/// More partitions than threads even out the work, and give some to a worker that joins late.
const PARTITIONS_PER_THREAD: usize = 2;

pub(crate) struct Distributor(pub Arc<Client>);

impl Remote for Distributor {
    fn configure(&self, options: &mut ConfigOptions) {
        options.execution.target_partitions = self.0.slots() * PARTITIONS_PER_THREAD;
        // These let one step of a plan look into the memory of another.
        let optimizer = &mut options.optimizer;
        optimizer.enable_physical_uncorrelated_scalar_subquery = false;
        optimizer.enable_dynamic_filter_pushdown = false;
        optimizer.enable_join_dynamic_filter_pushdown = false;
        optimizer.enable_topk_dynamic_filter_pushdown = false;
        optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    }

    fn distribute(&self, plan: Plan, context: &Arc<TaskContext>, reporter: Reporter) -> Result<Plan> {
        Cut { client: &self.0, context, reporter }.at(plan, Reading::Gathered)
    }
}

struct Cut<'a> {
    client: &'a Arc<Client>,
    context: &'a Arc<TaskContext>,
    reporter: Reporter,
}

impl Cut<'_> {
    fn at(&self, plan: Plan, reading: Reading) -> Result<Plan> {
        if !plan.exists(|node| Ok(scans::file_scan(node).is_some()))? {
            return Ok(plan);
        }
        if !gathers(&plan) && !plan.exists(|node| Ok(needs_one_process(node)))? {
            let fitted = joins::pin(plan.clone(), self.context.session_config().target_partitions())?;
            match Codec::check(&fitted, self.context) {
                Ok(()) => {
                    return RemoteExec::plan(fitted, reading, self.client.clone(), self.reporter.clone());
                }
                Err(_) if plan.children().iter().any(|it| Codec::check(it, self.context).is_err()) => {}
                Err(cause) => {
                    let message = cause.find_root().message();
                    let cause = message.split(". Plan:").next().unwrap_or_default();
                    self.reporter.note(format!("{} runs here and not on the workers: {cause}", plan.name()));
                }
            }
        }
        let reading =
            if plan.is::<CoalescePartitionsExec>() { Reading::Gathered } else { Reading::ByPartition };
        let children = plan.children().into_iter().map(|child| self.at(child.clone(), reading));
        let children = children.collect::<Result<_>>()?;
        replace_children_if_necessary(plan, children)
    }
}

/// Whether `plan` is a chain of steps above the point where partitions become one.
fn gathers(plan: &Plan) -> bool {
    let is_single = |plan: &Plan| plan.output_partitioning().partition_count() == 1;
    plan.is::<CoalescePartitionsExec>()
        || plan.is::<SortPreservingMergeExec>()
        || matches!(plan.children()[..], [input] if is_single(plan) && (!is_single(input) || gathers(input)))
}

fn needs_one_process(node: &Plan) -> bool {
    let bounded = node.downcast_ref().map(BoundedWindowAggExec::window_expr);
    let windows = node.downcast_ref().map(WindowAggExec::window_expr).or(bounded).unwrap_or_default();
    node.is::<RecursiveQueryExec>()
        || node.is::<WorkTableExec>()
        || node.is::<AnalyzeExec>()
        || windows.iter().any(changes_on_the_wire)
        || loses_its_order(node)
}

/// Ballista forgets that shuffled rows are sorted, and takes out a merge that then seems to have no use.
fn loses_its_order(node: &Plan) -> bool {
    node.is::<SortPreservingMergeExec>() && node.fetch().is_none()
        || node.is::<RepartitionExec>() && node.output_ordering().is_some()
}

/// DataFusion's encoding leaves these settings out without a word, and only its debug text shows them.
fn changes_on_the_wire(window: &Arc<dyn WindowExpr>) -> bool {
    let settings = format!("{window:?}");
    settings.contains("filter: Some(")
        || settings.contains("is_reversed: true")
        || settings.contains("ignore_nulls: true") && window.as_any().is::<StandardWindowExpr>()
}
