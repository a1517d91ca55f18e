//! Finds out whether a plan would mean the same on a worker, by encoding it, decoding it and comparing the two.
//!
//! DataFusion's encoding drops some settings without a word, and sends a function as its name alone. A plan that lost
//! either would run, and give another answer. So whatever cannot be shown to be equal counts as changed.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::AggregateUDF;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::{CastExpr, Column, DynamicFilterPhysicalExpr};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use datafusion::physical_plan::windows::WindowAggExec;

use super::codec::Codec;
use super::protocol::Plan;

type Expr = Arc<dyn PhysicalExpr>;

/// Why a plan must stay on the client.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("workers do not know this {0}()")]
    Function(String),
    #[error("it cannot be encoded")]
    Encoding,
    #[error("it would change on its way")]
    Change,
}

/// Checks `plan` against the functions of a `worker`.
pub fn check(plan: &Plan, worker: &TaskContext) -> Result<(), Obstacle> {
    let codec = Codec::default();
    match codec.encode(plan).and_then(|bytes| codec.decode(&bytes, worker)) {
        Ok(copy) if same_plan(plan, &copy).unwrap_or(false) => Ok(()),
        copy => Err(match unknown_function(plan, worker) {
            Some(name) => Obstacle::Function(name),
            None if copy.is_err() => Obstacle::Encoding,
            None => Obstacle::Change,
        }),
    }
}

