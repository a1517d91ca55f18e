//! Making dates, times and intervals, and moving them.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use super::{exactly, scalar};
use crate::calendar::{self, Civil, DAY, HOUR, Interval, MINUTE, SECOND, Zone, shift, split};
use crate::catalogue::apply;
use crate::error::error;
use crate::input::{Float, Input, Int, Memo, Moment, Optional, Span, Text};
use crate::signature::{custom, fallible, kernel, rewrite};
use crate::types::{TIME, TIMESTAMP, timestamp_tz};
use crate::{Arguments, Expr, Function, Result, cast, field};

/// A function that gives an interval of so many units, each of these months, days and microseconds.
macro_rules! units {
    ($name:literal, $months:expr, $days:expr, $micros:expr) => {
        scalar(
            concat!("An interval of so many ", $name, "."),
            concat!("to_", $name, "(2)"),
            &[
                kernel(concat!("to_", $name, "(integer) -> interval"), |a| {
                    whole_units(a, [$months, $days, $micros])
                }),
                rewrite(concat!("to_", $name, "(float) -> interval"), |args| {
                    apply(
                        "*",
                        [
                            vec![Expr::literal(ScalarValue::new_interval_mdn(
                                $months,
                                $days,
                                $micros * 1000,
                            ))],
                            args,
                        ]
                        .concat(),
                    )
                }),
            ],
        )
    };
}

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "When the query began.",
        "now() > DATE '2024-01-01'",
        &[custom("now() -> timestamptz", |call| now(&call, &timestamp_tz()))],
    )
    .also(&["current_timestamp", "get_current_timestamp", "transaction_timestamp"]),
    scalar(
        "The same without a zone.",
        "current_localtimestamp() = now()",
        &[custom("current_localtimestamp() -> timestamp", |call| now(&call, &TIMESTAMP))],
    )
    .also(&["localtimestamp"]),
    scalar(
        "The day on which the query began.",
        "today() = now()::DATE",
        &[custom("today() -> date", |call| now(&call, &DataType::Date32))],
    )
    .also(&["current_date"]),
    scalar(
        "The time of day at which the query began.",
        "current_localtime() = now()::TIME",
        &[custom("current_localtime() -> time", |call| now(&call, &TIME))],
    )
    .also(&["localtime", "current_time", "get_current_time"]),
    scalar(
        "So long before the query began.",
        "ago(INTERVAL 1 DAY) < now()",
        &[custom("ago(interval) -> timestamptz", |mut call| {
            apply("-", [now(&call, &timestamp_tz())?, call.values.remove(0)])
        })],
    ),
    scalar(
        "The value cast to a date.",
        "date('2024-02-29 13:45')",
        &[rewrite("date(any) -> date", |mut args| cast(args.remove(0), &DataType::Date32))],
    ),
    scalar(
        "The date of a year, month and day, or of so many days since 1970.",
        "make_date(2024, 2, 29)",
        &[
            fallible("make_date(integer, integer, integer) -> date", |a| {
                a.try_map((Int, Int, Int), |(year, month, day)| Ok(days_of(year, month, day)? as i32))
            }),
            fallible("make_date(integer) -> date", |a| a.try_map(Int, |days| calendar::date(days.into()))),
            rewrite("make_date(struct) -> date", |args| {
                let part = |name| field(args[0].clone(), name);
                apply("make_date", [part("year")?, part("month")?, part("day")?])
            }),
        ],
    ),
    scalar(
        "The time of an hour, minute and second.",
        "make_time(13, 45, 30.25)",
        &[fallible("make_time(integer, integer, float) -> time", |a| {
            a.try_map((Int, Int, Float), |(hour, minute, second)| time_of(hour, minute, second))
        })],
    ),
    scalar(
        "The timestamp of a year, month, day, hour, minute and second, or of so many microseconds since 1970.",
        "make_timestamp(2024, 2, 29, 13, 45, 30.25)",
        &[
            fallible(
                "make_timestamp(integer, integer, integer, integer, integer, float) -> timestamp",
                |a| {
                    a.try_map((Int, Int, Int, Int, Int, Float), |(year, month, day, hour, minute, second)| {
                        calendar::timestamp(days_of(year, month, day)?, time_of(hour, minute, second)?)
                    })
                },
            ),
            fallible("make_timestamp(integer) -> timestamp", |a| {
                a.try_map(Int, |micros| calendar::timestamp(0, micros))
            }),
        ],
    ),
    scalar(
        "The timestamp of so many milliseconds since 1970.",
        "make_timestamp_ms(1709214330250)",
        &[rewrite("make_timestamp_ms(integer) -> timestamp", |args| apply("epoch_ms", args))],
    ),
    scalar(
        "Like `make_timestamp`, but the instant. Another time zone may come last.",
        "make_timestamptz(2024, 2, 29, 13, 45, 0, 'Europe/Paris')",
        &[
            rewrite(
                "make_timestamptz(integer, integer, integer, integer, integer, float, text?) -> timestamptz",
                |mut args| {
                    let zone = args.drain(6..).next().unwrap_or(Expr::quoted("UTC"));
                    apply("timezone", [zone, apply("make_timestamp", args)?])
                },
            ),
            rewrite("make_timestamptz(integer) -> timestamptz", |args| {
                cast(apply("make_timestamp", args)?, &timestamp_tz())
            }),
        ],
    ),
    scalar(
        "The instant of so many seconds since 1970. `strptime` reads text.",
        "to_timestamp(1709214330.25)",
        &[fallible("to_timestamp(float) -> timestamptz", |a| {
            a.try_map(Float, |seconds| {
                let micros = calendar::timestamp(0, (seconds * 1e6).round_ties_even() as i64).ok();
                micros
                    .filter(|_| !seconds.is_nan())
                    .ok_or_else(|| error!(Value, "to_timestamp({seconds}) is out of range"))
            })
        })],
    ),
    scalar(
        "The local time of an instant in a zone, or the instant of a local time there: `t AT TIME ZONE zone`.",
        "timezone('Asia/Tokyo', TIMESTAMPTZ '2024-02-29 20:00:00Z')",
        &[
            kernel("timezone(text, timestamp) -> timestamptz", |a| in_zone(a, Zone::instant)),
            kernel("timezone(text, timestamptz) -> timestamp", |a| in_zone(a, Zone::local)),
            rewrite("timezone(moment) -> integer", |args| apply("timezone_hour", args)),
        ],
    ),
    scalar(
        "The last day of the month.",
        "last_day(DATE '2024-02-01')",
        &[kernel("last_day(moment) -> date", |a| {
            a.map(Moment, |micros| {
                (Civil::of_months(Civil::of(split(micros).0).months() + 1).days() - 1) as i32
            })
        })],
    ),
    scalar(
        "The number of days in the month.",
        "days_in_month(DATE '2024-02-01')",
        &[kernel("days_in_month(moment) -> integer", |a| {
            a.map(Moment, |micros| Civil::of(split(micros).0).month_length())
        })],
    ),
    scalar(
        "The years, months, days and time from the second to the first, or from the only one to today.",
        "age(DATE '2024-03-01', DATE '1990-06-15')",
        &[
            kernel("age(moment, moment) -> interval", |a| {
                a.try_map((Moment, Moment), |(end, start)| age(end, start))
            }),
            custom("age(moment) -> interval", |mut call| {
                apply("age", [now(&call, &DataType::Date32)?, call.values.remove(0)])
            }),
        ],
    ),
    scalar(
        "The start of the period of this width. Periods count from Monday, 3 January 2000, or months from the 1st, unless an origin or a shift is given.",
        "time_bucket(INTERVAL 15 MINUTE, TIMESTAMP '2024-02-29 13:50')",
        &[
            kernel("time_bucket(interval, moment, moment?) -> moment", |a| {
                a.try_map((Span, Moment, Optional(Moment)), |(width, micros, origin)| {
                    bucket(width, micros, origin)
                })
            }),
            kernel("time_bucket(interval, moment, interval) -> moment", |a| {
                a.try_map((Span, Moment, Span), |(width, micros, by)| {
                    shift(bucket(width, shift(micros, by, -1)?, None)?, by, 1)
                })
            }),
            rewrite("time_bucket(interval, date, date?) -> date", bucket_of_date),
            rewrite("time_bucket(interval, date, interval) -> date", bucket_of_date),
            rewrite("time_bucket(interval, timestamptz, text) -> timestamptz", |args| {
                let [width, instant, zone] = exactly(args);
                apply(
                    "timezone",
                    [zone.clone(), apply("time_bucket", [width, apply("timezone", [zone, instant])?])?],
                )
            }),
        ],
    ),
    scalar(
        "The interval of the same length with under 30 days and under 24 hours.",
        "normalized_interval(INTERVAL 50 HOUR)",
        &[kernel("normalized_interval(interval) -> interval", |a| a.map(Span, crate::keys::by_length))],
    ),
    units!("millennia", 12_000, 0, 0),
    units!("centuries", 1200, 0, 0),
    units!("decades", 120, 0, 0),
    units!("years", 12, 0, 0),
    units!("quarters", 3, 0, 0),
    units!("months", 1, 0, 0),
    units!("weeks", 0, 7, 0),
    units!("days", 0, 1, 0),
    units!("hours", 0, 0, HOUR),
    units!("minutes", 0, 0, MINUTE),
    units!("seconds", 0, 0, SECOND),
    units!("milliseconds", 0, 0, 1000),
    units!("microseconds", 0, 0, 1),
];

