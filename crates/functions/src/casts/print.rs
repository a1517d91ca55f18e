//! Casts to text and to JSON.

use std::fmt::Write;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute;
use datafusion::arrow::datatypes::DataType;

use super::{cast_array, dates};
use crate::calendar::{Civil, DAY, Zone, write_offset, zone_of};
use crate::input::{Blob, Bool, Float, Input, Int, Items, Place, Span, Text, Time};
use crate::types::{BLOB, INTERVAL, JSON, TEXT, TIME, is_tuple};
use crate::{Result, arrays, json};

pub(super) fn text(values: &ArrayRef) -> Result<ArrayRef> {
    let a = Input::of(values, &TEXT);
    match values.data_type() {
        DataType::Boolean => a.map(Bool, |value| if value { "true" } else { "false" }),
        DataType::Float64 => a.print(Float, |float, out| write_float(zmij::Buffer::new().format(float), out)),
        DataType::Float32 => {
            let doubles = compute::cast(values, &DataType::Float64)?;
            Input::of(&doubles, &TEXT)
                .print(Float, |float, out| write_float(zmij::Buffer::new().format(float as f32), out))
        }
        DataType::Date32 | DataType::Timestamp(..) => {
            let (ticks, nanos) = dates::ticks(values)?;
            let (a_day, nanos) = (DAY * 1000 / nanos as i64, nanos as i64);
            let zone = zone_of(values.data_type()).map(Zone::named).transpose()?;
            Input::of(&ticks, &TEXT).print(Int, |ticks, out| {
                let ahead = zone.as_ref().map_or(0, |zone| {
                    let micros = ticks.div_euclid(1000 / nanos);
                    zone.local(micros).map_or(0, |local| local - micros)
                });
                let ticks = ticks.saturating_add(ahead * 1000 / nanos);
                write_date(ticks.div_euclid(a_day), out);
                if let DataType::Timestamp(_, zone) = values.data_type() {
                    out.push(' ');
                    write_time(ticks.rem_euclid(a_day) * nanos, out);
                    if zone.is_some() {
                        write_offset(ahead, out);
                    }
                }
            })
        }
        &TIME => a.print(Time, |micros, out| write_time(micros.saturating_mul(1000), out)),
        &INTERVAL => a.map(Span, chunkmill_output::interval_text),
        &BLOB => a.print(Blob, |bytes, out| {
            for &byte in bytes {
                match byte {
                    b' '..=b'~' if !b"\\'\"".contains(&byte) => out.push(byte.into()),
                    _ => _ = write!(out, "\\x{byte:02X}"),
                }
            }
        }),
        nested if nested.is_nested() => write_nested(&a, Notation::Sql),
        _ => Ok(compute::cast(values, &TEXT)?),
    }
}

/// Unlike a cast, this makes text a JSON string.
pub(crate) fn json(values: &ArrayRef) -> Result<ArrayRef> {
    let from = values.data_type();
    if matches!(from, &JSON | DataType::Null) {
        return cast_array(values, &JSON);
    }
    if from.is_nested() {
        return write_nested(&Input::of(values, &JSON), Notation::Json);
    }
    let texts = cast_array(values, &TEXT)?;
    Input::of(&texts, &JSON).print(Text, |text, out| match text {
        // JSON has no number for these. The writers spell them the same way.
        "nan" if from.is_floating() => out.push_str("\"NaN\""),
        _ if matches!(from, DataType::Decimal128(..=15, _)) && text.contains('.') => {
            out.push_str(text.trim_end_matches('0'));
            out.push_str(if out.ends_with('.') { "0" } else { "" });
        }
        _ if from.is_floating() && text.contains('e') => match text.parse::<f64>().unwrap_or_default() {
            large if (1.0..1e21).contains(&large.abs()) => _ = write!(out, "{large}.0"),
            small if (1e-6..1.0).contains(&small.abs()) => _ = write!(out, "{small}"),
            extreme => _ = write!(out, "{extreme:e}"),
        },
        _ if super::is_countable(from) && !text.ends_with("inf") => out.push_str(text),
        _ => out.push_str(&json::quoted(text)),
    })
}

/// Rewrites a float's shortest digits to have an exponent, of two digits or more, only below 1e-4 and from 1e16.
pub(crate) fn write_float(shortest: &str, out: &mut String) {
    let is_plain = !shortest.contains('e') && !shortest.trim_start_matches('-').starts_with("0.0000");
    if is_plain {
        return out.push_str(if shortest == "NaN" { "nan" } else { shortest });
    }
    let text = format!("{:?}", shortest.parse().unwrap_or(f64::NAN));
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => _ = write!(out, "{digits}e{exponent:+03}"),
        None => out.push_str(&text),
    }
}

fn write_pair(number: i64, before: char, out: &mut String) {
    out.extend([before, char::from(b'0' + (number / 10 % 10) as u8), char::from(b'0' + (number % 10) as u8)]);
}

