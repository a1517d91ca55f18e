//! The share of rows that pass a condition, where no sample can tell.

use std::collections::BTreeMap;

use chunkmill_functions::{Expr, Kind};
use datafusion::logical_expr::Operator as Comparison;

use super::Estimator;
use super::values::range;

/// For a column of which nothing is known, which would otherwise seem to be a key.
const EQUAL: f64 = 0.1;
const PATTERN: f64 = 0.1;
const OTHER: f64 = 1.0 / 3.0;

impl Estimator {
    /// The share of this many rows that pass all of `terms`.
    pub fn share<'a>(&self, terms: impl IntoIterator<Item = &'a Expr>, rows: f64) -> f64 {
        // The two bounds of a range are far from independent.
        let (mut share, mut ranges) = (1.0, BTreeMap::new());
        for term in terms {
            match self.bounds(term, rows) {
                Some((column, from, to)) => {
                    let (first, last) = ranges.entry(crate::plan::columns_of([column])).or_insert((0.0, 1.0));
                    (*first, *last) = (from.max(*first), to.min(*last));
                }
                None => share *= self.passing(term, rows),
            }
        }
        ranges.values().fold(share, |share, (first, last)| share * (last - first).max(1.0 / rows))
    }

    /// What a comparison with a constant leaves of a value whose range is known, as parts of that range.
    fn bounds<'a>(&self, term: &'a Expr, rows: f64) -> Option<(&'a Expr, f64, f64)> {
        let (Kind::Compare(operator), [first, second]) = (&term.kind, &term.args[..]) else { return None };
        let (value, operator, constant) = match second.as_constant() {
            Some(constant) => (first, *operator, constant),
            None => (second, operator.swap()?, first.as_constant()?),
        };
        let values = self.of(value, rows);
        let ((least, most), (bound, _)) = (values.range?, range(&constant.to_array().ok()?)?);
        // The bound itself is one of the values.
        let step = (most - least).max(f64::MIN_POSITIVE) / values.domain.max(2.0);
        let part = |bound: f64| ((bound - least) / (most - least + step)).clamp(0.0, 1.0);
        match operator {
            Comparison::Lt => Some((value, 0.0, part(bound))),
            Comparison::LtEq => Some((value, 0.0, part(bound + step))),
            Comparison::GtEq => Some((value, part(bound), 1.0)),
            Comparison::Gt => Some((value, part(bound + step), 1.0)),
            _ => None,
        }
    }

    fn passing(&self, term: &Expr, rows: f64) -> f64 {
        let equal = |operands: &[Expr]| {
            let varying = operands.iter().filter(|operand| operand.as_constant().is_none());
            let count = |operand: &Expr| match self.of(operand, rows) {
                values if values.is_known => values.distinct,
                values => values.distinct.min(1.0 / EQUAL),
            };
            1.0 / varying.map(count).fold(1.0, f64::max)
        };
        let failing = |part: &Expr| 1.0 - self.share([part], rows);
        match &term.kind {
            Kind::Literal(_) => f64::from(term.as_bool() == Some(true)),
            Kind::And => self.share(&term.args, rows),
            Kind::Or => 1.0 - term.args.iter().map(failing).product::<f64>(),
            Kind::Not => failing(&term.args[0]).max(EQUAL),
            Kind::IsNull => self.of(&term.args[0], rows).null_share,
            Kind::Compare(Comparison::Eq | Comparison::IsNotDistinctFrom) => equal(&term.args),
            Kind::Compare(Comparison::NotEq | Comparison::IsDistinctFrom) => {
                (1.0 - equal(&term.args)).max(0.5)
            }
            Kind::InList => (equal(&term.args[..1]) * (term.args.len() - 1) as f64).min(1.0),
            Kind::Like { .. } => PATTERN,
            _ => OTHER,
        }
    }
}
