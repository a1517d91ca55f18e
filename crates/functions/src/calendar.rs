//! The Gregorian calendar, on days and microseconds since 1970, and the arithmetic of intervals.

use std::fmt::Write;

use chrono::{DateTime, Days, Offset, TimeZone};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::datatypes::DataType;
pub(crate) use datafusion::arrow::datatypes::IntervalMonthDayNano as Interval;

use crate::error::{error, excerpt};
use crate::{Error, Result};

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

/// The years that every writer can print.
const YEARS: std::ops::RangeInclusive<i64> = -262_000..=262_000;
const DAYS_IN_400_YEARS: i64 = 146_097;
/// From 1 March of the year 0. Years that start in March have their leap day last.
const DAYS_TO_1970: i64 = 719_468;

/// A day, by its year, month and day of the month. The year 0 is 1 BC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Civil {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

impl Civil {
    /// By Howard Hinnant's method, which needs no table.
    #[inline]
    pub fn of(days: i64) -> Self {
        let days = days + DAYS_TO_1970;
        let (era, day) = (days.div_euclid(DAYS_IN_400_YEARS), days.rem_euclid(DAYS_IN_400_YEARS) as u32);
        let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
        let day = day - (365 * year + year / 4 - year / 100);
        let from_march = (5 * day + 2) / 153;
        Self {
            year: era * 400 + i64::from(year + u32::from(from_march >= 10)),
            month: i64::from(if from_march < 10 { from_march + 3 } else { from_march - 9 }),
            day: i64::from(day - (153 * from_march + 2) / 5 + 1),
        }
    }

    /// The first day of a month, counted from January of the year 0.
    pub fn of_months(months: i64) -> Self {
        Self { year: months.div_euclid(12), month: months.rem_euclid(12) + 1, day: 1 }
    }

    pub fn months(self) -> i64 {
        self.year * 12 + self.month - 1
    }

    pub fn days(self) -> i64 {
        let year = self.year - i64::from(self.month <= 2);
        let (era, year) = (year.div_euclid(400), year.rem_euclid(400));
        let day = (153 * ((self.month + 9) % 12) + 2) / 5 + self.day - 1;
        era * DAYS_IN_400_YEARS + year * 365 + year / 4 - year / 100 + day - DAYS_TO_1970
    }

    /// [`Self::days`], if there is such a day.
    pub fn checked_days(self) -> Option<i64> {
        let exists = YEARS.contains(&self.year) && (1..=12).contains(&self.month);
        (exists && (1..=self.month_length()).contains(&self.day)).then(|| self.days())
    }

    pub fn month_length(self) -> i64 {
        match self.month {
            2 => 28 + i64::from(self.year % 4 == 0 && (self.year % 100 != 0 || self.year % 400 == 0)),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }
}

/// The day of a timestamp, and the time of that day.
#[inline]
pub(crate) fn split(micros: i64) -> (i64, i64) {
    (micros.div_euclid(DAY), micros.rem_euclid(DAY))
}

/// From 1 on Monday to 7 on Sunday.
pub(crate) fn weekday(days: i64) -> i64 {
    (days + 3).rem_euclid(7) + 1
}

/// The ISO year and week, which are those of the week's Thursday.
pub(crate) fn iso_week(days: i64) -> (i64, i64) {
    let thursday = days + 4 - weekday(days);
    let year = Civil::of(thursday).year;
    (year, (thursday - Civil::of_months(year * 12).days()) / 7 + 1)
}

pub(crate) fn out_of_range() -> Error {
    error!(Value, "a date or timestamp is out of range")
}

pub(crate) fn too_long() -> Error {
    error!(Value, "an interval is too long: its hours, minutes and seconds must be under 292 years")
}

/// A day as a `DATE` holds it.
pub(crate) fn date(days: i128) -> Result<i32> {
    const LIMIT: i128 = 94_900_000;
    if days.abs() < LIMIT { Ok(days as i32) } else { Err(out_of_range()) }
}

/// The timestamp that is `micros` after the start of a day.
#[inline]
pub(crate) fn timestamp(days: i64, micros: i64) -> Result<i64> {
    const LIMIT: i128 = 94_900_000 * DAY as i128;
    let total = i128::from(days) * i128::from(DAY) + i128::from(micros);
    if total.abs() < LIMIT { Ok(total as i64) } else { Err(out_of_range()) }
}

/// An interval of these parts.
pub(crate) fn interval(months: i128, days: i128, micros: i128) -> Result<Interval> {
    let nanos = || micros.checked_mul(1000)?.try_into().ok();
    let parts = || Some(Interval::new(months.try_into().ok()?, days.try_into().ok()?, nanos()?));
    parts().ok_or_else(too_long)
}

/// An interval's months, days and microseconds.
pub(crate) fn parts(interval: Interval) -> [i128; 3] {
    [interval.months.into(), interval.days.into(), (interval.nanoseconds / 1000).into()]
}

/// In microseconds, with 30 days to a month.
pub(crate) fn length(interval: Interval) -> i128 {
    let [months, days, micros] = parts(interval);
    (months * 30 + days) * i128::from(DAY) + micros
}

/// The whole days in so many microseconds, and the rest.
pub(crate) fn from_micros(micros: i128) -> Result<Interval> {
    interval(0, micros / i128::from(DAY), micros % i128::from(DAY))
}

/// Adds the months, then the days and the time. A month after 31 January is the last day of February.
pub(crate) fn shift(micros: i64, by: Interval, sign: i64) -> Result<i64> {
    let (mut days, time) = split(micros);
    if by.months != 0 {
        let from = Civil::of(days);
        let month = Civil::of_months(from.months() + sign * i64::from(by.months));
        days = Civil { day: from.day.min(month.month_length()), ..month }.days();
    }
    timestamp(days + sign * i64::from(by.days), time + sign * (by.nanoseconds / 1000))
}

/// A time zone of the IANA database.
pub(crate) struct Zone(Tz);

impl Zone {
    pub fn named(name: &str) -> Result<Self> {
        let zone = if name.eq_ignore_ascii_case("utc") { "UTC" } else { name }.parse().ok();
        zone.map(Self).ok_or_else(|| {
            error!(Value, "there is no time zone {}; write one like 'Europe/Paris'", excerpt(name))
        })
    }

