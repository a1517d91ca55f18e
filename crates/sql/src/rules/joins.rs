//! Deals the conditions of a run of inner joins among its tables, with those that follow from them.

use std::collections::HashMap;

use chunkmill_functions::{ColumnId, Expr, Kind};

use super::equalities::Classes;
use super::filters::{push, rejects_nulls, take};
use super::terms_of;
use crate::plan::{ColumnSet, JoinKind, Operator, Plan, columns_of};

/// The rows of `join` that pass `above`. Its tables stay in the order in which they are written.
pub(super) fn arrange(join: Plan, above: Vec<Expr>) -> Plan {
    let (mut tables, mut terms) = (Vec::new(), Vec::new());
    gather(join, &mut tables, &mut terms, &mut above.clone());
    terms.extend(above);
    let volatile: Vec<_> = terms.extract_if(.., |term| term.is_volatile()).collect();
    let implied = Classes::new(&terms).implied(&terms);
    terms.extend(implied);

    let (mut table_of, mut filtered) = (HashMap::<ColumnId, usize>::new(), Vec::new());
    for (at, table) in tables.into_iter().enumerate() {
        let outputs: ColumnSet = table.outputs().into_iter().collect();
        table_of.extend(outputs.iter().map(|&id| (id, at)));
        let mut own = take(&mut terms, |term| uses_only(term, |id| outputs.contains(&id)));
        own.extend(terms.iter().filter_map(|term| part_for(term, &outputs)));
        filtered.push(push(table, own));
    }
    let mut plan = filtered.remove(0);
    for (last, table) in (1..).zip(filtered) {
        let on =
            take(&mut terms, |term| uses_only(term, |id| table_of.get(&id).is_none_or(|at| *at <= last)));
        plan = plan.join(table, JoinKind::Inner, on);
    }
    plan.filter(terms).filter(volatile)
}

fn uses_only(term: &Expr, test: impl Fn(ColumnId) -> bool) -> bool {
    let mut passes = true;
    term.for_each_column(&mut |id| passes = passes && test(id));
    passes
}

/// `above` has the terms that the rows of `plan` must pass later.
fn gather(mut plan: Plan, tables: &mut Vec<Plan>, terms: &mut Vec<Expr>, above: &mut Vec<Expr>) {
    let is_inner = match plan.operator {
        Operator::Join(JoinKind::Inner, _) => !plan.keeps_order(),
        Operator::Join(JoinKind::Left, _) => {
            let padded = plan.inputs[1].outputs().into_iter().collect();
            !plan.keeps_order() && above.iter().any(|term| rejects_nulls(term, &padded))
        }
        _ => false,
    };
    let (Operator::Join(_, on), true) = (&mut plan.operator, is_inner) else { return tables.push(plan) };
    let (on, outer): (Vec<_>, _) = (on.drain(..).flat_map(terms_of).collect(), above.len());
    above.extend_from_slice(&on);
    plan.inputs.into_iter().for_each(|input| crate::deeper(|| gather(input, tables, terms, above)));
    above.truncate(outer);
    terms.extend(on);
}

/// What a choice among conditions on several tables says of one of them.
fn part_for(term: &Expr, columns: &ColumnSet) -> Option<Expr> {
    fn weakened(term: &Expr, columns: &ColumnSet) -> Expr {
        let parts = term.args.iter().map(|part| weakened(part, columns));
        match term.kind {
            Kind::And => Expr::and(parts),
            Kind::Or => Expr::or(parts),
            _ if !term.can_fail() && columns_of([term]).is_subset(columns) => term.clone(),
            _ => Expr::literal(true),
        }
    }
    (term.kind == Kind::Or).then(|| weakened(term, columns)).filter(|part| part.as_bool().is_none())
}
