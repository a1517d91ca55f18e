//! Deals the conditions of a run of inner joins among its tables, with those that follow from them.

use std::collections::{BTreeSet, HashMap};

use chunkmill_functions::{ColumnId, Expr, Kind};

use super::equalities::Classes;
use super::filters::{push, rejects_nulls, take};
use super::terms_of;
use crate::plan::{ColumnSet, JoinKind, Operator, Plan, columns_of, equality};

/// The rows of `join` that pass `above`. The order of its tables is yet to be chosen by cost.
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
    let mut order = linked_order(filtered.len(), &terms, &table_of).into_iter();
    let mut is_joined = vec![false; filtered.len()];
    is_joined[0] = true;
    let mut plan = std::mem::take(&mut filtered[order.next().unwrap_or(0)]);
    for at in order {
        is_joined[at] = true;
        let on =
            take(&mut terms, |term| uses_only(term, |id| table_of.get(&id).is_none_or(|at| is_joined[*at])));
        plan = plan.join(std::mem::take(&mut filtered[at]), JoinKind::Inner, on);
    }
    plan.filter(terms).filter(volatile)
}

/// From the first table on, each after one that it has a key with, if it can be. Any beginning of a run that is too
/// long to be searched whole is then free of cross products.
fn linked_order(tables: usize, terms: &[Expr], table_of: &HashMap<ColumnId, usize>) -> Vec<usize> {
    let mut links = vec![Vec::new(); tables];
    for term in terms.iter().filter(|term| equality(term).is_some()) {
        let used: Vec<usize> = columns_of([term]).iter().filter_map(|id| table_of.get(id).copied()).collect();
        used.iter().for_each(|&at| links[at].extend(&used));
    }
    let (mut waiting, mut linked, mut order): (BTreeSet<_>, _, _) =
        ((0..tables).collect(), BTreeSet::new(), Vec::new());
    while let Some(next) = linked.pop_first().or_else(|| waiting.pop_first()) {
        linked.extend(links[next].iter().copied().filter(|at| waiting.remove(at)));
        order.push(next);
    }
    order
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
