//! `ASOF JOIN`: each left row meets the nearest right row at or before its time.
//!
//! Both tables are stacked and sorted by key and time, and a window carries the latest right row down to the left
//! rows after it. The sort spills and the window keeps one row, so neither table has to fit in memory.

use std::collections::HashMap;

use chunkmill_functions::{self as functions, ColumnId, Expr, Kind, SortKey};
use datafusion::logical_expr::Operator as Comparison;

use super::Binder;
use super::scope::Input;
use crate::Result;
use crate::error::fail;
use crate::plan::{ColumnSet, JoinKind, Plan, columns_of};

const FORM: &str = "an ASOF JOIN takes equalities between the two tables and exactly one inequality, \
                    as in ON t.symbol = q.symbol AND t.time >= q.time";

impl Binder<'_> {
    /// Gives the entries of both scopes their columns in the result.
    pub(super) fn asof(
        &mut self,
        left: &mut Input,
        right: &mut Input,
        kind: JoinKind,
        on: Vec<Expr>,
    ) -> Result<Plan> {
        let (pairs, operator) = split(on, &left.plan, &right.plan)?;
        let [of_left, of_right] =
            [&*left, &*right].map(|side| side.scope.entries().iter().map(|it| it.id).collect::<ColumnSet>());
        // A row of the stack: whether it is of the right table, the keys, the time, and both tables' columns.
        let mut rows = [vec![Expr::literal(false)], vec![Expr::literal(true)]];
        let is_complete = pairs.iter().map(|[_, key]| key.clone().is_null().negated()).collect();
        let time = pairs.len();
        pairs.into_iter().for_each(|pair| rows.iter_mut().zip(pair).for_each(|(row, key)| row.push(key)));
        for (side, id) in of_left.iter().map(|id| (0, *id)).chain(of_right.iter().map(|id| (1, *id))) {
            let value = self.context.column(id);
            rows[1 - side].push(Expr::null(&value.data_type));
            rows[side].push(value);
        }
        let mut ids: Vec<ColumnId> =
            rows[0][..=time].iter().map(|key| self.context.fresh("asof", &key.data_type)).collect();
        ids.extend(of_left.iter().chain(&of_right).map(|&id| self.context.copy(id)));
        let plans = [std::mem::take(&mut left.plan), std::mem::take(&mut right.plan).filter(is_complete)];
        let branches = plans.into_iter().zip(rows).map(|(plan, row)| {
            let own: Vec<_> = row.iter().map(|value| self.context.column_for("asof", value)).collect();
            (plan.map(own.iter().copied().zip(row).collect()), own)
        });
        let stack = Plan::union(ids.clone(), branches.collect());

        // Left rows with no time come before every right row, and so stay unmatched.
        let is_right = self.context.column(ids[0]);
        let order = vec![
            SortKey {
                expr: self.context.column(ids[time]),
                descending: matches!(operator, Comparison::LtEq | Comparison::Lt),
                nulls_first: true,
            },
            SortKey {
                expr: is_right.clone(),
                descending: matches!(operator, Comparison::GtEq | Comparison::LtEq),
                nulls_first: true,
            },
        ];
        let keys: Vec<_> = ids[1..time].iter().map(|&id| self.context.column(id)).collect();
        let (own, carried) = ids[time + 1..].split_at(of_left.len());
        let carried = carried.iter().chain([&ids[0]]).map(|&id| {
            let call = functions::carry_forward(
                self.context.column(id),
                is_right.clone(),
                keys.clone(),
                order.clone(),
            )?;
            Ok((self.context.copy(id), call))
        });
        let carried: Vec<_> = carried.collect::<Result<_>>()?;
        let new_ids = own.iter().copied().chain(carried.iter().map(|call| call.0));
        let renamed: HashMap<_, _> = of_left.into_iter().chain(of_right).zip(new_ids).collect();
        for entry in left.scope.entries_mut().iter_mut().chain(right.scope.entries_mut()) {
            entry.id = renamed[&entry.id];
        }
        let is_matched = carried.last().map(|call| self.context.column(call.0).is_null().negated());
        let wanted = [is_right.negated()].into_iter().chain(is_matched.filter(|_| kind == JoinKind::Inner));
        Ok(stack.window(carried).filter(wanted.collect()))
    }
}

/// The left and right operands of each term, the inequality last, and how its left must compare with its right.
fn split(on: Vec<Expr>, left: &Plan, right: &Plan) -> Result<(Vec<[Expr; 2]>, Comparison)> {
    let [left, right] = [left, right].map(|plan| plan.outputs().into_iter().collect::<ColumnSet>());
    let is_of = |expr: &Expr, other: &ColumnSet| {
        let columns = columns_of([expr]);
        !columns.is_empty() && columns.is_disjoint(other)
    };
    let (mut pairs, mut inequality) = (Vec::new(), None);
    for term in on {
        let (Kind::Compare(operator), Ok([first, second])) = (term.kind, <[Expr; 2]>::try_from(term.args))
        else {
            fail!(Syntax, "{FORM}");
        };
        let (pair, operator) = match () {
            () if is_of(&first, &right) && is_of(&second, &left) => ([first, second], Some(operator)),
            () if is_of(&first, &left) && is_of(&second, &right) => ([second, first], operator.swap()),
            () => fail!(Syntax, "{FORM}"),
        };
        match operator {
            Some(Comparison::Eq) => pairs.push(pair),
            Some(operator @ (Comparison::GtEq | Comparison::Gt | Comparison::LtEq | Comparison::Lt))
                if inequality.is_none() =>
            {
                inequality = Some((pair, operator));
            }
            _ => fail!(Syntax, "{FORM}"),
        }
    }
    let Some((times, operator)) = inequality else { fail!(Syntax, "{FORM}") };
    pairs.push(times);
    Ok((pairs, operator))
}
