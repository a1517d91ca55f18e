//! The parts of dates, times and intervals, and rounding and counting by them.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, TimeUnit};

use super::{constant_texts, scalar};
use crate::calendar::{
    self, Civil, DAY, HOUR, Interval, MINUTE, Part, SECOND, Unit, iso_week, split, weekday,
};
use crate::catalogue::apply;
use crate::error::{error, excerpt};
use crate::input::{Date, Input, Int, Memo, Moment, Span, Text, Time};
use crate::signature::{kernel, rewrite};
use crate::types::{INTERVAL, TIME};
use crate::{Arguments, Expr, Function, Kernel, Result, call, casts};

/// The Julian day that starts with 1970.
const JULIAN_1970: i64 = 2_440_588;

/// A function that is `date_part` of its own name, on dates, timestamps and the other types that are listed.
macro_rules! part {
    ($name:literal -> $result:literal, $help:literal $(, $other:literal)*) => {
        part!($name -> $result, $help; "date", "moment" $(, $other)*)
    };
    ($name:literal -> $result:literal, $help:literal; $($takes:literal),+) => {
        scalar(
            $help,
            concat!($name, "(TIMESTAMP '2024-02-29 13:45:30.25')"),
            &[$(rewrite(concat!($name, "(", $takes, ") -> ", $result), |args| {
                date_part([vec![Expr::quoted($name)], args].concat())
            })),+],
        )
    };
}

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "The part with this name, as `extract(part FROM t)` gives it. With a list of names, a struct.",
        "date_part('hour', INTERVAL '2 days 03:30')",
        &[
            rewrite("date_part(text, date) -> number", date_part),
            rewrite("date_part(text, moment) -> number", date_part),
            rewrite("date_part(text, time) -> number", date_part),
            rewrite("date_part(text, interval) -> number", date_part),
            rewrite("date_part(text[], any) -> struct", |args| {
                let names = constant_texts(&args[0]).ok_or_else(|| error!(Type, "date_part takes a constant list of parts"))?;
                let values = names.iter().map(|name| apply("date_part", [Expr::quoted(name), args[1].clone()]));
                let values = values.collect::<Result<_>>()?;
                let parts = call("struct_pack", Arguments { values, names: names.into_iter().map(Some).collect(), now: 0 })?;
                Ok(Expr::case([(args[1].clone().is_null(), Expr::null(&parts.data_type))], parts))
            }),
        ],
    )
    .also(&["datepart"]),
    part!("millennium" -> "integer", "The millennium: 2001 starts the third.", "interval"),
    part!("century" -> "integer", "The century: 2001 starts the 21st.", "interval"),
    part!("decade" -> "integer", "The year without its last digit.", "interval"),
    part!("year" -> "integer", "The year.", "interval"),
    part!("quarter" -> "integer", "The quarter, from 1.", "interval"),
    part!("month" -> "integer", "The month, from 1.", "interval"),
    part!("day" -> "integer", "The day of the month.", "interval").also(&["dayofmonth"]),
    part!("hour" -> "integer", "The hour.", "time", "interval"),
    part!("minute" -> "integer", "The minute.", "time", "interval"),
    part!("second" -> "integer", "The whole second.", "time", "interval"),
    part!("millisecond" -> "integer", "The milliseconds since the minute began.", "time", "interval"),
    part!("microsecond" -> "integer", "The microseconds since the minute began.", "time", "interval"),
    scalar(
        "The nanoseconds since the minute began.",
        "nanosecond(TIME '13:45:30.25')",
        &[rewrite("nanosecond(any) -> integer", |args| match args[0].data_type {
            DataType::Timestamp(TimeUnit::Nanosecond, _) => {
                let minute = apply("date_trunc", [Expr::quoted("minute"), args[0].clone()])?;
                apply("-", [apply("epoch_ns", args)?, apply("epoch_ns", [minute])?])
            }
            _ => apply("*", [apply("microsecond", args)?, Expr::literal(1000_i64)]),
        })],
    ),
    part!("week" -> "integer", "The ISO week.").also(&["weekofyear"]),
    part!("isoyear" -> "integer", "The year of the ISO week."),
    part!("yearweek" -> "integer", "The ISO year and week as one number."),
    part!("dayofweek" -> "integer", "From 0 on Sunday to 6.").also(&["weekday"]),
    part!("isodow" -> "integer", "From 1 on Monday to 7."),
    part!("dayofyear" -> "integer", "The day of the year, from 1."),
    part!("era" -> "integer", "1 from the year 1 on, and 0 before."),
    part!("julian" -> "float", "The Julian day."),
    part!("timezone_hour" -> "integer", "The hours that the time zone is ahead of UTC."),
    part!("timezone_minute" -> "integer", "The minutes beyond those hours."),
    part!("epoch" -> "float", "The seconds since 1970, since midnight, or in an interval.", "time", "interval"),
    scalar(
        "The milliseconds since 1970, since midnight or in an interval; or the timestamp of so many.",
        "epoch_ms(1709214330250)",
        &[
            kernel("epoch_ms(moment) -> integer", |a| a.map(Moment, |micros| casts::divide_rounding(micros.into(), 1000) as i64)),
            kernel("epoch_ms(time) -> integer", |a| a.map(Time, |micros| micros / 1000)),
            kernel("epoch_ms(interval) -> integer", |a| a.try_map(Span, |it| narrow(calendar::length(it) / 1000))),
            kernel("epoch_ms(integer) -> timestamp", |a| {
                a.try_map(Int, |millis| calendar::timestamp(0, millis.saturating_mul(1000)))
            }),
        ],
    ),
    scalar(
        "The microseconds since 1970, since midnight or in an interval.",
        "epoch_us(INTERVAL 2 SECOND)",
        &[
            kernel("epoch_us(moment) -> integer", |a| a.map(Moment, |micros| micros)),
            kernel("epoch_us(time) -> integer", |a| a.map(Time, |micros| micros)),
            kernel("epoch_us(interval) -> integer", |a| a.try_map(Span, |it| narrow(calendar::length(it)))),
        ],
    ),
    scalar(
        "The nanoseconds since 1970, since midnight or in an interval.",
        "epoch_ns(INTERVAL 2 SECOND)",
        &[rewrite("epoch_ns(any) -> integer", |args| match args[0].data_type {
            DataType::Timestamp(..) => {
                let nanos = Expr::call(&crate::comparison::NANOSECONDS, args, crate::types::HUGEINT);
                crate::cast(nanos, &DataType::Int64)
            }
            _ => apply("*", [apply("epoch_us", args)?, Expr::literal(1000_i64)]),
        })],
    ),
    scalar(
        "The start of the period. Weeks start on Monday.",
        "date_trunc('month', DATE '2024-02-29')",
        &[
            kernel("date_trunc(text, moment) -> moment", |a| {
                let mut parts = Memo::new();
                a.try_map((Text, Moment), |(name, micros)| truncate(*parts.get(name, Part::named)?, micros))
            }),
            kernel("date_trunc(text, interval) -> interval", |a| {
                let mut units = Memo::new();
                a.try_map((Text, Span), |(name, interval)| {
                    let [months, days, micros] = calendar::parts(interval);
                    let whole = |count: i128, unit: i64| count - count % i128::from(unit);
                    match *units.get(name, unit_named)? {
                        Unit::Months(unit) => calendar::interval(whole(months, unit), 0, 0),
                        Unit::Days(unit) => calendar::interval(months, whole(days, unit), 0),
                        Unit::Micros(unit) => calendar::interval(months, days, whole(micros, unit)),
                    }
                })
            }),
        ],
    )
    .also(&["datetrunc"]),
    scalar(
        "The boundaries crossed from a start to an end: 1 month from 31 January to 1 February. For `'week'`, whole weeks.",
        "date_diff('month', DATE '2024-01-31', DATE '2024-02-01')",
        &[
            kernel("date_diff(text, moment, moment) -> integer", |a| {
                let mut parts = Memo::new();
                a.try_map((Text, Moment, Moment), |(name, start, end)| boundaries(*parts.get(name, Part::named)?, start, end))
            }),
            kernel("date_diff(text, time, time) -> integer", |a| {
                a.try_map((Text, Time, Time), |(name, start, end)| boundaries(of_clock(name)?, start, end))
            }),
        ],
    )
    .also(&["datediff"]),
    scalar(
        "The whole periods from a start to an end.",
        "date_sub('month', DATE '2024-01-31', DATE '2024-02-01')",
        &[
            kernel("date_sub(text, moment, moment) -> integer", |a| {
                let mut parts = Memo::new();
                a.try_map((Text, Moment, Moment), |(name, start, end)| periods(*parts.get(name, Part::named)?, start, end))
            }),
            kernel("date_sub(text, time, time) -> integer", |a| {
                a.try_map((Text, Time, Time), |(name, start, end)| periods(of_clock(name)?, start, end))
            }),
        ],
    )
    .also(&["datesub"]),
];

