//! Syslog, old and new.
//!
//! ```text
//! Jan 31 13:55:36 web1 sshd[812]: Accepted publickey
//! 2024-01-31T13:55:36.25+01:00 web1 sshd[812]: Accepted publickey
//! <38>1 2024-01-31T13:55:36.25+01:00 web1 sshd 812 - - Accepted publickey
//! ```

use std::ops::Range;

use chrono::{Datelike, Month, NaiveDate};

use super::{Cursor, Fields};
use crate::ValueType::{self, Integer, Text, Timestamp};

/// The most years from one 29 February to the next.
const LEAP_GAP: i32 = 8;

pub(super) fn columns(adds_year: bool) -> [(&'static str, Option<ValueType>); 6] {
    [
        ("time", adds_year.then_some(Timestamp)),
        ("host", Some(Text)),
        ("program", Some(Text)),
        ("pid", None),
        ("message", Some(Text)),
        ("priority", Some(Integer)),
    ]
}

pub(super) fn split(line: &[u8], fields: &mut Fields) -> Option<()> {
    let mut cursor = Cursor { line, at: 0 };
    let priority = if cursor.eat(b"<").is_some() { cursor.until(b'>')? } else { 0..0 };
    if !priority.is_empty() && cursor.eat(b"1 ").is_some() {
        for _ in ["time", "host", "program", "pid"] {
            let field = cursor.word()?;
            fields.push(cursor.unless_dash(field));
        }
        // The message's id is passed over, and structured data stays at the head of the message.
        cursor.word()?;
        cursor.eat(b"- ").or_else(|| (cursor.rest() == b"-").then(|| cursor.at += 1));
        cursor.eat("\u{feff}".as_bytes());
    } else {
        let (time, host) = (time(&mut cursor)?, cursor.word()?);
        let (program, pid) = tag(&mut cursor).unwrap_or_default();
        fields.extend([time, host, program, pid]);
    }
    fields.extend([cursor.at..line.len(), priority]);
    Some(())
}

fn time(cursor: &mut Cursor) -> Option<Range<usize>> {
    let (start, first) = (cursor.at, cursor.word()?);
    if let [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, b'T', ..] = cursor.line[first.clone()] {
        return Some(first);
    }
    cursor.eat(b" ");
    let (day, clock) = (cursor.word()?, cursor.word()?);
    let is_day = day.len() <= 2 && cursor.line[day].iter().all(u8::is_ascii_digit);
    let is_clock = matches!(cursor.line[clock.clone()], [_, _, b':', _, _, b':', _, _, ..]);
    (first.len() == 3 && is_day && is_clock).then_some(start..clock.end)
}

/// `sshd[812]: ` or `kernel: `. A line with neither is all message.
fn tag(cursor: &mut Cursor) -> Option<(Range<usize>, Range<usize>)> {
    let mut ahead = Cursor { line: cursor.line, at: cursor.at };
    let word = ahead.word()?;
    let tag = cursor.line[word.clone()].strip_suffix(b":")?;
    cursor.at = ahead.at;
    Some(match tag.iter().rposition(|&byte| byte == b'[').filter(|_| tag.ends_with(b"]")) {
        Some(open) => (word.start..word.start + open, word.start + open + 1..word.end - 2),
        None => (word.start..word.end - 1, 0..0),
    })
}

/// `Jan 31 13:55:36` on the last such day that is not after `until`.
pub(super) fn with_year(time: &str, until: NaiveDate) -> Option<String> {
    let mut parts = time.split_ascii_whitespace();
    let month = parts.next()?.parse::<Month>().ok()?.number_from_month();
    let (day, clock) = (parts.next()?.parse().ok()?, parts.next()?);
    let mut days = (0..=LEAP_GAP).filter_map(|back| NaiveDate::from_ymd_opt(until.year() - back, month, day));
    days.find(|day| *day <= until).map(|day| format!("{day} {clock}"))
}
