//! Filters inside the scans: the query's own, and those that joins and top-N send down.

use crate::harness::{Folder, lines};

const ROWS: usize = 60_000;

/// The same rows as CSV, JSON, Parquet and a store.
fn folder() -> (Folder, [&'static str; 4]) {
    let rows = lines(ROWS, |id| format!("{id},{},tag {},{}", id * 7919 % 1000, id % 13, id % 10));
    let folder =
        Folder::with([("t.csv", format!("id,k,tag,v\n{rows}")), ("few.csv", "k\n3\n500\n2000\n".into())]);
    folder.run(&["sql", "FROM 't.csv'", "-o", "t.jsonl"]).ok();
    folder.run(&["sql", "FROM 't.csv'", "-o", "t.parquet"]).ok();
    folder.run(&["load", "t.csv", "-o", "bin"]).ok();
    (folder, ["t.csv", "t.jsonl", "t.parquet", "bin"])
}

#[test]
fn pushed_filters_change_no_answer() {
    let (folder, sources) = folder();
    let joins = |id: &usize| [3, 500].contains(&(id * 7919 % 1000));
    let total = |keeps: &dyn Fn(&usize) -> bool| (0..ROWS).filter(keeps).sum::<usize>();
    let cases = [
        (
            "SELECT sum(id) FROM $ WHERE v > 0 AND tag <> 'tag 3' AND k < 100 AND 1000 // v > 200",
            total(&|id| (1..5).contains(&(id % 10)) && id % 13 != 3 && id * 7919 % 1000 < 100),
        ),
        (
            "SELECT sum(id) FROM $ JOIN 'few.csv' USING (k) WHERE tag > 'tag 4'",
            total(&|id| joins(id) && (5..10).contains(&(id % 13))),
        ),
        ("SELECT sum(id) FROM $ LEFT JOIN 'few.csv' USING (k)", total(&|_| true)),
        ("SELECT sum(id) FROM $ WHERE k NOT IN (FROM 'few.csv')", total(&|id| !joins(id))),
        (
            "SELECT sum(id) FROM (FROM $ LIMIT 5000) JOIN 'few.csv' USING (k)",
            total(&|id| *id < 5000 && joins(id)),
        ),
        ("SELECT sum(id) FROM (FROM $ ORDER BY k, id DESC LIMIT 2)", 59_000 + 58_000),
        ("SELECT min(v) + max(id + 1) FROM $", ROWS),
        (
            "WITH RECURSIVE r(n) AS (SELECT 0::BIGINT UNION ALL SELECT id + 20000 FROM r JOIN $ ON id = n) SELECT sum(n) FROM r",
            120_000,
        ),
    ];
    for source in sources {
        let cells = cases.iter().enumerate().map(|(at, (query, _))| {
            format!("({})::BIGINT c{at}", query.replace('$', &format!("'{source}'")))
        });
        let found = folder.sql(&format!("SELECT {}", cells.collect::<Vec<_>>().join(", ")));
        let expected: Vec<String> = cases.iter().map(|(_, total)| total.to_string()).collect();
        assert_eq!(found.lines().nth(1).unwrap(), expected.join(","), "{source}");
    }
}

#[test]
fn a_join_s_filter_spares_the_scan_its_rows() {
    let (folder, sources) = folder();
    for source in sources {
        let query = format!("EXPLAIN ANALYZE SELECT sum(id) FROM '{source}' JOIN 'few.csv' USING (k)");
        let plan = folder.run(&["sql", &query, "--threads", "1"]).ok();
        let scan = plan.lines().find(|line| line.contains("hint=")).expect(&plan);
        assert!(scan.contains("output_rows=120,"), "{plan}");
    }
}

/// Sevens, but for two values in the middle, which the sample lacks.
fn sevens(delimiter: &str, odd: [&str; 2]) -> Folder {
    let row = |id, value: &str| format!("{id}{delimiter}{value}");
    let rows = lines(400_000, |id| row(id, odd.get(id.wrapping_sub(170_000)).unwrap_or(&"7")));
    Folder::with([("t.csv", format!("id{delimiter}x\n{rows}"))])
}

#[test]
fn a_row_that_is_dropped_widens_only_the_filter_s_columns() {
    let folder = sevens(",", ["7", "7.5"]);
    assert_eq!(folder.sql("SELECT x FROM 't.csv' WHERE id = 3"), "x\n7\n");
    assert_eq!(folder.sql("SELECT x FROM 't.csv' WHERE id = 3 AND x < 8"), "x\n7.0\n");
    assert_eq!(folder.sql("SELECT x FROM 't.csv' WHERE id IN (3, 170001)"), "x\n7.0\n7.5\n");
}

#[test]
fn a_row_that_is_dropped_still_shows_the_decimal_mark() {
    let folder = sevens("\t", ["1,234", "1,5"]);
    assert_eq!(folder.sql("SELECT x FROM 't.csv' WHERE id = 170000"), "x\n1.234\n");
}

#[test]
fn thousands_of_small_files_keep_their_rows_and_folders() {
    let folder = Folder::new();
    (0..1500)
        .for_each(|file| folder.write(&format!("d/k={}/{file:04}.csv", file / 500), format!("v\n{file}\n")));
    let query = "SELECT k, count(*) AS n, sum(v) AS s FROM 'd' GROUP BY k ORDER BY k";
    let expected = "k,n,s\n0,500,124750\n1,500,374750\n2,500,624750\n";
    assert_eq!(folder.sql(query), expected);
    assert_eq!(folder.run(&["sql", query, "--cluster", "local:2"]).ok(), expected);
}
