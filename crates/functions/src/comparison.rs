//! Comparing values of any two types.

use std::cmp::Ordering;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;

use crate::casts::{self, exact_literal};
use crate::coercion::{combine, implicit, integer_literal, spelled, unify};
use crate::error::error;
use crate::input::Place;
use crate::keys::comparator;
use crate::types::{HUGEINT, JSON, TEXT, is_whole, sql_name};
use crate::{Expr, Kernel, Kind, Result, cast, key, try_cast};

pub(crate) static KERNELS: &[&Kernel] = &[&ORDER, &NANOSECONDS];

/// -1, 0 or 1 for two lists, structs or maps. Arrow's own comparison takes a null within them as the least.
static ORDER: Kernel = Kernel::new("order", |a| {
    let order = comparator(a.stored(0), a.stored(1))?;
    a.map((Place, Place), |(left, right)| order(left, right) as i64)
});

pub(crate) static NANOSECONDS: Kernel = Kernel::new("nanoseconds", |a| casts::nanoseconds(a.stored(0)));

/// Both values as keys of one type, for a test of equality.
pub fn comparable(left: Expr, right: Expr) -> Result<(Expr, Expr)> {
    meet(left, right, false).map(|(left, right)| (key(left), key(right)))
}

/// `left operator right`, for one of the eight operators that compare.
pub fn compare(left: Expr, operator: Operator, right: Expr) -> Result<Expr> {
    use Operator::*;
    let is_ordering = matches!(operator, Lt | LtEq | Gt | GtEq);
    let (mut left, mut right) = meet(left, right, is_ordering)?;
    if let (Some(left), Some(right)) = (left.as_constant(), right.as_constant()) {
        if (left.is_null() || right.is_null()) && !matches!(operator, IsDistinctFrom | IsNotDistinctFrom) {
            return Ok(Expr::null(&DataType::Boolean));
        }
        let order = comparator(&left.to_array()?, &right.to_array()?)?(0, 0);
        return Ok(Expr::literal(match order {
            Ordering::Less => matches!(operator, Lt | LtEq | NotEq | IsDistinctFrom),
            Ordering::Equal => matches!(operator, Eq | LtEq | GtEq | IsNotDistinctFrom),
            Ordering::Greater => matches!(operator, Gt | GtEq | NotEq | IsDistinctFrom),
        }));
    }
    if is_ordering && left.data_type.is_nested() {
        (left, right) = (Expr::call(&ORDER, vec![left, right], DataType::Int64), Expr::literal(0_i64));
    } else if is_ordering || !(has_one_form(&left) || has_one_form(&right)) {
        (left, right) = (key(left), key(right));
    }
    Ok(Expr::new(Kind::Compare(operator), vec![left, right], DataType::Boolean))
}

/// Whether this is a constant float that only the same bits are equal to.
fn has_one_form(value: &Expr) -> bool {
    match value.kind {
        Kind::Literal(ScalarValue::Float64(Some(float))) => float.is_normal(),
        Kind::Literal(ScalarValue::Float32(Some(float))) => float.is_normal(),
        _ => false,
    }
}

/// `value IN (items)`.
pub fn in_list(value: Expr, items: Vec<Expr>) -> Result<Expr> {
    if value.is_volatile() && !items.iter().all(|item| item.as_constant().is_some()) {
        return Err(error!(
            Unsupported,
            "IN can test a random value only against constants; name it in a subquery"
        ));
    }
    if value.as_constant().is_some() || value.data_type.is_nested() || items.len() == 1 {
        let tests = items.into_iter().map(|item| compare(value.clone(), Operator::Eq, item));
        return Ok(Expr::or(tests.collect::<Result<Vec<_>>>()?));
    }
    // Each item meets the value in a type of its own, and the constants that agree on it share one test.
    let mut tests: Vec<Expr> = Vec::new();
    let mut others = Vec::new();
    for item in items {
        let (value, item) = comparable(value.clone(), item)?;
        if item.as_constant().is_none() || item.data_type.is_nested() {
            others.push(Expr::new(Kind::Compare(Operator::Eq), vec![value, item], DataType::Boolean));
        } else if let Some(test) = tests.iter_mut().find(|test| test.args[0] == value) {
            test.args.push(item);
        } else {
            tests.push(Expr::new(Kind::InList, vec![value, item], DataType::Boolean));
        }
    }
    Ok(Expr::or(tests.into_iter().chain(others)))
}

