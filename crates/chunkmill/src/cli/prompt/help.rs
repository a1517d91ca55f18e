//! `.help`: the commands, and the catalogue's own words on each function.

use chunkmill::table::output::nearest;
use chunkmill::table::{Function, families, lookup};

use crate::cli::Failure;

pub const COMMANDS: [(&str, &str, &str); 8] = [
    (".help", "[WORD]", "This, a function by its name, or the functions whose help has the word"),
    (".tables", "", "The views and temporary tables"),
    (".read", "FILE", "Run a script"),
    (".rows", "N", "Show at most so many rows of a result"),
    (".bar", "[FILE.svg]", "Draw the last result: a bar for each row, as long as its last column"),
    (".line", "[FILE.svg]", "Draw its other columns against the first"),
    (".histogram", "[FILE.svg]", "Draw the distribution of each of its columns"),
    (".quit", "", "Leave, as Ctrl-D does"),
];

/// What gives tables or rows, and so is not in the catalogue.
pub const TABLE_FUNCTIONS: [(&str, &str, &str); 8] = [
    ("read_csv", "(path, delim => ';', header => true, types => {zip: 'text'}, ...)", "Delimited text."),
    ("read_json", "(path, columns => {id: 'integer'}, ...)", "JSON Lines, or an array of objects."),
    ("read_parquet", "(path)", "Parquet files."),
    ("read_lines", "(path)", "Each line as the column `raw`."),
    (
        "read_log",
        "(path, format => 'combined')",
        "A log: common, combined, syslog, logfmt, or pattern => '(?<name>...)'.",
    ),
    ("json_each", "(json, path?)", "After FROM, a row with the `key` and `value` of each member or item."),
    ("unnest", "(list)", "A row for each item."),
    ("getvariable", "(name)", "The value that SET VARIABLE or --set has given, as `$name` is."),
];

const INTRODUCTION: &str = "\
A path in quotes is a table, and ; ends a statement:

  DESCRIBE 'sales/*.csv';
  SUMMARIZE 'sales/*.csv';
  SELECT store, sum(units) FROM 'sales/*.csv' GROUP BY ALL;
  COPY (FROM 'sales/*.csv' WHERE units > 5) TO 'large.parquet';

Tab completes paths, columns and functions. Ctrl-R searches the history, and Ctrl-C stops a query.

";

pub fn about(word: &str) -> Result<String, Failure> {
    let word = word.trim_end_matches(['(', ')']).to_lowercase();
    if word.is_empty() {
        let commands = COMMANDS
            .iter()
            .map(|(name, takes, help)| format!("  {:<22} {help}\n", format!("{name} {takes}")));
        return Ok(INTRODUCTION.to_owned() + &commands.collect::<String>());
    }
    if let Some(Function { signatures, help, example, aliases, .. }) = lookup(&word) {
        let signatures: String = signatures.iter().map(|signature| format!("{signature}\n")).collect();
        let aliases =
            if aliases.is_empty() { String::new() } else { format!("  Also: {}\n", aliases.join(", ")) };
        return Ok(format!("{signatures}  {help}\n  Example: {example}\n{aliases}"));
    }
    if let Some((name, takes, help)) = TABLE_FUNCTIONS.iter().find(|(name, ..)| *name == word) {
        return Ok(format!("{name}{takes}\n  {help}\n"));
    }
    let listed = families()
        .flat_map(|(family, functions)| functions.into_iter().map(move |it| (it.name, family, it.help)));
    let all: Vec<_> = listed.chain(TABLE_FUNCTIONS.map(|(name, _, help)| (name, "", help))).collect();
    let found = all.iter().filter(|(name, family, help)| {
        [name, family, help].iter().any(|text| text.to_lowercase().contains(&word))
    });
    match (
        found.map(|(name, _, help)| format!("{name:<24} {help}\n")).collect::<String>(),
        nearest(&word, all.iter().map(|it| it.0)),
    ) {
        (found, _) if !found.is_empty() => Ok(found),
        (_, Some(nearest)) => {
            Err(Failure::Usage(format!("there is no help on {word}; did you mean {nearest}?")))
        }
        _ => Err(Failure::Usage(format!("there is no help on {word}"))),
    }
}
