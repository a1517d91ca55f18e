//! Counts the rows of headerless TSV files by their second column, and prints `type<TAB>count`.
//!
//! `cargo run --release --example count_events -- 'events/*.tsv' [--regex]`

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use chunkmill::files;
use chunkmill::flow::{BoxError, Flow};
use regex::Regex;

type Counts = HashMap<String, u64>;

/// Counts within a run of rows, so that a type is copied and sent on once for each run, not for each row.
fn tally(counts: &mut Counts, kind: Option<&str>) -> Result<(), BoxError> {
    let kind = kind.ok_or("no second column")?;
    match counts.get_mut(kind) {
        Some(count) => *count += 1,
        None => _ = counts.insert(kind.to_owned(), 1),
    }
    Ok(())
}

fn map_by_column(pattern: &str) -> Flow<Counts> {
    let rows = files::delimited(pattern).options(|options| {
        (options.delimiter, options.header, options.quoting) = (Some(b'\t'), Some(false), Some(false));
    });
    rows.try_fold(Counts::new, |counts, row| tally(counts, row.field(1).as_deref()))
}

fn map_by_regex(pattern: &str) -> Result<Flow<Counts>, regex::Error> {
    let second_column = Regex::new(r"\t[^\t]*")?;
    Ok(files::lines(pattern).try_fold(Counts::new, move |counts, line| match line.text() {
        "" => Ok(()),
        line => tally(counts, second_column.find(line).map(|found| &found.as_str()[1..])),
    }))
}

pub(crate) fn run(pattern: &str, by_regex: bool, out: &mut impl Write) -> Result<(), BoxError> {
    let mapped = if by_regex { map_by_regex(pattern)? } else { map_by_column(pattern) };
    let counts: BTreeMap<String, u64> = mapped
        .flat_map(|counts| counts)
        .partition(|(kind, _)| kind.clone())
        .reduce(Counts::new, |counts, (kind, count)| *counts.entry(kind).or_default() += count)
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