fn now(call: &Arguments, to: &DataType) -> Result<Expr> {
    cast(Expr::literal(ScalarValue::TimestampMicrosecond(Some(call.now), None)), to)
}

fn whole_units(a: &Input, unit: [i64; 3]) -> Result<ArrayRef> {
    a.try_map(Int, |count| {
        let [months, days, micros] = unit.map(|part| i128::from(part) * i128::from(count));
        calendar::interval(months, days, micros)
    })
}

fn days_of(year: i64, month: i64, day: i64) -> Result<i64> {
    Civil { year, month, day }
        .checked_days()
        .ok_or_else(|| error!(Value, "there is no date {year}-{month:02}-{day:02}"))
}

fn time_of(hour: i64, minute: i64, second: f64) -> Result<i64> {
    let fits = (0..=24).contains(&hour) && (0..60).contains(&minute) && (0.0..61.0).contains(&second);
    let time = fits
        .then(|| hour * HOUR + minute * MINUTE + (second * 1e6).round() as i64)
        .filter(|time| *time <= DAY);
    time.ok_or_else(|| error!(Value, "there is no time {hour}:{minute:02}:{second:02}"))
}

fn in_zone(a: &Input, convert: fn(&Zone, i64) -> Result<i64>) -> Result<ArrayRef> {
    let mut zones = Memo::new();
    a.try_map((Text, Moment), |(name, micros)| convert(zones.get(name, Zone::named)?, micros))
}

