//! From the plan for one machine to the plan for a cluster.
//!
//! The client keeps the top of a plan, where all rows come together anyway. Each part below that becomes a
//! `remote` leaf, once its `scans` are cut into tasks and its `joins` are safe to run in parts.

mod joins;
mod remote;
mod scans;

use std::path::PathBuf;
use std::sync::Arc;

use chunkmill_python::CallExec;
use chunkmill_table::remote::{Engine, Remote, Reporter};
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::work_table::WorkTableExec;
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};
use remote::{Delivery, RemoteExec};

use crate::client::connection::Client;
use crate::wire::protocol::Plan;
use crate::wire::round_trip;

/// More partitions than threads even out the work, and give some to a worker that joins late.
const PARTITIONS_PER_THREAD: usize = 2;

pub struct Distributor(pub Arc<Client>);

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
        // Not this session's functions: one that was made for this query may have the name of a worker's.
        let worker = Engine::new(Some(1), None, PathBuf::new(), 1)?;
        let worker = TaskContext::from(worker.state()).with_session_config(context.session_config().clone());
        Cut { client: &self.0, worker, reporter }.at(plan, Delivery::Gathered)
    }
}

struct Cut<'a> {
    client: &'a Arc<Client>,
    /// Has a worker's functions, and the query's settings.
    worker: TaskContext,
    reporter: Reporter,
}

impl Cut<'_> {
    fn at(&self, plan: Plan, delivery: Delivery) -> Result<Plan> {
        if !plan.exists(|node| Ok(scans::file_scan(node).is_some() || node.is::<CallExec>()))? {
            return Ok(plan);
        }
        if !gathers(&plan) && !plan.exists(|node| Ok(needs_one_process(node)))? {
            let fitted = joins::pin(plan.clone(), self.worker.session_config().target_partitions())?;
            match round_trip::check(&fitted, &self.worker) {
                Ok(()) => {
                    return RemoteExec::plan(fitted, delivery, self.client.clone(), self.reporter.clone());
                }
                // Only the lowest step that must stay is worth a note.
                Err(_) if fitted.children().iter().any(|it| round_trip::check(it, &self.worker).is_err()) => {
                }
                Err(obstacle) => {
                    self.reporter
                        .note(format!("{} runs here and not on the workers: {obstacle}", plan.name()));
                }
            }
        }
        let delivery =
            if plan.is::<CoalescePartitionsExec>() { Delivery::Gathered } else { Delivery::ByPartition };
        let children = plan.children().into_iter().map(|child| self.at(child.clone(), delivery));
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
    node.is::<RecursiveQueryExec>()
        || node.is::<WorkTableExec>()
        || node.is::<AnalyzeExec>()
        || loses_its_order(node)
}

/// Ballista forgets that shuffled rows are sorted, and takes out a merge that then seems to have no use.
fn loses_its_order(node: &Plan) -> bool {
    node.is::<SortPreservingMergeExec>() && node.fetch().is_none()
        || node.is::<RepartitionExec>() && node.output_ordering().is_some()
}
