//! Functions of values of any type.

use std::cmp::Ordering;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, new_null_array};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{is_not_null, nullif};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;

use super::{exactly, hash, scalar};
use crate::coercion::spelled;
use crate::error::error;
use crate::input::{Input, Row, Text};
use crate::signature::{fallible, kernel, rewrite, volatile};
use crate::types::{TEXT, sql_name};
use crate::{ErrorKind, Expr, Function, Kernel, Result, arrays, cast, compare, condition, keys, unify};

/// The largest operand that is written twice, which nesting would otherwise make exponential.
const MAX_REPEATED: usize = 256;

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "The first value that is not null.",
        "coalesce(NULL, 2, 3)",
        &[rewrite("coalesce(T, T...) -> T", coalesce)],
    )
    .also(&["ifnull"]),
    scalar(
        "The first value, or null if it equals the second.",
        "nullif(0, 0)",
        &[rewrite("nullif(any, any) -> any", null_if)],
    ),
    scalar(
        "The first value if the condition is true, and else the second.",
        "if(2 > 1, 'yes', 'no')",
        &[rewrite("if(any, T, T) -> T", |args| {
            let [test, then, otherwise] = exactly(args);
            Ok(Expr::case([(condition(test)?, then)], otherwise))
        })],
    ),
    scalar(
        "The greatest value that is not null.",
        "greatest(1, NULL, 3)",
        &[kernel("greatest(T, T...) -> T", |a| extreme(a, Ordering::Greater))],
    )
    .ordering(|_| true),
    scalar(
        "The least value that is not null.",
        "least(1, NULL, 3)",
        &[kernel("least(T, T...) -> T", |a| extreme(a, Ordering::Less))],
    )
    .ordering(|_| true),
    scalar(
        "The name of a value's type, as `chunkmill info` gives it.",
        "typeof(1)",
        &[rewrite("typeof(any) -> text", |args| {
            Ok(Expr::literal(ScalarValue::Utf8View(Some(sql_name(&args[0].data_type)))))
        })],
    ),
    scalar(
        "The first value, cast to the type of the second.",
        "cast_to_type('42', 1)",
        &[rewrite("cast_to_type(any, any) -> any", |args| {
            let [value, model] = exactly(args);
            cast(value, &model.data_type)
        })],
    ),
    scalar(
        "64 bits that are the same in every release and on every machine.",
        "hash(42)",
        &[kernel("hash(any, any...) -> ubigint", hash::hash)],
    ),
    scalar(
        "Stops the query with this message.",
        "if(1 > 2, error('impossible'), 'fine')",
        &[fallible("error(text) -> null", |a| match a.stored(0).as_string_view().iter().flatten().next() {
            Some(message) => Err(error!(Value, "{message}")),
            None => Ok(new_null_array(a.result, a.rows)),
        })],
    ),
    scalar(
        "A float from 0 up to 1.",
        "random() < 1",
        &[volatile("random() -> float", |a| a.map(Row, |_| fastrand::f64()))],
    ),
    scalar(
        "The release of chunkmill.",
        "version() LIKE 'v%'",
        &[rewrite("version() -> text", |_| {
            cast(Expr::quoted(concat!("v", env!("CARGO_PKG_VERSION"))), &TEXT)
        })],
    ),
    scalar(
        "A random UUID.",
        "len(uuid())",
        &[volatile("uuid() -> text", |a| a.map(Row, |_| uuid::Uuid::new_v4().hyphenated().to_string()))],
    )
    .also(&["gen_random_uuid", "uuidv4"]),
    scalar(
        "The version of a UUID.",
        "uuid_extract_version(uuid())",
        &[fallible("uuid_extract_version(text) -> integer", |a| {
            a.try_map(Text, |text| match uuid::Uuid::parse_str(text) {
                Ok(uuid) => Ok(uuid.get_version_num() as i64),
                Err(_) => Err(error!(Value, "{} is not a UUID", crate::error::excerpt(text))),
            })
        })],
    ),
];