/// A day is borrowed as 24 hours, and a month as the days of the earlier date's month.
fn age(end: i64, start: i64) -> Result<Interval> {
    let ((first, first_time), (last, last_time)) = (split(start.min(end)), split(start.max(end)));
    let (first, last, time) = (Civil::of(first), Civil::of(last), last_time - first_time);
    let days = last.day - first.day - i64::from(time < 0);
    let months = last.months() - first.months() - i64::from(days < 0);
    let parts = [months, days + if days < 0 { first.month_length() } else { 0 }, time.rem_euclid(DAY)];
    let [months, days, time] = parts.map(|part| i128::from(if end < start { -part } else { part }));
    calendar::interval(months, days, time)
}

fn bucket_of_date(args: Vec<Expr>) -> Result<Expr> {
    let widened = args
        .into_iter()
        .map(|arg| if arg.data_type == DataType::Date32 { cast(arg, &TIMESTAMP) } else { Ok(arg) });
    cast(apply("time_bucket", widened.collect::<Result<Vec<_>>>()?)?, &DataType::Date32)
}

fn bucket(width: Interval, micros: i64, origin: Option<i64>) -> Result<i64> {
    const MONDAY: i64 = 10_959 * DAY;
    let floor =
        |count: i64, origin: i64, step: i64| count.checked_sub(count.checked_sub(origin)?.rem_euclid(step));
    let month = |micros| Civil::of(split(micros).0).months();
    let length = i64::from(width.days).saturating_mul(DAY).saturating_add(width.nanoseconds / 1000);
    match (width.months, length) {
        (0, 1..) => {
            calendar::timestamp(0, floor(micros, origin.unwrap_or(MONDAY), length).unwrap_or(i64::MIN))
        }
        (months @ 1.., 0) => {
            let first =
                floor(month(micros), month(origin.unwrap_or(MONDAY)), months.into()).unwrap_or_default();
            calendar::timestamp(Civil::of_months(first).days(), 0)
        }
        _ => Err(error!(Value, "time_bucket takes a positive width, in months or else in days and less")),
    }
}
