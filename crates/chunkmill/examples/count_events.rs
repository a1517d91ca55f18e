//! Counts the rows of headerless TSV files by their second column, and prints `type<TAB>count`.
//!
//! `cargo run --release --example count_events -- 'events/*.tsv' [--regex]`

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use chunkmill::files;
use chunkmill::flow::{BoxError, Flow};
use regex::Regex;

fn types_by_column(pattern: &str) -> Flow<String> {
    let rows = files::delimited(pattern).options(|options| {
        options.delimiter = Some(b'\t');
        options.header = Some(false);
        options.quoting = Some(false);
    });
    rows.try_map(|row| Ok(row.field(1).ok_or("no second column")?.into_owned()))
}

fn types_by_regex(pattern: &str) -> Result<Flow<String>, regex::Error> {
    let second_column = Regex::new(r"\t[^\t]*")?;
    Ok(files::lines(pattern).emit(move |line, types| {
        if !line.text().is_empty() {
            let found = second_column.find(line.text()).ok_or("no second column")?;
            types.push(found.as_str()[1..].to_owned());
        }
        Ok(())
    }))
}

pub(crate) fn run(pattern: &str, by_regex: bool, out: &mut impl Write) -> Result<(), BoxError> {
    let types = if by_regex { types_by_regex(pattern)? } else { types_by_column(pattern) };
    let counts: BTreeMap<String, u64> = types
        .partition(String::clone)
        .reduce(HashMap::new, |counts, kind| *counts.entry(kind).or_default() += 1)
        .flat_map(|counts| counts)
        .collect()?;
    for (kind, count) in counts {
        writeln!(out, "{kind}\t{count}")?;
    }
    Ok(())
}

fn main() -> Result<(), String> {
    let (flags, patterns): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|arg| arg == "--regex");
    let [pattern] = &patterns[..] else { return Err("usage: count_events GLOB [--regex]".into()) };
    run(pattern, !flags.is_empty(), &mut io::stdout().lock()).map_err(|error| error.to_string())
}
