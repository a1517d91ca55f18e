//! Lowered expressions, as DataFusion runs them.

use std::sync::Arc;

use chunkmill_functions::{
    Arguments, ColumnId, Error, ErrorKind, Expr, Kind, call, cast, compare, scalar_udfs,
};
use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{Expr as Lowered, Operator, col};
use datafusion::physical_expr::create_physical_expr;

fn n() -> Expr {
    Expr::column(ColumnId(0), DataType::Int64)
}

fn against(value: Expr, operator: Operator, number: i64) -> Expr {
    compare(value, operator, Expr::literal(number)).unwrap()
}

/// `12 % n = 0`, which fails where `n` is 0.
fn divides_twelve() -> Expr {
    against(call("%", Arguments::of(vec![Expr::literal(12_i64), n()])).unwrap(), Operator::Eq, 0)
}

fn lower(expr: &Expr) -> Lowered {
    expr.lower(&|_| Ok(col("n"))).unwrap()
}

/// A condition's values where `n` is 0, 4, 5 and null.
fn run(condition: &Lowered) -> Result<Vec<Option<bool>>, Error> {
    let numbers: ArrayRef = Arc::new(Int64Array::from(vec![Some(0), Some(4), Some(5), None]));
    let batch = RecordBatch::try_from_iter([("n", numbers)])?;
    let schema = DFSchema::try_from(batch.schema())?;
    let physical = create_physical_expr(condition, &schema, &ExecutionProps::new(), &Default::default())?;
    Ok(physical.evaluate(&batch)?.into_array(4)?.as_boolean().iter().collect())
}

#[test]
fn a_term_that_can_fail_sees_only_undecided_rows() {
    assert_eq!(run(&lower(&divides_twelve())).unwrap_err().kind, ErrorKind::Value);
    let both = Expr::and([against(n(), Operator::NotEq, 0), divides_twelve()]);
    assert_eq!(run(&lower(&both)).unwrap(), [Some(false), Some(true), Some(false), None]);
    let either = Expr::or([against(n(), Operator::Eq, 0), divides_twelve()]);
    assert_eq!(run(&lower(&either)).unwrap(), [Some(true), Some(true), Some(false), None]);
}

#[test]
fn a_filter_keeps_its_safe_terms_as_they_are() {
    let safe = against(n(), Operator::Gt, 0);
    let terms = Expr::lower_filter(&[divides_twelve(), safe.clone()], &|_| Ok(col("n"))).unwrap();
    assert_eq!(terms[0], lower(&safe));
    assert_eq!(run(&terms[1]).unwrap(), [Some(false), Some(true), Some(false), Some(false)]);
}

#[test]
fn a_literal_takes_the_type_of_a_column_only_where_that_is_exact() {
    let narrow = Expr::column(ColumnId(0), DataType::Int16);
    assert_eq!(against(narrow.clone(), Operator::Lt, 5).args, [narrow.clone(), Expr::literal(5_i16)]);
    assert_eq!(against(narrow, Operator::Lt, 100_000).args[0].kind, Kind::Widen);
}

#[test]
fn casts_to_different_types_differ_but_are_both_the_kernel_that_a_worker_has() {
    let [tiny, small] = [DataType::Int8, DataType::Int16].map(|to| lower(&cast(n(), &to).unwrap()));
    assert_ne!(tiny, small);
    let Lowered::ScalarFunction(call) = tiny else { panic!("{tiny} is not a call") };
    assert!(scalar_udfs().contains(&call.func));
}
