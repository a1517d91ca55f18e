//! Every aggregate gives the same for the same rows: alone, as a group that was split, or as a frame.

use std::sync::Arc;

use chunkmill_functions::{
    AggregateCall, Arguments, Bound, Calls, Class, ColumnId, Exclude, Expr, Frame, Modifiers, Over, Result,
    SortKey, Units, WindowCall, aggregate, catalogue, window,
};
use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringViewArray,
};
use datafusion::arrow::compute::{concat_batches, filter_record_batch};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::{Expr as Lowered, LogicalPlan, LogicalPlanBuilder, Window, col};
use datafusion::physical_plan::collect;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::{SessionConfig, SessionContext};

const PLACE: usize = 0;
const GROUP: usize = 1;
const WHOLE: usize = 2;
const FLOAT: usize = 3;
const FLAG: usize = 4;
const WORD: usize = 5;

fn table(rows: i64) -> RecordBatch {
    let mut random = fastrand::Rng::with_seed(1);
    let mut numbers =
        || (0..rows).map(|_| (random.u8(..5) > 0).then(|| random.i64(1..30))).collect::<Vec<_>>();
    let columns: [ArrayRef; 6] = [
        Arc::new(Int64Array::from_iter_values(0..rows)),
        Arc::new(Int64Array::from_iter_values((0..rows).map(|row| row % 3))),
        Arc::new(Int64Array::from(numbers())),
        Arc::new(numbers().iter().map(|it| it.map(|it| it as f64 / 8.0)).collect::<Float64Array>()),
        Arc::new(numbers().iter().map(|it| it.map(|it| it > 2)).collect::<BooleanArray>()),
        Arc::new(
            (0..rows).map(|row| Some(format!("a word of length {}", row % 7))).collect::<StringViewArray>(),
        ),
    ];
    RecordBatch::try_from_iter(columns.into_iter().enumerate().map(|(id, values)| (format!("c{id}"), values)))
        .unwrap()
}

fn column(id: usize) -> Expr {
    Expr::column(ColumnId(id), table(0).column(id).data_type().clone())
}

fn named(id: ColumnId) -> Result<Lowered> {
    Ok(col(format!("c{}", id.0)))
}

/// The calls, as DataFusion plans them.
#[derive(Default)]
struct Planned(Vec<Lowered>);

impl Planned {
    fn add(&mut self, call: Result<Lowered>, data_type: DataType) -> Expr {
        let id = 100 + self.0.len();
        self.0.push(call.unwrap().alias(format!("c{id}")));
        Expr::column(ColumnId(id), data_type)
    }
}

impl Calls for Planned {
    fn aggregate(&mut self, call: AggregateCall) -> Expr {
        self.add(call.lower(&named), call.data_type)
    }

    fn window(&mut self, call: WindowCall) -> Expr {
        self.add(call.lower(&named), call.data_type)
    }

    fn ordinal(&mut self) -> Option<Expr> {
        Some(column(PLACE))
    }
}

