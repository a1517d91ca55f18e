//! `strftime` and `strptime`, with DuckDB's format codes.

use std::fmt::Write;

use chrono::format::{Fixed, Item, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, FixedOffset, Weekday};
use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType;

use super::{constant_texts, exactly, scalar};
use crate::calendar::{Zone, out_of_range, write_offset, zone_of};
use crate::catalogue::apply;
use crate::coercion::{implicit, spelled};
use crate::error::{error, excerpt};
use crate::input::{Input, Items, Memo, Moment, Text};
use crate::signature::{kernel, rewrite};
use crate::types::{TEXT, TIMESTAMP, timestamp_tz};
use crate::{Expr, Function, Kernel, Result, arrays};

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "The text in a format. `%f` is microseconds, and `%g` milliseconds.",
        "strftime(DATE '2024-02-29', '%d %b %Y')",
        &[
            kernel("strftime(moment, text) -> text", strftime),
            rewrite("strftime(text, moment) -> text", |args| {
                let [format, moment] = exactly(args);
                apply("strftime", [moment, format])
            }),
        ],
    ),
    scalar(
        "The timestamp that text spells in a format, or in the first of several that fits. With `%z` or `%Z`, an instant.",
        "strptime('29/02/2024', '%d/%m/%Y')",
        &[
            rewrite("strptime(any, text) -> moment", |args| bind(&STRPTIME, args)),
            rewrite("strptime(any, text[]) -> moment", |args| bind(&STRPTIME, args)),
        ],
    ),
    scalar(
        "Like `strptime`, but null where no format fits.",
        "try_strptime('soon', ['%Y-%m', '%m/%Y'])",
        &[
            rewrite("try_strptime(any, text) -> moment", |args| bind(&TRY_STRPTIME, args)),
            rewrite("try_strptime(any, text[]) -> moment", |args| bind(&TRY_STRPTIME, args)),
        ],
    ),
    scalar(
        "The weekday in English.",
        "dayname(DATE '2024-02-29')",
        &[rewrite("dayname(moment) -> text", |args| {
            apply("strftime", [args, vec![Expr::quoted("%A")]].concat())
        })],
    ),
    scalar(
        "The month in English.",
        "monthname(DATE '2024-02-29')",
        &[rewrite("monthname(moment) -> text", |args| {
            apply("strftime", [args, vec![Expr::quoted("%B")]].concat())
        })],
    ),
];

pub(super) static KERNELS: &[&Kernel] = &[&STRPTIME, &TRY_STRPTIME];

static STRPTIME: Kernel = Kernel::new("strptime", |a| strptime(a, true)).fallible();
static TRY_STRPTIME: Kernel = Kernel::new("try_strptime", |a| strptime(a, false));

