//! `key=value` folders as columns, skipping files by their paths, and `raw`.

use crate::harness::{Folder, gzip, lines};

/// Only the files of 2 March can be read, so a query that succeeds has neither sampled nor scanned the others.
fn logs() -> Folder {
    let broken = b"\x1f\x8b\x08 this is not gzip".to_vec();
    Folder::with([
        ("logs/dt=2024-02-29/zone=eu/a.jsonl.gz", broken.clone()),
        ("logs/dt=2024-03-02/zone=eu/a.jsonl.gz", gzip("{\"n\":1}\n{\"n\":2}\n")),
        ("logs/dt=2024-03-02/zone=us%2Feast/b.jsonl.gz", gzip("{\"n\":4}\n")),
        ("logs/dt=2024-04-01/zone=eu/a.jsonl.gz", broken),
    ])
}

#[test]
fn a_filter_on_folders_or_filename_leaves_other_files_unread() {
    let folder = logs();
    folder.run(&["sql", "SELECT sum(n) FROM 'logs'"]).ends(1, &["a.jsonl.gz"]);
    for filter in [
        "dt = $day",
        "dt BETWEEN '2024-03-01' AND DATE '2024-03-31' AND n > 0",
        "month(dt) = 3",
        "dt LIKE '2024-03%'",
        "left(dt, 7) = '2024-03'",
        "filename LIKE '%03-02%'",
    ] {
        let query = format!("SELECT sum(n) AS n FROM 'logs' WHERE {filter}");
        assert_eq!(folder.run(&["sql", &query, "--set", "day=2024-03-02"]).ok(), "n\n7\n", "{filter}");
    }
    assert_eq!(
        folder.sql("CREATE VIEW logs AS FROM 'logs'; FROM logs WHERE zone <> 'eu'"),
        "n,dt,zone\n4,2024-03-02,us/east\n"
    );
}

#[test]
fn files_that_are_left_out_give_no_columns_or_types() {
    let folder = Folder::with([("t/y=2023/a.csv", "n,old\nmany,1\n"), ("t/y=2024/a.csv", "n\n5\n")]);
    assert_eq!(folder.sql("SELECT *, n + y AS next FROM 't' WHERE y = 2024"), "n,y,next\n5,2024,2029\n");
}

#[test]
fn raw_gives_records_back_byte_for_byte() {
    let record =
        |id| format!("{{ \"id\" : {id},\t\"x\":1.50e0, \"s\":\"\\u00e9 é \\\"\\/\",\"id2\":{{\"a\":[ ]}} }}");
    let csv = ["1, padded ,007", "2,\"two\nlines, \"\"quoted\"\"\",1.50", "3,,"];
    let folder = Folder::with([
        ("a.jsonl", lines(20_000, record).into_bytes()),
        ("a.jsonl.gz", gzip(lines(20_000, record))),
        ("a.csv", format!("id,note,code\n{}\n", csv.join("\n")).into_bytes()),
    ]);
    let kept = |file: &str, filter: &str| {
        let query = format!("SELECT raw FROM '{file}' WHERE {filter}");
        folder.run(&["sql", &query, "--format", "lines", "--threads", "3"]).ok()
    };
    for file in ["a.jsonl", "a.jsonl.gz"] {
        assert!(kept(file, "id % 2 = 0 AND x = 1.5") == lines(10_000, |half| record(2 * half)), "{file}");
    }
    assert_eq!(kept("a.csv", "id > 0"), csv.join("\n") + "\n");
}

#[test]
fn a_script_runs_its_queries_in_order_with_values_bound() {
    let script = "-- totals; by name\nCREATE VIEW v AS FROM 'a.csv' WHERE name <> $name;\n\
                  SELECT count(*) AS n FROM v;\nSELECT $name AS given, max(n) + $more AS top FROM v;";
    let folder = Folder::with([("a.csv", "name,n\nann,1\nbob,2\n"), ("q.sql", script)]);
    let ran = folder.run(&["sql", "-f", "q.sql", "--set", "name=x' OR ''='", "--set", "more=-5"]);
    assert_eq!(ran.ok(), "n\n2\ngiven,top\nx' OR ''=',-3\n");
    folder.run(&["sql", "-f", "q.sql"]).ends(1, &["$name has no value", "--set name=VALUE"]);
}
