//! A condition as a filter sees it: a list of terms, for which null is as good as false.

use chunkmill_functions::{Expr, Kind};
use datafusion::logical_expr::Operator as Comparison;

use crate::plan::columns_of;

/// The terms that must all be true for `condition` to be.
pub(crate) fn terms_of(condition: Expr) -> Vec<Expr> {
    match is_true(condition) {
        Expr { kind: Kind::And, args, .. } => args,
        always if always.as_bool() == Some(true) => Vec::new(),
        term => vec![term],
    }
}

/// A condition that is true where this one is.
fn is_true(mut condition: Expr) -> Expr {
    let is_junction = |expr: &Expr| matches!(expr.kind, Kind::And | Kind::Or);
    if condition.kind == Kind::Not && is_junction(&condition.args[0]) {
        condition = condition.negated();
        let (was_and, terms) = (condition.kind == Kind::And, condition.args.into_iter().map(Expr::negated));
        condition = if was_and { Expr::or(terms) } else { Expr::and(terms) };
    }
    let is_null = |expr: &Expr| expr.as_constant().is_some_and(|value| value.is_null());
    match condition.kind {
        Kind::And => Expr::and(condition.args.into_iter().map(is_true)),
        Kind::Or => factor(Expr::or(condition.args.into_iter().map(is_true))),
        Kind::Not if is_null(&condition.args[0]) => Expr::literal(false),
        Kind::Compare(Comparison::Eq)
            if condition.args[0] == condition.args[1] && !condition.is_volatile() =>
        {
            condition.args.swap_remove(0).is_null().negated()
        }
        _ if is_null(&condition) => Expr::literal(false),
        _ => condition,
    }
}

/// `(a AND b) OR (a AND c)` is `a AND (b OR c)`, where `a` may be the key of a join.
fn factor(choice: Expr) -> Expr {
    fn terms(branch: &Expr) -> &[Expr] {
        if branch.kind == Kind::And { &branch.args } else { std::slice::from_ref(branch) }
    }
    let (Kind::Or, [first, rest @ ..]) = (&choice.kind, &choice.args[..]) else { return choice };
    let is_common = |term: &&Expr| {
        rest.iter().all(|branch| terms(branch).contains(term)) && !term.can_fail() && !term.is_volatile()
    };
    let common: Vec<Expr> = terms(first).iter().filter(is_common).cloned().collect();
    if common.is_empty() {
        return choice;
    }
    let own = |branch| Expr::and(terms(branch).iter().filter(|term| !common.contains(term)).cloned());
    let rest = Expr::or(choice.args.iter().map(own));
    Expr::and(common.into_iter().chain([rest]))
}

/// Terms that hold for every row that passes any of these filters: those that all have, and for each column that all
/// test, the choice among their tests.
pub(super) fn in_common(filters: &[Vec<Expr>]) -> Vec<Expr> {
    let Some(first) = filters.first() else { return Vec::new() };
    let is_safe = |term: &&Expr| !term.can_fail() && !term.is_volatile();
    let is_common = |term: &&Expr| filters.iter().all(|terms| terms.contains(term));
    let common: Vec<Expr> = first.iter().filter(is_safe).filter(is_common).cloned().collect();
    let choices = columns_of(first).into_iter().map(|id| {
        let mut branches = Vec::new();
        for terms in filters {
            let own = terms
                .iter()
                .filter(is_safe)
                .filter(|it| columns_of([*it]).iter().eq([&id]) && !common.contains(it));
            let branch = Expr::and(own.cloned());
            if !branches.contains(&branch) {
                branches.push(branch);
            }
        }
        Expr::or(branches)
    });
    let choices: Vec<_> = choices.filter(|choice| choice.as_bool().is_none()).collect();
    [common, choices].concat()
}
