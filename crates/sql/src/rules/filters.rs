//! Moves each term of a filter as far down as it can go, into the scan if it gets there.

use std::collections::HashMap;

use chunkmill_functions::{ColumnId, Expr, Kind};
use datafusion::logical_expr::Operator as Comparison;

use super::equalities::Classes;
use super::terms::in_common;
use super::{joins, terms_of, used_definitions};
use crate::plan::{ColumnSet, Context, JoinKind, Operator, Plan, UnionKind, columns_of, rename};

/// A term that would grow past this by going below the columns that it uses stays where it is. In a chain of steps that
/// each use the last one's column twice, it would double at each.
const GROWN_SIZE: usize = 48;

/// Functions that give null for any null.
const STRICT_KERNELS: [&str; 10] = [
    "add",
    "subtract",
    "multiply",
    "/(float, float) -> float",
    "quotient",
    "remainder",
    "negate",
    "key",
    "cast",
    "total_cast",
];

/// A definition takes what the filters of all its uses have in common.
pub(super) fn apply(plan: &mut Plan, context: &mut Context) {
    let mut uses = vec![Vec::new(); context.definitions.len()];
    plan.update(|plan| push(plan, Vec::new()));
    note_uses(plan, &[], &mut uses);
    for definition in used_definitions(plan, context) {
        let own = &mut context.definitions[definition].plan;
        own.update(|own| push(own, in_common(&uses[definition])));
        note_uses(own, &[], &mut uses);
    }
}

/// Adds the filter on each use of a definition, in that definition's columns.
fn note_uses(plan: &Plan, above: &[Expr], uses: &mut [Vec<Vec<Expr>>]) {
    if let Operator::Shared(definition, pairs) = &plan.operator {
        let (renamed, mut terms) = (pairs.iter().copied().collect(), above.to_vec());
        terms.iter_mut().for_each(|term| rename(term, &renamed));
        uses[*definition].push(terms);
    }
    let terms = if let Operator::Filter(terms) = &plan.operator { &terms[..] } else { &[] };
    plan.inputs.iter().for_each(|input| crate::deeper(|| note_uses(input, terms, uses)));
}

/// The rows of `plan` that pass `terms`. None of those is volatile.
pub(super) fn push(plan: Plan, terms: Vec<Expr>) -> Plan {
    crate::deeper(|| push_through(plan, terms))
}

fn push_through(mut plan: Plan, mut terms: Vec<Expr>) -> Plan {
    let (mut below, keeps_order) = (Vec::new(), plan.keeps_order());
    match &mut plan.operator {
        Operator::Scan(scan) => scan.filters.append(&mut terms),
        Operator::Filter(own) if own.iter().any(Expr::is_volatile) => {
            below.extend(own.extract_if(.., |term| !term.is_volatile() && !term.can_fail()));
            below.extend(terms.extract_if(.., |term| !term.can_fail()));
        }
        Operator::Filter(own) => {
            let all = own.drain(..).flat_map(terms_of).chain(terms).collect();
            return push(plan.pop_input(), all);
        }
        Operator::Join(JoinKind::Inner, _) if !keeps_order => return joins::arrange(plan, terms),
        Operator::Join(..) => return push_into_join(plan, terms),
        Operator::Map(columns) => below = substitute(&mut terms, columns, &ColumnSet::new()),
        Operator::Aggregate { keys, calls } if !keys.is_empty() => {
            below = substitute(&mut terms, keys, &calls.iter().map(|call| call.0).collect());
        }
        Operator::Unnest { lists, .. } => {
            let items: ColumnSet = lists.iter().map(|list| list.0).collect();
            below = take(&mut terms, |term| columns_of([term]).is_disjoint(&items));
        }
        Operator::Window(calls) => {
            let is_key = |id: &ColumnId| {
                calls.iter().all(|(_, call)| call.partition.iter().any(|it| it.as_column() == Some(*id)))
            };
            below = take(&mut terms, |term| columns_of([term]).iter().all(is_key));
        }
        Operator::Sort { .. } => below = std::mem::take(&mut terms),
        Operator::Union { columns, branches, kind: UnionKind::InOrder | UnionKind::Interleaved } => {
            for (input, branch) in plan.inputs.iter_mut().zip(branches) {
                let (renamed, mut own) =
                    (columns.iter().copied().zip(branch.iter().copied()).collect(), terms.clone());
                own.iter_mut().for_each(|term| rename(term, &renamed));
                input.update(|input| push(input, own));
            }
            return plan;
        }
        _ => {}
    }
    plan.inputs.iter_mut().for_each(|input| input.update(|input| push(input, std::mem::take(&mut below))));
    plan.filter(terms)
}