pub(super) static KERNELS: &[&Kernel] = &[&DATE_PART];

/// Gives integers for one part that is whole, and else floats.
static DATE_PART: Kernel = Kernel::new("date_part", |a| {
    let mut parts = Memo::new();
    if let (DataType::Int64, Some(name)) = (a.result, a.constant_text(0)) {
        return whole_parts(Part::named(name)?, name, &Input::of(&a.array(1)?, a.result));
    }
    let fraction = |part, days: i64, time: i64| match part {
        Part::Epoch => (i128::from(days) * i128::from(DAY) + i128::from(time)) as f64 / 1e6,
        Part::Julian => (days + JULIAN_1970) as f64 + time as f64 / DAY as f64,
        _ => of_moment(part, days, time) as f64,
    };
    let mut of_day = |name, (days, time)| Ok(fraction(*parts.get(name, Part::named)?, days, time));
    match a.stored(1).data_type() {
        DataType::Date32 => a.try_map((Text, Date), |(name, days)| of_day(name, (days.into(), 0))),
        &TIME => a.try_map((Text, Time), |(name, time)| of_clock(name).and_then(|_| of_day(name, (0, time)))),
        &INTERVAL => a.try_map((Text, Span), |(name, interval)| match Part::named(name)? {
            // A year has 365.25 days here, and 360 where intervals are compared.
            Part::Epoch => Ok((calendar::length(interval)
                + i128::from(interval.months / 12) * i128::from(DAY * 21 / 4))
                as f64
                / 1e6),
            part => of_interval(part, name, interval).map(|whole| whole as f64),
        }),
        _ => a.try_map((Text, Moment), |(name, micros)| of_day(name, split(micros))),
    }
});

