//! Functions of text.

use std::collections::HashSet;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::kernels::comparison;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use unicode_segmentation::UnicodeSegmentation;

use super::{lists, scalar};
use crate::arrays::{self, checked_size};
use crate::catalogue::apply;
use crate::coercion::implicit;
use crate::error::{error, excerpt};
use crate::input::{Blob, Bool, Float, Input, Int, Items, List, Nullable, Optional, Row, Text};
use crate::signature::{fallible, kernel, rewrite};
use crate::types::TEXT;
use crate::{Function, Result};

/// The most pairs of characters that a distance between two texts may compare.
const MAX_PAIRS: usize = 100_000_000;

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "The two joined, or null if either is.",
        "'row ' || 7",
        &[
            kernel("||(text, text) -> text", |a| a.print((Text, Text), |(a, b), out| out.extend([a, b]))),
            kernel("||(blob, blob) -> blob", |a| a.map((Blob, Blob), |(a, b)| [a, b].concat())),
            kernel("||(T[], T[]) -> T[]", |a| arrays::masked(&lists::concat(a)?, a.valid([0, 1]).as_ref())),
        ],
    ),
    scalar(
        "Those that are not null, joined.",
        "concat('a', NULL, 1)",
        &[
            kernel("concat(text, text...) -> text", |a| {
                a.print(Row, |row, out| out.extend(present(a, 0, row)))
            }),
            rewrite("concat(T[], T[]...) -> T[]", |args| apply("list_concat", args)),
            rewrite("concat(any, any...) -> text", |args| {
                apply("concat", args.into_iter().map(|arg| implicit(arg, &TEXT)).collect::<Result<Vec<_>>>()?)
            }),
        ],
    ),
    scalar(
        "Those that are not null, with the first argument between them.",
        "concat_ws('-', 'a', NULL, 'b')",
        &[kernel("concat_ws(text, text, text...) -> text", |a| {
            a.print((Text, Row), |(separator, row), out| {
                for (at, text) in present(a, 1, row).enumerate() {
                    out.extend([if at == 0 { "" } else { separator }, text]);
                }
            })
        })],
    ),
    scalar(
        "The number of characters or items.",
        "len('café')",
        &[
            kernel("len(text) -> integer", |a| a.map(Text, |text| length(text) as i64)),
            kernel("len(list) -> integer", |a| a.map(Items, |items| items.len() as i64)),
        ],
    )
    .also(&["length", "char_length", "character_length"]),
    scalar(
        "The number of bytes.",
        "strlen('café')",
        &[
            kernel("strlen(text) -> integer", |a| a.map(Text, |text| text.len() as i64)),
            kernel("strlen(blob) -> integer", |a| a.map(Blob, |bytes| bytes.len() as i64)),
        ],
    )
    .also(&["octet_length"]),
    scalar(
        "The number of bits.",
        "bit_length('é')",
        &[kernel("bit_length(text) -> integer", |a| a.map(Text, |text| 8 * text.len() as i64))],
    ),
    scalar(
        "In capitals.",
        "upper('café')",
        &[kernel("upper(text) -> text", |a| {
            a.print(Text, |text, out| {
                out.push_str(text);
                out.make_ascii_uppercase();
                if !text.is_ascii() {
                    *out = text.chars().map(capital).collect();
                }
            })
        })],
    )
    .also(&["ucase"]),
    scalar(
        "In small letters.",
        "lower('CAFÉ')",
        &[kernel("lower(text) -> text", |a| {
            a.print(Text, |text, out| {
                out.push_str(text);
                out.make_ascii_lowercase();
                if !text.is_ascii() {
                    *out = text.chars().filter_map(|sign| sign.to_lowercase().next()).collect();
                }
            })
        })],
    )
    .also(&["lcase"]),
    scalar(
        "Without spaces, or any of these characters, at either end.",
        "trim('  a b ')",
        &[kernel("trim(text, text?) -> text", |a| {
            a.map((Text, Optional(Text)), |(text, set)| text.trim_matches(trimmed(set)))
        })],
    ),
    scalar(
        "Without them at the start.",
        "ltrim('007', '0')",
        &[kernel("ltrim(text, text?) -> text", |a| {
            a.map((Text, Optional(Text)), |(text, set)| text.trim_start_matches(trimmed(set)))
        })],
    ),
    scalar(
        "Without them at the end.",
        "rtrim('1.500', '0')",
        &[kernel("rtrim(text, text?) -> text", |a| {
            a.map((Text, Optional(Text)), |(text, set)| text.trim_end_matches(trimmed(set)))
        })],
    ),
    scalar(
        "So many characters from a start, which counts from 1, or from -1 at the end.",
        "substring('chunkmill', 6, 3)",
        &[kernel("substring(text, integer, integer?) -> text", |a| {
            a.map((Text, Int, Optional(Int)), |(text, start, count)| {
                let (from, to) = span(|| length(text), start, count);
                characters(text, from, to)
            })
        })],
    )
    .also(&["substr"]),
    scalar(
        "The first characters, or all but the last if the count is negative.",
        "left('chunkmill', 5)",
        &[kernel("left(text, integer) -> text", |a| {
            a.map((Text, Int), |(text, count)| {
                characters(text, 0, if count < 0 { length(text) as i64 + count } else { count })
            })
        })],
    ),
    scalar(
        "The last characters, or all but the first if the count is negative.",
        "right('chunkmill', 4)",
        &[kernel("right(text, integer) -> text", |a| {
            a.map((Text, Int), |(text, count)| {
                characters(
                    text,
                    if count < 0 { count.saturating_neg() } else { length(text) as i64 - count },
                    i64::MAX,
                )
            })
        })],
    ),
    scalar(
        "The number of characters as a reader sees them.",
        "length_grapheme('🇫🇷')",
        &[kernel("length_grapheme(text) -> integer", |a| {
            a.map(Text, |text| text.graphemes(true).count() as i64)
        })],
    ),
    scalar(
        "`substring`, by characters as a reader sees them.",
        "substring_grapheme('a🇫🇷b', 2, 1)",
        &[kernel("substring_grapheme(text, integer, integer?) -> text", |a| {
            a.map((Text, Int, Optional(Int)), |(text, start, count)| {
                graphemes(text, |length| span(|| length as usize, start, count))
            })
        })],
    ),
    scalar(
        "`left`, by characters as a reader sees them.",
        "left_grapheme('🇫🇷b', 1)",
        &[kernel("left_grapheme(text, integer) -> text", |a| {
            a.map((Text, Int), |(text, count)| {
                graphemes(text, |length| (0, if count < 0 { length + count } else { count }))
            })
        })],
    ),
    scalar(
        "`right`, by characters as a reader sees them.",
        "right_grapheme('a🇫🇷', 1)",
        &[kernel("right_grapheme(text, integer) -> text", |a| {
            a.map((Text, Int), |(text, count)| {
                graphemes(text, |length| {
                    (if count < 0 { count.saturating_neg() } else { length - count }, length)
                })
            })
        })],
    ),
    scalar(
        "The second text in place of as many characters, or so many, from a start.",
        "overlay('abcdef' PLACING 'XY' FROM 2 FOR 3)",
        &[kernel("overlay(text, text, integer, integer?) -> text", |a| {
            a.print((Text, Text, Int, Optional(Int)), |(text, new, start, count), out| {
                let start = start.saturating_sub(1);
                let end =
                    start.saturating_add(count.filter(|count| *count >= 0).unwrap_or(length(new) as i64));
                out.extend([characters(text, 0, start), new, characters(text, end, i64::MAX)]);
            })
        })],
    ),
    scalar(
        "Padded at the start, or cut, to a length.",
        "lpad(7, 3, '0')",
        &[fallible("lpad(text, integer, text?) -> text", |a| pad(a, "lpad"))],
    ),
    scalar(
        "Padded at the end, or cut, to a length.",
        "rpad('ab', 5, '.')",
        &[fallible("rpad(text, integer, text?) -> text", |a| pad(a, "rpad"))],
    ),
    scalar(
        "So many copies, joined.",
        "repeat('ab', 3)",
        &[
            fallible("repeat(text, integer) -> text", |a| {
                a.try_map((Text, Int), |(text, count)| Ok(text.repeat(copies(text.len(), count)?)))
            }),
            fallible("repeat(blob, integer) -> blob", |a| {
                a.try_map((Blob, Int), |(bytes, count)| Ok(bytes.repeat(copies(bytes.len(), count)?)))
            }),
            fallible("repeat(list, integer) -> list", |a| {
                a.pick_lists(&arrays::items(a.stored(0)), (Items, Int), |(items, count), out| {
                    out.extend(std::iter::repeat_n(items.clone(), copies(items.len(), count)?).flatten());
                    Ok(())
                })
            }),
        ],
    ),
    scalar(
        "With the third text in place of each second.",
        "replace('a-b-c', '-', '+')",
        &[kernel("replace(text, text, text) -> text", |a| {
            a.try_print((Text, Text, Text), |(text, old, new), out| {
                if old.is_empty() {
                    out.push_str(text);
                    return Ok(());
                }
                text.split(old).enumerate().try_for_each(|(at, part)| {
                    out.extend([if at == 0 { "" } else { new }, part]);
                    checked_size("replace", out.len() as i128 - text.len() as i128).map(drop)
                })
            })
        })],
    ),
    scalar(
        "With each character of the second text replaced by the one in its place in the third, or else dropped.",
        "translate('12.5 kg', '. ', ',')",
        &[kernel("translate(text, text, text) -> text", |a| {
            a.print((Text, Text, Text), |(text, old, new), out| {
                let translated =
                    |sign| old.chars().position(|it| it == sign).map_or(Some(sign), |at| new.chars().nth(at));
                out.extend(text.chars().filter_map(translated));
            })
        })],
    ),
    scalar(
        "Backwards.",
        "reverse('abc')",
        &[kernel("reverse(text) -> text", |a| {
            a.print(Text, |text, out| match text.is_ascii() {
                true => out.extend(text.chars().rev()),
                false => out.extend(text.graphemes(true).rev()),
            })
        })],
    ),
    scalar(
        "Whether text has this part, a list this item, or a map this key.",
        "contains('chunkmill', 'km')",
        &[
            kernel("contains(text, text) -> boolean", |a| {
                matching(comparison::contains(&a.operands[0], &a.operands[1])?)
            }),
            rewrite("contains(T[], T) -> boolean", |args| apply("list_contains", args)),
            rewrite("contains(map, any) -> boolean", |args| apply("map_contains", args)),
        ],
    ),
    scalar(
        "Whether it starts with this.",
        "starts_with('chunkmill', 'chunk')",
        &[kernel("starts_with(text, text) -> boolean", |a| {
            matching(comparison::starts_with(&a.operands[0], &a.operands[1])?)
        })],
    )
    .also(&["prefix", "^@"]),
    scalar(
        "Whether it ends with this.",
        "ends_with('chunkmill', 'mill')",
        &[kernel("ends_with(text, text) -> boolean", |a| {
            matching(comparison::ends_with(&a.operands[0], &a.operands[1])?)
        })],
    )
    .also(&["suffix"]),
    scalar(
        "Where the second text first is, from 1, or else 0.",
        "strpos('chunkmill', 'mill')",
        &[kernel("strpos(text, text) -> integer", |a| {
            a.map((Text, Text), |(text, part)| text.find(part).map_or(0, |at| length(&text[..at]) as i64 + 1))
        })],
    )
    .also(&["instr", "position"]),
    scalar(
        "The parts between separators.",
        "string_split('a,b,c', ',')",
        &[kernel("string_split(text, text) -> text[]", |a| {
            a.map((Text, Nullable(Text)), |(text, separator)| {
                List(
                    separator
                        .map(|it| split(text, it))
                        .into_iter()
                        .flatten()
                        .chain(separator.is_none().then_some(text)),
                )
            })
        })],
    )
    .also(&["split", "str_split", "string_to_array"]),
    scalar(
        "One of the parts between separators, from 1 or -1, or else empty text.",
        "split_part('a,b,c', ',', 2)",
        &[kernel("split_part(text, text, integer) -> text", |a| {
            a.map((Text, Text, Int), |(text, separator, place)| {
                let at = if place < 0 { split(text, separator).count() as i64 + place } else { place - 1 };
                usize::try_from(at).ok().and_then(|at| split(text, separator).nth(at)).unwrap_or("")
            })
        })],
    ),
    scalar(
        "The code point of the first character, or 0.",
        "ascii('A')",
        &[kernel("ascii(text) -> integer", |a| {
            a.map(Text, |text| text.chars().next().map_or(0, |sign| sign as i64))
        })],
    ),
    scalar(
        "The code point of the first character, or -1.",
        "unicode('é')",
        &[kernel("unicode(text) -> integer", |a| {
            a.map(Text, |text| text.chars().next().map_or(-1, |sign| sign as i64))
        })],
    )
    .also(&["ord"]),
    scalar(
        "The character with this code point.",
        "chr(233)",
        &[fallible("chr(integer) -> text", |a| {
            a.try_map(Int, |code| {
                let sign = u32::try_from(code).ok().and_then(char::from_u32);
                sign.map(String::from).ok_or_else(|| error!(Value, "no character has the code {code}"))
            })
        })],
    ),
    scalar(
        "Without accents.",
        "strip_accents('crème brûlée')",
        &[kernel("strip_accents(text) -> text", |a| {
            a.print(Text, |text, out| out.extend(text.nfd().filter(|&sign| !is_combining_mark(sign)).nfc()))
        })],
    ),
    scalar(
        "In Unicode's composed form, NFC.",
        "len(nfc_normalize('e' || chr(769)))",
        &[kernel("nfc_normalize(text) -> text", |a| a.print(Text, |text, out| out.extend(text.nfc())))],
    ),
    scalar(
        "The fewest characters to insert, delete or replace to turn one into the other.",
        "levenshtein('kitten', 'sitting')",
        &[kernel("levenshtein(text, text) -> integer", |a| {
            a.try_map((Text, Text), |(a, b)| distance(a, b, strsim::levenshtein).map(|count| count as i64))
        })],
    )
    .also(&["editdist3"]),
    scalar(
        "Like `levenshtein`, but swapping two neighbours counts as one.",
        "damerau_levenshtein('ab', 'ba')",
        &[kernel("damerau_levenshtein(text, text) -> integer", |a| {
            a.try_map((Text, Text), |(a, b)| {
                distance(a, b, strsim::damerau_levenshtein).map(|count| count as i64)
            })
        })],
    ),
    scalar(
        "In how many places two texts of one length differ.",
        "hamming('duck', 'luck')",
        &[fallible("hamming(text, text) -> integer", |a| {
            a.try_map((Text, Text), |(a, b)| match strsim::hamming(a, b) {
                Ok(count) => Ok(count as i64),
                Err(_) => Err(error!(
                    Value,
                    "hamming takes texts of one length, unlike {} and {}",
                    excerpt(a),
                    excerpt(b)
                )),
            })
        })],
    )
    .also(&["mismatches"]),
    scalar(
        "The share of their distinct characters that both have.",
        "jaccard('duck', 'luck')",
        &[kernel("jaccard(text, text) -> float", |a| {
            a.map((Text, Text), |(a, b)| {
                let (a, b): (HashSet<char>, HashSet<char>) = (a.chars().collect(), b.chars().collect());
                a.intersection(&b).count() as f64 / a.union(&b).count().max(1) as f64
            })
        })],
    ),
    scalar(
        "Jaro's similarity, from 0 to 1, or 0 if it is below the third argument.",
        "jaro_similarity('duck', 'dock')",
        &[kernel("jaro_similarity(text, text, float?) -> float", |a| similarity(a, strsim::jaro))],
    ),
    scalar(
        "Like `jaro_similarity`, but a common start counts for more.",
        "jaro_winkler_similarity('duck', 'dock')",
        &[kernel("jaro_winkler_similarity(text, text, float?) -> float", |a| {
            similarity(a, strsim::jaro_winkler)
        })],
    ),
    scalar(
        "The last part of a path, without its extension if that is asked for.",
        "parse_filename('logs/app.csv', true)",
        &[kernel("parse_filename(text, boolean?) -> text", |a| {
            a.map((Text, Optional(Nullable(Bool))), |(path, drops_extension)| {
                let name = path.rsplit(SLASHES).next().unwrap_or(path);
                name.rsplit_once('.')
                    .filter(|_| drops_extension == Some(Some(true)))
                    .map_or(name, |(stem, _)| stem)
            })
        })],
    ),
    scalar(
        "All but the last part of a path.",
        "parse_dirpath('logs/2024/app.csv')",
        &[kernel("parse_dirpath(text) -> text", |a| {
            a.map(Text, |path| {
                path.rsplit_once(SLASHES)
                    .map_or("", |(folder, _)| if path.len() == 1 { path } else { folder })
            })
        })],
    ),
    scalar(
        "The first folder of a path.",
        "parse_dirname('logs/2024/app.csv')",
        &[kernel("parse_dirname(text) -> text", |a| {
            a.map(Text, |path| path.find(SLASHES).map_or("", |at| &path[..at.max(1)]))
        })],
    ),
    scalar(
        "The parts of a path.",
        "parse_path('/logs/app.csv')",
        &[kernel("parse_path(text) -> text[]", |a| {
            a.map(Text, |path| {
                let root = path.starts_with(SLASHES).then(|| &path[..1]);
                List(root.into_iter().chain(path.split(SLASHES).filter(|part| !part.is_empty())))
            })
        })],
    ),
];

