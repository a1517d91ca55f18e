//! Values written by a template, as C's `printf` and Python's `format` do.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float64Type};

use super::scalar;
use super::text::{characters, length};
use crate::arrays::checked_size;
use crate::casts::write_float;
use crate::coercion::implicit;
use crate::error::{error, excerpt};
use crate::input::{Float, Input, Int, Optional, Row, Text};
use crate::signature::{fallible, kernel, rewrite};
use crate::types::{HUGEINT, TEXT, is_whole};
use crate::{Error, Expr, Function, Kernel, Result, cast};

/// No float has more decimals than this.
const MAX_PRECISION: usize = 1100;

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "The values in place of `%s`, `%d`, `%.2f`, `%x` and the like.",
        "printf('%s: %5.1f%%', 'share', 12.34)",
        &[rewrite("printf(text, any...) -> text", |args| bind(&PRINTF, args))],
    ),
    scalar(
        "The values in place of `{}`, `{0}`, `{:,.2f}`, `{:>8}` and the like.",
        "format('{:,.2f}', 1234567.5)",
        &[rewrite("format(text, any...) -> text", |args| bind(&FORMAT, args))],
    ),
    scalar(
        "A number of bytes in KiB, MiB and so on.",
        "format_bytes(1536)",
        &[kernel("format_bytes(integer) -> text", |a| {
            a.map(Int, |bytes| size(bytes, 1024, ["KiB", "MiB", "GiB", "TiB", "PiB"]))
        })],
    )
    .also(&["formatreadablesize"]),
    scalar(
        "A number of bytes in kB, MB and so on.",
        "formatreadabledecimalsize(1500)",
        &[kernel("formatreadabledecimalsize(integer) -> text", |a| {
            a.map(Int, |bytes| size(bytes, 1000, ["kB", "MB", "GB", "TB", "PB"]))
        })],
    ),
    scalar(
        "A bar that shows where a value lies between a least and a greatest, 80 wide unless told.",
        "bar(3.3, 0, 10, 5)",
        &[fallible("bar(float, float, float, float?) -> text", |a| {
            a.try_print((Float, Float, Float, Optional(Float)), |(value, least, greatest, width), out| {
                let Some(width) = width.or(Some(80.0)).filter(|width| (1.0..=1000.0).contains(width)) else {
                    return Err(error!(Value, "a bar's width must be from 1 to 1000"));
                };
                let share = if value <= least {
                    0.0
                } else if value >= greatest {
                    width
                } else {
                    width * (value - least) / (greatest - least)
                };
                let eighths = (share.clamp(0.0, width) * 8.0) as usize;
                out.extend(
                    std::iter::repeat_n('█', eighths / 8)
                        .chain("▏▎▍▌▋▊▉".chars().nth((eighths % 8).wrapping_sub(1))),
                );
                out.extend(std::iter::repeat_n(' ', (width as usize).saturating_sub(eighths.div_ceil(8))));
                Ok(())
            })
        })],
    ),
];

pub(super) static KERNELS: &[&Kernel] = &[&PRINTF, &FORMAT];

static PRINTF: Kernel = Kernel::new("printf", |a| fill(a, printf)).fallible();
static FORMAT: Kernel = Kernel::new("format", |a| fill(a, format)).fallible();

fn size(bytes: i64, step: u64, units: [&str; 5]) -> String {
    let (sign, count) = (if bytes < 0 { "-" } else { "" }, bytes.unsigned_abs());
    match count.checked_ilog(step).unwrap_or(0).min(5) {
        0 => format!("{bytes} byte{}", if count == 1 { "" } else { "s" }),
        power => {
            let tenths = count / step.pow(power - 1) * 10 / step;
            format!("{sign}{}.{} {}", tenths / 10, tenths % 10, units[power as usize - 1])
        }
    }
}

fn bind(kernel: &'static Kernel, args: Vec<Expr>) -> Result<Expr> {
    let args = args.into_iter().map(|arg| match &arg.data_type {
        DataType::Boolean => Ok(arg),
        whole if is_whole(whole) => cast(arg, &HUGEINT),
        number if number.is_numeric() => cast(arg, &DataType::Float64),
        _ => implicit(arg, &TEXT),
    });
    Ok(Expr::call(kernel, args.collect::<Result<_>>()?, TEXT))
}

