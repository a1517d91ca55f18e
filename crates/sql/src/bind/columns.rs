//! `COLUMNS(...)`: one expression for each of several columns.
//!
//! The expression is bound once for each, and the call stands for another column each time.

use std::sync::LazyLock;

use chunkmill_functions::Expr;
use datafusion::sql::sqlparser::ast::{
    Expr as Sql, Function, FunctionArg, FunctionArgExpr, FunctionArguments, WildcardAdditionalOptions,
};
use regex::Regex;

use super::macros::Argument;
use super::star::{Item, parts};
use super::{Binder, call, same_name};
use crate::error::{error, fail};
use crate::parse::{UNPACKED_COLUMNS, plain_name};
use crate::{Cause, Error, Result, SourceId};

static PLAIN: LazyLock<WildcardAdditionalOptions> = LazyLock::new(WildcardAdditionalOptions::default);

/// The binding of an expression that may hold `COLUMNS`.
#[derive(Default)]
pub(super) struct Expansion<'a> {
    position: usize,
    chosen: Option<Chosen<'a>>,
}

pub(super) struct Chosen<'a> {
    written: &'a FunctionArguments,
    pub items: Vec<Item>,
    /// The sources whose unseen columns might be chosen too.
    pub open: Vec<SourceId>,
    pattern: Option<Regex>,
}

impl Chosen<'_> {
    /// `alias`, with a column's name for `\0`, and the groups of its match for `\1` and so on.
    pub fn renamed(&self, alias: &str, name: &str) -> String {
        let groups = self.pattern.as_ref().and_then(|pattern| pattern.captures(name));
        let group =
            |number| if number == 0 { Some(name) } else { Some(groups.as_ref()?.get(number)?.as_str()) };
        let mut pieces = alias.split('\\');
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(first, |renamed, piece| match piece.chars().next().and_then(|sign| sign.to_digit(10)) {
            Some(number) => renamed + group(number as usize).unwrap_or_default() + &piece[1..],
            None => renamed + "\\" + piece,
        })
    }
}

/// The call, if `expr` is `*COLUMNS(...)`.
pub(super) fn unpacked(expr: &Sql) -> Option<&Function> {
    let Sql::Function(call) = expr else { return None };
    plain_name(&call.name).filter(|name| name.value == UNPACKED_COLUMNS).map(|_| call)
}

impl<'a> Binder<'a> {
    /// What `*` stands for.
    pub(super) fn all_columns(&mut self, open: &mut Vec<SourceId>) -> Result<Vec<Item>> {
        self.star(&[], &PLAIN, open)
    }

    /// What `bind` gives: once, or once for each column of a `COLUMNS` that it meets.
    pub(super) fn expand<T>(
        &mut self,
        bind: impl Fn(&mut Self) -> Result<T>,
    ) -> Result<(Vec<T>, Option<Chosen<'a>>)> {
        let mut expansion = Expansion::default();
        let mut all = Vec::new();
        while all.is_empty() || expansion.chosen.as_ref().is_some_and(|it| all.len() < it.items.len()) {
            let outer = self.level().expansion.replace(Expansion { position: all.len(), ..expansion });
            let bound = bind(self);
            expansion = std::mem::replace(&mut self.level().expansion, outer).unwrap_or_default();
            all.push(bound?);
        }
        Ok((all, expansion.chosen))
    }

    /// The column whose turn it is.
    pub(super) fn one_of_columns(&mut self, call: &'a Function) -> Result<Expr> {
        let Some(Expansion { position, chosen }) = self.level().expansion.take() else {
            fail!(Syntax, "COLUMNS can be only in a select list, WHERE, HAVING, QUALIFY, ORDER BY or UNPIVOT")
        };
        let chosen = chosen.map_or_else(|| self.choose(call), Ok)?;
        if *chosen.written != call.args {
            fail!(Syntax, "one expression cannot hold two different COLUMNS");
        }
        let value = chosen.items[position].expr.clone();
        self.level().expansion = Some(Expansion { position, chosen: Some(chosen) });
        Ok(self.note_column(value))
    }