const SLASHES: [char; 2] = ['/', '\\'];

fn matching(matches: impl Array + 'static) -> Result<ArrayRef> {
    Ok(std::sync::Arc::new(matches))
}

/// The texts in one row of the operands from `first` on, but for the nulls.
fn present<'a>(a: &'a Input, first: usize, row: usize) -> impl Iterator<Item = &'a str> {
    a.operands[first..].iter().filter_map(move |operand| {
        let (texts, at) = (operand.array.as_string_view(), operand.at(row));
        texts.is_valid(at).then(|| texts.value(at))
    })
}

#[inline]
pub(super) fn length(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().count() }
}

/// One character for one, as in DuckDB, so that text keeps its length.
fn capital(sign: char) -> char {
    let mut capitals = sign.to_uppercase();
    match (capitals.next(), capitals.next()) {
        _ if sign == 'ß' => 'ẞ',
        (Some(capital), None) => capital,
        _ => sign,
    }
}

/// By default, Unicode's spaces, which tabs and line breaks are not.
fn trimmed(set: Option<&str>) -> impl Fn(char) -> bool {
    move |sign| match set {
        Some(set) => set.contains(sign),
        None => sign.is_whitespace() && !sign.is_control() && !matches!(sign, '\u{2028}' | '\u{2029}'),
    }
}