#[derive(Clone, Copy)]
enum Value<'a> {
    Boolean(bool),
    Integer(i128),
    Float(f64),
    Text(&'a str),
}

fn fill(a: &Input, write: fn(Template, &mut String) -> Result<()>) -> Result<ArrayRef> {
    let valid = a.valid(1..a.operands.len());
    a.try_map((Text, Row), |(text, row)| {
        if valid.as_ref().is_some_and(|valid| valid.is_null(row)) {
            return Ok(None);
        }
        let values = a.operands[1..].iter().map(|operand| match (&operand.array, operand.at(row)) {
            (array, at) if *array.data_type() == TEXT => Value::Text(array.as_string_view().value(at)),
            (array, at) if *array.data_type() == HUGEINT => {
                Value::Integer(array.as_primitive::<Decimal128Type>().value(at))
            }
            (array, at) if array.data_type().is_floating() => {
                Value::Float(array.as_primitive::<Float64Type>().value(at))
            }
            (array, at) => Value::Boolean(array.as_boolean().value(at)),
        });
        let mut out = String::new();
        write(Template { text, rest: text, values: &values.collect::<Vec<_>>(), used: 0 }, &mut out)?;
        Ok(Some(out))
    })
}

/// A template that is being read.
struct Template<'a> {
    text: &'a str,
    rest: &'a str,
    values: &'a [Value<'a>],
    used: usize,
}

impl<'a> Template<'a> {
    fn eat(&mut self, any_of: &str) -> Option<char> {
        let sign = self.rest.chars().next().filter(|sign| any_of.contains(*sign))?;
        self.rest = &self.rest[sign.len_utf8()..];
        Some(sign)
    }

    fn number(&mut self) -> Option<usize> {
        let digits;
        (digits, self.rest) = self.rest.split_at(self.rest.bytes().take_while(u8::is_ascii_digit).count());
        (!digits.is_empty()).then(|| digits.parse().unwrap_or(usize::MAX))
    }

    /// Copies the text up to the next of `marks` that is not doubled, and gives that.
    fn copy_to(&mut self, marks: &[char], out: &mut String) -> Option<char> {
        loop {
            let plain;
            (plain, self.rest) = self.rest.split_at(self.rest.find(marks).unwrap_or(self.rest.len()));
            out.push_str(plain);
            let mark = self.eat("%{}")?;
            let Some(rest) = self.rest.strip_prefix(mark) else { return Some(mark) };
            self.rest = rest;
            out.push(mark);
        }
    }

    /// The value at a place from 0, or else the next.
    fn value(&mut self, place: Option<usize>) -> Result<Value<'a>> {
        self.used += usize::from(place.is_none());
        let value = self.values.get(place.unwrap_or_else(|| self.used - 1));
        value
            .copied()
            .ok_or_else(|| error!(Value, "the format {} needs more values than it has", excerpt(self.text)))
    }

    /// A width or precision that a value gives.
    fn count(&mut self, place: Option<usize>) -> Result<usize> {
        match self.value(place)? {
            Value::Integer(count @ 0..) => Ok(count.try_into().unwrap_or(usize::MAX)),
            _ => Err(error!(
                Value,
                "a width or precision in the format {} must be an integer from 0",
                excerpt(self.text)
            )),
        }
    }

    fn malformed(&self) -> Error {
        error!(Value, "the format {} cannot be read at {}", excerpt(self.text), excerpt(self.rest))
    }
}

