//! Runs `cases/*.slt`, which are in the sqllogictest format, on the awkward tables beside them.
//!
//! A value is written as its cast to text, or as `NULL` or `(empty)`, with tabs between columns.

use chunkmill_table::{Error, Session};
use sqllogictest::{DB, DBOutput, DefaultColumnType, Normalizer, Record, Runner};

use super::{builder, folder, texts};

struct Engine {
    session: Session,
    /// The statements so far, which start each query's script.
    views: String,
}

impl DB for Engine {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        if sql.split(';').all(|statement| statement.trim_start().starts_with("CREATE")) {
            self.views += &format!("{sql};\n");
            return Ok(DBOutput::StatementComplete(0));
        }
        Ok(DBOutput::Rows { types: Vec::new(), rows: texts(&self.session, &format!("{}{sql}", self.views))? })
    }
}

/// Floats may differ in their last digits. All else must be equal.
pub(super) fn agree(_: Normalizer, found: &[Vec<String>], wanted: &[String]) -> bool {
    let float = |text: &str| text.trim().parse::<f64>().ok().filter(|_| text.contains('.'));
    let is_close = |(found, wanted): (&str, &str)| {
        found == wanted
            || found.len().max(wanted.len()) > 15
                && float(found).zip(float(wanted)).is_some_and(|(a, b)| (a - b).abs() <= 1e-11 * b.abs())
    };
    let rows: Vec<_> = found.iter().map(|row| row.join("\t")).collect();
    let (found, wanted) = (rows.join("\n"), wanted.join("\n"));
    let parts = |text| str::split(text, ['\t', '\n', ',', '[', ']']);
    parts(&found).count() == parts(&wanted).count() && parts(&found).zip(parts(&wanted)).all(is_close)
}

fn check(file: &str) {
    check_spilling(file, false);
}

fn check_spilling(file: &str, spills: bool) {
    let mut runner = Runner::new(|| async {
        let builder =
            builder(2).spill_always(spills).parameter("day", "2024-01-31").parameter("odd", "a' OR 'a' = 'a");
        Ok(Engine { session: builder.parameter("low", "-7").build()?, views: String::new() })
    });
    runner.with_validator(agree);
    let records = sqllogictest::parse_file(folder().join(file)).unwrap();
    assert!(records.iter().any(|record| matches!(record, Record::Query { .. })));
    let faults = records.into_iter().filter_map(|record| runner.run(record).err());
    let faults: Vec<_> = faults.map(|fault| fault.display(false).to_string()).collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn everyday_expressions_agree_with_duckdb() {
    check("duckdb-expressions.slt");
}

#[test]
fn casts_and_functions_of_every_family_agree_with_duckdb() {
    check("duckdb-functions.slt");
}

#[test]
fn aggregates_and_windows_agree_with_duckdb() {
    check("duckdb-aggregates.slt");
}

#[test]
fn generated_queries_agree_with_duckdb() {
    check("duckdb-generated.slt");
}

#[test]
fn aggregates_and_windows_agree_when_everything_spills() {
    check_spilling("duckdb-aggregates.slt", true);
}

#[test]
fn generated_queries_agree_when_everything_spills() {
    check_spilling("duckdb-generated.slt", true);
}

#[test]
fn clauses_agree_with_duckdb() {
    check("duckdb-queries.slt");
}

#[test]
fn subqueries_names_and_order_agree_with_duckdb() {
    check("duckdb-binder.slt");
}

#[test]
fn pivots_and_columns_agree_with_duckdb() {
    check("duckdb-reshaping.slt");
}

#[test]
fn tables_macros_variables_and_zones_agree_with_duckdb() {
    check("duckdb-scripts.slt");
}

#[test]
fn what_differs_from_duckdb_is_as_documented() {
    check("own.slt");
}

#[test]
fn hashes_never_change() {
    check("hash.slt");
}

#[test]
fn what_cannot_be_answered_rightly_is_refused_in_plain_words() {
    check("refused.slt");
}
