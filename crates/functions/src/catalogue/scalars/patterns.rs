//! Regular expressions.

use std::cell::RefCell;
use std::rc::Rc;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::DataType;
use regex::{CaptureLocations, Regex, RegexBuilder};

use super::{constant_texts, scalar};
use crate::arrays::{self, checked_size};
use crate::error::{error, excerpt};
use crate::input::{Input, Int, List, Nullable, Optional, Text};
use crate::signature::{kernel, rewrite};
use crate::types::{TEXT, item_type, list_of, struct_of};
use crate::{Expr, Function, Kernel, Result};

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "Whether a part matches. The options are `i` for any letter case, `s` for `.` to match a line break, and `l` for a literal.",
        "regexp_matches('Room 12', '\\d+')",
        &[kernel("regexp_matches(text, text, text?) -> boolean", |a| is_match(a, Patterns::default()))],
    ),
    scalar(
        "Whether all of the text matches.",
        "regexp_full_match('Room 12', '\\d+')",
        &[kernel("regexp_full_match(text, text, text?) -> boolean", |a| {
            is_match(a, Patterns { is_whole: true, last: None })
        })],
    ),
    scalar(
        "The first match or a group of it, and empty text if there is none. With names, a struct of the groups.",
        "regexp_extract('12 kg', '(\\d+) (\\w+)', ['amount', 'unit'])",
        &[
            kernel("regexp_extract(text, text, integer?, text?) -> text", |a| {
                let mut patterns = Patterns::default();
                a.try_map((Text, Text, Optional(Int), Optional(Text)), |(text, pattern, group, options)| {
                    let pattern = patterns.get(pattern, options)?;
                    let group = pattern.group(group)?;
                    Ok(pattern
                        .find(text, 0, group > 0)
                        .and_then(|found| pattern.part(text, found, group))
                        .unwrap_or(""))
                })
            }),
            rewrite("regexp_extract(text, text, text) -> text", |mut args| {
                args.insert(2, Expr::literal(0_i64));
                crate::catalogue::apply("regexp_extract", args)
            }),
            rewrite("regexp_extract(text, text, text[], text?) -> struct", |args| {
                named(args, |groups| groups)
            }),
        ],
    ),
    scalar(
        "The same for every match, as a list.",
        "regexp_extract_all('1 and 22', '\\d+')",
        &[
            kernel("regexp_extract_all(text, text, integer?, text?) -> text[]", |a| {
                let mut patterns = Patterns::default();
                a.try_map((Text, Text, Optional(Int), Optional(Text)), |(text, pattern, group, options)| {
                    let pattern = patterns.get(pattern, options)?;
                    let group = pattern.group(group)?;
                    Ok(List(pattern.all(text, group..group + 1)))
                })
            }),
            rewrite("regexp_extract_all(text, text, text[], text?) -> struct[]", |args| named(args, list_of)),
        ],
    ),
    scalar(
        "With the first match replaced, or all with the option `g`. `\\1` is a group.",
        "regexp_replace('a1b22', '(\\d+)', '<\\1>', 'g')",
        &[kernel("regexp_replace(text, text, text, text?) -> text", replace)],
    ),
    scalar(
        "The parts between matches.",
        "regexp_split_to_array('a, b;c', '[,;] ?')",
        &[kernel("regexp_split_to_array(text, text, text?) -> text[]", |a| {
            let mut patterns = Patterns::default();
            a.try_map((Text, Nullable(Text), Optional(Text)), |(text, pattern, options)| {
                let pattern = pattern.map(|pattern| patterns.get(pattern, options)).transpose()?;
                let (mut rest, mut parts) = (text, Vec::new());
                while let Some(found) =
                    pattern.as_ref().and_then(|it| it.regex.find(rest)).filter(|_| !rest.is_empty())
                {
                    // An empty match at the start splits off one character.
                    let span = if found.end() == 0 {
                        rest.ceil_char_boundary(1)..rest.ceil_char_boundary(1)
                    } else {
                        found.range()
                    };
                    if found.end() == 0 && span.start == rest.len() {
                        break;
                    }
                    parts.push(&rest[..span.start]);
                    rest = &rest[span.end..];
                }
                Ok(List(parts.into_iter().chain([rest])))
            })
        })],
    )
    .also(&["string_split_regex", "str_split_regex"]),
    scalar(
        "The pattern that matches only this text.",
        "regexp_escape('1.5')",
        &[kernel("regexp_escape(text) -> text", |a| {
            let is_special = |sign: char| sign.is_ascii() && !sign.is_ascii_alphanumeric() && sign != '_';
            a.print(Text, |text, out| {
                out.extend(text.chars().flat_map(|it| is_special(it).then_some('\\').into_iter().chain([it])))
            })
        })],
    ),
];

pub(super) static KERNELS: &[&Kernel] = &[&NAMED_GROUPS];

