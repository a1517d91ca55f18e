//! Arranges a run of inner joins: each table takes its own filters, and none is joined before it has a key, if it can
//! be helped. Otherwise they keep the order in which they are written.

use std::collections::{BTreeSet, HashMap};

use chunkmill_functions::{ColumnId, Expr, Kind};
use datafusion::logical_expr::Operator as Comparison;

use super::filters::{push, take};
use super::terms_of;
use crate::plan::{ColumnSet, JoinKind, Operator, Plan, columns_of};

/// The rows of `join` that pass `above`.
pub(super) fn arrange(join: Plan, above: Vec<Expr>) -> Plan {
    let (mut tables, mut terms) = (Vec::new(), Vec::new());
    gather(join, &mut tables, &mut terms);
    terms.extend(above);
    let volatile: Vec<_> = terms.extract_if(.., |term| term.is_volatile()).collect();
    let outputs: Vec<ColumnSet> = tables.iter().map(|table| table.outputs().into_iter().collect()).collect();
    let table_of: HashMap<ColumnId, usize> = outputs
        .iter()
        .enumerate()
        .flat_map(|(at, columns)| columns.iter().map(move |&id| (id, at)))
        .collect();
    let tables_of = |expr: &Expr| -> BTreeSet<usize> {
        columns_of([expr]).iter().filter_map(|id| table_of.get(id).copied()).collect()
    };
    let derived = implied(&terms, &terms);
    terms.extend(derived);

    let mut waiting = Vec::new();
    for (at, table) in tables.into_iter().enumerate() {
        let mut own = take(&mut terms, |term| columns_of([term]).is_subset(&outputs[at]));
        own.extend(terms.iter().filter_map(|term| part_for(term, &outputs[at])));
        waiting.push((at, push(table, own)));
    }
    let keys: Vec<_> = terms.iter().filter_map(equality).map(|(a, b)| [tables_of(a), tables_of(b)]).collect();
    let (first, mut plan) = waiting.remove(0);
    let mut joined = BTreeSet::from([first]);
    while !waiting.is_empty() {
        let has_key = |at: usize| {
            let links = |near: &BTreeSet<usize>, far: &BTreeSet<usize>| {
                !near.is_empty() && near.is_subset(&joined) && far.iter().eq([&at])
            };
            keys.iter().any(|[a, b]| links(a, b) || links(b, a))
        };
        let (at, table) = waiting.remove(waiting.iter().position(|(at, _)| has_key(*at)).unwrap_or(0));
        joined.insert(at);
        let on = take(&mut terms, |term| tables_of(term).is_subset(&joined));
        plan = plan.join(table, JoinKind::Inner, on);
    }
    plan.filter(terms).filter(volatile)
}

fn gather(mut plan: Plan, tables: &mut Vec<Plan>, terms: &mut Vec<Expr>) {
    let Operator::Join(JoinKind::Inner, on) = &mut plan.operator else { return tables.push(plan) };
    let on = std::mem::take(on);
    plan.inputs.into_iter().for_each(|input| crate::deeper(|| gather(input, tables, terms)));
    terms.extend(on.into_iter().flat_map(terms_of));
}

fn equality(term: &Expr) -> Option<(&Expr, &Expr)> {
    match (&term.kind, &term.args[..]) {
        (Kind::Compare(Comparison::Eq | Comparison::IsNotDistinctFrom), [first, second]) => {
            Some((first, second))
        }
        _ => None,
    }
}

/// What `a = b` and a comparison of `a` with constants say of `b`.
pub(super) fn implied(equalities: &[Expr], terms: &[Expr]) -> Vec<Expr> {
    let pairs =
        equalities.iter().filter(|term| term.kind == Kind::Compare(Comparison::Eq)).filter_map(equality);
    let pairs = pairs.filter(|(a, b)| a.as_column().is_some() && b.as_column().is_some());
    let mut implied = Vec::new();
    for (known, other) in pairs.flat_map(|(a, b)| [(a, b), (b, a)]) {
        for term in terms.iter().filter(|term| matches!(term.kind, Kind::Compare(_) | Kind::InList)) {
            if term.args[0] == *known && term.args[1..].iter().all(|operand| operand.as_constant().is_some())
            {
                let mut term = term.clone();
                term.args[0] = other.clone();
                implied.extend((!terms.contains(&term)).then_some(term));
            }
        }
    }
    implied
}

/// What a choice among conditions on several tables says of one of them.
fn part_for(term: &Expr, columns: &ColumnSet) -> Option<Expr> {
    let is_own = |part: &&Expr| !part.can_fail() && columns_of([*part]).is_subset(columns);
    let own = |branch: &Expr| {
        let parts = if branch.kind == Kind::And { &branch.args[..] } else { std::slice::from_ref(branch) };
        Expr::and(parts.iter().filter(is_own).cloned())
    };
    (term.kind == Kind::Or)
        .then(|| Expr::or(term.args.iter().map(own)))
        .filter(|part| part.as_bool().is_none())
}
