//! What `chunkmill-python` needs to run functions on a query's rows. Nothing here is promised to other callers.

use std::path::PathBuf;
use std::sync::Arc;

pub use chunkmill_exec::{Budget, Watch};
use chunkmill_scan::WHOLE_FILE;
pub use chunkmill_source::{Location, Locator, conform};
pub use chunkmill_sql::External;
use datafusion::arrow::array::RecordBatch;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::logical_expr::{LogicalPlan, SkipType};
use datafusion::physical_plan::ExecutionPlan;

use crate::load::Origin;
use crate::query::{Attempt, Settling};
pub use crate::query::{Produced, Producer};
use crate::{Batches, Query, Result, Session};

type Plan = Arc<dyn ExecutionPlan>;

/// What a session lends to the processes that work for it.
pub struct Resources {
    /// Its threads and memory.
    pub budget: Budget,
    /// A pool within its limit.
    pub memory: Arc<dyn MemoryPool>,
    /// The cancellation and notes of its current work.
    pub watch: Watch,
    /// Where it spills.
    pub scratch: PathBuf,
    /// Whether its plans run on a cluster.
    pub is_remote: bool,
}

impl Resources {
    /// Those of `session`.
    pub fn of(session: &Session) -> Self {
        let settings = &session.0;
        Self {
            budget: settings.budget,
            memory: settings.memory.pool(None),
            watch: session.handle().watch,
            scratch: settings.scratch.0.clone(),
            is_remote: settings.remote.is_some(),
        }
    }
}

/// The rows in order and at once, with no row twice. A later batch may have wider types than an earlier one, unless
/// the caller `reads_all`, for whom the files are first read through.
///
/// `on_locator` is given a way back to the files, if the rows are those of one source as they are.
pub fn stream(query: &Query, reads_all: bool, on_locator: impl Fn(Locator) + Send + 'static) -> Batches {
    Batches::start(&query.clone().in_order(), move |query, sink| {
        query.in_phases(None, |phases| {
            phases.set_settling(if reads_all { Settling::UnlessLimited } else { Settling::IfUnordered });
            let mut given = 0;
            phases.run(None, |attempt| {
                if let ([source], true) = (attempt.sources, is_of_every_row(&attempt.plan)) {
                    let cuts = (0..source.inputs().len()).map(|position| (position, WHOLE_FILE));
                    on_locator(Locator::new(source.content.clone(), cuts.collect()));
                }
                let (rows, mut repeated) = (attempt.execute(attempt.physical(&attempt.plan)?), given);
                sink.begin(rows.schema.clone())?;
                rows.for_each(|batch| {
                    let skipped = repeated.min(batch.num_rows());
                    let new = batch.slice(skipped, batch.num_rows() - skipped);
                    (repeated, given) = (repeated - skipped, given + new.num_rows());
                    if new.num_rows() > 0 {
                        sink.write(new)?;
                    }
                    Ok(())
                })
            })
        })
    })
}

/// Whether the plan's rows are the first of its scan.
fn is_of_every_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::TableScan(scan) => scan.filters.is_empty(),
        LogicalPlan::Projection(projection) => is_of_every_row(&projection.input),
        LogicalPlan::Limit(limit) => {
            matches!(limit.get_skip_type(), Ok(SkipType::Literal(0))) && is_of_every_row(&limit.input)
        }
        _ => false,
    }
}

/// Runs plans of the caller's own making, on the cluster if the session has one.
pub struct Runner<'a>(&'a Attempt<'a>);

impl Runner<'_> {
    /// How many plans to run at once.
    pub fn partitions(&self) -> usize {
        self.0.state.config().target_partitions()
    }

    /// Plans of one partition whose rows, one after the other, are the query's, if those are all of some files.
    pub fn pieces(&self) -> Result<Vec<(Plan, Locator)>> {
        let (Origin::Files(files), [source]) = (Origin::of(self.0)?, self.0.sources) else {
            return Ok(Vec::new());
        };
        let groups = files.cut_in_order(1, self.partitions());
        let piece = |cuts: &Vec<_>| {
            Ok((files.read(self.0, cuts, groups.len())?, Locator::new(source.content.clone(), cuts.clone())))
        };
        groups.iter().map(piece).collect()
    }

    /// Runs a plan. The query is then never started again.
    pub fn run(&self, plan: Plan, mut visit: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        self.0.commit();
        Ok(self.0.execute(plan).for_each(|batch| Ok(visit(batch)?))?)
    }
}

/// Whether the query's rows are all those of some files.
pub fn is_of_files(query: &Query) -> Result<bool> {
    query.in_phases(None, |phases| {
        let plan = phases.plan(None)?;
        Ok(matches!(Origin::of_plan(&plan, phases.sources())?, Origin::Files(_)))
    })
}

/// Calls `work` once the types of the query's files are settled.
pub fn with_runner(query: &Query, mut work: impl FnMut(&Runner) -> Result<()>) -> Result<()> {
    query.in_phases(None, |phases| {
        phases.set_settling(Settling::UnlessLimited);
        phases.run(None, |attempt| Ok(work(&Runner(attempt))?))
    })
}
