//! Expressions.

use chunkmill_functions::{self as functions, Arguments, ErrorKind, Expr};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::Operator;
use datafusion::logical_expr::Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
use datafusion::sql::sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CaseWhen, CastKind, CeilFloorKind, DateTimeField, Expr as Sql,
    Subscript, TrimWhereField, UnaryOperator, Value,
};

use super::span::span;
use super::{Binder, literal, types};
use crate::error::fail;
use crate::parse::{EXPRESSION_DEPTH, EXPRESSION_SIZE, too_deep, too_large};
use crate::{Cause, Error, Origin, Result};

impl<'a> Binder<'a> {
    pub(super) fn expr(&mut self, expr: &'a Sql) -> Result<Expr> {
        let start = self.resolved.len();
        self.depth += 1;
        let bound = match self.depth > EXPRESSION_DEPTH + 1 {
            true => Err(too_deep()),
            false => crate::deeper(|| self.operation(expr)),
        };
        self.depth -= 1;
        let origins = || self.resolved[start..].iter().filter_map(|(_, origin)| origin.clone());
        match bound {
            Ok(bound) if bound.size() > EXPRESSION_SIZE => Err(too_large()),
            Ok(bound) => {
                if bound.args.is_empty() && bound.as_column().is_none() {
                    self.uses.checked.extend(origins());
                }
                Ok(bound)
            }
            Err(error) if error.kind() == ErrorKind::Limit => Err(error),
            Err(error) => Err(blame(error, origins).at(|| span(expr))),
        }
    }

    pub(super) fn exprs(&mut self, exprs: impl IntoIterator<Item = &'a Sql>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    pub(super) fn condition(&mut self, expr: &'a Sql) -> Result<Expr> {
        let value = self.expr(expr)?;
        functions::condition(value).map_err(|fault| Error::from(fault).at(|| span(expr)))
    }

    /// Calls a function of the catalogue.
    pub(super) fn apply(&self, name: &str, values: Vec<Expr>) -> Result<Expr> {
        Ok(self.zone().call(name, Arguments { now: self.now, ..Arguments::of(values) })?)
    }

    fn apply_to(&mut self, name: &str, operands: impl IntoIterator<Item = &'a Sql>) -> Result<Expr> {
        let values = self.exprs(operands)?;
        self.apply(name, values)
    }

