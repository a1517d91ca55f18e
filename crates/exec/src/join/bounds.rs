//! The inequalities between the two sides of a join that every match meets, such as `t BETWEEN start AND stop`.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::SortOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinSide, ScalarValue};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, CaseExpr, Column, Literal};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::joins::utils::JoinFilter;

use crate::lanes::{Lane, Lanes};

type Expr = Arc<dyn PhysicalExpr>;

/// The operand of the build side comes no later than that of the probe side, in this direction.
pub(super) struct Bound {
    operands: [Expr; 2],
    descending: bool,
}

impl Bound {
    /// At most two, and if it can, of opposite directions.
    pub fn all_in(filter: &JoinFilter) -> Vec<Self> {
        let mut terms = Vec::new();
        collect_terms(filter.expression(), &mut terms);
        let mut bounds: Vec<_> = terms.into_iter().filter_map(|term| Self::of(term, filter)).collect();
        if let Some(opposite) = bounds.iter().position(|bound| bound.descending != bounds[0].descending) {
            bounds.swap(1, opposite);
        }
        bounds.truncate(2);
        bounds
    }

    fn of(term: &Expr, filter: &JoinFilter) -> Option<Self> {
        let term = term.downcast_ref::<BinaryExpr>()?;
        let is_less = match term.op() {
            Operator::Lt | Operator::LtEq => true,
            Operator::Gt | Operator::GtEq => false,
            _ => return None,
        };
        let [first, second] = [term.left(), term.right()];
        (first.data_type(filter.schema()).ok()? == second.data_type(filter.schema()).ok()?).then_some(())?;
        let as_written = [(first, second, !is_less), (second, first, is_less)];
        as_written.into_iter().find_map(|(build, probe, descending)| {
            let operands =
                [of_side(build, JoinSide::Left, filter)?, of_side(probe, JoinSide::Right, filter)?];
            Some(Self { operands, descending })
        })
    }

    /// `None` if it fails on some row. That row may never meet the condition, so these rows just go unbounded.
    pub fn lane(&self, side: usize, rows: &RecordBatch) -> Option<Lane> {
        let values = self.operands[side].evaluate(rows).ok()?.into_array_of_size(rows.num_rows()).ok()?;
        // The nulls inside a nested value have a place in comparisons that does not turn with the direction.
        (!values.data_type().is_nested()).then_some(())?;
        let options = SortOptions { descending: self.descending, nulls_first: false };
        Lanes::new([(&values, options)], rows.num_rows()).ok()?.all.into_iter().next()
    }
}

fn is_constant(expr: &Expr, value: bool) -> bool {
    expr.downcast_ref::<Literal>().is_some_and(|literal| *literal.value() == ScalarValue::from(value))
}

/// What must be true for `condition` to be. Terms that can fail come as a `CASE` that is false unless the earlier hold.
fn collect_terms<'a>(condition: &'a Expr, terms: &mut Vec<&'a Expr>) {
    if let Some(both) = condition.downcast_ref::<BinaryExpr>().filter(|it| *it.op() == Operator::And) {
        collect_terms(both.left(), terms);
        collect_terms(both.right(), terms);
    } else if let Some(case) = condition.downcast_ref::<CaseExpr>()
        && case.expr().is_none()
        && case.when_then_expr().iter().all(|(_, then)| is_constant(then, false))
    {
        let guards = case.when_then_expr().iter().filter_map(|(when, _)| when.downcast_ref::<BinaryExpr>());
        let guards =
            guards.filter(|it| *it.op() == Operator::IsDistinctFrom && is_constant(it.right(), true));
        guards.map(BinaryExpr::left).chain(case.else_expr()).for_each(|term| collect_terms(term, terms));
    } else {
        terms.push(condition);
    }
}

/// `operand` over the columns of one input, if it uses no others.
fn of_side(operand: &Expr, side: JoinSide, filter: &JoinFilter) -> Option<Expr> {
    let (columns, places) = (collect_columns(operand), filter.column_indices());
    let is_volatile = operand.exists(|part| Ok(part.is_volatile_node())).ok()?;
    (!is_volatile && !columns.is_empty() && columns.iter().all(|it| places[it.index()].side == side))
        .then_some(())?;
    let moved = operand.clone().transform_up(|part| {
        Ok(match part.downcast_ref::<Column>() {
            Some(it) => Transformed::yes(Arc::new(Column::new(it.name(), places[it.index()].index)) as Expr),
            None => Transformed::no(part),
        })
    });
    Some(moved.ok()?.data)
}