    /// Expressions among which `*COLUMNS(...)` stands for all its columns.
    pub(super) fn unpack(&mut self, written: &'a Sql) -> Result<Vec<Expr>> {
        let Some(call) = unpacked(written) else { return Ok(vec![self.expr(written)?]) };
        Ok(self.choose(call)?.items.into_iter().map(|item| self.note_column(item.expr)).collect())
    }

    fn note_column(&mut self, value: Expr) -> Expr {
        self.note_untyped(&value);
        self.resolved.push((self.levels.len() - 1, self.context.origin(&value)));
        value
    }

    fn choose(&mut self, call: &'a Function) -> Result<Chosen<'a>> {
        let form = || error!(Syntax, "COLUMNS takes a star, a pattern, a list of names or a lambda");
        let FunctionArguments::List(list) = &call.args else { return Err(form()) };
        let [FunctionArg::Unnamed(argument)] = &list.args[..] else { return Err(form()) };
        let mut chosen = Chosen { written: &call.args, items: Vec::new(), open: Vec::new(), pattern: None };
        chosen.items = match argument {
            FunctionArgExpr::WildcardWithOptions(options) => self.star(&[], options, &mut chosen.open)?,
            FunctionArgExpr::QualifiedWildcard(table) => {
                self.star(&parts(table), &PLAIN, &mut chosen.open)?
            }
            FunctionArgExpr::Wildcard | FunctionArgExpr::Expr(_) => self.all_columns(&mut chosen.open)?,
        };
        if let FunctionArgExpr::Expr(test) = argument {
            let wanted = self.wanted(test, &mut chosen)?;
            for (item, _) in chosen.items.iter().zip(&wanted).filter(|(_, is_wanted)| !**is_wanted) {
                self.leave_out(&item.expr);
            }
            let mut wanted = wanted.into_iter();
            chosen.items.retain(|_| wanted.next() == Some(true));
        }
        if chosen.items.is_empty() {
            let cause =
                Cause::UnknownName { name: argument.to_string(), nearest: None, sources: chosen.open };
            return Err(error!(Name, "no column fits COLUMNS({argument})").because(cause));
        }
        Ok(chosen)
    }

    /// Whether each of the items passes `test`.
    fn wanted(&mut self, test: &'a Sql, chosen: &mut Chosen) -> Result<Vec<bool>> {
        let names = || chosen.items.iter().map(|item| item.name.as_str());
        if let Some((parameters, body, arrow)) = call::lambda(test) {
            self.arrows.extend(arrow);
            let passes = names().map(|name| {
                let argument = Argument {
                    name: &parameters[0].value,
                    value: Expr::quoted(name),
                    is_given: false,
                    level: usize::MAX,
                };
                let arguments = [&self.arguments[..], &[argument]].concat();
                let value =
                    self.with_arguments(arguments, |binder| binder.constant(body, "the lambda of COLUMNS"))?;
                Ok(chunkmill_functions::condition(value)?.as_bool() == Some(true))
            });
            return passes.collect();
        }
        let value = self.constant(test, "the argument of COLUMNS")?;
        if let Some(pattern) = value.as_text() {
            let pattern = Regex::new(pattern)
                .map_err(|fault| error!(Value, "the pattern of COLUMNS is not valid: {fault}"))?;
            let passes = names().map(|name| pattern.is_match(name)).collect();
            chosen.pattern = Some(pattern);
            return Ok(passes);
        }
        let listed = super::literal::texts(&value)
            .ok_or_else(|| error!(Type, "COLUMNS takes a list of names, not {test}"))?;
        if let Some(missing) = listed.iter().find(|wanted| !names().any(|name| same_name(name, wanted))) {
            return Err(Error::unknown_column(
                missing.clone(),
                names().map(str::to_owned).collect(),
                chosen.open.clone(),
            ));
        }
        Ok(names().map(|name| listed.iter().any(|wanted| same_name(name, wanted))).collect())
    }
}
