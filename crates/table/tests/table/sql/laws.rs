//! Changes that must not change an answer, tried on the generated queries.

use chunkmill_table::output::{Format, OutputOptions};
use chunkmill_table::store::LoadOptions;
use chunkmill_table::{Session, SessionBuilder, Table};
use sqllogictest::{DefaultColumnType, Record, default_normalizer};

use super::cases::agree;
use super::{folder, texts};

const TABLES: [&str; 3] = ["t", "u", "v"];

/// The script that makes the tables, and every `step`th query from the `first`.
fn generated(first: usize, step: usize) -> (String, Vec<String>) {
    let (mut views, mut queries) = (String::new(), Vec::new());
    for record in
        sqllogictest::parse_file::<DefaultColumnType>(folder().join("duckdb-generated.slt")).unwrap()
    {
        match record {
            Record::Statement { sql, .. } => views += &format!("{sql};\n"),
            Record::Query { sql, .. } => queries.push(sql),
            _ => {}
        }
    }
    (views, queries.into_iter().skip(first).step_by(step).collect())
}

/// Compares a tenth of the queries on one thread with the same on `changed`, which reads files of `format`, or stores.
fn check(tenth: usize, changed: SessionBuilder, format: Option<Format>) {
    let (views, queries) = generated(tenth, 10);
    assert!(queries.len() > 20);
    let scratch = tempfile::tempdir().unwrap();
    let usual = Session::builder().threads(1).base_dir(scratch.path()).build().unwrap();
    let changed = changed.base_dir(scratch.path()).build().unwrap();

    let mut files = String::new();
    for name in TABLES {
        let extension = match format {
            Some(Format::Csv) => "csv",
            Some(Format::JsonLines) => "jsonl",
            Some(_) => "parquet",
            None => "store",
        };
        let file = format!("{name}.{extension}");
        let rows = Table::sql(&usual, &format!("{views}FROM {name}"), &[]).unwrap();
        let path = scratch.path().join(&file);
        match format {
            Some(format) => _ = rows.query().save(path, &OutputOptions::new(format)).unwrap(),
            None => _ = rows.save(path, &LoadOptions::new()).unwrap(),
        }
        // Text does not show these types.
        let casts = "odd::DOUBLE AS odd, d::DECIMAL(9, 2) AS d, l::BIGINT[] AS l";
        files += &format!("CREATE VIEW {name} AS SELECT * REPLACE ({casts}) FROM '{file}';\n");
    }
    for query in queries {
        let expected = texts(&usual, &format!("{views}{query}")).unwrap();
        let expected: Vec<_> = expected.iter().map(|row| row.join("\t")).collect();
        let found =
            texts(&changed, &format!("{files}{query}")).unwrap_or_else(|error| panic!("{query}: {error}"));
        assert!(agree(default_normalizer, &found, &expected), "{query} gave {found:?}, not {expected:?}");
    }
}

#[test]
fn threads_change_no_answer() {
    check(0, Session::builder().threads(7), Some(Format::Parquet));
}

#[test]
fn a_small_memory_limit_changes_no_answer() {
    check(1, Session::builder().threads(2).memory_limit(100 << 20), Some(Format::Parquet));
}

#[test]
fn the_optional_rules_change_no_answer() {
    check(2, Session::builder().threads(1).skip_optional_rules(true), Some(Format::Parquet));
}

#[test]
fn the_format_of_a_file_changes_no_answer() {
    for (tenth, format) in [(3, Some(Format::Csv)), (4, Some(Format::JsonLines)), (5, None)] {
        check(tenth, Session::builder().threads(2), format);
    }
}
