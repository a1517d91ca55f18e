//! Hides from DataFusion's simplifier the expressions that it would change the meaning of.
//!
//! It merges two `IN` lists on one operand as if they were sets of distinct constants and the operand were never null.
//! It also cancels `power` against `log`, although a logarithm is not defined everywhere.

use std::collections::HashSet;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Cast, Expr};

use super::scalar::{Kernel, Scalar};

pub(super) static OPAQUE: Scalar = Scalar::new(
    "opaque",
    "one value",
    |given| Some((given.to_vec(), given.first()?.clone())),
    Kernel::Arrays(|values| Ok(values[0].clone())),
);

/// The first list of constants on each operand stays in sight, so that it can rule out chunks and row groups.
pub(super) fn hide(expr: Expr) -> Result<Transformed<Expr>> {
    let mut listed = HashSet::new();
    expr.transform_up(|mut expr| {
        let hidden = match &mut expr {
            Expr::InList(test) if test.list.iter().all(is_value) && listed.insert(test.expr.to_string()) => {
                None
            }
            list @ Expr::InList(_) => Some(list),
            Expr::ScalarFunction(call) if call.name() == "power" => call
                .args
                .last_mut()
                .filter(|exponent| matches!(exponent, Expr::ScalarFunction(it) if it.name() == "log")),
            _ => None,
        };
        let Some(hidden) = hidden else { return Ok(Transformed::no(expr)) };
        *hidden = OPAQUE.call(vec![std::mem::take(hidden)]);
        Ok(Transformed::yes(expr))
    })
}

fn is_value(item: &Expr) -> bool {
    match item {
        Expr::Cast(Cast { expr, .. }) => is_value(expr),
        other => other.as_literal().is_some_and(|value| !value.is_null()),
    }
}
