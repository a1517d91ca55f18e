//! Casts between all types.

mod dates;
mod maps;
mod nested;
mod numbers;
mod print;

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use datafusion::arrow::compute::{self, CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;

pub(crate) use maps::maps;
pub(crate) use numbers::{digits, divide_rounding, exact_literal, power_of_ten};
pub(crate) use print::{json as to_json, write_float};

use crate::error::{error, excerpt};
use crate::input::{Float, Input, Int, Json, Nullable, Text};
use crate::types::{self, BLOB, INTERVAL, JSON, TEXT, TIME, entry_types, sql_name};
use crate::{Error, Expr, Kernel, Kind, Result, calendar, json};

pub(crate) static KERNELS: &[&Kernel] = &[&CAST, &NAMED_CAST, &TRY_CAST, &TOTAL_CAST, &CONVERT, &UNQUOTE];

static CAST: Kernel = Kernel::new("cast", |a| run(a, Mode::Strict)).fallible();
static NAMED_CAST: Kernel = Kernel::new("cast_of", |a| {
    cast_array(&a.array(0)?, a.result).map_err(|fault| {
        Error::new(fault.kind, format!("{}: {fault}", a.constant_text(1).unwrap_or_default()))
    })
})
.fallible();
static TRY_CAST: Kernel = Kernel::new("try_cast", |a| run(a, Mode::Try));
/// A cast that no value fails, so that it needs no guard.
static TOTAL_CAST: Kernel = Kernel::new("total_cast", |a| run(a, Mode::Strict));

static CONVERT: Kernel = Kernel::new("convert", |a| {
    let DataType::Duration(unit) = a.stored(0).data_type() else {
        let exact = CastOptions { safe: false, ..CastOptions::default() };
        return cast_with_options(a.stored(0), a.result, &exact)
            .map_err(|_| error!(Value, "a value is out of range for {}", sql_name(a.result)));
    };
    let ticks = compute::cast(a.stored(0), &DataType::Int64)?;
    Input::of(&ticks, a.result)
        .try_map(Int, |ticks| calendar::from_micros(i128::from(ticks) * dates::nanos_in(*unit) / 1000))
});

/// JSON as text, in which a string has no quotes.
pub(crate) static UNQUOTE: Kernel = Kernel::new("unquote", |a| a.map(Json, json::unquoted));

/// What becomes of a value that the other type cannot hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// An error.
    Strict,
    /// Null.
    Try,
}

/// `CAST(value AS to)`.
pub fn cast(value: Expr, to: &DataType) -> Result<Expr> {
    bind(value, to, &CAST)
}

/// Like [`cast`]. If the value is text that cannot be converted, the error starts with `subject`.
pub fn cast_of(subject: String, value: Expr, to: &DataType) -> Result<Expr> {
    let mut cast = cast(value, to)?;
    if cast.kind == Kind::Call(&CAST) && matches!(cast.args[0].data_type, TEXT | JSON) {
        cast.kind = Kind::Call(&NAMED_CAST);
        cast.args.push(Expr::literal(ScalarValue::Utf8View(Some(subject))));
    }
    Ok(cast)
}

/// `TRY_CAST(value AS to)`, which gives null for what `to` cannot hold.
pub fn try_cast(value: Expr, to: &DataType) -> Result<Expr> {
    bind(value, to, &TRY_CAST)
}

fn bind(value: Expr, to: &DataType, kernel: &'static Kernel) -> Result<Expr> {
    let from = &value.data_type;
    if from == to {
        return Ok(value.as_constant().map_or(value, Expr::literal));
    }
    if !exists(from, to) {
        return Err(no_cast(from, to));
    }
    if value.as_constant().is_none() && is_widening(from, to) {
        return Ok(Expr::new(Kind::Widen, vec![value], to.clone()));
    }
    let kernel = if never_fails(from, to) { &TOTAL_CAST } else { kernel };
    // A float has only 15 sure digits, but its file may have more.
    let wants_spelling = from.is_floating()
        && matches!(to, DataType::Decimal128(16.., _))
        && *to != types::HUGEINT
        && matches!(value.kind, Kind::Column(_) | Kind::Field(_));
    let spelled = wants_spelling.then(|| Expr::new(Kind::Spelled, vec![value.clone()], TEXT));
    Ok(Expr::call(kernel, [value].into_iter().chain(spelled).collect(), to.clone()))
}

