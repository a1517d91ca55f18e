//! The parts of dates and timestamps, and the distance between two.

use std::sync::Arc;

use chrono::{DateTime, Datelike, FixedOffset, Months, NaiveDate};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Date32Array, Int64Array};
use datafusion::arrow::compute::{DatePart, cast, date_part};
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Float64Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use super::intervals::in_utc;
use super::scalar::{Kernel, Scalar, Typing};

pub(super) const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
const A_MOMENT: &str = "a date or timestamp";
const A_TIME: &str = "a date, a timestamp or the difference of two timestamps";

macro_rules! part {
    ($name:literal, $part:ident) => {
        &Scalar::new(
            $name,
            A_MOMENT,
            part_typing,
            Kernel::Arrays(|moments| part(&moments[0], DatePart::$part)),
        )
    };
}

pub(super) static FUNCTIONS: &[&Scalar] = &[
    part!("year", Year),
    part!("isoyear", YearISO),
    part!("quarter", Quarter),
    part!("month", Month),
    part!("week", WeekISO),
    part!("day", Day),
    part!("dayofweek", DayOfWeekSunday0),
    part!("dayofyear", DayOfYear),
    part!("hour", Hour),
    part!("minute", Minute),
    part!("second", Second),
    &Scalar::new("last_day", A_MOMENT, |given| of_moment(given, DataType::Date32), Kernel::Arrays(last_day)),
    &Scalar::new("epoch", A_TIME, |given| of_time(given, DataType::Float64), Kernel::Arrays(epoch)),
    &Scalar::new(
        "epoch_us",
        A_TIME,
        |given| of_time(given, DataType::Int64),
        Kernel::Arrays(|times| micros(&times[0])),
    ),
    &Scalar::new(
        "epoch_ms",
        "milliseconds, a date or a timestamp",
        epoch_ms_typing,
        Kernel::Arrays(epoch_ms),
    ),
    &Scalar::new(
        "to_timestamp",
        "seconds since 1970 (strptime reads text)",
        |given| {
            matches!(given, [seconds] if seconds.is_numeric() || seconds.is_null())
                .then(|| (vec![DataType::Float64], in_utc()))
        },
        Kernel::Arrays(to_timestamp),
    ),
    &Scalar::new(
        "date_diff",
        "a part such as 'day', and two dates or timestamps",
        |given| match given {
            [part, start, end] if part.is_string() => {
                Some((vec![DataType::Utf8View, as_timestamp(start)?, as_timestamp(end)?], DataType::Int64))
            }
            _ => None,
        },
        Kernel::Arrays(date_diff),
    ),
];

/// The microsecond timestamp that a date, a timestamp or the text of one is cast to.
pub(super) fn as_timestamp(given: &DataType) -> Option<DataType> {
    match given {
        DataType::Timestamp(_, zone) => Some(DataType::Timestamp(TimeUnit::Microsecond, zone.clone())),
        DataType::Date32 | DataType::Date64 | DataType::Null => Some(TIMESTAMP),
        text => text.is_string().then_some(TIMESTAMP),
    }
}

pub(super) fn of_moment(given: &[DataType], result: DataType) -> Typing {
    let [moment] = given else { return None };
    Some((vec![as_timestamp(moment)?], result))
}

/// Microsecond timestamps as the clocks of their zone show them.
pub(super) fn moments(timestamps: &ArrayRef) -> Result<Vec<Option<DateTime<FixedOffset>>>> {
    let timestamps = timestamps.as_primitive::<TimestampMicrosecondType>();
    let zone: Tz = timestamps.timezone().unwrap_or("+00:00").parse()?;
    let moment = |micros| match DateTime::from_timestamp_micros(micros) {
        Some(moment) => Ok(moment.with_timezone(&zone).fixed_offset()),
        None => exec_err!("the timestamp {micros} microseconds after 1970 is out of range"),
    };
    timestamps.iter().map(|micros| micros.map(moment).transpose()).collect()
}

fn part_typing(given: &[DataType]) -> Typing {
    match given {
        [DataType::Date32 | DataType::Time32(_) | DataType::Time64(_) | DataType::Timestamp(..)] => {
            Some((given.to_vec(), DataType::Int64))
        }
        _ => of_moment(given, DataType::Int64),
    }
}

fn part(moments: &ArrayRef, part: DatePart) -> Result<ArrayRef> {
    let parts = date_part(moments, part)?;
    if parts.null_count() > moments.null_count() {
        return exec_err!("a date or timestamp is out of range");
    }
    Ok(cast(&parts, &DataType::Int64)?)
}

fn last_day(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let last = |date: NaiveDate| date.with_day(1)?.checked_add_months(Months::new(1))?.pred_opt();
    let days = moments(&arguments[0])?.into_iter().map(|moment| last(moment?.date_naive()));
    Ok(Arc::new(days.map(|day| day.map(Date32Type::from_naive_date)).collect::<Date32Array>()))
}