    /// What its clocks show at an instant.
    pub fn local(&self, instant: i64) -> Result<i64> {
        let moment = DateTime::from_timestamp_micros(instant).ok_or_else(out_of_range)?.naive_utc();
        timestamp(
            0,
            instant + i64::from(self.0.offset_from_utc_datetime(&moment).fix().local_minus_utc()) * SECOND,
        )
    }

    /// When its clocks show `local`. A repeated hour is taken the second time, and a skipped one by the clock before.
    pub fn instant(&self, local: i64) -> Result<i64> {
        let moment = DateTime::from_timestamp_micros(local).ok_or_else(out_of_range)?.naive_utc();
        let before = moment.checked_sub_days(Days::new(1)).ok_or_else(out_of_range)?;
        let offset = self.0.offset_from_local_datetime(&moment).latest();
        let offset = offset.unwrap_or_else(|| self.0.offset_from_utc_datetime(&before));
        timestamp(0, local - i64::from(offset.fix().local_minus_utc()) * SECOND)
    }
}

/// The zone of an instant's type, unless that is UTC.
pub(crate) fn zone_of(data_type: &DataType) -> Option<&str> {
    let DataType::Timestamp(_, Some(zone)) = data_type else { return None };
    Some(&**zone).filter(|zone| *zone != "UTC")
}

/// How far a clock is ahead of UTC, as `+01` or `-03:30`.
pub(crate) fn write_offset(micros: i64, out: &mut String) {
    let seconds = micros.abs() / SECOND;
    _ = write!(out, "{}{:02}", if micros < 0 { '-' } else { '+' }, seconds / 3600);
    if seconds % 3600 != 0 {
        _ = write!(out, ":{:02}", seconds / 60 % 60);
    }
    if seconds % 60 != 0 {
        _ = write!(out, ":{:02}", seconds % 60);
    }
}

/// A part of a date, time or interval, or a unit of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Millennium,
    Century,
    Decade,
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
    Era,
    IsoYear,
    YearWeek,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    Julian,
    Epoch,
    Offset,
}

/// How long a [`Part`] lasts.
#[derive(Clone, Copy)]
pub(crate) enum Unit {
    Months(i64),
    Days(i64),
    Micros(i64),
}

impl Part {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "millennium" | "millennia" | "millenniums" | "millenium" | "mil" | "mils" => Self::Millennium,
            "century" | "centuries" | "cent" | "c" => Self::Century,
            "decade" | "decades" | "dec" | "decs" => Self::Decade,
            "year" | "years" | "yr" | "yrs" | "y" => Self::Year,
            "quarter" | "quarters" => Self::Quarter,
            "month" | "months" | "mon" | "mons" => Self::Month,
            "week" | "weeks" | "w" | "weekofyear" => Self::Week,
            "day" | "days" | "d" | "dayofmonth" => Self::Day,
            "hour" | "hours" | "hr" | "hrs" | "h" => Self::Hour,
            "minute" | "minutes" | "min" | "mins" | "m" => Self::Minute,
            "second" | "seconds" | "sec" | "secs" | "s" => Self::Second,
            "millisecond" | "milliseconds" | "ms" | "msec" | "msecs" | "msecond" | "mseconds" => {
                Self::Millisecond
            }
            "microsecond" | "microseconds" | "us" | "usec" | "usecs" | "usecond" | "useconds" => {
                Self::Microsecond
            }
            "era" => Self::Era,
            "isoyear" => Self::IsoYear,
            "yearweek" => Self::YearWeek,
            "dow" | "dayofweek" | "weekday" => Self::DayOfWeek,
            "isodow" => Self::IsoDayOfWeek,
            "doy" | "dayofyear" => Self::DayOfYear,
            "julian" | "jd" => Self::Julian,
            "epoch" => Self::Epoch,
            "timezone" | "timezone_hour" | "timezone_minute" => Self::Offset,
            _ => {
                let name = excerpt(name);
                return Err(error!(
                    Value,
                    "a date has no part {name}; try year, month, week, day, hour, minute or second"
                ));
            }
        })
    }

    /// How often it changes, if that is regular.
    pub fn unit(self) -> Option<Unit> {
        Some(match self {
            Self::Millennium => Unit::Months(12_000),
            Self::Century => Unit::Months(1200),
            Self::Decade => Unit::Months(120),
            Self::Year => Unit::Months(12),
            Self::Quarter => Unit::Months(3),
            Self::Month => Unit::Months(1),
            Self::Week | Self::YearWeek => Unit::Days(7),
            Self::Day | Self::DayOfWeek | Self::IsoDayOfWeek | Self::DayOfYear | Self::Julian => {
                Unit::Days(1)
            }
            Self::Hour => Unit::Micros(HOUR),
            Self::Minute => Unit::Micros(MINUTE),
            Self::Second | Self::Epoch => Unit::Micros(SECOND),
            Self::Millisecond => Unit::Micros(1000),
            Self::Microsecond => Unit::Micros(1),
            Self::Era | Self::IsoYear | Self::Offset => return None,
        })
    }
}