fn printf(mut template: Template, out: &mut String) -> Result<()> {
    while template.copy_to(&['%'], out).is_some() {
        let start = template.rest;
        let place =
            template.number().filter(|_| template.eat("$").is_some()).map(|place| place.wrapping_sub(1));
        template.rest = if place.is_some() { template.rest } else { start };
        let mut style = Style { align: Some('>'), ..Style::default() };
        while let Some(flag) = template.eat("-+ #0,'_") {
            match flag {
                '-' => style.align = Some('<'),
                '+' | ' ' => style.plus = style.plus.max(Some(flag)),
                '#' => style.is_alternate = true,
                '0' => style.pads_with_zeros = true,
                _ => style.thousands = Some(flag),
            }
        }
        let count = |template: &mut Template| match template.eat("*") {
            Some(_) => template.count(None).map(Some),
            None => Ok(template.number()),
        };
        style.width = count(&mut template)?.unwrap_or(0);
        if template.eat(".").is_some() {
            style.precision = Some(count(&mut template)?.unwrap_or(0));
        }
        while template.eat("hlLjzt").is_some() {}
        style.code = Some(template.eat("sdiuxXobcfFeEgG").ok_or_else(|| template.malformed())?);
        style.pads_with_zeros &= style.align == Some('>');
        let value = match (template.value(place)?, style.code) {
            (Value::Integer(negative @ ..0), Some('u' | 'x' | 'X' | 'o' | 'b')) => {
                Value::Integer(i64::try_from(negative).map_or(negative, |it| it.cast_unsigned().into()))
            }
            (value, _) => value,
        };
        style.write(value, out)?;
    }
    Ok(())
}

fn format(mut template: Template, out: &mut String) -> Result<()> {
    while let Some(mark) = template.copy_to(&['{', '}'], out) {
        let (place, mut style) = (template.number(), Style::default());
        let value = template.value(place)?;
        if template.eat(":").is_some() {
            let mut signs = template.rest.chars();
            if let (Some(fill), Some('<' | '>' | '^')) = (signs.next().filter(|it| *it != '}'), signs.next())
            {
                (style.fill, template.rest) = (Some(fill), &template.rest[fill.len_utf8()..]);
            }
            style.align = template.eat("<>^");
            style.plus = template.eat("+- ").filter(|sign| *sign != '-');
            style.is_alternate = template.eat("#").is_some();
            style.pads_with_zeros = template.eat("0").is_some();
            let count = |template: &mut Template| {
                if template.eat("{").is_none() {
                    return Ok(template.number());
                }
                let place = template.number();
                template.eat("}").ok_or_else(|| template.malformed())?;
                template.count(place).map(Some)
            };
            style.width = count(&mut template)?.unwrap_or(0);
            style.thousands = template.eat(",_'");
            if template.eat(".").is_some() {
                style.precision = Some(count(&mut template)?.ok_or_else(|| template.malformed())?);
            }
            style.code = template.eat("sdxXobcfFeEgG");
        }
        template.eat("}").filter(|_| mark == '{').ok_or_else(|| template.malformed())?;
        style.write(value, out)?;
    }
    Ok(())
}

/// How one value is written.
#[derive(Default)]
struct Style {
    fill: Option<char>,
    align: Option<char>,
    /// What stands before a number that is not negative.
    plus: Option<char>,
    is_alternate: bool,
    pads_with_zeros: bool,
    width: usize,
    thousands: Option<char>,
    precision: Option<usize>,
    code: Option<char>,
}

