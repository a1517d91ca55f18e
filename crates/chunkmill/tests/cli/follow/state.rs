//! One round for each run, as from cron.

use std::fs;
use std::path::Path;

use crate::append::copy;
use crate::harness::{Folder, Ran, lines};
use crate::logrotate::grow;

fn round(folder: &Folder, query: &str) -> Ran {
    folder.run(&["sql", query, "--state", "state", "-o", "out.csv"])
}

#[track_caller]
fn answer(folder: &Folder, query: &str) -> String {
    round(folder, query).ok();
    folder.read("out.csv")
}

#[test]
fn each_round_gives_what_the_query_gives_on_all_the_rows() {
    let queries = [
        "SELECT k, count(*), count(v), sum(v), min(v), max(w), avg(v) FROM 'SOURCE' GROUP BY ALL ORDER BY ALL",
        "SELECT round(stddev(v), 9), round(var_pop(v), 9), round(corr(v, id), 9), bool_or(v > 90) FROM 'SOURCE'",
        "SELECT k, median(v), count(DISTINCT v), sum(v) FILTER (WHERE w = 'x'), arg_max(w, id) FROM 'SOURCE' GROUP BY 1 ORDER BY 1",
        "SELECT k, list(v ORDER BY id)[-1], first(v ORDER BY id), approx_count_distinct(v) FROM 'SOURCE' GROUP BY 1 ORDER BY 1",
        "SELECT DISTINCT k, w FROM 'SOURCE' ORDER BY ALL",
        "SELECT name, sum(v) AS s, rank() OVER (ORDER BY sum(v)) FROM 'SOURCE' LEFT JOIN 'names.csv' USING (k) GROUP BY 1 HAVING s > 50 ORDER BY ALL LIMIT 3",
        "SELECT k, w, count(*) FROM 'SOURCE' GROUP BY ROLLUP (k, w) ORDER BY ALL",
        "SELECT u, count(*) FROM (SELECT unnest([k, v % 2]) AS u FROM 'SOURCE' WHERE id % 3 > 0) GROUP BY 1 ORDER BY 1",
        "SELECT n, count(*) FROM (SELECT v, count(*) AS n FROM 'SOURCE' GROUP BY 1) GROUP BY 1 ORDER BY 1",
        "PIVOT (SELECT k, w, v FROM 'SOURCE') ON w IN ('x', 'y') USING sum(v) ORDER BY k",
    ];
    for (query, seed) in queries.into_iter().zip(0..) {
        let (folder, mut random) = (
            Folder::with([("names.csv", "k,name\n0,ash\n1,birch\n2,cedar\n")]),
            fastrand::Rng::with_seed(seed),
        );
        for day in 0..3 {
            let row = |id| {
                let v = if random.u8(..9) == 0 { String::new() } else { random.u8(..100).to_string() };
                format!("{},{},{v},{}\n", day * 30 + id, random.u8(..4), random.char('x'..='z'))
            };
            let text = format!("id,k,v,w\n{}", (0..30).map(row).collect::<String>());
            folder.write(&format!("all/{day}.csv"), &text);
            folder.write(&format!("in/{day}.csv"), &text);
            let fresh = folder.sql(&query.replace("SOURCE", "all"));
            assert_eq!(answer(&folder, &query.replace("SOURCE", "in")), fresh, "{query}");
            fs::remove_file(folder.path(&format!("in/{day}.csv"))).unwrap();
        }
    }
}