/// Casts both to one type.
fn meet(left: Expr, right: Expr, is_ordering: bool) -> Result<(Expr, Expr)> {
    // The side that gives way comes second.
    let firmness = |value: &Expr| match (&value.kind, &value.data_type) {
        (_, DataType::Null) => 0,
        (Kind::Quoted(_), _) => 1,
        (_, &TEXT) => 2,
        (_, &JSON) => 3,
        (Kind::Literal(_), _) => 4,
        _ => 5,
    };
    if firmness(&left) < firmness(&right) {
        return meet(right, left, is_ordering).map(|(right, left)| (left, right));
    }
    let (to, from) = (left.data_type.clone(), right.data_type.clone());
    let both = |to: &DataType, left, right| Ok((implicit(left, to)?, implicit(right, to)?));
    let is_moment = |it: &DataType| matches!(it, DataType::Date32 | DataType::Timestamp(..));
    let has_nanos = |it: &DataType| matches!(it, DataType::Timestamp(TimeUnit::Nanosecond, _));
    match (&to, &from) {
        (DataType::Null, _) => both(&DataType::Boolean, left, right),
        (&JSON, &TEXT) => both(&TEXT, left, right),
        _ if to == from || from.is_null() => both(&to, left, right),
        (_, &TEXT) if matches!(right.kind, Kind::Quoted(_)) => {
            let exact = right.as_text().filter(|_| casts::digits(&to).is_some()).and_then(exact_literal);
            if let Some(number) = exact {
                return meet(left, number, is_ordering);
            }
            let typed = cast(right.clone(), &to)?;
            match typed.value() {
                Some(Err(_)) if has_nanos(&to) && constant(&right, &crate::types::TIMESTAMP).is_some() => {
                    meet(left, cast(right, &crate::types::TIMESTAMP)?, is_ordering)
                }
                Some(Err(error)) => Err(error),
                _ => Ok((left, typed)),
            }
        }
        (_, &TEXT | &JSON) if to.is_numeric() => {
            if is_whole(&to) && !is_ordering && left.as_constant().is_none() && right.as_constant().is_none()
            {
                return Ok((spelled(left)?, implicit(right, &TEXT)?));
            }
            let is_long =
                is_whole(&to) && integer_literal(&left).is_none_or(|it| it.unsigned_abs() >= 1 << 53);
            let is_long = is_long && (left.as_constant().is_some() || right.as_constant().is_some());
            both(if is_long { &HUGEINT } else { &DataType::Float64 }, left, right)
        }
        (_, &TEXT | &JSON) => both(&to, left, right),
        _ if is_moment(&to) && from.is_numeric() || to.is_numeric() && is_moment(&from) => Err(error!(
            Type,
            "a date cannot be compared with a number; quote it, as in '2024-01-31', or use year(...)"
        )),
        _ => {
            let Some(common) = combine(&to, &from) else {
                return Err(error!(
                    Type,
                    "{} cannot be compared with {}; cast one of them",
                    sql_name(&to),
                    sql_name(&from)
                ));
            };
            if let Some(literal) = exactly(&right, &to) {
                Ok((left, literal))
            } else if has_nanos(&common) && has_nanos(&to) != has_nanos(&from) {
                // Nanoseconds in 64 bits end in the year 2262.
                let count = |moment| Expr::call(&NANOSECONDS, vec![moment], HUGEINT);
                Ok((count(left), count(right)))
            } else {
                let mut unified = unify(vec![left, right])?;
                Ok((unified.remove(0), unified.remove(0)))
            }
        }
    }
}

fn constant(value: &Expr, to: &DataType) -> Option<Expr> {
    value.as_constant()?;
    try_cast(value.clone(), to).ok().filter(|cast| cast.as_constant().is_some_and(|it| !it.is_null()))
}

/// A constant in the type `to`, if that loses nothing.
fn exactly(value: &Expr, to: &DataType) -> Option<Expr> {
    let cast = constant(value, to).filter(|_| !to.is_nested())?;
    (constant(&cast, &value.data_type)? == *value).then_some(cast)
}
