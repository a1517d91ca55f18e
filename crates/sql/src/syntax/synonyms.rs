//! DuckDB's functions that are another function under another name, or a short expression.

use datafusion::common::Result;
use datafusion::sql::sqlparser::ast::{Expr, Value};
use datafusion::sql::sqlparser::parser::Parser;

use super::dialect::Chunkmill;
use super::{finish, step, syntax_error};
use crate::walk::rewrite_expressions;

const NAMES: &[(&str, &str)] = &[
    ("approx_count_distinct", "approx_distinct"),
    ("argmax", "arg_max"),
    ("argmin", "arg_min"),
    ("ceiling", "ceil"),
    ("countif", "count_if"),
    ("datediff", "date_diff"),
    ("dayofmonth", "day"),
    ("first", "first_value"),
    ("group_concat", "string_agg"),
    ("json_extract_path", "json_extract"),
    ("json_extract_path_text", "json_extract_string"),
    ("last", "last_value"),
    ("lcase", "lower"),
    ("length", "len"),
    ("list", "array_agg"),
    ("list_contains", "array_has"),
    ("list_value", "make_array"),
    ("max_by", "arg_max"),
    ("min_by", "arg_min"),
    ("percentile_disc", "quantile_disc"),
    ("prefix", "starts_with"),
    ("quantile", "quantile_disc"),
    ("regexp_matches", "regexp_like"),
    ("sign", "signum"),
    ("split", "string_split"),
    ("str_split", "string_split"),
    ("string_split_regex", "regexp_split_to_array"),
    ("string_to_array", "string_split"),
    ("strlen", "octet_length"),
    ("struct_extract", "get_field"),
    ("suffix", "ends_with"),
    ("ucase", "upper"),
    ("variance", "var_samp"),
    ("weekday", "dayofweek"),
    ("weekofyear", "week"),
];

/// A name, its number of arguments and its meaning. Each argument appears once, so nesting cannot multiply it.
const EXPRESSIONS: &[(&str, usize, &str)] = &[
    ("date", 1, "CAST($1 AS DATE)"),
    ("date_add", 2, "($1 + $2)"),
    ("isfinite", 1, "(abs(CAST($1 AS DOUBLE)) < CAST('inf' AS DOUBLE))"),
    ("isinf", 1, "(abs(CAST($1 AS DOUBLE)) = CAST('inf' AS DOUBLE))"),
    ("isodow", 1, "((dayofweek($1) + 6) % 7 + 1)"),
    ("json_array_length", 2, "json_array_length(json_extract($1, $2))"),
    ("json_keys", 2, "json_keys(json_extract($1, $2))"),
    ("json_type", 2, "json_type(json_extract($1, $2))"),
    ("list_distinct", 1, "array_distinct(array_compact($1))"),
    ("list_sort", 1, "array_sort($1, 'ASC', 'NULLS LAST')"),
    ("list_sort", 2, "array_sort($1, $2, 'NULLS LAST')"),
    ("mod", 2, "($1 % $2)"),
    ("parse_filename", 1, "regexp_extract($1, '[^/]*$')"),
    ("regexp_full_match", 2, "regexp_like($1, '^(?:' || $2 || ')$')"),
    ("to_days", 1, "INTERVAL ($1) DAY"),
    ("to_hours", 1, "INTERVAL ($1) HOUR"),
    ("to_minutes", 1, "INTERVAL ($1) MINUTE"),
    ("to_months", 1, "INTERVAL ($1) MONTH"),
    ("to_seconds", 1, "INTERVAL ($1) SECOND"),
    ("yearweek", 1, "CAST(strftime($1, '%G%V') AS BIGINT)"),
];

/// The name under which a function is registered, if it is another.
pub(super) fn registered_name(name: &str) -> Option<&'static str> {
    NAMES.iter().find(|(theirs, _)| *theirs == name).map(|(_, ours)| *ours)
}

pub(super) fn is_expression(name: &str) -> bool {
    EXPRESSIONS.iter().any(|(known, ..)| *known == name)
}

/// The expression that a call stands for, if any.
pub(super) fn expression(name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    let known = EXPRESSIONS.iter().find(|(known, count, _)| *known == name && *count == arguments.len());
    known.map(|(.., template)| fill(template, arguments)).transpose()
}

/// Parses one of our own templates, and puts `arguments` in the places of `$1`, `$2` and so on.
pub(super) fn fill(template: &str, arguments: &[Expr]) -> Result<Expr> {
    let dialect = Chunkmill::for_tokens(template.len());
    let parsed = Parser::new(&dialect).try_with_sql(template).and_then(|mut parser| parser.parse_expr());
    let mut filled = parsed.map_err(syntax_error)?;
    finish(rewrite_expressions(&mut filled, |part| {
        if let Expr::Value(literal) = part
            && let Value::Placeholder(place) = &literal.value
            && let Some((_, argument)) =
                (1..).zip(arguments).find(|(number, _)| place[1..].parse() == Ok(*number))
        {
            *part = argument.clone();
        }
        step(Ok(()))
    }))?;
    Ok(filled)
}
