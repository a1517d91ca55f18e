//! Chooses the type in which mixed operands meet, where DataFusion's choice would lose something.
//!
//! It would round doubles that meet a decimal, as every integer sum is, to 15 places; take timestamps that meet text
//! to nanoseconds, which end in 2262; take a number that meets a date for days since 1970; and take
//! the code `007` for the key 7.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::datatypes::TimeUnit::Microsecond;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::{
    BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, Operator, Projection, TryCast, Union, cast, lit,
};
use datafusion::optimizer::AnalyzerRule;

use super::checked::rewrite_expressions;
use super::exact_totals::WHOLE_NUMBER;

#[derive(Debug)]
pub(super) struct CommonType;

impl AnalyzerRule for CommonType {
    fn name(&self) -> &str {
        "common_type"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let plan = plan.transform_up_with_subqueries(|plan| match plan {
            LogicalPlan::Union(union) => unite_in_doubles(union).map(Transformed::yes),
            LogicalPlan::Join(mut join) => {
                let both = join.left.schema().join(join.right.schema());
                for (left, right) in &mut join.on {
                    both.iter().for_each(|schema| _ = equate_as_codes(left, right, schema));
                }
                rewrite_expressions(LogicalPlan::Join(join), choose_types)
            }
            other => rewrite_expressions(other, choose_types),
        });
        Ok(plan?.data)
    }
}

pub fn choose_types(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    expr.transform_up(|expr| choose(expr, schema))
}

fn choose(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let type_of = |expr: &Expr| expr.get_type(schema).unwrap_or(DataType::Null);
    if let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq | Operator::NotEq, right }) = &mut expr
        && equate_as_codes(left, right, schema)
    {
        return Ok(Transformed::yes(expr));
    }
    let operands: Vec<&mut Expr> = match &mut expr {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Minus | Operator::Modulo), right })
            if type_of(left) == DataType::UInt64 =>
        {
            match (op, &**right) {
                // Keeps `hash(id) % 10` out of 128-bit division.
                (Operator::Modulo, Expr::Literal(ScalarValue::Int64(Some(0..)), _)) => {
                    convert(right, DataType::UInt64);
                }
                // A difference of unsigned numbers may be negative.
                (Operator::Minus, _) if type_of(right).is_unsigned_integer() => convert(left, WHOLE_NUMBER),
                _ => {}
            }
            return Ok(Transformed::yes(expr));
        }
        Expr::SimilarTo(like) if type_of(&like.expr).is_primitive() => {
            convert(&mut like.expr, DataType::Utf8View);
            return Ok(Transformed::yes(expr));
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if op.swap().is_some() && !op.is_logic_operator() =>
        {
            vec![left, right]
        }
        Expr::Like(like) => {
            match_as_text(&mut like.expr, &mut like.pattern, schema)?;
            return Ok(Transformed::yes(expr));
        }
        Expr::Between(between) => vec![&mut between.expr, &mut between.low, &mut between.high],
        Expr::InList(list) => list.list.iter_mut().chain([&mut *list.expr]).collect(),
        Expr::Case(case) => {
            let results = case.when_then_expr.iter_mut().map(|(_, result)| &mut **result);
            results.chain(case.else_expr.as_deref_mut()).collect()
        }
        Expr::ScalarFunction(call)
            if matches!(call.name(), "coalesce" | "nvl" | "nullif" | "greatest" | "least" | "power") =>
        {
            call.args.iter_mut().collect()
        }
        Expr::Cast(Cast { expr: operand, field }) | Expr::TryCast(TryCast { expr: operand, field })
            if matches!(field.data_type(), DataType::Date32 | DataType::Timestamp(..))
                && type_of(operand).is_numeric() =>
        {
            return plan_err!(
                "a number cannot be cast to a date or timestamp; say what it holds with to_timestamp(seconds), \
                 epoch_ms(milliseconds) or strptime(digits, '%Y%m%d')"
            );
        }
        _ => return Ok(Transformed::no(expr)),
    };
    let types: Vec<_> = operands.iter().map(|operand| type_of(operand)).collect();
    let (common, converts): (_, fn(&DataType) -> bool) = if mixes_decimals_and_floats(types.iter()) {
        (DataType::Float64, DataType::is_decimal)
    } else if let Some(timestamp) =
        types.iter().find(|given| matches!(given, DataType::Timestamp(Microsecond, _)))
    {
        (timestamp.clone(), |given| given.is_string() || *given == DataType::Date32)
    } else if types.contains(&DataType::Date32) && types.iter().any(DataType::is_integer) {
        return plan_err!(
            "a date cannot be compared with a number; quote it, as in '2024-01-31', or use year(...)"
        );
    } else {
        return Ok(Transformed::no(expr));
    };
    for (operand, _) in operands.into_iter().zip(types).filter(|(_, given)| converts(given)) {
        convert(operand, common.clone());
    }
    Ok(Transformed::yes(expr))
}

