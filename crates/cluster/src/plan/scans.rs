//! The scans of a plan: how much they read, and how their files are dealt to tasks.

use std::sync::Arc;

use chunkmill_table::store::WriteChunksExec;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::unnest::UnnestExec;

use crate::wire::protocol::Plan;

/// Long beside the cost of a task, and short beside a job: what a lost worker or a slow one costs.
const TASK_BYTES: u64 = 64 << 20;
/// The scheduler's work on a stage grows with the square of its tasks, so beyond this they get longer.
const MOST_TASKS: u64 = 4096;

pub(super) fn file_scan(plan: &Plan) -> Option<&FileScanConfig> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

pub(super) fn files(scan: &FileScanConfig) -> impl Iterator<Item = &PartitionedFile> {
    scan.file_groups.iter().flat_map(FileGroup::iter)
}

/// The bytes of text that `plan` reads, which is what a query's progress counts.
pub(super) fn text_bytes(plan: &Plan) -> u64 {
    let own = file_scan(plan).filter(|scan| scan.file_source.file_type() == "text");
    own.into_iter()
        .flat_map(files)
        .map(PartitionedFile::effective_size)
        .chain(plan.children().into_iter().map(text_bytes))
        .sum()
}

/// Whether the rows are the same however the files are dealt out. A plan may rely on a single partition being so.
fn is_free(scan: &FileScanConfig) -> bool {
    scan.file_groups.len() > 1
        && !scan.preserve_order
        && scan.output_ordering.is_empty()
        && scan.output_partitioning.is_none()
}

/// The scan of a plan that takes each row by itself, so that it can be run on a few files at a time.
pub(super) fn of_pipeline(plan: &Plan) -> Option<&FileScanConfig> {
    let goes_row_by_row = plan.is::<ProjectionExec>()
        || plan.is::<FilterExec>()
        || plan.is::<UnnestExec>()
        || plan.is::<LocalLimitExec>()
        || plan.is::<CooperativeExec>();
    match plan.children()[..] {
        [input] if goes_row_by_row => of_pipeline(input),
        _ => file_scan(plan).filter(|scan| is_free(scan)),
    }
}

fn with_groups(scan: &FileScanConfig, groups: &[Vec<PartitionedFile>]) -> Plan {
    let groups = groups.iter().cloned().map(FileGroup::new).collect();
    DataSourceExec::from_data_source(
        FileScanConfigBuilder::from(scan.clone()).with_file_groups(groups).build(),
    )
}

/// A pipeline that reads other files.
pub(super) fn reading(pipeline: Plan, groups: &[Vec<PartitionedFile>]) -> Result<Plan> {
    let replace = |node: Plan| match file_scan(&node) {
        Some(scan) => Ok(Transformed::yes(with_groups(scan, groups))),
        None => Ok(Transformed::no(node)),
    };
    pipeline.transform_up(replace).data()
}

/// Cuts long scans into more tasks than the planner has partitions, unless each would then make a file or a sorted
/// run of its own.
pub(super) fn cut(plan: Plan, slots: usize, is_fixed: bool) -> Result<Plan> {
    if let Some(scan) = file_scan(&plan).filter(|scan| is_free(scan) && !is_fixed) {
        let total: u64 = files(scan).map(PartitionedFile::effective_size).sum();
        let tasks = total.div_ceil(TASK_BYTES).min(MOST_TASKS).next_multiple_of(slots as u64);
        if tasks > scan.file_groups.len() as u64 {
            let (mut groups, mut before) = (vec![Vec::new(); tasks as usize], 0);
            for file in files(scan) {
                let task = (u128::from(before) * u128::from(tasks) / u128::from(total + 1)) as usize;
                groups[task].push(file.clone());
                before += file.effective_size();
            }
            groups.retain(|group| !group.is_empty());
            if groups.len() > scan.file_groups.len() {
                return Ok(with_groups(scan, &groups));
            }
        }
    }
    // Ballista drops the limit of rows that are given in the plan itself.
    if let Some(limit) = plan.fetch().filter(|_| plan.is::<DataSourceExec>() && file_scan(&plan).is_none()) {
        return Ok(Arc::new(LocalLimitExec::new(plan, limit)));
    }
    let fixes = plan.is::<WriteChunksExec>() || plan.is::<SortExec>() && plan.fetch().is_none();
    let is_fixed = fixes || is_fixed && !plan.is::<RepartitionExec>();
    let children = plan.children().into_iter().map(|child| cut(child.clone(), slots, is_fixed));
    let children = children.collect::<Result<_>>()?;
    replace_children_if_necessary(plan, children)
}
