//! What SQL means: functions, operators and clauses, and what is refused.

mod asof;
mod cases;
mod functions;
mod guesses;
mod laws;
mod limits;
mod models;
mod operators;
mod plans;
mod samples;
mod sums;

use std::path::{Path, PathBuf};

use chunkmill_functions::types::{TEXT, canonical};
use chunkmill_functions::{Expr, TimeZone, cast, convert};
use chunkmill_table::arrow::datatypes::DataType;
use chunkmill_table::datafusion::common::ScalarValue;
use chunkmill_table::output::Cells;
use chunkmill_table::{Result, Session, SessionBuilder};

/// Reads from the folder of the awkward tables.
fn builder(threads: usize) -> SessionBuilder {
    Session::builder().threads(threads).base_dir(folder())
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/table/sql/cases")
}

/// The rows of a query, with each value as JSON.
fn rows(session: &Session, sql: &str) -> Result<Vec<Vec<String>>> {
    let mut rows = Vec::new();
    for batch in session.sql(sql)?.batches() {
        let batch = batch?;
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let columns: Vec<_> = columns.map(|(field, values)| Cells::new(field, values).unwrap()).collect();
        let cell = |column: &Cells, row| {
            let mut json = Vec::new();
            column.write_json(row, &mut json).unwrap();
            String::from_utf8(json).unwrap()
        };
        rows.extend(
            (0..batch.num_rows()).map(|row| columns.iter().map(|column| cell(column, row)).collect()),
        );
    }
    Ok(rows)
}

/// The rows of a query, with each value cast to text.
fn texts(session: &Session, sql: &str) -> Result<Vec<Vec<String>>> {
    let mut rows = Vec::new();
    for batch in session.sql(sql)?.batches() {
        let batch = batch?;
        let zone =
            batch.schema_ref().flattened_fields().into_iter().find_map(|field| match field.data_type() {
                DataType::Timestamp(_, Some(zone)) => TimeZone::named(zone).ok(),
                _ => None,
            });
        let zone = zone.unwrap_or_default();
        let cell = |row, column| {
            let value = Expr::literal(ScalarValue::try_from_array(batch.column(column), row).unwrap());
            let value = convert(value, &zone.apply_to(&canonical(batch.schema_ref().field(column))));
            match cast(value, &TEXT).unwrap().as_text() {
                None => "NULL".to_owned(),
                Some("") => "(empty)".to_owned(),
                Some(text) => text.replace('\t', "\\t").replace('\n', "\\n"),
            }
        };
        let cells = |row| (0..batch.num_columns()).map(|column| cell(row, column)).collect();
        rows.extend((0..batch.num_rows()).map(cells));
    }
    Ok(rows)
}

/// The values of a query that gives one row of integers.
#[track_caller]
fn integers(session: &Session, sql: &str) -> Vec<i128> {
    rows(session, sql).unwrap().concat().iter().map(|value| value.parse().unwrap()).collect()
}