/// A function of the top step that has another meaning on a worker, or none.
fn unknown_function(node: &Plan, worker: &TaskContext) -> Option<String> {
    let mut unknown = None;
    let mut find = |expr: &Expr| {
        unknown = (expr.downcast_ref().map(ScalarFunctionExpr::fun))
            .filter(|function| {
                worker.scalar_functions().get(function.name()).is_none_or(|it| **it != **function)
            })
            .map(|function| function.name().to_owned());
        Ok(if unknown.is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    node.apply_expressions(&mut |root| root.apply(&mut find)).ok()?;
    unknown
}

fn all_pairs<T>(ours: &[T], theirs: &[T], mut same: impl FnMut(&T, &T) -> bool) -> bool {
    ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| same(ours, theirs))
}

fn same_plan(ours: &Plan, theirs: &Plan) -> Result<bool> {
    let partitions = |plan: &Plan| plan.properties().partitioning.partition_count();
    let (ours, theirs, options) = (below_relabeling(ours), below_relabeling(theirs), Arc::default());
    Ok(ours.name() == theirs.name()
        && ours.fetch() == theirs.fetch()
        && partitions(ours) == partitions(theirs)
        && types(ours) == types(theirs)
        && expressions(ours, &options)? == expressions(theirs, &options)?
        && all_pairs(aggregates(ours), aggregates(theirs), |ours, theirs| same_aggregate(ours, theirs))
        && all_pairs(windows(ours), windows(theirs), |ours, theirs| same_window(&**ours, &**theirs))
        && all_pairs(&ours.children(), &theirs.children(), |ours, theirs| {
            same_plan(ours, theirs).unwrap_or(false)
        }))
}

/// A cast that attaches no metadata, which would not travel.
fn plain_cast(expr: &Expr) -> Option<&CastExpr> {
    expr.downcast_ref::<CastExpr>().filter(|cast| cast.target_metadata().is_none_or(HashMap::is_empty))
}

/// Skips projections that change only names and nullability. A union adds some whenever it is built, or decoded.
fn below_relabeling(plan: &Plan) -> &Plan {
    let Some(projection) = plan.downcast_ref::<ProjectionExec>() else { return plan };
    let is_own_column = |(index, ProjectionExpr { expr, .. }): (usize, &ProjectionExpr)| {
        let column = plain_cast(expr).map_or(expr, CastExpr::expr).downcast_ref::<Column>();
        column.is_some_and(|column| column.index() == index)
    };
    let input = projection.input();
    if types(input) == types(plan) && projection.expr().iter().enumerate().all(is_own_column) {
        below_relabeling(input)
    } else {
        plan
    }
}

fn types(plan: &Plan) -> Vec<DataType> {
    plan.schema().fields().iter().map(|field| field.data_type().clone()).collect()
}

/// The expressions of one step, without what has no bearing on its rows.
fn expressions(node: &Plan, options: &Arc<ConfigOptions>) -> Result<Vec<Expr>> {
    let normalize = |expr: Expr| {
        Ok(if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>() {
            // Each call holds its whole session's settings. Those that functions read travel with the job.
            let metadata = call.return_field(&Schema::empty())?.metadata().clone();
            let result = Arc::new(Field::new("", call.return_type().clone(), true).with_metadata(metadata));
            let (function, arguments) = (Arc::new(call.fun().clone()), call.args().to_vec());
            Transformed::yes(Arc::new(ScalarFunctionExpr::new(
                "",
                function,
                arguments,
                result,
                options.clone(),
            )) as _)
        } else if let Some(cast) = plain_cast(&expr) {
            // Its copy is not told whether the result can be null, and finds that out from its input.
            let options = Some(cast.cast_options().clone());
            Transformed::yes(
                Arc::new(CastExpr::new(cast.expr().clone(), cast.cast_type().clone(), options)) as _
            )
        } else {
            Transformed::no(expr)
        })
    };
    let mut all = Vec::new();
    node.apply_expressions(&mut |root| {
        // These only save work, and each is equal to itself alone.
        if !root.is::<DynamicFilterPhysicalExpr>() {
            all.push(root.clone().transform_up(normalize).data()?);
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(all)
}

fn aggregates(node: &Plan) -> &[Arc<AggregateFunctionExpr>] {
    node.downcast_ref().map(AggregateExec::aggr_expr).unwrap_or_default()
}

fn same_aggregate(ours: &AggregateFunctionExpr, theirs: &AggregateFunctionExpr) -> bool {
    // The planner tells some that their input is sorted, which only saves them work.
    let unsorted = |function: &AggregateUDF| {
        function.clone().with_beneficial_ordering(false).ok().flatten().unwrap_or_else(|| function.clone())
    };
    let settings = |it: &AggregateFunctionExpr| {
        let order: Vec<_> = it.order_bys().iter().map(|key| key.options).collect();
        (unsorted(it.fun()), it.is_distinct(), it.ignore_nulls(), it.is_reversed(), order)
    };
    settings(ours) == settings(theirs)
}

fn windows(node: &Plan) -> &[Arc<dyn WindowExpr>] {
    node.downcast_ref().map(WindowAggExec::window_expr).unwrap_or_default()
}

/// All else about a window is in its operands.
fn same_window(ours: &dyn WindowExpr, theirs: &dyn WindowExpr) -> bool {
    let order = |window: &dyn WindowExpr| window.order_by().iter().map(|key| key.options).collect::<Vec<_>>();
    order(ours) == order(theirs)
}

/// No query can make these plans at will.
#[cfg(test)]
mod tests {
    use datafusion::arrow::compute::CastOptions;
    use datafusion::common::ScalarValue;
    use datafusion::logical_expr::{
        ColumnarValue, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
    };
    use datafusion::physical_expr::expressions::BinaryExpr;
    use datafusion::physical_plan::empty::EmptyExec;
    use datafusion::prelude::SessionContext;

    use super::*;

    #[derive(Debug, PartialEq, Eq, Hash)]
    struct Constant(&'static str, i64, Signature);

    impl ScalarUDFImpl for Constant {
        fn name(&self) -> &str {
            self.0
        }

        fn signature(&self) -> &Signature {
            &self.2
        }

        fn return_type(&self, _: &[DataType]) -> Result<DataType> {
            Ok(DataType::Int64)
        }

        fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
            Ok(ScalarValue::from(self.1).into())
        }
    }

    fn constant(name: &'static str, state: i64) -> ScalarUDF {
        Constant(name, state, Signature::any(1, Volatility::Immutable)).into()
    }

    fn schema() -> Schema {
        Schema::new(vec![Field::new("a", DataType::Int64, true)])
    }

    fn column() -> Expr {
        Arc::new(Column::new("a", 0))
    }

    /// On a worker that knows `known`, with the state 1.
    fn check_projection(expr: impl PhysicalExpr + 'static) -> Result<(), Obstacle> {
        let worker = SessionContext::new();
        worker.register_udf(constant("known", 1));
        let (columns, input) = ([(Arc::new(expr) as Expr, "b".to_owned())], EmptyExec::new(schema().into()));
        let plan: Plan = Arc::new(ProjectionExec::try_new(columns, Arc::new(input)).unwrap());
        check(&plan, &worker.task_ctx())
    }

    #[test]
    fn a_function_travels_only_if_the_worker_has_it_with_the_same_state() {
        let call = |name, state| {
            let function = Arc::new(constant(name, state));
            ScalarFunctionExpr::try_new(function, vec![column()], &schema(), Arc::default()).unwrap()
        };
        assert_eq!(check_projection(call("known", 1)), Ok(()));
        assert_eq!(check_projection(call("known", 2)), Err(Obstacle::Function("known".into())));
        assert_eq!(check_projection(call("other", 1)), Err(Obstacle::Function("other".into())));
    }

    #[test]
    fn a_setting_that_the_encoding_drops_is_noticed() {
        let sum = || BinaryExpr::new(column(), Operator::Plus, column());
        assert_eq!(check_projection(sum()), Ok(()));
        assert_eq!(check_projection(sum().with_fail_on_overflow(true)), Err(Obstacle::Change));

        let cast = |options| CastExpr::new(column(), DataType::Int8, options);
        assert_eq!(check_projection(cast(None)), Ok(()));
        let gives_null = CastOptions { safe: true, ..CastOptions::default() };
        assert_eq!(check_projection(cast(Some(gives_null))), Err(Obstacle::Change));
    }
}