impl Style {
    fn write(&self, value: Value, out: &mut String) -> Result<()> {
        checked_size("a format", self.width as i128 + out.len() as i128)?;
        let code = self.code.map(|code| code.to_ascii_lowercase());
        if self.precision > Some(MAX_PRECISION) && !matches!(value, Value::Text(_)) {
            return Err(error!(Limit, "a format's precision can be {MAX_PRECISION} at most"));
        }
        let (is_negative, prefix, digits) = match (value, code) {
            (Value::Text(text), None | Some('s')) => {
                let kept = self.precision.map_or(i64::MAX, |count| count.try_into().unwrap_or(i64::MAX));
                self.pad("", characters(text, 0, kept), '<', out);
                return Ok(());
            }
            (Value::Boolean(it), None | Some('s')) => {
                return self.write(Value::Text(if it { "true" } else { "false" }), out);
            }
            (Value::Boolean(it), _) => return self.write(Value::Integer(it.into()), out),
            (Value::Integer(integer), Some('f' | 'e' | 'g')) => {
                return self.write(Value::Float(integer as f64), out);
            }
            (Value::Integer(code), Some('c')) => {
                let sign =
                    u32::try_from(code).ok().and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER);
                self.pad("", &sign.to_string(), '<', out);
                return Ok(());
            }
            (Value::Integer(integer), _) => {
                let (size, least) = (integer.unsigned_abs(), self.precision.unwrap_or(0));
                let (prefix, digits) = match code {
                    Some('x') => ("0x", format!("{size:0least$x}")),
                    Some('o') => ("0", format!("{size:0least$o}")),
                    Some('b') => ("0b", format!("{size:0least$b}")),
                    _ => ("", format!("{size:0least$}")),
                };
                (integer < 0, if self.is_alternate && integer != 0 { prefix } else { "" }, digits)
            }
            (Value::Float(float), None | Some('s' | 'f' | 'e' | 'g')) => {
                (float.is_sign_negative() && !float.is_nan(), "", self.float(float.abs(), code))
            }
            (Value::Float(float), Some(code)) => {
                return Err(error!(
                    Value,
                    "the format code {code} takes an integer, not {float}; f takes any number"
                ));
            }
            (Value::Text(text), Some(code)) => {
                return Err(error!(Value, "the format code {code} takes a number, not {}", excerpt(text)));
            }
        };
        let mut head: String =
            if is_negative { Some('-') } else { self.plus }.into_iter().chain(prefix.chars()).collect();
        let mut digits = self.grouped(&digits);
        if self.code.is_some_and(|code| code.is_ascii_uppercase()) {
            head.make_ascii_uppercase();
            digits.make_ascii_uppercase();
        }
        self.pad(&head, &digits, '>', out);
        Ok(())
    }

    fn float(&self, size: f64, code: Option<char>) -> String {
        let scientific = |decimals: usize| {
            let text = format!("{size:.decimals$e}");
            let (digits, exponent) = text.split_once('e').unwrap_or((&text, ""));
            (digits.to_owned(), exponent.parse::<i64>().unwrap_or(0))
        };
        let precision = self.precision.unwrap_or(6);
        let (mut digits, exponent) = match code {
            _ if !size.is_finite() || matches!(code, None | Some('s')) && self.precision.is_none() => {
                let mut shortest = String::new();
                write_float(zmij::Buffer::new().format(size), &mut shortest);
                return shortest;
            }
            Some('f') => (format!("{size:.precision$}"), None),
            Some('e') => (scientific(precision).0, Some(scientific(precision).1)),
            _ => match scientific(precision.max(1) - 1) {
                (_, exponent) if (-4..precision.max(1) as i64).contains(&exponent) => {
                    (format!("{size:.*}", (precision.max(1) as i64 - 1 - exponent) as usize), None)
                }
                (digits, exponent) => (digits, Some(exponent)),
            },
        };
        if code == Some('g') && !self.is_alternate && digits.contains('.') {
            digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len());
        }
        digits + &exponent.map_or(String::new(), |exponent| format!("e{exponent:+03}"))
    }

    fn grouped(&self, digits: &str) -> String {
        let whole = digits.bytes().take_while(u8::is_ascii_digit).count();
        let mark =
            |at: usize| self.thousands.filter(|_| at > 0 && at < whole && (whole - at).is_multiple_of(3));
        digits.char_indices().flat_map(|(at, digit)| mark(at).into_iter().chain([digit])).collect()
    }

    fn pad(&self, head: &str, body: &str, usual_align: char, out: &mut String) {
        let missing = self.width.saturating_sub(head.len() + length(body));
        let (before, zeros) = match self.align.unwrap_or(usual_align) {
            _ if self.pads_with_zeros && usual_align == '>' => (0, missing),
            '<' => (0, 0),
            '^' => (missing / 2, 0),
            _ => (missing, 0),
        };
        let fill = |count| std::iter::repeat_n(self.fill.unwrap_or(' '), count);
        let signs = head.chars().chain(std::iter::repeat_n('0', zeros)).chain(body.chars());
        out.extend(fill(before).chain(signs).chain(fill(missing - before - zeros)));
    }
}