    fn operation(&mut self, expr: &'a Sql) -> Result<Expr> {
        let not_if = |negated: bool, test: Expr| if negated { test.negated() } else { test };
        Ok(match expr {
            Sql::Identifier(name) => self.name(&[&name.value]).map_err(|error| match name.quote_style {
                Some('"') => suggest_single_quotes(error),
                _ => error,
            })?,
            Sql::CompoundIdentifier(parts) => {
                self.name(&parts.iter().map(|it| it.value.as_str()).collect::<Vec<_>>())?
            }
            Sql::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain)?,
            Sql::Nested(inner) => self.expr(inner)?,
            Sql::Value(value) => {
                let is_given =
                    self.current.is_some_and(|it| it.parameters.binary_search(&value.span.start).is_ok());
                self.variables_used += usize::from(is_given);
                literal::value(&value.value)?
            }
            Sql::TypedString(text) => functions::cast(
                literal::value(&text.value.value)?,
                &self.zone().apply_to(&types::of(&text.data_type)?),
            )?,
            Sql::Interval(interval) => self.interval(interval)?,
            Sql::Cast { kind, expr, data_type, array: false, format: None } => {
                let (value, data_type) = (self.expr(expr)?, self.zone().apply_to(&types::of(data_type)?));
                self.note_textual(&value);
                match kind {
                    // The cast says that text is meant, so its result must not pass for the source's column.
                    _ if value.data_type == data_type && self.is_doubtful(&value) => {
                        super::compare::spelled(value)
                    }
                    CastKind::Cast | CastKind::DoubleColon => match self.context.origin(&value) {
                        Some(Origin { source, path }) => {
                            let table = self.labels.get(&source).map_or("", String::as_str);
                            functions::cast_of(
                                format!("{table}, column {}", path.join(".")),
                                value,
                                &data_type,
                            )?
                        }
                        None => functions::cast(value, &data_type)?,
                    },
                    CastKind::TryCast | CastKind::SafeCast => functions::try_cast(value, &data_type)?,
                }
            }
            Sql::Function(call) => self.call(call, None)?,
            Sql::UnaryOp { op, expr } => self.unary(*op, expr)?,
            Sql::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                let terms = chain(expr, op).into_iter().map(|term| self.condition(term));
                let terms = terms.collect::<Result<Vec<_>>>()?;
                if *op == BinaryOperator::And { Expr::and(terms) } else { Expr::or(terms) }
            }
            Sql::BinaryOp { right, .. } if self.arrows.iter().any(|arrow| std::ptr::eq(*arrow, expr)) => {
                self.expr(right)?
            }
            Sql::BinaryOp { left, op: op @ BinaryOperator::Arrow, right } => {
                self.binary(left, op, right).map_err(|error| match error.cause() {
                    Cause::UnknownName { name, nearest: None, .. } if *name == left.to_string() => error
                        .explained(
                            "-> looks into JSON; it makes a lambda only in a function such as list_transform",
                        ),
                    _ => error,
                })?
            }
            Sql::BinaryOp { left, op, right } => self.binary(left, op, right)?,
            Sql::IsNull(value) | Sql::IsUnknown(value) => self.expr(value)?.is_null(),
            Sql::IsNotNull(value) | Sql::IsNotUnknown(value) => self.expr(value)?.is_null().negated(),
            Sql::IsTrue(test) => self.is(test, IsNotDistinctFrom, true)?,
            Sql::IsNotTrue(test) => self.is(test, IsDistinctFrom, true)?,
            Sql::IsFalse(test) => self.is(test, IsNotDistinctFrom, false)?,
            Sql::IsNotFalse(test) => self.is(test, IsDistinctFrom, false)?,
            Sql::IsDistinctFrom(left, right) => self.comparison(left, IsDistinctFrom, right)?,
            Sql::IsNotDistinctFrom(left, right) => self.comparison(left, IsNotDistinctFrom, right)?,
            Sql::Between { expr, negated, low, high } => not_if(*negated, self.between(expr, low, high)?),
            Sql::InList { expr, list, negated } => not_if(*negated, self.in_list(expr, list)?),
            Sql::InUnnest { expr, array_expr, negated } => {
                not_if(*negated, self.apply_to("contains", [&**array_expr, &**expr])?)
            }
            Sql::Like { negated, any: false, expr, pattern, escape_char } => {
                not_if(*negated, self.like(expr, pattern, escape_char.as_ref(), false)?)
            }
            Sql::ILike { negated, any: false, expr, pattern, escape_char } => {
                not_if(*negated, self.like(expr, pattern, escape_char.as_ref(), true)?)
            }
            Sql::SimilarTo { negated, expr, pattern, escape_char: None } => {
                not_if(*negated, self.apply_to("regexp_full_match", [&**expr, &**pattern])?)
            }
            Sql::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())?
            }
            Sql::Subquery(query) => self.scalar_subquery(query)?,
            Sql::Exists { subquery, negated } => not_if(*negated, self.exists(subquery)?),
            Sql::InSubquery { expr, subquery, negated } => {
                not_if(*negated, self.any_row(expr, Eq, subquery)?)
            }
            Sql::AnyOp { left, compare_op, right, .. } => {
                self.any(left, comparator_or_fail(compare_op)?, right)?
            }
            Sql::AllOp { left, compare_op, right } => {
                let operator = comparator_or_fail(compare_op)?;
                self.any(left, operator.negate().unwrap_or(operator), right)?.negated()
            }
            Sql::Array(list) => {
                let items = list.elem.iter().map(|item| self.unpack(item)).collect::<Result<Vec<_>>>()?;
                self.apply("list_value", items.into_iter().flatten().collect())?
            }
            Sql::Tuple(values) => self.apply_to("row", values)?,
            Sql::Dictionary(fields) => {
                let values = self.exprs(fields.iter().map(|field| &*field.value))?;
                let names = fields.iter().map(|field| Some(field.key.value.clone())).collect();
                functions::call("struct_pack", Arguments { values, names, now: self.now })?
            }
            Sql::Map(map) => {
                let keys = self.apply_to("list_value", map.entries.iter().map(|entry| &*entry.key))?;
                let values = self.apply_to("list_value", map.entries.iter().map(|entry| &*entry.value))?;
                self.apply("map", vec![keys, values])?
            }
            Sql::Collate { .. } => {
                fail!(Unsupported, "COLLATE is not supported: to ignore case, use lower(...)")
            }
            Sql::Lambda(_) => fail!(Syntax, "a lambda can only be an argument of a function on lists"),
            other => self.special_call(other)?,
        })
    }

    /// The functions that have a syntax of their own.
    fn special_call(&mut self, expr: &'a Sql) -> Result<Expr> {
        const WHOLE: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        match expr {
            Sql::AtTimeZone { timestamp, time_zone } => {
                self.apply_to("timezone", [&**time_zone, &**timestamp])
            }
            Sql::Extract { field, expr, .. } => {
                let part = match field {
                    DateTimeField::Custom(name) => name.value.clone(),
                    other => other.to_string(),
                };
                let values = vec![Expr::quoted(part.to_lowercase()), self.expr(expr)?];
                self.apply("date_part", values)
            }
            Sql::Ceil { expr, field } if *field == WHOLE => self.apply_to("ceil", [&**expr]),
            Sql::Floor { expr, field } if *field == WHOLE => self.apply_to("floor", [&**expr]),
            Sql::Position { expr, r#in } => self.apply_to("strpos", [&**r#in, &**expr]),
            Sql::Substring { expr, substring_from, substring_for, .. } => {
                let mut values = vec![self.expr(expr)?, self.or_default(substring_from.as_deref(), 1)?];
                values.extend(self.exprs(substring_for.as_deref())?);
                self.apply("substring", values)
            }
            Sql::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                let characters = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                self.apply_to(name, [&**expr].into_iter().chain(characters))
            }
            Sql::Overlay { expr, overlay_what, overlay_from, overlay_for } => self.apply_to(
                "overlay",
                [&**expr, overlay_what, overlay_from].into_iter().chain(overlay_for.as_deref()),
            ),
            other => fail!(Unsupported, "{other} is not supported here"),
        }
    }

    fn or_default(&mut self, expr: Option<&'a Sql>, default: i64) -> Result<Expr> {
        expr.map_or(Ok(Expr::literal(default)), |expr| self.expr(expr))
    }

    fn is(&mut self, test: &'a Sql, operator: Operator, value: bool) -> Result<Expr> {
        Ok(functions::compare(self.condition(test)?, operator, Expr::literal(value))?)
    }

    fn unary(&mut self, operator: UnaryOperator, operand: &'a Sql) -> Result<Expr> {
        match (operator, operand) {
            (UnaryOperator::Not, _) => Ok(self.condition(operand)?.negated()),
            // The least integer has no positive twin.
            (
                UnaryOperator::Minus,
                Sql::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. }),
            ) => literal::number(&format!("-{digits}")),
            (UnaryOperator::Minus, _) => self.apply_to("-", [operand]),
            (UnaryOperator::Plus, _) => self.apply_to("+", [operand]),
            (UnaryOperator::BitwiseNot, _) => self.apply_to("~", [operand]),
            (other, _) => fail!(Unsupported, "the operator {other} is not supported"),
        }
    }

    fn binary(&mut self, left: &'a Sql, operator: &BinaryOperator, right: &'a Sql) -> Result<Expr> {
        use BinaryOperator as Op;
        if let Some(operator) = comparator(operator) {
            return self.comparison(left, operator, right);
        }
        let name = match operator {
            Op::Plus => "+",
            Op::Minus => "-",
            Op::Multiply => "*",
            Op::Divide => "/",
            Op::DuckIntegerDivide => "//",
            Op::Modulo => "%",
            Op::BitwiseXor | Op::PGExp => "^",
            Op::StringConcat => "||",
            Op::BitwiseAnd => "&",
            Op::BitwiseOr => "|",
            Op::PGBitwiseShiftLeft => "<<",
            Op::PGBitwiseShiftRight => ">>",
            Op::Arrow => "->",
            Op::LongArrow => "->>",
            Op::PGRegexMatch => "regexp_matches",
            Op::PGRegexNotMatch => return Ok(self.apply_to("regexp_matches", [left, right])?.negated()),
            Op::PGLikeMatch => return self.like(left, right, None, false),
            Op::PGILikeMatch => return self.like(left, right, None, true),
            Op::PGNotLikeMatch => return Ok(self.like(left, right, None, false)?.negated()),
            Op::PGNotILikeMatch => return Ok(self.like(left, right, None, true)?.negated()),
            Op::PGStartsWith => "starts_with",
            Op::PGOverlap => "list_has_any",
            Op::AtArrow => "list_has_all",
            Op::ArrowAt => return self.apply_to("list_has_all", [right, left]),
            Op::Custom(name) if name == "GLOB" => "glob",
            other => fail!(Unsupported, "the operator {other} is not supported"),
        };
        self.apply_to(name, [left, right])
    }

    fn case(
        &mut self,
        operand: Option<&'a Sql>,
        branches: &'a [CaseWhen],
        otherwise: Option<&'a Sql>,
    ) -> Result<Expr> {
        let operand =
            operand.map(|operand| self.expr(operand)).transpose()?.map(|value| self.once("case", value));
        let mut conditions = Vec::new();
        for branch in branches {
            conditions.push(match &operand {
                Some(operand) => {
                    let value = self.expr(&branch.condition)?;
                    self.compare(operand.clone(), Eq, value)?
                }
                None => self.condition(&branch.condition)?,
            });
        }
        let mut results = self.exprs(branches.iter().map(|branch| &branch.result).chain(otherwise))?;
        results.resize(branches.len() + 1, Expr::null(&DataType::Null));
        let mut results = functions::unify(results)?;
        let otherwise = results.swap_remove(branches.len());
        Ok(Expr::case(conditions.into_iter().zip(results), otherwise))
    }

    /// `a.b[1].c`, `x[2:4]` and `x.upper()`.
    fn access(&mut self, root: &'a Sql, chain: &'a [AccessExpr]) -> Result<Expr> {
        let name = |step: &'a AccessExpr| match step {
            AccessExpr::Dot(Sql::Identifier(name)) => Some(name.value.as_str()),
            _ => None,
        };
        let (mut value, taken) = match root {
            Sql::Identifier(first) => {
                let parts: Vec<_> =
                    [first.value.as_str()].into_iter().chain(chain.iter().map_while(name)).collect();
                (self.name(&parts)?, parts.len() - 1)
            }
            other => (self.expr(other)?, 0),
        };
        if chain.len() > EXPRESSION_DEPTH {
            return Err(too_deep());
        }
        for (at, step) in chain.iter().enumerate().skip(taken) {
            let written = || chain[..at].iter().fold(root.to_string(), |text, step| format!("{text}{step}"));
            value = match step {
                AccessExpr::Dot(Sql::Identifier(name)) => self.field(value, &name.value, written)?,
                AccessExpr::Dot(Sql::Function(call)) => self.call(call, Some(value))?,
                AccessExpr::Dot(other) => fail!(Syntax, "{other} cannot follow a dot"),
                AccessExpr::Subscript(Subscript::Index { index }) => {
                    let index = self.expr(index)?;
                    match (&value.data_type, index.as_text()) {
                        (DataType::Struct(_), Some(name)) => self.field(value, name, written)?,
                        _ => self.apply("array_extract", vec![value, index])?,
                    }
                }
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride }) => {
                    let stride = self.exprs(stride)?;
                    let is_backward =
                        stride.first().and_then(literal::as_integer).is_some_and(|step| step < 0);
                    let (first, last) = if is_backward { (-1, 1) } else { (1, -1) };
                    let (from, to) = (lower_bound.as_ref(), upper_bound.as_ref());
                    let bounds = [value, self.or_default(from, first)?, self.or_default(to, last)?];
                    self.apply("array_slice", bounds.into_iter().chain(stride).collect())?
                }
            };
        }
        Ok(value)
    }
}

