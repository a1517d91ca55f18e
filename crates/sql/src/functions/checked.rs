//! Replaces the operators that would wrap or truncate, once their operands' types are final.
//!
//! DataFusion's own overflow flag is lost when a plan is sent to a worker; a function's name is not.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::functions::math::expr_fn::round;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, Operator, TryCast, lit};
use datafusion::optimizer::AnalyzerRule;

use super::arithmetic::{ADD, MULTIPLY, NEAREST_WHOLE, NEGATE, SHIFT_LEFT, SHIFT_RIGHT, SUBTRACT};
use super::guards::protect;
use super::opaque::hide;
use super::scalar::value_type;
use super::text::AS_TEXT;

#[derive(Debug)]
pub(super) struct Checked;

impl AnalyzerRule for Checked {
    fn name(&self) -> &str {
        "checked_arithmetic"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        // From the top down, because finding the type of a function's result is far slower than an operator's.
        let check_all = |expr: Expr, schema: &DFSchema| {
            protect(expr, schema)?
                .transform_data(|expr| expr.transform_down(|expr| check(expr, schema)))?
                .transform_data(hide)
        };
        Ok(plan.transform_up_with_subqueries(|plan| rewrite_expressions(plan, check_all))?.data)
    }
}

/// Applies `rewrite` to every expression of one plan node, keeping the node's column names.
pub(super) fn rewrite_expressions(
    plan: LogicalPlan,
    rewrite: fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let schema = merge_schema(&plan.inputs());
    let names = NamePreserver::new(&plan);
    plan.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(rewrite(expr, &schema)?.update_data(|expr| name.restore(expr)))
    })?
    .map_data(LogicalPlan::recompute_schema)
}

fn check(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let (function, operands) = match &mut expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            let function = match op {
                Operator::Plus => &ADD,
                Operator::Minus => &SUBTRACT,
                Operator::Multiply => &MULTIPLY,
                Operator::BitwiseShiftLeft => &SHIFT_LEFT,
                Operator::BitwiseShiftRight => &SHIFT_RIGHT,
                _ => return Ok(Transformed::no(expr)),
            };
            (function, vec![left, right])
        }
        Expr::ScalarFunction(call) if call.name() == AS_TEXT.name => {
            return Ok(Transformed::yes(check(call.args.swap_remove(0), schema)?.data));
        }
        // Adding zero turns -0 into 0, which would count as another value.
        Expr::AggregateFunction(call) if call.params.distinct && call.func.name() == "count" => {
            for argument in &mut call.params.args {
                if argument.get_type(schema)? == DataType::Float64 {
                    *argument = std::mem::take(argument) + lit(0.0);
                }
            }
            return Ok(Transformed::yes(expr));
        }
        // Arrow reads no time without its seconds.
        Expr::Cast(Cast { expr: operand, field }) if matches!(field.data_type(), DataType::Timestamp(..)) => {
            let text = operand.as_literal().and_then(|literal| literal.try_as_str()?);
            let Some(text) = text.filter(|text| text.len() == "2024-01-31 12:00".len()) else {
                return Ok(Transformed::no(expr));
            };
            **operand = lit(format!("{text}:00"));
            return Ok(Transformed::yes(expr));
        }
        Expr::Negative(operand) if operand.get_type(schema)?.is_integer() => (&NEGATE, vec![operand]),
        Expr::Cast(Cast { expr: operand, field }) | Expr::TryCast(TryCast { expr: operand, field })
            if field.data_type().is_integer() =>
        {
            // Arrow's casts drop the fraction, which turns 0.29 * 100 into 28.
            **operand = match operand.get_type(schema)? {
                float if float.is_floating() => NEAREST_WHOLE.call(vec![std::mem::take(operand)]),
                DataType::Decimal128(_, 1..) => round(vec![std::mem::take(operand)]),
                _ => return Ok(Transformed::no(expr)),
            };
            return Ok(Transformed::yes(expr));
        }
        _ => return Ok(Transformed::no(expr)),
    };
    for operand in &operands {
        let operand = operand.get_type(schema)?;
        // Shifting a hash to the right loses nothing, and it would not fit in the checked function's integer.
        if function.name == SHIFT_RIGHT.name && operand != DataType::Int64 {
            return Ok(Transformed::no(expr));
        }
        if !(value_type(&operand).is_integer() || matches!(operand, DataType::Decimal128(..))) {
            return Ok(Transformed::no(expr));
        }
    }
    let operands = operands.into_iter().map(|operand| std::mem::take(operand.as_mut())).collect();
    Ok(Transformed::yes(function.call(operands)))
}
