//! `strftime` and `strptime`, with DuckDB's format codes.

use std::fmt::Write;
use std::sync::Arc;

use chrono::format::{Item, Parsed, StrftimeItems, parse};
use datafusion::arrow::array::{ArrayRef, AsArray, StringBuilder, TimestampMicrosecondArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, exec_err};

use super::calendar::{TIMESTAMP, as_timestamp, moments, of_moment};
use super::scalar::{Kernel, Scalar, Typing};
use super::text::{as_text, setting_text};

const TEXT_AND_FORMAT: &str = "text and a format, or a list of formats";

pub(super) static FUNCTIONS: &[&Scalar] = &[
    &Scalar::new(
        "strftime",
        "a date or timestamp and then a format",
        |given| match given {
            [moment, format] if format.is_string() || format.is_null() => {
                Some((vec![as_timestamp(moment)?, DataType::Utf8], DataType::Utf8))
            }
            _ => None,
        },
        Kernel::Configured(|timestamps, format| strftime(timestamps, setting_text(&format[0]))),
    ),
    &Scalar::new(
        "dayname",
        "a date or timestamp",
        |given| of_moment(given, DataType::Utf8),
        Kernel::Arrays(|timestamps| strftime(&timestamps[0], "%A")),
    ),
    &Scalar::new(
        "monthname",
        "a date or timestamp",
        |given| of_moment(given, DataType::Utf8),
        Kernel::Arrays(|timestamps| strftime(&timestamps[0], "%B")),
    ),
    &Scalar::new(
        "strptime",
        TEXT_AND_FORMAT,
        strptime_typing,
        Kernel::Configured(|texts, formats| strptime(texts, &formats[0], true)),
    ),
    &Scalar::new(
        "try_strptime",
        TEXT_AND_FORMAT,
        strptime_typing,
        Kernel::Configured(|texts, formats| strptime(texts, &formats[0], false)),
    ),
];

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Write,
    Read,
}

/// Translates the codes that chrono reads differently, and compiles the format.
fn compile(format: &str, direction: Direction) -> Result<Vec<Item<'static>>> {
    let mut translated = String::new();
    let mut characters = format.chars();
    while let Some(character) = characters.next() {
        if character != '%' {
            translated.push(character);
            continue;
        }
        match characters.next() {
            // After a point, a fraction of any length is read.
            Some('f' | 'g' | 'n') if direction == Direction::Read && translated.ends_with('.') => {
                translated.pop();
                translated.push_str("%.f");
            }
            Some('f') => translated.push_str("%6f"),
            Some('g') => translated.push_str("%3f"),
            Some('n') => translated.push_str("%9f"),
            Some('c') => translated.push_str("%F %T"),
            Some('x') => translated.push_str("%F"),
            Some('z') if direction == Direction::Read => translated.push_str("%#z"),
            Some('z') => translated.push_str("%:z"),
            Some('Z') => {
                return exec_err!("zone names (%Z) are not supported in '{format}'; use an offset (%z)");
            }
            code => translated.extend(['%'].into_iter().chain(code)),
        }
    }
    let items = StrftimeItems::new(&translated).parse_to_owned();
    items.map_err(|_| exec_datafusion_err!("the date format '{format}' has an unknown % code"))
}

fn strftime(timestamps: &ArrayRef, format: &str) -> Result<ArrayRef> {
    let items = compile(format, Direction::Write)?;
    let mut texts = StringBuilder::new();
    for moment in moments(timestamps)? {
        let Some(moment) = moment else {
            texts.append_null();
            continue;
        };
        write!(texts, "{}", moment.format_with_items(items.iter()))
            .map_err(|_| exec_datafusion_err!("the date format '{format}' can only be read, not written"))?;
        texts.append_value("");
    }
    Ok(Arc::new(texts.finish()))
}

fn strptime_typing(given: &[DataType]) -> Typing {
    let [text, formats] = given else { return None };
    let formats = match formats {
        DataType::List(_) => DataType::new_list(DataType::Utf8, true),
        one if one.is_string() || one.is_null() => DataType::Utf8,
        _ => return None,
    };
    // A column that was already recognised as dates no longer has the spelling that the format describes.
    let text = if text.is_temporal() { as_timestamp(text)? } else { as_text(text)? };
    Some((vec![text, formats], TIMESTAMP))
}

fn strptime(texts: &ArrayRef, formats: &ScalarValue, strict: bool) -> Result<ArrayRef> {
    if let Some(recognised) = texts.as_primitive_opt() {
        return Ok(Arc::new(TimestampMicrosecondArray::clone(recognised).with_data_type(TIMESTAMP)));
    }
    let formats: Vec<&str> = match formats {
        ScalarValue::List(list) => {
            let first = list.value_offsets()[0] as usize;
            list.values()
                .as_string::<i32>()
                .iter()
                .skip(first)
                .take(list.value_length(0) as usize)
                .flatten()
                .collect()
        }
        one => vec![setting_text(one)],
    };
    let compiled =
        formats.iter().map(|format| compile(format, Direction::Read)).collect::<Result<Vec<_>>>()?;
    let timestamps = texts.as_string_view().iter().map(|text| {
        let Some(text) = text else { return Ok(None) };
        match compiled.iter().find_map(|items| read(text, items)) {
            None if strict => exec_err!(
                "strptime cannot read {text:?} as '{}'; try_strptime gives null instead",
                formats.join("' or '")
            ),
            micros => Ok(micros),
        }
    });
    Ok(Arc::new(timestamps.collect::<Result<TimestampMicrosecondArray>>()?))
}

/// Microseconds since 1970. What the format leaves out is taken from 1900-01-01 00:00:00 UTC.
fn read(text: &str, items: &[Item]) -> Option<i64> {
    let mut parsed = Parsed::new();
    parse(&mut parsed, text.trim(), items.iter()).ok()?;
    if parsed.timestamp().is_none() {
        // A setter refuses to replace what the text gave, so each of these only fills a gap.
        if parsed.isoyear().is_none() {
            let year = parsed.year_mod_100().map_or(1900, |year| year + if year < 69 { 2000 } else { 1900 });
            _ = parsed.set_year(year.into());
        }
        if parsed.to_naive_date().is_err() && parsed.ordinal().is_none() && parsed.isoweek().is_none() {
            _ = (parsed.set_month(1), parsed.set_day(1));
        }
        _ = (parsed.set_ampm(false), parsed.set_hour12(12), parsed.set_minute(0), parsed.set_second(0));
    }
    _ = parsed.set_offset(0);
    Some(parsed.to_datetime().ok()?.timestamp_micros())
}