pub(super) static KERNELS: &[&Kernel] = &[&COALESCE, &NULL_IF, &SINGLE];

static COALESCE: Kernel = Kernel::new("coalesce", |a| {
    a.operands[1..].iter().try_fold(a.array(0)?, |found, next| match found.logical_null_count() {
        0 => Ok(found),
        _ if a.result.is_null() => Ok(found),
        _ => Ok(zip(&is_not_null(&found)?, &found, next)?),
    })
});

static NULL_IF: Kernel = Kernel::new("nullif", |a| {
    let (values, other) = (a.array(0)?, &a.operands[1]);
    let order = keys::comparator(&values, &other.array)?;
    let is_equal: BooleanArray = (0..a.rows).map(|row| order(row, other.at(row)).is_eq()).collect();
    Ok(if a.result.is_null() { values } else { nullif(&values, &is_equal)? })
});

static SINGLE: Kernel = Kernel::new("single", |a| {
    if a.stored(1).as_primitive::<Int64Type>().iter().flatten().any(|rows| rows > 1) {
        return Err(error!(
            Value,
            "the subquery gives more than one row where one value is needed; add LIMIT 1 or use an aggregate"
        ));
    }
    a.array(0)
})
.fallible();

/// The value of a scalar subquery, which is an error where it has more than one of `rows`.
pub fn single(value: Expr, rows: Expr) -> Expr {
    let data_type = value.data_type.clone();
    Expr::call(&SINGLE, vec![value, rows], data_type)
}

fn can_repeat(value: &Expr) -> bool {
    !value.is_volatile() && value.size() <= MAX_REPEATED
}

fn coalesce(mut args: Vec<Expr>) -> Result<Expr> {
    let data_type = args[0].data_type.clone();
    args.retain(|arg| !arg.as_constant().is_some_and(|value| value.is_null()));
    args.truncate(
        args.iter().position(|arg| arg.as_constant().is_some()).map_or(usize::MAX, |place| place + 1),
    );
    let Some((last, earlier)) = args.split_last() else { return Ok(Expr::null(&data_type)) };
    // What can fail is computed only where it is needed.
    if earlier.is_empty() || args[1..].iter().any(Expr::can_fail) && earlier.iter().all(can_repeat) {
        return Ok(Expr::case(
            earlier.iter().map(|arg| (arg.clone().is_null().negated(), arg.clone())),
            last.clone(),
        ));
    }
    Ok(Expr::call(&COALESCE, args, data_type))
}

fn null_if(args: Vec<Expr>) -> Result<Expr> {
    let [value, other] = exactly(args);
    if !can_repeat(&value) {
        let args = unify(vec![value, other])?;
        let data_type = args[0].data_type.clone();
        return Ok(Expr::call(&NULL_IF, args, data_type));
    }
    let is_equal = match compare(value.clone(), Operator::Eq, other.clone()) {
        // As in `nullif(price, 'n.a.')`, where this file has only numbers.
        Err(error) if error.kind == ErrorKind::Value => compare(spelled(value.clone())?, Operator::Eq, other),
        outcome => outcome,
    };
    Ok(Expr::case([(is_equal?, Expr::null(&value.data_type))], value))
}

fn extreme(a: &Input, wanted: Ordering) -> Result<ArrayRef> {
    if *a.result == DataType::Null {
        return Ok(new_null_array(a.result, a.rows));
    }
    a.operands[1..].iter().try_fold(a.array(0)?, |best, next| {
        let (order, is_present) = (keys::comparator(&next.array, &best)?, arrays::presence(&next.array));
        let wins =
            |row| is_present(next.at(row)) && (best.is_null(row) || order(next.at(row), row) == wanted);
        Ok(zip(&(0..a.rows).map(wins).collect(), next, &best)?)
    })
}