/// The groups of the first match as a struct, or those of every match as a list of structs.
static NAMED_GROUPS: Kernel = Kernel::new("named_groups", |a| {
    let (each, texts) = (item_type(a.result), list_of(TEXT));
    let groups = each.unwrap_or(a.result);
    let count = if let DataType::Struct(fields) = groups { fields.len() } else { 1 };
    let mut patterns = Patterns::default();
    let flat = a.giving(&texts).try_map((Text, Text, Optional(Text)), |(text, pattern, options)| {
        let pattern = patterns.get(pattern, options)?;
        pattern.group(Some(count as i64))?;
        if each.is_some() {
            return Ok(List(pattern.all(text, 1..count + 1)));
        }
        let found = pattern.find(text, 0, true);
        Ok(List(
            (1..=count)
                .map(|group| found.and_then(|it| pattern.part(text, it, group)).or(Some("")))
                .collect(),
        ))
    })?;
    let (parts, lengths) = arrays::flatten(&flat)?;
    let matches = parts.len() / count;
    let column =
        |group| arrays::gather(&parts, &(0..matches).map(|at| at * count + group).collect::<Vec<_>>());
    let structs = arrays::structs(groups, (0..count).map(column).collect::<Result<_>>()?, matches, None)?;
    let lists = arrays::lists(
        structs.clone(),
        &lengths.iter().map(|it| it / count).collect::<Vec<_>>(),
        flat.nulls().cloned(),
    )?;
    if each.is_some() {
        Ok(lists)
    } else {
        Input::of(&lists, a.result).pick(&structs, crate::input::Items, |mut one| one.next())
    }
});

fn named(mut args: Vec<Expr>, result: fn(DataType) -> DataType) -> Result<Expr> {
    let Some(names) = constant_texts(&args.remove(2)).filter(|names| !names.is_empty()) else {
        return Err(error!(Type, "the names of groups must be a constant list, such as ['year', 'month']"));
    };
    let groups = super::structs::distinct(struct_of(names.into_iter().map(|name| (name, TEXT))))?;
    Ok(Expr::call(&NAMED_GROUPS, args, result(groups)))
}

fn is_match<'a>(a: &'a Input, mut patterns: Patterns<'a>) -> Result<ArrayRef> {
    a.try_map((Text, Text, Optional(Text)), |(text, pattern, options)| {
        Ok(patterns.get(pattern, options)?.regex.is_match(text))
    })
}

fn replace(a: &Input) -> Result<ArrayRef> {
    let mut patterns = Patterns::default();
    a.try_print((Text, Text, Text, Optional(Text)), |(text, pattern, replacement, options), out| {
        let (pattern, is_global) =
            (patterns.get(pattern, options)?, options.is_some_and(|it| it.contains('g')));
        let (mut copied, mut from, mut last_end) = (0, 0, None);
        while let Some((start, end)) = pattern.find(text, from, replacement.contains('\\')) {
            from = if start == end { text.ceil_char_boundary(end + 1).max(end + 1) } else { end };
            if start == end && last_end == Some(end) {
                continue;
            }
            out.push_str(&text[copied..start]);
            let mut rest = replacement;
            while let Some((plain, escaped)) = rest.split_once('\\') {
                out.push_str(plain);
                out.push_str(match escaped.bytes().next() {
                    Some(b'\\') => "\\",
                    Some(digit @ b'0'..=b'9') => pattern
                        .part(text, (start, end), pattern.group(Some((digit - b'0').into()))?)
                        .unwrap_or(""),
                    _ => {
                        return Err(error!(
                            Value,
                            "in the replacement {}, write \\\\ for a backslash",
                            excerpt(replacement)
                        ));
                    }
                });
                rest = &escaped[1..];
            }
            out.push_str(rest);
            checked_size("regexp_replace", out.len() as i128 - text.len() as i128)?;
            (copied, last_end) = (end, Some(end));
            if !is_global {
                break;
            }
        }
        out.push_str(&text[copied..]);
        Ok(())
    })
}

/// A compiled pattern, and the groups of its last match.
struct Pattern {
    regex: Rc<Regex>,
    groups: CaptureLocations,
}

impl Pattern {
    fn group(&self, number: Option<i64>) -> Result<usize> {
        let number = number.unwrap_or(0);
        usize::try_from(number).ok().filter(|group| *group < self.groups.len()).ok_or_else(|| {
            let pattern = excerpt(self.regex.as_str());
            error!(
                Value,
                "the pattern {pattern} has no group {number}; groups are in brackets, and count from 1"
            )
        })
    }

    /// Where the first match from a byte on starts and ends. Finding its groups takes longer.
    fn find(&mut self, text: &str, from: usize, needs_groups: bool) -> Option<(usize, usize)> {
        text.get(from..)?;
        let found = match needs_groups {
            true => self.regex.captures_read_at(&mut self.groups, text, from),
            false => self.regex.find_at(text, from),
        };
        found.map(|found| (found.start(), found.end()))
    }

