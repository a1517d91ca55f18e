//! Plans the SQL operators whose result type differs from DataFusion's, before anything relies on that type.

use chunkmill_output::type_name;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, DFSchema, Result, ScalarValue, TableReference};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawAggregateExpr, RawBinaryExpr, RawWindowExpr,
};
use datafusion::logical_expr::{Expr, ExprSchemable, lit};
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::arithmetic::{DIVIDE, INTEGER_DIVIDE};
use super::calendar::TIMESTAMP;
use super::common_type::convert;
use super::intervals::REPEAT_INTERVAL;
use super::json::{EXTRACT, EXTRACT_STRING};

/// `column REPLACED_BY value` is `value`, provided that the column exists.
pub(crate) const REPLACED_BY: &str = "REPLACED BY";

#[derive(Debug)]
pub(super) struct Operators;

impl ExprPlanner for Operators {
    fn plan_binary_op(
        &self,
        mut call: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let type_of = |operand: &Expr| operand.get_type(schema).unwrap_or(DataType::Null);
        let is_interval =
            |operand: &Expr| matches!(operand, Expr::Literal(ScalarValue::IntervalMonthDayNano(_), _));
        let function = match call.op {
            BinaryOperator::Divide if !type_of(&call.left).is_temporal() => &DIVIDE,
            BinaryOperator::DuckIntegerDivide | BinaryOperator::MyIntegerDivide => &INTEGER_DIVIDE,
            BinaryOperator::Custom(ref operator) if operator == REPLACED_BY => {
                if let Expr::Column(column) = &call.left
                    && !schema.has_column_with_unqualified_name(&column.name)
                {
                    schema.field_with_unqualified_name(&column.name)?;
                }
                return Ok(PlannerResult::Planned(call.right));
            }
            BinaryOperator::Multiply if is_interval(&call.left) => &REPEAT_INTERVAL,
            BinaryOperator::Multiply if is_interval(&call.right) => {
                std::mem::swap(&mut call.left, &mut call.right);
                &REPEAT_INTERVAL
            }
            BinaryOperator::Arrow => &EXTRACT,
            BinaryOperator::LongArrow => &EXTRACT_STRING,
            BinaryOperator::StringConcat => {
                if type_of(&call.right).is_primitive() && type_of(&call.left).is_primitive() {
                    convert(&mut call.left, DataType::Utf8);
                }
                return Ok(PlannerResult::Original(call));
            }
            // A date would drop the hours that are added to it.
            BinaryOperator::Plus | BinaryOperator::Minus => {
                let may_have_hours = |operand: &Expr| match operand {
                    Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(interval)), _) => {
                        interval.nanoseconds != 0
                    }
                    Expr::Literal(..) => false,
                    other => matches!(type_of(other), DataType::Interval(_) | DataType::Duration(_)),
                };
                if may_have_hours(&call.right) && type_of(&call.left) == DataType::Date32 {
                    convert(&mut call.left, TIMESTAMP);
                } else if type_of(&call.right) == DataType::Date32 && may_have_hours(&call.left) {
                    convert(&mut call.right, TIMESTAMP);
                }
                return Ok(PlannerResult::Original(call));
            }
            _ => return Ok(PlannerResult::Original(call)),
        };
        Ok(PlannerResult::Planned(function.call(vec![call.left, call.right])))
    }

    /// A field whose records disagree on its shape is JSON text, and the dots go on into that.
    fn plan_compound_identifier(
        &self,
        column: &Field,
        table: Option<&TableReference>,
        names: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let (mut field, mut value) = (column, Expr::Column(Column::new(table.cloned(), column.name())));
        for (position, name) in names.iter().enumerate() {
            if type_name(field) == "json" {
                let path: String = names[position..].iter().map(|key| format!(".\"{key}\"")).collect();
                return Ok(PlannerResult::Planned(EXTRACT_STRING.call(vec![value, lit(format!("${path}"))])));
            }
            let DataType::Struct(members) = field.data_type() else { break };
            let Some((_, member)) = members.find(name) else { break };
            (field, value) = (member, get_field(value, name.as_str()));
        }
        Ok(PlannerResult::Original(Vec::new()))
    }

    fn plan_aggregate(&self, mut call: RawAggregateExpr) -> Result<PlannerResult<RawAggregateExpr>> {
        call.args.iter_mut().try_for_each(name_in_full)?;
        Ok(PlannerResult::Original(call))
    }

    fn plan_window(&self, mut call: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        call.args.iter_mut().try_for_each(name_in_full)?;
        Ok(PlannerResult::Original(call))
    }
}

/// DataFusion's names leave out casts and brackets, so it would refuse `count(x), count(TRY_CAST(x AS INT))` as twins.
fn name_in_full(argument: &mut Expr) -> Result<()> {
    let hides_something = |part: &Expr| match part {
        Expr::BinaryExpr(operation) => {
            matches!(*operation.left, Expr::BinaryExpr(_)) || matches!(*operation.right, Expr::BinaryExpr(_))
        }
        other => matches!(other, Expr::Cast(_) | Expr::TryCast(_)),
    };
    if argument.any_column_refs() && argument.exists(|part| Ok(hides_something(part)))? {
        let name = argument.to_string();
        *argument = std::mem::take(argument).alias(name);
    }
    Ok(())
}