fn of_time(given: &[DataType], result: DataType) -> Typing {
    match given {
        [DataType::Duration(_)] => Some((vec![DataType::Duration(TimeUnit::Microsecond)], result)),
        _ => of_moment(given, result),
    }
}

fn micros(times: &ArrayRef) -> Result<ArrayRef> {
    Ok(cast(times, &DataType::Int64)?)
}

fn epoch(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(Arc::new(
        micros(&arguments[0])?
            .as_primitive::<Int64Type>()
            .unary::<_, Float64Type>(|micros| micros as f64 / 1e6),
    ))
}

/// DataFusion's counts nanoseconds, and gives no zone.
fn to_timestamp(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let moments = arguments[0].as_primitive::<Float64Type>().try_unary::<_, TimestampMicrosecondType, _>(
        |seconds| {
            let micros = (seconds * 1e6).round_ties_even() as i64;
            let fits = seconds.is_finite() && DateTime::from_timestamp_micros(micros).is_some();
            if fits { Ok(micros) } else { exec_err!("to_timestamp({seconds}) is out of range") }
        },
    )?;
    Ok(Arc::new(moments.with_data_type(in_utc())))
}

fn epoch_ms_typing(given: &[DataType]) -> Typing {
    match given {
        [millis] if millis.is_integer() => Some((vec![DataType::Int64], TIMESTAMP)),
        _ => of_time(given, DataType::Int64),
    }
}

/// Converts in whichever direction the argument's type allows.
fn epoch_ms(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    if *arguments[0].data_type() != DataType::Int64 {
        let millis: Int64Array =
            micros(&arguments[0])?.as_primitive::<Int64Type>().unary(|micros| micros.div_euclid(1000));
        return Ok(Arc::new(millis));
    }
    let millis: &Int64Array = arguments[0].as_primitive();
    Ok(Arc::new(millis.try_unary::<_, TimestampMicrosecondType, _>(|millis| {
        let micros = DateTime::from_timestamp_millis(millis).map(|moment| moment.timestamp_micros());
        micros.ok_or_else(|| exec_datafusion_err!("epoch_ms({millis}) is out of range"))
    })?))
}

/// The number of boundaries of a part between two moments.
fn date_diff(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let rows = arguments[0].as_string_view().iter().zip(moments(&arguments[1])?).zip(moments(&arguments[2])?);
    let mut known = None;
    let differences = rows.map(|row| {
        let ((Some(name), Some(start)), Some(end)) = row else { return Ok(None) };
        let unit = match known {
            Some((known, unit)) if known == name => unit,
            _ => known.insert((name, Unit::named(name)?)).1,
        };
        Ok(Some(unit.between(start, end)))
    });
    Ok(Arc::new(differences.collect::<Result<Int64Array>>()?))
}

#[derive(Clone, Copy)]
enum Unit {
    Months(i64),
    /// Whole weeks are counted, not Mondays passed, as in DuckDB.
    Days(i64),
    Microseconds(i64),
}

impl Unit {
    fn named(name: &str) -> Result<Self> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "millennium" | "millennia" => Self::Months(12_000),
            "century" | "centuries" => Self::Months(1200),
            "decade" | "decades" => Self::Months(120),
            "year" | "years" | "yr" | "y" => Self::Months(12),
            "quarter" | "quarters" => Self::Months(3),
            "month" | "months" | "mon" => Self::Months(1),
            "week" | "weeks" | "w" => Self::Days(7),
            "day" | "days" | "d" => Self::Days(1),
            "hour" | "hours" | "hr" | "h" => Self::Microseconds(3_600_000_000),
            "minute" | "minutes" | "min" | "m" => Self::Microseconds(60_000_000),
            "second" | "seconds" | "sec" | "s" => Self::Microseconds(1_000_000),
            "millisecond" | "milliseconds" | "ms" => Self::Microseconds(1000),
            "microsecond" | "microseconds" | "us" => Self::Microseconds(1),
            _ => {
                return exec_err!(
                    "date_diff has no part '{name}'; try year, month, week, day, hour, minute or second"
                );
            }
        })
    }

    fn between(self, start: DateTime<FixedOffset>, end: DateTime<FixedOffset>) -> i64 {
        let month =
            |moment: DateTime<FixedOffset>| i64::from(moment.year()) * 12 + i64::from(moment.month0());
        match self {
            Self::Months(months) => month(end).div_euclid(months) - month(start).div_euclid(months),
            Self::Days(days) => (end.date_naive() - start.date_naive()).num_days() / days,
            Self::Microseconds(micros) => end
                .timestamp_micros()
                .div_euclid(micros)
                .saturating_sub(start.timestamp_micros().div_euclid(micros)),
        }
    }
}