/// A fault of types may be one of a guess, so it names the columns that went into it.
pub(super) fn blame<I: Iterator<Item = Origin>>(error: Error, origins: impl FnOnce() -> I) -> Error {
    match (error.kind(), error.cause()) {
        (ErrorKind::Type | ErrorKind::Value, Cause::Query) => {
            error.because(Cause::Columns(origins().collect()))
        }
        _ => error,
    }
}

fn suggest_single_quotes(error: Error) -> Error {
    match error.cause() {
        Cause::UnknownName { name, .. } => {
            let advice = format!("double quotes name a column; text goes in single quotes, as in '{name}'");
            error.explained(advice)
        }
        _ => error,
    }
}

/// The terms of `a AND b AND ...`, however long, with no recursion.
pub(super) fn chain<'a>(mut expr: &'a Sql, operator: &BinaryOperator) -> Vec<&'a Sql> {
    let mut terms = Vec::new();
    while let Sql::BinaryOp { left, op, right } = expr
        && op == operator
    {
        terms.push(&**right);
        expr = left;
    }
    terms.push(expr);
    terms.reverse();
    terms
}

fn comparator(operator: &BinaryOperator) -> Option<Operator> {
    Some(match operator {
        BinaryOperator::Eq => Eq,
        BinaryOperator::NotEq => NotEq,
        BinaryOperator::Lt => Lt,
        BinaryOperator::LtEq => LtEq,
        BinaryOperator::Gt => Gt,
        BinaryOperator::GtEq => GtEq,
        _ => return None,
    })
}

fn comparator_or_fail(operator: &BinaryOperator) -> Result<Operator> {
    let Some(operator) = comparator(operator) else {
        fail!(Syntax, "ANY and ALL take a comparison, not {operator}")
    };
    Ok(operator)
}
