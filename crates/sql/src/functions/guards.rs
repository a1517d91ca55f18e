//! Lets a condition protect what follows it, as in `WHERE n <> 0 AND total % n = 0`.
//!
//! DataFusion may evaluate both sides of `AND` and `OR` for every row. So an operand that can fail is made null on the
//! rows that an earlier condition on the same column has already decided.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::utils::{conjunction, split_binary};
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, Operator, when};

use super::scalar::value_type;

/// Guards are copied, and may hold guards themselves, so only the nearest short ones count.
const MOST_GUARDS: usize = 4;
const MOST_PARTS: usize = 40;

pub(super) fn protect(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    protect_with(expr, schema, &[])
}

fn protect_with(expr: Expr, schema: &DFSchema, guards: &[Expr]) -> Result<Transformed<Expr>> {
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) = expr else {
        let protected = expr.map_children(|part| protect_with(part, schema, guards))?;
        return protected.transform_data(|expr| guard_operand(expr, schema, guards));
    };
    let left = protect_with(*left, schema, guards)?;
    let earlier =
        split_binary(&left.data, op).into_iter().rev().take(MOST_GUARDS).filter(|term| is_short(term));
    let is_undecided = if op == Operator::And { Expr::is_not_false } else { Expr::is_not_true };
    let earlier = earlier.filter(|term| !term.is_volatile()).cloned().map(is_undecided);
    let guards: Vec<_> = earlier.chain(guards.iter().cloned()).take(MOST_GUARDS).collect();
    let right = protect_with(*right, schema, &guards)?;
    let both = Expr::BinaryExpr(BinaryExpr::new(left.data.into(), op, right.data.into()));
    Ok(Transformed::new_transformed(both, left.transformed || right.transformed))
}

fn is_short(term: &Expr) -> bool {
    let mut parts = 0;
    let walked = term.apply(|part| {
        let is_subquery = matches!(
            part,
            Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_) | Expr::OuterReferenceColumn(..)
        );
        parts += 1;
        Ok(if parts > MOST_PARTS || is_subquery {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    });
    matches!(walked, Ok(TreeNodeRecursion::Continue))
}

fn guard_operand(mut expr: Expr, schema: &DFSchema, guards: &[Expr]) -> Result<Transformed<Expr>> {
    let is_text = |operand: &Expr| operand.get_type(schema).is_ok_and(|kind| value_type(&kind).is_string());
    let operand = match &mut expr {
        _ if guards.is_empty() => None,
        Expr::BinaryExpr(BinaryExpr { op: Operator::Modulo, right, .. }) => Some(&mut **right),
        Expr::Cast(Cast { expr: operand, field }) if !field.data_type().is_string() && is_text(operand) => {
            Some(&mut **operand)
        }
        Expr::ScalarFunction(call) => match call.name() {
            "integer_divide" => call.args.last_mut(),
            "sqrt"
            | "strptime"
            | "json_extract"
            | "json_extract_string"
            | "json_array_length"
            | "json_keys"
            | "json_type" => call.args.first_mut(),
            _ => None,
        },
        _ => None,
    };
    let Some(operand) = operand else { return Ok(Transformed::no(expr)) };

    // A guard on other columns could keep a condition from picking files, or from being a join's key.
    let columns = operand.column_refs();
    let concerns = |guard: &&Expr| {
        let own = guard.column_refs();
        !own.is_disjoint(&columns)
            && own.iter().all(|it| columns.iter().any(|column| column.relation == it.relation))
    };
    let Some(guard) = conjunction(guards.iter().filter(concerns).cloned()) else {
        return Ok(Transformed::no(expr));
    };
    *operand = when(guard, std::mem::take(operand)).end()?;
    Ok(Transformed::yes(expr))
}
