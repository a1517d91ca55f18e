//! `chunkmill sql -o DIR` with `--chunks` or `--partition-by`.

use std::io::Write;

use crate::harness::{Folder, Ran, lines};
use crate::load::sales;
use crate::running::Running;

fn shard(folder: &Folder, query: &str, flags: &str) -> Ran {
    folder.run(&["sql", query].into_iter().chain(flags.split_whitespace()).collect::<Vec<_>>())
}

#[test]
fn chunks_are_equal_and_in_order_in_every_format() {
    let folder = Folder::with([("a.csv", sales(0..3000))]);
    for (flags, extension) in [
        ("-o out", "parquet"),
        ("-o out --compression zstd", "parquet"),
        ("-o out --format tsv", "tsv"),
        ("-o out --format csv --compression gzip", "csv.gz"),
        ("-o out.jsonl.zst", "jsonl.zst"),
    ] {
        shard(&folder, "SELECT * FROM 'a.csv'", &format!("{flags} --chunks 3 --overwrite")).ok();
        let out = flags.split(' ').nth(1).unwrap();
        assert_eq!(folder.names(out), [0, 1, 2].map(|number| format!("part-0000{number}.{extension}")));
        assert!(folder.sql(&format!("SELECT * FROM '{out}/part-00001.{extension}'")) == sales(1000..2000));
    }
    shard(&folder, "SELECT * FROM 'a.csv' WHERE id < 0", "-o none.csv --chunks 3").ok();
    assert_eq!(folder.read("none.csv/part-00000.csv"), sales(0..0));
    assert_eq!(folder.names(""), ["a.csv", "none.csv", "out", "out.jsonl.zst"]);
}

#[test]
fn partitions_keep_the_order_of_their_rows() {
    let folder = Folder::with([("a.csv", sales(0..30_000))]);
    let query = "SELECT id, store FROM 'a.csv' ORDER BY id DESC";
    shard(&folder, query, "-o out --partition-by STORE --chunks 2 --format lines").ok();
    assert_eq!(folder.names("out").len(), 10);
    let [first, second] =
        ["00000", "00001"].map(|number| folder.read(&format!("out/store=s0/part-{number}.txt")));
    assert_eq!(first.lines().count(), 1500);
    assert!(first + &second == lines(3000, |row| (29_990 - 10 * row).to_string()));
}

#[test]
fn any_value_names_a_folder_inside_the_output_and_reads_back() {
    let values = ["../../up", "/root", "a=b", "50%25", "NULL", "__HIVE_DEFAULT_PARTITION__", "..", "é *\\\n"];
    let rows = lines(values.len(), |id| {
        serde_json::json!({"id": id, "_key": values[id], "day": "2024-01-31"}).to_string()
    });
    let folder = Folder::with([("a.jsonl", rows + r#"{"id":99,"_key":null,"day":null}"#)]);
    shard(&folder, "SELECT * FROM 'a.jsonl'", "-o deep/out --partition-by _key,day").ok();
    assert_eq!(
        (folder.names("deep"), folder.names("deep/out").len()),
        (vec!["out".to_owned()], values.len() + 1)
    );
    let rows = |source| folder.sql(&format!("SELECT id, _key, day + 1 AS next FROM '{source}' ORDER BY id"));
    assert_eq!(rows("deep/out"), rows("a.jsonl"));
    shard(&folder, "SELECT 1 AS id, '' AS key", "-o empty --partition-by key").ok();
    assert_eq!(folder.sql("SELECT id, key FROM 'empty'"), "id,key\n1,\"\"\n");
}

#[test]
fn a_folder_is_replaced_only_on_request_and_only_if_it_holds_shards() {
    let folder = Folder::with([("a.csv", sales(0..10)), ("papers/thesis.txt", String::new())]);
    let all = "SELECT * FROM 'a.csv'";
    shard(&folder, all, "-o papers --chunks 2 --overwrite").ends(1, &["papers", "other files"]);
    shard(&folder, all, "-o out --chunks 2").ok();
    shard(&folder, all, "-o out --chunks 3").ends(1, &["--overwrite"]);
    shard(&folder, "SELECT CAST(store AS int) FROM 'a.csv'", "-o out --chunks 3 --overwrite").ends(1, &[]);
    shard(&folder, all, "-o out --chunks 3 --overwrite --format lines").ends(2, &["one column"]);
    shard(&folder, "SELECT id FROM 'a.csv'", "-o new --partition-by id").ends(2, &["every column"]);
    shard(&folder, all, "--chunks 2").ends(2, &["--output"]);
    assert_eq!(folder.names("out").len(), 2);
    assert_eq!(folder.names(""), ["a.csv", "out", "papers"]);
}

#[test]
fn a_killed_run_leaves_no_folder_and_the_next_clears_up() {
    let folder = Folder::new();
    let mut first =
        Running::start(&mut folder.command(&["sql", "SELECT * FROM '-'", "-o", "out", "--chunks", "2"]));
    // This is more than a pipe holds, so it returns only once the run is reading.
    let mut stdin = first.stdin();
    stdin.write_all(sales(0..50_000).as_bytes()).unwrap();
    shard(&folder, "SELECT 1 AS v", "-o out --chunks 1").ends(1, &["out is locked"]);
    drop(first);
    assert!(!folder.path("out").exists());
    shard(&folder, "SELECT 1 AS v", "-o out --chunks 1").ok();
    assert_eq!(folder.names(""), ["out"]);
}
