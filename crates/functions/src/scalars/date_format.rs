//! `strftime` and `strptime`, with DuckDB's format codes.

use std::fmt::Write;

use chrono::DateTime;
use chrono::format::{Item, Parsed, StrftimeItems, parse};
use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType;

use super::{constant_texts, exactly, scalar};
use crate::calendar::out_of_range;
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
        "The timestamp that text spells in a format, or in the first of several that fits. With `%z`, an instant.",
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

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Write { has_zone: bool },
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
        match (characters.next(), direction) {
            // After a point, a fraction of any length is read.
            (Some('f' | 'g' | 'n'), Direction::Read) if translated.ends_with('.') => {
                translated.pop();
                translated.push_str("%.f");
            }
            (Some('f'), _) => translated.push_str("%6f"),
            (Some('g'), _) => translated.push_str("%3f"),
            (Some('n'), _) => translated.push_str("%9f"),
            (Some('c'), _) => translated.push_str("%F %T"),
            (Some('x'), _) => translated.push_str("%F"),
            (Some('b' | 'h'), Direction::Read) => translated.push_str("%B"),
            (Some('z'), Direction::Read) => translated.push_str("%#z"),
            (Some('z'), _) => translated.push_str("+00"),
            (Some('Z'), Direction::Write { has_zone }) => {
                translated.push_str(if has_zone { "UTC" } else { "" })
            }
            (Some('Z'), _) => {
                return Err(error!(
                    Unsupported,
                    "zone names (%Z) cannot be read in '{format}'; use an offset (%z)"
                ));
            }
            (code, _) => translated.extend(['%'].into_iter().chain(code)),
        }
    }
    let items = StrftimeItems::new(&translated).parse_to_owned();
    items.map_err(|_| error!(Value, "the date format {} has an unknown % code", excerpt(format)))
}

fn strftime(a: &Input) -> Result<ArrayRef> {
    let (direction, mut formats) =
        (Direction::Write { has_zone: *a.stored(0).data_type() != TIMESTAMP }, Memo::new());
    a.try_print((Moment, Text), |(micros, format), out| {
        let items = formats.get(format, |format| compile(format, direction))?;
        let moment = DateTime::from_timestamp_micros(micros).ok_or_else(out_of_range)?;
        write!(out, "{}", moment.format_with_items(items.iter()))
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
    let has_zone = constant_texts(&formats).is_some_and(|formats| formats.iter().any(|it| it.contains("%z")));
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
            if let Some(micros) = read(text, memo.get(format, |format| compile(format, Direction::Read))?) {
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

fn read(text: &str, items: &[Item]) -> Option<i64> {
    let mut parsed = Parsed::new();
    parse(&mut parsed, text.trim(), items.iter()).ok()?;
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
            _ = parsed.set_weekday(if parsed.week_from_sun().is_some() {
                chrono::Weekday::Sun
            } else {
                chrono::Weekday::Mon
            });
        } else if parsed.ordinal().is_none() {
            _ = (parsed.set_month(1), parsed.set_day(1));
        }
        _ = (parsed.set_ampm(false), parsed.set_hour12(12), parsed.set_minute(0), parsed.set_second(0));
    }
    _ = parsed.set_offset(0);
    Some(parsed.to_datetime().ok()?.timestamp_micros())
}
