//! `read_csv`, `read_parquet` and their kin, with DuckDB's names for their options.

use chunkmill_scan::{Format, ValueType};
use chunkmill_source::Request;
use datafusion::sql::sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, UnaryOperator, Value};

use super::spelling::nearest;
use crate::error::suggest;
use crate::{Error, Result};

const OPTIONS: &[&str] = &[
    "all_varchar",
    "auto_detect",
    "column_names",
    "column_types",
    "columns",
    "compression",
    "dateformat",
    "delim",
    "delimiter",
    "dtypes",
    "encoding",
    "escape",
    "filename",
    "format",
    "header",
    "hive_partitioning",
    "max_line_size",
    "maximum_object_size",
    "names",
    "nullstr",
    "quote",
    "sample_size",
    "sep",
    "sheet",
    "skip",
    "timestampformat",
    "types",
    "union_by_name",
];

/// The format that a table function reads, if it is one of ours.
pub(super) fn format_of(function: &str) -> Option<Format> {
    match function.strip_suffix("_auto").unwrap_or(function) {
        "read_csv" => Some(Format::Delimited),
        "read_json" | "read_ndjson" => Some(Format::Json),
        "read_parquet" | "parquet_scan" => Some(Format::Parquet),
        "read_arrow" | "read_ipc" | "read_feather" => Some(Format::Arrow),
        "read_xlsx" | "read_excel" => Some(Format::Excel),
        "read_lines" => Some(Format::Lines),
        _ => None,
    }
}

pub(super) fn apply(function: &str, arguments: &[FunctionArg], request: &mut Request) -> Result<()> {
    let form = || {
        Error::Query(format!(
            "{function} takes a path or a list of paths, and then options such as name => value"
        ))
    };
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(paths)), options @ ..] = arguments else {
        return Err(form());
    };
    request.paths = texts(paths).filter(|paths| !paths.is_empty()).ok_or_else(form)?;
    for option in options {
        let (name, value) = match option {
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. }
            | FunctionArg::ExprNamed {
                name: Expr::Identifier(name),
                arg: FunctionArgExpr::Expr(value),
                ..
            } => (name.value.to_lowercase(), value),
            _ => return Err(form()),
        };
        if !OPTIONS.contains(&name.as_str()) {
            let advice = match name.as_str() {
                "ignore_errors" | "store_rejects" | "null_padding" => {
                    "; pass --rejects FILE to go on past bad rows".into()
                }
                _ => suggest(&nearest(&name, OPTIONS.iter().copied())),
            };
            return Err(Error::Query(format!("{function} has no option {name}{advice}")));
        }
        set(request, &name, value)?
            .ok_or_else(|| Error::Query(format!("{function} cannot take {name} => {value}")))?;
    }
    Ok(())
}

/// `None` if the value does not suit the option.
fn set(request: &mut Request, name: &str, value: &Expr) -> Result<Option<()>> {
    let options = &mut request.options;
    let is_one_of =
        |choices: &[&str]| text(value).filter(|it| choices.contains(&it.to_lowercase().as_str())).map(drop);
    Ok(match name {
        "delim" | "sep" | "delimiter" => match text(value).as_deref().map(str::as_bytes) {
            Some(b"\\t") => Some(b'\t'),
            Some(&[byte]) => Some(byte),
            _ => None,
        }
        .map(|byte| options.delimiter = Some(byte)),
        "header" => flag(value).map(|header| options.header = Some(header)),
        "skip" => count(value).map(|lines| options.skip = Some(lines)),
        "quote" => is_one_of(&["\"", ""]).map(|()| options.quoting = text(value).map(|it| !it.is_empty())),
        "escape" => is_one_of(&["\"", "", "\\", "backslash"])
            .map(|()| options.backslash_escapes = is_one_of(&["\\", "backslash"]).is_some()),
        "encoding" => text(value).map(|label| options.encoding = Some(label)),
        "nullstr" => texts(value).map(|nulls| options.nulls = nulls),
        "names" | "column_names" => texts(value).map(|names| options.names = names),
        "dateformat" | "timestampformat" => {
            texts(value).map(|formats| drop(options.date_formats.splice(0..0, formats)))
        }
        "all_varchar" => flag(value).map(|all_text| options.all_text = all_text),
        "max_line_size" | "maximum_object_size" => count(value).map(|bytes| options.max_record_bytes = bytes),
        // Any other size changes nothing, since the scan checks the guess.
        "sample_size" => match value {
            Expr::UnaryOp { op: UnaryOperator::Minus, .. } => Some(true),
            other => count(other).map(|_| false),
        }
        .map(|all| options.sample_all |= all),
        "filename" => flag(value).map(|shown| request.shows_filename = shown),
        "hive_partitioning" => {
            flag(value).map(|read| (request.reads_folders, options.trusts_folders) = (read, read))
        }
        "sheet" => text(value).or(count(value).map(|it| it.to_string())).map(|it| options.sheet = Some(it)),
        "types" | "dtypes" | "column_types" | "columns" => {
            let Some(types) = types(value)? else { return Ok(None) };
            if name == "columns" {
                options.names = types.iter().map(|(column, _)| column.clone()).collect();
            }
            options.types.retain(|(known, _)| !types.iter().any(|(column, _)| column == known));
            options.types.extend(types);
            Some(())
        }
        // These are always done.
        "auto_detect" | "union_by_name" => {
            flag(value).filter(|&wanted| wanted || name == "auto_detect").map(drop)
        }
        "compression" => is_one_of(&[
            "auto",
            "auto_detect",
            "none",
            "uncompressed",
            "gzip",
            "zstd",
            "bzip2",
            "xz",
            "lz4",
            "zip",
        ]),
        _ => is_one_of(&["auto", "array", "newline_delimited", "unstructured"]),
    })
}

fn text(value: &Expr) -> Option<String> {
    match value {
        Expr::Value(value) => value.value.clone().into_string(),
        Expr::Identifier(word) => Some(word.value.clone()),
        _ => None,
    }
}

fn texts(value: &Expr) -> Option<Vec<String>> {
    match value {
        Expr::Array(list) => list.elem.iter().map(text).collect(),
        other => text(other).map(|text| vec![text]),
    }
}

fn count(value: &Expr) -> Option<usize> {
    let Expr::Value(value) = value else { return None };
    let Value::Number(digits, _) = &value.value else { return None };
    digits.replace('_', "").parse().ok()
}

fn flag(value: &Expr) -> Option<bool> {
    match value.to_string().trim_matches('\'').to_lowercase().as_str() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

fn types(value: &Expr) -> Result<Option<Vec<(String, ValueType)>>> {
    let Expr::Dictionary(fields) = value else { return Ok(None) };
    let named: Option<Vec<_>> =
        fields.iter().map(|field| Some((&field.key.value, text(&field.value)?))).collect();
    let parse = |(column, kind): (&String, String)| Ok((column.clone(), kind.parse::<ValueType>()?));
    named.map(|named| named.into_iter().map(parse).collect()).transpose()
}