#[test]
fn a_record_or_a_parquet_file_that_is_half_written_waits() {
    let (folder, query) =
        (Folder::with([("in/a.csv", "n,text\n1,a\n20,\"b\nc")]), "SELECT sum(n) AS n FROM 'in'");
    assert_eq!(answer(&folder, query), "n\n1\n");
    grow(&folder, "in/a.csv", "\"\n3");
    assert_eq!(answer(&folder, query), "n\n21\n");
    grow(&folder, "in/a.csv", "00,d\n");
    assert_eq!(answer(&folder, query), "n\n321\n");

    let (folder, count) = (Folder::with([("in/a.jsonl", "{\"n\": 1")]), "SELECT count(*) AS n FROM 'in'");
    assert_eq!(answer(&folder, count), "n\n0\n");
    grow(&folder, "in/a.jsonl", "0}\n");
    assert_eq!(answer(&folder, count), "n\n1\n");

    let folder = Folder::new();
    folder.run(&["sql", "SELECT 5 AS n", "-o", "five.parquet"]).ok();
    folder.run(&["sql", "SELECT 2 AS n", "-o", "two.parquet"]).ok();
    let [five, two] = ["five.parquet", "two.parquet"].map(|name| fs::read(folder.path(name)).unwrap());
    folder.write("in/a.parquet", five);
    folder.write("in/b.parquet", &two[..two.len() - 9]);
    assert_eq!(answer(&folder, query), "n\n5\n");
    grow(&folder, "in/b.parquet", &two[two.len() - 9..]);
    assert_eq!(answer(&folder, query), "n\n7\n");
}

#[test]
fn a_new_column_and_a_wider_type_need_no_old_file() {
    let folder = Folder::with([("in/1.csv", "k,v\n1,2\n1,3\n")]);
    let query = "SELECT k, sum(v) AS s, min(v) AS m FROM 'in' GROUP BY k ORDER BY s DESC";
    assert_eq!(answer(&folder, query), "k,s,m\n1,5,2\n");
    fs::remove_file(folder.path("in/1.csv")).unwrap();
    folder.write("in/2.csv", "extra,k,v\na,1,0.5\nb,north,1\n");
    assert_eq!(answer(&folder, query), "k,s,m\n1,5.5,0.5\nnorth,1.0,1.0\n");
    folder.write("in/3.csv", "k,v\n1,1\n");
    assert_eq!(answer(&folder, query), "k,s,m\n1,6.5,0.5\nnorth,1.0,1.0\n");
}

#[test]
fn what_cannot_be_kept_right_is_refused_by_name() {
    let folder = Folder::with([("in/a.csv", "k,v\n1,2\n"), ("names.csv", "k,name\n1,ash\n")]);
    for (query, name) in [
        ("SELECT count(*) FROM (FROM 'in' LIMIT 5)", "LIMIT"),
        ("SELECT count(*) FROM 'in' WHERE random() < 0.5", "random()"),
        ("SELECT count(*) FROM 'in' WHERE DATE '2020-01-01' + v < current_date", "current_date"),
        ("SELECT max(r) FROM (SELECT rank() OVER (ORDER BY v) AS r FROM 'in')", "window"),
        ("SELECT count(*) FROM 'in' a JOIN 'in' b USING (k)", "to themselves"),
        ("SELECT count(*) FROM 'in' FULL JOIN 'names.csv' USING (k)", "outer join"),
        ("SELECT last(v) FROM 'in'", "ORDER BY"),
        ("SELECT 1", "no file"),
        ("FROM 'in'", "aggregate"),
    ] {
        let ran = round(&folder, query);
        assert!(ran.code != Some(0) && ran.stderr.contains(name), "{query}: {ran:?}");
        assert!(!folder.path("out.csv").exists());
    }
}

#[test]
fn a_state_refuses_another_query_a_changed_join_and_a_rewritten_file() {
    let folder = Folder::with([("in/a.csv", "k,v\n1,2\n"), ("names.csv", "k,name\n1,ash\n")]);
    let query = "SELECT name, sum(v) AS s FROM 'in' JOIN 'names.csv' USING (k) GROUP BY 1";
    assert_eq!(answer(&folder, query), "name,s\nash,2\n");
    assert_eq!(answer(&folder, &query.replace(" FROM", "\n  -- daily\n  FROM")), "name,s\nash,2\n");
    round(&folder, &query.replace("sum", "max")).ends(1, &["another query"]);

    folder.write("in/a.csv", "k,v\n1,7\n");
    round(&folder, query).ends(1, &["in/a.csv", "--changed"]);
    folder.run(&["sql", query, "--state", "state", "-o", "out.csv", "--changed", "replace"]).ok();
    assert_eq!(folder.read("out.csv"), "name,s\nash,7\n");

    folder.write("names.csv", "k,name\n1,birch\n");
    assert!(round(&folder, query).stderr.contains("names.csv"));
    assert_eq!(folder.read("out.csv"), "name,s\nash,7\n");
}

