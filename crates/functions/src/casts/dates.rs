//! Casts to dates, times, timestamps and intervals. What does not fit becomes null.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute;
use datafusion::arrow::datatypes::{DataType, TimeUnit};

use super::numbers::{divide_rounding, parse_decimal};
use crate::Result;
use crate::calendar::{self, Civil, DAY, HOUR, Interval, MINUTE, Part, SECOND, Unit, Zone, zone_of};
use crate::input::{Input, Int, Text};
use crate::types::{INTERVAL, TEXT, TIME};

const NANOS_A_DAY: i128 = DAY as i128 * 1000;

pub(super) fn nanos_in(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    }
}

/// The numbers that dates or timestamps are stored as, and the nanoseconds that each counts.
pub(super) fn ticks(values: &ArrayRef) -> Result<(ArrayRef, i128)> {
    let nanos =
        if let DataType::Timestamp(unit, _) = values.data_type() { nanos_in(*unit) } else { NANOS_A_DAY };
    Ok((compute::cast(values, &DataType::Int64)?, nanos))
}

pub(super) fn cast(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let is_instant = |it: &DataType| matches!(it, DataType::Timestamp(_, Some(_)));
    let (from, zone) = (values.data_type(), zone_of(to).map(Zone::named).transpose()?);
    if let Some(zone) = zone_of(from).filter(|_| !is_instant(to)) {
        let zone = Zone::named(zone)?;
        return cast(&moved(values, &without_zone(from), |instant| zone.local(instant))?, to);
    }
    if let Some(zone) = zone.as_ref().filter(|_| *from != TEXT && !is_instant(from)) {
        return moved(&cast(values, &without_zone(to))?, to, |local| zone.instant(local));
    }
    if *from == TEXT {
        let (a, moment) = (Input::of(values, to), |text| Written::parse(text)?.nanos(zone.as_ref()));
        return match to {
            DataType::Date32 => a.map(Text, |text| Some(Written::parse(text)?.days as i32)),
            &TIME => a.map(Text, parse_time),
            &INTERVAL => a.map(Text, parse_interval),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => {
                a.map(Text, |text| i64::try_from(moment(text)?).ok())
            }
            _ => a.map(Text, |text| i64::try_from(moment(text)?.div_euclid(1000)).ok()),
        };
    }
    let (ticks, nanos) = ticks(values)?;
    let (a, a_day) = (Input::of(&ticks, to), (NANOS_A_DAY / nanos) as i64);
    match (to, nanos) {
        (DataType::Date32, 1000) => a.map(Int, |micros| micros.div_euclid(DAY) as i32),
        (DataType::Date32, _) => a.map(Int, |ticks| ticks.div_euclid(a_day) as i32),
        (&TIME, _) => a.map(Int, |ticks| ticks.rem_euclid(a_day) * nanos as i64 / 1000),
        (DataType::Timestamp(TimeUnit::Nanosecond, _), _) => {
            a.map(Int, |ticks| ticks.checked_mul(nanos as i64))
        }
        // Not rounded, which could move a time into the next day.
        (_, 1) => a.map(Int, |nanos| nanos.div_euclid(1000)),
        _ => a.map(Int, |ticks| ticks.checked_mul((nanos / 1000) as i64)),
    }
}

fn without_zone(moment: &DataType) -> DataType {
    if let DataType::Timestamp(unit, _) = moment { DataType::Timestamp(*unit, None) } else { moment.clone() }
}

/// Timestamps in the same unit, moved as far as `convert` moves their microseconds.
fn moved(values: &ArrayRef, to: &DataType, convert: impl Fn(i64) -> Result<i64>) -> Result<ArrayRef> {
    let (ticks, nanos) = ticks(values)?;
    let a_micro = (1000 / nanos).max(1) as i64;
    Input::of(&ticks, to).map(Int, |ticks| {
        let micros = ticks.div_euclid(a_micro);
        ticks.checked_add((convert(micros).ok()? - micros) * a_micro)
    })
}

/// A date or timestamp as text gives it.
struct Written {
    days: i64,
    nanos: i64,
    /// How far its zone is ahead of UTC, in microseconds, if it names one.
    ahead: Option<i64>,
}

impl Written {
    /// Text that names no zone is a time in `zone`, or else in UTC.
    fn nanos(&self, zone: Option<&Zone>) -> Option<i128> {
        let ahead = match (self.ahead, zone) {
            (None, Some(zone)) => {
                let local = self.days * DAY + self.nanos / 1000;
                local - zone.instant(local).ok()?
            }
            (ahead, _) => ahead.unwrap_or(0),
        };
        Some(i128::from(self.days) * NANOS_A_DAY + i128::from(self.nanos - ahead * 1000))
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.trim_ascii();
        if text.eq_ignore_ascii_case("epoch") {
            return Some(Self { days: 0, nanos: 0, ahead: Some(0) });
        }
        Self::year_first(text).or_else(|| {
            let (seconds, nanos, has_zone) = chunkmill_scan::read_moment(text)?;
            let (days, time) = calendar::split(seconds * SECOND);
            Some(Self { days, nanos: time * 1000 + i64::from(nanos), ahead: has_zone.then_some(0) })
        })
    }