/// A stretch of a format.
enum Piece {
    Chrono(Vec<Item<'static>>),
    Point,
    /// Decimals of a second, and how many are written.
    Fraction(usize),
    /// The name of a weekday, which reading skips unless it is needed.
    Weekday(Vec<Item<'static>>),
    Offset,
    Zone,
}

/// Sets apart the codes that chrono reads differently, and leaves it the rest.
fn compile(format: &str) -> Result<Vec<Piece>> {
    let items = |codes: &str| {
        let items = StrftimeItems::new(codes).parse_to_owned();
        items.map_err(|_| error!(Value, "the date format {} has an unknown % code", excerpt(format)))
    };
    let (mut pieces, mut plain, mut signs) = (Vec::new(), String::new(), format.chars());
    while let Some(sign) = signs.next() {
        let piece = match (sign == '%').then(|| signs.next()).flatten() {
            Some('g') => Piece::Fraction(3),
            Some('f') => Piece::Fraction(6),
            Some('n') => Piece::Fraction(9),
            Some(code @ ('a' | 'A')) => Piece::Weekday(items(&format!("%{code}"))?),
            Some('z') => Piece::Offset,
            Some('Z') => Piece::Zone,
            code => {
                match code {
                    Some('c') => plain.push_str("%F %T"),
                    Some('x') => plain.push_str("%F"),
                    _ => plain.extend([sign].into_iter().chain(code)),
                }
                continue;
            }
        };
        // A point before decimals may be left out with them.
        let has_point = matches!(piece, Piece::Fraction(_)) && plain.ends_with('.');
        plain.truncate(plain.len() - usize::from(has_point));
        pieces.push(Piece::Chrono(items(&std::mem::take(&mut plain))?));
        pieces.extend(has_point.then_some(Piece::Point).into_iter().chain([piece]));
    }
    pieces.push(Piece::Chrono(items(&plain)?));
    Ok(pieces)
}

fn strftime(a: &Input) -> Result<ArrayRef> {
    let (data_type, mut formats) = (a.stored(0).data_type(), Memo::new());
    let clocks = zone_of(data_type).map(Zone::named).transpose()?;
    let zone = zone_of(data_type).unwrap_or(if *data_type == TIMESTAMP { "" } else { "UTC" });
    a.try_print((Moment, Text), |(micros, format), out| {
        let local = clocks.as_ref().map_or(Ok(micros), |clocks| clocks.local(micros))?;
        let moment = DateTime::from_timestamp_micros(local).ok_or_else(out_of_range)?;
        // Codes such as `%s` and `%:z` need the offset too.
        let offset = FixedOffset::east_opt(((local - micros) / 1_000_000) as i32).ok_or_else(out_of_range)?;
        let moment = moment.naive_utc().and_local_timezone(offset).single().ok_or_else(out_of_range)?;
        let written = formats.get(format, compile)?.iter().try_for_each(|piece| match piece {
            Piece::Chrono(items) | Piece::Weekday(items) => {
                moment.format_with_items(items.iter()).write_to(out)
            }
            Piece::Point => out.write_char('.'),
            Piece::Fraction(digits) => {
                out.write_str(&format!("{:09}", moment.timestamp_subsec_nanos())[..*digits])
            }
            Piece::Offset => {
                write_offset(local - micros, out);
                Ok(())
            }
            Piece::Zone => out.write_str(zone),
        });
        written
            .map_err(|_| error!(Value, "the date format {} can only be read, not written", excerpt(format)))
    })
}

fn bind(kernel: &'static Kernel, args: Vec<Expr>) -> Result<Expr> {
    let [text, mut formats] = exactly(args);
    if formats.data_type == TEXT {
        let is_null = formats.clone().is_null();
        let listed = apply("list_value", [formats])?;
        formats = Expr::case([(is_null, Expr::null(&listed.data_type))], listed);
    }
    let has_zone = constant_texts(&formats)
        .is_some_and(|formats| formats.iter().any(|it| it.contains("%z") || it.contains("%Z")));
    // A column that was recognised as dates is read again from its file's spelling.
    let is_recognised =
        matches!(text.data_type, DataType::Date32 | DataType::Timestamp(..) | DataType::Time64(_));
    let text = if is_recognised { spelled(text)? } else { implicit(text, &TEXT)? };
    Ok(Expr::call(kernel, vec![text, formats], if has_zone { timestamp_tz() } else { TIMESTAMP }))
}

fn strptime(a: &Input, is_strict: bool) -> Result<ArrayRef> {
    let formats = arrays::items(a.stored(1));
    let (formats, mut compiled) = (formats.as_string_view(), Vec::new());
    a.try_map((Text, Items), |(text, places)| {
        compiled.resize_with(compiled.len().max(places.len()), Memo::new);
        let listed = || places.clone().filter(|&at| formats.is_valid(at)).map(|at| formats.value(at));
        for (format, memo) in listed().zip(&mut compiled) {
            if let Some(micros) = read(text, memo.get(format, compile)?) {
                return Ok(Some(micros));
            }
        }
        if !is_strict {
            return Ok(None);
        }
        let formats = listed().collect::<Vec<_>>().join("' or '");
        Err(error!(
            Value,
            "strptime cannot read {} as '{formats}'; try_strptime gives null instead",
            excerpt(text)
        ))
    })
}

fn read(text: &str, pieces: &[Piece]) -> Option<i64> {
    let (mut parsed, mut named, mut rest) = (Parsed::new(), Parsed::new(), text.trim());
    let (mut zone, mut has_decimals) = (None, true);
    let span = |text: &str, test: fn(&u8) -> bool| text.bytes().take_while(test).count();
    for piece in pieces {
        rest = match piece {
            Piece::Chrono(items) => {
                // The long name's reader takes the short one too.
                let lenient = items.iter().map(|item| match item {
                    Item::Fixed(Fixed::ShortMonthName) => &Item::Fixed(Fixed::LongMonthName),
                    other => other,
                });
                parse_and_remainder(&mut parsed, rest, lenient).ok()?
            }
            Piece::Weekday(_) => {
                parse_and_remainder(&mut named, rest, [Item::Fixed(Fixed::LongWeekdayName)].iter()).ok()?
            }
            Piece::Point => {
                has_decimals = rest.starts_with('.');
                &rest[usize::from(has_decimals)..]
            }
            Piece::Fraction(_) if !has_decimals => rest,
            Piece::Fraction(_) => {
                let (digits, after) = rest.split_at(span(rest, u8::is_ascii_digit));
                let kept = digits.len().min(9);
                parsed
                    .set_nanosecond(digits[..kept].parse::<i64>().ok()? * 10_i64.pow(9 - kept as u32))
                    .ok()?;
                after
            }
            Piece::Offset => parse_and_remainder(&mut parsed, rest, StrftimeItems::new("%#z")).ok()?,
            Piece::Zone => {
                let (name, after) =
                    rest.split_at(span(rest, |byte| byte.is_ascii_alphanumeric() || b"/_+-".contains(byte)));
                zone = Some(Zone::named(name).ok()?);
                after
            }
        };
    }
    if !rest.is_empty() {
        return None;
    }
    if parsed.timestamp().is_none() {
        // A setter refuses to replace what the text gave, so each of these only fills a gap.
        if parsed.isoyear().is_none() {
            let year = parsed.year_mod_100().map_or(1900, |year| year + if year < 69 { 2000 } else { 1900 });
            _ = parsed.set_year(year.into());
        }
        let has_week = parsed.isoweek().or(parsed.week_from_mon()).or(parsed.week_from_sun()).is_some();
        if parsed.isoyear().is_some() && !has_week {
            _ = parsed.set_isoweek(1);
        }
        if has_week && parsed.day().is_none() || parsed.isoyear().is_some() {
            let first = if parsed.week_from_sun().is_some() { Weekday::Sun } else { Weekday::Mon };
            _ = parsed.set_weekday(named.weekday().unwrap_or(first));
        } else if parsed.ordinal().is_none() {
            _ = (parsed.set_month(1), parsed.set_day(1));
        }
        _ = (parsed.set_ampm(false), parsed.set_hour12(12), parsed.set_minute(0), parsed.set_second(0));
    }
    let zone = zone.filter(|_| parsed.offset().is_none());
    _ = parsed.set_offset(0);
    let micros = parsed.to_datetime().ok()?.timestamp_micros();
    zone.map_or(Some(micros), |zone| zone.instant(micros).ok())
}