/// Takes out the terms that pass a test, but for one that can fail and whose guard would stay behind.
pub(super) fn take(terms: &mut Vec<Expr>, mut test: impl FnMut(&Expr) -> bool) -> Vec<Expr> {
    let mut guarded = ColumnSet::new();
    let is_taken = |term: &mut Expr| {
        let is_taken = test(term)
            && (guarded.is_empty() || !term.can_fail() || columns_of([&*term]).is_disjoint(&guarded));
        if !is_taken {
            term.for_each_column(&mut |id| _ = guarded.insert(id));
        }
        is_taken
    };
    terms.extract_if(.., is_taken).collect()
}

/// Takes out the terms that can be written in the inputs of `columns`, and writes them so.
fn substitute(terms: &mut Vec<Expr>, columns: &[(ColumnId, Expr)], others: &ColumnSet) -> Vec<Expr> {
    if terms.is_empty() {
        return Vec::new();
    }
    let values: HashMap<ColumnId, &Expr> = columns.iter().map(|(id, value)| (*id, value)).collect();
    let mut taken = take(terms, |term| {
        let (mut growth, mut can_move) = (0, true);
        term.for_each_column(&mut |id| {
            can_move &= !others.contains(&id) && values.get(&id).is_none_or(|value| !value.is_volatile());
            growth += values.get(&id).map_or(0, |value| value.size() - 1);
        });
        can_move && (growth == 0 || term.size() + growth <= GROWN_SIZE)
    });
    for term in &mut taken {
        term.replace(&mut |part| Some((*values.get(&part.as_column()?)?).clone()));
    }
    taken
}

fn push_into_join(mut plan: Plan, mut terms: Vec<Expr>) -> Plan {
    let keeps_order = plan.keeps_order();
    let (mut right, mut left) = (plan.pop_input(), plan.pop_input());
    let Operator::Join(mut kind, mut on) = plan.operator else { return plan };
    let [mut of_left, mut of_right] =
        [&left, &right].map(|side| side.outputs().into_iter().collect::<ColumnSet>());
    // A filter that no row of nulls passes leaves nothing of an outer join's unmatched rows.
    let rejects = |side: &ColumnSet| terms.iter().any(|term| rejects_nulls(term, side));
    match (kind, rejects(&of_left), rejects(&of_right)) {
        (JoinKind::Left, _, true) | (JoinKind::Full, true, true) if !keeps_order => {
            return push(left.join(right, JoinKind::Inner, on), terms);
        }
        (JoinKind::Full, true, false) => kind = JoinKind::Left,
        (JoinKind::Full, false, true) => {
            (kind, left, right, of_left, of_right) = (JoinKind::Left, right, left, of_right, of_left);
        }
        _ => {}
    }
    let is_of = |term: &Expr, side: &ColumnSet| !term.is_volatile() && columns_of([term]).is_subset(side);
    let (mut for_left, mut for_right) = (Vec::new(), Vec::new());
    if kind != JoinKind::Full {
        for_right = take(&mut on, |term| is_of(term, &of_right));
        for_left = take(&mut terms, |term| is_of(term, &of_left));
        for_right
            .extend(Classes::new(&on).implied(&for_left).into_iter().filter(|term| is_of(term, &of_right)));
    }
    push(left, for_left).join(push(right, for_right), kind, on).filter(terms)
}

/// Whether `term` cannot be true where all of these columns are null.
pub(super) fn rejects_nulls(term: &Expr, columns: &ColumnSet) -> bool {
    fn is_null(value: &Expr, columns: &ColumnSet) -> bool {
        match &value.kind {
            Kind::Column(id) => columns.contains(id),
            Kind::Compare(Comparison::IsDistinctFrom | Comparison::IsNotDistinctFrom) => false,
            Kind::Compare(_) | Kind::Like { .. } => {
                value.args.iter().any(|operand| is_null(operand, columns))
            }
            Kind::Call(kernel) if STRICT_KERNELS.contains(&kernel.name()) => {
                value.args.iter().any(|operand| is_null(operand, columns))
            }
            Kind::Widen | Kind::Field(_) | Kind::InList | Kind::Not => is_null(&value.args[0], columns),
            _ => false,
        }
    }
    match &term.kind {
        Kind::Not if term.args[0].kind == Kind::IsNull => is_null(&term.args[0].args[0], columns),
        Kind::And => term.args.iter().any(|part| rejects_nulls(part, columns)),
        Kind::Or => term.args.iter().all(|part| rejects_nulls(part, columns)),
        _ => is_null(term, columns),
    }
}