/// Where a substring starts and ends, from 0. A negative count reaches back.
fn span(length: impl Fn() -> usize, start: i64, count: Option<i64>) -> (i64, i64) {
    let first = if start < 0 { length() as i64 + start } else { start - 1 };
    let other = count.map_or(i64::MAX, |count| first.saturating_add(count));
    (first.min(other), first.max(other))
}

/// Those from `from` up to `to`, counted from 0, as far as there are any.
#[inline]
pub(super) fn characters(text: &str, from: i64, to: i64) -> &str {
    let (from, to) = (from.max(0) as usize, to.max(0) as usize);
    let offset = |text: &str, characters: usize| match text.get(..characters) {
        Some(plain) if plain.is_ascii() => characters,
        _ if characters >= text.len() => text.len(),
        _ => text.char_indices().nth(characters).map_or(text.len(), |(offset, _)| offset),
    };
    let rest = &text[offset(text, from)..];
    &rest[..offset(rest, to.saturating_sub(from))]
}

fn graphemes(text: &str, span: impl Fn(i64) -> (i64, i64)) -> String {
    let (from, to) = span(text.graphemes(true).count() as i64);
    text.graphemes(true).take(to.max(0) as usize).skip(from.max(0) as usize).collect()
}

/// With no separator, each character is a part.
fn split<'a>(text: &'a str, separator: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(separator).filter(|part| !separator.is_empty() || !part.is_empty())
}

