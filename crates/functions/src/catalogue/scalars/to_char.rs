//! `to_char`, with PostgreSQL's patterns for dates.

use super::{exactly, scalar};
use crate::catalogue::apply;
use crate::error::{error, excerpt};
use crate::signature::rewrite;
use crate::{Expr, Function, Result};

/// Each pattern with its code in `strftime`. One that begins another comes after it.
const PATTERNS: &[(&str, &str)] = &[
    ("YYYY", "%Y"),
    ("IYYY", "%G"),
    ("YY", "%y"),
    ("MM", "%m"),
    ("DDD", "%j"),
    ("DD", "%d"),
    ("IW", "%V"),
    ("HH24", "%H"),
    ("HH12", "%I"),
    ("HH", "%I"),
    ("MI", "%M"),
    ("SS", "%S"),
    ("MS", "%g"),
    ("US", "%f"),
];
/// In these, letter case chooses the case of the result.
const NAMES: &[(&str, &str)] =
    &[("FMMonth", "%B"), ("FMDay", "%A"), ("Mon", "%b"), ("Dy", "%a"), ("AM", "%p"), ("PM", "%p")];

pub(super) static FUNCTIONS: &[Function] = &[scalar(
    "The text in a pattern of PostgreSQL's, such as `YYYY-MM-DD HH24:MI:SS`. DuckDB lacks it.",
    "to_char(DATE '2024-02-29', 'Mon YYYY')",
    &[rewrite("to_char(moment, text) -> text", |args| {
        let [moment, pattern] = exactly(args);
        let pattern = pattern.as_text().ok_or_else(|| error!(Type, "to_char takes a constant pattern"))?;
        apply("strftime", [moment, Expr::quoted(format_of(pattern)?)])
    })],
)];

fn format_of(pattern: &str) -> Result<String> {
    let (mut format, mut rest) = (String::new(), pattern);
    while let Some(first) = rest.chars().next() {
        let number = PATTERNS
            .iter()
            .find(|(it, _)| rest.get(..it.len()).is_some_and(|start| start.eq_ignore_ascii_case(it)));
        let name = NAMES.iter().find(|(it, _)| rest.starts_with(it) && !rest.starts_with("Month"));
        let taken = match (number.or(name), rest.strip_prefix('"').and_then(|quoted| quoted.split_once('"')))
        {
            (Some((known, code)), _) if !rest.starts_with("SSSS") => {
                format.push_str(code);
                known.len()
            }
            (_, Some((quoted, _))) => {
                format.push_str(&quoted.replace('%', "%%"));
                quoted.len() + 2
            }
            _ if first.is_alphabetic() || first == '%' => {
                return Err(error!(
                    Value,
                    "to_char does not know the pattern at {}; strftime has more",
                    excerpt(rest)
                ));
            }
            _ => {
                format.push(first);
                first.len_utf8()
            }
        };
        rest = &rest[taken..];
    }
    Ok(format)
}