    fn part<'t>(&self, text: &'t str, found: (usize, usize), group: usize) -> Option<&'t str> {
        if group == 0 { Some(found) } else { self.groups.get(group) }.map(|(start, end)| &text[start..end])
    }

    /// These groups of every match.
    fn all<'t>(&mut self, text: &'t str, groups: std::ops::Range<usize>) -> Vec<Option<&'t str>> {
        let (mut parts, mut from) = (Vec::new(), 0);
        while let Some((start, end)) = self.find(text, from, groups.end > 1) {
            parts.extend(groups.clone().map(|group| self.part(text, (start, end), group)));
            from = if start == end { text.ceil_char_boundary(end + 1).max(end + 1) } else { end };
        }
        parts
    }
}

/// Compiles the patterns of one batch, which are seldom more than one.
#[derive(Default)]
struct Patterns<'a> {
    is_whole: bool,
    last: Option<((&'a str, &'a str), Pattern)>,
}

impl<'a> Patterns<'a> {
    fn get(&mut self, pattern: &'a str, options: Option<&'a str>) -> Result<&mut Pattern> {
        let wanted = (pattern, options.unwrap_or(""));
        if self.last.as_ref().is_some_and(|(known, _)| *known != wanted) {
            self.last = None;
        }
        match &mut self.last {
            Some((_, compiled)) => Ok(compiled),
            empty => {
                let regex = cached(pattern, wanted.1, self.is_whole)?;
                Ok(&mut empty.insert((wanted, Pattern { groups: regex.capture_locations(), regex })).1)
            }
        }
    }
}

/// Each thread keeps its last patterns, whose automata are built as they are used.
fn cached(pattern: &str, options: &str, is_whole: bool) -> Result<Rc<Regex>> {
    const KEPT: usize = 8;
    type Key = (String, String, bool);
    thread_local!(static RECENT: RefCell<Vec<(Key, Rc<Regex>)>> = const { RefCell::new(Vec::new()) });
    let key = (pattern.to_owned(), options.to_owned(), is_whole);
    RECENT.with_borrow_mut(|recent| {
        if let Some((_, regex)) = recent.iter().find(|(known, _)| *known == key) {
            return Ok(Rc::clone(regex));
        }
        let regex = Rc::new(compile(pattern, options, is_whole)?);
        recent.truncate(KEPT - 1);
        recent.insert(0, (key, Rc::clone(&regex)));
        Ok(regex)
    })
}

fn compile(pattern: &str, options: &str, is_whole: bool) -> Result<Regex> {
    let source = if options.contains('l') { regex::escape(pattern) } else { from_re2(pattern) };
    let mut builder = RegexBuilder::new(&if is_whole { format!(r"\A(?:{source})\z") } else { source });
    for option in options.chars() {
        match option {
            'i' | 'c' => _ = builder.case_insensitive(option == 'i'),
            's' | 'm' | 'n' | 'p' => _ = builder.dot_matches_new_line(option == 's'),
            'g' | 'l' | ' ' => {}
            _ => return Err(error!(Value, "a pattern has no option '{option}'; try 'i' or 's'")),
        }
    }
    builder.build().map_err(|cause| {
        let cause = cause.to_string();
        let reason = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        error!(Value, "the pattern {} cannot be used: {reason}", excerpt(pattern))
    })
}

/// Escapes what RE2 and PCRE take literally and the `regex` crate does not.
fn from_re2(pattern: &str) -> String {
    let is_count = |rest: &str| {
        rest.split_once('}').is_some_and(|(count, _)| {
            count.starts_with(|it: char| it.is_ascii_digit())
                && count.bytes().all(|it| it.is_ascii_digit() || it == b',')
        })
    };
    let (mut out, mut rest, mut class_start) = (String::new(), pattern, None);
    while let Some(sign) = rest.chars().next() {
        let after = &rest[sign.len_utf8()..];
        let through = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
        let mut taken = sign.len_utf8();
        match (sign, after.chars().next(), class_start) {
            ('\\', Some('Q'), _) => {
                taken = through("\\E");
                out.push_str(&regex::escape(rest[2..taken].trim_end_matches("\\E")));
                rest = &rest[taken..];
                continue;
            }
            ('\\', Some('<' | '>'), _) => {
                rest = after;
                continue;
            }
            ('\\', Some('p' | 'P' | 'x'), _) if after[1..].starts_with('{') => taken = through("}"),
            ('\\', Some(next), _) => taken += next.len_utf8(),
            ('[', Some(':'), Some(_)) if rest.contains(":]") => taken = through(":]"),
            ('[', next, None) => class_start = Some(out.len() + 1 + usize::from(next == Some('^'))),
            (']', _, Some(start)) if out.len() > start => class_start = None,
            ('[' | '&' | '~', _, Some(_)) => out.push('\\'),
            ('{', _, None) if !is_count(after) => out.push('\\'),
            _ => {}
        }
        out.push_str(&rest[..taken]);
        rest = &rest[taken..];
    }
    out
}
