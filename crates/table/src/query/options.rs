//! `read_csv`, `read_parquet` and their kin, with DuckDB's names for their options.

use chunkmill_output::nearest;
use chunkmill_scan::{Format, LogFormat, ReadOptions, ValueType};
use chunkmill_source::Request;
use chunkmill_sql::{Cause, ErrorKind, Setting};

use crate::error::suggest;
use crate::{Error, Result};

const OPTIONS: &[&str] = &[
    "all_varchar",
    "auto_detect",
    "column_names",
    "column_types",
    "columns",
    "comment",
    "compression",
    "dateformat",
    "decimal_separator",
    "delim",
    "delimiter",
    "dtypes",
    "encoding",
    "escape",
    "filename",
    "footer",
    "format",
    "header",
    "header_rows",
    "hive_partitioning",
    "max_line_size",
    "maximum_object_size",
    "names",
    "normalize_names",
    "null_padding",
    "nullstr",
    "quote",
    "sample_size",
    "sep",
    "sheet",
    "skip",
    "thousands",
    "timestampformat",
    "types",
    "union_by_name",
];

const LOG_OPTIONS: &[&str] = &[
    "all_varchar",
    "dateformat",
    "encoding",
    "filename",
    "format",
    "hive_partitioning",
    "max_line_size",
    "nullstr",
    "pattern",
    "sample_size",
    "skip",
    "timestampformat",
    "types",
    "until",
];

/// The format that a table function reads, if it is one of ours.
fn format_of(function: &str) -> Option<Format> {
    match function.strip_suffix("_auto").unwrap_or(function) {
        "read_csv" => Some(Format::Delimited),
        "read_json" | "read_ndjson" => Some(Format::Json),
        "read_parquet" | "parquet_scan" => Some(Format::Parquet),
        "read_arrow" | "read_ipc" | "read_feather" => Some(Format::Arrow),
        "read_xlsx" | "read_excel" => Some(Format::Excel),
        "read_lines" | "read_log" => Some(Format::Lines),
        _ => None,
    }
}

/// What a query asks for, on top of the session's options.
pub(super) fn of(asked: &chunkmill_sql::Request, defaults: &ReadOptions) -> Result<Request> {
    let (table, paths, options) = (asked.paths[0].clone(), asked.paths.clone(), defaults.clone());
    let mut request = Request { table, paths, options, reads_folders: true, shows_filename: false };
    let Some(function) = &asked.function else { return Ok(request) };
    let refusal = |kind, message: String| Error::Sql(chunkmill_sql::Error::new(kind, message));
    let unknown = || refusal(ErrorKind::Name, format!("there is no table function {function}"));
    if function != "read_files" {
        request.options.format = Some(format_of(function).ok_or_else(unknown)?);
    }
    let is_log = function == "read_log";
    request.options.log = is_log.then_some(LogFormat::Auto);
    let known = if is_log { LOG_OPTIONS } else { OPTIONS };
    for (name, value) in &asked.options {
        if !known.contains(&name.as_str()) {
            let message =
                format!("{function} has no option {name}{}", suggest(nearest(name, known.iter().copied())));
            return Err(chunkmill_sql::Error::new(ErrorKind::Name, message)
                .because(Cause::UnknownOption(name.clone()))
                .into());
        }
        let unfit = || refusal(ErrorKind::Value, format!("{function} cannot take {name} => {value}"));
        set(&mut request, name, value)?.ok_or_else(unfit)?;
    }
    Ok(request)
}