fn write_date(days: i64, out: &mut String) {
    let Civil { year, month, day } = Civil::of(days);
    _ = write!(out, "{:04}", if year > 0 { year } else { 1 - year });
    write_pair(month, '-', out);
    write_pair(day, '-', out);
    out.push_str(if year > 0 { "" } else { " (BC)" });
}

fn write_time(nanos: i64, out: &mut String) {
    let (seconds, fraction) = (nanos.div_euclid(1_000_000_000), nanos.rem_euclid(1_000_000_000));
    _ = write!(out, "{:02}", seconds / 3600);
    write_pair(seconds.rem_euclid(3600) / 60, ':', out);
    write_pair(seconds.rem_euclid(60), ':', out);
    if fraction != 0 {
        _ = write!(out, ".{fraction:09}");
        out.truncate(out.trim_end_matches('0').len());
    }
}

/// Reads ASCII text in which `\xFF` is a byte.
pub(super) fn parse_blob(text: &str) -> Option<Vec<u8>> {
    let mut parts = Some(text).filter(|text| text.is_ascii())?.split('\\');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (digits, rest) = part.strip_prefix('x')?.split_at_checked(2)?;
        bytes.extend(hex::decode(digits).ok()?.into_iter().chain(rest.bytes()));
    }
    Some(bytes)
}

#[derive(Clone, Copy, PartialEq)]
enum Notation {
    Sql,
    /// Like `Sql`, within a list, where JSON needs no quotes.
    SqlItem,
    Json,
}

/// Writes the value at a place in an array.
type Writer = Box<dyn Fn(usize, &mut String)>;

impl Notation {
    fn writer(self, values: &ArrayRef) -> Result<Writer> {
        let is_present = arrays::presence(values);
        if self == Self::Json {
            let texts = json(values)?.as_string::<i64>().clone();
            return Ok(Box::new(move |at, out| match is_present(at) {
                true => out.push_str(&json::compact(texts.value(at))),
                false => out.push_str("null"),
            }));
        }
        let is_bare = values.data_type().is_nested() || self == Self::SqlItem && *values.data_type() == JSON;
        let texts = cast_array(values, &TEXT)?.as_string_view().clone();
        Ok(Box::new(move |at, out| match texts.value(at) {
            _ if !is_present(at) => out.push_str("NULL"),
            text if is_bare || !needs_quotes(text) => out.push_str(text),
            text => write_quoted(text, out),
        }))
    }

    fn write_joined(
        self,
        brackets: [char; 2],
        count: usize,
        out: &mut String,
        write: &dyn Fn(usize, &mut String),
    ) {
        out.push(brackets[0]);
        for at in 0..count {
            out.push_str(match self {
                _ if at == 0 => "",
                Self::Sql | Self::SqlItem => ", ",
                Self::Json => ",",
            });
            write(at, out);
        }
        out.push_str(if brackets[0] == '(' && count == 1 { "," } else { "" });
        out.push(brackets[1]);
    }
}

fn needs_quotes(text: &str) -> bool {
    text.is_empty()
        || text.eq_ignore_ascii_case("null")
        || text.trim_ascii() != text
        || text.contains(['"', '\'', '(', ')', ',', ':', '=', '[', ']', '{', '}', '\\'])
}

fn write_quoted(text: &str, out: &mut String) {
    _ = write!(out, "'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"));
}

fn write_nested(a: &Input, notation: Notation) -> Result<ArrayRef> {
    let (values, is_json) = (a.stored(0), notation == Notation::Json);
    if let DataType::Struct(fields) = values.data_type() {
        let writers = values.as_struct().columns().iter().map(|column| notation.writer(column));
        let writers = writers.collect::<Result<Vec<_>>>()?;
        let brackets = match notation {
            _ if !is_tuple(fields) => ['{', '}'],
            Notation::Sql | Notation::SqlItem => ['(', ')'],
            Notation::Json => ['[', ']'],
        };
        return a.print(Place, |row, out| {
            notation.write_joined(brackets, fields.len(), out, &|at, out| {
                if is_json && !is_tuple(fields) {
                    _ = write!(out, "{}:", json::quoted(fields[at].name()));
                } else if !is_tuple(fields) {
                    write_quoted(fields[at].name(), out);
                    out.push_str(": ");
                }
                writers[at](row, out);
            });
        });
    }
    let (brackets, write): (_, Writer) = match values.as_map_opt() {
        None => {
            (['[', ']'], if is_json { notation } else { Notation::SqlItem }.writer(&arrays::items(values))?)
        }
        Some(maps) => {
            let key = notation.writer(&if is_json {
                cast_array(maps.keys(), &TEXT)?
            } else {
                maps.keys().clone()
            })?;
            let value = notation.writer(maps.values())?;
            let write = move |at, out: &mut String| {
                key(at, out);
                out.push(if is_json { ':' } else { '=' });
                value(at, out);
            };
            (['{', '}'], Box::new(write))
        }
    };
    a.print(Items, |items, out| {
        notation.write_joined(brackets, items.len(), out, &|at, out| write(items.start + at, out))
    })
}
