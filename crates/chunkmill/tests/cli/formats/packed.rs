//! Compressed files, archives and workbooks.

use std::io::{Cursor, Write};

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::{fixture, with_fixtures};
use crate::harness::{Folder, gzip};

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members {
        archive.start_file(*name, SimpleFileOptions::default()).unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn the_members_of_an_archive_are_files_like_any_other() {
    let archive =
        zip(&[("y=1/a.csv", b"n\n1\n2\n"), ("y=2/b.csv.gz", &gzip("N\n4\n")), ("README.md", b"# Data\n")]);
    let folder = Folder::with([("d/t.zip", &archive)]);
    assert_eq!(
        folder.sql_anywhere("SELECT y, sum(n) AS n, filename FROM 'd' GROUP BY y, filename ORDER BY y"),
        "y,n,filename\n1,3,d/t.zip/y=1/a.csv\n2,4,d/t.zip/y=2/b.csv.gz\n"
    );
    assert_eq!(folder.sql("SELECT n FROM 'd/*.zip/y=2'"), "N\n4\n");
    assert_eq!(folder.run_with_stdin(&["sql", "SELECT sum(n) AS n FROM '-'"], &archive).ok(), "n\n7\n");
    let lines = chunkmill::files::delimited(folder.path("d")).map(|row| row.text().to_owned());
    assert_eq!(lines.ordered().collect::<Vec<_>>().unwrap(), ["1", "2", "4"]);

    folder.run(&["load", "d", "--output", "store"]).ok();
    folder.write("d/u.zip", zip(&[("y=3/c.csv", b"n\n8\n")]));
    folder.run(&["load", "d", "--output", "store", "--append"]).ok();
    assert_eq!(folder.sql("SELECT sum(n) AS n FROM 'store'"), "n\n15\n");
}

#[test]
fn parquet_is_read_when_compressed_or_in_an_archive() {
    let (low, high) = (fixture("categories-0.parquet"), fixture("categories-100.parquet"));
    let folder = Folder::with([
        ("d/a.parquet.gz", gzip(&low)),
        ("d/b.zip", zip(&[("b.parquet", &high)])),
        ("d/c.parquet", low),
    ]);
    assert_eq!(
        folder.sql_anywhere("SELECT count(DISTINCT c) AS n, sum(v) AS v FROM 'd'"),
        "n,v\n200,24850\n"
    );
    assert_eq!(folder.run_with_stdin(&["sql", "SELECT max(c) AS c FROM '-'"], gzip(high)).ok(), "c\nc199\n");
}

#[test]
fn a_long_window_counts_towards_the_memory_limit() {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(28).unwrap();
    encoder
        .write_all(format!("n,text\n{}", format!("1,{}\n", "x".repeat(1000)).repeat(16_000)).as_bytes())
        .unwrap();
    let packed = encoder.finish().unwrap();
    let folder = Folder::with([("d/a.csv.zst", &packed), ("d/b.csv.zst", &packed)]);
    let sum = |limit| {
        folder.run(&["sql", "SELECT sum(n) AS n FROM 'd'", "--memory-limit", limit, "--threads", "2"])
    };
    assert_eq!(sum("160MB").ok(), "n\n32000\n");
    sum("100MB").ends(1, &["d/a.csv.zst", "window takes 269 MB", "--memory-limit"]);
}

#[test]
fn a_sheet_reads_like_the_csv_of_its_cells() {
    let folder = with_fixtures(&["one-sheet.xlsx", "old.xls"]);
    let csv = "Sales of 2024,,,,,\n,,,,,\nzip,day,sold at,units,price,paid\n\
               02134,2024-01-31,2024-01-31 09:30,3,1.5,TRUE\n10001,2024-02-01,2024-02-01 00:00,,12,FALSE\n";
    folder.write("t.csv", csv);
    let rows = |source: &str| folder.run(&["sql", &format!("FROM '{source}'"), "--format", "jsonl"]).ok();
    assert!(rows("t.csv").starts_with(r#"{"zip":"02134","day":"2024-01-31","sold at":"2024-01-31"#));
    assert_eq!([rows("one-sheet.xlsx"), rows("old.xls")], [rows("t.csv"), rows("t.csv")]);
    let query = "SELECT max(day) AS d, count(*) AS n FROM read_xlsx(['one-sheet.xlsx', 'old.xls'])";
    assert_eq!(folder.sql_anywhere(query), "d,n\n2024-02-01,4\n");
    let piped = folder.run_with_stdin(&["sql", "SELECT sum(price) AS s FROM '-'"], fixture("one-sheet.xlsx"));
    assert_eq!(piped.ok(), "s\n13.5\n");
    assert!(folder.run(&["info", "one-sheet.xlsx"]).ok().contains("the sheet Sales, with a header"));
}

#[test]
fn one_of_several_sheets_must_be_chosen() {
    let folder = with_fixtures(&["two-sheets.xlsx"]);
    folder.refuses("FROM 'two-sheets.xlsx'", &["several sheets with data: Sales, Trees", "--sheet"]);
    assert_eq!(
        folder.run(&["sql", "FROM 'two-sheets.xlsx'", "--sheet", "trees"]).ok(),
        "tree\n\"ash; young\"\n"
    );
    assert_eq!(folder.sql("FROM read_xlsx('two-sheets.xlsx', sheet => 2)"), "tree\n\"ash; young\"\n");
    folder.refuses(
        "FROM read_xlsx('two-sheets.xlsx', sheet => 'Costs')",
        &["no sheet 'Costs'", "Sales, Trees"],
    );
}

#[test]
fn a_file_of_another_format_is_named() {
    let folder =
        Folder::with([("t.db", b"SQLite format 3\0\x10\0".to_vec()), ("t.csv", fixture("nan.parquet"))]);
    folder.refuses("FROM 't.db'", &["t.db is an SQLite database"]);
    folder.refuses("FROM read_csv('t.csv')", &["t.csv is a Parquet file"]);
}
