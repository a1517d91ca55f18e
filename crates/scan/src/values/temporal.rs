//! Dates, timestamps and times of day as people write them.

use chrono::format::{Parsed, StrftimeItems};

use super::kinds::{Kinds, Value};

pub(crate) const DAY_SECONDS: i64 = 86_400;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// Reads `text` by the first of the user's formats that fits.
pub(super) fn read_formatted(text: &str, formats: &[String]) -> Option<(Kinds, Value)> {
    formats.iter().find_map(|format| {
        let mut parsed = Parsed::new();
        chrono::format::parse(&mut parsed, text, StrftimeItems::new(format)).ok()?;
        // `%Y` takes any number of digits, and would make 21 the year 0021.
        if parsed.year().is_some_and(|year| year < 1000 && !text.contains(&format!("{year:04}"))) {
            return None;
        }
        // A month stands for its first day.
        if parsed.month().is_some() && parsed.day().is_none() {
            parsed.set_day(1).ok()?;
        }
        let (kinds, time) = parsed
            .to_datetime()
            .ok()
            .map(|time| (Kinds::ZONED_TIME, time.naive_utc()))
            .or_else(|| Some((Kinds::LOCAL_TIME, parsed.to_naive_datetime_with_offset(0).ok()?)))
            .or_else(|| Some((Kinds::DATE, parsed.to_naive_date().ok()?.into())))?;
        Some(moment(kinds, time.and_utc().timestamp(), time.and_utc().timestamp_subsec_nanos()))
    })
}

/// Reads a date, with a time and a zone if they follow.
pub(crate) fn read(text: &[u8], month_first: bool) -> Option<(Kinds, Value)> {
    if !(8..=56).contains(&text.len()) {
        return None;
    }
    let mut cursor = Cursor(text);
    let (order, days) = match text.first_chunk().and_then(iso_date) {
        Some(days) => {
            cursor.0 = &cursor.0[10..];
            (Kinds::NONE, days)
        }
        None => {
            cursor.weekday();
            match cursor.date(month_first) {
                Some(date) => date,
                None => return read_year_last(text),
            }
        }
    };
    let midnight = i64::from(days) * DAY_SECONDS;
    if cursor.0.is_empty() {
        return Some(moment(Kinds::DATE | order, midnight, 0));
    }
    cursor.eat(b",");
    cursor.eat(b"T :")?;
    cursor.eat(b" ");
    let (seconds, nanos) = cursor.time()?;
    if cursor.0.is_empty() {
        return Some(moment(Kinds::LOCAL_TIME | order, midnight + seconds, nanos));
    }
    Some(moment(Kinds::ZONED_TIME | order, midnight + seconds - cursor.zone()?, nanos))
}

/// As C and `date` print it: `Tue Apr 16 09:30:00 2024`, with or without a zone before the year.
#[cold]
fn read_year_last(text: &[u8]) -> Option<(Kinds, Value)> {
    let (text, year) = text.split_last_chunk::<4>()?;
    let mut cursor = Cursor(text.strip_suffix(b" ")?);
    cursor.weekday();
    let month = cursor.month_name()?;
    cursor.0 = cursor.0.trim_ascii_start();
    let day = days(Cursor(year).number(4, 4)?, month, cursor.number(1, 2)?)?;
    cursor.eat(b" ")?;
    let (seconds, nanos) = cursor.time()?;
    let (kinds, ahead) =
        if cursor.0.is_empty() { (Kinds::LOCAL_TIME, 0) } else { (Kinds::ZONED_TIME, cursor.zone()?) };
    Some(moment(kinds, i64::from(day) * DAY_SECONDS + seconds - ahead, nanos))
}

/// Reads a time of day.
#[inline]
pub(crate) fn read_clock(text: &[u8]) -> Option<(Kinds, Value)> {
    let mut cursor = Cursor(text);
    let (seconds, nanos) = cursor.time().filter(|_| cursor.0.is_empty())?;
    let kinds = Kinds::CLOCK | Kinds::NANOS.when(!nanos.is_multiple_of(1000));
    Some((kinds, Value::Clock(seconds * 1_000_000 + i64::from(nanos / 1000))))
}

