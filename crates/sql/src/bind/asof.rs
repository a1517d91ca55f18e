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
                    as in ON t.symbol = q.symbol AND t.time >= q.time, and perhaps a tolerance, \
                    as in AND t.time - q.time <= 5";

impl Binder<'_> {
    /// Gives the entries of both scopes their columns in the result.
    pub(super) fn asof(
        &mut self,
        left: &mut Input,
        right: &mut Input,
        kind: JoinKind,
        on: Vec<Expr>,
    ) -> Result<Plan> {
        let Condition { pairs, operator, mut tolerance } = split(on, &left.plan, &right.plan)?;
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
        let mut renamed: HashMap<_, _> = of_left.iter().chain(&of_right).copied().zip(new_ids).collect();
        let is_matched = carried.last().map(|call| self.context.column(call.0).is_null().negated());
        for limit in &mut tolerance {
            limit.replace(&mut |part| Some(self.context.column(*renamed.get(&part.as_column()?)?)));
        }
        let mut wanted = vec![is_right.negated()];
        if kind == JoinKind::Inner {
            wanted.extend(is_matched.into_iter().chain(tolerance.drain(..)));
        }
        // A left row whose nearest right row is too far stays, without it.
        let mut kept = Vec::new();
        for id in of_right.iter().filter(|_| !tolerance.is_empty()) {
            let (value, new) = (self.context.column(renamed[id]), self.context.copy(*id));
            let absent = Expr::null(&value.data_type);
            kept.push((new, Expr::case([(Expr::and(tolerance.clone()), value)], absent)));
            renamed.insert(*id, new);
        }
        for entry in left.scope.entries_mut().iter_mut().chain(right.scope.entries_mut()) {
            entry.id = renamed[&entry.id];
        }
        Ok(stack.window(carried).filter(wanted).map(kept))
    }
}

struct Condition {
    /// The left and right operands of each equality, and last of the inequality.
    pairs: Vec<[Expr; 2]>,
    /// How the left time must compare with the right one.
    operator: Comparison,
    /// Limits on how far apart the two times may be.
    tolerance: Vec<Expr>,
}

fn split(mut on: Vec<Expr>, left: &Plan, right: &Plan) -> Result<Condition> {
    let [left, right] = [left, right].map(|plan| plan.outputs().into_iter().collect::<ColumnSet>());
    let is_of = |expr: &Expr, other: &ColumnSet| {
        let columns = columns_of([expr]);
        !columns.is_empty() && columns.is_disjoint(other)
    };
    // The operands and the operator of a term that compares the two tables, with the left one first.
    let across = |term: &Expr| match (&term.kind, &term.args[..]) {
        (Kind::Compare(operator), [a, b]) if is_of(a, &right) && is_of(b, &left) => {
            Some(([a.clone(), b.clone()], *operator))
        }
        (Kind::Compare(operator), [a, b]) if is_of(a, &left) && is_of(b, &right) => {
            Some(([b.clone(), a.clone()], operator.swap()?))
        }
        _ => None,
    };
    let equalities = on.extract_if(.., |term| across(term).is_some_and(|it| it.1 == Comparison::Eq));
    let mut pairs: Vec<_> = equalities.filter_map(|term| Some(across(&term)?.0)).collect();

    // A tolerance adds to or subtracts from the times, so the plainest inequality is the one that orders.
    let sizes = on.iter().map(|term| across(term).map(|_| operations(term)));
    let least = sizes.clone().flatten().min();
    let plainest: Vec<_> = sizes.enumerate().filter(|it| it.1.is_some() && it.1 == least).collect();
    let [(place, _)] = plainest[..] else { fail!(Syntax, "{FORM}") };
    let Some((times, operator)) = across(&on.remove(place)).filter(|it| is_below(it.1).is_some()) else {
        fail!(Syntax, "{FORM}")
    };
    let is_limit = |term: &Expr| {
        let bounds_the_distance = match (across(term), &term.kind, &term.args[..]) {
            (Some((_, other)), ..) => is_below(other) == is_below(operator).map(|is_below| !is_below),
            (None, Kind::Compare(other), [_, limit]) if columns_of([limit]).is_empty() => {
                is_below(*other) == Some(true)
            }
            (None, Kind::Compare(other), [limit, _]) if columns_of([limit]).is_empty() => {
                is_below(*other) == Some(false)
            }
            _ => false,
        };
        bounds_the_distance && columns_of([term]) == columns_of(&times) && !term.is_volatile()
    };
    if !on.iter().all(is_limit) {
        fail!(Syntax, "{FORM}");
    }
    pairs.push(times);
    Ok(Condition { pairs, operator, tolerance: on })
}

/// Whether an inequality has the lesser value on its left.
fn is_below(operator: Comparison) -> Option<bool> {
    match operator {
        Comparison::Lt | Comparison::LtEq => Some(true),
        Comparison::Gt | Comparison::GtEq => Some(false),
        _ => None,
    }
}

/// How many of the operations in `expr` have several operands, as casts do not.
fn operations(expr: &Expr) -> usize {
    usize::from(expr.args.len() > 1) + expr.args.iter().map(operations).sum::<usize>()
}
