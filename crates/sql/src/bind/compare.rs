//! Comparisons, where the type of a column may be a guess.
//!
//! A column has one type, whatever the query does with it. A quoted literal takes that type, and where it cannot,
//! that one comparison looks at the text of the file.

use chunkmill_functions::types::TEXT;
use chunkmill_functions::{self as functions, Expr, Kind, SortKey};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::Operator;
use datafusion::sql::sqlparser::ast::{Expr as Sql, OrderByOptions, ValueWithSpan};

use super::{Binder, literal};
use crate::error::{error, fail};
use crate::{Cause, Doubt, Result};

impl<'a> Binder<'a> {
    pub(super) fn comparison(&mut self, left: &'a Sql, operator: Operator, right: &'a Sql) -> Result<Expr> {
        let (left, right) = (self.expr(left)?, self.expr(right)?);
        self.compare(left, operator, right)
    }

    pub(super) fn compare(&mut self, mut left: Expr, operator: Operator, mut right: Expr) -> Result<Expr> {
        let is_equality = !matches!(operator, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq);
        if !is_equality {
            self.check_order(&left)?;
            self.check_order(&right)?;
        }
        self.fit(&mut left, &mut right, is_equality)?;
        self.fit(&mut right, &mut left, is_equality)?;
        Ok(functions::compare(left, operator, right)?)
    }

    /// Makes a column and a quoted literal ready to be compared.
    fn fit(&mut self, column: &mut Expr, other: &mut Expr, is_equality: bool) -> Result<()> {
        let Kind::Quoted(text) = &other.kind else { return Ok(()) };
        if !self.context.is_guessed(column) {
            return Ok(());
        }
        let fits = match &column.data_type {
            text_type if *text_type == TEXT => {
                if starts_with_year(text) {
                    self.check(column, Doubt::Dates, "compared with a date")?;
                }
                self.note_textual(column);
                true
            }
            number if number.is_numeric() => match is_plain_number(text) || !is_equality {
                true => literal::number(text.trim()).map(|number| *other = number).is_ok(),
                false => false,
            },
            other_type => {
                other_type.is_nested() || functions::comparable(column.clone(), other.clone()).is_ok()
            }
        };
        if !fits && is_equality {
            *column = spelled(column.clone());
        }
        Ok(())
    }

    /// Refuses to order a column that is text only because of a few of its values.
    pub(super) fn check_order(&self, expr: &Expr) -> Result<()> {
        self.check(expr, Doubt::Order, "ordered")
    }

    fn check(&self, expr: &Expr, least: Doubt, how: &str) -> Result<()> {
        match self.context.origin(expr) {
            _ if expr.data_type != TEXT && expr.data_type != functions::types::JSON => Ok(()),
            Some(origin)
                if self.sources.doubt(&origin).is_some_and(|it| it == least || it == Doubt::Dates) =>
            {
                let refusal =
                    error!(Type, "{} cannot be {how}, since it is read as text", origin.path.join("."));
                Err(refusal.because(Cause::DoubtfulOrder(origin)))
            }
            Some(_) => Ok(()),
            // A choice among values, as `nullif` and `coalesce` make, has the order of those values.
            None if expr.kind == Kind::Case => {
                let mut results = expr.args.iter().skip(1).step_by(2).chain(expr.args.last());
                results.try_for_each(|result| self.check(result, least, how))
            }
            None => Ok(()),
        }
    }

    pub(super) fn is_doubtful(&self, expr: &Expr) -> bool {
        expr.data_type == TEXT && self.check_order(expr).is_err()
    }

    pub(super) fn note_textual(&mut self, expr: &Expr) {
        self.uses.textual.extend(self.context.origin(expr));
    }

    pub(super) fn sort_key(&self, value: Expr, options: OrderByOptions) -> Result<SortKey> {
        self.check_order(&value)?;
        Ok(functions::sort_key(value, options.asc == Some(false), options.nulls_first == Some(true)))
    }

    pub(super) fn between(&mut self, value: &'a Sql, low: &'a Sql, high: &'a Sql) -> Result<Expr> {
        let (value, low, high) = (self.expr(value)?, self.expr(low)?, self.expr(high)?);
        let value = self.once("between", value);
        Ok(Expr::and([
            self.compare(value.clone(), Operator::GtEq, low)?,
            self.compare(value, Operator::LtEq, high)?,
        ]))
    }

    pub(super) fn in_list(&mut self, value: &'a Sql, list: &'a [Sql]) -> Result<Expr> {
        let value = self.expr(value)?;
        let value = self.once("in", value);
        let (mut typed, mut as_spelled) = (Vec::new(), Vec::new());
        for item in list {
            let (mut column, mut item) = (value.clone(), self.expr(item)?);
            self.fit(&mut column, &mut item, true)?;
            if column == value { typed.push(item) } else { as_spelled.push(item) }
        }
        let tests = [(value.clone(), typed), (spelled(value), as_spelled)]
            .into_iter()
            .filter(|(_, it)| !it.is_empty());
        Ok(Expr::or(
            tests.map(|(value, list)| functions::in_list(value, list)).collect::<Result<Vec<_>, _>>()?,
        ))
    }

    pub(super) fn like(
        &mut self,
        text: &'a Sql,
        pattern: &'a Sql,
        escape: Option<&ValueWithSpan>,
        ignores_case: bool,
    ) -> Result<Expr> {
        let (mut text, mut pattern) = (self.expr(text)?, self.expr(pattern)?);
        let escape = escape.map(|escape| literal::value(&escape.value)).transpose()?;
        self.note_textual(&text);
        // A date is matched as it is printed, so that its spelling does not matter, unless the pattern rules that out.
        let is_timestamp = matches!(text.data_type, DataType::Timestamp(..));
        if let Some(written) =
            pattern.as_text().filter(|_| is_timestamp || text.data_type == DataType::Date32)
        {
            let is_printed =
                |it: char| it.is_ascii_digit() || "-%_".contains(it) || is_timestamp && ":+. T".contains(it);
            match written.chars().all(is_printed) {
                true => pattern = Expr::quoted(written.replace('T', " ")),
                false if self.context.is_guessed(&text) => text = spelled(text),
                false => fail!(
                    Value,
                    "LIKE sees a date as 2024-01-31, so '{written}' can match nothing; match strftime(..., FORMAT) instead"
                ),
            }
        }
        Ok(functions::like(text, pattern, escape, ignores_case)?)
    }
}

pub(super) fn spelled(value: Expr) -> Expr {
    Expr::new(Kind::Spelled, vec![value], TEXT)
}

/// `12`, `-0.50` or `1e3`, but not a code such as `007` or `+44`.
fn is_plain_number(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    !matches!(digits, [b'0', b'0'..=b'9', ..])
        && matches!(digits, [b'0'..=b'9' | b'.', ..])
        && text.parse::<f64>().is_ok()
}

fn starts_with_year(text: &str) -> bool {
    text.split_once('-')
        .is_some_and(|(year, _)| year.len() == 4 && year.bytes().all(|byte| byte.is_ascii_digit()))
}