/// Whether text that [`read`] declines is still a date to a person, and not one that sorts as text, as `2024-01` does.
pub(super) fn resembles_date(text: &str) -> bool {
    let mut cursor = Cursor(text.as_bytes());
    cursor.weekday();
    let rest = &text[text.len() - cursor.0.len()..];
    let is_iso = rest.as_bytes().first_chunk().and_then(iso_date).is_some();
    if cursor.date(false).is_some() {
        return !is_iso && matches!(cursor.0, [b' ' | b',' | b'T', ..]) && cursor.0.contains(&b':');
    }
    let date = rest.split([' ', 'T']).next().unwrap_or_default();
    let is_numeric = |mark: char| {
        let parts: Option<Vec<(usize, u32)>> =
            date.split(mark).map(|part| Some((part.len(), part.parse().ok()?))).collect();
        match parts.as_deref().unwrap_or_default() {
            // With dots, `1.2.10` is a version.
            &[(a, first @ 1..=31), (b, second @ 1..=31), (2 | 4, _)] => {
                first.min(second) <= 12 && a.max(b) <= 2 && (mark != '.' || a + b == 4)
            }
            [(1 | 2, 1..=12), (4, 1800..=2200)] | [(4, 1800..=2200), (1, 1..)] => mark != '.',
            _ => false,
        }
    };
    let is_month = |word: &str| Cursor(word.as_bytes()).month_name().is_some();
    let mut words = rest.split(|sign: char| !sign.is_alphabetic()).filter(|word| !word.is_empty());
    let is_filler = |word: &str| word.len() <= 2 || word.len() <= 4 && !word.contains(char::is_lowercase);
    ['/', '-', '.'].into_iter().any(is_numeric)
        || words.clone().any(is_month) && words.all(|word| is_month(word) || is_filler(word))
}

#[inline]
fn moment(kinds: Kinds, seconds: i64, nanos: u32) -> (Kinds, Value) {
    let is_far = seconds.abs() >= i64::MAX / 1_000_000_000 - 2;
    let kinds = kinds | Kinds::NANOS.when(!nanos.is_multiple_of(1000)) | Kinds::FAR.when(is_far);
    (kinds, Value::Moment { seconds, nanos })
}

/// `YYYY-MM-DD`, as days since 1970.
#[inline(always)]
pub(crate) fn iso_date(text: &[u8; 10]) -> Option<i32> {
    iso_date_in(date_words(text))
}

/// `2024`, `-01-` and `1-31`.
#[inline(always)]
pub(crate) fn date_words(text: &[u8; 10]) -> [u32; 3] {
    let word = |at: usize| u32::from_le_bytes([text[at], text[at + 1], text[at + 2], text[at + 3]]);
    [word(0), word(4), word(6)]
}

#[inline(always)]
pub(crate) fn iso_date_in([year, month, day]: [u32; 3]) -> Option<i32> {
    let less = |word: u32, pattern: &[u8; 4]| word ^ u32::from_le_bytes(*pattern);
    let (year, month, day) = (less(year, b"0000"), less(month, b"-00-"), less(day, b"0-00"));
    // A digit above 9, or anything in the place of a dash, has or gains its top bit.
    let misfits = |word: u32, margins: u32| (word | word.wrapping_add(margins)) & 0x8080_8080;
    let fits = misfits(year, 0x7676_7676) | misfits(month, 0x7f76_767f) | misfits(day, 0x7676_7f76) == 0;
    let pair = |word: u32, at: u32| (word >> at & 15) * 10 + (word >> (at + 8) & 15);
    days(pair(year, 0) * 100 + pair(year, 16), pair(month, 8), pair(day, 16)).filter(|_| fits)
}

/// Days since 1970, for a year of up to four digits. `chrono` would take half of the time of reading a date.
/// Nothing here branches, so a loop over many is vectorised.
#[inline(always)]
fn days(year: u32, month: u32, day: u32) -> Option<i32> {
    /// Two bits for each month: its days beyond 28.
    const LENGTHS: u32 = 0b11_10_11_10_11_11_10_11_10_11_00_11_00;
    const DAYS_BEFORE_1970: u32 = 719_468 + 146_097;
    // Quicker than dividing, and the same up to 43,698.
    let hundreds = |years: u32| years.wrapping_mul(5243) >> 19;
    let is_leap = year & if year == hundreds(year) * 100 { 15 } else { 3 } == 0;
    let length = 28 + (LENGTHS.wrapping_shr(month << 1) & 3) + u32::from((month == 2) & is_leap);
    let exists = (month.wrapping_sub(1) < 12) & (day.wrapping_sub(1) < length);
    // Years count from March, so that a leap day is the last of its year, and from the year -400.
    let (years, months) = if month > 2 { (year + 400, month - 3) } else { (year + 399, month + 9) };
    let leap_days = years / 4 - hundreds(years) + hundreds(years) / 4;
    // Five months from March on have 153 days, and 979 / 32 is near enough to a fifth of that.
    let days = years * 365 + leap_days + (months * 979 + 15) / 32 + day - 1;
    exists.then_some(days.wrapping_sub(DAYS_BEFORE_1970) as i32)
}

struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    #[inline]
    fn eat(&mut self, any_of: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| any_of.contains(first))?;
        self.0 = rest;
        Some(first)
    }

    /// A run of `fewest` to `most` digits.
    #[inline]
    fn number(&mut self, fewest: usize, most: usize) -> Option<u32> {
        let length = self.0.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
        if length < fewest {
            return None;
        }
        let (digits, rest) = self.0.split_at(length);
        self.0 = rest;
        Some(digits.iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0')))
    }

    fn month_name(&mut self) -> Option<u32> {
        let (word, rest) =
            self.0.split_at(self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        let is_spelled = |month: &&str| {
            word.eq_ignore_ascii_case(month.as_bytes())
                || word.eq_ignore_ascii_case(&month.as_bytes()[..3])
                || *month == "september" && word.eq_ignore_ascii_case(b"sept")
        };
        let month = MONTHS.iter().position(is_spelled)?;
        self.0 = rest;
        self.eat(b".");
        Some(month as u32 + 1)
    }

    /// Passes over the like of `Tue, `, which adds nothing to a date.
    fn weekday(&mut self) {
        let (word, rest) =
            self.0.split_at(self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        let is_spelled = |day: &&str| {
            word.eq_ignore_ascii_case(day.as_bytes()) || word.eq_ignore_ascii_case(&day.as_bytes()[..3])
        };
        if WEEKDAYS.iter().any(is_spelled) {
            self.0 = rest.strip_prefix(b",").unwrap_or(rest).trim_ascii_start();
        }
    }

    /// A day of the month, such as `5` or `5th`.
    fn day(&mut self) -> Option<u32> {
        let day = self.number(1, 2)?;
        if let Some((b"st" | b"nd" | b"rd" | b"th", rest)) = self.0.split_first_chunk() {
            self.0 = rest;
        }
        Some(day)
    }

    /// Also says what the date shows of the order of day and month.
    fn date(&mut self, month_first: bool) -> Option<(Kinds, i32)> {
        if let Some(year) = self.number(4, 4) {
            let mark = self.eat(b"-/.")?;
            let month = self.number(1, 2).or_else(|| self.month_name())?;
            self.eat(&[mark])?;
            return Some((Kinds::NONE, days(year, month, self.number(1, 2)?)?));
        }
        let Some(first) = self.day() else {
            let month = self.month_name()?;
            self.eat(b" -")?;
            let day = self.day()?;
            self.eat(b",");
            self.eat(b" -")?;
            return Some((Kinds::NONE, days(self.number(4, 4)?, month, day)?));
        };
        let mark = self.eat(b"-/. ")?;
        if let Some(month) = self.month_name() {
            self.eat(b",");
            self.eat(&[mark])?;
            return Some((Kinds::NONE, days(self.number(4, 4)?, month, first)?));
        }
        let second = self.number(1, 2).filter(|_| mark != b' ')?;
        self.eat(&[mark])?;
        let year = self.number(4, 4)?;
        let (order, day, month) = match (first, second) {
            // With dots the day comes first, which says nothing of dates written otherwise.
            _ if mark == b'.' => (Kinds::NONE, first, second),
            (13.., _) => (Kinds::DAY_FIRST, first, second),
            (_, 13..) => (Kinds::MONTH_FIRST, second, first),
            _ if month_first => (Kinds::EITHER_FIRST, second, first),
            _ => (Kinds::EITHER_FIRST, first, second),
        };
        Some((order, days(year, month, day)?))
    }

    /// Seconds since midnight, and nanoseconds.
    #[inline]
    fn time(&mut self) -> Option<(i64, u32)> {
        let mut hour = self.number(1, 2)?;
        self.eat(b":")?;
        let minute = self.number(2, 2)?;
        let (mut second, mut nanos) = (0, 0);
        if self.eat(b":").is_some() {
            second = self.number(2, 2)?;
            if self.eat(b".,").is_some() {
                let before = self.0.len();
                nanos = self.number(1, 9)? * 10_u32.pow((9 - (before - self.0.len())) as u32);
            }
        }
        if let [half @ (b'A' | b'a' | b'P' | b'p'), b'M' | b'm', rest @ ..] = self.0.trim_ascii_start() {
            if !(1..=12).contains(&hour) {
                return None;
            }
            hour = hour % 12 + if half | 0x20 == b'p' { 12 } else { 0 };
            self.0 = rest;
        }
        (hour < 24 && minute < 60 && second < 60)
            .then_some((i64::from(hour * 3600 + minute * 60 + second), nanos))
    }

    /// Seconds ahead of UTC. Nothing may follow.
    #[inline]
    fn zone(&mut self) -> Option<i64> {
        self.eat(b" ");
        if matches!(self.0, b"Z" | b"z" | b"UTC" | b"GMT") {
            return Some(0);
        }
        self.0 = self.0.strip_prefix(b"GMT").or_else(|| self.0.strip_prefix(b"UTC")).unwrap_or(self.0);
        let sign = if self.eat(b"+-")? == b'-' { -1 } else { 1 };
        let hours = self.number(2, 2)?;
        self.eat(b":");
        let minutes = if self.0.is_empty() { 0 } else { self.number(2, 2)? };
        (matches!(self.0, b"" | b" UTC" | b" (UTC)") && hours < 24 && minutes < 60)
            .then_some(sign * i64::from(hours * 3600 + minutes * 60))
    }
}