/// `None` if the value does not suit the option.
fn set(request: &mut Request, name: &str, value: &Setting) -> Result<Option<()>> {
    let options = &mut request.options;
    let is_one_of =
        |choices: &[&str]| text(value).filter(|it| choices.contains(&it.to_lowercase().as_str())).map(drop);
    // One character, or none.
    let sign = || text(value).filter(|it| it.chars().count() < 2).map(|it| it.chars().next());
    Ok(match name {
        "delim" | "sep" | "delimiter" => match text(value).as_deref().map(str::as_bytes) {
            Some(b"\\t") => Some(b'\t'),
            Some(&[byte]) => Some(byte),
            _ => None,
        }
        .map(|byte| options.delimiter = Some(byte)),
        "format" if options.log.is_some() => {
            options.log = Some(match text(value).unwrap_or_default().to_lowercase().as_str() {
                "auto" => LogFormat::Auto,
                "common" => LogFormat::Common,
                "combined" => LogFormat::Combined,
                "syslog" => LogFormat::Syslog,
                "logfmt" => LogFormat::Logfmt,
                _ => {
                    let advice = "the formats are common, combined, syslog and logfmt, and any other needs a pattern => '...'";
                    return Err(Error::query(
                        crate::ErrorKind::Value,
                        format!("no format of logs is called {value}: {advice}"),
                    ));
                }
            });
            Some(())
        }
        "pattern" => text(value).map(|pattern| options.log = Some(LogFormat::Pattern(pattern))),
        "until" => text(value).map(|day| options.log_until = Some(day)),
        "header" => flag(value).map(|header| options.header = Some(header)),
        "skip" => count(value).map(|lines| options.skip = Some(lines)),
        "header_rows" => count(value).map(|rows| options.header_rows = Some(rows)),
        "footer" => count(value).map(|lines| options.footer = Some(lines)),
        "comment" => {
            sign().and_then(|sign| sign.map(u8::try_from).transpose().ok()).map(|byte| options.comment = byte)
        }
        "null_padding" => flag(value).map(|pads| options.null_padding = pads),
        "normalize_names" => flag(value).map(|normalizes| options.normalize_names = normalizes),
        "decimal_separator" => sign().map(|mark| options.decimal_separator = mark),
        "thousands" => sign().map(|sign| options.thousands = sign),
        "quote" => is_one_of(&["\"", "'", ""]).and(sign()).map(|quote| {
            (options.quoting, options.quote) = (Some(quote.is_some()), quote.map(|quote| quote as u8));
        }),
        "escape" => is_one_of(&["\"", "'", "", "\\", "backslash"])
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
        "sample_size" => {
            text(value).and_then(|it| it.parse::<i64>().ok()).map(|rows| options.sample_all |= rows < 0)
        }
        "filename" => flag(value).map(|shown| request.shows_filename = shown),
        "hive_partitioning" => {
            flag(value).map(|read| (request.reads_folders, options.trusts_folders) = (read, read))
        }
        "sheet" => text(value).or(count(value).map(|it| it.to_string())).map(|it| options.sheet = Some(it)),
        "types" | "dtypes" | "column_types" | "columns" => {
            let Some(types) = types(value)? else { return Ok(None) };
            let named = types.iter().map(|(column, _)| column.clone());
            if name == "columns" {
                options.names = named.collect();
                (options.declared, options.only_declared) = (options.names.clone(), true);
            } else if !options.only_declared {
                options.declared.extend(named);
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

pub(super) fn text(value: &Setting) -> Option<String> {
    if let Setting::Value(text) = value { Some(text.clone()) } else { None }
}

pub(super) fn texts(value: &Setting) -> Option<Vec<String>> {
    match value {
        Setting::List(list) => list.iter().map(text).collect(),
        other => text(other).map(|text| vec![text]),
    }
}

fn count(value: &Setting) -> Option<usize> {
    text(value)?.parse().ok()
}

pub(super) fn flag(value: &Setting) -> Option<bool> {
    match text(value)?.to_lowercase().as_str() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

fn types(value: &Setting) -> Result<Option<Vec<(String, ValueType)>>> {
    let Setting::Fields(fields) = value else { return Ok(None) };
    let named: Option<Vec<_>> = fields.iter().map(|(column, kind)| Some((column, text(kind)?))).collect();
    let parse = |(column, kind): (&String, String)| Ok((column.clone(), kind.parse::<ValueType>()?));
    named.map(|named| named.into_iter().map(parse).collect()).transpose()
}
