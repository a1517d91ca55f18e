//! Multiples of an interval, buckets of time, and time zones.

use std::sync::Arc;

use chrono::{DateTime, Datelike, Days, NaiveDate, NaiveTime, Offset, TimeZone};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, IntervalMonthDayNanoArray, TimestampMicrosecondArray,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{
    DataType, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, TimeUnit,
    TimestampMicrosecondType,
};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err};

use super::calendar::{TIMESTAMP, as_timestamp};
use super::scalar::{Kernel, Scalar};
use super::text::setting_text;

const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
const MICROS_A_DAY: i64 = 86_400_000_000;

pub(super) static FUNCTIONS: &[&Scalar] = &[
    &REPEAT_INTERVAL,
    &Scalar::new(
        "time_bucket",
        "an interval, and a date or timestamp",
        |given| match given {
            [DataType::Interval(_), DataType::Date32] => {
                Some((vec![INTERVAL, DataType::Date32], DataType::Date32))
            }
            [width, moment] if matches!(width, DataType::Interval(_)) || width.is_string() => {
                Some((vec![INTERVAL, as_timestamp(moment)?], as_timestamp(moment)?))
            }
            _ => None,
        },
        Kernel::Arrays(time_bucket),
    ),
    &Scalar::new(
        "at_time_zone",
        "a timestamp and the name of a zone",
        |given| {
            let [moment, zone] = given else { return None };
            let moment = as_timestamp(moment).filter(|_| zone.is_string())?;
            let result = if moment == TIMESTAMP { in_utc() } else { TIMESTAMP };
            Some((vec![moment, DataType::Utf8], result))
        },
        Kernel::Configured(at_time_zone),
    ),
];

pub(super) static REPEAT_INTERVAL: Scalar = Scalar::new(
    "repeat_interval",
    "an interval and a whole number",
    |given| match given {
        [DataType::Interval(_), count]
            if count.is_integer() || matches!(count, DataType::Null | DataType::Decimal128(_, 0)) =>
        {
            Some((vec![INTERVAL, DataType::Int64], INTERVAL))
        }
        _ => None,
    },
    Kernel::Arrays(repeat_interval),
);

pub(crate) fn in_utc() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

fn repeat_interval(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let repeat = |unit: IntervalMonthDayNano, count: i64| {
        let scaled = |part: i32| count.checked_mul(part.into())?.try_into().ok();
        Some(IntervalMonthDayNano::new(
            scaled(unit.months)?,
            scaled(unit.days)?,
            count.checked_mul(unit.nanoseconds)?,
        ))
    };
    let rows = arguments[0]
        .as_primitive::<IntervalMonthDayNanoType>()
        .iter()
        .zip(arguments[1].as_primitive::<Int64Type>());
    let intervals = rows.map(|(unit, count)| {
        let Some((unit, count)) = unit.zip(count) else { return Ok(None) };
        repeat(unit, count)
            .map(Some)
            .ok_or_else(|| exec_datafusion_err!("{count} times this interval is too long"))
    });
    Ok(Arc::new(intervals.collect::<Result<IntervalMonthDayNanoArray>>()?))
}

fn time_bucket(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let (given, widths) = (arguments[1].data_type(), arguments[0].as_primitive::<IntervalMonthDayNanoType>());
    let kind = as_timestamp(given).unwrap_or(TIMESTAMP);
    let moments = cast(&arguments[1], &kind)?;
    let starts =
        widths.iter().zip(moments.as_primitive::<TimestampMicrosecondType>()).map(|(width, micros)| {
            let Some((width, micros)) = width.zip(micros) else { return Ok(None) };
            bucket_start(width, micros).map(Some).ok_or_else(|| {
                exec_datafusion_err!("time_bucket takes a positive width, in months or else in days and less")
            })
        });
    Ok(cast(&starts.collect::<Result<TimestampMicrosecondArray>>()?.with_data_type(kind), given)?)
}

/// As in DuckDB, months count from January 2000, and other widths from the Monday of 3 January 2000.
fn bucket_start(width: IntervalMonthDayNano, micros: i64) -> Option<i64> {
    const MONDAY: i64 = 10_959 * MICROS_A_DAY;
    let floor =
        |count: i64, origin: i64, step: i64| count.checked_sub(count.checked_sub(origin)?.rem_euclid(step));
    let length = i64::from(width.days).checked_mul(MICROS_A_DAY)?.checked_add(width.nanoseconds / 1000)?;
    match (width.months, length) {
        (0, 1..) => floor(micros, MONDAY, length),
        (months @ 1.., 0) => {
            let moment = DateTime::from_timestamp_micros(micros)?;
            let month =
                floor(i64::from(moment.year()) * 12 + i64::from(moment.month0()), 2000 * 12, months.into())?;
            let first =
                NaiveDate::from_ymd_opt(month.div_euclid(12) as i32, month.rem_euclid(12) as u32 + 1, 1)?;
            Some(first.and_time(NaiveTime::MIN).and_utc().timestamp_micros())
        }
        _ => None,
    }
}

/// What the zone's clocks show at an instant, or the instant at which they show a timestamp that has no zone.
fn at_time_zone(moments: &ArrayRef, zone: &[ScalarValue]) -> Result<ArrayRef> {
    let name = setting_text(&zone[0]);
    let zone: Tz = name
        .parse()
        .map_err(|_| exec_datafusion_err!("there is no time zone '{name}'; write one like 'Europe/Paris'"))?;
    let is_local = *moments.data_type() == TIMESTAMP;
    let shift = |micros: i64| {
        let moment = DateTime::from_timestamp_micros(micros)?.naive_utc();
        let shifted = if is_local {
            // A repeated hour is taken the second time, and a skipped one by the clock before the change.
            let before = zone.offset_from_utc_datetime(&moment.checked_sub_days(Days::new(1))?);
            moment
                .checked_sub_offset(zone.offset_from_local_datetime(&moment).latest().unwrap_or(before).fix())
        } else {
            moment.checked_add_offset(zone.offset_from_utc_datetime(&moment).fix())
        };
        Some(shifted?.and_utc().timestamp_micros())
    };
    let shifted: TimestampMicrosecondArray =
        moments.as_primitive::<TimestampMicrosecondType>().try_unary(|micros| {
            shift(micros).ok_or_else(|| exec_datafusion_err!("a timestamp is out of range"))
        })?;
    Ok(Arc::new(shifted.with_data_type(if is_local { in_utc() } else { TIMESTAMP })))
}
