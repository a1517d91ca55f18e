//! Broken input is refused with its file, line and cause, or set aside with `--rejects`.

use crate::harness::{Folder, gzip, lines};

#[test]
fn each_fault_is_named_whichever_columns_are_read() {
    let (rows, records) =
        (lines(200_000, |id| format!("{id},note")), lines(500, |id| format!("{{\"id\":{id}}}")));
    let whole = gzip(format!("id,note\n{rows}"));
    let mut damaged = whole.clone();
    let checksum = damaged.len() - 6;
    damaged[checksum] ^= 1;
    let cases: [(&str, Vec<u8>, &[&str]); 7] = [
        (
            "long.csv",
            format!("id,note\n0,\"two\nlines\"\n{rows}1,2,3\n").into(),
            &["line 200004", "expected 2 fields, found 3"],
        ),
        ("short.csv", "id,note\n1,a\n2\n3,c\n".into(), &["line 3", "found 1"]),
        ("open.csv", "id,note\n1,a\n2,\"cut sho".into(), &["line 3", "never closed"]),
        ("cut.csv.gz", whole[..whole.len() / 2].to_vec(), &["cut short"]),
        ("damaged.csv.gz", damaged, &["damaged"]),
        ("cut.jsonl", format!("{records}{{\"id\":1,\"note\":\"cut").into(), &["line 501", "cut short"]),
        ("bytes.jsonl", [records.as_bytes(), b"{\"note\":\"\xff\"}\n"].concat(), &["line 501", "--encoding"]),
    ];
    for (name, content, parts) in cases {
        let folder = Folder::with([(name, content), ("out.csv", b"kept\n".to_vec())]);
        let query = format!("SELECT count(*) FROM '{name}'");
        folder.run(&["sql", &query, "-o", "out.csv", "--threads", "3"]).ends(1, &[&[name], parts].concat());
        assert_eq!((folder.read("out.csv").as_str(), folder.names("").len()), ("kept\n", 2), "{name}");
    }
}

#[test]
fn rejects_are_written_once_despite_restarts_and_self_joins() {
    let rows = lines(60_000, |id| format!("{id},1"));
    let folder = Folder::with([("t.csv", format!("id,v\n-1,1,extra\n{rows}oops\n-2,0.5\n"))]);
    let query = "SELECT count(*) AS n, sum(a.v) AS s FROM 't.csv' a JOIN 't.csv' b ON a.id = b.id";
    let ran = folder.run(&["sql", query, "--rejects", "bad.csv"]).ends(0, &["2 bad rows", "bad.csv"]);
    assert_eq!(ran.stdout, "n,s\n60001,60000.5\n");
    assert_eq!(
        folder.read("bad.csv"),
        "file,line,reason,record\nt.csv,2,\"expected 2 fields, found 3\",\"-1,1,extra\"\nt.csv,60003,\"expected 2 fields, found 1\",oops\n"
    );
}

#[test]
fn columns_are_found_behind_any_number_of_bad_rows() {
    let folder =
        Folder::with([("t.jsonl", format!("{}{{\"v\":3}}\n", "{\"v\":\"cut short}\n".repeat(20_000)))]);
    let ran =
        folder.run(&["sql", "SELECT v FROM 't.jsonl'", "--rejects", "bad.csv"]).ends(0, &["20000 bad rows"]);
    assert_eq!(ran.stdout, "v\n3\n");
}

#[test]
fn a_value_that_misses_a_given_type_is_a_bad_row() {
    let folder = Folder::with([("t.csv", "v\n1\nmany\n3\n")]);
    let run = |flags: &[&str]| {
        folder.run(&[&["sql", "SELECT sum(v) AS s FROM 't.csv'", "--type", "v=integer"], flags].concat())
    };
    run(&[]).ends(1, &["t.csv, line 3", "\"many\"", "integer"]);
    assert_eq!(run(&["--rejects", "bad.jsonl"]).ok(), "s\n4\n");
    assert!(folder.read("bad.jsonl").contains("\"line\":3"));
}

#[test]
fn input_past_a_limit_is_refused() {
    let filler =
        lines(100_000, |id| format!("{id},filler filler filler filler filler filler filler filler filler"));
    let folder = Folder::with([
        ("open.csv", format!("id,note\n{}0,\"never closed\n{filler}", lines(50, |id| format!("{id},a")))),
        ("deep.jsonl", format!("{{\"a\":1}}\n{{\"a\":{}1{}}}\n", "[".repeat(5000), "]".repeat(5000))),
        ("wide.csv", format!("{}\n", vec!["1"; 100_001].join(",")).repeat(2)),
    ]);
    let count = |name: &str, flags: &[&str]| {
        folder.run(&[&["sql", &format!("SELECT count(*) FROM '{name}'")], flags].concat())
    };
    count("open.csv", &["--max-record-size", "1MB"]).ends(1, &["line 52", "--max-record-size"]);
    count("open.csv", &["--memory-limit", "100MB"]).ends(1, &["line 52", "--max-record-size"]);
    count("deep.jsonl", &[]).ends(1, &["line 2", "1000 levels"]);
    count("wide.csv", &[]).ends(1, &["100000 columns"]);
    count("open.csv", &["--memory-limit", "20MB"]).ends(2, &["at least 100MB", "--memory-limit"]);
}