type Call = (&'static str, Vec<Expr>, Modifiers);

/// Each aggregate that has one right answer: as it is, with `DISTINCT`, and with `FILTER`.
fn every_aggregate() -> Vec<Call> {
    let functions = catalogue().filter(|it| it.class == Class::Aggregate && it.name != "reservoir_sample");
    let calls = functions.flat_map(|function| {
        let constant = match function.name {
            "ridge_regression" => Some(0),
            name if name.contains("weighted_quantile") => Some(2),
            name => (name.contains("quantile") || name.starts_with("ewm_")).then_some(1),
        };
        let parameters = function.signatures[0].parameters().enumerate();
        let args = parameters.map(|(place, parameter)| match parameter {
            _ if Some(place) == constant => Expr::literal(0.3),
            "float..." => column(PLACE),
            "integer" => Expr::literal(2_i64),
            "text?" => Expr::quoted("|"),
            "text" => column(WORD),
            "boolean" => column(FLAG),
            "float" | "any" => column([FLOAT, WHOLE][place % 2]),
            _ => column(WHOLE),
        });
        let args: Vec<_> = args.collect();
        let order = if function.name.contains("json") { [0, args.len() - 1].to_vec() } else { vec![0] };
        let order = order.into_iter().map(|place| SortKey::ascending(args[place].clone())).collect();
        let distinct = Modifiers { distinct: true, order, ..Modifiers::default() };
        let filtered = Modifiers { filter: Some(column(FLAG)), ..Modifiers::default() };
        [Modifiers::default(), distinct, filtered].map(|modifiers| (function.name, args.clone(), modifiers))
    });
    calls.collect()
}

/// The rows of `finish`, a plan over `rows` in small batches, in the order of its first output.
async fn run(
    rows: &RecordBatch,
    outputs: &[Expr],
    finish: impl FnOnce(LogicalPlanBuilder) -> LogicalPlan,
) -> Vec<Vec<ScalarValue>> {
    let mut parts = vec![Vec::new(); 3];
    for (number, start) in (0..rows.num_rows()).step_by(16).enumerate() {
        parts[number % 3].push(rows.slice(start, 16.min(rows.num_rows() - start)));
    }
    let source = provider_as_source(Arc::new(MemTable::try_new(rows.schema(), parts).unwrap()));
    let plan = LogicalPlanBuilder::from(finish(LogicalPlanBuilder::scan("t", source, None).unwrap()));
    let outputs =
        outputs.iter().enumerate().map(|(place, it)| it.lower(&named).unwrap().alias(format!("o{place}")));
    let plan = plan.project(outputs).unwrap().sort_by([col("o0")]).unwrap().build().unwrap();
    let context =
        SessionContext::new_with_config(SessionConfig::new().with_target_partitions(2).with_batch_size(50));
    let plan = DefaultPhysicalPlanner::default().create_physical_plan(&plan, &context.state()).await.unwrap();
    let rows = concat_batches(&plan.schema(), &collect(plan, context.task_ctx()).await.unwrap()).unwrap();
    let row =
        |row| rows.columns()[1..].iter().map(|it| ScalarValue::try_from_array(it, row).unwrap()).collect();
    (0..rows.num_rows()).map(row).collect()
}

async fn grouped(rows: &RecordBatch, calls: &[Call], key: Option<usize>) -> Vec<Vec<ScalarValue>> {
    let mut planned = Planned::default();
    let results = calls.iter().cloned().map(|(name, args, modifiers)| {
        aggregate(name, Arguments::of(args), modifiers, &mut planned).unwrap()
    });
    let outputs: Vec<_> = [key.map_or(Expr::literal(0_i64), column)].into_iter().chain(results).collect();
    let keys = key.map(|key| named(ColumnId(key)).unwrap());
    run(rows, &outputs, |scan| scan.aggregate(keys, planned.0).unwrap().build().unwrap()).await
}

/// Equal, but for the rounding of floats at any depth.
fn is_close(found: &ScalarValue, expected: &ScalarValue) -> bool {
    let are_close = |a: &ArrayRef, b: &ArrayRef| {
        let at = |values: &ArrayRef, row| ScalarValue::try_from_array(values, row).unwrap();
        a.len() == b.len() && (0..a.len()).all(|row| is_close(&at(a, row), &at(b, row)))
    };
    match (found, expected) {
        _ if found.is_null() || expected.is_null() || found == expected => found == expected,
        (ScalarValue::Float64(Some(a)), ScalarValue::Float64(Some(b))) => {
            (a - b).abs() <= 1e-9 * b.abs().max(1.0) || (a.is_nan() && b.is_nan())
        }
        (ScalarValue::List(a), ScalarValue::List(b)) => are_close(&a.value(0), &b.value(0)),
        (ScalarValue::Struct(a), ScalarValue::Struct(b)) => {
            a.columns().iter().zip(b.columns()).all(|(a, b)| are_close(a, b))
        }
        _ => false,
    }
}

/// Checks `found` against the aggregates of the rows for which `counts` holds.
async fn check(found: &[ScalarValue], rows: &RecordBatch, calls: &[Call], counts: impl Fn(i64) -> bool) {
    let chosen = (0..rows.num_rows() as i64).map(|row| Some(counts(row))).collect();
    let expected = grouped(&filter_record_batch(rows, &chosen).unwrap(), calls, None).await.remove(0);
    for ((found, expected), (name, _, modifiers)) in found.iter().zip(&expected).zip(calls) {
        assert!(is_close(found, expected), "{name} gave {found:?}, not {expected:?}, with {modifiers:?}");
    }
}

async fn check_frames(rows: i64, calls: &[Call], reach: [Option<i64>; 2], exclude: Exclude) {
    let table = table(rows);
    let bound = |ahead: i64| match ahead {
        ..0 => Bound::Preceding(Expr::literal(-ahead)),
        0 => Bound::CurrentRow,
        1.. => Bound::Following(Expr::literal(ahead)),
    };
    let (start, end) = (
        reach[0].map_or(Bound::UnboundedPreceding, bound),
        reach[1].map_or(Bound::UnboundedFollowing, bound),
    );
    let frame = Some(Frame { units: Units::Rows, start, end, exclude });
    let over = Over { partition: Vec::new(), order: vec![SortKey::ascending(column(PLACE))], frame };
    let mut planned = Planned::default();
    let results = calls.iter().cloned().map(|(name, args, modifiers)| {
        window(name, Arguments::of(args), modifiers, over.clone(), &mut planned).unwrap()
    });
    let outputs: Vec<_> = [column(PLACE)].into_iter().chain(results).collect();
    let found = run(&table, &outputs, |scan| {
        LogicalPlan::Window(Window::try_new(planned.0, Arc::new(scan.build().unwrap())).unwrap())
    });
    let found = found.await;
    for row in [0, rows / 2, rows - 1] {
        let is_within =
            |other: i64| (reach[0].unwrap_or(-rows)..=reach[1].unwrap_or(rows)).contains(&(other - row));
        let counts = |other| is_within(other) && (exclude == Exclude::NoOthers || other != row);
        check(&found[row as usize], &table, calls, counts).await;
    }
}

#[tokio::test]
async fn a_group_gives_what_its_rows_give_alone() {
    let (rows, calls) = (table(150), every_aggregate());
    let groups = grouped(&rows, &calls, Some(GROUP)).await;
    assert_eq!(groups.len(), 3);
    for (group, found) in (0..).zip(groups) {
        check(&found, &rows, &calls, |row| row % 3 == group).await;
    }
}

#[tokio::test]
async fn a_frame_gives_what_its_rows_give_alone() {
    let calls = every_aggregate();
    for reach in [[None, Some(0)], [Some(-5), Some(-1)], [Some(2), Some(6)]] {
        check_frames(30, &calls, reach, Exclude::NoOthers).await;
    }
    check_frames(70, &calls, [None, None], Exclude::CurrentRow).await;
}

#[tokio::test]
async fn a_wide_frame_is_put_together_in_the_order_of_its_rows() {
    let calls = ["bit_xor", "any_value", "sum"].map(|name| (name, vec![column(WHOLE)], Modifiers::default()));
    check_frames(2300, &calls, [Some(-2200), Some(1100)], Exclude::CurrentRow).await;
}
