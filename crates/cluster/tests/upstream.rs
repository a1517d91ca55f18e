//! The faults and limits of DataFusion and Ballista that chunkmill works round, shown on the stock libraries.
//!
//! Each test asserts that one is still there. When an upgrade makes it fail, delete the test and the workaround that
//! its comment names.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ballista_scheduler::physical_optimizer::join_selection::JoinSelection;
use ballista_scheduler::planner::{DefaultDistributedPlanner, DistributedPlanner};
use ballista_scheduler::state::task_builder::restrict_plan_to_partitions;
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::datasource::MemTable;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryPool, MemoryReservation, UnboundedMemoryPool,
};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SpillFile, TempFileFactory};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, col, lit};
use datafusion::physical_expr::{LexOrdering, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::filter_pushdown::FilterDescription;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::spill::spill_pool;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, Partitioning, SpillManager, collect, displayable,
};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_proto::bytes::{physical_plan_from_bytes, physical_plan_to_bytes};
use futures::TryStreamExt;

type Plan = Arc<dyn ExecutionPlan>;

const ROWS: i64 = 1000;
const TEXT_BYTES: usize = 100;

/// The `number`th run of rows, with an integer `n` and a long text `s`.
fn batch(number: i64) -> RecordBatch {
    let numbers = number * ROWS..(number + 1) * ROWS;
    let texts = StringViewArray::from_iter_values(numbers.clone().map(|n| format!("{n:0TEXT_BYTES$}")));
    let columns: [(_, ArrayRef); 2] =
        [("n", Arc::new(Int64Array::from_iter_values(numbers))), ("s", Arc::new(texts))];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn rows(batches: i64) -> Plan {
    MemorySourceConfig::try_new_exec(&[(0..batches).map(batch).collect()], batch(0).schema(), None).unwrap()
}

/// A session of one partition, whose table `t` has 50 batches.
fn session_with(pool: Arc<dyn MemoryPool>) -> SessionContext {
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc().unwrap();
    let config = SessionConfig::new().with_target_partitions(1).with_batch_size(ROWS as usize);
    let session = SessionContext::new_with_config_rt(config, runtime);
    let table = MemTable::try_new(batch(0).schema(), vec![(0..50).map(batch).collect()]).unwrap();
    session.register_table("t", Arc::new(table)).unwrap();
    session
}

fn session() -> SessionContext {
    session_with(Arc::new(UnboundedMemoryPool::default()))
}

async fn plan(session: &SessionContext, sql: &str) -> Plan {
    session.sql(sql).await.unwrap().create_physical_plan().await.unwrap()
}

async fn run(session: &SessionContext, sql: &str) -> Result<Vec<RecordBatch>> {
    session.sql(sql).await?.collect().await
}

fn shown(plan: &Plan) -> String {
    displayable(&**plan).indent(false).to_string()
}

async fn aggregate(sql: &str) -> AggregateExec {
    let mut found = None;
    let visit = |node: &Plan| {
        found = node.downcast_ref::<AggregateExec>().cloned().or(found.take());
        Ok(TreeNodeRecursion::Continue)
    };
    plan(&session(), sql).await.apply(visit).unwrap();
    found.unwrap()
}

// Operators and memory

/// `exec/src/group/distinct.rs`
#[tokio::test]
async fn distinct_texts_are_counted_in_a_table_for_each_group() {
    let groups = aggregate("SELECT n, count(DISTINCT s), min(s), avg(n) FROM t GROUP BY n").await;
    let count = &groups.aggr_expr()[0];
    assert!(count.is_distinct() && !count.groups_accumulator_supported());
}

/// `exec/src/exchange.rs`
#[tokio::test]
async fn an_exchange_gathers_batches_by_their_rows_whatever_they_weigh() {
    let heavy: ArrayRef = Arc::new(StringViewArray::from_iter_values(["x".repeat(4 << 20)]));
    let heavy = RecordBatch::try_from_iter([("s", heavy)]).unwrap();
    let input = MemorySourceConfig::try_new_exec(&[vec![heavy.clone(); 16]], heavy.schema(), None).unwrap();
    let exchange = RepartitionExec::try_new(input, Partitioning::RoundRobinBatch(2)).unwrap();
    let batches = collect(Arc::new(exchange), session().task_ctx()).await.unwrap();
    assert_eq!(batches.iter().map(RecordBatch::num_rows).collect::<Vec<_>>(), [8, 8]);
}

/// Lists its consumers.
#[derive(Debug, Default)]
struct Spy {
    names: Mutex<Vec<String>>,
}

impl std::fmt::Display for Spy {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

impl MemoryPool for Spy {
    fn name(&self) -> &str {
        "spy"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.names.lock().unwrap().push(consumer.name().to_owned());
    }

    fn grow(&self, _: &MemoryReservation, _: usize) {}

    fn shrink(&self, _: &MemoryReservation, _: usize) {}

    fn try_grow(&self, _: &MemoryReservation, _: usize) -> Result<()> {
        Ok(())
    }

    fn reserved(&self) -> usize {
        0
    }
}

/// `exec/src/error.rs` tells operators apart by these names. If this fails, follow the new ones.
#[tokio::test]
async fn a_pool_knows_its_consumers_by_these_names() {
    for (sql, name) in [
        ("SELECT median(n) FROM t", "Aggregate"),
        (
            "WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r WHERE n < 3) SELECT * FROM r",
            "Recursive",
        ),
    ] {
        let spy = Arc::new(Spy::default());
        run(&session_with(spy.clone()), sql).await.unwrap();
        assert!(spy.names.lock().unwrap().iter().any(|it| it.starts_with(name)), "{sql}: {spy:?}");
    }
}

/// Does what a second thread would, while the first is making its file.
#[derive(Default)]
struct Overtaking(Mutex<Option<spill_pool::SpillPoolWriter>>);

impl TempFileFactory for Overtaking {
    fn create_temp_file(&self, description: &str) -> Result<Arc<dyn SpillFile>> {
        let second = self.0.lock().unwrap().take();
        second.map(|second| second.push_batch(&batch(1))).transpose()?;
        RuntimeEnv::default().disk_manager.create_tmp_file(description)
    }
}

/// `max_spill_file_size_bytes` in `exec/src/setup.rs`
#[tokio::test]
async fn an_exchange_that_two_threads_spill_into_waits_for_rows_that_it_has() {
    for (file_bytes, is_stuck) in [(usize::MAX, true), (1, false)] {
        let files = Arc::new(Overtaking::default());
        let disk = DiskManagerBuilder::default().with_temp_file_factory(files.clone());
        let runtime = RuntimeEnvBuilder::new().with_disk_manager_builder(disk).build_arc().unwrap();
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        let spills = Arc::new(SpillManager::new(runtime, metrics, batch(0).schema()));
        let (writer, mut reader) = spill_pool::mpsc_channel(file_bytes, spills);
        *files.0.lock().unwrap() = Some(writer.clone());
        writer.push_batch(&batch(0)).unwrap();
        reader.try_next().await.unwrap().unwrap();
        let patience = Duration::from_secs(if is_stuck { 1 } else { 120 });
        assert_eq!(tokio::time::timeout(patience, reader.try_next()).await.is_err(), is_stuck);
    }
}

// Plans on the wire

fn sent(plan: &Plan, session: &SessionContext) -> Plan {
    physical_plan_from_bytes(&physical_plan_to_bytes(plan.clone()).unwrap(), &session.task_ctx()).unwrap()
}

/// `cluster/src/wire/round_trip.rs`, and checked arithmetic as functions in `sql`
#[tokio::test]
async fn arithmetic_loses_its_check_for_overflow_on_the_wire() {
    let (session, input) = (session(), rows(1));
    let (n, most) =
        (col("n", &input.schema()).unwrap(), datafusion::physical_expr::expressions::lit(i64::MAX));
    let sum: Arc<dyn PhysicalExpr> =
        Arc::new(BinaryExpr::new(n, Operator::Plus, most).with_fail_on_overflow(true));
    let here: Plan = Arc::new(ProjectionExec::try_new([(sum, "sum".to_owned())], input).unwrap());
    assert!(collect(sent(&here, &session), session.task_ctx()).await.is_ok());
    assert!(collect(here, session.task_ctx()).await.is_err());
}

// Ballista's scheduler

/// `cut` in `cluster/src/plan/scans.rs`
#[test]
fn a_task_loses_the_limit_of_rows_that_are_in_the_plan() {
    let limited = rows(1).with_fetch(Some(1)).unwrap();
    assert_eq!(restrict_plan_to_partitions(limited, &[0]).unwrap().fetch(), None);
}

/// `loses_its_order` in `cluster/src/plan/mod.rs`
#[test]
fn shuffled_rows_are_no_longer_known_to_be_sorted() {
    let n = col("n", &batch(0).schema()).unwrap();
    let input =
        MemorySourceConfig::try_new_exec(&[vec![batch(0)], vec![batch(1)]], batch(0).schema(), None).unwrap();
    let order = LexOrdering::new([PhysicalSortExpr::new_default(n.clone())]).unwrap();
    let sorted = Arc::new(SortExec::new(order, input).with_preserve_partitioning(true));
    let exchange = RepartitionExec::try_new(sorted, Partitioning::Hash(vec![n], 2)).unwrap();
    let exchange: Plan = Arc::new(exchange.with_preserve_order());
    assert!(exchange.output_ordering().is_some());
    let (job, options) = ("job".to_owned().into(), SessionConfig::new());
    let mut planner = DefaultDistributedPlanner::new();
    let stages = planner.plan_query_stages(&job, exchange, options.options()).unwrap();
    assert!(stages.last().unwrap().children()[0].output_ordering().is_none());
}

/// `cluster/src/wire/pinned_join.rs`
#[test]
fn the_scheduler_swaps_the_sides_of_a_join_whatever_order_was_planned() {
    let n = col("n", &batch(0).schema()).unwrap();
    let (on, mode, nulls) =
        (vec![(n.clone(), n)], PartitionMode::Partitioned, NullEquality::NullEqualsNothing);
    let join = HashJoinExec::try_new(rows(50), rows(1), on, None, &JoinType::Left, None, mode, nulls, false);
    let chosen =
        JoinSelection::new().optimize(Arc::new(join.unwrap()), SessionConfig::new().options()).unwrap();
    assert!(shown(&chosen).contains("join_type=Right"), "{}", shown(&chosen));
}

/// `functions/src/opaque.rs`
#[test]
fn a_constant_is_taken_for_one_above_an_outer_join_too() {
    let n = col("n", &batch(0).schema()).unwrap();
    let is_five = Arc::new(BinaryExpr::new(n.clone(), Operator::Eq, lit(5_i64)));
    let padded = Arc::new(FilterExec::try_new(is_five, rows(1)).unwrap());
    let (on, mode, nulls) =
        (vec![(n.clone(), n)], PartitionMode::Partitioned, NullEquality::NullEqualsNothing);
    let join = HashJoinExec::try_new(rows(2), padded, on, None, &JoinType::Left, None, mode, nulls, false);
    let join: Plan = Arc::new(join.unwrap());
    assert!(!join.equivalence_properties().constants().is_empty());
}

/// `filters_to_scans` in `exec/src/rules.rs`
#[tokio::test]
async fn a_filter_doubles_at_each_projection_that_it_is_pushed_through() {
    let steps = (0..6).fold("t".to_owned(), |below, _| format!("(SELECT n * n AS n FROM {below})"));
    let plan = shown(&plan(&session(), &format!("SELECT n FROM {steps} WHERE n > 5")).await);
    let filter = plan.lines().find(|line| line.contains("FilterExec")).unwrap();
    assert!(filter.matches('*').count() + plan.matches("__common_expr").count() > 6, "{plan}");
}

/// `exec/src/routing.rs`
#[test]
fn a_pushed_filter_finds_its_column_by_name() {
    let twice = ["n", "n"].map(|name| (col(name, &batch(0).schema()).unwrap(), name.to_owned()));
    let input: Plan = Arc::new(ProjectionExec::try_new(twice, rows(1)).unwrap());
    let second: Arc<dyn PhysicalExpr> = Arc::new(Column::new("n", 1));
    let pushed = FilterDescription::from_children(vec![second], &[&input]).unwrap().parent_filters();
    assert_eq!(pushed[0][0].predicate.to_string(), "n@0");
}
