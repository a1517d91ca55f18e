//! Operators and literals that DataFusion lacks, or reads otherwise than DuckDB.

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, Interval, Subscript, UnaryOperator, Value, ValueWithSpan,
};

use super::calls::{as_text, call};
use super::clauses::{number, text};
use super::respell::{IS_DISTINCT_FROM, IS_NOT_DISTINCT_FROM};
use super::synonyms::fill;
use super::unsupported;
use crate::functions::REPLACED_BY;

/// Moves an expression out of a tree that is about to be replaced.
pub(super) fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, number(0))
}

pub(super) fn rewrite(expr: &mut Expr) -> Result<()> {
    match expr {
        Expr::BinaryOp { op: op @ BinaryOperator::BitwiseXor, .. } => *op = BinaryOperator::PGExp,
        Expr::BinaryOp { left, op: BinaryOperator::Custom(operator), right } => {
            let comparison = match operator.as_str() {
                IS_DISTINCT_FROM => Expr::IsDistinctFrom,
                IS_NOT_DISTINCT_FROM => Expr::IsNotDistinctFrom,
                REPLACED_BY => return Ok(()),
                other => return unsupported(&format!("the operator {other}")),
            };
            *expr = comparison(take(left).into(), take(right).into());
        }
        Expr::BinaryOp { left, op: BinaryOperator::PGRegexMatch, right } => {
            *expr = fill("(regexp_like($1, $2))", &[take(left), take(right)])?;
        }
        Expr::BinaryOp { left, op: BinaryOperator::PGRegexNotMatch, right } => {
            *expr = fill("NOT regexp_like($1, $2)", &[take(left), take(right)])?;
        }
        // Only the least integer needs its sign to be read as 64 bits.
        Expr::UnaryOp { op: UnaryOperator::Minus, expr: operand } if **operand == number(1_u64 << 63) => {
            *expr = number(i64::MIN);
        }
        Expr::UnaryOp { op: UnaryOperator::BitwiseNot, expr: operand } => {
            *expr = fill("(-1 - ($1 | 0))", &[take(operand)])?;
        }
        // DataFusion would round a long integer to a double.
        Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) => {
            if let Ok(long) = digits.replace('_', "").parse::<i128>()
                && i64::try_from(long).is_err()
                && long < 10_i128.pow(38)
            {
                *expr = fill("CAST($1 AS HUGEINT)", &[text(long)])?;
            }
        }
        Expr::Value(ValueWithSpan { value: Value::HexStringLiteral(_), .. }) => {
            return unsupported("a hexadecimal literal");
        }
        Expr::Like { pattern, escape_char, .. } | Expr::ILike { pattern, escape_char, .. } => {
            let escape = escape_char.take().and_then(|escape| escape.into_string());
            escape_with_backslash(pattern, escape.as_deref().unwrap_or_default())?;
        }
        Expr::Substring { expr: operand, substring_from, substring_for, .. } => {
            let start = substring_from.as_deref_mut().map_or(number(1), take);
            let length = substring_for.as_deref_mut().map(take);
            *expr = call("substr", [take(operand), start].into_iter().chain(length));
        }
        Expr::Trim { expr: operand, .. } | Expr::Position { r#in: operand, .. } => as_text(operand),
        Expr::AtTimeZone { timestamp, time_zone } => {
            *expr = call("at_time_zone", [take(timestamp), take(time_zone)]);
        }
        Expr::Interval(interval) => {
            if let Some(count) = computed_count(interval) {
                *expr = fill("($1 * $2)", &[count, take(expr)])?;
            }
        }
        // DataFusion reads a name after a dot only before the first subscript.
        Expr::CompoundFieldAccess { root, access_chain } => {
            let is_name = matches!(**root, Expr::Identifier(_));
            for access in access_chain.iter_mut().skip_while(|it| is_name && matches!(it, AccessExpr::Dot(_)))
            {
                if let AccessExpr::Dot(Expr::Identifier(name)) = access {
                    *access = AccessExpr::Subscript(Subscript::Index { index: text(&name.value) });
                }
            }
            if let Some(AccessExpr::Dot(Expr::Function(method))) =
                access_chain.iter().find(|access| matches!(access, AccessExpr::Dot(Expr::Function(_))))
            {
                return plan_err!("x.{0}(...) is not supported: write {0}(x, ...)", method.name);
            }
        }
        Expr::Collate { .. } => return plan_err!("COLLATE is not supported: to ignore case, use lower(...)"),
        _ => {}
    }
    Ok(())
}

/// DataFusion knows no escape character but the backslash, and always takes that for one.
fn escape_with_backslash(pattern: &mut Expr, escape: &str) -> Result<()> {
    if escape == r"\" {
        return Ok(());
    }
    let Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(written), .. }) = pattern else {
        if !escape.is_empty() {
            return unsupported(r"an ESCAPE other than '\' for a computed pattern");
        }
        *pattern = call("replace", [take(pattern), text(r"\"), text(r"\\")]);
        return Ok(());
    };
    let escape = match escape.parse::<char>() {
        Err(_) if !escape.is_empty() => return plan_err!("ESCAPE takes one character, not '{escape}'"),
        parsed => parsed.ok(),
    };
    let (mut respelt, mut characters) = (String::new(), written.chars());
    while let Some(character) = characters.next() {
        match character {
            _ if Some(character) == escape => match characters.next() {
                Some(escaped) => respelt.extend(['\\', escaped]),
                None => return plan_err!("the pattern '{written}' ends with its escape character"),
            },
            '\\' => respelt.push_str(r"\\"),
            other => respelt.push(other),
        }
    }
    *written = respelt;
    Ok(())
}

/// Leaves `INTERVAL '1' DAY` in the place of `INTERVAL (n) DAY`, and returns `n`.
fn computed_count(interval: &mut Interval) -> Option<Expr> {
    match &*interval.value {
        // A window's frame takes only the quoted form.
        Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) => *interval.value = text(digits),
        Expr::Value(_) => {}
        Expr::UnaryOp { expr: operand, .. } if matches!(**operand, Expr::Value(_)) => {}
        _ if interval.leading_field.is_some() => {
            return Some(std::mem::replace(&mut interval.value, text(1)));
        }
        _ => {}
    }
    None
}
