//! Classes of values that equalities make all the same, and the filters that follow from them.

use std::collections::{HashMap, HashSet};

use chunkmill_functions::{Expr, Kind};
use datafusion::logical_expr::Operator as Comparison;

use crate::plan::columns_of;

#[derive(Default)]
pub(super) struct Classes<'a> {
    /// A class that has been merged into another is left empty.
    members: Vec<Vec<&'a Expr>>,
    class_of: HashMap<&'a Expr, usize>,
}

/// The operands of `a = b`, if each uses some column and can be computed anywhere.
pub(super) fn operands(term: &Expr) -> Option<[&Expr; 2]> {
    let (Kind::Compare(Comparison::Eq), [first, second]) = (&term.kind, &term.args[..]) else { return None };
    let is_plain =
        |value: &Expr| !columns_of([value]).is_empty() && !value.can_fail() && !value.is_volatile();
    (is_plain(first) && is_plain(second)).then_some([first, second])
}

impl<'a> Classes<'a> {
    pub fn new(terms: impl IntoIterator<Item = &'a Expr>) -> Self {
        let mut classes = Self::default();
        for pair in terms.into_iter().filter_map(operands) {
            let [mut kept, mut merged] = pair.map(|value| classes.position(value));
            if classes.members[kept].len() < classes.members[merged].len() {
                (kept, merged) = (merged, kept);
            }
            let moved = std::mem::take(&mut classes.members[merged]);
            classes.class_of.extend(moved.iter().map(|value| (*value, kept)));
            classes.members[kept].extend(moved);
        }
        classes
    }

    fn position(&mut self, value: &'a Expr) -> usize {
        *self.class_of.entry(value).or_insert_with(|| {
            self.members.push(vec![value]);
            self.members.len() - 1
        })
    }

    pub fn all(&self) -> impl Iterator<Item = &[&'a Expr]> {
        self.members.iter().filter(|class| !class.is_empty()).map(Vec::as_slice)
    }

    /// The values that equal this one, with itself, if there are any others.
    pub fn of(&self, value: &Expr) -> &[&'a Expr] {
        self.class_of.get(value).map_or(&[], |&class| &self.members[class])
    }

    /// What the comparisons of a value with constants among `terms` say of its equals.
    pub fn implied(&self, terms: &[Expr]) -> Vec<Expr> {
        let (mut known, mut implied): (HashSet<_>, _) = (terms.iter().cloned().collect(), Vec::new());
        for (term, value) in terms.iter().filter_map(|term| Some((term, compared(term)?))) {
            for &other in self.of(value) {
                let mut term = term.clone();
                term.replace(&mut |part| (part == value).then(|| other.clone()));
                implied.extend(known.insert(term.clone()).then_some(term));
            }
        }
        implied
    }
}

/// The one value that a condition compares with constants, if it does no more.
fn compared(term: &Expr) -> Option<&Expr> {
    match term.kind {
        Kind::Compare(_) | Kind::InList => {
            let mut varying = term.args.iter().filter(|operand| operand.as_constant().is_none());
            varying.next().filter(|_| varying.next().is_none())
        }
        Kind::And | Kind::Or => {
            let value = compared(&term.args[0])?;
            term.args[1..].iter().all(|part| compared(part) == Some(value)).then_some(value)
        }
        _ => None,
    }
}