/// One file's keys may all be digits while another's are not. They then meet as text, as they would in one column.
fn equate_as_codes(left: &mut Expr, right: &mut Expr, schema: &DFSchema) -> bool {
    let type_of = |expr: &Expr| expr.get_type(schema).ok().filter(|_| expr.any_column_refs());
    let is_whole = |given: &DataType| given.is_integer() || *given == WHOLE_NUMBER;
    let number = match (type_of(left), type_of(right)) {
        (Some(first), Some(second)) if is_whole(&first) && second.is_string() => left,
        (Some(first), Some(second)) if first.is_string() && is_whole(&second) => right,
        _ => return false,
    };
    convert(number, DataType::Utf8View);
    true
}

/// Lets `LIKE` see the text of a number, date or timestamp.
fn match_as_text(operand: &mut Expr, pattern: &mut Expr, schema: &DFSchema) -> Result<()> {
    let given = operand.get_type(schema).unwrap_or(DataType::Null);
    if !given.is_primitive() && given != DataType::Boolean {
        return Ok(());
    }
    if let Some(written) = pattern.as_literal().and_then(|literal| literal.try_as_str()?) {
        // The file may spell it otherwise, and a pattern for that spelling would quietly match nothing.
        let is_foreign =
            |character: char| character == '/' || character.is_alphabetic() && !"TtZz".contains(character);
        let is_moment = matches!(given, DataType::Date32 | DataType::Timestamp(..));
        if is_moment && written.contains(is_foreign) || given == DataType::Date32 && written.contains('.') {
            return plan_err!(
                "LIKE sees a date as 2024-01-31, so '{written}' can match nothing; match strftime(..., FORMAT) instead"
            );
        }
        if is_moment {
            *pattern = lit(written.replace(' ', "T"));
        }
    }
    convert(operand, DataType::Utf8View);
    Ok(())
}

pub(super) fn convert(expr: &mut Expr, to: DataType) {
    *expr = cast(std::mem::take(expr), to);
}

fn mixes_decimals_and_floats<'a>(mut types: impl Iterator<Item = &'a DataType> + Clone) -> bool {
    types.clone().any(DataType::is_decimal) && types.any(DataType::is_floating)
}

fn unite_in_doubles(union: Union) -> Result<LogicalPlan> {
    let mixed: Vec<bool> = (0..union.schema.fields().len())
        .map(|column| {
            mixes_decimals_and_floats(
                union.inputs.iter().map(|input| input.schema().field(column).data_type()),
            )
        })
        .collect();
    if !mixed.contains(&true) {
        return Ok(LogicalPlan::Union(union));
    }
    let inputs = union.inputs.into_iter().map(|input| {
        let columns = input.schema().columns().into_iter().zip(&mixed).map(|(column, &mixed)| match mixed {
            true => cast(Expr::Column(column.clone()), DataType::Float64)
                .alias_qualified(column.relation, column.name),
            false => Expr::Column(column),
        });
        Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(columns.collect(), input)?)))
    });
    Ok(LogicalPlan::Union(Union::try_new_with_loose_types(inputs.collect::<Result<_>>()?)?))
}