    fn year_first(text: &str) -> Option<Self> {
        let mut cursor = Cursor(text);
        let is_negative = cursor.eat("-");
        let mut year = cursor.number(6)?;
        let is_short = text.len() - cursor.0.len() < 3;
        let mark = ["-", "/", " "]
            .into_iter()
            .find(|mark| cursor.eat(mark))
            .filter(|mark| *mark == "-" || !is_short)?;
        let month = cursor.number(2).filter(|_| cursor.eat(mark))?;
        let day = cursor.number(2)?;
        if is_negative {
            year = -year;
        } else if year > 0 && (cursor.eat(" (BC)") || cursor.eat(" (bc)")) {
            year = 1 - year;
        }
        let days = Civil { year, month, day }.checked_days()?;
        if cursor.0.is_empty() {
            return Some(Self { days, nanos: 0, ahead: None });
        }
        cursor.0 = cursor.0.strip_prefix([' ', 'T'])?.trim_ascii_start();
        let nanos = cursor.time_of_day()?;
        let ahead = cursor.offset().or_else(|| {
            let local = days * DAY + nanos / 1000;
            Some(local - Zone::named(cursor.0.strip_prefix(' ')?).ok()?.instant(local).ok()?)
        })?;
        Some(Self { days, nanos, ahead: (!cursor.0.is_empty()).then_some(ahead) })
    }
}

fn parse_time(text: &str) -> Option<i64> {
    let mut cursor = Cursor(text.trim_ascii());
    let plain = cursor.time_of_day().filter(|_| cursor.offset().is_some());
    let dated =
        || Written::parse(text).or_else(|| Written::parse(&format!("1970-01-01T{}", text.trim_ascii())));
    Some(plain.or_else(|| Some(dated()?.nanos % (DAY * 1000)))? / 1000)
}

/// Reads amounts with units and a time, such as `1 year 2.5 days 03:00:00 ago`.
fn parse_interval(text: &str) -> Option<Interval> {
    const SCALE: i8 = 12;
    const ONE: i128 = 1_000_000_000_000;
    let text = text.to_ascii_lowercase();
    let text = text.trim_ascii().trim_start_matches('@').trim_ascii_start();
    let (text, sign) = text.strip_suffix(" ago").map_or((text, 1), |text| (text, -1));
    let (mut months, mut days, mut micros) = (0, 0, 0);
    let mut cursor = Cursor(Some(text).filter(|text| !text.is_empty())?);
    while !cursor.0.is_empty() {
        let number = cursor.take(|byte| byte.is_ascii_digit() || b"+-.".contains(&byte));
        let amount = parse_decimal(number, SCALE).filter(|amount| amount.abs() < ONE << 54)?;
        if cursor.0.starts_with(':') {
            let rest = i128::from(cursor.past_the_hour().filter(|_| amount % ONE == 0)? / 1000);
            micros += amount / ONE * i128::from(HOUR) + if number.starts_with('-') { -rest } else { rest };
        } else {
            cursor.take(|byte| byte == b' ');
            let part = match cursor.take(|byte| byte.is_ascii_alphabetic()) {
                "" if number == text => Part::Second,
                name => Part::named(name).ok().filter(|part| *part as u8 <= Part::Microsecond as u8)?,
            };
            // The fraction of a unit goes to the next smaller ones.
            let mut spill = |amount: i128| {
                days += amount / ONE;
                divide_rounding(amount % ONE * i128::from(DAY), ONE)
            };
            match part.unit()? {
                Unit::Months(count @ 12..) => months += divide_rounding(amount * i128::from(count), ONE),
                Unit::Months(count) => {
                    months += amount * i128::from(count) / ONE;
                    micros += spill(amount * i128::from(count) % ONE * 30);
                }
                Unit::Days(count) => micros += spill(amount * i128::from(count)),
                Unit::Micros(count) => micros += divide_rounding(amount.checked_mul(count.into())?, ONE),
            }
        }
        cursor.take(|byte| byte == b' ');
    }
    calendar::interval(sign * months, sign * days, sign * micros).ok()
}

struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).inspect(|rest| self.0 = rest).is_some()
    }

    /// `test` holds only for ASCII.
    fn take(&mut self, test: impl Fn(u8) -> bool) -> &'a str {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.bytes().take_while(|&byte| test(byte)).count());
        taken
    }

    fn number(&mut self, most_digits: usize) -> Option<i64> {
        let digits;
        (digits, self.0) =
            self.0.split_at(self.0.bytes().take(most_digits).take_while(u8::is_ascii_digit).count());
        digits.parse().ok()
    }

    /// In nanoseconds.
    fn time_of_day(&mut self) -> Option<i64> {
        Some(self.number(2)? * HOUR * 1000 + self.past_the_hour()?).filter(|&nanos| nanos <= DAY * 1000)
    }

    /// `:MM`, `:MM:SS` or `:MM:SS.fraction`, in nanoseconds.
    fn past_the_hour(&mut self) -> Option<i64> {
        let sixtieth = |cursor: &mut Self| cursor.number(2).filter(|&count| count < 60);
        let minutes = if self.eat(":") { sixtieth(self)? } else { return None };
        let seconds = if self.eat(":") { sixtieth(self)? } else { return Some(minutes * MINUTE * 1000) };
        let fraction = if self.eat(".") { self.take(|byte| byte.is_ascii_digit()) } else { "" };
        let nanos = fraction
            .bytes()
            .chain([b'0'; 9])
            .take(9)
            .fold(0, |nanos, digit| nanos * 10 + i64::from(digit - b'0'));
        Some((minutes * MINUTE + seconds * SECOND) * 1000 + nanos)
    }

    /// The rest of the text as an offset from UTC, in microseconds.
    fn offset(&self) -> Option<i64> {
        let mut cursor = Cursor(self.0.trim_ascii_start());
        if matches!(cursor.0, "" | "Z" | "z") {
            return Some(0);
        }
        let sign = if cursor.eat("-") { -1 } else { cursor.eat("+").then_some(1)? };
        let mut ahead = cursor.number(2)? * HOUR;
        for unit in [MINUTE, SECOND] {
            if cursor.eat(":") || !cursor.0.is_empty() {
                ahead += cursor.number(2)? * unit;
            }
        }
        cursor.0.is_empty().then_some(sign * ahead)
    }
}