/// Changes only how values are stored, between the type of a source or a writer and the canonical one.
pub fn convert(value: Expr, to: &DataType) -> Expr {
    let from = &value.data_type;
    if from == to {
        value
    } else if from.is_nested()
        || matches!(from, DataType::Duration(_) | DataType::Decimal256(..))
        || value.as_constant().is_some()
    {
        Expr::call(&CONVERT, vec![value], to.clone())
    } else {
        Expr::new(Kind::Widen, vec![value], to.clone())
    }
}

fn no_cast(from: &DataType, to: &DataType) -> Error {
    if from.is_numeric() && matches!(to, DataType::Date32 | DataType::Timestamp(..)) {
        return error!(
            Type,
            "a number cannot be cast to a date or timestamp; say what it holds with to_timestamp(seconds), \
             epoch_ms(milliseconds) or strptime(digits, '%Y%m%d')"
        );
    }
    error!(Type, "{} cannot be cast to {}", sql_name(from), sql_name(to))
}

fn is_countable(data_type: &DataType) -> bool {
    data_type.is_numeric() || *data_type == DataType::Boolean
}

fn exists(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        _ if from == to => true,
        (_, Null) => false,
        (Null | &TEXT | &JSON, _) | (_, &TEXT | &JSON) => true,
        (Date32 | Timestamp(..), Date32 | Timestamp(..)) | (Timestamp(..), &TIME) => true,
        (List(from), List(to)) => exists(from.data_type(), to.data_type()),
        (Struct(from), Struct(to)) => nested::sources(from, to).is_some_and(|sources| {
            sources
                .iter()
                .zip(to)
                .all(|(source, to)| source.is_none_or(|at| exists(from[at].data_type(), to.data_type())))
        }),
        (Map(from, _), Map(to, _)) => exists(from.data_type(), to.data_type()),
        (Struct(from), Map(..)) => {
            entry_types(to).is_some_and(|(_, to)| from.iter().all(|it| exists(it.data_type(), to)))
        }
        _ => is_countable(from) && is_countable(to),
    }
}

/// Whether every value is exactly one of the other type, as Arrow casts it.
fn is_widening(from: &DataType, to: &DataType) -> bool {
    match (from, to, digits(from), digits(to)) {
        (DataType::Float32, DataType::Float64, ..) => true,
        (_, DataType::Float64, Some((whole, _)), _) => from.is_integer() && whole <= 10,
        (_, DataType::Decimal128(..), Some(from), Some(to)) => from.0 <= to.0 && from.1 <= to.1,
        _ if from.is_integer() && to.is_integer() => {
            from.primitive_width() < to.primitive_width()
                && (from.is_unsigned_integer() || to.is_signed_integer())
        }
        _ => false,
    }
}

fn never_fails(from: &DataType, to: &DataType) -> bool {
    match to {
        &TEXT => true,
        &JSON => *from != TEXT,
        DataType::Float64 | DataType::Boolean => is_countable(from),
        DataType::Date32 | DataType::Timestamp(TimeUnit::Microsecond, _) if from.is_temporal() => true,
        _ => from.is_null() || *from == DataType::Boolean && to.is_integer(),
    }
}

fn run(a: &Input, mode: Mode) -> Result<ArrayRef> {
    let (values, DataType::Decimal128(precision, scale), 2) = (a.array(0)?, a.result, a.operands.len())
    else {
        return cast_with(a.stored(0), a.result, mode);
    };
    let mut doubles = a.giving(a.result);
    doubles.operands[0].array = compute::cast(a.stored(0), &DataType::Float64)?;
    // The spelling may be of another notation, such as `1.234` for 1234.
    let is_single = *values.data_type() == DataType::Float32;
    let agrees = |text: &&str, float: f64| {
        text.trim().parse::<f64>().is_ok_and(|read| read == float || is_single && read as f32 == float as f32)
    };
    let decimals = doubles.map((Float, Nullable(Text)), |(float, text)| {
        let unscaled = match text.filter(|text| agrees(text, float)) {
            Some(text) => numbers::parse_decimal(text, *scale),
            None => numbers::float_to_decimal(float, *scale),
        };
        unscaled.filter(|unscaled| unscaled.abs() < power_of_ten(*precision as i8))
    })?;
    check(&values, decimals, mode)
}

