//! `LIKE` and `GLOB`.

use datafusion::arrow::array::StringArray;
use datafusion::arrow::compute::kernels::comparison;
use datafusion::arrow::datatypes::DataType;
use memchr::memmem::Finder;

use super::{exactly, scalar};
use crate::catalogue::apply;
use crate::coercion::implicit;
use crate::error::{error, excerpt};
use crate::input::{Optional, Text};
use crate::signature::rewrite;
use crate::types::{TEXT, sql_name};
use crate::{Expr, Function, Kernel, Kind, Result};

/// `LIKE` as a function, with its escape character last.
macro_rules! like_escape {
    ($name:literal, $help:literal, $ignores_case:literal, $finish:expr) => {
        scalar(
            $help,
            concat!($name, "('5%', '_!%', '!')"),
            &[rewrite(concat!($name, "(text, text, text) -> boolean"), |args| {
                let [text, pattern, escape] = exactly(args);
                like(text, pattern, Some(escape), $ignores_case).map($finish)
            })],
        )
    };
}

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "Whether all of the text matches a pattern with `*`, `?` and `[a-z]`.",
        "glob('app.csv', '*.[ct]sv')",
        &[rewrite("glob(text, text) -> boolean", |args| {
            let [text, pattern] = exactly(args);
            apply(
                "regexp_full_match",
                [text, Expr::call(&GLOB_PATTERN, vec![pattern], TEXT), Expr::quoted("s")],
            )
        })],
    ),
    like_escape!("like_escape", "`text LIKE pattern ESCAPE escape`.", false, |test| test),
    like_escape!("ilike_escape", "The same with `ILIKE`.", true, |test| test),
    like_escape!("not_like_escape", "The same with `NOT LIKE`.", false, Expr::negated),
    like_escape!("not_ilike_escape", "The same with `NOT ILIKE`.", true, Expr::negated),
];

pub(super) static KERNELS: &[&Kernel] = &[&LIKE_PATTERN, &LIKE_WORDS, &GLOB_PATTERN];

/// `LIKE` with a constant pattern whose only special sign is `%`, and which starts with one.
static LIKE_WORDS: Kernel = Kernel::new("like_words", |a| {
    let (words, suffix) = a.constant_text(1).and_then(|it| it.rsplit_once('%')).unwrap_or_default();
    let words: Vec<Finder> = words.split('%').filter(|word| !word.is_empty()).map(Finder::new).collect();
    a.map(Text, |text| {
        let after = |rest: &'_ [u8], word: &Finder| word.find(rest).map(|at| at + word.needle().len());
        let text = if suffix.is_empty() { Some(text) } else { text.strip_suffix(suffix) };
        text.is_some_and(|text| {
            words.iter().try_fold(0, |at, word| Some(at + after(&text.as_bytes()[at..], word)?)).is_some()
        })
    })
});

/// The pattern in which a backslash escapes, as Arrow takes it.
static LIKE_PATTERN: Kernel = Kernel::new("like_pattern", |a| {
    a.try_print((Text, Optional(Text)), |(pattern, escape), out| {
        let mut escapes = escape.unwrap_or_default().chars();
        let (escape, None) = (escapes.next(), escapes.next()) else {
            return Err(error!(Value, "ESCAPE takes one character"));
        };
        let mut signs = pattern.chars();
        while let Some(mut sign) = signs.next() {
            let is_escaped = Some(sign) == escape;
            if is_escaped {
                sign = signs
                    .next()
                    .ok_or_else(|| error!(Value, "the pattern {} ends with its escape", excerpt(pattern)))?;
            }
            out.extend(
                (sign == '\\' || is_escaped && matches!(sign, '%' | '_'))
                    .then_some('\\')
                    .into_iter()
                    .chain([sign]),
            );
        }
        Ok(())
    })
});

/// The regular expression that means the same.
static GLOB_PATTERN: Kernel = Kernel::new("glob_pattern", |a| {
    a.print(Text, |pattern, out| {
        const NOTHING: &str = r"\b\B";
        let literal = |sign: char| format!("\\x{{{:x}}}", u32::from(sign));
        let mut signs = pattern.chars();
        while let Some(sign) = signs.next() {
            match sign {
                '*' => out.push_str(".*"),
                '?' => out.push('.'),
                '\\' => out.push_str(&signs.next().map_or(NOTHING.to_owned(), literal)),
                '[' => {
                    let (open, rest) =
                        signs.as_str().strip_prefix('!').map_or(("[", signs.as_str()), |rest| ("[^", rest));
                    let Some((end, _)) = rest.char_indices().skip(1).find(|(_, sign)| *sign == ']') else {
                        return out.push_str(NOTHING);
                    };
                    let member = |(at, sign)| {
                        if sign == '-' && at > 0 && at + 1 < end { "-".to_owned() } else { literal(sign) }
                    };
                    out.extend([open, &rest[..end].char_indices().map(member).collect::<String>(), "]"]);
                    signs = rest[end + 1..].chars();
                }
                _ => out.push_str(&literal(sign)),
            }
        }
    })
});

/// `text LIKE pattern ESCAPE escape`, or `ILIKE`. A number is matched as its file spells it.
pub fn like(text: Expr, pattern: Expr, escape: Option<Expr>, ignores_case: bool) -> Result<Expr> {
    let as_text = |value: Expr| match &value.data_type {
        nested if nested.is_nested() => {
            Err(error!(Type, "LIKE takes text, but was given {}", sql_name(nested)))
        }
        _ => implicit(value, &TEXT),
    };
    let pattern = [pattern].into_iter().chain(escape).map(as_text).collect::<Result<_>>()?;
    let args = vec![as_text(text)?, Expr::call(&LIKE_PATTERN, pattern, TEXT)];
    if let (Some(text), Some(pattern)) = (args[0].as_text(), args[1].as_text()) {
        let test = if ignores_case { comparison::ilike } else { comparison::like };
        let matches = test(&StringArray::new_scalar(text), &StringArray::new_scalar(pattern))?;
        return Ok(Expr::literal(matches.value(0)));
    }
    // Arrow would search for several words with a regular expression, which takes three times as long.
    let has_words = |pattern: &str| {
        pattern.starts_with('%') && pattern.trim_matches('%').contains('%') && !pattern.contains(['_', '\\'])
    };
    if !ignores_case && args[1].as_text().is_some_and(has_words) {
        return Ok(Expr::call(&LIKE_WORDS, args, DataType::Boolean));
    }
    Ok(Expr::new(Kind::Like { ignores_case }, args, DataType::Boolean))
}
