//! From our expressions to DataFusion's.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Case, Cast, Expr as Lowered, Like, Operator, binary_expr, lit};

use crate::error::error;
use crate::types::TEXT;
use crate::{ColumnId, Expr, Kind, Result, cast, scalars};

/// A guarded term is written twice, so each level of them may double an expression.
const MAX_GUARD_DEPTH: usize = 12;
/// Comparing a column with this many constants is quicker than hashing it.
const COMPARED_ITEMS: usize = 4;

impl Expr {
    /// The same expression for DataFusion's physical planner. `column` says where each column is.
    pub fn lower(&self, column: &dyn Fn(ColumnId) -> Result<Lowered>) -> Result<Lowered> {
        Lowering { column, guards: 0 }.lower(self)
    }

    /// The conditions of a filter. Those that can fail come last as one, and see only rows that passed all before them.
    pub fn lower_filter(
        terms: &[Self],
        column: &dyn Fn(ColumnId) -> Result<Lowered>,
    ) -> Result<Vec<Lowered>> {
        let (mut safe, mut risky) = (Vec::new(), Vec::new());
        let any_fails = terms.iter().any(Self::can_fail);
        for term in terms {
            let is_risky = any_fails && (term.can_fail() || term.is_volatile());
            if is_risky { &mut risky } else { &mut safe }.push(term.lower(column)?);
        }
        if let Some(last) = risky.pop() {
            let earlier = balanced(safe.clone(), Operator::And).into_iter().chain(risky);
            safe.push(case(earlier.map(|term| (term.is_not_true(), lit(false))).collect(), last));
        }
        Ok(safe)
    }
}

#[derive(Clone, Copy)]
struct Lowering<'a> {
    column: &'a dyn Fn(ColumnId) -> Result<Lowered>,
    guards: usize,
}

impl Lowering<'_> {
    fn all(self, exprs: &[Expr]) -> Result<Vec<Lowered>> {
        exprs.iter().map(|expr| self.lower(expr)).collect()
    }

    fn lower(self, expr: &Expr) -> Result<Lowered> {
        let operand = |place: usize| self.lower(&expr.args[place]);
        Ok(match &expr.kind {
            Kind::Column(id) => (self.column)(*id)?,
            Kind::Literal(value) => Lowered::Literal(value.clone(), None),
            Kind::Quoted(text) => lit(ScalarValue::Utf8View(Some(text.clone()))),
            Kind::Call(kernel) => match scalars::with_lambda(kernel, expr)? {
                Some((function, operands)) => function.call(self.all(&operands)?),
                None => kernel.udf(expr.data_type.clone()).call(self.all(&expr.args)?),
            },
            Kind::External(function) => function.call(self.all(&expr.args)?),
            Kind::Widen => Lowered::Cast(Cast::new(Box::new(operand(0)?), expr.data_type.clone())),
            Kind::Compare(operator) => binary_expr(operand(0)?, *operator, operand(1)?),
            Kind::And => self.junction(&expr.args, Operator::And)?,
            Kind::Or => self.junction(&expr.args, Operator::Or)?,
            Kind::Not => Lowered::Not(Box::new(operand(0)?)),
            Kind::IsNull => operand(0)?.is_null(),
            Kind::Case => {
                let branches =
                    (0..expr.args.len() / 2).map(|at| Ok((operand(2 * at)?, operand(2 * at + 1)?)));
                case(branches.collect::<Result<_>>()?, operand(expr.args.len() - 1)?)
            }
            Kind::InList if expr.args.len() <= 1 + COMPARED_ITEMS && expr.args[0].as_column().is_some() => {
                let tests = (1..expr.args.len()).map(|item| Ok(operand(0)?.eq(operand(item)?)));
                balanced(tests.collect::<Result<_>>()?, Operator::Or).unwrap_or(lit(false))
            }
            Kind::InList => operand(0)?.in_list(self.all(&expr.args[1..])?, false),
            Kind::Like { ignores_case } => Lowered::Like(Like::new(
                false,
                Box::new(operand(0)?),
                Box::new(operand(1)?),
                None,
                *ignores_case,
            )),
            Kind::Field(path) => {
                let names = path.iter().map(|name| lit(ScalarValue::Utf8View(Some(name.clone()))));
                scalars::FIELD
                    .udf(expr.data_type.clone())
                    .call([operand(0)?].into_iter().chain(names).collect())
            }
            Kind::Spelled => self.lower(&cast(expr.args[0].clone(), &TEXT)?)?,
            Kind::Lambda(_) => return Err(error!(Syntax, "only a function of lists takes a lambda")),
        })
    }

    fn junction(self, terms: &[Expr], operator: Operator) -> Result<Lowered> {
        let decisive = operator == Operator::Or;
        let (risky, safe): (Vec<&Expr>, Vec<&Expr>) = terms.iter().partition(|term| term.can_fail());
        let (volatile, safe): (Vec<&Expr>, Vec<&Expr>) =
            safe.into_iter().partition(|term| term.is_volatile());
        let Some((last, risky)) = risky.split_last() else {
            return Ok(balanced(self.all(terms)?, operator).unwrap_or(lit(!decisive)));
        };
        if self.guards == MAX_GUARD_DEPTH {
            return Err(error!(
                Limit,
                "conditions that can fail are inside one another more than {MAX_GUARD_DEPTH} deep"
            ));
        }
        let lower = |terms: &[&Expr], guards| {
            terms.iter().map(|term| Self { guards, ..self }.lower(term)).collect::<Result<Vec<_>>>()
        };
        let safe = balanced(lower(&safe, self.guards)?, operator);
        let earlier: Vec<Lowered> = safe.into_iter().chain(lower(risky, self.guards + 1)?).collect();
        let guard = |term: &Lowered| (if decisive { term.clone() } else { !term.clone() }, lit(decisive));
        let guards = earlier.iter().map(guard).collect();
        let all = [earlier, lower(&volatile, self.guards)?, vec![self.lower(last)?]].into_iter().flatten();
        Ok(case(guards, balanced(all.collect(), operator).unwrap_or(lit(!decisive))))
    }
}

fn case(branches: Vec<(Lowered, Lowered)>, otherwise: Lowered) -> Lowered {
    if branches.is_empty() {
        return otherwise;
    }
    let branches = branches.into_iter().map(|(when, then)| (Box::new(when), Box::new(then))).collect();
    Lowered::Case(Case::new(None, branches, Some(Box::new(otherwise))))
}

/// A tree whose depth is the logarithm of the number of terms, since DataFusion walks it by recursion.
fn balanced(mut terms: Vec<Lowered>, operator: Operator) -> Option<Lowered> {
    if terms.len() <= 1 {
        return terms.pop();
    }
    let right = terms.split_off(terms.len().div_ceil(2));
    Some(binary_expr(balanced(terms, operator)?, operator, balanced(right, operator)?))
}