#[test]
fn a_pipe_gets_the_new_rows_or_the_groups_that_changed() {
    let folder = Folder::with([("in/a.csv", "k,v\na,1\nb,2\n")]);
    let print = |state: &str, query: &str| folder.run(&["sql", query, "--state", state]).ok();
    let (rows, groups) = ("FROM 'in' WHERE v > 1", "SELECT k, max(v) AS m FROM 'in' GROUP BY k ORDER BY k");
    assert_eq!([print("rows", rows), print("groups", groups)], ["k,v\nb,2\n", "k,m\na,1\nb,2\n"]);
    grow(&folder, "in/a.csv", "a,5\nb,1\n");
    assert_eq!([print("rows", rows), print("groups", groups)], ["k,v\na,5\n", "k,m\na,5\n"]);
    assert_eq!([print("rows", rows), print("groups", groups)], ["k,v\n", "k,m\n"]);
}

#[test]
fn a_table_that_is_joined_needs_no_last_line_break() {
    for query in [
        "SELECT name, sum(v) AS s FROM 'in' JOIN 'names.csv' USING (k) GROUP BY 1",
        "SELECT name, s FROM (SELECT k, sum(v) AS s FROM 'in' GROUP BY k) JOIN 'names.csv' USING (k)",
    ] {
        let folder = Folder::with([("in/a.csv", "k,v\n2,7\n"), ("names.csv", "k,name\n1,ash\n2,birch")]);
        assert_eq!([answer(&folder, query), answer(&folder, query)], ["name,s\nbirch,7\n"; 2]);
    }
}

#[test]
fn an_aggregate_replaces_its_folder_of_shards() {
    let (folder, query) = (Folder::new(), "SELECT k, sum(v) AS s FROM 'in' GROUP BY k");
    for (day, rows, totals) in [(1, "a,1\n", "a,1\n"), (2, "a,2\nb,5\n", "a,3\nb,5\n")] {
        folder.write(&format!("in/{day}.csv"), format!("k,v\n{rows}"));
        folder.run(&["sql", query, "--state", "state", "-o", "out", "--partition-by", "k"]).ok();
        assert_eq!(folder.sql("SELECT k, s FROM 'out' ORDER BY k"), format!("k,s\n{totals}"));
    }
}

#[test]
fn the_state_does_not_grow_with_the_rounds() {
    let (folder, query) =
        (Folder::with([("a.csv", "k\n")]), "SELECT count(*) AS n FROM (SELECT DISTINCT k FROM 'a.csv')");
    for _ in 0..25 {
        grow(&folder, "a.csv", lines(100, |k| k.to_string()));
        assert_eq!(answer(&folder, query), "n\n100\n");
    }
    assert!(folder.names("state").len() < 12, "{:?}", folder.names("state"));
}

#[test]
fn a_state_of_format_1_goes_on() {
    // Made from an `in/1.csv` with the rows a,1 and a,3 and b,5.
    let query = "SELECT k, count(*) AS n, avg(v) AS mean, median(v) AS middle, var_pop(v) AS spread FROM 'in' GROUP BY k ORDER BY k";
    let folder = Folder::with([("in/2.csv", "k,v\nb,9\n")]);
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/state-v1"), &folder.path("state"));
    assert_eq!(answer(&folder, query), "k,n,mean,middle,spread\na,2,2.0,2.0,1.0\nb,2,7.0,7.0,4.0\n");

    let name = "state/_chunkmill_manifest.json";
    let mut manifest: serde_json::Value = serde_json::from_str(&folder.read(name)).unwrap();
    manifest["state"]["version"] = 99.into();
    folder.write(name, manifest.to_string());
    round(&folder, query).ends(1, &["99"]);
}
