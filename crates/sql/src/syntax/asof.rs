//! `ASOF JOIN`: each left row meets the nearest right row at or before its time.
//!
//! Both tables are stacked and sorted by key and time, and a window carries the latest right row down to the left
//! rows after it. The sort spills and the window keeps one row, so neither table has to fit in memory.

use std::sync::Arc;

use datafusion::common::{DFSchema, Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    AggregateUDF, BinaryExpr, Expr, ExprFunctionExt, ExprSchemable, JoinType, LogicalPlan,
    LogicalPlanBuilder, Operator, WindowFrame, ident, lit,
};

use crate::functions::CarryForward;

/// Pairs of a left and a right expression.
pub(super) struct Condition {
    pub(super) keys: Vec<(Expr, Expr)>,
    pub(super) times: (Expr, Expr),
    /// How the left time must compare with the right.
    pub(super) operator: Operator,
}

const FORM: &str = "an ASOF JOIN takes equalities between the two tables and exactly one inequality, \
                    as in ON t.symbol = q.symbol AND t.time >= q.time";

pub(super) fn join_on(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    on: &Expr,
) -> Result<LogicalPlan> {
    let within = |expr: &Expr, side: &LogicalPlan| {
        expr.any_column_refs() && expr.column_refs().iter().all(|column| side.schema().has_column(column))
    };
    let (mut keys, mut inequality) = (Vec::new(), None);
    for term in split_conjunction(on) {
        let Expr::BinaryExpr(BinaryExpr { left: first, op, right: second }) = term else {
            return plan_err!("{FORM}");
        };
        let (pair, operator) = match (first.as_ref().clone(), second.as_ref().clone()) {
            (first, second) if within(&first, &left) && within(&second, &right) => {
                ((first, second), Some(*op))
            }
            (first, second) if within(&first, &right) && within(&second, &left) => {
                ((second, first), op.swap())
            }
            _ => return plan_err!("{FORM}"),
        };
        match operator {
            Some(Operator::Eq) => keys.push(pair),
            Some(operator @ (Operator::GtEq | Operator::Gt | Operator::LtEq | Operator::Lt))
                if inequality.is_none() =>
            {
                inequality = Some((pair, operator));
            }
            _ => return plan_err!("{FORM}"),
        }
    }
    let Some((times, operator)) = inequality else { return plan_err!("{FORM}") };
    join(left, right, kind, Condition { keys, times, operator })
}

const IS_RIGHT: &str = "asof_is_right";

pub(super) fn join(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    condition: Condition,
) -> Result<LogicalPlan> {
    let (left_schema, right_schema) = (Arc::clone(left.schema()), Arc::clone(right.schema()));
    let key = |index: usize| format!("asof_key_{index}");
    let cell = |side: &str, index: usize| format!("asof_{side}_{index}");

    // The time is the last key. A right row with a null among its keys matches nothing.
    let time = condition.keys.len();
    let (mut left_row, mut right_row) = (vec![lit(false).alias(IS_RIGHT)], vec![lit(true).alias(IS_RIGHT)]);
    let mut right = LogicalPlanBuilder::from(right);
    for (index, pair) in condition.keys.into_iter().chain([condition.times]).enumerate() {
        let (left_key, right_key) = in_common_type(pair, &left_schema, &right_schema)?;
        right = right.filter(right_key.clone().is_not_null())?;
        left_row.push(left_key.alias(key(index)));
        right_row.push(right_key.alias(key(index)));
    }
    for (side, schema) in [("left", &left_schema), ("right", &right_schema)] {
        for (index, (column, field)) in schema.columns().into_iter().zip(schema.fields()).enumerate() {
            let (own, other) = if side == "left" {
                (&mut left_row, &mut right_row)
            } else {
                (&mut right_row, &mut left_row)
            };
            own.push(Expr::Column(column).alias(cell(side, index)));
            other.push(lit(ScalarValue::try_new_null(field.data_type())?).alias(cell(side, index)));
        }
    }
    let stacked =
        LogicalPlanBuilder::from(left).project(left_row)?.union(right.project(right_row)?.build()?)?;

    // Left rows with no time come before every right row, and so stay unmatched.
    let ascending = matches!(condition.operator, Operator::GtEq | Operator::Gt);
    let equal_matches = matches!(condition.operator, Operator::GtEq | Operator::LtEq);
    let order = vec![ident(key(time)).sort(ascending, true), ident(IS_RIGHT).sort(!equal_matches, true)];
    let carry = |value: Expr, name: String| -> Result<Expr> {
        let call =
            WindowFunction::new(Arc::new(AggregateUDF::from(CarryForward)), vec![value, ident(IS_RIGHT)]);
        let window = Expr::from(call).partition_by((0..time).map(|index| ident(key(index))).collect());
        Ok(window.order_by(order.clone()).window_frame(WindowFrame::new(Some(true))).build()?.alias(name))
    };
    let carried = (0..right_schema.fields().len())
        .map(|index| carry(ident(cell("right", index)), cell("carried", index)));
    let mut carried = carried.collect::<Result<Vec<_>>>()?;
    let mut wanted = !ident(IS_RIGHT);
    if kind == JoinType::Inner {
        carried.push(carry(ident(IS_RIGHT), "asof_matched".to_owned())?);
        wanted = wanted.and(ident("asof_matched").is_not_null());
    }

    let columns =
        [("left", &left_schema), ("carried", &right_schema)].into_iter().flat_map(|(side, schema)| {
            let columns = schema.columns().into_iter().enumerate();
            columns.map(move |(index, column)| {
                ident(cell(side, index)).alias_qualified(column.relation, column.name)
            })
        });
    stacked.window(carried)?.filter(wanted)?.project(columns)?.build()
}

fn in_common_type(
    (left, right): (Expr, Expr),
    left_schema: &DFSchema,
    right_schema: &DFSchema,
) -> Result<(Expr, Expr)> {
    let (left_type, right_type) = (left.get_type(left_schema)?, right.get_type(right_schema)?);
    let common = comparison_coercion(&left_type, &right_type).ok_or_else(|| {
        plan_datafusion_err!("ASOF JOIN cannot compare {left} ({left_type}) with {right} ({right_type})")
    })?;
    Ok((left.cast_to(&common, left_schema)?, right.cast_to(&common, right_schema)?))
}