fn date_part(args: Vec<Expr>) -> Result<Expr> {
    let part = args[0].as_text().map(Part::named).transpose()?;
    let is_whole = part.is_some_and(|part| !matches!(part, Part::Epoch | Part::Julian));
    Ok(Expr::call(&DATE_PART, args, if is_whole { DataType::Int64 } else { DataType::Float64 }))
}

fn whole_parts(part: Part, name: &str, a: &Input) -> Result<ArrayRef> {
    match a.stored(0).data_type() {
        DataType::Date32 => a.map(Date, |days| of_moment(part, days.into(), 0)),
        &TIME => of_clock(name).and_then(|_| a.map(Time, |time| of_moment(part, 0, time))),
        &INTERVAL => a.try_map(Span, |interval| of_interval(part, name, interval)),
        _ => a.map(Moment, |micros| of_moment(part, split(micros).0, split(micros).1)),
    }
}

#[inline(always)]
fn of_moment(part: Part, days: i64, time: i64) -> i64 {
    let civil = || Civil::of(days);
    let ordinal = |years: i64| match civil().year {
        year @ 1.. => (year - 1) / years + 1,
        year => year / years - 1,
    };
    match part {
        Part::Millennium => ordinal(1000),
        Part::Century => ordinal(100),
        Part::Decade => civil().year / 10,
        Part::Year => civil().year,
        Part::Quarter => (civil().month + 2) / 3,
        Part::Month => civil().month,
        Part::Week => iso_week(days).1,
        Part::Day => civil().day,
        Part::Hour => time / HOUR,
        Part::Minute => time % HOUR / MINUTE,
        Part::Second => time % MINUTE / SECOND,
        Part::Millisecond => time % MINUTE / 1000,
        Part::Microsecond => time % MINUTE,
        Part::Era => i64::from(civil().year > 0),
        Part::IsoYear => iso_week(days).0,
        Part::YearWeek => {
            let (year, week) = iso_week(days);
            year * 100 + if year > 0 { week } else { -week }
        }
        Part::DayOfWeek => weekday(days) % 7,
        Part::IsoDayOfWeek => weekday(days),
        Part::DayOfYear => days - Civil::of_months(civil().year * 12).days() + 1,
        Part::Julian => days + JULIAN_1970,
        Part::Epoch => days * 86_400 + time / SECOND,
        Part::Offset => 0,
    }
}

