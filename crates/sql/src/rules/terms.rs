//! A condition as a filter sees it: a list of terms, for which null is as good as false.

use chunkmill_functions::{Expr, Kind};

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