fn copies(size: usize, count: i64) -> Result<usize> {
    Ok(checked_size("repeat", size as i128 * i128::from(count))? / size.max(1))
}

fn pad(a: &Input, name: &str) -> Result<ArrayRef> {
    a.try_print((Text, Int, Optional(Text)), |(text, wanted, padding), out| {
        let missing = checked_size(name, wanted.into())?.saturating_sub(length(text));
        if missing > 0 && padding == Some("") {
            return Err(error!(Value, "{name} cannot pad with empty text"));
        }
        out.extend(padding.unwrap_or(" ").chars().cycle().take(missing));
        out.insert_str(if name == "lpad" { out.len() } else { 0 }, characters(text, 0, wanted));
        Ok(())
    })
}

fn distance<T>(a: &str, b: &str, measure: fn(&str, &str) -> T) -> Result<T> {
    if a.len().saturating_mul(b.len()) > MAX_PAIRS {
        return Err(error!(
            Limit,
            "texts of {} and {} bytes are too long to measure; take their left(...)",
            a.len(),
            b.len()
        ));
    }
    Ok(measure(a, b))
}

fn similarity(a: &Input, measure: fn(&str, &str) -> f64) -> Result<ArrayRef> {
    a.try_map((Text, Text, Optional(Float)), |(a, b, least)| {
        let score = distance(a, b, measure)?;
        Ok(if a.is_empty() || least.is_some_and(|least| score < least) { 0.0 } else { score })
    })
}