fn of_interval(part: Part, name: &str, interval: Interval) -> Result<i64> {
    let months = i64::from(interval.months);
    match (part, part.unit()) {
        (Part::Month, _) => Ok(months % 12),
        (Part::Quarter, _) => Ok(months % 12 / 3 + 1),
        (Part::Day, _) => Ok(interval.days.into()),
        (_, Some(Unit::Months(unit))) => Ok(months / unit),
        (_, Some(Unit::Micros(_))) => Ok(of_moment(part, 0, interval.nanoseconds / 1000)),
        _ => Err(error!(Value, "an interval has no part {}", excerpt(name))),
    }
}

fn of_clock(name: &str) -> Result<Part> {
    let part = Some(Part::named(name)?)
        .filter(|part| *part == Part::Offset || matches!(part.unit(), Some(Unit::Micros(_))));
    part.ok_or_else(|| error!(Value, "a time of day has no part {}", excerpt(name)))
}

fn unit_of(part: Part) -> Result<Unit> {
    part.unit().ok_or_else(|| {
        error!(Value, "that part is not a period; try year, month, week, day, hour, minute or second")
    })
}

fn unit_named(name: &str) -> Result<Unit> {
    unit_of(if name.eq_ignore_ascii_case("isoyear") { Part::Year } else { Part::named(name)? })
}

fn narrow(count: i128) -> Result<i64> {
    count.try_into().map_err(|_| error!(Value, "{count} is out of range for an integer"))
}

#[inline]
fn truncate(part: Part, micros: i64) -> Result<i64> {
    let (days, time) = split(micros);
    let monday = || days + 1 - weekday(days);
    if part == Part::IsoYear {
        return calendar::timestamp(monday() - 7 * (iso_week(days).1 - 1), 0);
    }
    match unit_of(part)? {
        Unit::Months(unit) => {
            let civil = Civil::of(days);
            // Decades and centuries count from the year 0 in both directions.
            let months = if unit > 12 { civil.year * 12 / unit } else { civil.months().div_euclid(unit) };
            calendar::timestamp(Civil::of_months(months * unit).days(), 0)
        }
        Unit::Days(7) => calendar::timestamp(monday(), 0),
        Unit::Days(_) => calendar::timestamp(days, 0),
        Unit::Micros(unit) => calendar::timestamp(days, time - time % unit),
    }
}

fn boundaries(part: Part, start: i64, end: i64) -> Result<i64> {
    let (first, last) = (split(start).0, split(end).0);
    if part == Part::IsoYear {
        return Ok(iso_week(last).0 - iso_week(first).0);
    }
    match unit_of(part)? {
        Unit::Months(unit @ 12..) => Ok(Civil::of(last).year * 12 / unit - Civil::of(first).year * 12 / unit),
        Unit::Months(unit) => {
            Ok(Civil::of(last).months().div_euclid(unit) - Civil::of(first).months().div_euclid(unit))
        }
        Unit::Days(unit) => Ok((last - first) / unit),
        Unit::Micros(unit) => narrow(i128::from(end.div_euclid(unit)) - i128::from(start.div_euclid(unit))),
    }
}

fn periods(part: Part, start: i64, end: i64) -> Result<i64> {
    let length = i128::from(end) - i128::from(start);
    match unit_of(if part == Part::IsoYear { Part::Year } else { part })? {
        Unit::Months(_) if end < start => Ok(-periods(part, end, start)?),
        Unit::Months(unit) => {
            let ((first, start_time), (last, end_time)) = (split(start), split(end));
            let (first, last) = (Civil::of(first), Civil::of(last));
            let is_short = (last.day, end_time) < (first.day.min(last.month_length()), start_time);
            Ok((last.months() - first.months() - i64::from(is_short)) / unit)
        }
        Unit::Days(unit) => narrow(length / i128::from(unit * DAY)),
        Unit::Micros(unit) => narrow(length / i128::from(unit)),
    }
}