/// What [`cast`] does.
pub(crate) fn cast_array(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    cast_with(values, to, Mode::Strict)
}

pub(crate) fn cast_with(values: &ArrayRef, to: &DataType, mode: Mode) -> Result<ArrayRef> {
    let from = values.data_type();
    let a = Input::of(values, to);
    let lenient = match (from, to) {
        _ if from == to => return Ok(Arc::clone(values)),
        (DataType::Null, _) => return Ok(new_null_array(to, values.len())),
        (_, &TEXT) => return print::text(values),
        (&TEXT, &JSON) => a.map(Text, |text| json::is_valid(text).then_some(text))?,
        (_, &JSON) => return print::json(values),
        (&JSON, _) => return nested::from_json(values, to, mode),
        (&TEXT, &BLOB) => a.map(Text, print::parse_blob)?,
        (&TEXT, _) if to.is_nested() => nested::from_text(values, to, mode)?,
        (_, _) if to.is_nested() => return nested::from_nested(values, to, mode),
        (_, DataType::Date32 | DataType::Timestamp(..) | &TIME | &INTERVAL) => dates::cast(values, to)?,
        _ => numbers::cast(values, to)?,
    };
    check(values, lenient, mode)
}

/// Refuses the first of `values` that became null, unless that is allowed.
fn check(values: &ArrayRef, cast: ArrayRef, mode: Mode) -> Result<ArrayRef> {
    if mode == Mode::Try || cast.null_count() == values.null_count() {
        return Ok(cast);
    }
    let row = (0..values.len()).find(|&row| cast.is_null(row) && values.is_valid(row)).unwrap_or_default();
    let (value, to) = (describe(values, row), sql_name(cast.data_type()));
    Err(match (values.data_type(), cast.data_type()) {
        (&TEXT, &JSON) => error!(Value, "{value} is not JSON; json_valid tells such values from the rest"),
        (&TEXT, DataType::Date32 | DataType::Timestamp(..))
            if cast_array(&values.slice(row, 1), &TIME).is_ok() =>
        {
            error!(Value, "cannot convert {value} to {to}; it is a time of day, so cast it with ::TIME")
        }
        (&TEXT, DataType::Date32 | DataType::Timestamp(..)) => {
            error!(
                Value,
                "cannot convert {value} to {to}; strptime reads other formats, and TRY_CAST gives null"
            )
        }
        (&TEXT | &JSON, _) => error!(Value, "cannot convert {value} to {to}; TRY_CAST gives null instead"),
        (_, narrow) if narrow.is_integer() => {
            let (bits, sign) = (
                8 * narrow.primitive_width().unwrap_or(8),
                if narrow.is_signed_integer() { "" } else { "unsigned " },
            );
            error!(
                Value,
                "{value} is out of range for an {sign}integer of {bits} bits; TRY_CAST gives null instead"
            )
        }
        (_, DataType::Timestamp(TimeUnit::Nanosecond, _)) => {
            error!(Value, "{value} is out of range for a timestamp in nanoseconds; cast those to TIMESTAMP")
        }
        _ => error!(Value, "{value} is out of range for {to}; TRY_CAST gives null instead"),
    })
}

/// One value, for a message.
pub(crate) fn describe(values: &ArrayRef, row: usize) -> String {
    let Ok(texts) = cast_array(&values.slice(row, 1), &TEXT) else { return "a value".to_owned() };
    let text = texts.as_string_view().value(0);
    if values.data_type().is_numeric() { text.to_owned() } else { excerpt(text) }
}

/// The nanoseconds since 1970 of dates or timestamps, as `HUGEINT`.
pub(crate) fn nanoseconds(values: &ArrayRef) -> Result<ArrayRef> {
    let (ticks, nanos) = dates::ticks(values)?;
    Input::of(&ticks, &types::HUGEINT).map(Int, |ticks| i128::from(ticks) * nanos)
}
