//! Runs the lines of `cases/*.txt` on the awkward tables beside them.
//!
//! `SQL  =>  rows` gives values as JSON, with ` | ` between rows, and `SQL  !!  text` gives part of an error. After
//! a line such as `@ SELECT {} FROM t`, each case is an expression that takes the place of the braces.

use chunkmill_table::Session;

use super::{builder, folder, rows};

const VIEWS: &str = "CREATE VIEW t AS FROM 't.csv'; CREATE VIEW e AS FROM 'e.jsonl'; \
                     CREATE VIEW l AS FROM 'l.csv'; CREATE VIEW r AS FROM 'r.csv';";
/// Planning is slow in a debug build, so expressions share queries.
const TOGETHER: usize = 20;

/// Floats may differ in their last digits. All else must be equal.
fn agree(found: &str, wanted: &str) -> bool {
    let float = |text: &str| text.trim().parse::<f64>().ok().filter(|_| text.contains('.'));
    let parts = |text| str::split(text, [',', '|', '[', ']']);
    let is_close = |(found, wanted)| {
        found == wanted
            || float(found).zip(float(wanted)).is_some_and(|(a, b)| (a - b).abs() <= 1e-11 * b.abs())
    };
    parts(found).count() == parts(wanted).count() && parts(found).zip(parts(wanted)).all(is_close)
}

fn wrong_values(session: &Session, frame: &str, cases: &[(&str, &str)]) -> Vec<String> {
    let is_query = frame == "{}";
    let named = (0..).zip(cases).map(|(number, (sql, _))| format!("{sql} AS c{number}"));
    let list = if is_query { cases[0].0.to_owned() } else { named.collect::<Vec<_>>().join(", ") };
    let rows = match rows(session, &format!("{VIEWS} {}", frame.replace("{}", &list))) {
        Ok(rows) => rows,
        Err(error) => return vec![format!("{list}\n  failed: {error}")],
    };
    let faults = cases.iter().enumerate().filter_map(|(column, (sql, wanted))| {
        let found: Vec<_> =
            rows.iter().map(|row| if is_query { row.join(",") } else { row[column].clone() }).collect();
        let found = if found.is_empty() { "no rows".to_owned() } else { found.join(" | ") };
        (!agree(&found, wanted)).then(|| format!("{sql}\n  gave   {found}\n  wanted {wanted}"))
    });
    faults.collect()
}

fn check(file: &str) {
    let session =
        builder(2).parameter("day", "2024-01-31").parameter("odd", "a' OR 'a' = 'a").parameter("low", "-7");
    let (session, text) = (session.build().unwrap(), std::fs::read_to_string(folder().join(file)).unwrap());
    let mut faults = Vec::new();
    for section in text.split("\n@ ").skip(1) {
        let mut lines = section.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let (frame, mut values) = (lines.next().unwrap(), Vec::new());
        for line in lines {
            if let Some((sql, wanted)) = line.split_once("  !!  ") {
                match rows(&session, &format!("{VIEWS} {}", frame.replace("{}", sql))) {
                    Err(error) if error.to_string().contains(wanted) => {}
                    other => faults.push(format!("{sql}\n  gave   {other:?}\n  wanted the error {wanted}")),
                }
            } else {
                values.push(line.split_once("  =>  ").unwrap_or_else(|| panic!("no outcome in {line}")));
            }
        }
        let groups = values.chunks(if frame == "{}" { 1 } else { TOGETHER });
        faults.extend(groups.flat_map(|cases| wrong_values(&session, frame, cases)));
    }
    assert!(text.contains("\n@ ") && faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn functions_and_operators_agree_with_duckdb() {
    check("duckdb-expressions.txt");
}

#[test]
fn clauses_agree_with_duckdb() {
    check("duckdb-queries.txt");
}

#[test]
fn what_differs_from_duckdb_is_as_documented() {
    check("own.txt");
}

#[test]
fn hashes_never_change() {
    check("hash.txt");
}

#[test]
fn what_cannot_be_answered_rightly_is_refused_in_plain_words() {
    check("refused.txt");
}
