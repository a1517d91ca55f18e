//! Constants.

use chunkmill_functions::types::{HUGEINT, INTERVAL};
use chunkmill_functions::{self as functions, Expr};
use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{Interval, Value};

use super::Binder;
use crate::Result;
use crate::error::fail;

pub(super) fn value(value: &Value) -> Result<Expr> {
    Ok(match value {
        Value::Number(digits, false) => number(digits)?,
        Value::Boolean(value) => Expr::literal(*value),
        Value::Null => Expr::null(&DataType::Null),
        Value::SingleQuotedString(text) | Value::EscapedStringLiteral(text) => Expr::quoted(text),
        Value::DollarQuotedString(text) => Expr::quoted(&text.value),
        Value::HexStringLiteral(_) => fail!(Unsupported, "a hexadecimal literal is not supported"),
        other => fail!(Unsupported, "the literal {other} is not supported"),
    })
}

/// Exact, unless it has an exponent or more digits than a decimal holds.
pub(super) fn number(written: &str) -> Result<Expr> {
    let digits = written.replace('_', "");
    if let Ok(integer) = digits.parse::<i64>() {
        return Ok(Expr::literal(integer));
    }
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    let precision = (whole.trim_start_matches('-').len() + fraction.len()).max(1);
    if let Ok(unscaled) = format!("{whole}{fraction}").parse::<i128>()
        && precision <= usize::from(DECIMAL128_MAX_PRECISION)
    {
        let exact =
            Expr::literal(ScalarValue::Decimal128(Some(unscaled), precision as u8, fraction.len() as i8));
        return Ok(if digits.contains('.') { exact } else { functions::cast(exact, &HUGEINT)? });
    }
    match digits.parse::<f64>() {
        Ok(float) if float.is_finite() => Ok(Expr::literal(float)),
        _ => fail!(Value, "{written} is out of range"),
    }
}

/// The value of a constant that is a whole number.
pub(super) fn as_integer(expr: &Expr) -> Option<i64> {
    let value = expr.as_constant().filter(|_| expr.data_type.is_integer())?;
    i64::try_from(value.cast_to(&DataType::Int64).ok()?).ok()
}

/// The items of a constant list of text with no nulls.
pub(super) fn texts(expr: &Expr) -> Option<Vec<String>> {
    let ScalarValue::List(list) = expr.as_constant().filter(|list| !list.is_null())? else { return None };
    list.value(0).as_string_view_opt()?.iter().map(|text| text.map(str::to_owned)).collect()
}

impl<'a> Binder<'a> {
    pub(super) fn interval(&mut self, interval: &'a Interval) -> Result<Expr> {
        let value = self.expr(&interval.value)?;
        let unit = match (&interval.leading_field, &interval.last_field) {
            (None, _) if value.data_type.is_numeric() => "second".to_owned(),
            (None, _) => return Ok(functions::cast(value, &INTERVAL)?),
            (Some(unit), None) => unit.to_string().to_lowercase(),
            (Some(first), Some(last)) => {
                fail!(Unsupported, "INTERVAL ... {first} TO {last} is not supported")
            }
        };
        let function = match unit.trim_end_matches('s') {
            "century" => "to_centuries".to_owned(),
            "millennium" | "millenium" => "to_millennia".to_owned(),
            unit => format!("to_{unit}s"),
        };
        let count =
            if value.data_type.is_integer() { value } else { functions::cast(value, &DataType::Float64)? };
        self.apply(&function, vec![count])
    }
}
