//! Macros and variables.

use chunkmill_functions::{self as functions, Expr, types};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{Expr as Sql, Ident};

use super::scope::Scope;
use super::{Binder, Relation, literal, same_name};
use crate::error::{error, fail};
use crate::parse::{Macro, is_plain_number, too_large};
use crate::{Cause, Result, Statement};

/// Macros that each use another twice would otherwise take for ever.
const MOST_CALLS: usize = 100_000;

/// The value of a macro's parameter.
#[derive(Clone)]
pub(super) struct Argument<'a> {
    pub name: &'a str,
    pub value: Expr,
    /// Whether a variable has a part in it.
    pub is_given: bool,
    /// The innermost query whose columns it uses, or `usize::MAX` for none.
    pub level: usize,
}

impl<'a> Binder<'a> {
    pub(super) fn find_macro(&self, name: &str, is_table: bool) -> Option<&'a Macro> {
        self.objects?.macros.get(name).map(|found| &**found).filter(|found| found.is_table == is_table)
    }

    pub(super) fn is_argument(&self, name: &str) -> bool {
        self.arguments.iter().any(|argument| same_name(argument.name, name))
    }

    /// Does `work` with these arguments in sight, and no others.
    pub(super) fn with_arguments<T>(
        &mut self,
        arguments: Vec<Argument<'a>>,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = std::mem::replace(&mut self.arguments, arguments);
        let outcome = work(self);
        self.arguments = outer;
        outcome
    }

    /// `receiver` is what stands before the dot of `x.twice()`.
    pub(super) fn value_macro(
        &mut self,
        (name, definition): (&str, &'a Macro),
        receiver: Option<Expr>,
        written: &[(Option<&'a Ident>, &'a Sql)],
    ) -> Result<Expr> {
        let arguments = self.macro_arguments(name, definition, receiver, written)?;
        // The parameters of the lambdas around the call are not the body's.
        let lambdas =
            self.level().parameters.iter_mut().map(|(name, _)| std::mem::take(name)).collect::<Vec<_>>();
        let value = self.with_arguments(arguments, |binder| binder.value_of(&definition.body));
        self.level().parameters.iter_mut().zip(lambdas).for_each(|((hidden, _), name)| *hidden = name);
        value
    }

    pub(super) fn table_macro(
        &mut self,
        (name, definition): (&str, &'a Macro),
        written: &[(Option<&'a Ident>, &'a Sql)],
    ) -> Result<Relation> {
        let (rows, mut level) = self.within(Scope::default(), |binder| {
            let arguments = binder.macro_arguments(name, definition, None, written)?;
            let body = &definition.body;
            binder.with_arguments(arguments, |binder| {
                binder.inside(body, None, |binder| binder.query(&body.query))
            })
        })?;
        // An argument may hold a subquery, which the body then uses as it would the query around it.
        let needed = rows.plan.free_columns();
        let plan = match needed.iter().any(|&id| level.is_pending(id)) {
            true => {
                let arguments = level.place(Default::default(), &needed, None, &self.context)?;
                arguments.join(rows.plan, crate::plan::JoinKind::Inner, Vec::new())
            }
            false => rows.plan,
        };
        Ok(Relation { plan, hidden: Vec::new(), ..rows })
    }

    fn value_of(&mut self, statement: &'a Statement) -> Result<Expr> {
        let Some(value) = statement.value() else { fail!(Syntax, "one value is needed here") };
        self.inside(statement, None, |binder| binder.expr(value))
    }

    fn macro_arguments(
        &mut self,
        name: &str,
        Macro { parameters, .. }: &'a Macro,
        receiver: Option<Expr>,
        written: &[(Option<&'a Ident>, &'a Sql)],
    ) -> Result<Vec<Argument<'a>>> {
        self.macro_calls += 1;
        if self.macro_calls > MOST_CALLS {
            return Err(too_large());
        }
        let misfit = || {
            let names: Vec<_> = parameters.iter().map(|(parameter, _)| parameter.value.as_str()).collect();
            error!(Name, "these arguments do not fit the macro {name}({})", names.join(", "))
        };
        let mut given: Vec<_> =
            receiver.map(|value| (None, (value, false, self.levels.len() - 1))).into_iter().collect();
        for &(label, value) in written {
            let (before, start) = (self.variables_used, self.resolved.len());
            let value = self.expr(value)?;
            let levels =
                self.resolved[start..].iter().map(|it| it.0).filter(|&level| level < self.levels.len());
            given.push((label, (value, self.variables_used > before, levels.max().unwrap_or(usize::MAX))));
        }
        let mut values = vec![None; parameters.len()];
        for (position, (label, value)) in given.into_iter().enumerate() {
            let by_name =
                |label: &Ident| parameters.iter().position(|(it, _)| same_name(&it.value, &label.value));
            let place = label.map_or(Some(position), by_name).and_then(|at| values.get_mut(at));
            *place.filter(|place| place.is_none()).ok_or_else(misfit)? = Some(value);
        }
        let arguments = parameters.iter().zip(values).map(|((parameter, default), value)| {
            let (value, is_given, level) = match (value, default) {
                (Some(value), _) => value,
                (None, Some(default)) => (self.value_of(default)?, false, usize::MAX),
                (None, None) => return Err(misfit()),
            };
            Ok(Argument { name: &parameter.value, value, is_given, level })
        });
        arguments.collect()
    }

    /// `getvariable(name)`, which as in DuckDB is null if there is none.
    pub(super) fn variable(&mut self, arguments: &[Expr]) -> Result<Expr> {
        let ([name], Some(objects)) = (arguments, self.objects) else {
            fail!(Type, "getvariable takes one name")
        };
        let Some(name) = name.as_text() else { fail!(Type, "getvariable takes a name in single quotes") };
        self.variables_used += 1;
        let Some(kept) = objects.variables.get(&name.to_lowercase()) else {
            return match objects.parameter(name) {
                Some(text) if is_plain_number(text.strip_prefix('-').unwrap_or(text)) => {
                    literal::number(text)
                }
                Some(text) => Ok(Expr::quoted(text)),
                None => Ok(Expr::literal(ScalarValue::Null)),
            };
        };
        let value = match (kept.outcome.get(), &kept.query) {
            (Some(row), _) => self.row_of(row, 0)?.pop(),
            // Before its statement has run, only a value that needs no rows is known.
            (None, Some(query)) => {
                self.macro_calls += 1;
                let is_affordable = self.macro_calls <= MOST_CALLS;
                is_affordable
                    .then(|| {
                        self.within(Scope::default(), |binder| {
                            binder.with_arguments(Vec::new(), |binder| binder.value_of(query))
                        })
                        .ok()
                    })
                    .flatten()
                    .map(|it| it.0)
            }
            (None, None) => None,
        };
        match value.filter(|value| value.as_constant().is_some()) {
            // Text takes the type that it is used as, like that of a parameter.
            Some(value) => Ok(value.as_text().map(Expr::quoted).unwrap_or(value)),
            None => Err(error!(Name, "the variable {name} has not been set yet").because(Cause::Pending)),
        }
    }

    /// A row of an earlier result, as constants.
    pub(super) fn row_of(&self, rows: &RecordBatch, row: usize) -> Result<Vec<Expr>> {
        let values = rows.schema_ref().fields().iter().zip(rows.columns()).map(|(field, values)| {
            let value = Expr::literal(ScalarValue::try_from_array(values, row)?);
            Ok(functions::convert(value, &self.zone().apply_to(&types::canonical(field))))
        });
        values.collect()
    }
}
